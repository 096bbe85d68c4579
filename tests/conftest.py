"""Fixtures and markers for all tests."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# The matrices are small, and with several test processes BLAS's own threads only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): skip the test unless these programs are on PATH")


def pytest_runtest_setup(item):
    programs = [program for marker in item.iter_markers("needs") for program in marker.args]
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)} on PATH")


@pytest.fixture(scope="session")
def shared():
    """The folder of published models and data, which lies beside the repository where there is one."""
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("needs the published models in ../shared")
    return folder


@pytest.fixture(scope="session")
def sine_model():
    return ROOT / "examples" / "sine_model.onnx"


@pytest.fixture(scope="session", autouse=True)
def _cache_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCUGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
