"""Real CUDA errors in the service's process."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, poisson_frames, write_poni
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually, pyfai_patterns
from tests.support.streams import v2_array, v2_image, v2_message

pytestmark = pytest.mark.usefixtures("gpu")

SHAPE, BINS = (1000, 1200), 200


class Experiment:
    def __init__(self, folder, environment):
        self.poni = write_poni(folder / "calib.poni", SHAPE, Distance=0.15)
        self.environment = environment
        frames = poisson_frames(4, SHAPE, flagged=0)
        self.chunks = {dtype: [v2_array(frame.astype(dtype)) for frame in frames] for dtype in ("uint16", "uint32")}
        self.patterns = pyfai_patterns(pyFAI.load(str(self.poni)), frames, BINS)[1]
        self.program = folder / "ringstream"
        self.program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m tests.support.card_trouble "$@"\n')
        self.program.chmod(0o755)

    def serve(self, *flags):
        flags = ["--poni", self.poni, "--bins", BINS, "--drain-timeout", 60, *flags]
        process = {"env": self.environment, "cwd": Path(__file__).parents[2], "stdin": subprocess.PIPE}
        return Service(self.program, *flags, device="cuda", **process)

    def images(self, series, numbers, dtype="uint16"):
        return [v2_image({"threshold_1": self.chunks[dtype][number % 4]}, number, series) for number in numbers]

    def reduce(self, service, series, dtype="uint16"):
        messages = [v2_message("start", series), *self.images(series, range(8), dtype), v2_message("end", series)]
        self.assert_right(service.reduce(messages), 8)

    def assert_right(self, series, length):
        assert counts(series.end) == {"reduced": length}
        assert_same(series["radial"]["intensity"], self.patterns[np.arange(length) % 4])


@pytest.fixture(scope="module")
def experiment(gpu, tmp_path_factory, package_environment):
    pytest.importorskip("cupy")
    return Experiment(tmp_path_factory.mktemp("card"), package_environment)


def ask(service, trouble):
    service.process.stdin.write(f"{trouble}\n".encode())
    service.process.stdin.flush()


def cause(service, trouble):
    ask(service, trouble)
    eventually(lambda: f"card trouble: {trouble} is done" in service.log())


def test_illegal_access_under_load_loses_no_frame_and_shows_in_health(experiment):
    with experiment.serve("--overload", "hold") as service:
        experiment.reduce(service, 1)
        assert service.request("GET", "/healthz")[0] == 200
        service.send(v2_message("start", 2))
        ask(service, "fault")
        sent = 0
        while service.metric("ringstream_engine_failures_total") == 0:
            assert sent < 50_000, service.log()
            service.send(*experiment.images(2, range(sent, sent := sent + 32)))
            eventually(lambda sent=sent: service.metric("ringstream_frames_received_total") == 8 + sent)
        experiment.assert_right(service.reduce([v2_message("end", 2)]), sent)

        status, text = service.request("GET", "/healthz")
        assert status == 503 and "cuda:0 failed" in text and "illegal" in text
        assert service.wait_for("status/")["device"] == "cpu"
        experiment.reduce(service, 3, "uint32")
        assert service.stop() == 0


def test_illegal_access_ends_the_service_if_its_supervisor_is_to_restart_it(experiment):
    with experiment.serve("--on-engine-failure", "exit") as service:
        service.send(v2_message("start"), *experiment.images(1, range(4)))
        eventually(lambda: service.metric("ringstream_frames_reduced_total") == 4)
        cause(service, "fault")
        service.send(*experiment.images(1, [4]))
        series = service.collect()
        assert service.process.wait(PATIENCE) == 1
    assert series.end["reason"] == "shutdown" and "exiting, because cuda:0 failed" in service.log()
    experiment.assert_right(series, 5)


@pytest.mark.alone
def test_service_gets_by_without_card_memory_and_returns_to_the_card(experiment):
    with experiment.serve() as service:
        experiment.reduce(service, 1)
        cause(service, "fill")
        # Another pixel type needs another layout of the plan on the card.
        experiment.reduce(service, 2, "uint32")
        status, text = service.request("GET", "/healthz")
        assert status == 503 and "memory" in text

        cause(service, "free")
        numbers = itertools.count(3)

        def healthy_after_a_series():
            experiment.reduce(service, next(numbers), "uint32")
            return service.request("GET", "/healthz")[0] == 200

        eventually(healthy_after_a_series)
        assert service.wait_for("status/")["device"] == "cuda:0"
        assert service.stop() == 0
