"""The pixels behind the live view's picture, against the frames that were sent and pyFAI's geometry."""

import json
import urllib.error
import urllib.parse

import numpy as np
import pyFAI
import pytest

from tests.support import distortions, goniometers
from tests.support.control import patch
from tests.support.data import poisson_frames, write_poni
from tests.support.live import Feed, ask_picture
from tests.support.service import Service
from tests.support.streams import v1_end, v1_image, v1_series, v1_start, v2_array, v2_series

SHAPE = distortions.SHAPE
WHOLE = {"top": 0, "left": 0, "rows": SHAPE[0], "columns": SHAPE[1], "factor": 1}


def assert_placed_as_in_pyfai(service, preview, geometry, shape, upside_down=False):
    expected = [geometry.center_array(shape, unit=unit)[:: -1 if upside_down else 1] for unit in ("2th_rad", "chi_rad")]
    for row, column in [(0, 0), (shape[0] - 1, 3), (7, shape[1] - 1), (31, 30)]:
        x, y, z = ask_picture(service, "pixel", preview, row=row, column=column)["point"]
        found = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
        assert found == pytest.approx([angles[row, column] for angles in expected], abs=1e-6)
    assert preview["wavelength"] == pytest.approx(geometry.wavelength, rel=1e-9, abs=0)


@pytest.fixture(scope="module")
def uncalibrated(program):
    with Service(program) as service:
        yield service


@pytest.mark.parametrize(
    ("series", "dtype", "codec", "large"),
    [
        (1, "uint32", "bslz4", 2**32 - 3),
        (2, "int32", "lz4", 2**24 + 1),
        (3, "float32", None, 0.1),
        (4, "uint8", None, 253),
    ],
)
def test_windows_and_pixels_are_exact_without_any_calibration(uncalibrated, series, dtype, codec, large):
    frame = np.random.default_rng(series).poisson(20, (150, 130)).astype(dtype)
    flag = np.nan if dtype == "float32" else np.array(-1).astype(dtype)
    frame[100, 70], frame[101, 71] = large, flag
    own = np.zeros(frame.shape, "uint32")
    own[102, 69:72] = 1
    counts = np.where(own, np.nan, frame.astype(float))
    counts[101, 71] = np.nan
    with Feed(uncalibrated, "preview") as feed:
        images, masks = [{"one": v2_array(frame, codec)}], {"one": v2_array(own)}
        assert uncalibrated.reduce(v2_series(images, series, pixel_mask=masks)).end["reduced"] == 0
        preview = feed.until("preview", lambda message: message["series"] == series)
    assert (preview["reducible"], preview["plane"]) == (False, None)

    window = ask_picture(uncalibrated, "window", preview, top=90, left=60, rows=60, columns=25, factor=1)
    np.testing.assert_array_equal(window["counts"], counts[90:, 60:85])
    np.testing.assert_array_equal(window["masked"], 255 * own[90:, 60:85])
    window = ask_picture(uncalibrated, "window", preview, top=0, left=1, rows=150, columns=129, factor=3)
    np.testing.assert_allclose(window["counts"], np.nanmean(counts[:, 1:].reshape(50, 3, 43, 3), (1, 3)), rtol=1e-7)
    np.testing.assert_array_equal(window["masked"], np.ceil(255 * own[:, 1:].reshape(50, 3, 43, 3).sum((1, 3)) / 9))
    for place, state in {(100, 70): (True, False), (101, 71): (False, False), (102, 70): (True, True)}.items():
        pixel = ask_picture(uncalibrated, "pixel", preview, row=place[0], column=place[1])
        assert (pixel["valid"], pixel["masked"], pixel["point"]) == (*state, None)
        assert float(pixel["value"]) == pytest.approx(float(str(frame[place])), rel=0, abs=0, nan_ok=True)


def test_a_held_picture_outlasts_others_and_requests_beyond_the_frame_are_refused(uncalibrated):
    frames = poisson_frames(35, SHAPE, flagged=0)
    with Feed(uncalibrated, "preview") as feed:
        shown = []
        for series, frame in enumerate(frames, 10):
            uncalibrated.send(*v1_series([frame], series))
            shown.append(feed.until("preview", lambda message, series=series: message["series"] == series))
            ask_picture(uncalibrated, "edition", shown[0])
            uncalibrated.collect()
    np.testing.assert_array_equal(ask_picture(uncalibrated, "window", shown[0], **WHOLE)["counts"], frames[0])
    with pytest.raises(urllib.error.HTTPError, match="410"):
        ask_picture(uncalibrated, "window", shown[1], **WHOLE)
    for key, value in [("top", SHAPE[0]), ("left", -1), ("rows", 0), ("columns", 2**64), ("factor", 0), ("top", "1.5")]:
        query = urllib.parse.urlencode(WHOLE | {"picture": shown[0]["picture"], key: value})
        status, answer = uncalibrated.request("GET", f"/api/live/picture/window?{query}")
        assert (status, f"{key} is '{value}'; expected a whole number" in answer) == (400, True), answer


