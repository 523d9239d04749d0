"""A service that listens beyond loopback, used from another host. Both are network namespaces."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, press, source_of, watched_page
from tests.support.control import state
from tests.support.namespaces import hosts
from tests.support.saving import saving_service, whole_series
from tests.support.service import PATIENCE
from tests.support.simulator import running

TOKEN = "only-for-this-test"
PORT = 8600


@pytest.fixture(scope="module")
def network():
    with hosts(2) as made:
        yield made


@pytest.fixture(scope="module")
def browser(network):
    with contextlib.ExitStack() as stack:
        with network[1].entered():
            started = stack.enter_context(chromium())
        yield started


@pytest.fixture(autouse=True)
def no_inherited_token(monkeypatch):
    monkeypatch.delenv("RINGSTREAM_TOKEN", raising=False)


class Visitor:
    """Runs `ctl` and the Python client on the second host."""

    def __init__(self, program, network):
        self.program, self.host = program, network[1]
        self.address = f"{network[0].address}:{PORT}"

    def _run(self, *command, **variables):
        with self.host.entered():
            return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE)

    def ctl(self, *words, token=""):
        return self._run(self.program, "ctl", "--http", self.address, *words, RINGSTREAM_TOKEN=token)

    def python(self, call, token=""):
        script = f"import ringstream; print(ringstream.Client({self.address!r}, token={token!r}).{call})"
        return self._run(sys.executable, "-Bc", script, PYTHONPATH=str(Path(__file__).parents[2] / "python"))


@pytest.fixture
def visitor(program, network):
    return Visitor(program, network)


@contextlib.contextmanager
def exposed(program, network, folder, *flags):
    with (
        network[0].entered(),
        saving_service(program, folder, "--bins", 30, *flags, http_host="0.0.0.0", http_port=PORT) as service,
    ):
        service.reduce(whole_series(1, 1))
        yield service


def assert_refused(done, reason):
    assert (done.returncode, reason in done.stderr) == (1, True), done.stderr


def try_bins(page, visitor, bins):
    page.goto(f"http://{visitor.address}/")
    expect(page.locator("#pattern .caption")).to_contain_text("30 bins")
    press(page, "Settings")
    page.get_by_label("Bins", exact=True).fill(str(bins))
    press(page, "Apply")


def test_by_default_another_host_reaches_nothing(program, network, visitor):
    command = [program, "serve", "--source", "tcp://127.0.0.1:9999", "--device", "cpu"]
    with network[0].entered(), running(*command) as process:
        assert any("ready" in line for line in process.stderr)
        for port in (PORT, 5600):
            socket.create_connection(("127.0.0.1", port), PATIENCE).close()
            with visitor.host.entered(), pytest.raises(ConnectionRefusedError):
                socket.create_connection((network[0].address, port), PATIENCE)


def test_without_a_token_all_may_look_and_none_may_change(program, network, visitor, browser, tmp_path):
    with exposed(program, network, tmp_path) as service, watched_page(browser, network[0].address) as page:
        assert visitor.ctl("get", "bins").stdout == "30\n"
        assert visitor.python("latest().intensity.shape").stdout == "(1, 30)\n"
        assert_refused(visitor.ctl("set", "bins=5", token=TOKEN), "has no token")
        assert_refused(visitor.ctl("upload", "poni", tmp_path / "calibration.poni"), "has no token")
        assert_refused(visitor.python("configure(bins=5)"), "has no token")
        try_bins(page, visitor, 5)
        expect(page.get_by_role("alert")).to_contain_text("has no token")
        expect(page.locator("#precedence")).to_contain_text("takes no changes")
        # Nor from its own machine, where a proxy may stand.
        assert service.request("PATCH", "/api/config", {"bins": 5})[0] == 403
        assert (state(service)["revision"], state(service)["access"]) == (1, "read_only")


def test_with_a_token_its_holders_may_change(program, network, visitor, browser, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    with (
        exposed(program, network, tmp_path, "--token-file", tmp_path / "token") as service,
        watched_page(browser, network[0].address) as page,
    ):
        for token in ("", "another-token-altogether"):
            assert_refused(visitor.ctl("set", "bins=5", token=token), "token")
            assert_refused(visitor.python("configure(bins=5)", token), "status 401")
        try_bins(page, visitor, 7)
        page.get_by_label("Token", exact=True).fill("another")
        press(page, "Send")
        expect(page.get_by_role("dialog")).to_contain_text("not accepted")
        assert state(service)["revision"] == 1

        page.get_by_label("Token", exact=True).fill(TOKEN)
        press(page, "Send")
        expect(source_of(page, "Bins")).to_contain_text("changed")
        page.locator("input[name=poni]").set_input_files(tmp_path / "calibration.poni")
        expect(source_of(page, "PONI file")).to_contain_text("changed")
        assert visitor.ctl("set", "unit=2th_deg", token=TOKEN).stdout == "revision 4\n"
        assert visitor.python("configure(cake=(8, 4))['revision']", TOKEN).stdout == "5\n"
        series = service.reduce(whole_series(2, 1))
        assert (series["radial"]["intensity"].shape, series["cake"]["unit"]) == ((1, 7), "2th_deg")
