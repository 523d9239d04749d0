"""A PandABox's captures as beamline values."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.beamline.panda_box import FIELDS, NAMES, POSITION, Box, arming, block, end, header, raw_captures, scaled
from tests.support import saving
from tests.support.saving import saving_service, whole_series
from tests.support.serving import eventually, new_series
from tests.support.station import Station
from tests.support.streams import v2_series
from tests.support.two_streams import two_streams

pandablocks = pytest.importorskip("pandablocks")


def as_its_makers_read(sent):
    """Each field's scaled numbers, and its unit."""
    from pandablocks.connections import DataConnection
    from pandablocks.hdf import FrameProcessor

    connection, processor = DataConnection(), FrameProcessor()
    connection.connect(scaled=True)
    _, start, *blocks, _ = connection.receive_bytes(sent)
    processor.create_processors(start)
    columns = zip(*(processor.scale_data(each) for each in blocks if len(each.data)), strict=True)
    return {
        f"{field.name}.{field.capture}": (np.concatenate(column), field.units or "")
        for field, column in zip(start.fields, columns, strict=True)
    }


@contextlib.contextmanager
def station(program, folder, *flags, wait=30):
    flags = ["--bins", 4, "--overload", "hold", "--values-wait", wait, *flags]
    with Box() as box, saving_service(program, folder, "--values-source", box.address, *flags) as service:
        box.request = box.accept_idle(service)
        yield box, service


@pytest.fixture(scope="module")
def shared(program, tmp_path_factory):
    with station(program, tmp_path_factory.mktemp("panda"), "--panda-lead", 60, "--value", f"x={POSITION}") as both:
        yield both


def received(service):
    return service.metric("ringstream_values_received_total", route="panda")


def send_and_await(box, service, count, *parts):
    before = received(service)
    box.send(*parts)
    eventually(lambda: received(service) == before + count * len(NAMES))


def positions(service, count):
    return service.reduce(whole_series(new_series(), count))["radial"].get(f"value_{POSITION}")


@pytest.mark.parametrize("raw", [False, True])
def test_frames_get_the_numbers_that_the_makers_client_reads(shared, raw):
    box, service = shared
    captures = raw_captures(7, seed=raw)
    sent = arming(captures if raw else scaled(captures), raw=raw)
    service.send(*whole_series(new_series(), 7))
    for place in range(0, len(sent), 5):
        box.send(sent[place : place + 5])
    series = service.collect()

    assert box.request == b"XML FRAMED SCALED\n"
    expected = as_its_makers_read(b"OK\n" + sent)
    assert list(expected) == NAMES
    with h5py.File(series.end["file"]) as file:
        for name, (numbers, unit) in (expected | {"x": expected[POSITION]}).items():
            np.testing.assert_array_equal(series["radial"][f"value_{name}"], numbers)
            np.testing.assert_array_equal(file["entry/values"][name], numbers)
            assert file["entry/values"][name].attrs["units"] == unit


@pytest.mark.parametrize("name", ["slow_dump", "fast_dump", "raw_dump", "raw_dump_no_duration"])
def test_the_makers_dumps(program, tmp_path, name):
    if not (folder := os.environ.get("RINGSTREAM_PANDA_DUMPS")):
        pytest.skip("set RINGSTREAM_PANDA_DUMPS to tests/data_dumps of PandABlocks-client")
    sent = Path(folder, f"{name}.bin").read_bytes()
    expected = as_its_makers_read(sent)
    # Old firmware sends that unasked.
    expected.pop("PCAP.SAMPLES.Value", None)
    with station(program, tmp_path, "--panda-lead", 60) as (box, service):
        box.send(sent.removeprefix(b"OK\n"))
        patterns = service.reduce(whole_series(1, len(expected["PCAP.BITS2.Value"][0])))["radial"]
    assert {key for key in patterns if key.startswith("value_")} == {f"value_{key}" for key in expected}
    for key, (numbers, _) in expected.items():
        np.testing.assert_array_equal(patterns[f"value_{key}"], numbers)


def test_a_raw_deviation_is_exact_far_from_zero(shared):
    box, service = shared
    readings = [2_000_000_000 + step for step in (0, 1, -1, 3, 0, 2, 1, 1)]
    fields = [FIELDS[0], ("INENC1.VAL", "Mean", "int64", 0.5, 1, "mm"), ("INENC1.VAL", "StdDev", "int96", 0.5, 1, "mm")]
    sums = [(len(readings), 4), (sum(readings), 8), (sum(reading**2 for reading in readings), 12)]
    capture = b"".join(number.to_bytes(size, "little") for number, size in sums)
    # The second has had no gate.
    box.send(header(raw=True, fields=fields), block(capture + bytes(24)), end(2))
    # The name x is not waited for if the frames bring it.
    series = new_series()
    frames = [saving.image(series, number, user_data={"x": 0}) for number in range(2)]
    patterns = service.reduce([saving.start(series, 2), *frames, saving.end(series)])["radial"]
    np.testing.assert_allclose(patterns["value_INENC1.VAL.Mean"], [0.5 * np.mean(readings) + 1, np.nan], 1e-15)
    np.testing.assert_allclose(patterns["value_INENC1.VAL.StdDev"], [0.5 * np.std(readings), np.nan], 1e-15)


