"""Follows a page of the manual as its reader would.

A `toml` block with a title is saved under that name, and `sh` and `python` blocks are run. Each line of a `text` block
must be in what has been printed by then. A block after `<!-- not rehearsed -->` needs a beamline, and is passed over.
"""

import contextlib
import itertools
import re
import shlex
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support.ports import unused_ports
from tests.support.process import overridden
from tests.support.service import PATIENCE

ROOT = Path(__file__).parents[2]
BLOCK = r'^(<!-- not rehearsed -->\n)?```(\w*)(?: title="(.*?)")?\n(.*?)^```$'
NUMBER = r"(\d+(?:\.\d+)?)"
# The tests run side by side, so each of the manual's ports stands for a free one.
PORTS = (5075, 5600, 8600, 8601, 9997, 9998, 9999)
WIRING = {
    "serve": "--publish tcp://127.0.0.1:5600 --http 127.0.0.1:8600 --save-wait 60",
    "demo": "--publish tcp://127.0.0.1:5600 --http 127.0.0.1:8600",
    "view": "--http 127.0.0.1:8600",
    "ctl": "--http 127.0.0.1:8600",
    "relay": "--copy tcp://127.0.0.1:9998 --http 127.0.0.1:8601",
}
IN_OWN_TERMINAL = ("serve", "view", "relay", "record")


class Block(NamedTuple):
    language: str
    title: str
    body: str


def blocks_of(page):
    found = re.findall(BLOCK, (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    return [Block(*block) for passed_over, *block in found if not passed_over]


def is_printed(promised, output):
    """`…` stands for any text. A decimal may be off by one in its last place, which another processor can cause."""
    parts = re.split(NUMBER, " ".join(promised.split()))
    pattern = NUMBER.join(re.escape(words).replace("…", ".*?") for words in parts[::2])
    slack = [1.01 * 10.0 ** -len(number.partition(".")[2]) * ("." in number) for number in parts[1::2]]
    return any(
        all(abs(float(a) - float(b)) <= most for a, b, most in zip(found.groups(), parts[1::2], slack, strict=True))
        for found in re.finditer(pattern, re.sub(" +", " ", output))
    )


@dataclass
class Terminal:
    process: subprocess.Popen
    log: Path

    def text(self):
        return self.log.read_text()

    def finish(self):
        assert self.process.wait(PATIENCE) == 0, f"{self.process.args}\n{self.text()}"

    def await_that(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, f"{self.process.args}\n{self.text()}"
            time.sleep(0.02)


class Reader:
    """Use as `with Reader(...) as reader: reader.follow("start.md")`. What still runs is stopped at the end."""

    def __init__(self, program, folder, environment, device="cpu", hurried=True):
        self.folder = folder
        self.ports = dict(zip(PORTS, unused_ports(len(PORTS)), strict=True))
        self.address = f"http://127.0.0.1:{self.ports[8600]}"
        self._program, self._device, self._hurried = program, device, hurried
        self._environment = environment | {"EPICS_PVAS_SERVER_PORT": str(self.ports[5075])}
        self._terminals, self._running, self._series = [], {}, 0
        (folder / "examples").symlink_to(ROOT / "examples")

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            while self._running and not failure:
                self._interrupt(next(reversed(self._running)))
        finally:
            for terminal in self._terminals:
                terminal.process.kill()
                terminal.process.wait()

    def output(self):
        return "".join(terminal.text() for terminal in self._terminals)

    def follow(self, page, while_playing=lambda simulator: None):
        for language, title, body in blocks_of(page):
            if title:
                (self.folder / title).write_text(self._with_free_ports(body))
            elif language == "sh":
                for line in body.replace("\\\n", "").splitlines():
                    self.type(line, while_playing)
            elif language == "python":
                (self.folder / "script.py").write_text(body)
                self.type("python script.py")
            elif language == "text":
                assert [line for line in body.splitlines() if not is_printed(line, self.output())] == [], self.output()

    def type(self, line, while_playing=lambda simulator: None):
        name, *words = shlex.split(line, comments=True)
        if name == "ringstream":
            self._run_ringstream(words[0], words[1:], while_playing)
        elif name == "python":
            self._start([sys.executable, *words]).finish()
        else:
            self._start(["bash", "-o", "pipefail", "-c", self._with_free_ports(line)]).finish()

    def _run_ringstream(self, command, words, while_playing):
        flags = dict(itertools.pairwise(words))
        wiring = WIRING.get(command, "").split()
        if command in ("serve", "reduce"):
            wiring += ["--device", self._device]
        if command == "simulate" and "--to" not in flags:
            wiring += ["--bind", "tcp://127.0.0.1:9999"]
        if "--pva-server" in flags:
            words[words.index("--pva-server") + 1] += ":5075"
        if "--rate" in flags and self._hurried:
            words[words.index("--rate") + 1] = "max"
        if command in ("serve", "view") and "serve" in self._running:
            self._interrupt("serve")

        terminal = self._start([self._program, command, *map(self._with_free_ports, overridden(wiring, words))])
        plays = command == "simulate" and not flags.get("--to", "").endswith(".h5")
        if plays:
            while_playing(terminal)
        if command in IN_OWN_TERMINAL:
            self._running[command] = terminal
        else:
            terminal.finish()

        # A person is slower than the service.
        if command in ("serve", "view"):
            self._series = 0
            path = "/" if command == "view" else "/readyz" + "?require=source" * ("relay" in self._running)
            terminal.await_that(lambda: self._answers(path))
        elif plays:
            self._series += len(re.findall("^sent ", terminal.text(), re.MULTILINE))
            service = self._running["serve"]
            service.await_that(lambda: service.text().count(" closed (") == self._series)
            if "record" in self._running:
                self._running.pop("record").finish()

    def _start(self, command):
        log = self.folder / f".terminal_{len(self._terminals)}"
        with log.open("wb") as output:
            process = subprocess.Popen(command, cwd=self.folder, env=self._environment, stdout=output, stderr=output)
        self._terminals.append(Terminal(process, log))
        return self._terminals[-1]

    def _interrupt(self, command):
        terminal = self._running.pop(command)
        terminal.process.send_signal(signal.SIGINT)
        terminal.finish()

    def _answers(self, path):
        with contextlib.suppress(urllib.error.URLError, ConnectionError):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(self.address + path, timeout=PATIENCE):
                return True
        return False

    def _with_free_ports(self, text):
        return re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(self.ports[int(port[0])]), text)
