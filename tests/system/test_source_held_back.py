"""A source that is held back loses nothing for that, and keeps its order."""

import socket
import time

import pytest

from tests.support.relay import Relay, reader, take
from tests.support.service import PATIENCE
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


def test_heartbeats_behind_a_few_messages_are_answered(full_relay):
    with greeted(full_relay) as sender:
        sender.sendall(framed(numbered(range(31))) + PING)
        assert sender.makefile("rb").read(len(PONG)) == PONG


def test_sender_that_has_closed_is_sent_no_heartbeat_that_it_did_not_ask_for(full_relay):
    sent = [[bytes([number]) * 10_000] for number in range(100)]
    with greeted(full_relay) as sender:
        sender.sendall(PING)
        assert sender.makefile("rb").read(len(PONG)) == PONG
        sender.sendall(framed(sent))
    time.sleep(0.5)
    assert take(reader(full_relay.context, full_relay.writer), 101) == [[b"first"], *sent]


def test_sender_that_comes_and_goes_meanwhile_is_read_before_its_next_connection(full_relay):
    for numbers in (range(100), range(100, 200), range(200, 300)):
        with greeted(full_relay) as connection:
            connection.sendall(framed(numbered(numbers)))
    assert take(reader(full_relay.context, full_relay.writer), 301) == [[b"first"], *numbered(range(300))]
    assert full_relay.value("source_errors_total") == 0
