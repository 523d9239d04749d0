"""The live view in headless Chromium, against the running service."""

import itertools
import json
import re

import numpy as np
import pyFAI
import pytest
from playwright.sync_api import expect
from pyFAI.calibrant import get_calibrant

from tests.support.browser import (
    await_drawing,
    chromium,
    number,
    pixels_of,
    press,
    reading,
    show,
    source_of,
    watched_page,
)
from tests.support.data import assert_same, write_poni
from tests.support.distortions import write_spline
from tests.support.relay import reader
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.station import Station
from tests.support.streams import v2_array, v2_image, v2_message, v2_series
from tests.support.two_streams import two_streams

SHAPE = (120, 140)
RING = 4.0
ACCENT, REFERENCE, CALIBRANT, MASK, HATCHING = "5cc8ff", "ffb45c", "7ee2a8", "2e7496", "232a35"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def poni(tmp_path):
    return write_poni(tmp_path / "first.poni", SHAPE)


@pytest.fixture
def service(program, poni, tmp_path):
    settings = tmp_path / "setup.toml"
    settings.write_text("range = [1, 7]\ncake = '60x12'\npolarization = 0\n")
    flags = ["--config", settings, "--poni", poni, "--bins", 120, "--errors", "counting"]
    with Service(program, *flags, "--state-folder", tmp_path / "state") as running:
        yield running


def rings(poni, *positions):
    """A frame for each position, with one ring there."""
    q = pyFAI.load(str(poni)).center_array(SHAPE, unit="q_nm^-1")
    return [(20 + 900 * np.exp(-0.5 * ((q - position) / 0.1) ** 2)).astype("uint16") for position in positions]


def summit(page, colour=ACCENT):
    """The highest point of the curve of that colour."""
    await_drawing(page)
    return eventually(lambda: pixels_of(page, "pattern", colour))[0]


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def test_a_pattern_is_drawn_and_can_be_read_zoomed_and_compared(page, service, poni):
    assert "default-src 'none'" in show(page, service).headers["content-security-policy"]
    radial = service.reduce(v2_series(rings(poni, RING + 0.025)))["radial"]
    expect(page.locator("#pattern .caption")).to_contain_text("frame 0")
    x, y = summit(page)
    top = np.nanargmax(radial["intensity"][0])
    read, q = reading(page, "pattern", x, y + 30), radial["radial"][top]
    assert number(read["q"]) == pytest.approx(q, rel=1e-4)
    assert number(read["d"]) == pytest.approx(20 * np.pi / q, rel=1e-4)
    assert number(read["2θ"]) == pytest.approx(np.degrees(2 * np.arcsin(q * 0.08 / (4 * np.pi))), rel=1e-4)
    intensity, sigma = map(float, read["I"].split("±"))
    assert intensity == pytest.approx(radial["intensity"][0, top], rel=1e-4)
    assert sigma == pytest.approx(radial["sigma"][0, top], rel=0.05)

    for panel in ("cake", "detector"):
        # The cursor's marks in the other panels are as bright as the ring.
        page.mouse.move(0, 0)
        await_drawing(page)
        await_drawing(page)
        brightest = eventually(lambda panel=panel: pixels_of(page, panel, "fbffca", tolerance=40))
        on_the_left = min(brightest)
        assert number(reading(page, panel, *on_the_left)["q"]) == pytest.approx(RING, abs=0.2)
    centre = [float(part) for part in reading(page, "detector", *on_the_left)["beam centre"].split(",")]
    fit2d = pyFAI.load(str(poni)).getFit2D()
    assert centre == pytest.approx([fit2d["centerX"], fit2d["centerY"]], abs=0.01)
    # The beam is off the centre, so the outer rings leave the detector.
    assert reading(page, "cake", *np.array(pixels_of(page, "cake", HATCHING, 0))[-300])["I"] == "empty"

    press(page, "Overlay")
    service.reduce(v2_series(rings(poni, 5.525), series=2))
    eventually(lambda: summit(page)[0] > x + 100)
    assert any(abs(across - x) < 6 and down < y + 40 for across, down in pixels_of(page, "pattern", REFERENCE))

    page.get_by_label("Calibrant").select_option("AgBh")
    marks = eventually(lambda: pixels_of(page, "pattern", CALIBRANT))
    assert number(reading(page, "pattern", marks[-1][0], y + 30)["q"]) == pytest.approx(6 * 1.0763, abs=0.04)

    drag(page, (x - 40, y + 50), (x + 40, y + 52))
    below = page.locator("#waterfall canvas").bounding_box()["y"] + 60
    for panel, height in (("pattern", y + 30), ("waterfall", below)):
        assert 3.6 < number(reading(page, panel, x - 300, height)["q"]) < RING
    page.mouse.dblclick(x, y + 30)
    assert number(reading(page, "pattern", x - 300, y + 30)["q"]) < 2.5

    def picture():
        page.mouse.move(0, 0)
        return page.locator("#pattern canvas").evaluate("(canvas) => canvas.toDataURL()")

    linear = picture()
    page.locator("#pattern").get_by_role("button", name="Log", exact=True).click()
    eventually(lambda: picture() != linear)


