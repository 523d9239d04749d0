"""Which text files `reduce --export` writes. test_other_readers.py has how other programs read them."""

import h5py
import numpy as np
import pytest

from tests.support.data import write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.saving import FRAMES, SHAPE


def test_each_slice_of_each_input_has_its_file_without_empty_bins(program, tmp_path):
    poni = write_poni(tmp_path / "a.poni", SHAPE, pixel=5e-4)
    inputs = [write_frames(tmp_path / f"{index}.h5", FRAMES[index : index + 1]) for index in range(2)]
    flags = ["--poni", poni, "--bins", 20, "--cake", "30x3", "--statistics", "--unit", "2th_deg", "--export", "txt"]
    run_reduce(program, tmp_path / "out.h5", *inputs, *flags)

    endings = ["radial_000000", *(f"cake_000000_00{index}" for index in range(3))]
    names = {f"{stem}_{ending}.txt" for stem in ("out", "out_2") for ending in endings}
    assert {path.name for path in (tmp_path / "out_text").iterdir()} == names

    with h5py.File(tmp_path / "out.h5") as file:
        data = file["entry/cake/data"]
        positions, intensity, azimuth = data["radial_axis"][()], data["I"][1, 0], data["azimuthal_axis"][0]
    filled = np.isfinite(intensity)
    assert 0 < filled.sum() < len(filled)
    path = tmp_path / "out_text/out_2_cake_000000_000.txt"
    columns = np.loadtxt(path, unpack=True)
    np.testing.assert_allclose(columns[0], positions[filled], rtol=1e-9)
    np.testing.assert_array_equal(columns[1].astype("float32"), intensity[filled])
    assert {"# frame: 0", f"# azimuth: {azimuth}", "#   Distance: 0.04", "# 2th_deg I"} <= set(
        path.read_text().split("\n")
    )


@pytest.mark.parametrize(
    ("flags", "calibration", "cause"),
    [
        (["--unit", "r_mm", "--export", "xy"], {}, "r_mm cannot be converted to 2th_deg"),
        (["--unit", "2th_deg", "--export", "dat"], {"Wavelength": None}, "needs a wavelength"),
        (["--export", "fxye"], {}, "pass --errors"),
    ],
)
def test_a_format_that_the_pattern_cannot_fill_is_refused(program, tmp_path, flags, calibration, cause):
    poni = write_poni(tmp_path / "a.poni", SHAPE, pixel=5e-4, **calibration)
    frames = write_frames(tmp_path / "a.h5", FRAMES[:1])
    assert cause in run_reduce(program, tmp_path / "out.h5", frames, "--poni", poni, *flags, status=2).log
    assert not list(tmp_path.glob("out*"))
