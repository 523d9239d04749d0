"""An engine that fails or hangs in the real process. tests/python/test_gpu_faults.py does the same to a card."""

import itertools
import json

import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same
from tests.support.process import preloading
from tests.support.saving import FRAMES, end, saving_service, start
from tests.support.service import PATIENCE
from tests.support.serving import counts, eventually, pyfai_patterns
from tests.support.streams import v2_array, v2_image

BINS = 30
CHUNKS = [v2_array(frame, "bszstd") for frame in FRAMES]


def images(series, numbers):
    return [v2_image({"threshold_1": CHUNKS[number]}, number, series) for number in numbers]


def whole(series):
    return [start(series, 8), *images(series, range(8)), end(series)]


@pytest.fixture(scope="module")
def mock_decoder(tmp_path_factory):
    return preloading("mock_decoder.cpp", tmp_path_factory.mktemp("decoder"))


@pytest.fixture
def serve(program, tmp_path, mock_decoder):
    """Faults are asked for by files in tmp_path."""
    environment = mock_decoder | {"DECODER_FAULTS": str(tmp_path)}
    return lambda *flags: saving_service(program, tmp_path, "--bins", BINS, "--save-wait", 60, *flags, env=environment)


def assert_right(series, folder, numbers=range(8)):
    assert series["radial"]["frame"].tolist() == list(numbers)
    geometry = pyFAI.load(str(folder / "calibration.poni"))
    assert_same(series["radial"]["intensity"], pyfai_patterns(geometry, FRAMES[list(numbers)], BINS)[1])


def await_recovery(service, folder):
    numbers = itertools.count(100)

    def healthy_after_a_series():
        assert_right(service.reduce(whole(next(numbers))), folder)
        return service.request("GET", "/healthz")[0] == 200

    eventually(healthy_after_a_series)
    assert service.metric("ringstream_engine_degraded") == 0


def test_failed_batch_is_redone_and_the_engine_recovers(serve, tmp_path):
    with serve() as service:
        (tmp_path / "fail-once").touch()
        series = service.reduce(whole(1))
        assert series.end["complete"]
        assert_right(series, tmp_path)
        status, text = service.request("GET", "/healthz")
        assert status == 503 and "bad_alloc" in text
        assert service.metric("ringstream_engine_degraded") == service.metric("ringstream_engine_failures_total") == 1
        await_recovery(service, tmp_path)
        assert service.stop() == 0


def test_frames_that_no_engine_can_reduce_are_counted(serve, tmp_path):
    with serve() as service:
        (tmp_path / "fail").touch()
        series = service.reduce(whole(1))
        assert (counts(series.end), series.names()) == ({"rejected": 8}, set())
        assert service.metric("ringstream_frames_rejected_total", reason="engine_error") == 8
        (tmp_path / "fail").unlink()
        assert_right(service.reduce(whole(2)), tmp_path)


def test_hung_batch_is_redone_and_its_late_result_is_not_published(serve, tmp_path):
    with serve("--hang-timeout", 2) as service:
        (tmp_path / "hang-once").touch()
        series = service.reduce(whole(1))
        assert series.end["complete"]
        assert_right(series, tmp_path)
        state = json.loads(service.request("GET", "/api/status")[1])
        assert "hangs" in state["engine_error"] and state["stall"] is None and state["buffered_frames"] == 0
        assert service.request("GET", "/healthz")[0] == 503
        (tmp_path / "resume").touch()
        await_recovery(service, tmp_path)
        assert service.metric("ringstream_frames_received_total") == service.metric("ringstream_frames_reduced_total")
        assert service.stop() == 0


def test_signal_ends_a_service_whose_batch_hangs(serve, tmp_path):
    with serve("--hang-timeout", 2, "--drain-timeout", 60) as service:
        (tmp_path / "hang-once").touch()
        service.send(start(1, 8), *images(1, [0]))
        eventually(lambda: not (tmp_path / "hang-once").exists())
        assert service.stop() == 0
        assert_right(service.collect(), tmp_path, [0])


@pytest.mark.parametrize(("fault", "cause"), [("fail-once", "bad_alloc"), ("hang-once", "hangs")])
def test_service_finishes_and_exits_for_its_supervisor(serve, tmp_path, fault, cause):
    with serve("--on-engine-failure", "exit", "--hang-timeout", 2, "--drain-timeout", 60) as service:
        service.send(start(1, 8), *images(1, range(3)))
        eventually(lambda: service.metric("ringstream_frames_reduced_total") == 3)
        (tmp_path / fault).touch()
        service.send(*images(1, [3]))
        series = service.collect()
        assert service.process.wait(PATIENCE) == 1
    assert (series.end["reason"], counts(series.end)) == ("shutdown", {"reduced": 4})
    assert_right(series, tmp_path, range(4))
    with h5py.File(series.end["file"]) as file:
        np.testing.assert_array_equal(file["entry/radial/data/I"][:4], series["radial"]["intensity"])
    assert any("exiting, because" in line and cause in line for line in service.log().splitlines())


def test_service_that_is_stuck_past_rescue_says_so_and_exits(serve, tmp_path):
    with serve("--hang-timeout", 0.5) as service:
        (tmp_path / "hang").touch()
        service.send(start(1, 8), *images(1, range(8)))
        assert service.process.wait(PATIENCE) == 1
    assert "a batch on the CPU has not returned for 2.5 s; 8 frames that wait are lost" in service.log()
