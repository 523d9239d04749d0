"""Plans that cannot fit the memory are refused before they are built."""

import resource
import subprocess

import h5py
import numpy as np
import pytest

from tests.support.data import write_poni

# Sanitizers reserve more address space than any limit allows.
pytestmark = pytest.mark.measures_memory

SHAPE = (96, 128)


@pytest.fixture
def reduce_within(program, tmp_path):
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        file["entry/data/data"] = np.ones((1, *SHAPE), "u2")
    poni = write_poni(tmp_path / "calib.poni", SHAPE)

    def run(mebibytes, *bins):
        (tmp_path / "setup.toml").write_text("\n".join(f"reductions.p{count}.bins = {count}" for count in bins))
        flags = ["--poni", poni, "--config", tmp_path / "setup.toml", "--device", "cpu", "--threads", "2"]
        return subprocess.run(
            [program, "reduce", tmp_path / "frames.h5", *flags, "--overwrite", "-o", tmp_path / "out.h5"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2),
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.mark.parametrize(
    "bins", [[900_000], [60_000, 60_001, 60_002, 60_003, 60_004, 60_005]], ids=["alone", "together"]
)
def test_bins_that_need_too_much_memory_are_refused_with_the_figures(reduce_within, tmp_path, bins):
    done = reduce_within(1200, *bins)
    assert done.returncode == 2, done.stderr
    assert "need about" in done.stderr and "this process's 1200" in done.stderr and "fewer bins" in done.stderr
    assert not (tmp_path / "out.h5").exists()


def test_bins_that_fit_are_not_refused(reduce_within):
    done = reduce_within(1200, 60_000)
    assert done.returncode == 0, done.stderr
