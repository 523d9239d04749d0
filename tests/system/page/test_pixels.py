"""Zooming into the detector, pointing across the panels, and calibrating, in a real browser."""

import json
from pathlib import Path

import numpy as np
import pyFAI
import pytest
from playwright.sync_api import expect
from pyFAI.detectors import Detector

from tests.support import calibrant_frames as made
from tests.support.browser import await_drawing, downloaded, number, pixels_of, press, reading, show
from tests.support.control import hold, patch, state
from tests.support.data import write_poni
from tests.support.live import Feed
from tests.support.page_pixels import (
    accept_calibration,
    answer_proposal,
    find_rings,
    middle_of,
    read_pixel,
    save_poni,
    settle,
    zoom_in,
)
from tests.support.saving import call
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.streams import v2_series

WHITE, TEXT, MASK, RING = "ffffff", "e8edf5", "2e7496", "1fe86a"


def signed(text):
    return number(text.replace("−", "-"))


def shown_table(page, folder):
    """By row and column: the counts, and the masked share."""
    page.locator("#detector .plot").hover()
    settle(page)
    path = downloaded(page, folder, page.locator("#detector").get_by_role("button", name="CSV"))
    column, row, counts, masked = np.genfromtxt(path, delimiter=",", skip_header=1, encoding="utf-8-sig").T
    return (row.astype(int), column.astype(int)), counts, masked


def test_a_paused_frame_is_read_pixel_by_pixel_while_others_come(page, program, tmp_path):
    shape = (600, 580)
    poni = write_poni(tmp_path / "a.poni", shape, orientation=2)
    # No two pixels are alike, and float32 holds none of them.
    frame = (2**31 + 1 + 2 * np.arange(np.prod(shape))).reshape(shape).astype("uint32")
    frame[::3, ::3] = 2**32 - 1
    with Service(program, "--poni", poni, "--bins", 20, "--split", "none", "--input-folder", tmp_path) as service:
        show(page, service)
        service.reduce(v2_series([frame]))
        expect(page.locator("#detector .caption")).to_have_text("frame 0 · binned 2×2")
        press(page, "Pause")
        with Feed(service, "preview") as other_page:
            service.reduce(v2_series([np.ones_like(frame)] * 2, series=2))
            other_page.until("preview", lambda message: message["frame"] == 1)

        x, y = middle_of(page, "detector")
        zoom_in(page, x + 40, y - 60, 12)
        expect(page.locator("#detector .caption")).to_have_text("frame 0")
        places, counts, _ = shown_table(page, tmp_path)
        np.testing.assert_array_equal(counts, np.where(frame == 2**32 - 1, np.nan, frame)[places])
        assert 100 < len(counts) < 400

        geometry, kinds = pyFAI.load(str(poni)), set()
        for across, down in [(step, 0) for step in (0, 24, 48)] + [
            (step, down) for step in (0, 24, 48) for down in (24, 48)
        ]:
            place, read = read_pixel(page, x + across, y + down)
            kinds.add(invalid := frame[place] == 2**32 - 1)
            assert read["stored value" if invalid else "counts"].replace("\u202f", "") == str(frame[place])
            assert (read["counts"] == "invalid") == invalid
        assert kinds == {True, False}
        for name, unit in {"q": "q_nm^-1", "2θ": "2th_deg", "d": "d_A", "χ": "chi_deg"}.items():
            assert signed(read[name]) == pytest.approx(geometry.center_array(shape, unit=unit)[place], rel=1e-4)

        mask = np.zeros(shape, bool)
        mask[place] = True
        np.save(tmp_path / "mask.npy", mask)
        patch(service, mask=str(tmp_path / "mask.npy"))
        tinted = eventually(lambda: pixels_of(page, "detector", MASK, 2))
        for corner in (np.min(tinted, axis=0) + 1, np.max(tinted, axis=0) - 1):
            found, read = read_pixel(page, *corner)
            assert (found, read["counts"]) == (place, "masked")

        press(page, "Resume")
        expect(page.locator("#detector .caption")).to_have_text("frame 1")
        places, counts, masked = shown_table(page, tmp_path)
        np.testing.assert_array_equal(counts, np.where(mask, np.nan, 1)[places])
        np.testing.assert_array_equal(masked, mask[places])


