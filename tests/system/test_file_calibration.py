"""A file whose wavelength or distance is not the calibration's, and a run that is stopped."""

import signal
import subprocess

import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, empty_as_nan, poisson_frames, write_poni
from tests.support.files import nx_group, put, reduce_command, run_reduce, write_frames
from tests.support.service import PATIENCE

SHAPE = (24, 40)
FRAMES = poisson_frames(3, SHAPE, flagged=0)
ANGSTROM_KEV = 12.398419843320026


@pytest.fixture
def poni(tmp_path):
    """For 0.8 angstrom and 0.04 m."""
    return write_poni(tmp_path / "a.poni", SHAPE)


@pytest.fixture
def reduce(program, tmp_path, poni):
    def run(*arguments, status=0):
        (tmp_path / "out.h5").unlink(missing_ok=True)
        result = run_reduce(program, tmp_path / "out.h5", *arguments, "--poni", poni, "--bins", 12, status=status)
        assert result.output.exists() == (status != 2)
        return result

    return run


def write_scan(path, **fields):
    with h5py.File(write_frames(path, FRAMES), "a") as file:
        nx_group(file, "entry/instrument/detector", "NXdetector")
        put(file["entry/instrument"], **fields)
    return path


def assert_reduced_with(result, poni, angstroms):
    with h5py.File(result.output) as file:
        groups = [file[entry]["radial/data"] for entry in sorted(file)]
        rows = [(data["radial_axis"][()], row) for data in groups for row in data["I"]]
    for frame, angstrom, (axis, row) in zip(FRAMES, angstroms, rows, strict=True):
        integrator = pyFAI.load(str(poni))
        integrator.wavelength = angstrom * 1e-10
        theirs = integrator.integrate1d(frame, 12, method=("bbox", "csr", "cython"))
        assert_same(axis, theirs.radial)
        assert_same(row, empty_as_nan(theirs, theirs.intensity))


@pytest.mark.parametrize(
    "fields",
    [
        {"beam/incident_wavelength": (0.1, "nm")},
        {"beam/incident_wavelength": 1e-10},
        {"monochromator/energy": ANGSTROM_KEV},
        {"beam/incident_wavelength": [0.9, 1.0, 1.2], "beam/incident_wavelength_weights": [2, 1, 1]},
    ],
)
def test_another_wavelength_in_any_input_stops_the_run_until_one_is_trusted(reduce, tmp_path, poni, fields):
    good = write_scan(tmp_path / "good.h5", **{"beam/incident_wavelength": 0.801})
    other = write_scan(tmp_path / "other.h5", **fields)
    log = reduce(good, other, status=2).log
    assert "other.h5::/entry/data/data: the header's wavelength is 1 A" in log
    assert "--trust header_wavelength" in log
    assert_reduced_with(reduce(other, "--trust", "calibration"), poni, [0.8] * 3)
    assert_reduced_with(reduce(other, "--trust", "header_wavelength"), poni, [1.0] * 3)


def test_another_distance_stops_the_run_until_the_calibration_is_trusted(reduce, tmp_path, poni):
    path = write_scan(tmp_path / "x.h5", **{"detector/distance": (80.0, "mm")})
    for flags in ([], ["--trust", "header_wavelength"]):
        assert "distance is 0.08 m" in reduce(path, *flags, status=2).log
    assert_reduced_with(reduce(path, "--trust", "calibration"), poni, [0.8] * 3)


@pytest.mark.parametrize("angstroms", [[0.8, 0.8, 1.2], [0.8, 0.801, 0.802]], ids=["wide", "across an edge"])
def test_each_frame_of_an_energy_scan_has_its_own_q(reduce, tmp_path, poni, angstroms):
    path = write_scan(tmp_path / "x.h5", **{"beam/incident_energy": (ANGSTROM_KEV / np.array(angstroms), "keV")})
    assert "the wavelength changes from frame to frame" in reduce(path, status=2).log
    assert_reduced_with(reduce(path, "--trust", "header_wavelength"), poni, angstroms)


def test_a_wavelength_that_only_jitters_is_no_scan(reduce, tmp_path, poni):
    path = write_scan(tmp_path / "x.h5", **{"beam/incident_wavelength": [0.8, 0.80002, 0.79999]})
    assert_reduced_with(reduce(path), poni, [0.8] * 3)


@pytest.mark.parametrize(
    "fields",
    [
        {"monochromator/energy": ([15.4980, 15.4981], "keV"), "detector/distance": ([40.0, 40.001], "mm")},
        {"monochromator/energy": ([-1.0, -1.1, -1.0], "keV")},
        {"detector/distance": (np.linspace(40, 41, 24 * 40).reshape(SHAPE), "mm")},
    ],
    ids=["read before and after", "switched off", "for each pixel"],
)
def test_other_arrays_than_a_scan_raise_no_question(reduce, tmp_path, poni, fields):
    assert_reduced_with(reduce(write_scan(tmp_path / "x.h5", **fields)), poni, [0.8] * 3)


def test_a_wavelength_that_was_read_before_and_after_can_contradict(reduce, tmp_path, poni):
    path = write_scan(tmp_path / "x.h5", **{"beam/incident_wavelength": [0.99999, 1.00001]})
    assert "the header's wavelength is 1 A" in reduce(path, status=2).log
    assert_reduced_with(reduce(path, "--trust", "header_wavelength"), poni, [1.0] * 3)


def test_a_wavelength_that_is_not_there_cannot_be_trusted(reduce, tmp_path):
    assert "has no wavelength" in reduce(write_scan(tmp_path / "x.h5"), "--trust", "header_wavelength", status=2).log


def test_a_frame_of_a_scan_without_its_wavelength_is_lost(reduce, tmp_path):
    path = write_scan(tmp_path / "x.h5", **{"beam/incident_wavelength": [0.9, np.nan, 1.0]})
    assert "frame 1 lost (no_plan)" in reduce(path, "--trust", "header_wavelength", status=1).log


def test_ctrl_c_while_the_plan_is_built_leaves_the_earlier_result(program, reduce, tmp_path, poni):
    # Its warning comes when the input is opened for the last time, just before the plan is built.
    path = write_scan(tmp_path / "x.h5", **{"detector/count_time": (1.0, "fortnight")})
    reduce(path, "--export", "dat")
    earlier = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    flags = ["--poni", poni, "--bins", 1_000_000, "--export", "dat", "--overwrite", "-o", tmp_path / "out.h5"]
    with subprocess.Popen(
        reduce_command(program, path, *flags), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("fortnight" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        summary, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert summary.startswith("reduced 0 of 3")
    assert {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()} == earlier
