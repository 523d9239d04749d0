import asyncio
import pickle

import msgpack
import numpy as np
import pytest
import ringstream
import zmq
from ringstream import Loss, Patterns, Restart, SeriesEnd, SeriesStart

from tests.python.live import Live, patient
from tests.python.samples import assert_identical
from tests.support.ports import unused_ports
from tests.support.service import PATIENCE
from tests.support.streams import v2_series


@pytest.fixture(scope="module")
def live(sample):
    with Live(sample, cake=(20, 8), errors="poisson") as running:
        yield running


def until_end(subscription):
    events = [next(subscription)]
    while not isinstance(events[-1], SeriesEnd):
        events.append(next(subscription))
    return events


def test_every_frame_or_the_newest_from_a_service(sample, live):
    endpoint = live.server.publish
    with (
        ringstream.subscribe(endpoint, "cake", events=True, timeout=PATIENCE) as every,
        ringstream.subscribe(endpoint, newest=True, events=True, timeout=PATIENCE) as newest,
        ringstream.subscribe(endpoint.removeprefix("tcp://"), timeout=PATIENCE) as plain,
    ):
        for subscription in (every, newest, plain):
            subscription.wait_until_connected(PATIENCE)
        series = live.reduce(v2_series(sample.frames, series=4, incident_wavelength=0.8))

        start, *cakes, end = until_end(every)
        assert (type(start), start.series, start.expected) == (SeriesStart, 4, 6)
        assert (end.run, end.reduced, end.complete, every.lost) == (start.run, 6, True, 0)
        assert start.header["wavelength"] == pytest.approx(0.8e-10)
        for name in ("frame", "intensity", "sigma"):
            assert_identical(np.concatenate([cake[name] for cake in cakes]), series["cake"][name])
        assert_identical(pickle.loads(pickle.dumps(cakes[0])).azimuth, series["cake"]["azimuth"])
        assert_identical(until_end(newest)[-2].intensity, series["radial"]["intensity"][-1:])
        assert next(plain).frame[0] == 0


def test_a_contradicted_wavelength_is_in_every_result_and_logged_once(sample, caplog):
    operators = [patient(lambda batch: batch.frame, "own")]
    with (
        Live(sample, operators=operators, sum_frames=100) as live,
        ringstream.subscribe(live.server.publish, events=True, timeout=PATIENCE) as subscription,
    ):
        subscription.wait_until_connected(PATIENCE)
        for number, (wavelength, kinds) in enumerate([(1.0, {"wavelength"}), (0.8, set())], 1):
            series = live.reduce(v2_series(sample.frames, series=number, incident_wavelength=wavelength))
            doubts = series.end["doubts"]
            assert set(doubts) == kinds and series.names() == {"radial", "summed", "own"}
            assert all(message["doubts"] == doubts for message in series.messages if "arrays" in message)
            assert all(event.doubts == doubts for event in until_end(subscription)[1:])
            assert live.server.client.latest("summed").doubts == doubts
            assert live.server.client.status()["last_end"]["doubts"] == doubts
    (warning,) = caplog.messages
    assert "series 1 is in doubt: the header's wavelength is 1 A but the calibration's is 0.8 A" in warning


def test_asyncio(sample, live):
    async def collect():
        async with ringstream.subscribe(live.server.publish, timeout=PATIENCE) as subscription:
            await asyncio.to_thread(subscription.wait_until_connected, PATIENCE)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(subscription), 0.05)
            # This runs only if the waiting subscriber leaves the loop free.
            sender = asyncio.create_task(asyncio.to_thread(live.reduce, v2_series(sample.frames, series=5)))
            frames = []
            async for patterns in subscription:
                frames += list(patterns.frame)
                if len(frames) == 6:
                    break
            await sender
            return frames

    assert asyncio.run(collect()) == list(range(6))


@pytest.mark.parametrize("loop", ["task", "thread"])
def test_closing_from_elsewhere_ends_a_waiting_loop(loop):
    subscription = ringstream.subscribe("inproc://silent", timeout=PATIENCE)

    async def collect():
        return [item async for item in subscription] if loop == "task" else await asyncio.to_thread(list, subscription)

    async def close_meanwhile():
        collected = asyncio.create_task(collect())
        while not subscription._receiving:
            await asyncio.sleep(0.01)
        subscription.close()
        return await collected

    assert asyncio.run(close_meanwhile()) == []
    assert subscription._socket.closed and subscription.receive() is None


def test_the_client_reads_a_service(sample, live):
    series = live.reduce(v2_series(sample.frames, series=6))
    client = ringstream.Client(f"http://{live.server.http}/")
    assert client.status()["last_end"]["series"] == 6
    assert client.metrics()["ringstream_frames_reduced_total"] >= 6
    latest = client.latest("cake")
    assert np.isnan(latest.intensity).any()
    assert_identical(latest.intensity, series["cake"]["intensity"][-1:])
    with pytest.raises(ringstream.ServiceError, match=r"404.*expected one of cake, radial"):
        client.latest("nothing")


