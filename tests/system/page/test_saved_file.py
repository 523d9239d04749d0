"""The page on a saved file, in a browser."""

import re

import h5py
import pytest
from playwright.sync_api import expect

from tests.support.browser import await_drawing, number, reading
from tests.support.page_view import Viewer, choose_in_file
from tests.support.saving import call, end, image, saving_service, start, whole_series

NAME = "<b>scan & 1.h5"


@pytest.fixture(scope="module")
def saved(program, tmp_path_factory):
    """An entry with two series, of which the first lacks a frame, and an entry with a cake."""
    folder = tmp_path_factory.mktemp("saved_file")
    with saving_service(program, folder, "--bins", 30, "--save-append", "--save-wait", 60) as service:
        service.reduce([start(7, 4), image(7, 0), image(7, 1), image(7, 3), end(7)])
        service.reduce(whole_series(8, 5))
        call(service, "PATCH", "/api/config", {"cake": "10x8"})
        service.reduce(whole_series(9, 2))
    return next((folder / "saved").glob("*.h5")).rename(folder / NAME)


def test_entries_series_and_frames_can_be_chosen(program, saved, page):
    refused = []
    page.on("response", lambda response: response.ok or refused.append(response.url))
    with Viewer(program, saved) as viewer:
        page.goto(viewer.address)
        expect(page.locator("#state")).to_have_text("Saved file")
        expect(page.locator("#file-name b")).to_have_text(NAME)
        expect(page.locator("#cake .caption")).to_contain_text("frame 1")
        expect(page.locator("#notices")).to_contain_text("entry 2 of 2")
        for absent in ("#detector", "#open-settings", "#rate", ".needs-service"):
            expect(page.locator(f"{absent}:visible")).to_have_count(0)

        choose_in_file(page, "entry", "Entry 1")
        expect(page.locator("#waterfall .caption")).to_have_text("9 rows")
        expect(page.locator("#lost")).to_have_text(re.compile(r"Lost: missing\s*1"))
        expect(page.locator("#notices")).to_contain_text("These rows are lost: 2")
        expect(page.locator("#cake")).to_be_hidden()

        choose_in_file(page, "series", "Series 8")
        expect(page.locator("#waterfall .caption")).to_have_text("5 rows")
        expect(page.locator("#lost b")).to_have_text("0")
        await_drawing(page)
        box = page.locator("#waterfall canvas").first.bounding_box()
        place = box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.43
        assert reading(page, "waterfall", *place)["frame"] == "2"
        page.mouse.click(*place)
        expect(page.locator("#pattern .caption")).to_contain_text("frame 2")
        box = page.locator("#pattern canvas").first.bounding_box()
        shown = reading(page, "pattern", box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    with h5py.File(saved) as file:
        data = file["entry/radial/data"]
        nearest = abs(data["radial_axis"][()] - number(shown["q"])).argmin()
        assert number(shown["I"]) == pytest.approx(data["I"][4 + 2, nearest], rel=1e-4)
    assert refused == []
