"""The writer's side of `ringstream relay`: everything, in order, whatever the writer does."""

import contextlib
import re
import signal
import socket
import struct
import subprocess
import threading
import time

import numpy as np
import pytest
import zmq

from tests.support.data import poisson_frames
from tests.support.ports import unused_ports
from tests.support.process import peak_resident_bytes, resident_bytes
from tests.support.relay import Relay, patient_socket, reader, stalled_reader, take
from tests.support.service import PATIENCE
from tests.support.serving import eventually
from tests.support.simulator import running, simulate
from tests.support.streams import v1_end, v1_image, v1_series, v1_start, v2_series
from tests.support.zmtp import framed, handshake, port_of, read_until_closed

FRAMES = poisson_frames(3, (61, 83))


def bulky_series(count, size=200_000):
    """The relay reads no pixels, so any bytes will do."""
    random = np.random.default_rng(count)
    return [v1_start(), *(v1_image(FRAMES[0], n, blob=random.bytes(size)) for n in range(count)), v1_end()]


def test_writer_and_copy_get_every_message_byte_for_byte(program):
    random = np.random.default_rng(1)
    odd = [[b""], [b"", b"", b"x"], [b"{"], [b'{"htype": 7}'], [v2_series(FRAMES)[0][0][:-3]], [b"y"] * 5000]
    odd += [[bytes(1) + random.bytes(size - 1)] for size in (255, 256, 8192, 30_000_000)]
    sent = [*v1_series(FRAMES), *odd, *v2_series(FRAMES, 2)]
    with Relay(program) as relay:
        writer, copy = reader(relay.context, relay.writer), reader(relay.context, relay.copy)
        relay.send(*sent)
        assert take(writer, len(sent)) == sent
        assert take(copy, len(sent)) == sent
        relay.reaches("writer_delivered_messages_total", len(sent))
        assert relay.value("unrecognised_messages_total") == len(odd)
        assert relay.value("received_bytes_total") == sum(len(part) for message in sent for part in message)
        assert relay.value("buffer_used_bytes") == 0
        assert relay.stop() == 0
        assert f"the writer got all {len(sent)} messages" in relay.log()
        assert not writer.poll(0)


@pytest.mark.parametrize("cause", ["the writer is too slow", "no writer is connected"])
def test_full_buffer_pushes_back_loudly_and_loses_nothing(program, cause):
    sent = bulky_series(300)
    with Relay(program, "--buffer-size", "3MB", "--copy-buffer-size", "1MB") as relay:
        if "slow" in cause:
            writer = stalled_reader(relay.context, relay.writer)
            eventually(lambda: relay.request("GET", "/readyz?require=writer")[0] == 200)
        relay.send(*sent)
        eventually(lambda: relay.value("pushed_back_seconds_total") > 0.3)
        assert relay.value("pushing_back") == 1
        assert 1.5e6 < relay.value("buffer_used_bytes") < 3.3e6
        assert relay.value("received_messages_total") < 30
        assert re.search(f"{cause}.*PUSHING BACK on the detector", relay.log())
        assert relay.request("GET", "/readyz?require=writer")[0] == 503
        assert relay.request("GET", "/readyz")[0] == relay.request("GET", "/healthz")[0] == 200

        if "slow" not in cause:
            writer = reader(relay.context, relay.writer)
        assert take(writer, len(sent)) == sent
        relay.reaches("pushing_back", 0)


@pytest.mark.measures_memory
def test_memory_stays_within_the_buffers_with_both_peers_stalled(program):
    image = bulky_series(1, 1_000_000)[1]
    with Relay(program, "--buffer-size", "40MB", "--copy-buffer-size", "20MB") as relay:
        writer, service = stalled_reader(relay.context, relay.writer), stalled_reader(relay.context, relay.copy)
        relay.reaches("copy_connections", 1)
        idle = resident_bytes(relay.process)
        for _ in range(300):
            relay.detector.send_multipart(image, copy=False)
        for _ in range(3):
            eventually(lambda: relay.value("buffer_used_bytes") >= 40e6)
            assert take(writer, 100) == [image] * 100
        read_ahead = 34e6
        assert 40e6 < peak_resident_bytes(relay.process) - idle < 40e6 + 20e6 + read_ahead + 10e6
        assert service.recv_multipart() == image


