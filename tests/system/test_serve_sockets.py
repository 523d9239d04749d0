"""The service's two ZeroMQ sockets, with peers that are slow, unusual or broken."""

import socket
import struct
import subprocess

import pytest
import zmq

from tests.support.data import poisson_frames
from tests.support.relay import stalled_subscriber
from tests.support.service import PATIENCE, Service, decode
from tests.support.serving import counts, eventually, new_series
from tests.support.simulator import running
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_series, v1_start
from tests.support.zmtp import GREETING, handshake, port_of, read_until_closed

SHAPE = (61, 83)
FRAMES = poisson_frames(10, SHAPE)
CHUNK = filtered_chunk(FRAMES[0])


def images(numbers):
    return [v1_image(FRAMES[0], number, blob=CHUNK) for number in numbers]


@pytest.fixture(scope="module")
def service(program, poni):
    with Service(program, "--poni", poni, "--bins", 50) as started:
        yield started


def test_stalled_subscriber_costs_only_itself(program, poni):
    with Service(program, "--poni", poni, "--cake", "200x180", "--subscriber-buffer-size", "8MB") as service:
        stalled = stalled_subscriber(service)
        for number in range(30):
            assert len(service.reduce(v1_series(FRAMES, number))["cake"]["frame"]) == 10
        assert 0 < service.metric("ringstream_subscriber_backlog_bytes") < 8e6

        last_seen = 0
        while (message := decode(stalled.recv_multipart()))["topic"] != "status/" or message["reduced"] < 300:
            last_seen = message["seq"] if message["topic"] == "pattern/cake/" else last_seen
        assert 0 < last_seen < message["topics"]["pattern/cake/"] == 300
        service.reduce(v1_series(FRAMES, 30))
        while (message := decode(stalled.recv_multipart()))["topic"] != "pattern/cake/":
            continue
        assert message["seq"] == 301 > last_seen + 1
        stalled.close()


def test_backlog_is_bounded_also_when_the_message_size_was_not_foreseen(program):
    header = {"x_pixel_size": 75e-6, "y_pixel_size": 75e-6, "beam_center_x": 20, "beam_center_y": 30}
    header |= {"detector_distance": 0.05, "wavelength": 0.9}
    with Service(program, "--cake", "400x180", "--subscriber-buffer-size", "5MB", "--live-rate", 0.01) as service:
        stalled = stalled_subscriber(service)
        service.send(v1_start(1, header))
        for first in range(0, 120, 10):
            service.send(*images(range(first, first + 10)))
            seen = [service.wait_for("pattern/cake/")["frame"].tolist() for _ in range(10)]
            assert seen == [[number] for number in range(first, first + 10)]
        assert 4e6 < service.metric("ringstream_subscriber_backlog_bytes") <= 5e6
        assert "the subscriber at 127.0.0.1 is" in service.log()
        stalled.close(linger=0)
        eventually(lambda: service.metric("ringstream_subscriber_backlog_bytes") < 1e4)
        assert counts(service.reduce([v1_end()]).end) == {"reduced": 120}


def topics_until_status_after(subscriber, series):
    topics = set()
    while True:
        message = decode(subscriber.recv_multipart())
        if message["topic"] != "status/":
            topics.add(message["topic"])
        elif message["last_end"] and message["last_end"]["series"] == series:
            return topics


def test_only_subscribed_topics_are_sent(service):
    # Unlike SUB, XSUB hides nothing that reaches it.
    with service.context.socket(zmq.XSUB) as subscriber:
        subscriber.rcvtimeo = PATIENCE * 1000
        subscriber.connect(service.publish)
        for request in (b"\1pattern/", b"\1series/end/", b"\1live/", b"\0live/", b"\1status/"):
            subscriber.send(request)
        assert decode(subscriber.recv_multipart())["topic"] == "status/"
        end = service.reduce(v1_series(FRAMES, new_series())).end
        assert counts(end) == {"reduced": 10}
        assert topics_until_status_after(subscriber, end["series"]) == {"pattern/radial/", "series/end/"}