def test_pointing_at_one_panel_marks_the_place_in_the_others(page, program, tmp_path):
    shape = (200, 220)
    poni = write_poni(tmp_path / "a.poni", shape, orientation=1)
    (tmp_path / "a.toml").write_text("[reductions.cake]\ncake = '200x180'\nunit = '2th_deg'\nazimuth_range = [0, 360]")
    with Service(program, "--poni", poni, "--config", tmp_path / "a.toml", "--bins", 300, "--split", "none") as service:
        show(page, service)
        service.reduce(v2_series([np.full(shape, 5, "uint16")]))
        for panel in ("pattern", "cake", "detector"):
            expect(page.locator(f"#{panel} .caption")).to_contain_text("frame 0")
        settle(page)

        def marks(panel):
            return set(map(tuple, pixels_of(page, panel, *((TEXT, 0) if panel == "pattern" else (WHITE, 30)))))

        unmarked = {panel: marks(panel) for panel in ("pattern", "cake", "detector")}
        for source, offset in {"detector": (-60, -70), "cake": (-80, 25), "pattern": (-120, 0)}.items():
            pointed = reading(page, source, *np.add(middle_of(page, source), offset))
            await_drawing(page)
            found = {panel: np.array(sorted(marks(panel) - unmarked[panel])) for panel in unmarked if panel != source}
            for panel, at in found.items():
                assert len(at) > 5, (source, panel)
                for point in [at[0], at[-1]] if panel == "detector" else [at.mean(axis=0)]:
                    read = reading(page, panel, *point)
                    # The ring has a circle where the cake is pointed at.
                    assert number(read["q"]) == pytest.approx(number(pointed["q"]), abs=0.2), (source, panel)
                if (source, panel) == ("detector", "cake"):
                    assert signed(read["χ"]) == pytest.approx(signed(pointed["χ"]) % 360, abs=4)
        page.mouse.move(0, 0)
        eventually(lambda: all(marks(panel) == unmarked[panel] for panel in unmarked))


def test_a_service_without_a_calibration_gets_one_only_when_it_is_accepted(page, program, tmp_path):
    shape, kev = (240, 280), 20.5
    true = made.geometry_of(Detector(2e-4, 2e-4, max_shape=shape), 12.39842e-10 / kev, 0.07, (100.3, 120.8), 0.2, 1)
    spacings, heights = made.reflections("LaB6")
    frame = np.random.default_rng(0).poisson(10 + 1000 * made.ring_pattern(true, shape, spacings, heights, 2))
    outcome = page.locator("#calibration p")
    with Service(program, "--bins", 200, "--input-folder", tmp_path) as service:
        show(page, service)
        service.reduce(v2_series([frame.astype("uint16")]))
        expect(outcome).to_contain_text("No calibration fits these frames")
        expect(page.locator("#detector .caption")).to_have_text("frame 0")
        before = state(service)
        find_rings(page, "LaB6", kev="twenty", micrometres=200)
        expect(outcome).to_contain_text("is 'twenty'; expected a positive number")
        find_rings(page, "LaB6", kev=kev)
        expect(outcome).to_contain_text("rings of LaB₆ in the newest frame")
        figures = page.locator("#calibration dd").all_inner_texts()
        assert number(figures[0]) == pytest.approx(true.dist * 1e3, abs=0.05)
        settle(page)
        dashes = pixels_of(page, "detector", RING, 30)
        angles = made.two_theta(true, shape)
        for point in dashes[:: len(dashes) // 4]:
            place, _ = read_pixel(page, *point)
            assert (
                np.min(np.abs(angles[place] - 2 * np.arcsin(true.wavelength / (2 * spacings[:30])))) < 1.5 * 2e-4 / 0.07
            )

        answer_proposal(page, "Discard")
        settle(page)
        assert (state(service), pixels_of(page, "detector", RING, 30)) == (before, [])

        # As a Windows editor saves it.
        lines = "".join(f"{spacing * 1e10} # a line\r\n" for spacing in spacings)
        (tmp_path / "mine.D").write_text(f"# LaB6\r\n\r\n{lines}", encoding="utf-8-sig", newline="")
        page.locator("input[name=spacings]").set_input_files(tmp_path / "mine.D")
        page.on("filechooser", lambda chooser: chooser.set_files(tmp_path / "mine.D"))
        find_rings(page, "file")
        expect(outcome).to_contain_text("rings of mine.D")
        hold(service, poni=str(write_poni(tmp_path / "next.poni", shape)))
        answer_proposal(page, "Accept")
        expect(outcome).to_contain_text("poni is held for the next series")
        call(service, "DELETE", "/api/config/held")
        accept_calibration(page)
        saved = save_poni(page, tmp_path)
        assert made.worst_error(pyFAI.load(str(saved)), true, shape) < 0.1
        in_force = json.loads(service.request("GET", "/api/config")[1])["poni"]
        assert saved.read_bytes() == Path(in_force).read_bytes()

        eventually(lambda: "2θ" in read_pixel(page, *middle_of(page, "detector"))[1])
        place, read = read_pixel(page, *middle_of(page, "detector"))
        assert number(read["2θ"]) == pytest.approx(np.degrees(angles[place]), abs=0.02)
        assert service.reduce(v2_series([frame.astype("uint16")], series=2)).end["reduced"] == 1
