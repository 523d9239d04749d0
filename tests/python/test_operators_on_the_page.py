"""Whatever an operator returns has a view on the page."""

import csv

import numpy as np
from playwright.sync_api import expect

from tests.python.live import Live, patient
from tests.support.browser import chromium, downloaded, watched_page
from tests.support.peaks import Rings, counted
from tests.support.streams import v2_series

ARRAYS = {
    "ratio": np.array(0.123456),
    "ratio_sigma": np.array(0.0021),
    "level": np.array(-4),
    "few": np.array([7, 8, 9], "uint8"),
    "sum_of_rows": np.arange(20, dtype="int64") ** 2,
    "picture": np.arange(120.0).reshape(10, 12),
    "stack": np.arange(180, dtype="float32").reshape(2, 9, 10),
}


def test_numbers_curves_and_images_under_any_name(tmp_path):
    def anything(batch):
        return {name: np.stack([array] * len(batch.frame)) for name, array in ARRAYS.items()}

    rings = Rings(tmp_path)
    operators = [patient(anything, input="radial")]
    with Live(rings, operators=operators) as live, chromium() as browser, watched_page(browser) as page:
        live.reduce(v2_series(counted(rings.mean(20), 2)))
        page.goto(f"http://{live.server.http}/")
        rows = page.locator("#results .numbers tr")
        expect(rows.filter(has_text="ratio")).to_have_text("ratio0.1235 ± 0.0021")
        expect(rows.filter(has_text="level")).to_have_text("level\u22124")
        expect(rows.last).to_have_text("39")
        for name in ("sum_of_rows", "picture", "stack"):
            page.get_by_label("Array").select_option(name)
            saved = downloaded(page, tmp_path, page.locator("#results").get_by_role("button", name="CSV"))
            titles, *cells = csv.reader(saved.read_text("utf-8-sig").splitlines())
            assert titles[-1] == name
            assert np.array(cells, float).tolist() == [[*at, value] for at, value in np.ndenumerate(ARRAYS[name])]
