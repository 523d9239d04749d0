"""Starts and ends for a service that stays away: they go to the disk, and the writer never waits for that."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest

from tests.support.process import peak_resident_bytes, preloading, resident_bytes
from tests.support.relay import Relay, pass_through, reader, take
from tests.support.serving import eventually
from tests.support.streams import v1_end, v1_image, v1_start

FRAME = np.zeros((4, 4), np.uint32)


def series(numbers, start_bytes=300_000):
    messages = []
    for number in numbers:
        start = v1_start(number, {}, appendix=np.random.default_rng(number).bytes(start_bytes))
        messages += [start, v1_image(FRAME, 0, number, blob=b"x"), v1_end(number)]
    return messages


def proc_entries(relay, folder, matches):
    """Descriptors and threads may go while they are looked at."""
    found = []
    for path in Path(f"/proc/{relay.process.pid}", folder).iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if matches(path):
                found.append(path)
    return found


def spill_file(relay):
    found = proc_entries(relay, "fd", lambda path: "-spill-" in os.readlink(path))
    assert len(found) == 1
    return found[0]


def disk_calls(relay):
    """Each call under way has a thread, which inherits the name of the one that waits for it."""
    return len(proc_entries(relay, "task", lambda path: (path / "comm").read_text() == "spill\n")) - 1


def test_service_that_stays_away_hears_of_every_series(program, tmp_path):
    sent = series(range(40))
    with Relay(program, "--start-buffer-size", "1.2MB", "--spill", tmp_path) as relay:
        pass_through(relay, reader(relay.context, relay.writer), sent)
        eventually(lambda: relay.value("spill_used_bytes") > 38 * 300_000)
        assert not list(tmp_path.iterdir()), "a relay that is killed would leave it behind"
        assert take(reader(relay.context, relay.copy), len(sent)) == sent
        assert (relay.value("copy_forgotten_series_total"), relay.value("copy_shed_images_total")) == (0, 0)
        relay.reaches("spill_used_bytes", 0)
        assert spill_file(relay).stat().st_size == 0


def test_service_that_returns_twice_gets_a_spilled_start_again(program, tmp_path):
    start, image, end = series([1], 3_000_000)
    with Relay(program, "--start-buffer-size", "1MB", "--spill", tmp_path) as relay:
        relay.send(start)
        eventually(lambda: relay.value("spill_used_bytes") > 0)
        with reader(relay.context, relay.copy) as first:
            assert take(first, 1) == [start]
            relay.reaches("copy_delivered_messages_total", 1)
        relay.reaches("copy_connections", 0)
        relay.send(image, end)
        assert take(reader(relay.context, relay.copy), 3) == [start, image, end]


@pytest.mark.measures_memory
def test_what_is_spilled_takes_no_memory(program, tmp_path):
    with Relay(program, "--start-buffer-size", "10MB", "--spill", tmp_path) as relay:
        writer, idle = reader(relay.context, relay.writer), resident_bytes(relay.process)
        for number in range(60):
            pass_through(relay, writer, series([number], 3_000_000))
            eventually(lambda: relay.value("spill_used_bytes") >= number * 3e6)  # noqa: B023
        copy = reader(relay.context, relay.copy, rcvhwm=1)
        assert all(take(copy, 3) == series([number], 3_000_000) for number in range(60))
        assert peak_resident_bytes(relay.process) - idle < 40e6


def test_full_spill_costs_the_oldest_series_in_memory_whole_and_counted(program, tmp_path):
    with Relay(program, "--start-buffer-size", "1.2MB", "--spill", tmp_path, "--spill-size", "1B") as relay:
        pass_through(relay, reader(relay.context, relay.writer), series(range(10)))
        relay.reaches("copy_forgotten_series_total", 7)
        assert relay.value("copy_shed_images_total") == 7
        assert take(reader(relay.context, relay.copy), 9) == series([7, 8, 9])
        assert "its copy lacks a whole series" in relay.log()
        assert "--spill-size is 1 bytes" in relay.log()


def test_disk_keeps_room_for_a_rescue(program, tmp_path):
    flags = ["--start-buffer-size", "1.2MB", "--spill", tmp_path, "--rescue", tmp_path, "--buffer-size", "500MB"]
    with Relay(
        program, *flags, environment=preloading("mock_free_room.c", tmp_path) | {"DISK_FREE": "500000000"}
    ) as relay:
        relay.send(*series(range(10)))
        relay.reaches("copy_forgotten_series_total", 7)
        assert "bytes free" in relay.log()


def test_hung_disk_holds_back_neither_the_writer_nor_the_service(program, tmp_path):
    stall = tmp_path / "stall"
    stall.touch()
    environment = preloading("mock_disk.c", tmp_path) | {"DISK_STALL": str(stall), "DISK_JOURNAL": ""}
    with Relay(program, "--start-buffer-size", "1MB", "--spill", tmp_path, environment=environment) as relay:
        writer = reader(relay.context, relay.writer)
        for number in range(12):
            pass_through(relay, writer, series([number], 20_000_000))
        # There is room for the newest, and for 128 MiB that the disk has yet to take.
        relay.reaches("copy_forgotten_series_total", 5)
        assert "it is too slow" in relay.log()
        copy = reader(relay.context, relay.copy)
        assert all(take(copy, 3) == series([number], 20_000_000) for number in range(5, 12))
        assert relay.stop() == 0


@pytest.mark.parametrize("returns", [True, False], ids=["for a while", "beyond the timeout"])
def test_disk_that_hangs_with_starts_on_it(program, tmp_path, returns):
    stall = tmp_path / "stall"
    environment = preloading("mock_disk.c", tmp_path) | {"DISK_STALL": str(stall), "DISK_JOURNAL": ""}
    flags = ["--start-buffer-size", "100kB", "--spill", tmp_path, "--spill-timeout", 120 if returns else 3]
    with Relay(program, *flags, environment=environment) as relay:
        relay.send(*series([1, 2]))
        eventually(lambda: relay.value("spill_used_bytes") > 600_000 and disk_calls(relay) == 0)
        stall.touch()
        relay.send(*series([3]))
        relay.reaches("received_messages_total", 9)
        eventually(lambda: disk_calls(relay) == 1)
        copy = reader(relay.context, relay.copy)
        if returns:
            assert not copy.poll(500)
            stall.unlink()
        kept = series([1, 2, 3] if returns else [3])
        assert take(copy, len(kept)) == kept
        assert relay.value("copy_forgotten_series_total") == (0 if returns else 2)
        assert ("the disk does not answer" in relay.log()) != returns


@pytest.mark.parametrize("damage", ["a byte", "the head", "cut short"])
def test_start_that_the_disk_has_damaged_is_not_passed_on(program, tmp_path, damage):
    with Relay(program, "--start-buffer-size", "100kB", "--spill", tmp_path) as relay:
        relay.send(*series([1])[:2])
        eventually(lambda: relay.value("spill_used_bytes") > 0 and relay.value("copy_buffer_used_bytes") > 0)
        with spill_file(relay).open("r+b", buffering=0) as file:
            if damage == "cut short":
                file.truncate(1000)
            else:
                os.pwrite(file.fileno(), b"\xff" * 8, 0 if damage == "the head" else 100_000)
        copy = reader(relay.context, relay.copy)
        relay.reaches("copy_forgotten_series_total", 1)
        relay.send(*series([2]))
        assert take(copy, 3) == series([2])
        assert "cannot be read back" in relay.log()


def test_default_folder_is_the_rescues_and_never_one_in_memory(program, tmp_path):
    def folder_with(*flags, temporary):
        with Relay(program, *flags, environment=os.environ | {"TMPDIR": str(temporary)}) as relay:
            assert relay.value("spill_capacity_bytes") == 64 * 2**30
            return spill_file(relay).resolve().parent

    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    in_memory = {os.stat(path).st_dev for _, path, kind, *_ in mounts if kind == "tmpfs" and os.path.exists(path)}
    if [os.stat(path).st_dev in in_memory for path in (tmp_path, "/var/tmp", "/dev/shm")] != [False, False, True]:
        pytest.skip("needs temporary folders on a disk, and /dev/shm in memory")
    assert folder_with("--rescue", tmp_path, temporary="/var/tmp") == tmp_path.resolve()
    assert folder_with("--rescue", "/dev/shm", temporary=tmp_path) == tmp_path.resolve()
    assert folder_with(temporary="/dev/shm") == Path("/var/tmp").resolve()
