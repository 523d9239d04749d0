"""What `reduce` takes from a file beside its frames, and which dataset it takes for them."""

import h5py
import numpy as np
import pytest
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan, poisson_frames, write_poni
from tests.support.files import DATA, nx_group, put, run_reduce, write_frames, write_master, write_virtual

SHAPE = (60, 81)
FRAMES = poisson_frames(5, SHAPE, seed=5)
PIXEL = 75e-6
MASK = np.zeros(SHAPE, "u4")
MASK[20:24, 10:50], MASK[40, :] = 2, 1 << 31
IN_METRES = {
    "x_pixel_size": (PIXEL, "m"),
    "y_pixel_size": (PIXEL, "m"),
    "detector_distance": (0.05, "m"),
    "beam_center_x": (30.5, "pixel"),
    "beam_center_y": (22.25, "pixel"),
}


@pytest.fixture
def reduce(program, device, tmp_path):
    def run(*arguments, status=0):
        return run_reduce(program, tmp_path / "out.h5", *arguments, "--overwrite", device=device, status=status)

    return run


def assert_like_pyfai(ours, frames, mask, saturation=None):
    detector = Detector(PIXEL, PIXEL, max_shape=SHAPE)
    integrator = AzimuthalIntegrator(0.05, 22.25 * PIXEL, 30.5 * PIXEL, detector=detector, wavelength=0.9e-10)
    for frame, pattern in zip(frames, ours, strict=True):
        values = np.where(mask, np.nan, flagged_as_nan(frame, saturation))
        theirs = integrator.integrate1d(values, 30, method=("bbox", "csr", "cython"))
        assert_same(pattern, empty_as_nan(theirs, theirs.intensity))


def add_wavelength(path, value=0.9, unit="angstrom"):
    with h5py.File(path, "a") as file:
        put(file.require_group("entry/instrument/beam"), incident_wavelength=(value, unit))
    return path


def test_a_masters_geometry_mask_saturation_and_times_are_used(reduce, tmp_path):
    timing = {"count_time": (0.009, "s"), "frame_time": (0.01, "s")}
    master = write_master(tmp_path / "x_master.h5", FRAMES, 2, MASK, saturation_value=28, **IN_METRES, **timing)
    result = reduce(add_wavelength(master), "--bins", 30, "--frames", "1:4")
    assert_like_pyfai(result["radial:I"], FRAMES[1:4], MASK != 0, saturation=28)
    assert result["radial:frame"].tolist() == [1, 2, 3]
    np.testing.assert_allclose(result["radial:time"], [0, 0.01, 0.02], rtol=1e-12)
    assert result["radial:exposure"].tolist() == [0.009] * 3


@pytest.mark.parametrize("data_size", [SHAPE, SHAPE[::-1]], ids=["rows first", "columns first"])
def test_an_old_masters_cutoff_is_its_saturation_and_its_depth_and_data_size_mislead_nothing(
    reduce, tmp_path, data_size
):
    master = write_master(tmp_path / "x_master.h5", FRAMES, 5, bit_depth_readout=4, **IN_METRES)
    with h5py.File(master, "a") as file:
        detector = file["entry/instrument/detector"]
        put(detector["detectorSpecific"], countrate_correction_count_cutoff=28)
        put(
            nx_group(detector, "module", "NXdetector_module"),
            data_origin=np.zeros(2, int),
            data_size=np.array(data_size),
        )
    assert_like_pyfai(reduce(add_wavelength(master), "--bins", 30)["radial:I"], FRAMES, False, saturation=28)


def write_nxmx(path):
    with h5py.File(write_frames(path, FRAMES), "a") as file:
        detector = nx_group(file, "entry/instrument/jungfrau", "NXdetector")
        put(detector, x_pixel_size=(75, "microns"), y_pixel_size=(0.075, "mm"), pixel_mask=MASK, count_time=(4, "ms"))
        put(detector, beam_center_x=(30.5 * 0.075, "mm"), beam_center_y=(22.25, "pixels"), depends_on="axes/z")
        axes = detector.create_group("axes")
        put(axes, z=([50.0], "mm"), arm=([0], "deg"))
        axes["z"].attrs.update(transformation_type="translation", vector=[0, 0, 1], depends_on="arm")
        axes["arm"].attrs.update(transformation_type="rotation", vector=[1, 0, 0], depends_on=".")
    return add_wavelength(path, 0.09, "nm")


def test_nxmx_units_and_mask_bits_are_honoured(reduce, tmp_path):
    result = reduce(write_nxmx(tmp_path / "x.nxs"), "--bins", 30)
    assert_like_pyfai(result["radial:I"], FRAMES, MASK == 2)
    assert result["radial:exposure"].tolist() == [0.004] * 5


def test_each_channel_of_a_4d_master_has_its_own_frames_and_mask(reduce, tmp_path):
    second = poisson_frames(5, SHAPE, mean=3, seed=6)
    write_frames(tmp_path / "low.h5", FRAMES)
    write_frames(tmp_path / "high.h5", second[:, None])
    mappings = [(np.s_[:, 0], "low.h5", FRAMES.shape, None), (np.s_[:, 1:], "high.h5", (5, 1, *SHAPE), None)]
    master = write_virtual(tmp_path / "x_master.h5", (5, 2, *SHAPE), "u2", mappings)
    with h5py.File(add_wavelength(master), "a") as file:
        file["entry/data/channel"] = ["threshold_1", "threshold_2"]
        detector = nx_group(file, "entry/instrument/detector", "NXdetector")
        put(detector, **IN_METRES)
        detector["threshold_1_channel/pixel_mask"], detector["threshold_2_channel/pixel_mask"] = MASK, MASK[::-1]

    assert_like_pyfai(reduce(master, "--bins", 30)["radial:I"], FRAMES, MASK != 0)
    result = reduce(master, "--bins", 30, "--channel", "threshold_2", "--channel", "threshold_1")
    assert_like_pyfai(result["radial:I"], second, MASK[::-1] != 0)
    assert_like_pyfai(result["radial_threshold_1:I"], FRAMES, MASK != 0)
    assert "threshold_1, threshold_2" in reduce(master, "--channel", "difference", status=2).log