def test_a_sum_by_value_is_shown_with_its_level(page, service, poni):
    show(page, service)
    assert service.request("PATCH", "/api/config", {"reductions": {"pumped": {"sum_by": "delay"}}})[0] == 200
    assert service.request("POST", "/api/values", {"values": {"delay": 2.5}})[0] == 200
    service.reduce(v2_series(rings(poni, RING, RING)))
    page.locator("#pattern").get_by_label("Reduction").select_option("pumped")
    expect(page.locator("#pattern .caption")).to_contain_text("level 2.5000 · frames 0 to 1")
    assert number(reading(page, "pattern", *summit(page))["q"]) == pytest.approx(RING, abs=0.1)


def test_calibrants_and_units_agree_with_pyfai(page, service):
    show(page, service)
    calibrants = page.evaluate(
        "import('./page/calibrants.js').then((m) => m.calibrantNames.map((name) => [name, m.ringsOf(name)]))"
    )
    assert len(calibrants) >= 7
    for name, ours in calibrants:
        theirs = get_calibrant({"Al2O3": "alpha_Al2O3"}.get(name, name)).dspacing[:12]
        spacings = [20 * np.pi / ring["q"] for ring in ours[: len(theirs)]]
        np.testing.assert_allclose(spacings, theirs, rtol=5e-4, err_msg=name)
    converted = page.evaluate(
        """import('./page/units.js').then(({ radialUnits, convert }) => radialUnits.map((unit) => {
          const beam = { wavelength: 1e-10, distance: 0.2 };
          const value = convert(0.3, "2th_rad", unit, beam);
          return [unit, value, convert(value, unit, "2th_rad", beam)];
        }))"""
    )
    for unit, value, back in converted:
        known = pyFAI.units.to_unit(unit)
        x, y, z = (np.array([part]) for part in (0.2 * np.tan(0.3), 0.0, 0.2))
        assert value == pytest.approx(known.equation(x, y, z, 1e-10)[0] * known.scale, rel=1e-9), unit
        assert back == pytest.approx(0.3)


