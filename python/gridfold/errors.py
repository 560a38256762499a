"""The exceptions. Each says what failed, then why, then what to do about it."""

__all__ = ["DeviceError", "Error", "InputError", "KernelError", "OutOfMemoryError", "OutputError", "UsageError"]


class Error(Exception):
    """The base of all that gridfold raises."""


class UsageError(Error, ValueError, TypeError):
    """The job makes no sense as asked: a bad option, expression or column."""


class InputError(Error, OSError):
    """An input is missing, damaged or not understood."""


class OutputError(Error, OSError):
    """An output cannot be written."""


class OutOfMemoryError(Error, MemoryError):
    """The job does not fit in the memory that it may use."""


class DeviceError(Error, RuntimeError):
    """The GPU, its driver or its compiler is missing or has failed."""


class KernelError(Error, RuntimeError):
    """A kernel does not compile, or has faulted."""
