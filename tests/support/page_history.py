"""Going back on the page: clicks on the histories, overlays, and a stretch of frames as the background."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.support.browser import await_drawing, downloaded, press

# In em: left, right, top and bottom.
MARGINS = {"waterfall": (4.9, 5.6, 0.6, 3), "trends": (4.9, 1.2, 0.5, 1.9)}


def point_in(canvas, margins, across, up):
    """The page's x and y at those shares of the axes."""
    await_drawing(canvas.page)
    box, em = canvas.bounding_box(), canvas.evaluate("(canvas) => parseFloat(getComputedStyle(canvas).fontSize)")
    left, right, top, bottom = (margin * em for margin in margins)
    width, height = box["width"] - left - right, box["height"] - top - bottom
    return box["x"] + left + across * width, box["y"] + top + (1 - up) * height


def point_in_waterfall(page, frame, frames, across=0.5):
    return point_in(page.locator("#waterfall canvas"), MARGINS["waterfall"], across, (frame + 0.5) / frames)


def click_waterfall(page, frame, frames, across=0.5, overlay=False):
    """On that one of so many frames, at that share of the radial axis."""
    if overlay:
        page.keyboard.down("Shift")
    page.mouse.click(*point_in_waterfall(page, frame, frames, across))
    if overlay:
        page.keyboard.up("Shift")


def click_trend(page, title, frame, frames, up=0.5):
    canvas = page.get_by_role("img", name=title, exact=True)
    page.mouse.click(*point_in(canvas, MARGINS["trends"], (frame + 0.5) / frames, up))


def expect_frame(page, frame):
    expect(page.locator("#pattern .caption")).to_contain_text(f"frame {frame:,} ".replace(",", "\u202f"))


def back_to_live(page):
    press(page, "Back to live")
    expect(page.locator("#past")).to_be_hidden()


def saved_table(page, panel, folder):
    """The titles and the columns of the CSV file of the panel's first plot."""
    path = downloaded(page, folder, page.locator(f"#{panel}").get_by_role("button", name="CSV").first)
    titles, *lines = path.read_text("utf-8-sig").splitlines()
    return titles.split(","), np.genfromtxt(lines, delimiter=",").T


def take_background(page, first, last, frames):
    """Drags over the waterfall, and returns what the page says of the outcome."""
    page.locator("#waterfall").get_by_role("button", name="Background", exact=True).click()
    page.mouse.move(*point_in_waterfall(page, first, frames))
    page.mouse.down()
    page.mouse.move(*point_in_waterfall(page, last, frames), steps=3)
    page.mouse.up()
    press(page, "Use as background")
    outcome = page.locator("#notices span").filter(has_text=re.compile("^The (mean of|background is unchanged)"))
    return outcome.inner_text()
