"""The kinds of socket that `serve`, `relay` and `record` read from."""

import re
import socket
import struct
import subprocess

import pytest
import zmq

from tests.support.data import poisson_frames, write_poni
from tests.support.relay import Relay, patient_socket, reader, take
from tests.support.service import PATIENCE, Service, unused_ports
from tests.support.serving import counts, eventually
from tests.support.simulator import read_recording, running
from tests.support.streams import v1_series
from tests.support.zmtp import handshake, read_until_closed

SHAPE = (61, 83)
SERIES = v1_series(poisson_frames(5, SHAPE))


class Sender:
    def __init__(self, context, publishes, connects):
        self.endpoint = f"tcp://127.0.0.1:{unused_ports(1)[0]}"
        self.flags = ["--source-socket", "sub" if publishes else "pull", *["--source-bind"] * connects]
        self.socket = patient_socket(context, zmq.XPUB if publishes else zmq.PUSH)
        (self.socket.connect if connects else self.socket.bind)(self.endpoint)

    def send(self, messages):
        if self.socket.type == zmq.XPUB:
            assert self.socket.recv() == b"\1", "a subscription to everything"
        for message in messages:
            self.socket.send_multipart(message)


@pytest.fixture(params=[(True, False), (False, True), (True, True)], ids=["sub", "bound pull", "bound sub"])
def sender(request):
    with zmq.Context() as context:
        made = Sender(context, *request.param)
        with made.socket:
            yield made


def test_service_reads_it(program, sender, tmp_path):
    poni = write_poni(tmp_path / "calib.poni", SHAPE)
    with Service(program, "--poni", poni, *sender.flags, source=sender.endpoint) as service:
        sender.send(SERIES)
        assert counts(service.collect().end) == {"reduced": 5}
        eventually(lambda: service.metric("ringstream_source_links_connected") == 1)
        sender.socket.close()
        eventually(lambda: service.metric("ringstream_source_links_connected") == 0)
        assert service.metric("ringstream_messages_ignored_total") == 0


def test_relay_reads_it(program, sender):
    with Relay(program, *sender.flags, source=sender.endpoint) as relay:
        sender.send(SERIES)
        assert take(reader(relay.context, relay.writer), len(SERIES)) == SERIES


def test_recorder_reads_it(program, sender, tmp_path):
    flags = ["--source", sender.endpoint, *sender.flags, "--series", 1]
    with running(program, "record", *flags, "-o", tmp_path / "a.rsr") as process:
        sender.send(SERIES)
        assert process.wait(PATIENCE) == 0
    assert read_recording(tmp_path / "a.rsr")[1] == SERIES


def test_bound_source_stays_connected_while_any_sender_is(program):
    with Relay(program, "--source-bind", source="tcp://127.0.0.1:*") as relay:
        senders = [patient_socket(relay.context, zmq.PUSH) for _ in range(2)]
        for sender in senders:
            sender.connect(relay.source)
        eventually(lambda: relay.log().count("has a sender") == 2)
        senders[0].close()
        eventually(lambda: "lost a sender" in relay.log())
        assert relay.value("source_connected") == 1
        senders[1].close()
        relay.reaches("source_connected", 0)


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--source-bind"], 1, "cannot bind the source .* the port is in use"),
        (["--source-bind", "--links", "2"], 2, "--links.* 1 with a source that is bound"),
        (["--source-socket", "sub", "--links", "2"], 2, "--links"),
        (["--source-socket", "req"], 2, "pull"),
        (["--source", "tcp://*:{port}"], 2, "expected tcp://HOST:PORT"),
    ],
)
def test_unusable_source_is_refused(program, flags, status, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wiring = ["--source", "tcp://127.0.0.1:{port}", "--publish", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
        words = [word.format(port=taken.getsockname()[1]) for word in wiring + flags]
        command = [program, "serve", *words, "--device", "cpu"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status
    assert re.search(cause, done.stderr), done.stderr


def test_recorder_refuses_an_oversized_part_reconnects_and_reports_the_gap(program, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as broken, zmq.Context() as context:
        source = f"tcp://127.0.0.1:{broken.getsockname()[1]}"
        broken.settimeout(PATIENCE)
        with running(program, "record", "--source", source, "--series", 1, "-o", tmp_path / "a.rsr") as process:
            with broken.accept()[0] as connection:
                broken.close()
                connection.sendall(handshake(b"PUSH"))
                assert any("is connected" in line for line in process.stderr)
                connection.sendall(b"\2" + struct.pack(">Q", 2**30 + 1))
                read_until_closed(connection)
            with patient_socket(context, zmq.PUSH) as detector:
                detector.bind(source)
                for message in SERIES:
                    detector.send_multipart(message)
                assert "the recording has gaps: 1 messages were refused" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert read_recording(tmp_path / "a.rsr")[1] == SERIES