def test_each_series_has_its_own_arming(shared):
    """Also where one is empty or has a capture too many, where a frame is lost, and where the frames are behind."""
    box, service = shared
    first, second = (scaled(raw_captures(5, seed)) for seed in (2, 3))
    send_and_await(box, service, 10, header(), end(0), arming(first), arming(second))
    np.testing.assert_array_equal(positions(service, 4), first[POSITION][:4])
    messages = whole_series(new_series(), 5)
    series = service.reduce(messages[:2] + messages[3:])
    np.testing.assert_array_equal(series["radial"]["value_x"], second[POSITION][[0, 2, 3, 4]])
    with h5py.File(series.end["file"]) as file:
        np.testing.assert_array_equal(file["entry/values/x"], second[POSITION])


@pytest.mark.parametrize("arm_time", ["2025-01-31T14:00:00.000000000Z", ""])
def test_a_broken_connection_loses_nothing_that_the_box_still_has(shared, arm_time):
    box, service = shared
    captures = scaled(raw_captures(6, seed=4))
    send_and_await(box, service, 3, header(arm_time=arm_time), block(captures[:3]))
    service.send(*whole_series(new_series(), 6))
    box.accept(b"OK\n" + arming(captures, arm_time=arm_time))
    np.testing.assert_array_equal(service.collect()["radial"]["value_x"], captures[POSITION])
    box.accept_idle(service)


def test_an_overrun_costs_only_its_own_frames(program, tmp_path):
    with station(program, tmp_path, "--panda-raw", "--panda-lead", 60, wait=0.2) as (box, service):
        assert box.request == b"XML FRAMED RAW\n"
        captures = raw_captures(8, seed=5)
        overwritten = raw_captures(2, seed=6)
        send_and_await(
            box, service, 2, header(raw=True), block(captures[:2]), block(overwritten), end(4, "Data overrun")
        )
        box.accept()
        send_and_await(box, service, 3, header(raw=True, missed=5), block(captures[5:]), end(3))
        expected = scaled(captures)[POSITION]
        expected[2:5] = np.nan
        np.testing.assert_array_equal(positions(service, 8), expected)
        assert service.metric("ringstream_panda_faults_total") == 1
        assert "data overrun" in service.log()


def test_captures_that_may_be_anothers_are_not_used(program, tmp_path):
    with station(program, tmp_path, "--panda-lead", 0.5, wait=0.05) as (box, service):
        stray, late = (scaled(raw_captures(3, seed)) for seed in (7, 8))
        send_and_await(box, service, 3, arming(stray))
        for _ in range(2):
            service.wait_for("status/")
        assert positions(service, 3) is None
        eventually(lambda: "more than panda_lead before" in service.log())
    with station(program, tmp_path, "--panda-lead", 60, wait=0.05) as (box, service):
        assert positions(service, 3) is None
        send_and_await(box, service, 3, arming(late))
        assert positions(service, 3) is None
        eventually(lambda: "those of the series before" in service.log())
        assert service.metric("ringstream_values_discarded_total", reason="unused") == 3 * len(NAMES)


def test_the_count_runs_through_a_scan_until_it_is_in_doubt(program, tmp_path):
    with station(program, tmp_path, "--panda-count", "scan", "--panda-lead", 60) as (box, service):
        captures = scaled(raw_captures(16, seed=9))
        send_and_await(box, service, 16, arming(captures[:5]), header(), end(0), arming(captures[5:]))
        for first, count in [(0, 1), (1, 2), (3, 6)]:
            np.testing.assert_array_equal(positions(service, count), captures[POSITION][first : first + count])
        cut_short = whole_series(new_series(), 3)
        series = service.reduce(cut_short[:2] + cut_short[-1:])
        with h5py.File(series.end["file"]) as file:
            np.testing.assert_array_equal(file["entry/values"][POSITION], [captures[POSITION][9], np.nan, np.nan])
        assert positions(service, 1) is None
        eventually(lambda: "the count was lost" in service.log())


def timed_series(times):
    """With times in nanoseconds."""
    series, second = new_series(), 10**9
    frames = [
        saving.image(series, number, start_time=[int(time), second], stop_time=[int(time) + 10**6, second])
        for number, time in enumerate(times)
    ]
    return [saving.start(series, len(frames)), *frames, saving.end(series)]


def timed_captures(times):
    """The box's clock has another origin, and is 30 ppm fast."""
    captures = scaled(raw_captures(len(times), seed=12))
    captures["PCAP.TS_TRIG.Value"] = 7 + 1.00003e-9 * times
    return captures


TRIGGERS = 10**7 * np.arange(12) + np.random.default_rng(13).integers(0, 200, 12)


