"""`ringstream watch` before a publisher written from the documentation, and `ringstream demo`."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import socket
import struct
import subprocess
import termios

import msgpack
import numpy as np
import pytest
import zmq

from tests.support.service import PATIENCE, decode
from tests.support.simulator import running

AXIS = np.arange(100) + 0.5
COUNTS = {"received": 12, "reduced": 9, "rejected": 1, "dropped": 2, "missing": 0}


class Publisher:
    def __init__(self, xpub):
        self.socket = xpub
        self.endpoint = xpub.last_endpoint.decode()

    def await_subscriptions(self):
        return {self.socket.recv()[1:].decode() for _ in range(4)}

    def send(self, topic, seq, parts=(), **keys):
        body = {"version": 1, "instance": "first", "seq": seq, "series": 3, "run": "r", "newer": [1]} | keys
        self.socket.send_multipart([topic.encode(), msgpack.packb(body), *parts])

    def patterns(self, topic, seq, frames, arrays, **keys):
        """`arrays` has the dimensions and values of each."""
        arrays = {"frame": (["frame"], np.array(frames, "<u8"))} | arrays
        described = [
            {"name": name, "dtype": values.dtype.str, "shape": values.shape, "dims": dims, "unit": ""}
            for name, (dims, values) in arrays.items()
        ]
        parts = [values.tobytes() for _, values in arrays.values()]
        self.send(topic, seq, parts, name="radial", unit="q_nm^-1", config=1, arrays=described, **keys)


@pytest.fixture
def publisher():
    with zmq.Context() as context, context.socket(zmq.XPUB) as xpub:
        xpub.setsockopt(zmq.RCVTIMEO, PATIENCE * 1000)
        xpub.setsockopt(zmq.LINGER, 0)
        xpub.bind("tcp://127.0.0.1:*")
        yield Publisher(xpub)


def curves(values):
    values = np.array(values, "<f4")
    return {"radial": (["radial"], AXIS[: values.shape[1]]), "intensity": (["frame", "radial"], values)}


def test_piped_output_has_a_json_line_for_each_frame_loss_and_restart(program, publisher):
    topic = "pattern/radial/"
    with running(program, "watch", publisher.endpoint, "--series", 1) as process:
        assert publisher.await_subscriptions() == {topic, "series/start/", "series/end/", "status/"}
        publisher.send("series/start/", 1, expected=5, header={"detector": 'an "Eiger"\n', "user_data": {"t": [1.5]}})
        publisher.patterns(topic, 7, [0, 1], curves([[0.1, np.nan], [3, 4]]))
        publisher.patterns(topic, 10, [4], curves([[5, 6]]) | {"unknown": (["frame"], np.zeros(1, "<c8"))})
        publisher.send("status/", 1, state="running", topics={topic: 11, "pattern/cake/": 99}, **COUNTS)
        publisher.send("series/end/", 1, instance="second", reason="end", complete=False, **COUNTS)
        output, log = process.communicate(timeout=PATIENCE)
    assert (process.returncode, "3 messages were lost" in log) == (1, True)
    lines = [json.loads(line) for line in output.splitlines()]
    kinds = ["start", "pattern", "pattern", "loss", "pattern", "loss", "status", "restart", "end"]
    assert [line["type"] for line in lines] == kinds
    assert (lines[0]["detector"], lines[0]["user_data"]) == ('an "Eiger"\n', {"t": [1.5]})
    patterns = [(line["frame"], line["radial"], line["intensity"]) for line in lines if line["type"] == "pattern"]
    assert patterns == [(0, [0.5, 1.5], [0.1, None]), (1, [0.5, 1.5], [3, 4]), (4, [0.5, 1.5], [5, 6])]
    assert [line["messages"] for line in lines if line["type"] == "loss"] == [2, 1]
    assert lines[-1].items() >= (COUNTS | {"complete": False, "file": None}).items()


def test_a_frame_limit_holds_within_a_message(program, publisher):
    cakes = np.arange(12, dtype="<f4").reshape(2, 2, 3)
    with running(program, "watch", publisher.endpoint, "--name", "cake", "--live", "--frames", 1) as process:
        publisher.await_subscriptions()
        publisher.patterns("live/cake/", 1, [0, 1], {"intensity": (["frame", "azimuth", "radial"], cakes)})
        output = process.communicate(timeout=PATIENCE)[0]
    assert (process.returncode, json.loads(output)["intensity"]) == (0, cakes[0].tolist())


def test_a_mistyped_name_is_a_failure(program, publisher):
    with running(program, "watch", publisher.endpoint, "--name", "radail", "--series", 1) as process:
        publisher.await_subscriptions()
        publisher.send("series/start/", 1)
        publisher.send("series/end/", 1, reason="end", **COUNTS)
        assert "nothing was published as 'radail'" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1


def test_silence_is_a_failure(program, publisher):
    with running(program, "watch", publisher.endpoint, "--seconds", 0.05) as process:
        assert f"nothing came from {publisher.endpoint}" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1


def read_screen(terminal, awaited):
    """The lines of the screen, once one of them holds the awaited text."""
    output, lines = b"", {}
    while not any(awaited in line for line in lines.values()) or select.select([terminal], [], [], 0.1)[0]:
        assert select.select([terminal], [], [], PATIENCE)[0], output
        output += os.read(terminal, 65536)
        drawn = re.split(r"\x1b\[(\d+);1H\x1b\[2K", output.decode(errors="replace"))
        lines = dict(zip(map(int, drawn[1::2]), drawn[2::2], strict=True))
    return [re.sub(r"\x1b\[[\d;]*m", "", lines[row]) for row in sorted(lines)]


@pytest.fixture
def screen(program, publisher, request):
    """A watcher on a terminal of 111 columns, which leaves a column for each bin. Its parameter adds variables."""
    environment = os.environ | {"TERM": "xterm"} | getattr(request, "param", {})
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 111, 0, 0))
    with running(program, "watch", publisher.endpoint, stdout=theirs, env=environment) as process:
        publisher.await_subscriptions()
        yield ours
        process.send_signal(signal.SIGINT)
        ending = b""
        while b"\x1b[?25h\x1b[?1049l" not in ending:
            assert select.select([ours], [], [], PATIENCE)[0], "the terminal was not restored"
            ending += os.read(ours, 65536)
        assert process.wait(PATIENCE) == 0
    os.close(ours)
    os.close(theirs)


def test_the_screen_draws_a_peak_above_its_place_on_the_axis(publisher, screen):
    publisher.send("status/", 1, state="running", device="cpu\x1b[2J", topics={}, **COUNTS)
    publisher.patterns("live/radial/", 3, [41], curves([np.where(AXIS == 40.5, 8, np.where(AXIS > 90, np.nan, 1))]))
    lines = read_screen(screen, "earlier")
    assert lines[0].endswith("running  cpu?[2J")
    assert lines[1] == " reduced 9  rejected 1  dropped 2  missing 0  messages lost here 2"
    assert lines[2] == " series 3  frame 41"
    assert lines[3].endswith("highest at 40.50 q_nm^-1")
    assert lines[4].startswith("       8 ┤")
    top_dot = re.search("[\u2801-\u28ff]", lines[4]).start()
    ruler = next(row for row, line in enumerate(lines) if "└" in line)
    assert (top_dot, lines[ruler][top_dot], lines[ruler + 1][top_dot - 1 : top_dot + 1]) == (50, "┬", "40")
    assert max(map(len, lines)) <= 111


def test_doubts_and_uncorrected_frames_are_in_every_line_they_concern(program, publisher):
    doubts = {"distance": 'the "header"\ndiffers', "wavelength": "so does this"}
    for form, topic in (("json", "pattern/radial/"), ("text", "live/radial/")):
        with running(program, "watch", publisher.endpoint, "--series", 1, "--format", form) as process:
            publisher.await_subscriptions()
            publisher.patterns(topic, 1, [0, 1], curves([[1], [2]]), doubts=doubts)
            publisher.send("series/end/", 1, reason="end", doubts=doubts, uncorrected=2, **COUNTS)
            lines = process.communicate(timeout=PATIENCE)[0].splitlines()
        # Its leaving is heard as its coming was.
        publisher.await_subscriptions()
        if form == "json":
            assert [json.loads(line)["doubts"] for line in lines] == [doubts] * 3
            assert json.loads(lines[2])["uncorrected"] == 2
        else:
            assert lines[:2] == ['series 3 is in doubt: the "header"?differs', "series 3 is in doubt: so does this"]
            assert "2 are NaN" in lines[2] and lines[2].endswith("so does this")


@pytest.mark.parametrize("screen", [{"NO_COLOR": "1"}], indirect=True, ids=["shades"])
def test_the_screen_keeps_a_brief_event_and_tells_of_doubts_and_of_an_earlier_series(publisher, screen):
    quiet = np.where(AXIS == 10.5, 8.0, 1)
    publisher.patterns("live/radial/", 1, [0], curves([quiet]), doubts={"mask": "no mask\x1b[2J"})
    assert publisher.socket.recv() == b"\1pattern/radial/"
    publisher.patterns("pattern/radial/", 1, [1, 2, 3], curves([quiet, np.where(AXIS == 70.5, 8, quiet), quiet]))
    lines = read_screen(screen, "█" + " " * 59 + "█")
    assert "     now │" + "".join("█" if column in (10, 70) else " " for column in range(100)) in lines
    assert " series 3 is in doubt: no mask?[2J" in lines
    publisher.send("series/start/", 1, series=4, run="next", header={"detector": "Eiger"})
    assert read_screen(screen, "earlier series") == [" series 4  Eiger", " shown is frame 0 of the earlier series 3"]


def test_the_screen_shows_cakes_numbers_and_empty_patterns(publisher, screen):
    cake = {
        "radial": (["radial"], AXIS),
        "azimuth": (["azimuth"], np.array([-90.0, 90.0])),
        "intensity": (["frame", "azimuth", "radial"], np.ones((1, 2, 100), "<f4")),
    }
    publisher.patterns("live/radial/", 1, [0], cake)
    assert any(line.startswith("      90 │") for line in read_screen(screen, "-90 │"))
    sums = {"sum": (["frame", "region"], np.array([[12.5, 7.0]]))}
    publisher.patterns("live/radial/", 2, [1], sums, labels={"region": ["beam", "ring"]})
    table = [line.split() for line in read_screen(screen, "12.5")]
    assert table[table.index(["region", "beam", "ring"]) + 1] == ["sum", "12.5", "7"]
    publisher.patterns("live/radial/", 3, [2], curves([[np.nan]]))
    assert not re.search("[\u2801-\u28ff]", "".join(read_screen(screen, "earlier")))


def test_the_demo_reduces_every_frame_and_ends_by_itself(program, device, tmp_path):
    command = [program, "demo", "--seconds", "1", "--device", device]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=environment, check=False)
    assert done.returncode == 0, done.stderr
    sent, reduced = re.search(r"(\d+) frames sent, (\d+) reduced, 0 rejected, 0 dropped", done.stdout).groups()
    assert int(sent) == int(reduced) > 0
    assert list(tmp_path.iterdir()) == []


def test_the_demo_avoids_ports_in_use_shows_a_growing_cell_and_ends_on_interrupt(program):
    with contextlib.ExitStack() as stack:
        for port in (5600, 8600):
            with contextlib.suppress(OSError):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
        process = stack.enter_context(running(program, "demo", "--model", "Pilatus100k", "--device", "cpu"))
        http, endpoint = [process.stdout.readline().split()[-1] for _ in range(3)][1:]
        assert re.fullmatch(r"http://127\.0\.0\.1:(?!8600/)\d+/", http)
        assert re.fullmatch(r"tcp://127\.0\.0\.1:(?!5600$)\d+", endpoint)
        subscriber = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.SUB))
        subscriber.setsockopt(zmq.RCVTIMEO, PATIENCE * 1000)
        subscriber.setsockopt(zmq.LINGER, 0)
        subscriber.subscribe(b"pattern/ceria/")
        subscriber.connect(endpoint)
        cells = []
        while len(cells) < 24:
            cells.extend(decode(subscriber.recv_multipart())["a"])
        assert 5.41 < min(cells) < max(cells) - 0.004 < 5.465
        assert any("CeO2 a = 5.4" in process.stdout.readline() for _ in range(30))
        process.send_signal(signal.SIGINT)
        output, log = process.communicate(timeout=PATIENCE)
    assert (process.returncode, "0 rejected, 0 dropped" in output) == (0, True), log
