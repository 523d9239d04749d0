"""Headless Chromium, and the live view's controls."""

import contextlib
import json
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.service import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "chromium is not installed; run scripts/install-dependencies test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--no-proxy-server"])


@contextlib.contextmanager
def watched_page(browser, host="127.0.0.1"):
    """Fails the test if a script throws, the security policy is broken, or another site is asked for anything."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, color_scheme="dark") as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: f"//{host}:" in request.url or faults.append(request.url))
        yield page
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def source_of(page, label):
    return page.locator(".field").filter(has=page.get_by_text(label, exact=True)).first.locator(".source")


def show(page, service):
    response = page.goto(f"http://127.0.0.1:{service.http_port}/")
    expect(page.locator("#state")).to_have_text("Waiting")
    return response


def pixels_of(page, panel, colour, tolerance=12):
    """The page's x and y of each pixel of that colour in the panel's first plot."""
    found = page.locator(f"#{panel} canvas").first.evaluate(
        """(canvas, [rgb, tolerance]) => {
          const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
          const { left, top } = canvas.getBoundingClientRect();
          const found = [];
          for (let at = 0; at < data.length / 4; at++) {
            if (data[4 * at + 3] <= 150) continue;
            const near = rgb.every((part, i) => Math.abs(data[4 * at + i] - part) <= tolerance);
            if (near) found.push([left + (at % canvas.width) + 0.5, top + Math.floor(at / canvas.width) + 0.5]);
          }
          return JSON.stringify(found);
        }""",
        [list(bytes.fromhex(colour)), tolerance],
    )
    return json.loads(found)


def await_drawing(page):
    """Captions change at once, but plots only with the screen's next frame."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def reading(page, panel, x, y):
    """What the cursor says there."""
    page.mouse.move(x, y)
    await_drawing(page)
    expect(page.locator(f"#{panel} canvas[aria-busy=true]")).to_have_count(0)
    cells = page.locator(f"#{panel} .readout:visible > *").all_inner_texts()
    return dict(zip(cells[::2], cells[1::2], strict=True))


def number(text):
    return float(text.split()[0].rstrip("°,"))


def downloaded(page, folder, control):
    """Clicks on the control, and returns the file that it saves."""
    with page.expect_download() as download:
        control.click()
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path
