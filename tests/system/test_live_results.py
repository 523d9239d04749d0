"""What the live view and /api/latest say of results: doubts, age, brief events, and downloads."""

import json

import numpy as np
import pyFAI
import pytest
from playwright.sync_api import expect
from sasdata.dataloader.loader import Loader

from tests.support import gsas
from tests.support.browser import (
    await_drawing,
    chromium,
    downloaded,
    number,
    pixels_of,
    press,
    reading,
    show,
    watched_page,
)
from tests.support.data import assert_same
from tests.support.live import Feed
from tests.support.service import Service
from tests.support.serving import eventually, new_series
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_start, v2_image, v2_message, v2_series

SHAPE = (48, 64)
BRIGHTEST = "fbffca"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def running(program, poni):
    flags = ["--poni", poni, "--bins", 60, "--range", "0.5:3.5", "--errors", "counting", "--overload", "hold"]
    with Service(program, *flags) as started:
        yield started


@pytest.fixture
def service(running):
    yield running
    running.request("DELETE", "/api/config/changes")


@pytest.fixture
def page(browser, service):
    with watched_page(browser) as opened:
        show(opened, service)
        yield opened


@pytest.fixture(scope="module")
def rings(poni):
    q = pyFAI.load(str(poni)).center_array(SHAPE, unit="q_nm^-1")
    return lambda *positions: (20 + sum(900 * (abs(q - position) < 0.15) for position in positions)).astype("uint16")


def change(service, **settings):
    status, text = service.request("PATCH", "/api/config", settings)
    assert status == 200, text


def download(page, form, folder):
    page.get_by_label("Format of the download").select_option(form)
    with page.expect_download() as started:
        press(page, "Download")
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path


def test_a_reduction_that_is_turned_off_or_changed_is_served_no_more(service, rings):
    def latest(name):
        return service.request("GET", f"/api/latest/{name}")

    change(service, cake="10x4", statistics=True, sum_frames=100)
    service.reduce(v2_series([rings(2)], new_series()))
    with Feed(service, "overview", "newest/cake", "newest/summed") as feed:
        feed.until("newest/cake")
    assert latest("cake")[0] == 200
    change(service, cake=None)
    status, text = latest("cake")
    assert (status, latest("radial")[0]) == (404, 200) and text.endswith('one of radial, statistics, summed"}')
    with Feed(service, "overview", "newest/cake") as feed:
        update = feed.update()
    assert "newest/cake" not in update
    assert {reduction["name"] for reduction in update["overview"]["reductions"]} == {"radial", "statistics", "summed"}

    with Feed(service, "newest/summed", "newest/radial") as early:
        early.until("newest/summed")
        change(service, bins=30)
        series = new_series()
        service.send(v2_message("start", series, channels=["threshold_1"]), v2_image(rings(2), 0, series))
        early.until("newest/radial", lambda message: message["series"] == series)
        with Feed(service, "newest/summed") as late:
            assert "newest/summed" not in late.update()
    eventually(lambda: latest("summed")[0] == 404)
    service.reduce([v2_message("end", series)])
    assert len(json.loads(latest("summed")[1])["radial"]) == 30


def test_the_page_drops_what_is_turned_off_and_names_an_earlier_series(page, service, rings):
    change(service, cake="10x4")
    first, second = new_series(), new_series()
    service.reduce(v2_series([rings(2)], first))
    expect(page.locator("#cake .caption")).to_contain_text("frame 0")
    change(service, cake=None)
    expect(page.locator("#cake")).to_be_hidden()
    service.send(v2_message("start", second, channels=["threshold_1"]))
    captions = [page.locator(f"#{panel} .caption") for panel in ("pattern", "waterfall", "detector", "trends")]
    for caption in captions:
        expect(caption).to_contain_text(f"earlier series {first}")
    service.reduce([v2_image(rings(2), 0, second), v2_message("end", second)])
    for caption in captions:
        expect(caption).not_to_contain_text("earlier")