@pytest.mark.measures_memory
def test_buffer_filled_by_small_and_then_by_huge_images_takes_its_size_once(program):
    buffer, huge = 420_000_000, 70_000_000
    with Relay(program, "--buffer-size", f"{buffer + huge}B", "--copy-buffer-size", "1MB") as relay:
        idle = resident_bytes(relay.process)
        writer = stalled_reader(relay.context, relay.writer)
        for size in (1_000_000, huge):
            image = bulky_series(1, size)[1]
            for _ in range(buffer // size):
                relay.detector.send_multipart(image, copy=False)
            eventually(lambda: relay.value("buffer_used_bytes") >= 0.8 * buffer)
            assert all(writer.recv_multipart() == image for _ in range(buffer // size))
        assert peak_resident_bytes(relay.process) - idle < buffer + 2 * huge + 20e6


def test_writer_that_restarts_in_a_running_series_gets_all_that_its_machine_had_not_acknowledged(program):
    sent = bulky_series(100)
    with Relay(program) as relay:
        first = stalled_reader(relay.context, relay.writer)
        relay.send(*sent[:-2])
        assert take(first, 10) == sent[:10]
        relay.reaches("received_messages_total", len(sent) - 2)
        first.close()
        relay.reaches("writer_connections", 0)
        acknowledged = int(relay.value("writer_delivered_messages_total"))
        assert 10 <= acknowledged <= 13, "no more is lost than the writer itself held"
        assert relay.value("writer_resent_messages_total") > 0
        second = reader(relay.context, relay.writer)
        relay.reaches("writer_connections", 1)
        relay.send(*sent[-2:])
        assert take(second, len(sent) - acknowledged) == sent[acknowledged:]


def test_second_reader_takes_nothing_from_the_writer_and_succeeds_it(program):
    sent = v1_series(FRAMES) * 20
    with Relay(program) as relay:
        writer = reader(relay.context, relay.writer)
        relay.reaches("writer_connections", 1)
        second = reader(relay.context, relay.writer)
        relay.reaches("writer_connections", 2)
        relay.send(*sent)
        assert take(writer, len(sent)) == sent
        assert "gets nothing until an earlier one has gone" in relay.log()
        relay.reaches("buffer_messages", 0)
        writer.close()
        relay.reaches("writer_connections", 1)
        relay.send([b"next"])
        assert second.recv_multipart() == [b"next"]


def test_writer_with_several_links_gets_each_message_once(program):
    sent = [[b"%05d" % number + bytes(50_000)] for number in range(200)]
    with Relay(program, "--writer-links", 2) as relay:
        poller = zmq.Poller()
        got = {reader(relay.context, relay.writer): [] for _ in range(2)}
        for link in got:
            poller.register(link, zmq.POLLIN)
        relay.reaches("writer_connections", 2)
        relay.send(*sent)
        while sum(map(len, got.values())) < len(sent):
            ready = poller.poll(PATIENCE * 1000)
            got[ready[0][0]].append(ready[0][0].recv_multipart())
        first, second = got.values()
        assert first and second and first == sorted(first) and sorted(first + second) == sent


def test_heartbeats_are_answered_and_strangers_turned_away(program):
    with Relay(program) as relay:
        address = ("127.0.0.1", port_of(relay.writer))
        with socket.create_connection(address, PATIENCE) as pinging, pinging.makefile("rb") as answer:
            pinging.sendall(handshake(b"PULL"))
            assert handshake(b"PUSH")[66:] in answer.read(answer.read(66)[-1])
            pinging.sendall(b"\4\11\4PING\0\0hi")
            assert answer.read(9) == b"\4\7\4PONGhi"
        relay.reaches("writer_connections", 0)
        relay.send(v1_start())
        for sent, cause in [(b"GET / HTTP/1.0\r\n\r\n", "does not speak"), (handshake(b"SUB"), "expected PULL")]:
            with socket.create_connection(address) as stranger:
                stranger.sendall(sent)
                read_until_closed(stranger)
            assert cause in relay.log()
        with socket.create_connection(address):
            assert reader(relay.context, relay.writer).recv_multipart() == v1_start()


def test_sigterm_waits_for_the_series_and_for_the_writer(program):
    sent = bulky_series(200)
    with Relay(program, "--buffer-size", "3MB", "--drain-timeout", 2 * PATIENCE) as relay:
        writer = stalled_reader(relay.context, relay.writer)
        relay.send(*sent)
        relay.reaches("pushing_back", 1)
        relay.process.send_signal(signal.SIGHUP)
        relay.process.terminate()
        eventually(lambda: relay.request("GET", "/readyz")[0] == 503)
        assert take(writer, len(sent)) == sent
        assert relay.process.wait(PATIENCE) == 0


def test_sigterm_waits_for_a_message_that_is_on_its_way(program):
    start, image, _ = bulky_series(1)
    with socket.create_server(("127.0.0.1", 0)) as slow:
        slow.settimeout(PATIENCE)
        source = f"tcp://127.0.0.1:{slow.getsockname()[1]}"
        with Relay(program, "--drain-timeout", PATIENCE, source=source) as relay, slow.accept()[0] as connection:
            writer = reader(relay.context, relay.writer)
            connection.sendall(handshake(b"PUSH"))
            relay.reaches("source_connected", 1)
            connection.sendall(framed([start]))
            assert writer.recv_multipart() == start
            wire = framed([image])
            for at in range(0, len(wire), 2000):
                connection.sendall(wire[at : at + 2000])
                if at == 0:
                    relay.process.terminate()
                time.sleep(0.02)
            assert writer.recv_multipart() == image
            assert relay.process.wait(PATIENCE) == 0


def test_sigterm_leaves_a_stalled_writer_what_its_machine_has_acknowledged(program):
    sent = bulky_series(5, 1000)
    with Relay(program) as relay:
        writer = stalled_reader(relay.context, relay.writer)
        relay.send(*sent)
        relay.reaches("writer_delivered_messages_total", len(sent))
        assert relay.stop() == 0
        assert "has yet to read the last" in relay.log()
        assert take(writer, len(sent)) == sent


def test_sigterm_names_and_saves_what_the_writer_did_not_take(program, tmp_path):
    second = v2_series(FRAMES, 2)
    sent = [*v1_series(FRAMES), [b"junk"], second[0], second[1], second[3]]
    with Relay(program, "--drain-timeout", 0.2, "--rescue", tmp_path) as relay:
        with reader(relay.context, relay.writer) as writer:
            relay.send(*sent[:2])
            take(writer, 2)
            relay.reaches("writer_delivered_messages_total", 2)
        relay.reaches("writer_connections", 0)
        relay.send(*sent[2:])
        relay.reaches("received_messages_total", len(sent))
        assert relay.stop() == 1
        assert "the writer got 2 of the 9 messages" in relay.log()
        assert re.findall("undelivered: (.*)", relay.log()) == [
            "series 1: frames 1 to 2, the end",
            "no series: 1 unrecognised",
            "series 2: the start, frame 0, frame 2",
        ]
    rest, waiting = sorted(tmp_path.iterdir())
    assert simulate(program, 3, rest, "--rate", "max")[0] == sent[2:5]
    assert simulate(program, 4, waiting, "--rate", "max")[0] == sent[5:]


def test_sigterm_in_an_endless_stream_says_that_it_cut_the_source_off(program):
    def flood(connection):
        # Messages so small that what the kernel holds of them outlasts a pause of this thread.
        messages = framed([[b"x"]]) * 1_000_000
        with connection, contextlib.suppress(ConnectionError):
            connection.sendall(handshake(b"PUSH"))
            while True:
                connection.sendall(messages)

    with socket.create_server(("127.0.0.1", 0)) as detector:
        detector.settimeout(PATIENCE)
        source = f"tcp://127.0.0.1:{detector.getsockname()[1]}"
        with Relay(program, "--drain-timeout", 0, "--buffer-size", "1MB", source=source) as relay:
            sender = threading.Thread(target=flood, args=[detector.accept()[0]])
            sender.start()
            relay.reaches("pushing_back", 1)
            assert relay.stop() == 1
            assert "the source was still sending" in relay.log()
            assert "they are saved in" in relay.log()
    sender.join()


def claim_too_much(connection):
    connection.sendall(b"\2" + struct.pack(">Q", 2**30 + 1))
    read_until_closed(connection)


def never_end(connection):
    """It slows down beyond the limit, so as not to outrun a loaded machine by much."""
    part = b"\3" + struct.pack(">Q", 2**24) + bytes(2**24)
    with contextlib.suppress(ConnectionError):
        for sent in range(128):
            time.sleep(0.5 if sent == 0 or sent > 64 else 0)
            connection.sendall(part)
        pytest.fail("the relay took 2 GiB of one message")


@pytest.mark.parametrize("misbehave", [claim_too_much, never_end])
def test_oversized_message_is_counted_and_libzmq_reconnects(program, misbehave):
    with socket.create_server(("127.0.0.1", 0)) as broken:
        source = f"tcp://127.0.0.1:{broken.getsockname()[1]}"
        broken.settimeout(PATIENCE)
        with Relay(program, "--receiver", "libzmq", source=source) as relay:
            with broken.accept()[0] as connection:
                broken.close()
                connection.sendall(handshake(b"PUSH"))
                relay.reaches("source_connected", 1)
                misbehave(connection)
            relay.reaches("source_errors_total", 1)
            assert relay.request("GET", "/readyz?require=source")[0] == 503
            relay.detector.bind(source)
            relay.send(v1_start())
            assert reader(relay.context, relay.writer).recv_multipart() == v1_start()


def test_settings_may_come_from_a_file(program, tmp_path):
    source, writer = (f"tcp://localhost:{port}" for port in unused_ports(2))
    settings = f'source = "{source}"\nsource_bind = true\nwriter = "{writer}"\ncopy = "tcp://127.0.0.1:*"\n'
    (tmp_path / "relay.toml").write_text(settings + 'http = "127.0.0.1:0"\nbuffer_size = "1MB"\nrescue = "."\n')
    with (
        running(program, "relay", "--config", tmp_path / "relay.toml"),
        zmq.Context() as context,
        patient_socket(context, zmq.PUSH) as detector,
        reader(context, writer) as pull,
    ):
        detector.connect(source)
        detector.send(b"hello")
        assert pull.recv() == b"hello"


@pytest.mark.parametrize(
    ("flag", "value", "status", "cause"),
    [
        ("--source", "eiger", 2, "--source"),
        ("--writer", "tcp://127.0.0.1:99999", 2, "--writer"),
        ("--copy", "ipc://copy", 2, "expected tcp://ADDRESS:PORT"),
        ("--buffer-size", "12", 2, "a size with its unit"),
        ("--rescue", "/dev/null", 2, "a folder"),
        ("--spill", "/dev/null", 2, "a folder"),
        ("--writer", "tcp://{taken}", 1, "for the writer: the port is in use"),
        ("--copy", "tcp://{taken}", 1, "for the service: the port is in use"),
        ("--http", "{taken}", 1, "in use"),
    ],
)
def test_relay_that_cannot_start_says_why_and_never_touches_the_detector(program, flag, value, status, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.create_server(("127.0.0.1", 0)) as detector:
        flags = {"--source": f"tcp://127.0.0.1:{detector.getsockname()[1]}", "--http": "127.0.0.1:0"}
        flags |= {"--writer": "tcp://127.0.0.1:*", "--copy": "tcp://127.0.0.1:*"}
        flags[flag] = value.format(taken=f"127.0.0.1:{taken.getsockname()[1]}")
        words = [word for pair in flags.items() for word in pair]
        done = subprocess.run([program, "relay", *words], capture_output=True, text=True, timeout=PATIENCE)
        assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
        detector.setblocking(False)
        with pytest.raises(BlockingIOError):
            detector.accept()