def test_the_greatest_value_has_the_brightest_colour_however_its_level_rounds(page, service):
    show(page, service)
    colours = page.evaluate(
        """Promise.all([import('./page/heatmap.js'), import('./page/scale.js')]).then(([{ Heatmap }, { Scale }]) => {
          const found = new Set();
          const context = document.createElement("canvas").getContext("2d");
          const [x, y] = [new Scale([0, 2], [0, 2]), new Scale([0, 1], [0, 1])];
          const plot = { x, y, area: { left: 0, right: 2 }, em: 16, hairline: 1, clipped: (paint) => paint(context) };
          for (let top = 2; top < 300; top++) {
            for (const log of [false, true]) {
              const heatmap = new Heatmap();
              heatmap.paint({ values: Float32Array.of(1, top), rows: 1, columns: 2, log });
              heatmap.draw(plot, [0, 1, 2], [0, 1]);
              found.add(context.getImageData(1, 0, 1, 1).data.subarray(0, 3).join());
            }
          }
          return [...found];
        })"""
    )
    assert len(colours) == 1
    assert sum(map(int, colours[0].split(","))) > 600


def test_edits_take_effect_and_show_their_source_and_bad_ones_their_reason(page, service, poni):
    show(page, service)
    frames = rings(poni, RING)
    service.reduce(v2_series(frames))
    expect(page.locator("#pattern .caption")).to_contain_text("120 bins")
    press(page, "Settings")
    for label, source in (("Bins", "flag"), ("Range", "file"), ("Unit", "default")):
        expect(source_of(page, label)).to_have_text(source)

    bins = page.get_by_label("Bins", exact=True)
    bins.fill("0")
    press(page, "Apply")
    expect(page.get_by_role("alert")).to_contain_text("Refused (bins): ")
    expect(page.get_by_role("alert")).to_contain_text("expected")
    expect(bins).to_have_attribute("aria-invalid", "true")

    bins.fill("77")
    page.get_by_label("Unit", exact=True).select_option("q_A^-1")
    press(page, "Apply")
    expect(page.get_by_label("Range", exact=True)).to_have_value("1, 7, q_nm^-1")
    page.get_by_label("Range", exact=True).fill("1, 7.6, q_nm^-1")
    press(page, "Apply")
    expect(source_of(page, "Range")).to_contain_text("changed")
    expect(source_of(page, "Bins")).to_contain_text("changed")
    page.get_by_label("Name of a new reduction").fill("around")
    page.get_by_label("Its kind").select_option("profile")
    page.get_by_label("Its value", exact=True).fill("24")
    press(page, "Add")
    expect(page.get_by_role("button", name="Remove around")).to_be_visible()
    series = service.reduce(v2_series(frames, series=2))
    assert (series["radial"]["unit"], series["around"]["intensity"].shape) == ("q_A^-1", (1, 24))
    assert_same(series["radial"]["radial"], 0.1 + (np.arange(77) + 0.5) * 0.66 / 77)
    expect(page.locator("#pattern .caption")).to_contain_text("77 bins")
    page.locator("#pattern").get_by_label("Reduction").select_option("around")
    expect(page.locator("#pattern .caption")).to_contain_text("24 bins")

    source_of(page, "Bins").click()
    expect(bins).to_have_value("120")
    page.get_by_label("Hold until the next series").check()
    press(page, "Remove around")
    expect(page.locator("#held")).to_contain_text("reductions.around")
    assert "around" not in service.reduce(v2_series(frames, series=3)).names()
    expect(page.locator("#held")).to_be_hidden()
    expect(page.locator("#pattern .caption")).to_contain_text("120 bins")


def test_a_dragged_window_becomes_a_tracked_peak(page, service, poni):
    show(page, service)
    service.reduce(v2_series(rings(poni, RING)))
    x, y = summit(page)
    press(page, "Fit")
    page.get_by_label("Shape of the peaks").select_option("peak")
    drag(page, (x - 100, y + 60), (x + 100, y + 90))
    expect(page.locator(".answer")).to_contain_text("tracked from the next frame on")
    low, high = json.loads(service.request("GET", "/api/config")[1])["reductions"]["peak1"]["peak"]
    assert 3 < low < RING - 0.5 < RING + 0.5 < high < 5
    centres = service.reduce(v2_series(rings(poni, 3.9, 4.0, 4.1), series=2))["peak1"]["centre"]
    assert centres == pytest.approx([3.9, 4.0, 4.1], abs=0.02)
    chart = page.locator(".chart", has_text="peak1 · centre")
    expect(chart.locator("p b")).to_have_text(f"{centres[-1]:.4f} nm⁻¹")
    page.get_by_text("Choose", exact=True).click()
    page.get_by_role("checkbox", name="peak1 · centre").click()
    expect(chart).to_have_count(0)


