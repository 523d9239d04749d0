"""`ringstream calibrate` and the service's route, on frames that pyFAI's geometry made and on real ones."""

import json
import subprocess

import fabio
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pyFAI
import pytest
from PIL import Image
from pyFAI.detectors import Detector

from tests.support import calibrant_frames as made
from tests.support.service import Service
from tests.support.streams import v2_series
from tests.support.two_streams import second_detector

SHAPE = (240, 280)
PIXEL = 2e-4
WAVELENGTH = 0.6e-10
SETUP = ["--wavelength", WAVELENGTH, "--pixel-size", PIXEL]


def small_frame(name, path=0.07, wavelength=WAVELENGTH, scale=1.0, orientation=3, tilt=0.2, seed=0):
    """`scale` multiplies the spacings."""
    detector = Detector(PIXEL, PIXEL, max_shape=SHAPE, orientation=orientation)
    geometry = made.geometry_of(detector, wavelength, path, (100.3, 120.8), tilt=tilt, towards=1)
    spacings, heights = made.reflections(name)
    rings = made.ring_pattern(geometry, SHAPE, spacings * scale, heights, 2)
    return np.random.default_rng(seed).poisson(10 + 1000 * rings).astype(np.int32), geometry


@pytest.fixture
def calibrate(program, tmp_path):
    def run(frame, name, *flags):
        if isinstance(frame, np.ndarray):
            fabio.edfimage.EdfImage(data=frame).write(tmp_path / "frame.edf")
            frame = "frame.edf"
        command = [program, "calibrate", frame, "--calibrant", name, "-o", "found.poni", *flags]
        return subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)

    return run


def error_of(run, folder, true, shape=SHAPE):
    assert run.returncode == 0, run.stderr
    return made.worst_error(pyFAI.load(str(folder / "found.poni")), true, shape)


@pytest.mark.parametrize("seed", [3, 9, 14])
def test_a_random_geometry_is_found_to_a_tenth_of_a_pixel(calibrate, tmp_path, seed):
    case = made.random_case(seed, "Pilatus300k")
    run = calibrate(case.frame, case.calibrant, "--wavelength", case.geometry.wavelength, "--model", "Pilatus300k")
    assert error_of(run, tmp_path, case.geometry, case.frame.shape) < 0.1, case.traits


def test_it_reports_draws_and_overwrites_only_when_asked(calibrate, tmp_path):
    frame, true = small_frame("LaB6")
    (tmp_path / "found.poni").write_text("earlier")
    run = calibrate(frame, "LaB6", *SETUP, "--plot", "rings.png")
    assert (run.returncode, (tmp_path / "found.poni").read_text()) == (2, "earlier")
    assert not (tmp_path / "rings.png").exists()
    assert "is an input" in calibrate(frame, "LaB6", *SETUP, "--plot", "frame.edf", "--overwrite").stderr
    assert calibrate(0 * frame, "LaB6", *SETUP, "--overwrite").returncode == 1
    assert (tmp_path / "found.poni").read_text() == "earlier"

    run = calibrate(frame, made.TABLES / "LaB6.D", *SETUP, "--plot", "rings.png", "--overwrite")
    assert error_of(run, tmp_path, true) < 0.1
    assert all(word in run.stdout for word in ("residual", "strain", "+-", "row 100.3", "4.1568"))
    picture = np.asarray(Image.open(tmp_path / "rings.png")).astype(int)
    red = picture[..., 0] > picture[..., 1] + 100
    assert np.median(frame[red]) > 10 * np.median(frame)


@pytest.mark.parametrize(
    ("substance", "name", "changes", "reason"),
    [
        ("CeO2", "Si", {}, "CeO2"),
        ("Si", "CeO2", {}, "Si"),
        ("Au", "Ni", {}, "Au"),
        ("Cr2O3", "Al2O3", {}, "Cr2O3"),
        ("LaB6", "LaB6", {"scale": 1.04, "path": 0.09}, "% off"),
    ],
)
def test_a_wrong_name_or_wavelength_is_refused(calibrate, tmp_path, substance, name, changes, reason):
    run = calibrate(small_frame(substance, **changes)[0], name, *SETUP, "--plot", "rings.png")
    assert (run.returncode, reason in run.stderr) == (1, True), run.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["frame.edf"]


def test_a_detector_that_is_no_even_grid_is_refused(calibrate):
    for detector in (["--model", "Jungfrau"], ["--pixel-size", 75e-6]):
        run = calibrate(np.ones((512, 1024), np.int32), "CeO2", "--energy", 12, *detector)
        assert (run.returncode, "even grid" in run.stderr, "Jungfrau" in run.stderr) == (2, True, True), run.stderr


