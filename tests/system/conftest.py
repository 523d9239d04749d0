import pytest

from tests.support.data import write_poni


@pytest.fixture(scope="module")
def poni(request, tmp_path_factory):
    """A calibration for frames of the test module's SHAPE."""
    return write_poni(tmp_path_factory.mktemp("calibration") / "calib.poni", request.module.SHAPE)
