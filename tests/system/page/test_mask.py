"""Drawing a mask on a still frame, and saving it and the set-up."""

import zipfile

import fabio
import numpy as np
import pyFAI
import pytest
from matplotlib.path import Path as Outline
from PIL import Image
from playwright.sync_api import expect

from tests.support import page_mask as user
from tests.support.browser import pixels_of, show
from tests.support.control import state
from tests.support.data import assert_same, poisson_frames, write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.saving import call
from tests.support.service import Service
from tests.support.serving import eventually, new_series, pyfai_patterns
from tests.support.streams import v2_array, v2_series

SHAPE = (45, 61)
FRAME = poisson_frames(1, SHAPE)
FRAME[0, 30:34, 8:13] = 5000
FRAME[0, 40, 50] = 1000
Y, X = np.indices(SHAPE) + 0.5
BEAMSTOP = (Y > 14) & (Y < 19) & (X > 33)
DEAD = (Y == 3.5) & (X > 55)
DRAFT_COLOUR, IN_FORCE_COLOUR = "ffb45c", "4ade96"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mask")


@pytest.fixture(scope="module")
def service(program, folder):
    np.save(folder / "beamstop.npy", BEAMSTOP)
    poni = write_poni(folder / "calibration.poni", SHAPE, pixel=5e-4)
    with Service(program, "--poni", poni, "--mask", folder / "beamstop.npy", "--bins", 30) as running:
        yield running


def reduce_frame(service):
    return service.reduce(v2_series(FRAME, new_series(), pixel_mask={"threshold_1": v2_array(DEAD.astype("uint32"))}))


@pytest.fixture
def page(page, service):
    call(service, "DELETE", "/api/config/changes")
    reduce_frame(service)
    show(page, service)
    user.open_mask_tools(page)
    return page


def saved_mask(page, folder):
    return fabio.open(user.save_mask(page, folder, "pyFAI")).data


def has_curve(page, colour):
    """Whether that colour runs across the pattern, which the label alone does not."""
    columns = [x for x, _ in pixels_of(page, "pattern", colour)] or [0]
    return max(columns) - min(columns) > page.locator("#pattern canvas").first.bounding_box()["width"] / 2


def test_each_shape_takes_the_pixels_whose_centres_it_covers(page, folder):
    in_force = BEAMSTOP | DEAD

    def assert_adds(pixels):
        assert (pixels & ~in_force).any()
        np.testing.assert_array_equal(saved_mask(page, folder), in_force | pixels)
        user.mask_control(page, "Undo").click()

    corners = [(4.1, 3.2), (27.3, 6.9), (14.2, 12.1), (21.7, 24.3)]
    user.draw_polygon(page, *corners)
    assert_adds(Outline(corners).contains_points(np.stack([X, Y], -1).reshape(-1, 2)).reshape(SHAPE))
    user.draw_circle(page, (55, 40), 8.8)
    assert_adds(np.hypot(X - 55, Y - 40) < 8.8)
    user.draw_circle(page, (7.9, 5.1), 0)
    assert_adds((X == 7.5) & (Y == 5.5))
    user.mask_beyond(page, "Above", 1000)
    assert_adds(FRAME[0] > 1000)
    user.mask_beyond(page, "Below", 12)
    assert_adds(FRAME[0] < 12)

    # pyFAI counts from the first pixel's centre. This way leads across its azimuth's cut, and over half a turn.
    geometry = pyFAI.load(str(folder / "calibration.poni"))
    way = [(36.2, 30.1), (22.0, 18.0), (35.0, 4.0), (46.1, 9.2)]
    angle, chi = (
        lambda x, y, f=function: f(np.atleast_1d(y) - 0.5, np.atleast_1d(x) - 0.5)
        for function in (geometry.tth, geometry.chi)
    )
    (x, y), step = way[0], 0.01
    slope = np.hypot(angle(x + step, y) - angle(x, y), angle(x, y + step) - angle(x, y)) / step
    ring = abs(angle(X, Y) - angle(x, y)) <= 3 / 2 * slope
    sweep = np.unwrap([chi(*place)[0] for place in way])
    assert np.pi < abs(sweep[-1] - sweep[0]) < 2 * np.pi
    along = (chi(X, Y) - sweep[0]) * np.sign(sweep[-1] - sweep[0]) % (2 * np.pi)
    user.draw_arc(page, 3, *way)
    assert_adds(ring & (along <= abs(sweep[-1] - sweep[0])))
    user.draw_arc(page, 3, way[0])
    assert_adds(ring)

    page.keyboard.press("Control+Shift+Z")
    user.mask_control(page, "Unmask").click()
    user.draw_rectangle(page, (40, 1), (60.8, 17))
    freed = (X > 40) & (Y > 1) & (Y < 17)
    expected = (BEAMSTOP | ring) & ~freed | DEAD
    np.testing.assert_array_equal(saved_mask(page, folder), expected)
    # Dioptas reads it with Pillow, and lays it over the frame upside down.
    np.testing.assert_array_equal(np.array(Image.open(user.save_mask(page, folder, "Dioptas"))), expected[::-1])


def test_a_draft_changes_the_shown_pattern_and_the_results_only_once_it_is_applied(program, page, service, tmp_path):
    before, revision = reduce_frame(service)["radial"]["intensity"], state(service)["revision"]
    assert pixels_of(page, "pattern", DRAFT_COLOUR) == []
    with page.expect_response("**/api/live/mask/pattern?*") as answer:
        user.mask_beyond(page, "Above", 100)
    poni = state(service)["settings"]["poni"]
    expected = pyfai_patterns(pyFAI.load(poni), FRAME, 30, mask=BEAMSTOP, detector_mask=DEAD | (FRAME[0] > 100))[1]
    assert_same(np.array(answer.value.json()["pattern"]["intensity"], float), expected)
    eventually(lambda: has_curve(page, DRAFT_COLOUR))
    assert state(service)["revision"] == revision
    np.testing.assert_array_equal(reduce_frame(service)["radial"]["intensity"], before)

    mask = saved_mask(page, tmp_path)
    for_dioptas = user.save_mask(page, tmp_path, "Dioptas")
    user.apply_mask(page)
    eventually(lambda: has_curve(page, IN_FORCE_COLOUR))
    assert pixels_of(page, "pattern", DRAFT_COLOUR) == []
    after = reduce_frame(service)["radial"]["intensity"]
    eventually(lambda: pixels_of(page, "pattern", IN_FORCE_COLOUR) == [])
    assert_same(after, pyfai_patterns(pyFAI.load(poni), FRAME, 30, mask=mask)[1])

    expect(page.locator("#waterfall")).to_be_hidden()
    user.close_mask_tools(page)
    expect(page.locator("#waterfall")).to_be_visible()
    frames = write_frames(tmp_path / "in.h5", np.where(DEAD, 65535, FRAME).astype("uint16"))
    zipfile.ZipFile(user.save_setup(page, tmp_path)).extractall(tmp_path)
    expect(page.locator("#notices")).to_contain_text("named but not included")
    repeated = run_reduce(program, tmp_path / "repeated.h5", frames, "--config", tmp_path / "setup.toml")
    np.testing.assert_array_equal(repeated["radial:I"], after)
    flags = ["--poni", poni, "--bins", 30, "--mask", for_dioptas, "--flip", "masks"]
    assert_same(run_reduce(program, tmp_path / "turned.h5", frames, *flags)["radial:I"], after)
