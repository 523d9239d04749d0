"""What a user does on the page to draw a mask and to save the set-up. Places are a column and a row."""

from playwright.sync_api import expect

from tests.support.browser import await_drawing, downloaded, press

# Plots are known to their modules alone, so each is noted on its canvas when it is next drawn.
_NOTE_PLOTS = """async () => {
  const { Plot } = await import("./page/plot.js");
  const { render } = Plot.prototype;
  Plot.prototype.render = function () {
    this.canvas.plot = this;
    render.call(this);
  };
}"""
_ON_PAGE = """(canvas, places) => {
  const [{ left, top }, { x, y, ratio }] = [canvas.getBoundingClientRect(), canvas.plot];
  return places.map(([column, row]) => [left + x.pixel(column) / ratio, top + y.pixel(row) / ratio]);
}"""


def mask_control(page, name):
    return page.locator("#mask-tools").get_by_role("button", name=name, exact=True)


def mask_status(page):
    return page.locator("#mask-tools output")


def open_mask_tools(page):
    page.evaluate(_NOTE_PLOTS)
    press(page, "Draw mask")
    expect(mask_control(page, "Polygon")).to_be_enabled()


def close_mask_tools(page):
    """The other panels come back."""
    press(page, "Draw mask")


def _take_tool(page, name, places):
    mask_control(page, name).click()
    await_drawing(page)
    return page.locator("#detector canvas").first.evaluate(_ON_PAGE, [list(map(float, place)) for place in places])


def _drag(page, points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point)
    page.mouse.up()


def draw_polygon(page, *corners):
    *first, last = _take_tool(page, "Polygon", corners)
    for point in first:
        page.mouse.click(*point)
    page.mouse.dblclick(*last)


def draw_rectangle(page, corner, opposite):
    _drag(page, _take_tool(page, "Polygon", [corner, opposite]))


def draw_circle(page, centre, radius):
    _drag(page, _take_tool(page, "Circle", [centre, (centre[0] + radius, centre[1])]))


def draw_arc(page, width, *way):
    """One place gives the whole ring."""
    points = _take_tool(page, "Arc", way)
    page.get_by_label("Width of an arc in pixels").fill(str(width))
    _drag(page, points)


def mask_beyond(page, side, counts):
    """`side` is "Above" or "Below"."""
    page.get_by_label("Threshold in counts").fill(str(counts))
    before = mask_status(page).text_content()
    mask_control(page, side).click()
    expect(mask_status(page)).not_to_have_text(before)


def apply_mask(page):
    press(page, "Apply the mask")
    expect(mask_status(page)).to_contain_text("is in force")


def save_mask(page, folder, program):
    """`program` is "pyFAI" or "Dioptas"."""
    with page.expect_download() as download:
        menu = page.get_by_label("Save the mask")
        menu.select_option(menu.locator("option", has_text=program).get_attribute("value"))
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def save_setup(page, folder):
    return downloaded(page, folder, page.get_by_role("button", name="Save set-up"))
