"""Every plot saves as a picture and as a table, in either theme."""

import csv

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import downloaded, pixels_of, press, show
from tests.support.data import write_poni
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.streams import v2_image, v2_message

SHAPE = (60, 70)
FORMULA = '=1+"a,b"'
PANEL = {"dark": (17, 22, 30), "light": (255, 255, 255)}
CURVE = {"dark": "5cc8ff", "light": "0a68b4"}
SETTINGS = """
bins = 40
cake = '20x6'
errors = 'counting'
[reductions]
counts = {cut = 100}
map = {input = 'counts.total', over = ['x', 'y']}
"""


@pytest.fixture(scope="module")
def scanned(program, tmp_path_factory):
    """The service after a small scan, and what it published."""
    folder = tmp_path_factory.mktemp("scanned")
    (folder / "setup.toml").write_text(SETTINGS)
    frames = np.random.default_rng(0).poisson(50, (6, *SHAPE)).astype("uint16")
    images = [v2_image(one, i, user_data={"x": i % 3, "y": i // 3, FORMULA: -1.5 * i}) for i, one in enumerate(frames)]
    start = v2_message("start", channels=["threshold_1"], number_of_images=len(frames))
    with Service(program, "--config", folder / "setup.toml", "--poni", write_poni(folder / "a.poni", SHAPE)) as service:
        yield service, service.reduce([start, *images, v2_message("end")])


def saved(page, plot, kind, folder):
    return downloaded(page, folder, plot.get_by_role("button", name=kind))


def table_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        titles, *rows = csv.reader(file)
    return titles, np.array([[float(cell or "nan") for cell in row] for row in rows])


def test_every_plot_gives_its_picture_and_its_numbers(page, scanned, tmp_path):
    service, published = scanned
    show(page, service)
    for panel in ("pattern", "waterfall", "detector", "cake", "scan", "trends"):
        expect(page.locator(f"#{panel} .saving").first).to_be_visible()
    tables = {}
    for plot in page.locator(".plot:visible").all():
        picture, box = Image.open(saved(page, plot, "PNG", tmp_path)), plot.bounding_box()
        assert picture.width == pytest.approx(2 * box["width"], abs=1)
        assert picture.getpixel((0, 0)) == (*PANEL["dark"], 255)
        assert len(picture.getcolors(1 << 24)) > 20
        path = saved(page, plot, "CSV", tmp_path)
        assert path.stem not in tables
        titles, numbers = tables[path.stem] = table_of(path)
        assert numbers.shape[1] == len(titles) and np.isfinite(numbers[:, -1]).any()

    radial = published["radial"]
    columns = [radial["radial"], radial["intensity"][-1], radial["sigma"][-1]]
    np.testing.assert_array_equal(tables["radial_series1_frame5"][1].T, columns)
    titles, numbers = next(table for table in tables.values() if FORMULA in "".join(table[0]))
    assert not any(title.startswith("=") for title in titles)
    column = next(index for index, title in enumerate(titles) if FORMULA in title)
    assert numbers[:, column].tolist() == [-1.5 * frame for frame in range(6)]


def test_the_theme_is_the_systems_until_it_is_chosen(page, scanned, tmp_path):
    def drawn_in(theme):
        eventually(lambda: pixels_of(page, "pattern", CURVE[theme]))
        assert Image.open(saved(page, page.locator("#pattern"), "PNG", tmp_path)).getpixel((0, 0))[:3] == PANEL[theme]

    show(page, scanned[0])
    page.emulate_media(color_scheme="light")
    drawn_in("light")
    press(page, "Light or dark")
    drawn_in("dark")
    page.reload()
    drawn_in("dark")
