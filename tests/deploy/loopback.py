"""Runs the command lines and settings of deploy/ on this machine, with only addresses and folders replaced."""

import contextlib
import http.client
import re
import subprocess
import time
from pathlib import Path

from tests.support.ports import unused_ports
from tests.support.service import PATIENCE
from tests.support.simulator import running

DEPLOY = Path(__file__).parents[2] / "deploy"


class Loopback:
    """Every HOST:PORT becomes a free port of 127.0.0.1, and `folders` move below a folder of the test's."""

    def __init__(self, root, *folders):
        self.root = root
        self._folders = re.compile(rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, folders))})(?![\w-])")
        self._free_ports = unused_ports(8)
        self._ports = {}

    def port(self, stated):
        if int(stated) not in self._ports:
            self._ports[int(stated)] = self._free_ports.pop()
        return self._ports[int(stated)]

    def move(self, text):
        text = re.sub(r"[\w.-]+:(\d{4,5})\b", lambda match: f"127.0.0.1:{self.port(match[1])}", text)
        return self._folders.sub(lambda match: f"{self.root}{match[0]}", text)

    def path(self, stated):
        return Path(self.move(stated))

    def write(self, stated, text):
        self.path(stated).parent.mkdir(parents=True, exist_ok=True)
        self.path(stated).write_text(self.move(text))

    @contextlib.contextmanager
    def run(self, program, arguments, **popen):
        """The process has a `log()`, which is also printed at the end."""
        log = self.root / f"{time.monotonic_ns()}.log"
        with (
            log.open("w") as output,
            running(program, *map(self.move, arguments), stdout=output, stderr=subprocess.STDOUT, **popen) as process,
        ):
            process.log = log.read_text
            try:
                yield process
            finally:
                print(process.log())

    def request(self, port, path, method="GET", body=None, **headers):
        """The status and the text; None and "" while nothing listens."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port(port), timeout=PATIENCE)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return None, ""
        finally:
            connection.close()


def while_running(processes, condition):
    """Waits for the condition, and fails at once if one of the processes ends."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert [process.args for process in processes if process.poll() is not None] == []
        assert time.monotonic() < deadline, "the awaited state did not come"
        time.sleep(0.1)
    return result
