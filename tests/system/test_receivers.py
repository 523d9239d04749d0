"""The direct receiver beside libzmq's, with libzmq as the sender and with senders that it would not play."""

import socket
import struct
import time

import numpy as np
import pytest
import zmq

from tests.support.data import poisson_frames, write_poni
from tests.support.ports import unused_ports
from tests.support.relay import Relay, reader, take
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually
from tests.support.streams import v1_series, v2_series
from tests.support.zmtp import GREETING, framed, handshake, read_until_closed

SHAPE = (400, 512)
# Their chunks are from under the receiver's read-ahead to over what it waits for at a time.
FRAMES = np.stack([np.random.default_rng(1).poisson(mean, SHAPE).astype("u2") for mean in (0, 0.01, 1, 30000)] * 5)
SMALL = poisson_frames(3, (20, 30))


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        yield server


@pytest.fixture
def by_hand(program, listener):
    source = f"tcp://localhost:{listener.getsockname()[1]}"
    with Service(program, "--no-radial", "--statistics", source=source) as service:
        yield service


def announced_v1_series(frames):
    """With its length known, it closes without waiting for stragglers."""
    return v1_series(frames, config={"nimages": len(frames), "ntrigger": 1})


@pytest.mark.parametrize("series", [announced_v1_series, v2_series])
def test_both_receivers_give_the_same_bits(program, device, tmp_path, series):
    # Frames overflow the links' own memory, which is a quarter of the buffer.
    flags = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 40, "--statistics", "--links", 2]
    flags += ["--overload", "hold", "--buffer-size", "6MB", "--reorder-wait", 2]
    results = []
    for receiver in ("direct", "libzmq"):
        with Service(program, *flags, "--receiver", receiver, device=device) as service:
            eventually(lambda: service.metric("ringstream_source_links_connected") == 2)
            results.append(service.reduce(series(FRAMES)))
        assert counts(results[-1].end) == {"reduced": len(FRAMES)}
        assert results[-1]["statistics"]["total"].tolist() == FRAMES.sum(axis=(1, 2)).tolist()
    assert results[0]["radial"]["intensity"].tobytes() == results[1]["radial"]["intensity"].tobytes()


def test_libzmqs_heartbeats_are_answered(program):
    with zmq.Context() as context, context.socket(zmq.PUSH) as detector:
        detector.heartbeat_ivl, detector.heartbeat_timeout, detector.linger = 50, 2000, 0
        detector.bind("tcp://127.0.0.1:*")
        with Service(program, "--no-radial", "--statistics", source=detector.last_endpoint.decode()) as service:
            eventually(lambda: service.metric("ringstream_source_links_connected") == 1)
            time.sleep(2.5)
            for message in v2_series(SMALL):
                detector.send_multipart(message)
            assert service.collect().end["complete"]
            assert "reconnecting" not in service.log()


def framed_by_zeromq_2(messages, unused_flags=0):
    frames = b""
    for message in messages:
        for index, part in enumerate(message):
            length = bytes([len(part) + 1]) if len(part) < 254 else struct.pack(">BQ", 255, len(part) + 1)
            frames += length + bytes([unused_flags | (index + 1 < len(message))]) + part
    return frames


SIGNATURE = b"\xff" + struct.pack(">Q", 1) + b"\x7f"
OLD_SENDERS = {
    "2.1": lambda kind, messages: framed_by_zeromq_2([[b""], *messages], 0x7E),
    "2.2": lambda kind, messages: framed_by_zeromq_2([[b"i" * 255], *messages]),
    "3.2.0": lambda kind, messages: SIGNATURE + bytes([0, kind]) + framed_by_zeromq_2([[b""], *messages]),
    "3.2": lambda kind, messages: SIGNATURE + bytes([1, kind]) + framed([[b"identity"], *messages]),
}


@pytest.mark.parametrize("kind", [zmq.PUSH, zmq.PUB], ids=["push", "pub"])
@pytest.mark.parametrize("version", OLD_SENDERS)
def test_older_senders_are_read_and_answered_as_libzmq_does(program, listener, version, kind):
    sent = [*v1_series(SMALL), [b"", bytes(253), bytes(254), bytes(70_000)]]
    flags = ["--source-socket", "sub" if kind == zmq.PUB else "pull"]
    answers = []
    for receiver in ("libzmq", "direct"):
        with (
            Relay(
                program, *flags, "--receiver", receiver, source=f"tcp://127.0.0.1:{listener.getsockname()[1]}"
            ) as relay,
            listener.accept()[0] as connection,
        ):
            connection.sendall(OLD_SENDERS[version](kind, sent))
            assert take(reader(relay.context, relay.writer), len(sent)) == sent
            assert relay.stop() == 0
            answers.append(connection.makefile("rb").read())
    if version.startswith("3"):
        assert answers[0] == answers[1]
    else:
        assert answers[1] == SIGNATURE == answers[0][:10]


