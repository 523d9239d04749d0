"""The routes with which the page previews and applies a mask."""

import json

import numpy as np
import pytest

from tests.support import goniometers
from tests.support.control import hold, patch, state
from tests.support.data import assert_same, poisson_frames, write_poni
from tests.support.live import Feed
from tests.support.saving import call
from tests.support.service import Service
from tests.support.serving import new_series
from tests.support.station import Station
from tests.support.streams import v2_series
from tests.support.two_streams import two_streams

# No multiple of the 32 pixels in a word.
SHAPE = (45, 61)
FRAME = poisson_frames(1, SHAPE)


def block(rows, columns, shape=SHAPE):
    pixels = np.zeros(shape, bool)
    pixels[slice(*rows), slice(*columns)] = True
    return pixels


BEAMSTOP, EDGE = block((12, 20), (30, 61)), block((42, 45), (0, 9))
DRAWN, FREED, NOTHING = (
    block((2, 9), (3, 25)) | block((44, 45), (60, 61)),
    block((12, 15), (28, 50)),
    block((0, 0), (0, 0)),
)


def draft(added, removed):
    sets = [np.packbits(pixels, bitorder="little") for pixels in (added, removed)]
    return b"".join(np.pad(bits, (0, -len(bits) % 4)).tobytes() for bits in sets)


def send(service, action, added, removed, query="", status=200):
    rows, columns = added.shape
    path = f"/api/live/mask/{action}?rows={rows}&columns={columns}&{query}"
    answered, text = service.request("POST", path, draft(added, removed))
    assert answered == status, text
    return json.loads(text)


