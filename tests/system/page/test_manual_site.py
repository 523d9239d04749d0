"""The manual as the service serves it."""

import http.client
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import show
from tests.support.service import Service


@pytest.fixture(scope="module")
def prefix(program, tmp_path_factory):
    """The program and its manual, as installed, with a file beside the manual and a link to that in it."""
    folder = tmp_path_factory.mktemp("prefix")
    (folder / "bin").mkdir()
    shutil.copy(program, folder / "bin")
    site = folder / "share/ringstream/manual"
    shutil.copytree(Path(program).parents[1] / "share/ringstream/manual", site)
    site.with_name("manual.txt").write_text("not for the network")
    (site / "link.txt").symlink_to("../manual.txt")
    return folder


@pytest.fixture(scope="module")
def service(prefix):
    with Service(prefix / "bin/ringstream") as started:
        yield started


def test_the_page_opens_the_manual_whose_search_finds_a_page(service, page):
    """`page` fails the test if the security policy is broken, or another host is asked."""
    show(page, service)
    with page.expect_popup() as opening:
        page.get_by_role("link", name="Manual").click()
    opening.value.wait_for_url("**/manual/", wait_until="commit")
    address = opening.value.url
    opening.value.close()

    absent = []
    page.on("response", lambda response: response.ok or absent.append(response.url))
    page.goto(address)
    page.get_by_role("textbox", name="Search").click()
    page.keyboard.type("Guinier")
    page.locator(".md-search-result__link").first.click()
    expect(page.locator("article.md-content__inner")).to_contain_text("Guinier", ignore_case=True)
    assert absent == []


def test_a_script_that_is_not_the_manual_s_does_not_run(service, browser):
    with browser.new_context() as context:
        page = context.new_page()
        assert page.goto(f"http://127.0.0.1:{service.http_port}/manual").ok
        assert page.url.endswith("/manual/")
        ran = page.evaluate("""() => {
          document.head.append(Object.assign(document.createElement("script"), { text: "window.ran = true" }));
          return window.ran ?? false;
        }""")
        assert not ran


@pytest.mark.parametrize("name", ["../manual.txt", "%2e%2e/manual.txt", "..%2fmanual.txt", "link.txt", "assets", "{}"])
def test_nothing_beside_the_site_s_files_is_served(service, prefix, name):
    status, text = service.request("GET", "/manual/" + name.format(prefix / "share/ringstream/manual.txt"))
    assert status == 404 and "not for the network" not in text


def test_the_page_keeps_its_own_policy(service):
    connection = http.client.HTTPConnection("127.0.0.1", service.http_port)
    connection.request("GET", "/")
    policy = connection.getresponse().headers["Content-Security-Policy"]
    connection.close()
    assert "trusted-types 'none'" in policy and "unsafe" not in policy and "sha256" not in policy


def test_a_program_without_its_manual_says_so(service, prefix):
    (prefix / "share").rename(prefix / "away")
    try:
        status, text = service.request("GET", "/manual/")
    finally:
        (prefix / "away").rename(prefix / "share")
    assert status == 404 and "scripts/build" in text
