"""Every test can use `cuda`: a real GPU if there is one, and otherwise the emulated driver of tests/emulator."""

import os

import pytest
import support


def lacks_a_tool(reason):
    if support.REQUIRE_TOOLS:
        pytest.fail(f"GRIDFOLD_REQUIRE_TOOLS is set, but {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def emulator(tmp_path_factory):
    """The emulator's folder, if it is in use. It must be loaded before anything starts the driver."""
    own = tmp_path_factory.mktemp("gridfold")
    os.environ.update(GRIDFOLD_CACHE=str(own / "cache"), GRIDFOLD_SETTINGS=str(own / "settings.json"), MPLBACKEND="Agg")
    if support.REQUIRE_GPU:
        assert support.has_gpu(), "GRIDFOLD_TEST_GPU is set, and there is no GPU"
    return None if support.has_gpu() else support.install_emulator(own)


@pytest.fixture
def cuda(emulator):
    if not emulator and not support.has_gpu():
        lacks_a_tool("there is no GPU, and the emulated one needs Linux and a C++ compiler")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture
def with_gpu(cuda, emulator):
    """Variables that let another process see the same GPU."""
    return {"LD_LIBRARY_PATH": str(emulator)} if emulator else {}


@pytest.fixture
def compiler():
    if not support.HAS_COMPILER:
        lacks_a_tool("users' kernels on the CPU need a C++ compiler")
