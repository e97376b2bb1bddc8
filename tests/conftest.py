import os
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TINY_RECIPE_OVERRIDES, edit_params, write_pairs

from lowlight.data.dataset import Dataset

# The tests run in two processes, and commands that they start must find this environment.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA device; `make test-gpu` runs these")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("requires a CUDA device")


def pytest_collection_modifyitems(items):
    """The pipeline takes as long as all the rest, so it gets one of the two processes from the start."""
    items.sort(key=lambda item: item.path.name != "test_pipeline.py")


@pytest.fixture(autouse=True)
def seed_rng():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pairs")
    write_pairs(directory / "low", directory / "high", 12)
    return Dataset.from_directory("own", directory, directory / ".cache")


@pytest.fixture
def study_directory(tmp_path, monkeypatch):
    """The current directory, with the committed settings, a tiny `quick` profile and a few pairs."""
    (tmp_path / "params.yaml").write_bytes((ROOT / "params.yaml").read_bytes())
    edit_params(tmp_path, lambda params: params["profiles"]["quick"]["train"].update(TINY_RECIPE_OVERRIDES))
    write_pairs(tmp_path / "data/quick/low", tmp_path / "data/quick/high", 8)
    monkeypatch.chdir(tmp_path)
    return tmp_path