@pytest.fixture
def scans(tmp_path):
    """Two scans with counters, and a calibration."""
    path = tmp_path / "sample.h5"
    write_frames(path, FRAMES, name="1.1/measurement/eiger")
    write_frames(path, FRAMES[3], name="2.1/measurement/snapshot")
    write_frames(path, FRAMES[:2], name="3.1/measurement/eiger")
    with h5py.File(path, "a") as file:
        put(file["1.1/measurement"], i0=np.array([1, 2, 4, 8, 16], ">i4"), short=[7.0, 8.0, 9.0])
        put(file.create_group("1.1/instrument/positioners"), x=1.5)
        file.create_dataset("1.1/measurement/gappy", (5,), "f8", chunks=(1,))[::2] = [1, 3, 5]
    return path, ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 30]


def test_several_candidates_are_listed_and_one_can_be_chosen(reduce, scans):
    path, flags = scans
    log = reduce(path, *flags, status=2).log
    assert f"{path}::/1.1/measurement/eiger  [5, 60, 81]" in log
    assert f"{path}::/3.1/measurement/eiger  [2, 60, 81]\n" in log
    assert "\\x0a" not in log
    log = reduce(f"{path}::/4.1/measurement/eiger", *flags, status=2).log
    assert "there is no /4.1" in log
    assert "::/1.1/measurement/eiger" in log

    patterns = reduce(f"{path}::/1.1/measurement/eiger", f"{path}::2.1", f"{path}::/3.1/", *flags)["radial:I"]
    assert len(patterns) == 8
    np.testing.assert_array_equal(patterns[5:], patterns[[3, 0, 1]])


def test_values_are_saved_and_the_monitor_divides(reduce, scans, tmp_path):
    path, flags = scans
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["kelvin"] = np.arange(300.0, 305.0)
    plain = reduce(f"{path}::1.1", *flags)["radial:I"]
    values = ["x", "short", "gaps=/1.1/measurement/gappy", f"T={tmp_path}/log.h5::kelvin"]
    result = reduce(f"{path}::1.1", *flags, "--monitor", "i0", "--frames", "1:", *(f"--value={v}" for v in values))

    np.testing.assert_array_equal(result["radial:I"], plain[1:] / np.float32([2, 4, 8, 16])[:, None])
    expected = {"i0": [2, 4, 8, 16], "x": [1.5] * 4, "T": [301, 302, 303, 304]}
    for name, numbers in (expected | {"short": [8, 9, np.nan, np.nan], "gaps": [np.nan, 3, np.nan, 5]}).items():
        np.testing.assert_array_equal(result[f"values/{name}"], numbers)
    assert "2 frames have no value gaps" in result.log
    assert "no dataset 'i1'" in reduce(f"{path}::1.1", *flags, "--monitor", "i1", status=2).log
    assert "one number for each" in reduce(f"{path}::1.1", *flags, "--value", "eiger", status=2).log


def test_an_array_of_one_is_a_scalar_unless_it_can_grow(reduce, scans):
    path, flags = scans
    with h5py.File(path, "a") as file:
        file["1.1/measurement/energy"] = [12.4]
        file.create_dataset("1.1/measurement/stalled", data=[3.0], maxshape=(None,))
    result = reduce(f"{path}::1.1", *flags, "--value", "energy", "--value", "stalled")
    assert result["values/energy"].tolist() == [12.4] * 5
    np.testing.assert_array_equal(result["values/stalled"], [3] + [np.nan] * 4)
    assert result.log.count("value i is taken for frame i") == 1


def test_a_monitor_that_cannot_divide_is_reported(reduce, scans):
    path, flags = scans
    with h5py.File(path, "a") as file:
        file["1.1/measurement/diode"] = [1, 0, 2, np.inf, -4]
    result = reduce(f"{path}::1.1", *flags, "--monitor", "diode")
    assert np.isnan(result["radial:I"]).all(axis=1).tolist() == [False, True, False, True, True]
    assert "in 3 frames the monitor diode is zero, negative or infinite" in result.log


def test_a_monitor_on_another_clock_is_refused_until_the_frames_are_named(reduce, scans):
    path, flags = scans
    with h5py.File(path, "a") as file:
        file["1.1/measurement/fast"] = np.arange(1.0, 11.0)
    assert "--frames :5" in reduce(f"{path}::1.1", *flags, "--monitor", "fast", status=2).log
    assert reduce(f"{path}::1.1", *flags, "--monitor", "fast", "--frames", ":5")["values/fast"].tolist() == [
        1,
        2,
        3,
        4,
        5,
    ]


def test_a_file_is_read_while_its_swmr_writer_has_it(reduce, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset(DATA, data=FRAMES, chunks=(1, *SHAPE), maxshape=(None, *SHAPE))
        file.swmr_mode = True
        result = reduce(tmp_path / "x.h5", "--poni", write_poni(tmp_path / "a.poni", SHAPE), "--statistics")
    np.testing.assert_array_equal(result["statistics:total"], np.where(FRAMES == 65535, 0, FRAMES).sum((1, 2)))
