"""`serve --lossless`: its consumer gets every result, and what that costs is counted."""

import json
import re
import subprocess
import time

import h5py
import pytest

from tests.support.data import poisson_frames
from tests.support.relay import lossless_endpoint, reader, stalled_reader, stalled_subscriber, take_series
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually
from tests.support.simulator import running
from tests.support.streams import v1_end, v1_image, v1_series, v1_start

SHAPE = (128, 128)
FRAMES = poisson_frames(5, SHAPE)
COUNT = 400
LONG_SERIES = [v1_start(), *(v1_image(FRAMES[0], n, blob=FRAMES[0].tobytes(), encoding="<") for n in range(COUNT))]
TIGHT = ["--cake", "100x100", "--lossless-buffer-size", "200kB", "--buffer-size", "1MB", "--threads", 1]


def lossless_service(program, poni, *flags):
    return Service(program, "--poni", poni, "--bins", 20, "--lossless", "tcp://127.0.0.1:*", *flags)


def results_of(series):
    kept = [message for message in series.messages if message["topic"].startswith(("series/", "pattern/"))]
    return [{key: v.tobytes() if hasattr(v, "tobytes") else v for key, v in message.items()} for message in kept]


def test_late_consumer_gets_the_same_messages_as_a_subscriber(program, poni):
    with lossless_service(program, poni) as service:
        published = service.reduce(v1_series(FRAMES))
        taken = take_series(reader(service.context, lossless_endpoint(service)))
        assert results_of(taken) == results_of(published)
        assert taken["radial"]["frame"].tolist() == [0, 1, 2, 3, 4]
        assert not any(message["topic"].startswith("live/") for message in taken.messages)


@pytest.mark.parametrize("overload", ["hold", "shed"])
def test_stalled_consumer_holds_back_the_service_and_the_policy_applies(program, poni, overload):
    with lossless_service(program, poni, *TIGHT, "--overload", overload) as service:
        consumer = stalled_reader(service.context, lossless_endpoint(service))
        service.send(*LONG_SERIES, v1_end())
        eventually(lambda: service.metric("ringstream_lossless_wait_seconds_total") > 0.5)
        assert service.metric("ringstream_lossless_backlog_bytes") < 400e3
        assert service.metric("ringstream_frames_reduced_total") < COUNT / 2
        assert "the lossless consumer is too slow" in service.log()
        assert any(message.get("state") == "behind" for message in service.published()), "status/ goes on"
        if overload == "shed":
            eventually(lambda: service.metric("ringstream_frames_received_total") == COUNT)

        series = take_series(consumer)
        reduced = series.end["reduced"]
        assert len(series["cake"]["frame"]) == len(series["radial"]["frame"]) == reduced
        sequence = [message["seq"] for message in series.messages if message["topic"] == "pattern/cake/"]
        assert sequence == list(range(1, len(sequence) + 1))
        if overload == "hold":
            assert counts(series.end) == {"reduced": COUNT}
        else:
            assert counts(series.end) == {"reduced": reduced, "dropped": COUNT - reduced}
            assert service.metric("ringstream_frames_dropped_total", reason="overload") == COUNT - reduced


def test_absent_consumer_does_not_hang_the_shutdown(program, poni):
    with lossless_service(program, poni, *TIGHT, "--overload", "hold", "--drain-timeout", 0.2) as service:
        service.send(*LONG_SERIES)
        eventually(lambda: "the lossless consumer is away" in service.log())
        assert service.stop() == 0
        series = service.collect()
        assert series.end["reason"] == "shutdown"
        left = re.search(r"has not taken the last (\d+) messages", service.log())
        assert int(left[1]) == len(results_of(series))


def has_frames_that_it_cannot_reduce(service):
    """A stalled consumer does not stop the workers at once: they run some batches ahead of the output."""
    begun = service.metric("ringstream_batch_wait_seconds_count")
    idle = service.metric("ringstream_batch_reduce_seconds_count") == begun
    time.sleep(1)
    stuck = idle and service.metric("ringstream_batch_wait_seconds_count") == begun
    return stuck and service.metric("ringstream_buffer_frames") + service.metric("ringstream_frames_dropped_total") > 0