class Script:
    """A publisher that sends just what a test tells it to."""

    def __init__(self, context):
        self.socket = context.socket(zmq.XPUB)
        self.socket.setsockopt(zmq.RCVTIMEO, PATIENCE * 1000)
        self.socket.bind("inproc://script")
        self.instance = "first"

    def subscribe(self, **options):
        subscription = ringstream.subscribe("inproc://script", **{"events": True, "timeout": PATIENCE} | options)
        while self.socket.recv() != b"\x01status/":
            pass
        return subscription

    def send(self, topic, seq, *arrays, **keys):
        keys = {"version": 1, "instance": self.instance, "seq": seq, "series": 1, "run": "r", "new": 0} | keys
        self.socket.send_multipart([topic.encode(), msgpack.packb(keys), *arrays])

    def pattern(self, seq, topic="pattern/radial/", data=None):
        arrays = [{"name": "frame", "dtype": "<u8", "shape": [1], "dims": ["frame"], "unit": ""}]
        self.send(topic, seq, data or np.uint64(seq).tobytes(), name="radial", arrays=arrays)


@pytest.fixture
def script():
    publisher = Script(zmq.Context.instance())
    yield publisher
    publisher.socket.unbind("inproc://script")
    publisher.socket.close(linger=0)


def summary(subscription):
    events = iter(lambda: subscription.receive(0.05), None)
    return [(int(event.frame[0]), event.lost) if isinstance(event, Patterns) else event for event in events]


def test_tells_of_gaps_a_lost_tail_and_a_restart(script):
    with script.subscribe() as subscription:
        script.pattern(10)
        script.send("status/", 1, topics={"pattern/radial/": 10, "pattern/other/": 99})
        script.pattern(13)
        script.pattern(14, data=b"short")
        script.socket.send_multipart([b"status/", b"\xc1"])
        script.send(
            "status/", 2, topics={"pattern/radial/": 15, "series/end/": 1}, last_end={"series": 1, "reduced": 9}
        )
        script.instance = "second"
        script.pattern(2)
        *before, end, restart, loss, last = summary(subscription)
    topic = "pattern/radial/"
    assert before == [(10, 0), Loss(topic, 2), (13, 2), Loss(topic, 2), Loss("series/end/", 1)]
    assert (type(end), end.reduced) == (SeriesEnd, 9)
    assert (restart, loss, last, subscription.lost) == (Restart("second"), Loss(topic, 1), (2, 3), 6)


def test_a_loss_is_logged_where_events_are_not_wanted(script, caplog):
    with script.subscribe(events=False) as subscription:
        script.pattern(1)
        script.pattern(5)
        assert summary(subscription) == [(1, 0), (5, 3)]
    assert "missed 3 messages of pattern/radial/" in caplog.text


def test_newest_skips_frames_but_no_boundary(script):
    with script.subscribe(newest=True) as subscription:
        script.send("series/start/", 1)
        for seq in (1, 2, 7):
            script.pattern(seq, "live/radial/")
        script.send("series/end/", 1)
        start, pattern, end = summary(subscription)
    assert (type(start), pattern, type(end)) == (SeriesStart, (7, 0), SeriesEnd)


def test_a_wrong_name_or_version_is_explained(script, caplog):
    with script.subscribe(name="radail", timeout=0.05) as subscription:
        script.send("status/", 1, topics={"pattern/radial/": 3})
        with pytest.raises(TimeoutError, match="pattern/radail/"):
            next(subscription)
        assert "nothing as 'radail' so far, only radial" in caplog.text
        script.send("status/", 2, version=2)
        with pytest.raises(ringstream.ServiceError, match="version 2"):
            subscription.receive(PATIENCE)
    with pytest.raises(ringstream.InputError, match="cannot connect"):
        ringstream.subscribe("nonsense://x")


def test_lossless_output_is_read_from_its_first_frame(sample):
    endpoint = f"tcp://127.0.0.1:{unused_ports(1)[0]}"
    with Live(sample, lossless=endpoint, cake="10x8") as live:
        series = live.reduce(v2_series(sample.frames))
        with ringstream.subscribe(endpoint, lossless=True, events=True, timeout=PATIENCE) as late:
            start, *patterns, end = until_end(late)
            assert (type(start), end.complete, late.lost) == (SeriesStart, True, 0)
            assert_identical(np.concatenate([part.intensity for part in patterns]), series["radial"]["intensity"])
            live.reduce(v2_series(sample.frames, series=2))
            assert (until_end(late)[-1].series, late.lost) == (2, 0)
    with pytest.raises(ringstream.InputError, match="lossless and newest"):
        ringstream.subscribe(endpoint, lossless=True, newest=True)
