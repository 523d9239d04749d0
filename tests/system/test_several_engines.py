"""`--device` with a list. Two engines on one card stand in for two cards."""

import json

import pytest

from tests.support.data import poisson_frames, write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.service import Service
from tests.support.streams import v2_series

SHAPE = (96, 128)
FRAMES = poisson_frames(400, SHAPE, seed=5)


@pytest.fixture
def pair(device):
    return {"cpu": "cpu,cpu", "cuda": "cuda:0,0"}[device]


@pytest.fixture
def flags(tmp_path):
    return ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 64, "--cake", "32x12", "--errors", "poisson"]


def test_two_engines_give_the_same_bits_in_the_same_order(program, device, pair, flags, tmp_path):
    scan = write_frames(tmp_path / "scan.h5", FRAMES)
    alone = run_reduce(program, tmp_path / "one.h5", scan, *flags, device=device)
    together = run_reduce(program, tmp_path / "two.h5", scan, *flags, device=pair)
    with Service(program, *flags, device=pair) as service:
        live = service.reduce(list(v2_series(FRAMES)))
        status = json.loads(service.request("GET", "/api/status")[1])
        assert service.request("GET", "/healthz")[0] == 200

    assert status["device"] == pair and live.end["complete"]
    for name in ("radial", "cake"):
        assert live[name]["frame"].tolist() == list(range(len(FRAMES)))
        assert live[name]["intensity"].tobytes() == together[f"{name}:I"].tobytes() == alone[f"{name}:I"].tobytes()
        assert live[name]["sigma"].tobytes() == together[f"{name}:I_errors"].tobytes()


def test_a_card_that_is_not_there_is_named(program, flags, gpu_present, tmp_path):
    scan = write_frames(tmp_path / "scan.h5", FRAMES[:2])
    run = run_reduce(program, tmp_path / "out.h5", scan, *flags, device="cuda:0,99", status=1)
    assert f"cannot use cuda:{99 if gpu_present else 0}" in run.log