def test_an_uploaded_calibration_and_mask_are_used(page, service, poni, tmp_path):
    show(page, service)
    press(page, "Settings")
    (tmp_path / "bad.poni").write_text("Distance: far\n")
    page.locator("input[name=poni]").set_input_files(tmp_path / "bad.poni")
    expect(page.get_by_role("alert")).to_contain_text("Refused")
    moved = write_poni(tmp_path / "moved back.poni", SHAPE, Distance=0.05)
    page.locator("input[name=poni]").set_input_files(moved)
    expect(source_of(page, "PONI file")).to_contain_text("changed")
    expect(page.locator(".file-name").first).to_have_text(re.compile(r"^moved_back\.poni, uploaded .*20\d\d"))
    np.save(tmp_path / "mask.npy", pyFAI.load(str(moved)).center_array(SHAPE, unit="q_nm^-1") < 2)
    page.locator("input[name=mask]").set_input_files(tmp_path / "mask.npy")
    expect(source_of(page, "Mask")).to_contain_text("changed")

    radial = service.reduce(v2_series(rings(moved, RING)))["radial"]
    assert radial["radial"][np.nanargmax(radial["intensity"])] == pytest.approx(RING, abs=0.05)
    assert np.isnan(radial["intensity"][0, radial["radial"] < 1.8]).all()
    # The preview does not wait for the reduction, so it can come before the pattern and the panels' final layout.
    expect(page.locator("#pattern .caption")).to_contain_text("frame 0")
    await_drawing(page)
    masked = eventually(lambda: pixels_of(page, "detector", MASK, 2))
    assert reading(page, "detector", *np.mean(masked, axis=0))["counts"] == "masked"
    assert number(reading(page, "pattern", *min(pixels_of(page, "pattern", ACCENT)))["q"]) > 1.8


def test_a_page_opened_in_mid_series_is_filled_and_can_be_paused_and_saved(page, service, poni):
    frames = rings(poni, *np.linspace(2, 6, 60))
    images = [v2_image(frame, index) for index, frame in enumerate(frames)]
    service.send(v2_message("start", number_of_images=60, channels=["threshold_1"]), *images[:20], *images[25:40])
    eventually(lambda: service.metric("ringstream_frames_reduced_total") == 35)
    page.goto(f"http://127.0.0.1:{service.http_port}/")
    expect(page.locator("#state")).to_have_text("Running")
    expect(page.locator("#waterfall .caption")).to_have_text("40 rows")
    expect(page.locator("#series b")).to_have_text("40 / 60")
    expect(page.locator("#device b")).to_have_text("cpu")
    first_ring = min(eventually(lambda: pixels_of(page, "waterfall", "fbffca", tolerance=40)))
    read = reading(page, "waterfall", *first_ring)
    assert number(read["frame"]) < 3
    assert number(read["q"]) == pytest.approx(2, abs=0.25)
    gap = np.median(pixels_of(page, "waterfall", HATCHING, 0), axis=0)
    assert reading(page, "waterfall", *gap) == {"frame": "22 was not reduced"}

    press(page, "Pause")
    radial = service.reduce([*images[40:], v2_message("end")])["radial"]
    expect(page.locator("#series b")).to_have_text("60 / 60")
    expect(page.locator("#lost")).to_have_text("Lost: missing5")
    expect(page.locator("#pattern .caption")).to_contain_text("frame 39")
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.suggested_filename == "radial_series1_frame39.dat"
    position, intensity, sigma = np.loadtxt(download.value.path()).T
    assert_same(position, radial["radial"] / 10, rtol=1e-9)
    assert_same(intensity.astype("f4"), radial["intensity"][34], rtol=0)
    assert_same(sigma.astype("f4"), radial["sigma"][34], rtol=0)
    press(page, "Resume")
    expect(page.locator("#pattern .caption")).to_contain_text("frame 59")
    expect(page.locator("#waterfall .caption")).to_have_text("60 rows")