def test_a_still_frame_follows_each_new_calibration_and_mask(program, tmp_path):
    spline = {"splineFile": distortions.write_spline(tmp_path / "a.spline")}
    bent = distortions.write_detector(tmp_path / "bent.h5", distortions.modular_detector(bend=0.5))
    sensor = {"pixel1": 75e-6, "pixel2": 75e-6, "max_shape": SHAPE, "sensor": {"material": "Si", "thickness": 450e-6}}
    cases = [(write_poni(tmp_path / f"{turn}.poni", SHAPE, orientation=turn), "none") for turn in (1, 2, 3, 4)]
    cases += [
        (write_poni(tmp_path / "flipped.poni", SHAPE), "ud"),
        (distortions.poni_for(tmp_path / "spline.poni", "Detector", spline), "ud"),
        (distortions.poni_for(tmp_path / "bent.poni", bent, Poni2=0.007), "none"),
        (distortions.poni_for(tmp_path / "deep.poni", "Detector", sensor, poni_version=3, Parallax=True), "none"),
    ]
    with Service(program, "--bins", 20, "--input-folder", tmp_path) as service, Feed(service, "preview") as feed:
        service.reduce(v1_series(poisson_frames(1, SHAPE, flagged=0)))
        first = feed.until("preview")
        for series, (poni, flip) in enumerate(cases, 2):
            patch(service, poni=str(poni), flip=flip)
            # A series' start passes through the pipeline after the change.
            service.reduce([v1_start(series), v1_end(series)])
            preview = ask_picture(service, "window", first, **WHOLE)
            geometry = pyFAI.load(str(poni))
            assert_placed_as_in_pyfai(service, preview, geometry, SHAPE, flip == "ud")
            if poni.stem in ("bent", "deep"):
                row, column = (np.array([preview["beam"][axis] - 0.5]) for axis in ("row", "column"))
                assert geometry.tth(row, column)[0] < 1e-6

        mask = np.random.default_rng(0).random(SHAPE) < 0.1
        np.save(tmp_path / "mask.npy", mask)
        patch(service, mask=str(tmp_path / "mask.npy"))
        np.testing.assert_array_equal(feed.until("preview", lambda new: new["masked"].any())["masked"], 255 * mask)
        window = ask_picture(service, "window", first, top=5, left=9, rows=20, columns=30, factor=1)
        np.testing.assert_array_equal(window["masked"], 255 * mask[5:25, 9:39])
        assert window["edition"] > preview["edition"]


def test_each_frame_of_a_moving_detector_has_its_own_pose_and_wavelength(program, tmp_path):
    arm = goniometers.arm(tmp_path / "arm.json")
    poni = write_poni(tmp_path / "a.poni", goniometers.SHAPE, pixel=5e-4)
    frame = poisson_frames(1, goniometers.SHAPE)[0]
    flags = ["--goniometer", tmp_path / "arm.json", "--unit", "2th_deg", "--range", "0:75", "--input-folder", tmp_path]
    with Service(program, *flags, "--bins", 20, "--values-wait", 0.01) as service, Feed(service, "preview") as feed:

        def show(number, **values):
            service.send(v1_image(frame, number, appendix=json.dumps(values).encode()))
            return feed.until("preview", lambda message: message["frame"] == number)

        service.send(v1_start())
        shown = {angle: show(number, tth=angle) for number, angle in enumerate([10, 35])}
        for angle, preview in shown.items():
            assert_placed_as_in_pyfai(service, preview, arm.get_ai(angle), goniometers.SHAPE)
        assert ask_picture(service, "pixel", show(2), row=0, column=0)["point"] is None

        patch(service, goniometer=False, poni=str(poni), energy_from="mono")
        geometry = pyFAI.load(str(poni))
        geometry.wavelength = goniometers.wavelengths_at(18)
        assert_placed_as_in_pyfai(service, show(3, mono=18), geometry, goniometers.SHAPE)
