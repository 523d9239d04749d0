"""`ringstream view` as a process, and what a user does on its page."""

import http.client
import json
import re
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np

from tests.support.live import decode_feed
from tests.support.service import PATIENCE


class Viewer:
    """Use as `with Viewer(program, path) as viewer:`. It must end cleanly on Ctrl-C."""

    def __init__(self, program, path, *flags):
        self.process = subprocess.Popen([program, "view", path, *flags], stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()

    def __enter__(self):
        found = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/", self.address)
        if not found:
            self.__exit__()
        self.http_port = int(found[1])
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.send_signal(signal.SIGINT)
            try:
                assert self.process.wait(PATIENCE) == 0
            finally:
                self.process.kill()

    def request(self, method, path, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=PATIENCE)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def status(self, query="", until=lambda status: True):
        deadline = time.monotonic() + PATIENCE
        while not until(status := json.loads(self.request("GET", f"/api/status?{query}")[1])):
            assert time.monotonic() < deadline, status
            time.sleep(0.02)
        return status

    def message(self, path):
        """One in the feed's form, or None if there is no such frame."""
        status, body = self.request("GET", f"/api/live/{path}")
        assert status in (200, 404), body
        return decode_feed(body) if status == 200 else None


def lengthened(path, copy, frames):
    """A copy of a result of one series, whose rows go round until there are so many."""
    shutil.copy(path, copy)
    with h5py.File(copy, "r+") as file:
        rows = len(file["entry/frames/frame"])

        def lengthen(name, item):
            if isinstance(item, h5py.Dataset) and item.maxshape[:1] == (None,) and len(item) == rows:
                values = item[()]
                item.resize(frames, axis=0)
                item[()] = np.resize(values, item.shape)

        file.visititems(lengthen)
        file["entry/frames/frame"][()] = np.arange(frames)
        for name in ("rows", "expected", "received", "reduced"):
            file[f"entry/series/{name}"][0] = frames
    return copy


def choose_in_file(page, what, label):
    """`what` is "detector", "entry" or "series"."""
    with page.expect_navigation():
        page.locator(f"#file-{what}").select_option(label=label)