def test_a_start_with_a_spline_is_refused_for_its_distortion(calibrate, tmp_path):
    lines = ["Distance: 0.1", "Poni1: 0", "Poni2: 0", "Rot1: 0", "Rot2: 0", "Rot3: 0", "SplineFile: ccd.spline"]
    (tmp_path / "start.poni").write_text("\n".join(["PixelSize1: 5e-5", "PixelSize2: 5e-5", *lines, ""]))
    run = calibrate(np.ones(SHAPE, np.int32), "CeO2", "--start", "start.poni")
    assert (run.returncode, "'ccd.spline', and only an even grid" in run.stderr) == (2, True), run.stderr


def test_a_pixel_size_does_not_make_the_detector_of_the_start_even(calibrate, tmp_path):
    made.geometry_of(pyFAI.detector_factory("Jungfrau"), WAVELENGTH, 0.1, (90, 110)).save(str(tmp_path / "start.poni"))
    run = calibrate(np.ones((512, 1024), np.int32), "CeO2", "--start", "start.poni", "--pixel-size", 75e-6)
    assert (run.returncode, "even grid" in run.stderr) == (2, True), run.stderr
    run = calibrate("frame.edf", "CeO2", "--start", "start.poni", "--plot", "start.poni", "--overwrite")
    assert (run.returncode, "is an input" in run.stderr) == (2, True), run.stderr


def test_a_model_with_several_pixel_sizes_is_refused(calibrate):
    run = calibrate(small_frame("LaB6")[0], "LaB6", "--wavelength", WAVELENGTH, "--model", "Mar345")
    assert (run.returncode, "--pixel-size" in run.stderr) == (2, True), run.stderr


def test_all_that_a_frame_without_a_header_lacks_is_named_at_once(calibrate):
    frame = np.ones(SHAPE, np.int32)
    assert "--pixel-size in metres. It has no wavelength either; give --energy" in calibrate(frame, "CeO2").stderr
    assert calibrate(frame, "CeO2", "--energy", 12).stderr.endswith("--pixel-size in metres\n")


def test_a_blank_frame_is_refused(calibrate):
    for frame in (np.zeros(SHAPE, np.int32), np.random.default_rng(0).poisson(5, SHAPE).astype(np.int32)):
        run = calibrate(frame, "CeO2", *SETUP)
        assert (run.returncode, "no rings" in run.stderr) == (1, True), run.stderr


def test_at_small_angles_only_the_distance_tells_cubic_calibrants_apart(calibrate, tmp_path):
    frame, true = small_frame("Au", path=1.0, wavelength=3e-12, tilt=0)
    setup = ["--wavelength", 3e-12, "--pixel-size", PIXEL]
    assert "give it as --distance" in calibrate(frame, "Au", *setup).stderr
    assert calibrate(frame, "Ni", *setup, "--distance", 1).returncode == 1
    assert error_of(calibrate(frame, "Au", *setup, "--distance", 1), tmp_path, true) < 0.1


def test_a_start_gives_its_detector_and_orientation_and_the_wavelength_is_refined(calibrate, tmp_path):
    frame, true = small_frame("CeO2", path=0.04, orientation=2)
    made.geometry_of(true.detector, 1.01 * WAVELENGTH, 0.05, (90, 110)).save(str(tmp_path / "start.poni"))
    run = calibrate(frame, "CeO2", "--start", "start.poni", "--refine-wavelength")
    assert run.returncode == 0, run.stderr
    found = pyFAI.load(str(tmp_path / "found.poni"))
    assert (found.detector.orientation, found.wavelength / WAVELENGTH) == (2, pytest.approx(1, abs=5e-4))
    np.testing.assert_allclose(made.two_theta(found, SHAPE), made.two_theta(true, SHAPE), atol=5e-4)


@pytest.mark.parametrize(("folder", "name"), [("ceo2_pilatus1m_dioptas", "CeO2"), ("agbh_pilatus1m", "AgBh")])
def test_real_frames_give_their_owners_calibrations(calibrate, shared_data, tmp_path, folder, name):
    folder = shared_data / "frames" / folder
    owner = pyFAI.load(str(folder / "calib.poni"))
    run = calibrate(folder / "frame.h5", name, "--wavelength", owner.wavelength, "--model", "Pilatus1M")
    assert run.returncode == 0, run.stderr
    with h5py.File(folder / "frame.h5") as file:
        shape = file["entry/data/data"].shape[-2:]
    theirs = made.two_theta(owner, shape)[:: -1 if name == "CeO2" else 1]
    ours = made.two_theta(pyFAI.load(str(tmp_path / "found.poni")), shape)
    assert np.median(np.abs(ours - theirs)) < 0.5 * 172e-6 / owner.dist


