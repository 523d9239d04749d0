"""The kinds of socket that `serve`, `relay` and `record` read from."""

import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest
import zmq

from tests.support.data import poisson_frames, write_poni
from tests.support.ports import unused_ports
from tests.support.process import overridden, preloading
from tests.support.relay import Relay, patient_socket, reader, take
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually
from tests.support.simulator import read_recording, running
from tests.support.streams import v1_series
from tests.support.zmtp import framed, handshake, port_of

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
        (["--source", "ipc://" + "x" * 108], 2, "expected a path of at most 107 bytes"),
        (["--source", "ipc:///dev/null/s", "--source-bind"], 2, "a folder that can be written to"),
    ],
)
def test_unusable_source_is_refused(program, flags, status, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wiring = ["--source", "tcp://127.0.0.1:{port}", "--publish", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
        words = [word.format(port=taken.getsockname()[1]) for word in overridden(wiring, flags)]
        command = [program, "serve", *words, "--device", "cpu"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status
    assert re.search(cause, done.stderr), done.stderr


@pytest.mark.parametrize("receiver", ["direct", "libzmq"])
@pytest.mark.parametrize("address", ["tcp://lo:*", "ipc://*", "ipc://{folder}/s", "ipc://@{folder}"])
def test_source_may_be_bound_to(program, tmp_path_factory, address, receiver):
    source = address.format(folder=tmp_path_factory.mktemp("ipc"))
    # The second finds what the first has left behind.
    for _ in range(2):
        environment = os.environ | {"TMPDIR": str(tmp_path_factory.getbasetemp())}
        with Relay(program, "--source-bind", "--receiver", receiver, source=source, environment=environment) as relay:
            sender = patient_socket(relay.context, zmq.PUSH)
            sender.connect(relay.source)
            sender.send(b"hello")
            assert reader(relay.context, relay.writer).recv() == b"hello"


@pytest.mark.parametrize("address", ["ipc://{folder}/s", "ipc://@{folder}"])
def test_local_source_is_waited_for_and_found_again(program, tmp_path_factory, address):
    source = address.format(folder=tmp_path_factory.mktemp("ipc"))
    with Relay(program, source=source) as relay:
        writer = reader(relay.context, relay.writer)
        for text in (b"first", b"second"):
            with patient_socket(relay.context, zmq.PUSH) as detector:
                detector.bind(source)
                detector.send(text)
                assert writer.recv() == text
            relay.reaches("source_connected", 0)


def test_path_that_is_in_use_is_not_taken_over(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ipc")
    (folder / "notes").write_text("kept")
    with socket.create_server(str(folder / "s"), family=socket.AF_UNIX):
        for name in ("s", "notes"):
            command = [program, "record", "--source", f"ipc://{folder / name}", "--source-bind", "-o", folder / "a.rsr"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
            assert (done.returncode, "the path is in use" in done.stderr) == (1, True)
    assert (folder / "notes").read_text() == "kept"


@pytest.mark.parametrize(("local", "seen"), [("127.0.0.2:0", "127.0.0.2"), ("lo:0", "127.0.0.1")])
def test_source_may_name_the_address_to_connect_from(program, local, seen):
    with socket.create_server(("127.0.0.1", 0)) as detector:
        detector.settimeout(PATIENCE)
        with Relay(program, source=f"tcp://{local};127.0.0.1:{detector.getsockname()[1]}"):
            connection, (address, _) = detector.accept()
            connection.close()
    assert address == seen


@pytest.mark.parametrize("address", ["lo:0;[::1]", "[localhost]", "[127.0.0.1]", "[::1%lo]", "bound [lo]"])
def test_ipv6_addresses_mean_what_they_do_in_libzmq(program, address):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 loopback")
    port = unused_ports(1)[0]
    binds = address.startswith("bound")
    with Relay(program, *["--source-bind"] * binds, source=f"tcp://{address.split()[-1]}:{port}") as relay:
        relay.detector.ipv6 = True
        if binds:
            relay.detector.connect(f"tcp://[::1]:{port}")
        else:
            for host in ("127.0.0.1", "[::1]"):
                relay.detector.bind(f"tcp://{host}:{port}")
        relay.reaches("source_connected", 1)


def test_name_server_that_hangs_holds_up_neither_a_stop_nor_a_later_connection(program, tmp_path):
    stall = tmp_path / "stall"
    stall.touch()
    environment = preloading("mock_names.c", tmp_path) | {"NAMES_STALL": str(stall)}
    port = unused_ports(1)[0]
    with Relay(program, source=f"tcp://detector.invalid:{port}", environment=environment) as relay:
        assert relay.stop() == 0
    with Relay(program, source=f"tcp://detector.invalid:{port}", environment=environment) as relay:
        relay.detector.bind(f"tcp://127.0.0.1:{port}")
        stall.unlink()
        relay.reaches("source_connected", 1)


def test_bound_source_takes_its_senders_in_turn(program):
    with Relay(program, "--source-bind", source="tcp://127.0.0.1:*") as relay, contextlib.ExitStack() as stack:
        senders = [stack.enter_context(socket.create_connection(("127.0.0.1", port_of(relay.source)))) for _ in "ab"]
        for sender in senders:
            sender.sendall(handshake(b"PUSH"))
        eventually(lambda: relay.log().count("has a sender") == 2)
        relay.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, relay.process.pid, os.WSTOPPED)
        for sender, text in zip(senders, (b"a", b"b"), strict=True):
            sender.sendall(framed([[text]] * 100))
        relay.process.send_signal(signal.SIGCONT)
        taken = take(reader(relay.context, relay.writer), 200)
        assert 49 <= taken[:100].count([b"a"]) <= 51
