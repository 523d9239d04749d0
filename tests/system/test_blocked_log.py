"""A terminal that is paused, or a log's reader that hangs or dies, holds up no frame."""

import contextlib
import os
import pty
import termios

import pytest
import zmq

from tests.support.data import poisson_frames
from tests.support.ports import unused_ports
from tests.support.relay import patient_socket, reader, take
from tests.support.service import PATIENCE, Service
from tests.support.simulator import running
from tests.support.streams import v1_series

SERIES = v1_series(poisson_frames(3, (20, 30)))


@contextlib.contextmanager
def blocked_log(how):
    """Yields the end to read and the end to write."""
    ends = pty.openpty() if how == "paused terminal" else os.pipe()
    with open(ends[0], "rb", buffering=0) as log, open(ends[1], "wb", buffering=0) as stderr:
        if how == "paused terminal":
            termios.tcflow(stderr, termios.TCOOFF)
        elif how == "closed pipe":
            log.close()
        else:
            os.set_blocking(ends[1], False)
            while stderr.write(bytes(4096)):
                continue
            os.set_blocking(ends[1], True)
        yield log, stderr


@pytest.mark.parametrize("how", ["paused terminal", "full pipe", "closed pipe"])
def test_relay_goes_on(program, how):
    writer = f"tcp://127.0.0.1:{unused_ports(1)[0]}"
    with blocked_log(how) as (_, stderr), zmq.Context() as context, patient_socket(context, zmq.PUSH) as detector:
        detector.bind("tcp://127.0.0.1:*")
        wiring = ["--source", detector.last_endpoint.decode(), "--writer", writer, "--copy", "tcp://127.0.0.1:*"]
        with (
            running(program, "relay", *wiring, "--http", "127.0.0.1:0", stderr=stderr) as relay,
            reader(context, writer) as pull,
        ):
            for message in SERIES:
                detector.send_multipart(message)
            assert take(pull, len(SERIES)) == SERIES
            relay.terminate()
            assert relay.wait(PATIENCE) == 0


def test_service_goes_on_and_says_later_what_was_left_out(program):
    with blocked_log("full pipe") as (log, stderr):
        with Service(program, "--no-radial", "--statistics", stderr=stderr) as service:
            assert service.reduce(SERIES).end["reduced"] == 3
            log.read(2**20)
        assert b"earlier lines were left out: the log was blocked" in log.read(2**20)
