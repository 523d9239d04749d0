"""A source that is held back loses nothing for that, and keeps its order."""

import socket
import time

import pytest
import zmq

from tests.support.data import poisson_frames
from tests.support.relay import Relay, lossless_endpoint, patient_socket, reader, take, take_series
from tests.support.service import PATIENCE, Service, unused_ports
from tests.support.serving import counts, eventually
from tests.support.streams import v1_series
from tests.support.zmtp import framed, handshake, port_of

PING = b"\4\7\4PING\0\0"
PONG = b"\4\5\4PONG"


def numbered(numbers):
    return [[b"%d" % number] for number in numbers]


def greeted(relay):
    connection = socket.create_connection(("127.0.0.1", port_of(relay.source)), PATIENCE)
    connection.sendall(handshake(b"PUSH"))
    assert connection.makefile("rb").read(len(handshake(b"PULL"))).endswith(b"PULL")
    return connection


@pytest.fixture
def full_relay(program):
    """Its buffer is full with one message."""
    with Relay(program, "--buffer-size", "1B", "--source-bind", source="tcp://127.0.0.1:*") as relay:
        with greeted(relay) as first:
            first.sendall(framed([[b"first"]]))
            relay.reaches("pushing_back", 1)
        relay.reaches("source_connected", 0)
        yield relay


def impatient_detector(context, endpoint):
    detector = patient_socket(context, zmq.PUSH, heartbeat_ivl=50, heartbeat_timeout=1500)
    detector.bind(endpoint)
    return detector


def test_relay_keeps_a_sender_with_heartbeats(program):
    sent, source = numbered(range(100)), f"tcp://127.0.0.1:{unused_ports(1)[0]}"
    with Relay(program, "--buffer-size", "1B", source=source) as relay:
        relay.detector = impatient_detector(relay.context, source)
        relay.reaches("source_connected", 1)
        time.sleep(0.5)
        relay.send(*sent)
        time.sleep(2.5)
        relay.send([b"last"])
        assert take(reader(relay.context, relay.writer), 101) == [*sent, [b"last"]]
        assert relay.log().count("is connected to") == 1


def test_holding_service_keeps_a_sender_with_heartbeats(program):
    source = f"tcp://127.0.0.1:{unused_ports(1)[0]}"
    flags = ["--no-radial", "--statistics", "--overload", "hold", "--buffer-size", "10kB"]
    flags += ["--lossless", "tcp://127.0.0.1:*", "--lossless-buffer-size", "1B"]
    with Service(program, *flags, source=source) as service:
        service.detector.close()
        service.detector = impatient_detector(service.context, source)
        eventually(lambda: service.metric("ringstream_source_links_connected") == 1)
        time.sleep(0.5)
        service.send(*v1_series(poisson_frames(300, (20, 30))))
        time.sleep(2.5)
        assert service.metric("ringstream_frames_received_total") < 300
        assert counts(take_series(reader(service.context, lossless_endpoint(service))).end) == {"reduced": 300}
        time.sleep(0.2)
        assert "reconnecting" not in service.log()


def test_only_a_sender_with_heartbeats_is_answered_unasked(full_relay):
    with greeted(full_relay) as quiet, greeted(full_relay) as beating:
        quiet.sendall(framed(numbered(range(50))))
        beating.sendall(framed(numbered(range(3))) + PING + framed(numbered(range(50))))
        assert beating.makefile("rb").read(3 * len(PONG)) == 3 * PONG
        quiet.setblocking(False)
        with pytest.raises(BlockingIOError):
            quiet.recv(1)


def test_sender_that_comes_and_goes_meanwhile_is_read_before_its_next_connection(full_relay):
    for numbers in (range(100), range(100, 200), range(200, 300)):
        with greeted(full_relay) as connection:
            connection.sendall(framed(numbered(numbers)))
    assert take(reader(full_relay.context, full_relay.writer), 301) == [[b"first"], *numbered(range(300))]
    assert full_relay.value("source_errors_total") == 0
