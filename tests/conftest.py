import ctypes.util
import functools
import gc
import os
import signal
from pathlib import Path

import pytest

# A shell ignores SIGINT in its background jobs, and the processes of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# NumPy's idle threads would spin in every rank that the tests start.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def no_tuning_table(tmp_path_factory):
    """No test sees, or replaces, the table that the user has measured."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_TUNING", str(tmp_path_factory.mktemp("tuning") / "none.json"))
        yield


@pytest.fixture
def forked_ranks(monkeypatch):
    """Has `plait.spawn` start its ranks quickly; see forked.py."""
    from forked import ForkedJob

    monkeypatch.setattr("plait._launch.spawn.parent.LocalJob", ForkedJob)


@functools.cache
def has_libfabric():
    return ctypes.util.find_library("fabric") is not None


@pytest.fixture
def libfabric(monkeypatch):
    """With its tcp provider. Only in CI is it an error that it is missing."""
    if not (has_libfabric() or os.environ.get("CI")):
        pytest.skip("needs libfabric")
    monkeypatch.setenv("FI_PROVIDER", "tcp")


def pytest_collection_finish():
    gc.freeze()  # Or every full collection would walk through all that PyTorch has made.


def pytest_addoption(parser):
    parser.addoption(
        "--corpus", type=Path, help="a folder of other tools' files, as the docs describe"
    )
    parser.addoption("--kills", type=int, default=12, help="ranks to kill on each transport")


@pytest.fixture(scope="session")
def corpus(request):
    """Other projects' files are not part of this one, so their tests need to be shown a copy."""
    folder = request.config.getoption("--corpus") or pytest.skip("needs --corpus FOLDER")
    return request.config.invocation_params.dir / folder
