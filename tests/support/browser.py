"""Headless Chromium, and the live view's controls."""

import contextlib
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
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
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
