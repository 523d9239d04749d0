"""Real frames against what is known of them, and geometry taken from a header."""

import fabio
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan, poisson_frames
from tests.system.geometry.setups import reduce_frame


def frame_in(folder):
    with h5py.File(folder / "frame.h5") as file:
        data = file["entry/data/data"]
        return data[()].reshape(data.shape[-2:])


def test_tilted_pilatus_reproduces_its_published_pattern(program, device, shared_data, tmp_path):
    folder = shared_data / "frames/sample_pilatus100k_tilted"
    settings = {"poni": str(folder / "calib.poni"), "normalization": 123.54586177870002, "errors": "poisson"}
    ours = reduce_frame(program, device, tmp_path, frame_in(folder), settings)["radial"]
    q, intensity, sigma = np.loadtxt(folder / "published.dat", unpack=True)
    assert_same(ours["radial"], q, 5e-7)
    rounding = 0.5e-6 * 10 ** np.floor(np.log10(intensity))  # The file has seven digits.
    assert (np.abs(ours["intensity"][0] - intensity) <= 1e-6 * intensity + rounding).all()
    theirs = pyFAI.load(settings["poni"]).integrate1d(
        frame_in(folder), 1000, error_model="poisson", normalization_factor=settings["normalization"]
    )
    assert_same(ours["intensity"][0], theirs.intensity)
    assert_same(ours["sigma"][0], theirs.sigma)
    # pyFAI 2026.9 itself is 2.2e-5 from these.
    assert_same(ours["sigma"][0], sigma, 2.3e-5)


def test_dioptas_calibration_puts_ceria_rings_in_their_places(program, device, shared_data, tmp_path):
    folder = shared_data / "frames/ceo2_pilatus1m_dioptas"
    settings = {"poni": str(folder / "calib.poni"), "mask": str(folder / "mask.mask"), "flip": "ud", "bins": 2000}
    ours = reduce_frame(program, device, tmp_path, frame_in(folder), settings)["radial"]
    q, intensity = ours["radial"], ours["intensity"][0]
    lattice = 0.541165
    for squares in (3, 4, 8, 11, 12, 16, 19, 20, 24, 27):
        ring = 2 * np.pi * np.sqrt(squares) / lattice
        near = np.abs(q - ring) < 0.45
        assert intensity[near].max() > 2 * intensity[near].min()
        top = np.clip(intensity[near] - (intensity[near].max() + intensity[near].min()) / 2, 0, None)
        assert np.average(q[near], weights=top) == pytest.approx(ring, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "mask", "flip"), [("agbh_pilatus1m", "mask.edf", "none"), ("ceo2_pilatus1m_dioptas", "mask.mask", "ud")]
)
def test_a_users_own_frame_calibration_and_mask_equal_pyfai(program, device, shared_data, tmp_path, name, mask, flip):
    folder = shared_data / "frames" / name
    frame = frame_in(folder)
    settings = {"poni": str(folder / "calib.poni"), "mask": str(folder / mask), "flip": flip, "polarization": 0.95}
    ours = reduce_frame(program, device, tmp_path, frame, settings)["radial"]
    theirs = pyFAI.load(settings["poni"]).integrate1d(
        flagged_as_nan(frame[::-1] if flip == "ud" else frame),
        1000,
        mask=fabio.open(folder / mask).data != 0,
        polarization_factor=0.95,
        method=("bbox", "csr", "cython"),
    )
    assert_same(ours["radial"], theirs.radial, 1e-12)
    assert_same(ours["intensity"][0], empty_as_nan(theirs, theirs.intensity))


def test_a_cdte_detector_with_no_model_of_its_own_keeps_its_gaps(program, device, tmp_path):
    header = {"description": "Dectris EIGER CdTe 1M", "x_pixel_size": 75e-6, "y_pixel_size": 75e-6, "wavelength": 0.5}
    header |= {"beam_center_x": 500, "beam_center_y": 400, "detector_distance": 0.2}
    frame = np.ones((1065, 1030), np.uint8)
    series = reduce_frame(program, device, tmp_path, frame, {"bins": 10, "statistics": True}, header=header)
    assert series["statistics"]["total"].tolist() == [2 * 514 * 1030]


def test_geometry_and_gaps_from_the_header(program, device, tmp_path):
    header = {
        "description": "Dectris EIGER2 CdTe 500K",
        "x_pixels_in_detector": 1028,
        "y_pixels_in_detector": 512,
        "x_pixel_size": 75e-6,
        "y_pixel_size": 75e-6,
        "beam_center_x": 700.3,
        "beam_center_y": 101.9,
        "detector_distance": 0.11,
        "wavelength": 0.62,
    }
    frame = poisson_frames(1, (512, 1028))[0]
    ours = reduce_frame(program, device, tmp_path, frame, {"bins": 300}, header=header)["radial"]
    integrator = pyFAI.load({"detector": "Eiger2CdTe_500k", "wavelength": 0.62e-10})
    integrator.setFit2D(110, header["beam_center_x"], header["beam_center_y"])
    integrator.poni1, integrator.poni2 = float(integrator.poni1), float(integrator.poni2)
    theirs = integrator.integrate1d(flagged_as_nan(frame), 300, method=("bbox", "csr", "cython"))
    assert_same(ours["radial"], theirs.radial, 1e-12)
    assert_same(ours["intensity"][0], empty_as_nan(theirs, theirs.intensity))