def test_a_doubt_shows_on_the_page_and_in_its_downloads_until_it_is_settled(page, service, rings, tmp_path):
    series = new_series()
    end = service.reduce(v2_series([rings(2)], series, incident_wavelength=1.0)).end
    sentence = end["doubts"]["wavelength"]
    expect(page.locator("#notices li")).to_have_text([f"Series {series} is in doubt: {sentence}Dismiss"])
    press(page, "Dismiss")
    expect(page.locator("#pattern .caption")).to_contain_text("⚠ wavelength in doubt")
    assert f"# doubt_wavelength: {sentence}\n" in download(page, "dat", tmp_path).read_text()
    assert download(page, "xy", tmp_path).name == f"radial_series{series}_frame0_wavelength_in_doubt.xy"
    page.locator("#pattern .plot").hover()
    table = downloaded(page, tmp_path, page.locator("#pattern").get_by_role("button", name="CSV"))
    assert table.name == f"radial_series{series}_frame0_wavelength_in_doubt.csv"

    press(page, "Settings")
    page.get_by_label("In a conflict, trust").select_option("calibration")
    press(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("applies from the next frame")
    service.reduce(v2_series([rings(2)], new_series(), incident_wavelength=1.0))
    expect(page.locator("#pattern .caption")).not_to_contain_text("doubt")

    markup = "<img src=x onerror=document.title=1>"
    page.evaluate(
        """(text) => import('./page/status_bar.js').then(({ showProgress }) => {
          showProgress({ warnings: [], doubts: { mask: text }, doubted_series: 1 }, {});
          globalThis.shown = document.querySelector("#notices span").textContent;
        })""",
        markup,
    )
    assert page.evaluate("shown") == f"Series 1 is in doubt: {markup}"


def test_downloads_are_in_the_unit_that_their_readers_assume(page, service, rings, poni, tmp_path):
    series = new_series()
    radial = service.reduce(v2_series([rings(2)], series))["radial"]
    expect(page.locator("#series small")).to_contain_text(str(series))
    expect(page.locator("#pattern .caption")).to_have_text("frame 0 · 0 s · 60 bins")
    q, intensity, sigma = radial["radial"], radial["intensity"][0], radial["sigma"][0]
    [curve] = Loader().load(str(download(page, "dat", tmp_path)))
    assert (curve.x_unit, len(curve.x)) == ("A^{-1}", 60)
    assert_same(np.stack([curve.x * 10, curve.y, curve.dy]), np.stack([q, intensity, sigma]))
    angles = np.degrees(2 * np.arcsin(q * 0.08 / (4 * np.pi)))
    for form, columns in [
        ("xy", [angles, intensity]),
        ("xye", [angles, intensity, sigma]),
        ("qye", [q / 10, intensity, sigma]),
        ("txt", [q, intensity, sigma]),
    ]:
        path = download(page, form, tmp_path)
        assert_same(np.loadtxt(path).T, np.stack(columns))
        assert path.read_text().startswith("# wavelength: 0.8\n") == (form in ("qye", "txt"))

    # Positions rise also where the reduction's fall, and a radius has no angle on a tilted detector.
    change(service, unit="d_nm", range=[2, 8], errors=None, bins=20)
    spacing = service.reduce(v2_series([rings(2)], new_series()))["radial"]["radial"]
    expect(page.locator("#pattern .caption")).to_contain_text("20 bins")
    expect(page.locator("#format option")).to_have_text([".dat (q in Å⁻¹)", ".xy (2θ)", ".txt (as shown)"])
    assert_same(np.loadtxt(download(page, "dat", tmp_path))[:, 0], 2 * np.pi / (10 * spacing[::-1]))
    change(service, unit="r_mm", range=[0.3, 1.5])
    service.reduce(v2_series([rings(2)], new_series()))
    expect(page.locator("#format option")).to_have_text([".txt (as shown)"])
    box = page.locator("#pattern canvas").bounding_box()
    assert set(reading(page, "pattern", box["x"] + 300, box["y"] + 100)) == {"r", "I"}


def test_gsas_ii_reads_the_angles_of_a_download(page, service, rings, tmp_path):
    series = new_series()
    q = service.reduce(v2_series([rings(2)], series, incident_wavelength=1.0))["radial"]["radial"]
    expect(page.locator("#notices")).to_contain_text(str(series))
    expect(page.locator("#pattern .caption")).to_have_text("⚠ wavelength in doubt · frame 0 · 0 s · 60 bins")
    for [histogram] in gsas.histograms([download(page, form, tmp_path) for form in ("xy", "xye", "qye")], tmp_path):
        assert_same(histogram["x"], np.degrees(2 * np.arcsin(q * 0.08 / (4 * np.pi))))


def test_one_frame_s_new_ring_and_one_frame_s_lost_ring_are_drawn_in_a_long_series(page, service, rings):
    kinds = {"usual": rings(2), 1501: rings(2, 3), 3001: rings(9)}
    blobs = {key: filtered_chunk(frame) for key, frame in kinds.items()}
    series = new_series()
    images = (v1_image(kinds["usual"], frame, series, blobs.get(frame, blobs["usual"])) for frame in range(4000))
    service.reduce([v1_start(series), *images, v1_end(series)])
    expect(page.locator("#waterfall .caption")).to_contain_text("1\u202f000 rows")

    def bright_lines(q):
        """The screen's rows in which the waterfall is bright at that q."""
        await_drawing(page)
        bright = np.array(pixels_of(page, "waterfall", BRIGHTEST, tolerance=40)).reshape(-1, 2)
        return bright[abs(bright[:, 0] - left - (q - 0.5) / 3 * width) < 1, 1]

    box = page.locator("#waterfall canvas").bounding_box()
    (x1, q1), (x2, q2) = (
        (x, number(eventually(lambda x=x: reading(page, "waterfall", x, box["y"] + 60))["q"]))
        for x in (box["x"] + 100, box["x"] + box["width"] - 120)
    )
    width = 3 * (x2 - x1) / (q2 - q1)
    left = x1 - (q1 - 0.5) / 3 * width
    page.mouse.move(0, 0)
    ring, event = eventually(lambda: (seen := (bright_lines(2), bright_lines(3)))[1].size > 0 and seen)
    (gap,) = set(np.arange(ring.min(), ring.max())) - set(ring)
    for q, y, frame in [(3, event[0], 1501), (2, gap, 3001)]:
        read = reading(page, "waterfall", left + (q - 0.5) / 3 * width, y)
        assert number(read["frame"].replace("\u202f", "")) == pytest.approx(frame, abs=40)
    assert len(set(event)) == 1