def preview(service, series, added, removed, name="radial"):
    with Feed(service, "preview") as feed:
        picture = feed.until("preview", lambda shown: shown["series"] == series.end["series"])["picture"]
    answer = send(service, "pattern", added, removed, f"picture={picture}&name={name}")
    return np.array(answer["pattern"]["intensity"], "float32"), answer["lacks"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    for name, pixels in {"beamstop": BEAMSTOP, "good": ~EDGE}.items():
        np.save(folder / f"{name}.npy", pixels)
        np.save(folder / f"{name}_turned.npy", pixels[::-1])
    np.savetxt(folder / "air.dat", [[0, 1], [100, 3]], header="q_nm^-1 I")
    return folder


@pytest.fixture(scope="module")
def shared_service(program, folder):
    poni = write_poni(folder / "calibration.poni", SHAPE, pixel=5e-4)
    flags = ["--mask", folder / "beamstop.npy", "--inverted-mask", folder / "good.npy", "--input-folder", folder]
    with Service(program, "--poni", poni, "--bins", 30, "--range", "1:40", "--value", "i0=4", *flags) as running:
        yield running


@pytest.fixture
def service(shared_service):
    call(shared_service, "DELETE", "/api/config/changes")
    return shared_service


def pattern(service):
    return service.reduce(v2_series(FRAME, new_series()))


TURNED = {"mask": "beamstop_turned.npy", "inverted_mask": "good_turned.npy"}
SETTINGS = {
    "plain": {},
    "masks upside down": TURNED | {"flip": "masks"},
    "all upside down": TURNED | {"flip": "ud"},
    "normalized and subtracted": {"monitor": "i0", "normalize_by": "exposure", "background": "air.dat"},
    "filtered": {"filter": "median"},
}


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("removed", [NOTHING, FREED], ids=["adding", "freeing"])
def test_the_preview_is_the_pattern_to_come_and_applying_loses_nothing(service, folder, settings, removed):
    expected_mask = (BEAMSTOP | EDGE | DRAWN) & ~removed
    np.save(folder / "expected.npy", expected_mask[::-1] if "flip" in settings else expected_mask)
    patch(service, **settings | {"mask": "expected.npy", "inverted_mask": False})
    expected = pattern(service)["radial"]["intensity"]
    call(service, "DELETE", "/api/config/changes")
    revision = patch(service, **settings)["revision"]
    before = pattern(service)
    assert not np.array_equal(before["radial"]["intensity"], expected, equal_nan=True)

    assert_same(preview(service, before, DRAWN, removed)[0], expected)
    assert state(service)["revision"] == revision
    assert send(service, "apply", DRAWN, removed) == {"revision": revision + 1}
    # The frame that is still shown has not been reduced with it.
    assert_same(preview(service, before, NOTHING, NOTHING)[0], expected)
    np.testing.assert_array_equal(pattern(service)["radial"]["intensity"], expected)


def test_the_files_in_force_stay_named_beside_one_drawn_mask(service, folder):
    send(service, "apply", DRAWN, NOTHING)
    first = pattern(service)["radial"]["intensity"]
    send(service, "apply", BEAMSTOP, NOTHING)
    settings = state(service)["settings"]
    assert settings["mask"][:-1] == [str(folder / "beamstop.npy")]
    assert settings["inverted_mask"] == [str(folder / "good.npy")]
    np.testing.assert_array_equal(pattern(service)["radial"]["intensity"], first)


@pytest.mark.parametrize("held", [{"mask": "beamstop_turned.npy"}, {"mask": None}, {"flip": "masks"}])
def test_a_mask_that_a_held_change_would_undo_is_refused(service, held):
    hold(service, **held)
    assert "is held for the next series" in send(service, "apply", DRAWN, NOTHING, status=400)["error"]


def test_a_preview_says_that_it_lacks_the_series_before(program, tmp_path):
    poni = write_poni(tmp_path / "calibration.poni", SHAPE, pixel=5e-4)
    with Service(program, "--poni", poni, "--bins", 30, "--background", "last") as subtracting:
        series = pattern(subtracting)
        intensity, lacks = preview(subtracting, series, NOTHING, NOTHING)
    assert lacks == ["the background"]
    assert_same(intensity, series["radial"]["unsubtracted"])


def test_a_draft_that_fits_no_frame_is_refused(service):
    revision = state(service)["revision"]
    pattern(service)
    assert "but the frame has" in send(service, "apply", DRAWN.T, NOTHING.T, status=400)["error"]
    assert "no longer kept" in send(service, "pattern", DRAWN, NOTHING, "picture=0&name=radial", status=400)["error"]
    for query in ["rows=45&columns=61", "rows=4294967295&columns=4294967295", "rows=-1&columns=x", ""]:
        status, answer = service.request("POST", f"/api/live/mask/apply?{query}", bytes(8))
        assert (status, "two bits" in answer) == (400, True)
    assert state(service)["revision"] == revision


def test_a_mask_is_drawn_for_one_of_several_detectors(program, tmp_path):
    station = Station(tmp_path)
    with two_streams(program, station, "--detector-wait", 600) as service:
        added = block((0, 20), (0, 20), station.mask.shape)
        send(service, "apply", added, np.zeros_like(added), "detector=a")
        service.send(*v2_series(station.frames["a"][:1]))
        service.send_b(*v2_series(station.frames["b"][:1]))
        station.mask |= added
        assert_same(service.collect()["both"]["intensity"][0], station.multi_geometry(0, 50)[1], 1e-5)


def test_the_preview_of_a_moving_detector_is_at_the_frames_pose(program, tmp_path):
    goniometer = goniometers.arm(tmp_path / "arm.json")
    frames = poisson_frames(1, goniometers.SHAPE)
    added = block((0, 20), (0, 30), goniometers.SHAPE)
    flags = ["--goniometer", tmp_path / "arm.json", "--unit", "2th_deg", "--range", "0:75", "--bins", 150]
    with Service(program, *flags, "--values-wait", 60) as service:
        call(service, "POST", "/api/values", {"series": 1, "frame": 0, "values": {"tth": [27]}})
        series = service.reduce(v2_series(frames))
        shown = preview(service, series, added, np.zeros_like(added))[0]
    frames[0][added] = 65535
    assert_same(shown[0], goniometers.merged(goniometer, [27], frames, 150, radial_range=(0, 75))[1])
