"""What a user does in the detector's panel: look at pixels, and calibrate."""

from playwright.sync_api import expect

from tests.support.browser import await_drawing, downloaded, press, reading


def settle(page):
    """Waits for the pixels that the view needs."""
    await_drawing(page)
    expect(page.locator("#detector canvas[aria-busy=true]")).to_have_count(0)


def middle_of(page, panel):
    box = page.locator(f"#{panel} canvas").first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def read_pixel(page, x, y):
    """The row and column there, and what the cursor says."""
    read = reading(page, "detector", x, y)
    column, row = map(int, read["column, row"].split(","))
    return (row, column), read


def zoom_in(page, x, y, notches):
    """Each makes the detector's pixels 1.35 times as large."""
    page.mouse.move(x, y)
    for _ in range(notches):
        page.mouse.wheel(0, -150)
        await_drawing(page)
    settle(page)


def find_rings(page, calibrant, kev=None, micrometres=None):
    bar = page.locator("#calibration")
    if bar.is_hidden():
        press(page, "Calibrate")
    bar.get_by_label("Powder to calibrate on").select_option(calibrant)
    if kev:
        bar.get_by_label("Its unit").select_option("keV")
        bar.get_by_label("Wavelength or energy").fill(str(kev))
    if micrometres:
        bar.get_by_label("Model of the detector").select_option("pixel size")
        bar.get_by_label("Pixel size", exact=True).fill(str(micrometres))
    press(page, "Find rings")


def answer_proposal(page, word):
    page.locator("#calibration").get_by_role("button", name=word).click()


def accept_calibration(page):
    answer_proposal(page, "Accept")
    expect(page.locator("#calibration p")).to_contain_text("now in force")


def save_poni(page, folder):
    return downloaded(page, folder, page.get_by_role("button", name="Save PONI"))
