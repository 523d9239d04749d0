"""What the relay's writer does not get: the rest of a series that it has left, and what waits at a shutdown."""

import os
import re
import resource
import signal
import subprocess
import time

import pytest

from tests.support.data import poisson_frames
from tests.support.ports import unused_ports
from tests.support.relay import Relay, pass_through, reader, take
from tests.support.service import PATIENCE, Service
from tests.support.serving import eventually
from tests.support.simulator import simulate
from tests.support.streams import v1_series, v2_series

FRAMES = poisson_frames(4, (16, 24))
SEVENTH, EIGHTH = v1_series(FRAMES, 7), v1_series(FRAMES, 8)


def at_home(folder):
    return {name: value for name, value in os.environ.items() if name != "XDG_STATE_HOME"} | {"HOME": str(folder)}


def writer_takes_and_leaves(relay, messages):
    with reader(relay.context, relay.writer) as writer:
        pass_through(relay, writer, messages)
        relay.reaches("buffer_messages", 0)
    relay.reaches("writer_connections", 0)


def send_and_wait(relay, messages):
    received = relay.value("received_messages_total")
    relay.send(*messages)
    relay.reaches("received_messages_total", received + len(messages))


def new_writer(relay):
    writer = reader(relay.context, relay.writer)
    relay.reaches("writer_connections", 1)
    return writer


def replayed(program, recording, count):
    return simulate(program, count, recording, "--rate", "max")[0]


def test_without_a_flag_what_waits_at_a_shutdown_is_saved(program, tmp_path):
    with Relay(program, "--drain-timeout", 0, environment=at_home(tmp_path)) as relay:
        send_and_wait(relay, SEVENTH)
        assert relay.stop() == 1
        [saved] = tmp_path.glob(".local/state/ringstream/rescue/*")
        assert f"they are saved in {saved}" in relay.log()
    assert replayed(program, saved, len(SEVENTH)) == SEVENTH


def test_a_second_signal_ends_the_wait_for_the_writer_and_loses_nothing(program, tmp_path):
    with Relay(program, "--drain-timeout", 3600, "--rescue", tmp_path) as relay:
        send_and_wait(relay, SEVENTH)
        relay.process.send_signal(signal.SIGINT)
        eventually(lambda: "stopping" in relay.log())
        # Within half a second, signals count as one.
        while relay.process.poll() is None and "not waited for" not in relay.log():
            relay.process.send_signal(signal.SIGINT)
            time.sleep(0.1)
        assert relay.process.wait(PATIENCE) == 1
    [saved] = tmp_path.iterdir()
    assert replayed(program, saved, len(SEVENTH)) == SEVENTH


@pytest.mark.parametrize("receiver", ["direct", "libzmq"])
def test_a_service_on_the_writer_s_port_gets_nothing(program, receiver):
    with Relay(program) as relay, Service(program, "--receiver", receiver, source=relay.writer) as service:
        send_and_wait(relay, SEVENTH)
        eventually(lambda: "connect to its copy" in service.log() or "connect it to the copy" in relay.log())
        assert take(new_writer(relay), len(SEVENTH)) == SEVENTH


@pytest.mark.parametrize(
    ("make", "before_it_connects", "afterwards"),
    [
        pytest.param(v1_series, slice(2, 6), slice(0), id="ended before"),
        pytest.param(v2_series, slice(2, 5), slice(5, 6), id="ended after"),
        pytest.param(v1_series, slice(2, 5), slice(0), id="never ended"),
    ],
)
def test_writer_that_connects_for_the_next_series_gets_only_that(
    program, tmp_path, make, before_it_connects, afterwards
):
    seventh, eighth = make(FRAMES, 7), make(FRAMES, 8)
    rest = seventh[before_it_connects] + seventh[afterwards]
    with Relay(program, environment=at_home(tmp_path)) as relay:
        writer_takes_and_leaves(relay, seventh[:2])
        send_and_wait(relay, seventh[before_it_connects])
        writer = new_writer(relay)
        relay.send(*seventh[afterwards], *eighth)
        assert take(writer, len(eighth)) == eighth
        relay.reaches("rescue_files_total", 1)
        assert relay.value("withheld_messages_total") == len(rest)
        assert relay.value("rescue_waiting_bytes") == 0
        assert "undelivered: series 7: frames 1 to 3" in relay.log()
    [saved] = tmp_path.rglob("*.rsr")
    assert replayed(program, saved, len(rest)) == rest


def test_an_end_alone_neither_reaches_the_next_writer_nor_makes_a_file(program, tmp_path):
    with Relay(program, "--rescue", tmp_path) as relay:
        writer_takes_and_leaves(relay, SEVENTH[:-1])
        send_and_wait(relay, [SEVENTH[-1], *EIGHTH])
        assert take(new_writer(relay), len(EIGHTH)) == EIGHTH
        assert relay.stop() == 0
    assert list(tmp_path.iterdir()) == []


def test_rest_that_no_disk_takes_is_kept_until_one_does(program, tmp_path):
    folder = tmp_path / "rescue"
    with Relay(program, "--rescue", folder) as relay:
        folder.rmdir()
        folder.touch()
        writer_takes_and_leaves(relay, SEVENTH[:2])
        send_and_wait(relay, SEVENTH[2:])
        eventually(lambda: "stay in memory" in relay.log())
        assert relay.value("rescue_waiting_bytes") > 0
        pass_through(relay, new_writer(relay), EIGHTH)
        folder.unlink()
        assert relay.stop() == 0
    [saved] = folder.iterdir()
    assert replayed(program, saved, 4) == SEVENTH[2:]


@pytest.mark.measures_memory
def test_buffers_fit_the_memory_that_the_process_may_use(program):
    limit = 2 << 30

    def limited():
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    wiring = ["--source", "tcp://127.0.0.1:*", "--source-bind", "--http", "127.0.0.1:0"]
    wiring += ["--writer", "tcp://127.0.0.1:*", "--copy", "tcp://127.0.0.1:*"]
    command = [program, "relay", *wiring, "--buffer-size", "2GiB"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, preexec_fn=limited)
    assert done.returncode == 2
    # The default buffers of the copy are a sixteenth and an eighth.
    assert re.search(r"add up to (\d+) MiB, but .* only (\d+) MiB", done.stderr).groups() == ("2432", "2048")

    # This would fit with one link.
    source = f"tcp://127.0.0.1:{unused_ports(1)[0]}"
    command = [program, "relay", "--source", source, *wiring[3:], "--buffer-size", "1536MiB", "--links", "2"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, preexec_fn=limited)
    assert (done.returncode, "add up to 2304 MiB with the quarter" in done.stderr) == (2, True), done.stderr
