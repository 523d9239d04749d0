"""The limit on a message holds for every kind of source, in `serve`, `relay` and `record`."""

import contextlib
import socket
import struct

import pytest

from tests.support.data import poisson_frames
from tests.support.ports import unused_ports
from tests.support.process import peak_mapped_bytes
from tests.support.relay import Relay, reader, take
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually
from tests.support.simulator import read_recording, running
from tests.support.streams import v1_series
from tests.support.zmtp import framed, handshake, port_of, read_until_closed

SERIES = v1_series(poisson_frames(3, (20, 30)))
REFUSAL = "it sent a message of over 1073741824 bytes"
# Each part is within the limit, and libzmq would wait for them with the memory taken.
TOO_LONG_TOGETHER = b"\1\2ab\2" + struct.pack(">Q", 2**30 - 1)
PARTS_WITHOUT_END = b"\1\0" * (1025 + 2**20)


class RawSender:
    def __init__(self, kind, folder):
        self.publishes, self.connects = "sub" in kind, "bound" in kind
        self.flags = ["--source-socket", "sub" if self.publishes else "pull", *["--source-bind"] * self.connects]
        if "ipc" in kind:
            self.family, self.address = socket.AF_UNIX, str(folder / "s")
            self.endpoint = f"ipc://{self.address}"
        else:
            self.family, self.address = socket.AF_INET, ("127.0.0.1", unused_ports(1)[0])
            self.endpoint = f"tcp://127.0.0.1:{self.address[1]}"
        self.listener = None if self.connects else socket.create_server(self.address, family=self.family)

    def greeted(self):
        if self.listener:
            self.listener.settimeout(PATIENCE)
            connection = self.listener.accept()[0]
        else:
            connection = socket.socket(self.family)
            eventually(lambda: connection.connect_ex(self.address) == 0)
        connection.sendall(handshake(b"PUB" if self.publishes else b"PUSH"))
        return connection

    @contextlib.contextmanager
    def offending(self, offence):
        """Is thrown out, comes back, and sends a series."""
        with self.greeted() as first:
            first.sendall(offence)
            read_until_closed(first)
        with self.greeted() as second:
            second.sendall(framed(SERIES))
            yield


@pytest.fixture(params=["pull", "sub", "bound pull", "bound sub", "ipc", "bound ipc"])
def sender(request, tmp_path_factory):
    made = RawSender(request.param, tmp_path_factory.mktemp("ipc"))
    with made.listener or contextlib.nullcontext():
        yield made


def test_service_refuses_it_without_the_allocation(program, sender):
    with Service(program, "--no-radial", "--statistics", *sender.flags, source=sender.endpoint) as service:
        before = peak_mapped_bytes(service.process)
        with sender.offending(TOO_LONG_TOGETHER):
            assert counts(service.collect().end) == {"reduced": 3}
        assert peak_mapped_bytes(service.process) - before < 2**30 - 2**20
        assert service.metric("ringstream_messages_ignored_total", reason="too_large") == 1
        assert REFUSAL in service.log()


def test_relay_refuses_it(program, sender):
    with Relay(program, *sender.flags, source=sender.endpoint) as relay, sender.offending(TOO_LONG_TOGETHER):
        assert take(reader(relay.context, relay.writer), len(SERIES)) == SERIES
        assert relay.value("source_errors_total") == 1
        assert REFUSAL in relay.log()


def test_recorder_refuses_it_and_reports_the_gap(program, sender, tmp_path):
    flags = ["--source", sender.endpoint, *sender.flags, "--series", 1, "-o", tmp_path / "a.rsr"]
    with running(program, "record", *flags) as process, sender.offending(TOO_LONG_TOGETHER):
        log = process.communicate(timeout=PATIENCE)[1]
    assert REFUSAL in log
    assert "the recording has gaps: 1 messages were refused" in log
    assert process.returncode == 1
    assert read_recording(tmp_path / "a.rsr")[1] == SERIES


def test_recorder_reports_a_message_that_was_cut_short(program, tmp_path):
    sender = RawSender("bound", tmp_path)
    flags = ["--source", sender.endpoint, *sender.flags, "--series", 1, "-o", tmp_path / "a.rsr"]
    with running(program, "record", *flags) as process:
        with sender.greeted() as first:
            first.sendall(framed(SERIES)[:30])
            first.shutdown(socket.SHUT_WR)
            read_until_closed(first)
        with sender.greeted() as second:
            second.sendall(framed(SERIES))
            assert "1 messages were refused or cut short" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1


def test_relay_refuses_empty_parts_without_end(program, tmp_path):
    sender = RawSender("bound", tmp_path)
    with Relay(program, *sender.flags, source=sender.endpoint) as relay, sender.offending(PARTS_WITHOUT_END):
        assert take(reader(relay.context, relay.writer), len(SERIES)) == SERIES
        assert REFUSAL in relay.log()


def test_one_senders_offence_or_silence_costs_no_other_sender(program, tmp_path):
    sender = RawSender("bound", tmp_path)
    stream = framed(SERIES)
    with Relay(program, *sender.flags, source=sender.endpoint) as relay, sender.greeted() as honest:
        honest.sendall(stream[:30])
        for offence in (b"GET / HTTP/1.1\r\n\r\n", handshake(b"REQ"), handshake(b"PUSH") + TOO_LONG_TOGETHER):
            with socket.create_connection(sender.address) as other:
                other.sendall(offence)
                read_until_closed(other)
        with socket.create_connection(sender.address), sender.greeted() as stalled:
            stalled.sendall(stream[:30])
            honest.sendall(stream[30:])
            assert take(reader(relay.context, relay.writer), len(SERIES)) == SERIES
        eventually(lambda: "Its last message was cut short" in relay.log())
        assert relay.value("source_errors_total") == 2
        assert "but it does not speak ZeroMQ's protocol" in relay.log()
        assert (relay.value("received_messages_total"), relay.value("source_connected")) == (len(SERIES), 1)


def test_senders_beyond_256_are_turned_away_until_one_leaves(program):
    with Relay(program, "--source-bind", source="tcp://127.0.0.1:*") as relay, contextlib.ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", port_of(relay.source)), PATIENCE))

        admitted = [connect() for _ in range(256)]
        assert all(connection.recv(1) == b"\xff" for connection in admitted)
        assert connect().recv(1) == b""
        eventually(lambda: "turned away a sender" in relay.log())
        admitted[0].close()
        eventually(lambda: "hung up" in relay.log())
        connect().sendall(handshake(b"PUSH") + framed(SERIES))
        assert take(reader(relay.context, relay.writer), len(SERIES)) == SERIES