@pytest.mark.parametrize("overload", ["hold", "shed"])
def test_shutdown_ends_in_time_under_load_with_every_consumer_stalled(program, poni, tmp_path, overload):
    flags = [*TIGHT, "--overload", overload, "--save", tmp_path, "--subscriber-buffer-size", "100MB"]
    with (
        lossless_service(program, poni, *flags) as service,
        stalled_subscriber(service),
        stalled_reader(service.context, lossless_endpoint(service)),
    ):
        service.send(*LONG_SERIES)
        eventually(lambda: "the lossless consumer is too slow" in service.log())
        eventually(lambda: has_frames_that_it_cannot_reduce(service))
        began = time.monotonic()
        service.process.terminate()
        end = service.collect().end
        assert service.process.wait(PATIENCE) == 0
        # Three times what the manual tells supervisors to allow.
        assert time.monotonic() - began < 45
        assert "the lossless consumer has not taken" in service.log()
    assert (end["reason"], end["file_error"]) == ("shutdown", None) and end["dropped"] > 0
    with h5py.File(end["file"]) as file:
        assert len(file["entry/frames/status"]) == end["received"]
        assert file["entry/series/end_reason"][0] == b"shutdown"


def test_shutdown_makes_no_plan_and_no_file_for_series_that_it_has_no_time_for(program, tmp_path):
    header = {"x_pixel_size": 75e-6, "y_pixel_size": 75e-6, "beam_center_x": 2, "beam_center_y": 3}
    header |= {"detector_distance": 0.05, "x_pixels_in_detector": SHAPE[1], "y_pixels_in_detector": SHAPE[0]}
    flags = ["--save", tmp_path, "--lossless", "tcp://127.0.0.1:*", "--lossless-buffer-size", "1B", "--threads", 1]
    with Service(program, *flags, "--drain-timeout", 0, "--verbose") as service:
        for number in range(1, 101):
            service.send(*v1_series(FRAMES[:1], number, header | {"wavelength": 1 + number / 100}))
        eventually(lambda: service.metric("ringstream_frames_received_total") == 100)
        service.process.terminate()
        ends = [service.collect().end for _ in range(100)]
        assert service.process.wait(PATIENCE) == 0
        # Those that were under way.
        assert 1 <= service.log().count("built the plan") <= 3
    assert 1 <= len(list(tmp_path.iterdir())) <= 3
    assert [end["series"] for end in ends] == list(range(1, 101))
    assert all(counts(end) == {"dropped": 1} and "is not saved" in end["file_error"] for end in ends[3:])


@pytest.mark.soak
def test_backlog_of_series_is_bounded_and_holding_back_the_rest_costs_no_frame(program):
    frame, count = FRAMES[0, :2, :8], 10_600
    flags = ["--no-radial", "--statistics", "--links", 4, "--overload", "hold", "--reorder-wait", 2]
    with Service(program, *flags, "--lossless", "tcp://127.0.0.1:*", "--lossless-buffer-size", "100kB") as service:
        service.subscriber.close()
        eventually(lambda: service.metric("ringstream_source_links_connected") == 4)
        for number in range(1, count + 1):
            service.send(v1_start(number, {"nimages": 1, "ntrigger": 1}))
            service.send(v1_image(frame, 0, number, frame.tobytes(), "<"), v1_end(number))
        eventually(lambda: service.metric("ringstream_buffer_used_bytes") > 0)
        time.sleep(3)
        assert service.metric("ringstream_frames_received_total") < count
        with reader(service.context, lossless_endpoint(service), rcvhwm=0):
            eventually(lambda: service.metric("ringstream_series_total") >= count)
        assert service.metric("ringstream_frames_reduced_total") == count


def test_consumer_gets_the_end_at_shutdown(program, poni):
    with lossless_service(program, poni) as service:
        consumer = reader(service.context, lossless_endpoint(service))
        eventually(lambda: service.metric("ringstream_lossless_consumers") == 1)
        service.send(*v1_series(FRAMES)[:-1])
        eventually(lambda: service.metric("ringstream_frames_received_total") == 5)
        assert service.stop() == 0
        end = take_series(consumer).end
        assert (end["reason"], counts(end)) == ("shutdown", {"reduced": 5})
        assert "has not taken" not in service.log()


def test_watch_reads_it_from_the_first_frame(program, poni):
    with lossless_service(program, poni, "--cake", "10x10") as service:
        service.reduce(v1_series(FRAMES))
        with running(program, "watch", lossless_endpoint(service), "--lossless", "--series", 1) as watcher:
            lines = [json.loads(line) for line in watcher.communicate(timeout=PATIENCE)[0].splitlines()]
        assert watcher.returncode == 0
        patterns = [(line["name"], line["frame"]) for line in lines if line["type"] == "pattern"]
        assert patterns == [("radial", number) for number in range(5)]
        skipping = [program, "watch", lossless_endpoint(service), "--lossless", "--live"]
        assert subprocess.run(skipping, capture_output=True, timeout=PATIENCE).returncode == 2
