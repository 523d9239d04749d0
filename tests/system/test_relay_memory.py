"""The copy in shared memory. `test_relay_copy.py` has the service that stalls or is killed."""

import mmap
import os
import re
import signal
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.support.relay import Relay, lossless_endpoint, pass_through, reader, take, take_series
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually
from tests.support.streams import maxiv_series, v1_series, v2_array, v2_series
from tests.support.zmtp import framed, handshake, port_of
from tests.system.test_relay_copy import service_behind

SHAPE = (128, 128)
# Too noisy to be packed below the size from which a part is shared.
FRAMES = np.random.default_rng(1).integers(1 << 20, size=(6, *SHAPE), dtype=np.uint32)


def has_shared_memory(process):
    """Such a file has no name that could be left behind."""
    return "/memfd:ringstream-copy" in Path(f"/proc/{process.pid}/maps").read_text()


def test_patterns_are_the_same_as_through_tcp_and_outlast_the_relay(program, poni):
    raw = [{"threshold_1": v2_array(frame, None)} for frame in FRAMES]
    streams = [v1_series(FRAMES, 7), v2_series(raw, 8), maxiv_series(FRAMES)]
    with (
        Relay(program, "--copy-buffer-size", "4MiB") as first,
        service_behind(first, program, poni, "--links", 2) as service,
    ):
        results = reader(service.context, lossless_endpoint(service))

        def reduced_behind(relay, shared_links):
            writer = reader(relay.context, relay.writer)
            relay.reaches("copy_connections", 2)
            relay.reaches("copy_shared_links", shared_links)
            patterns = []
            for sent in streams:
                pass_through(relay, writer, sent)
                series = take_series(results)
                assert counts(series.end) == {"reduced": len(FRAMES)}
                patterns.append(series["radial"]["intensity"].tobytes())
            # The service keeps the newest series' frames for calibrating, and no others.
            eventually(lambda: relay.value("shared_used_bytes") < FRAMES.nbytes)
            assert relay.value("copy_shared_messages_total") == (3 * len(FRAMES) if shared_links else 0)
            return patterns

        expected = reduced_behind(first, 2)
        assert has_shared_memory(service.process)
        first.stop(signal.SIGKILL)
        streams[:2] = v1_series(FRAMES, 9), v2_series(raw, 10)
        with Relay(program, "--copy", first.copy, "--copy-through", "tcp") as second:
            assert reduced_behind(second, 0) == expected
        eventually(lambda: not has_shared_memory(service.process))


def test_frames_that_a_stalled_service_was_lent_survive_the_relays_death(program, poni):
    with Relay(program) as relay, service_behind(relay, program, poni) as service:
        writer, results = reader(relay.context, relay.writer), reader(service.context, lossless_endpoint(service))
        relay.reaches("copy_shared_links", 1)
        pass_through(relay, writer, v2_series(FRAMES))
        expected = take_series(results)["radial"]["intensity"]
        service.process.send_signal(signal.SIGSTOP)
        try:
            # The later series would take the place of the earlier one, were that not kept.
            for sent in (v2_series(FRAMES, 2), v2_series(FRAMES[::-1], 3)):
                pass_through(relay, writer, sent)
            relay.reaches("copy_delivered_messages_total", 3 * (len(FRAMES) + 2))
            assert relay.value("copy_shared_messages_total") == 3 * len(FRAMES)
            relay.stop(signal.SIGKILL)
        finally:
            service.process.send_signal(signal.SIGCONT)
        np.testing.assert_array_equal(take_series(results)["radial"]["intensity"], expected)
        np.testing.assert_array_equal(take_series(results)["radial"]["intensity"], expected[::-1])

        with Relay(program, "--copy", relay.copy) as restarted:
            restarted.reaches("copy_shared_links", 1)
            restarted.send(*v2_series(FRAMES, 4))
            np.testing.assert_array_equal(take_series(results)["radial"]["intensity"], expected)
            assert restarted.value("copy_shared_messages_total") == len(FRAMES)
            service.stop(signal.SIGKILL)
            restarted.reaches("copy_shared_links", 0)
            assert restarted.value("shared_used_bytes") == 0


def ask_for_memory(relay):
    """As a service does. Returns the Unix socket, not yet connected, and its address."""
    with socket.create_connection(("127.0.0.1", port_of(relay.copy)), PATIENCE) as link, link.makefile("rb") as answer:
        link.sendall(handshake(b"PULL"))
        name = re.search(rb"X-Ringstream-Memory.{4}(\d+) ", answer.read(answer.read(66)[-1]), re.DOTALL)[1]
    local = socket.socket(socket.AF_UNIX)
    local.settimeout(PATIENCE)
    return local, b"\0ringstream-relay-" + name


def test_memory_cannot_be_changed_and_goes_with_its_last_reader(program):
    with Relay(program, "--copy-buffer-size", "1MiB") as relay:
        assert not has_shared_memory(relay.process)
        local, address = ask_for_memory(relay)
        with local:
            local.connect(address)
            [file] = socket.recv_fds(local, 1, 1)[1]
            assert os.fstat(file).st_size == relay.value("shared_capacity_bytes") == 2 << 20
            for change in (lambda: mmap.mmap(file, 0), lambda: os.pwrite(file, b"x", 0), lambda: os.ftruncate(file, 0)):
                with pytest.raises(PermissionError):
                    change()
            local.sendall(b"no token, and no numbers of loans")
            relay.send(*(sent := v2_series(FRAMES)))
            relay.reaches("buffer_messages", len(sent))
            assert relay.value("copy_shared_links") == 0
        # Frames wait in it for the writer, so a service that restarts gets no new memory beside it.
        local, address = ask_for_memory(relay)
        with local:
            local.connect(address)
            [again] = socket.recv_fds(local, 1, 1)[1]
        assert os.path.sameopenfile(file, again)
        os.close(file)
        os.close(again)
        copy = reader(relay.context, relay.copy)
        assert take(reader(relay.context, relay.writer), len(sent)) == sent
        relay.send([b"last"])
        eventually(lambda: copy.recv() == b"last")
        eventually(lambda: not has_shared_memory(relay.process))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
@pytest.mark.parametrize("same_group", [False, True])
def test_only_the_relays_user_or_group_gets_the_memory(program, same_group):
    with Relay(program) as relay:
        local, address = ask_for_memory(relay)
        group = os.getegid()
        with local:
            try:
                os.setegid(group if same_group else 12345)
                os.seteuid(12345)
                local.connect(address)
            finally:
                os.seteuid(0)
                os.setegid(group)
            files = socket.recv_fds(local, 1, 1)[1]
        for file in files:
            os.close(file)
        assert len(files) == same_group
        assert ("neither the relay's user nor its group" in relay.log()) != same_group


def test_offer_from_another_machine_is_left_and_a_loan_without_memory_refused(program, poni):
    with socket.create_server(("127.0.0.1", 0)) as remote:
        remote.settimeout(PATIENCE)
        source = f"tcp://127.0.0.1:{remote.getsockname()[1]}"
        with Service(program, "--poni", poni, "--bins", 20, source=source) as service, remote.accept()[0] as link:
            link.sendall(handshake(b"PUSH", b"\23X-Ringstream-Memory\0\0\0\0031 2") + framed(v2_series(FRAMES)))
            assert counts(service.collect().end) == {"reduced": len(FRAMES)}
            loan = b"\6X-LOAN" + struct.pack("4Q", 0, 0, 0, 64)
            link.sendall(bytes([4, len(loan)]) + loan + framed([[b""]]))
            eventually(lambda: "it lent memory that it does not share" in service.log())
