import os
import sys
from pathlib import Path

import pytest

from tests.python.samples import Sample

ROOT = Path(__file__).parents[2]
PACKAGE_FOLDER = Path(os.environ.get("RINGSTREAM_PYTHON_PATH", ROOT / "build/python")).absolute()
sys.path.insert(0, str(PACKAGE_FOLDER))

# JAX and TensorFlow would otherwise each take most of the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


@pytest.fixture(scope="session")
def package_environment():
    """For a further Python process that imports the package under test."""
    paths = [str(PACKAGE_FOLDER), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="session")
def gpu(gpu_present):
    if not gpu_present:
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session")
def reducer(sample, device):
    return sample.reducer(device)


@pytest.fixture(scope="session")
def gpu_reducer(sample, gpu):
    return sample.reducer("cuda")
