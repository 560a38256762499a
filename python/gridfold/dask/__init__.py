"""Spreads a job over a Dask cluster, with one GPU for each worker where there are GPUs."""

from .._views import optional

optional("dask.array", "dask")

from ._grid import grid  # noqa: E402

__all__ = ["grid"]