def test_heartbeats_are_answered_and_bytes_may_come_one_by_one(service):
    with socket.create_connection(("127.0.0.1", port_of(service.publish)), PATIENCE) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in handshake(b"SUB") + b"\4\11\4PING\0\0hi":
            connection.send(bytes([byte]))
        expected = handshake(b"PUB")[len(GREETING) :] + b"\4\7\4PONGhi"
        with connection.makefile("rb") as answer:
            assert answer.read(len(GREETING) + len(expected))[len(GREETING) :] == expected


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", "does not speak the protocol"),
        (handshake(b"PULL"), "it is a PULL socket; expected SUB"),
        (GREETING + b"\4\7\5READY\77", "ends early"),
        (handshake(b"SUB") + b"\2" + b"\xff" * 8, "expected a topic"),
    ],
    ids=["browser", "other socket", "cut off", "endless topic"],
)
def test_peer_that_is_no_subscriber_is_turned_away(service, sent, cause):
    with socket.create_connection(("127.0.0.1", port_of(service.publish))) as connection:
        connection.sendall(sent)
        read_until_closed(connection)
    assert cause in service.log()
    assert counts(service.reduce(v1_series(FRAMES, new_series())).end) == {"reduced": 10}


def test_subscribers_may_use_a_unix_socket(program, tmp_path):
    endpoint = f"ipc://{tmp_path}/patterns"
    wiring = ["--source", f"ipc://{tmp_path}/detector", "--publish", endpoint, "--http", "127.0.0.1:0"]
    with (
        subprocess.Popen([program, "serve", *wiring, "--device", "cpu"]) as process,
        zmq.Context() as context,
        context.socket(zmq.SUB) as subscriber,
    ):
        try:
            subscriber.rcvtimeo, subscriber.linger = PATIENCE * 1000, 0
            subscriber.subscribe(b"")
            subscriber.connect(endpoint)
            assert decode(subscriber.recv_multipart())["state"] == "waiting"
        finally:
            process.terminate()


def test_simulator_service_and_watch_meet_over_ipv6(program):
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
            publish = f"tcp://[::1]:{probe.getsockname()[1]}"
    except OSError:
        pytest.skip("no IPv6 loopback")
    sending = ["--bind", "tcp://[::1]:*", "--model", "Eiger2_500K", "--cycle", 1, "--series", 0]
    with running(program, "simulate", *sending) as simulator:
        wiring = ["--source", simulator.stdout.readline().split()[-1], "--publish", publish, "--http", "127.0.0.1:0"]
        with (
            running(program, "serve", *wiring, "--device", "cpu", "--bins", 10),
            running(program, "watch", publish, "--frames", 1) as watcher,
        ):
            assert '"type":"pattern"' in watcher.communicate(timeout=PATIENCE)[0]


@pytest.mark.parametrize("too_large", [True, False], ids=["oversized part", "other socket"])
@pytest.mark.parametrize("receiver", ["direct", "libzmq"])
def test_link_outlives_a_source_that_breaks_the_rules(program, poni, receiver, too_large):
    with Service(program, "--poni", poni, "--receiver", receiver) as service:
        eventually(lambda: service.metric("ringstream_source_links_connected") == 1)
        service.detector.close(linger=0)
        eventually(lambda: service.metric("ringstream_source_links_connected") == 0)
        with socket.create_server(("127.0.0.1", port_of(service.source))) as broken_source:
            broken_source.settimeout(PATIENCE)
            connection = broken_source.accept()[0]
        with connection:
            connection.sendall(handshake(b"PUSH" if too_large else b"PUB"))
            if too_large:
                eventually(lambda: service.metric("ringstream_source_links_connected") == 1)
                connection.sendall(b"\2" + struct.pack(">Q", 2**30 + 1))
            read_until_closed(connection)
        service.detector = service.context.socket(zmq.PUSH)
        service.detector.sndtimeo = PATIENCE * 1000
        service.detector.bind(service.source)
        assert counts(service.reduce(v1_series(FRAMES)).end) == {"reduced": 10}
        assert service.metric("ringstream_messages_ignored_total", reason="too_large") == too_large
