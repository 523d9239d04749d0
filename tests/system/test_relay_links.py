"""`ringstream relay` with several links to the detector, which let messages overtake each other."""

import contextlib
import socket
import subprocess

import pytest
import zmq

from tests.support.data import poisson_frames
from tests.support.relay import Relay, reader, stalled_reader, take
from tests.support.service import PATIENCE
from tests.support.serving import eventually
from tests.support.simulator import simulate
from tests.support.streams import jungfraujoch_series, maxiv_series, v1_series, v2_series
from tests.support.zmtp import framed, handshake
from tests.system.test_relay import bulky_series

FRAMES = poisson_frames(9, (12, 16))
# Two series, of which the second says how long it is.
DIALECTS = {
    "v1": lambda: v1_series(FRAMES) + v1_series(FRAMES, 2, {"nimages": 3, "ntrigger": 3}),
    "v2": lambda: v2_series(FRAMES, number_of_images=20) + v2_series(FRAMES, 2),
    "maxiv": lambda: maxiv_series(FRAMES) + maxiv_series(FRAMES, len(FRAMES) + 2),
    "jungfraujoch": lambda: (
        jungfraujoch_series(FRAMES.astype("int32")) + jungfraujoch_series(FRAMES.astype("int32"), 2)
    ),
}


@contextlib.contextmanager
def relay_on_links(program, links, *flags):
    """Yields the relay and the detector's end of each link, for the test to deal as it likes."""
    with contextlib.ExitStack() as stack:
        detector = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        detector.settimeout(PATIENCE)
        source = f"tcp://127.0.0.1:{detector.getsockname()[1]}"
        relay = stack.enter_context(Relay(program, "--links", links, *flags, source=source))
        ends = [stack.enter_context(detector.accept()[0]) for _ in range(links)]
        for end in ends:
            end.sendall(handshake(b"PUSH"))
        relay.reaches("source_connected", 1)
        yield relay, ends


@pytest.mark.parametrize("dialect", DIALECTS)
def test_one_writer_gets_the_detectors_order_although_a_link_is_late(program, dialect):
    sent = DIALECTS[dialect]()
    # No wait may run out: the labels and the other links show every message's place.
    with relay_on_links(program, 4, "--reorder-wait", 60) as (relay, ends):
        writer, copy = reader(relay.context, relay.writer), reader(relay.context, relay.copy)
        for link in (3, 1, 2):
            ends[link].sendall(framed(sent[link::4]))
        eventually(lambda: relay.value("reordering_messages") == len(sent) - len(sent[::4]))
        assert relay.value("received_messages_total") == 0
        ends[0].sendall(framed(sent[::4]))
        eventually(lambda: relay.value("received_messages_total") == len(sent))
        assert take(writer, len(sent)) == take(copy, len(sent)) == sent
        assert relay.value("late_messages_total") == 0


def test_image_that_comes_after_the_wait_is_passed_on_and_reported(program):
    *sent, last, end = v1_series(FRAMES[:2])
    with relay_on_links(program, 2, "--reorder-wait", 0.05) as (relay, ends):
        writer = reader(relay.context, relay.writer)
        ends[0].sendall(framed([*sent, end]))
        assert take(writer, 3) == [*sent, end]
        ends[1].sendall(framed([last]))
        assert writer.recv_multipart() == last
        assert relay.value("late_messages_total") == 1
        assert "gets an image after its series' end" in relay.log()
        ends[1].close()
        relay.reaches("source_links_connected", 1)
        assert relay.request("GET", "/readyz?require=source")[0] == 503


def test_sigterm_saves_what_waits_for_a_dead_link_in_order(program, tmp_path):
    sent = v2_series(FRAMES)
    with relay_on_links(program, 3, "--reorder-wait", 60, "--drain-timeout", 0, "--rescue", tmp_path) as (relay, ends):
        for link in (0, 1):
            ends[link].sendall(framed(sent[link::3]))
        arrived = [message for place, message in enumerate(sent) if place % 3 != 2]
        relay.reaches("reordering_messages", len(arrived))
        assert relay.stop() == 1
    [saved] = tmp_path.iterdir()
    assert simulate(program, len(arrived), saved, "--rate", "max")[0] == arrived


@pytest.mark.parametrize("receiver", ["direct", "libzmq"])
def test_four_links_that_are_held_back_lose_nothing_and_keep_the_order(program, receiver):
    sent = bulky_series(200, 100_000)
    with Relay(program, "--links", 4, "--buffer-size", "2MB", "--receiver", receiver) as relay:
        writer = stalled_reader(relay.context, relay.writer)
        relay.reaches("source_connected", 1)
        relay.send(*sent)
        relay.reaches("pushing_back", 1)
        relay.process.terminate()
        assert take(writer, len(sent)) == sent
        assert relay.process.wait(PATIENCE) == 0


def test_writers_links_make_up_for_one_that_stalls_and_then_dies(program):
    sent = bulky_series(150, 100_000)
    with Relay(program, "--links", 2, "--writer-links", 3) as relay:
        doomed = stalled_reader(relay.context, relay.writer)
        got = {reader(relay.context, relay.writer): [] for _ in range(2)}
        poller = zmq.Poller()
        for link in got:
            poller.register(link, zmq.POLLIN)

        def read_until(done):
            def read_and_ask():
                while ready := poller.poll(10):
                    got[ready[0][0]].append(sent.index(ready[0][0].recv_multipart()))
                return done(sum(map(len, got.values())))

            eventually(read_and_ask)

        relay.reaches("writer_connections", 3)
        relay.reaches("source_connected", 1)
        relay.send(*sent[:-1])
        read_until(lambda count: count > len(sent) // 2 and relay.value("received_messages_total") == len(sent) - 1)
        first, second = got.values()
        assert first and second and first == sorted(first) and second == sorted(second)
        doomed.close()
        relay.reaches("buffer_messages", 0)
        assert relay.value("writer_resent_messages_total") > 0
        assert relay.value("withheld_messages_total") == 0
        # No more is lost than the link itself held.
        read_until(lambda count: count >= len(sent) - 1 - 5)
        assert len(set(first + second)) == len(first + second)


def test_several_links_need_a_source_that_deals(program):
    command = [program, "relay", "--source", "tcp://127.0.0.1:*", "--source-bind", "--links", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, "--links" in done.stderr) == (2, True), done.stderr