def test_settings_that_do_not_fit_show_while_the_series_runs(page, service, poni, tmp_path):
    show(page, service)
    other = write_poni(tmp_path / "other_detector.poni", (20, 30))
    assert service.request("PUT", "/api/uploads/poni", other.read_bytes())[0] == 200
    service.send(v2_message("start", channels=["threshold_1"]), v2_image(rings(poni, RING)[0], 0))
    expect(page.locator("#notices")).to_contain_text("Frames cannot be reduced with these settings")
    expect(page.locator("#state")).to_have_text("Running")
    assert service.request("DELETE", "/api/config/changes")[0] == 200
    expect(page.locator("#notices")).not_to_contain_text("cannot be reduced")


def test_a_second_consumer_on_the_source_shows(page, service, poni):
    show(page, service)
    chunk = {"threshold_1": v2_array(rings(poni, RING)[0])}
    with reader(service.context, service.source, rcvhwm=0) as writer:
        start = v2_message("start", channels=["threshold_1"])
        # Until the writer has joined.
        eventually(lambda: service.send(start) or writer.poll(50))
        service.send(start, *(v2_image(chunk, n) for n in range(200)))
        expect(page.locator("#notices")).to_contain_text(
            re.compile(r"The service has left the source.* are in .*\.rsr")
        )


def test_text_from_the_stream_stays_text(page, service, poni):
    markup = "<img src=x onerror=document.title=1><b>Eiger</b>"
    show(page, service)
    service.reduce(v2_series(rings(poni, RING), detector_description=markup))
    expect(page.locator("#detector-name > b")).to_have_text(markup)
    assert service.request("PATCH", "/api/config", {"channel": "threshold_1"})[0] == 200
    service.reduce(v2_series([{markup: rings(poni, RING)[0]}], series=2))
    expect(page.locator("#notices")).to_contain_text(markup)
    expect(page.locator("#lost")).to_have_text("Lost: rejected1")
    assert page.locator("img").count() == 1

    service.reduce(v2_series([{"red\x1b[31m\nforged": rings(poni, RING)[0]}], series=3))
    assert r"red\x1b[31m\x0aforged" in service.log()
    metrics = service.request("GET", "/metrics")[1]
    assert not any(text in metrics for text in ("Eiger", "forged"))


def test_falling_behind_and_a_lost_detector_show(page, program, poni):
    # The buffer holds one frame, and a fine cake takes far longer than receiving the next.
    with Service(program, "--poni", poni, "--cake", "200x180", "--buffer-size", "1B") as service:
        show(page, service)
        chunk, numbers = {"threshold_1": v2_array(rings(poni, RING)[0])}, itertools.count()
        service.send(v2_message("start", channels=["threshold_1"]))

        def overload():
            service.send(*[v2_image(chunk, next(numbers)) for _ in range(20)])
            return page.title() == "Falling behind · Ringstream" and "dropped" in page.locator("#lost").inner_text()

        eventually(overload)
        dropped = service.reduce([v2_message("end")]).end["dropped"]
        expect(page.locator("#state")).to_have_text("Waiting")
        eventually(lambda: page.locator("#lost b").inner_text().replace("\u202f", "") == str(dropped))
        service.detector.close(linger=0)
        expect(page.locator("#state")).to_have_text("No detector")