def test_half_a_message_is_not_joined_to_the_next_connections(by_hand, listener):
    start, *images, end = v1_series(SMALL)
    with listener.accept()[0] as first:
        first.sendall(handshake(b"PUSH") + framed([start, images[0]]) + framed([images[1]])[:-20])
        first.shutdown(socket.SHUT_WR)
        read_until_closed(first)
    with listener.accept()[0] as second:
        second.sendall(handshake(b"PUSH") + framed([images[2], end]))
        assert counts(by_hand.collect().end) == {"reduced": 2, "missing": 1}
    assert by_hand.metric("ringstream_messages_ignored_total", reason="truncated") == 1


def test_a_sender_may_wait_for_our_version_and_leave_out_its_kind(by_hand, listener):
    with listener.accept()[0] as connection:
        connection.settimeout(PATIENCE)
        connection.sendall(GREETING[:10])
        assert connection.makefile("rb").read(11) == SIGNATURE + b"\3"
        connection.sendall(GREETING[10:] + b"\4\6\5READY" + framed(v1_series(SMALL)))
        assert counts(by_hand.collect().end) == {"reduced": 3}


@pytest.mark.parametrize("ended", [False, True], ids=["open series", "closed series"])
def test_frames_that_a_relay_resends_after_an_outage_are_no_restart(by_hand, listener, ended):
    start, *images, end = v1_series(poisson_frames(8, (20, 30)))
    with listener.accept()[0] as first:
        first.sendall(handshake(b"PUSH") + framed([start, *images, *[end] * ended]))
        eventually(lambda: by_hand.metric("ringstream_frames_reduced_total") == 8)
    time.sleep(5.5)
    with listener.accept()[0] as second:
        repeating = handshake(b"PUSH", b"\24X-Ringstream-Repeats\0\0\0\1a")
        second.sendall(repeating + framed([start, *images[2:], end, *v1_series(SMALL, 2)]))
        resumed, following = by_hand.collect().end, by_hand.collect().end
    assert (resumed["reason"], resumed["reduced"], following["series"]) == ("end", 8, 2)
    assert by_hand.metric("ringstream_frames_rejected_total", reason="stale" if ended else "duplicate") == 6


def test_the_end_of_a_burst_needs_no_further_traffic(by_hand, listener):
    with listener.accept()[0] as connection:
        connection.sendall(handshake(b"PUSH"))
        eventually(lambda: by_hand.metric("ringstream_source_links_connected") == 1)
        # More than a link takes in one go, and little enough for one read.
        connection.sendall(framed([[b"x"]] * 300 + v1_series(SMALL[:1])))
        assert counts(by_hand.collect().end) == {"reduced": 1}


def test_a_message_of_too_many_parts_costs_no_other(program):
    start, *rest = v1_series(SMALL)
    with Relay(program) as relay, Service(program, "--no-radial", "--statistics", source=relay.copy) as service:
        with reader(relay.context, relay.writer):
            relay.send(start, [bytes(5000)] * 5000, *rest)
            assert counts(service.collect().end) == {"reduced": 3}
        assert service.metric("ringstream_messages_ignored_total", reason="too_large") == 1
        assert "over 1024 parts" in service.log()


@pytest.mark.parametrize("receiver", ["direct", "libzmq"])
def test_a_source_that_is_not_there_is_named_once(program, receiver):
    source = f"tcp://127.0.0.1:{unused_ports(1)[0]}"
    with Service(program, "--no-radial", "--statistics", "--receiver", receiver, source=source) as service:
        eventually(lambda: f"link 0 cannot reach {source}" in service.log())
        time.sleep(0.5)
        service.detector.bind(source)
        assert counts(service.reduce(v1_series(SMALL)).end) == {"reduced": 3}
        assert service.log().count("cannot reach") == 1


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (handshake(b"PUSH") + b"\1\0" * (1025 + 2**20), "a message of over 1073741824 bytes"),
        (handshake(b"PUSH") + b"\1\2ab\2" + struct.pack(">Q", 2**30 - 1), "a message of over 1073741824 bytes"),
        (handshake(b"PUSH") + b"\6" + struct.pack(">Q", 2**40), "a command of 1099511627776 bytes"),
        (handshake(b"REP"), "expected a ZeroMQ PUSH socket, but it is a REP socket"),
        (GREETING.replace(b"NULL\0", b"CURVE"), "asks for a security mechanism"),
        (SIGNATURE + bytes([1, zmq.REP]), "it is a REP socket"),
        (b"HTTP/1.1 400 Bad Request\r\n", "it does not speak ZeroMQ's protocol"),
        (b"\1\0\xff" + struct.pack(">QB", 2**63, 0), "a message of over 1073741824 bytes"),
    ],
    ids=[
        "parts without end",
        "parts too long together",
        "long command",
        "other socket",
        "encrypted",
        "old other socket",
        "web server",
        "old and too long",
    ],
)
def test_a_sender_beyond_the_limits_is_refused_at_once(by_hand, listener, sent, cause):
    with listener.accept()[0] as first:
        first.sendall(sent)
        read_until_closed(first)
    assert cause in by_hand.log()
    with listener.accept()[0] as second:
        second.sendall(handshake(b"PUSH") + framed(v2_series(SMALL)))
        assert by_hand.collect().end["complete"]