@pytest.mark.parametrize(("by_box", "by_detector"), [([], []), ([5], []), ([], [5, 6]), ([9], [5])])
def test_the_times_put_right_a_trigger_that_one_side_has_missed(shared, by_box, by_detector):
    box, service = shared
    before = service.metric("ringstream_panda_mismatches_total")
    captures = timed_captures(TRIGGERS)
    box.send(arming(np.delete(captures, by_box)))
    series = service.reduce(timed_series(np.delete(TRIGGERS, by_detector)))
    captures[POSITION][by_box] = np.nan
    np.testing.assert_array_equal(series["radial"]["value_x"], np.delete(captures[POSITION], by_detector))
    assert service.metric("ringstream_panda_mismatches_total") - before == bool(by_box or by_detector)
    if by_box or by_detector:
        said = series.end["doubts"]["captures"]
        assert f"frame 5 on, the times show {len(by_detector)} captures" in said and f"{len(by_box)} frames" in said
    else:
        assert series.end["doubts"] == {}


@pytest.mark.parametrize("clock", ["worked out", "stamped by software", "begun anew"])
def test_times_that_are_not_the_triggers_leave_the_count_alone(shared, clock):
    box, service = shared
    second_line = np.arange(12) >= 6
    captures = timed_captures(TRIGGERS + 10**8 * second_line)
    times = {
        "worked out": 10**7 * np.arange(12),
        "stamped by software": TRIGGERS + 10**8 * second_line + 10**5 * np.array([0, 3, 1, 2, 0, 95, 1, 0, 2, 1, 3, 0]),
        "begun anew": np.tile(TRIGGERS[:6], 2),
    }
    box.send(arming(captures))
    series = service.reduce(timed_series(times[clock]))
    np.testing.assert_array_equal(series["radial"]["value_x"], captures[POSITION])
    assert series.end["doubts"] == {}


@pytest.mark.parametrize("count", ["series", "scan"])
def test_counts_that_differ_are_told_everywhere(program, tmp_path, count):
    with station(program, tmp_path, "--panda-count", count, "--panda-lead", 1, wait=0.2) as (box, service):
        captures = scaled(raw_captures(4, seed=14))
        # With "scan", the box has been used alone just before.
        sent = arming(captures) if count == "series" else arming(captures[:1]) + arming(captures[1:])
        send_and_await(box, service, 4, sent)
        series = service.reduce(whole_series(new_series(), 3))
        said = series.end["doubts"]["captures"]
        assert "4 captures for 3 frames" in said and said in service.log()
        with h5py.File(series.end["file"]) as file:
            assert json.loads(file["entry/series/doubts"][0]) == {"captures": said}
        assert service.metric("ringstream_series_doubted_total", kind="captures") == 1
        assert service.metric("ringstream_panda_mismatches_total") == 1
        if count == "scan":
            return
        send_and_await(box, service, 4, arming(captures))
        assert "4 captures for 5 frames" in service.reduce(whole_series(new_series(), 5)).end["doubts"]["captures"]
        send_and_await(box, service, 3, header(), block(captures[:3]))
        assert service.reduce(whole_series(new_series(), 3)).end["doubts"] == {}
        send_and_await(box, service, 1, block(captures[3:]), end(4))
        assert service.metric("ringstream_panda_mismatches_total") == 3


def test_each_of_several_detectors_gets_them(program, tmp_path):
    setup, captures = Station(tmp_path), scaled(raw_captures(3, seed=11))
    with Box() as box, two_streams(program, setup, "--values-source", box.address, "--values-wait", 30) as service:
        box.accept_idle(service)
        service.send_b(*v2_series(setup.frames["b"][:3]))
        service.send(*v2_series(setup.frames["a"][:3]))
        box.send(arming(captures))
        series = service.collect()
    for name in ("radial_a", "radial_b", "both"):
        np.testing.assert_array_equal(series[name][f"value_{POSITION}"], captures[POSITION])


def test_what_is_no_pandabox_is_named_and_tried_again(shared):
    box, service = shared
    for sent, cause in [
        (b"ERR Unknown command\n", "expected OK from its data port"),
        (b"OK\n" + header() + block(b"odd"), "a block of 11 bytes"),
    ]:
        box.accept(sent)
        eventually(lambda cause=cause: cause in service.log())
    box.accept_idle(service)
    captures = scaled(raw_captures(3, seed=10))
    box.send(arming(captures, arm_time="2025-01-31T15:00:00.000000000Z"))
    np.testing.assert_array_equal(positions(service, 3), captures[POSITION])


@pytest.mark.parametrize("flags", [["panda://"], ["panda://127.0.0.1:port"], ["panda://127.0.0.1:1", "--values-bind"]])
def test_a_wrong_address_is_refused(program, flags):
    wiring = ["--source", "tcp://127.0.0.1:1", "--publish", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
    command = [program, "serve", *wiring, "--device", "cpu", "--values-source", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 2 and "values_" in done.stderr