def test_a_service_without_a_calibration_gets_one_from_its_frames(program, tmp_path):
    frames, true = zip(*(small_frame("LaB6", seed=seed) for seed in range(3)), strict=True)
    frames = [frame.astype(np.uint16) for frame in frames]
    header = {"incident_wavelength": WAVELENGTH * 1e10, "pixel_size_x": PIXEL, "pixel_size_y": PIXEL}
    with Service(program, "--bins", 400, "--unit", "d_A", "--range", "3.5:5") as service:
        assert service.request("POST", "/api/calibrate", {"calibrant": "LaB6"})[0] == 409
        service.reduce(v2_series(frames, 1, **header))
        assert service.request("POST", "/api/calibrate", {"calibrant": str(made.TABLES / "LaB6.D")})[0] == 400
        assert service.request("POST", "/api/calibrate", {"calibrant": "Si", "apply": True})[0] == 422
        assert "poni" not in json.loads(service.request("GET", "/api/config")[1])

        status, answer = service.request("POST", "/api/calibrate", {"calibrant": "LaB6", "apply": True})
        assert (status, json.loads(answer).get("frames")) == (200, 3), answer
        (tmp_path / "found.poni").write_text(json.loads(answer)["poni"])
        assert made.worst_error(pyFAI.load(str(tmp_path / "found.poni")), true[0], SHAPE) < 0.1
        assert service.request("POST", "/api/calibrate", {"calibrant": "LaB6", "apply": True})[0] == 200
        service.reduce(v2_series(frames[:1], 2, **header))
        latest = json.loads(service.request("GET", "/api/latest/radial")[1])
    intensity = np.array(latest["intensity"], float).ravel()
    assert np.average(latest["radial"], weights=intensity**4) == pytest.approx(4.1568, abs=0.02)


def test_one_of_several_detectors_is_calibrated_from_its_own_frames(program, tmp_path):
    (near, _), (far, true) = small_frame("LaB6", path=0.05), small_frame("LaB6")
    header = {"incident_wavelength": WAVELENGTH * 1e10, "pixel_size_x": PIXEL, "pixel_size_y": PIXEL}
    with second_detector() as (source, send):
        (tmp_path / "two.toml").write_text(f"[detectors.a]\n[detectors.b]\nsource = '{source}'")
        with Service(program, "--config", tmp_path / "two.toml", "--detector-wait", 600) as service:
            send(*v2_series([far.astype(np.uint16)], **header))
            service.reduce(v2_series([near.astype(np.uint16)], **header))
            status, answer = service.request("POST", "/api/calibrate?detector=b", {"calibrant": "LaB6", "apply": True})
            assert status == 200, answer
            config = json.loads(service.request("GET", "/api/config")[1])
            assert ["poni" in table for table in (config, *config["detectors"].values())] == [False, False, True]
            assert made.worst_error(pyFAI.load(config["detectors"]["b"]["poni"]), true, SHAPE) < 0.1


def test_a_service_takes_no_stale_pixel_size_and_drops_no_settings_of_its_calibration(program, tmp_path):
    frame, true = small_frame("LaB6")
    earlier = {"dist": 0.07, "poni1": 0.02, "poni2": 0.02, "rot1": 0, "rot2": 0, "rot3": 0.3, "wavelength": WAVELENGTH}
    earlier |= {"detector": "Detector", "detector_config": {"pixel1": PIXEL / 2, "pixel2": PIXEL / 2}, "nbpt_rad": 77}
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    with Service(program, "--poni", tmp_path / "earlier.json") as service:
        service.reduce(v2_series([frame.astype(np.uint16)], pixel_size_x=PIXEL, pixel_size_y=PIXEL))

        def ask(**more):
            status, answer = service.request("POST", "/api/calibrate", {"calibrant": "LaB6", **more})
            return status, json.loads(answer)

        status, answer = ask()
        assert (status, "pixels of 0.0002 m" in str(answer)) == (400, True), answer
        status, answer = ask(pixel_size=PIXEL, apply=True)
        assert (status, "brings settings" in str(answer)) == (400, True), answer
        assert service.request("PATCH", "/api/config", {"flip": "ud"})[0] == 200
        status, answer = ask(pixel_size=PIXEL)
        assert answer["parameters"]["distance"] == pytest.approx(true.dist, rel=1e-3)
        assert "Rot3: -0.3\n" in answer["poni"]
