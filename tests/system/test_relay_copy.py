"""The service behind `ringstream relay`: it may stall or die, and the writer never notices."""

import signal

import numpy as np
import pytest

from tests.support.data import poisson_frames
from tests.support.relay import Relay, lossless_endpoint, pass_through, reader, take, take_series
from tests.support.service import Service
from tests.support.serving import counts, eventually
from tests.support.streams import v1_end, v1_image, v1_series, v1_start, v2_array, v2_image, v2_message, v2_series

SHAPE = (256, 256)
FRAME = poisson_frames(1, SHAPE)[0].astype(np.uint32)
RAW = v2_array(FRAME, None)


def service_behind(relay, program, poni, *flags):
    """Its lossless output also has what it publishes before a subscriber could connect."""
    return Service(program, "--poni", poni, "--bins", 20, "--lossless", "tcp://127.0.0.1:*", *flags, source=relay.copy)


def start(count, series=1):
    return v2_message("start", series, channels=["threshold_1"], number_of_images=count)


def images(numbers, series=1):
    return [v2_image({"threshold_1": RAW}, number, series) for number in numbers]


def test_stalled_service_loses_images_but_no_start_or_end(program, poni):
    with Relay(program, "--copy-buffer-size", "2MB") as relay, service_behind(relay, program, poni) as service:
        writer, results = reader(relay.context, relay.writer), reader(service.context, lossless_endpoint(service))
        relay.reaches("copy_shared_links", 1)
        service.process.send_signal(signal.SIGSTOP)
        try:
            for series in (1, 2, 3):
                messages = [start(100, series), *images(range(100), series), v2_message("end", series)]
                pass_through(relay, writer, [messages.pop(0)])
                # One at a time, since a burst can be shed before any of it is lent.
                for lent in range(1, 11 if series == 1 else 1):
                    pass_through(relay, writer, [messages.pop(0)])
                    relay.reaches("copy_shared_messages_total", lent)
                pass_through(relay, writer, messages)
            assert relay.value("copy_buffer_used_bytes") <= 2e6
            assert 2e6 < relay.value("shared_used_bytes") <= relay.value("shared_capacity_bytes") <= 4e6
            assert relay.value("pushed_back_seconds_total") == 0
        finally:
            service.process.send_signal(signal.SIGCONT)
        ends = [take_series(results).end for _ in range(3)]
        assert [(end["series"], end["reason"], end["expected"]) for end in ends] == [(n, "end", 100) for n in (1, 2, 3)]
        assert [end["complete"] for end in ends] == [end["reduced"] == 100 for end in ends]
        shed = relay.value("copy_shed_images_total")
        assert shed > 100
        assert sum(end["reduced"] for end in ends) + shed == 300
        assert "images were shed from its copy" in relay.log()


@pytest.mark.parametrize("links", [1, 3])
def test_service_killed_under_load_is_given_the_current_start(program, poni, links):
    with Relay(program) as relay:
        writer = reader(relay.context, relay.writer)
        with service_behind(relay, program, poni) as doomed:
            relay.send(*(sent := [start(120), *images(range(80))]))
            doomed.wait_for("pattern/radial/")
            doomed.stop(signal.SIGKILL)
        assert take(writer, len(sent)) == sent
        relay.reaches("copy_connections", 0)
        pass_through(relay, writer, images(range(80, 100)))

        with service_behind(relay, program, poni, "--links", links, "--reorder-wait", 1) as service:
            pass_through(relay, writer, [*images(range(100, 120)), v2_message("end")])
            results = reader(service.context, lossless_endpoint(service))
            series = take_series(results)
            assert (series.start["joined_late"], series.start["expected"]) == (False, 120)
            assert 0 < series.end["first_frame"] <= 80
            assert series["radial"]["frame"].tolist() == list(range(series.end["first_frame"], 120))
            assert (series.end["reason"], series.end["complete"]) == ("end", False)

            pass_through(relay, writer, v2_series([FRAME] * 2, 2))
            following = take_series(results).end
            assert (following["series"], following["complete"]) == (2, True)


def test_repeated_series_number_behind_a_relay_is_still_a_new_series(program, poni):
    with Relay(program) as relay:
        with reader(relay.context, relay.copy) as earlier:
            relay.send(v1_start())
            take(earlier, 1)
            relay.reaches("copy_delivered_messages_total", 1)
        relay.reaches("copy_connections", 0)
        with service_behind(relay, program, poni) as service:
            relay.send(v1_image(FRAME, 0), *v1_series([FRAME] * 2))
            results = reader(service.context, lossless_endpoint(service))
            first, second = take_series(results), take_series(results)
            assert (first.start["joined_late"], first.end["reason"]) == (False, "superseded")
            assert (counts(first.end), counts(second.end)) == ({"reduced": 1}, {"reduced": 2})


def test_finished_series_is_not_repeated_but_a_stray_end_finishes_none(program):
    with Relay(program) as relay:

        def next_reader_gets(sent, expected):
            relay.send(*sent)
            with reader(relay.context, relay.copy) as copy:
                assert take(copy, len(expected)) == expected
                eventually(lambda: relay.value("copy_delivered_messages_total") == relay.value("buffer_messages"))
            relay.reaches("copy_connections", 0)

        next_reader_gets([v1_start(5), v1_end(4)], [v1_start(5), v1_end(4)])
        next_reader_gets([v1_end(5)], [v1_start(5), v1_end(5)])
        next_reader_gets([[b"next"]], [[b"next"]])
