"""Going back to a frame on the page."""

import numpy as np
import pyFAI
import pytest
from playwright.sync_api import expect

from tests.support.browser import press, show
from tests.support.data import assert_same, write_poni
from tests.support.page_history import (
    back_to_live,
    click_trend,
    click_waterfall,
    expect_frame,
    point_in_waterfall,
    saved_table,
    take_background,
)
from tests.support.service import Service
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_series, v1_start

SHAPE, BINS, RANGE = (120, 140), 42, (1, 7)
FRAMES = np.random.default_rng(1).poisson(50, (20, *SHAPE)).astype("uint16")


@pytest.fixture
def poni(tmp_path):
    return write_poni(tmp_path / "a.poni", SHAPE)


@pytest.fixture
def service(program, poni):
    flags = ["--poni", poni, "--bins", BINS, "--range", "{}:{}".format(*RANGE), "--errors", "poisson"]
    with Service(program, *flags, "--history-size", "400kB", "--overload", "hold") as running:
        yield running


def assert_shows(columns, radial, row):
    assert_same(columns[0], radial["radial"], rtol=0)
    assert_same(columns[1], radial["intensity"][row], rtol=0)
    assert_same(columns[2], radial["sigma"][row], rtol=0)


def test_frames_are_clicked_stepped_overlaid_and_made_the_background(page, service, tmp_path):
    show(page, service)
    messages = v1_series(FRAMES)
    del messages[1 + 8]
    radial = service.reduce(messages)["radial"]
    expect_frame(page, 19)

    page.mouse.dblclick(*point_in_waterfall(page, 3, 20))
    expect(page.locator("#pause")).to_have_text("Pause")
    click_waterfall(page, 6, 20)
    expect_frame(page, 6)
    page.keyboard.press("ArrowRight")
    expect_frame(page, 7)
    assert_shows(saved_table(page, "pattern", tmp_path)[1], radial, 7)
    # That one never came.
    page.keyboard.press("ArrowRight")
    expect(page.get_by_label("Frame that is shown")).to_have_value("8")
    expect(page.locator("#pattern .caption")).to_be_empty()
    expect(page.locator("#download")).to_be_disabled()
    page.keyboard.press("ArrowRight")
    expect_frame(page, 9)

    click_waterfall(page, 2, 20, overlay=True)
    click_trend(page, "radial · mean intensity", 15, 20)
    expect_frame(page, 15)
    titles, columns = saved_table(page, "pattern", tmp_path)
    assert [title.split(" · ")[1] for title in titles[4::3]] == ["frame 9", "frame 2"]
    for place, row in enumerate([14, 8, 2]):
        assert_shows(columns[3 * place :], radial, row)
    press(page, "Remove frame 9")
    assert len(saved_table(page, "pattern", tmp_path)[0]) == 6
    press(page, "Clear")

    # The series that comes meanwhile neither moves the picture nor lends its frames.
    second = service.reduce(v1_series(FRAMES[::-1], 2))["radial"]
    page.keyboard.press("ArrowLeft")
    expect_frame(page, 14)
    assert_shows(saved_table(page, "pattern", tmp_path)[1], radial, 13)
    back_to_live(page)
    expect_frame(page, 19)

    assert take_background(page, 4, 11, 20).startswith("The mean of 8 frames, 4 to 11 of series 2, is subtracted")
    less = service.reduce(v1_series(FRAMES[:1], 3))["radial"]
    assert_same(less["unsubtracted"][0] - less["intensity"][0], second["intensity"][4:12].mean(0), rtol=1e-5)


def test_a_click_on_a_spike_of_a_long_series_shows_the_frame_that_made_it(page, service, poni, tmp_path):
    length, peak, dip, surge = 4200, 1003, 1501, 2005
    q = pyFAI.load(str(poni)).center_array(SHAPE, unit="q_nm^-1")
    usual = [filtered_chunk(frame) for frame in FRAMES[:7]]
    odd = {peak: FRAMES[0] + 40 * (abs(q - 2.5) < 0.07), dip: FRAMES[0] * (abs(q - 5.5) > 0.07)}
    odd = {number: filtered_chunk(frame.astype("uint16")) for number, frame in odd.items()}
    values = [b'{"i0": %g}' % (9 if n == surge else 1 + n % 3 / 100) for n in range(length)]
    images = [v1_image(FRAMES[0], n, 1, odd.get(n, usual[n % 7]), appendix=values[n]) for n in range(length)]
    radial = service.reduce([v1_start(), *images, v1_end()])["radial"]
    show(page, service)
    expect(page.locator("#waterfall .caption")).to_have_text("525 rows of 8 frames each")

    for frame, position in ((peak, 2.5), (dip, 5.5)):
        click_waterfall(page, frame + 9, length, (position - RANGE[0]) / (RANGE[1] - RANGE[0]))
        expect_frame(page, frame)
        expect(page.locator("#past .note")).to_be_empty()
        assert_shows(saved_table(page, "pattern", tmp_path)[1], radial, frame)
    click_trend(page, "i0", surge - 9, length)
    expect_frame(page, surge)

    # Most of the frames around it are forgotten, and none is shown in another's place.
    shown = set()
    for frame in range(surge + 1, surge + 7):
        page.keyboard.press("ArrowRight")
        expect(page.get_by_label("Frame that is shown")).to_have_value(str(frame))
        if page.locator("#pattern .caption").inner_text():
            expect_frame(page, frame)
            shown.add(frame)
    assert len(shown) < 6
    assert "not all of frames" in take_background(page, 100, 900, length)
