"""The manual as a site: it builds with every link checked, and can be searched in a browser with no other host."""

import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.packaging.checks import ROOT, output_of
from tests.support.browser import chromium, watched_page


@pytest.fixture
def site(tmp_path):
    """Its address, below a prefix as the service has it."""
    output_of(sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "manual", cwd=ROOT)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/manual/"
        server.shutdown()


def test_a_search_leads_to_the_section(site):
    with chromium() as browser, watched_page(browser) as page:
        page.goto(site)
        box = page.get_by_role("textbox", name="Search")
        for words, section in [("--reject-outliers", "sums.html"), ("radius of gyration", "fits.html")]:
            box.fill("")
            box.press_sequentially(words)
            found = page.locator(f".md-search-result a[href*='reference/{section}']:visible").first
            expect(found).to_be_visible()
        found.click()
        expect(page.get_by_role("heading", name="Guinier fits")).to_be_visible()
        expect(page.get_by_role("cell", name="|u1", exact=True).first).to_be_visible()