def test_a_change_asks_for_the_token(page, program, poni, tmp_path):
    (tmp_path / "token").write_text("a-token-for-this-test\n")
    with Service(program, "--poni", poni, "--token-file", tmp_path / "token") as service:
        show(page, service)
        press(page, "Settings")
        page.get_by_label("Bins", exact=True).fill("50")
        press(page, "Apply")
        page.get_by_label("Token", exact=True).fill("another")
        press(page, "Send")
        expect(page.get_by_role("dialog")).to_contain_text("not accepted")
        assert json.loads(service.request("GET", "/api/config")[1])["bins"] == 1000
        page.get_by_label("Token", exact=True).fill("a-token-for-this-test")
        press(page, "Send")
        expect(source_of(page, "Bins")).to_contain_text("changed")
        assert json.loads(service.request("GET", "/api/config")[1])["bins"] == 50


def test_the_page_survives_a_restart_of_the_service(page, program, poni):
    with Service(program, "--poni", poni, "--bins", 30) as service:
        show(page, service)
        service.reduce(v2_series(rings(poni, 2, 3, 4)))
        expect(page.locator("#waterfall .caption")).to_have_text("3 rows")
        assert service.stop() == 0
    expect(page.locator("#state")).to_have_text("Reconnecting")
    with Service(program, "--poni", poni, "--bins", 90, "--range", "1:7", http_port=service.http_port) as service:
        expect(page.locator("#state")).to_have_text("Waiting")
        service.reduce(v2_series(rings(poni, 5, 5)))
        expect(page.locator("#waterfall .caption")).to_have_text("2 rows")
        expect(page.locator("#pattern .caption")).to_contain_text("90 bins")
        x, y = summit(page)
        assert number(reading(page, "pattern", x, y + 30)["q"]) == pytest.approx(5, abs=0.1)


def test_the_cursor_and_the_rings_follow_a_spline(page, program, tmp_path):
    config = json.dumps({"splineFile": str(write_spline(tmp_path / "a.spline", SHAPE, pixel=75e-6))})
    poni = write_poni(tmp_path / "a.poni", SHAPE, Detector_config=config)
    q = pyFAI.load(str(poni)).center_array(unit="q_nm^-1")
    with Service(program, "--poni", poni, "--polarization", 0) as service:
        show(page, service)
        service.reduce(v2_series(rings(poni, RING)))
        brightest = eventually(lambda: pixels_of(page, "detector", "fbffca", tolerance=40))
        # The colour bar is on the right.
        for point in sorted(brightest)[: len(brightest) // 2 : len(brightest) // 8]:
            read = reading(page, "detector", *point)
            column, row = map(int, read["column, row"].split(","))
            # A pixel spans 0.15 in q.
            assert number(read["q"]) == pytest.approx(q[row, column], abs=0.11)
        page.get_by_label("Calibrant").select_option("AgBh")
        dots = eventually(lambda: pixels_of(page, "detector", "1fe86a", tolerance=40))
        for point in dots[:: len(dots) // 4]:
            order = number(reading(page, "detector", *point)["q"]) / 1.0763
            assert order == pytest.approx(round(order), abs=0.1)


def test_of_several_detectors_it_shows_the_merged_results_or_one(program, page, tmp_path):
    station = Station(tmp_path)
    with two_streams(program, station, "--detector-wait", 600) as service:
        service.send_b(*v2_series(station.frames["b"][:5]))
        service.reduce(v2_series(station.frames["a"]))
        show(page, service)
        expect(page.locator("#pattern .caption")).to_contain_text("without b")
        expect(page.locator("#detector")).to_be_hidden()
        page.get_by_label("Detector that is shown").select_option("b")
        expect(page.locator("#detector .caption")).to_have_text("frame 4")
        press(page, "Settings")
        page.get_by_role("button", name="Clear: Flat field").click()
        eventually(lambda: '"flat":false' in service.request("GET", "/api/config")[1])
        assert json.loads(service.request("GET", "/api/config/state")[1])["changes"] == {
            "detectors": {"b": {"flat": False}}
        }
