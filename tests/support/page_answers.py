"""What a user does on the page to fit a peak, add a phase and make a map."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.support.browser import await_drawing, number, press, reading


def place_of(page, position, quantity="q"):
    """The page's x and y of a position on the pattern's axis, which must be linear. It is as good as half a bin."""
    await_drawing(page)
    box = page.locator("#pattern canvas").bounding_box()
    left, right, y = box["x"] + 0.15 * box["width"], box["x"] + 0.85 * box["width"], box["y"] + 0.6 * box["height"]
    low, high = (number(reading(page, "pattern", x, y)[quantity]) for x in (left, right))
    return left + (right - left) * (position - low) / (high - low), y


def fit_peak(page, low, high, peaks=1, shape="pseudo_voigt", quantity="q"):
    """Drags from `low` to `high`."""
    press(page, "Fit")
    page.get_by_label("Peaks in the window").select_option(str(peaks))
    page.get_by_label("Shape of the peaks").select_option(shape)
    (start, end), y = place_of(page, np.array([low, high]), quantity)
    page.mouse.move(start, y)
    page.mouse.down()
    page.mouse.move(end, y, steps=2)
    page.mouse.up()


def answer(page, name):
    """The lines under the pattern of that fit or lattice."""
    return page.locator(".answer").filter(has=page.get_by_text(name, exact=True))


def numbers_in(page, name, quantity):
    """Each value of that quantity, such as "centre", with its sigma."""
    expect(answer(page, name)).to_contain_text("±")
    text = answer(page, name).inner_text().replace("\u202f", "").replace("\u2212", "-")
    return [(float(value), float(sigma)) for value, sigma in re.findall(rf"\b{quantity} (\S+) ± ([\d.]+)", text)]


def choose_cif(page, path):
    with page.expect_file_chooser() as chooser:
        press(page, "CIF")
    chooser.value.set_files(path)


def drop_file(page, name, text):
    dragged = page.evaluate_handle(
        "([name, text]) => { const data = new DataTransfer(); data.items.add(new File([text], name)); return data; }",
        [name, text],
    )
    page.locator("#pattern canvas").dispatch_event("drop", {"dataTransfer": dragged})


def make_map(page, title, across, up=""):
    """`title` is the number's, such as "fit1 · peak 1 centre"."""
    press(page, "Map")
    form = page.locator(".map-form")
    form.get_by_label("Number").select_option(label=title)
    form.get_by_label("Across").fill(across)
    form.get_by_label("Up").fill(up)
    press(page, "Make the map")
    expect(page.locator("#scan")).to_be_visible()
