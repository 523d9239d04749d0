"""`reject_outliers`: what it finds, and how often it is wrong."""

import numpy as np
import pyFAI
import pytest
import ringstream

from tests.support.data import write_poni
from tests.support.goniometers import SHAPE as ARM_SHAPE
from tests.support.goniometers import arm

SHAPE = (24, 28)
FRAME = np.arange(20)


class Solution:
    def __init__(self, folder):
        self.poni = write_poni(folder / "calibration.poni", SHAPE)
        q = pyFAI.load(str(self.poni)).center_array(SHAPE, unit="q_nm^-1")
        self.q = q / q.max()
        self.curve = 0.5 + 3 * np.exp(-8 * self.q**2)
        self.random = np.random.default_rng(7)

    def frames(self, counts, scale, excess=0):
        """`excess` is each frame's further scattering at low q, as a fraction."""
        scale, excess = (np.asarray(one, float)[:, None, None] for one in np.broadcast_arrays(scale, excess))
        return self.random.poisson(counts * scale * self.curve * (1 + excess * np.exp(-6 * self.q))).astype(np.uint32)

    def selection(self, images, values=None, **settings):
        settings = {"sum_frames": "series", "bins": 30, "reject_outliers": True} | settings
        reducer = ringstream.Reducer(self.poni, device="cpu", threads=1, **settings)
        name = "cakes_selection" if "reductions" in settings else "summed_selection"
        return reducer.patterns(images, name, values=values)


@pytest.fixture
def solution(tmp_path):
    return Solution(tmp_path)


def left_out(selection):
    return np.flatnonzero(np.asarray(selection.kept) == 0).tolist()


@pytest.mark.parametrize("counts", [20, 1e5])
@pytest.mark.parametrize("bad", [[7, 13], [0, 1], list(range(7)), list(range(0, 20, 3))])
def test_bubbles_and_frames_without_beam_are_left_out(solution, counts, bad):
    jitter = solution.random.normal(1, 0.02, 20)
    assert left_out(solution.selection(solution.frames(counts, jitter, 4 * np.isin(FRAME, bad)))) == bad
    assert left_out(solution.selection(solution.frames(counts, jitter * ~np.isin(FRAME, bad)))) == bad


@pytest.mark.parametrize(
    ("damage", "last_good"),
    [(0.05 * np.maximum(FRAME - 11, 0), 11), (0.05 * np.maximum(FRAME - 5, 0), 5), (1 - np.exp(-FRAME / 8), 0)],
)
def test_the_frames_before_radiation_damage_are_kept(solution, damage, last_good):
    kept = np.asarray(solution.selection(solution.frames(1e5, 1, damage)).kept)
    assert kept[: last_good + 1].all()
    assert not kept[last_good + 3 :].any()


def test_a_long_series_follows_the_beam_but_not_the_sample(solution):
    frame = np.arange(700)
    beam = np.exp(-frame / 5000) * ((frame < 400) | (frame >= 500))
    selection = solution.selection(solution.frames(1e5, beam, 0.1 * (frame >= 600)))
    assert left_out(selection) == [*range(400, 500), *range(600, 700)]
    assert selection.labels["reasons"][np.asarray(selection.reason)[-1]] == "outlier"


@pytest.mark.parametrize(
    ("counts", "settings"),
    [
        (1, {"split": "none", "errors": "poisson", "sum_frames": 100}),
        (30, {"split": "bbox", "bins": 200, "sum_frames": 20}),
        (1e4, {"split": "full", "log_bins": True, "range": (0.05, 2), "errors": "counting"}),
        (30, {"sum_frames": False, "reductions": {"cakes": {"cake": "12x8", "sum_frames": 50}}}),
    ],
)
def test_good_frames_are_left_out_at_about_the_stated_rate(solution, counts, settings):
    count, rate = 1000, 0.05
    beam = solution.random.normal(1, 0.05, count)
    monitor = {"i0": beam * solution.random.normal(1, 0.01, count)}
    frames = solution.frames(counts, beam)
    selection = solution.selection(frames, monitor, monitor="i0", outlier_rate=rate, outlier_tolerance=0, **settings)
    assert count * rate / 5 < len(left_out(selection)) < count * rate + 3 * np.sqrt(count * rate)


def test_the_frames_of_a_moving_detector_are_compared_where_they_overlap(tmp_path):
    goniometer = arm(tmp_path / "arm.json")
    angles = 20 + FRAME % 4 * 0.3
    means = []
    for angle in angles:
        integrator = goniometer.get_ai(angle)
        two_theta = integrator.center_array(ARM_SHAPE, unit="2th_deg")
        means.append(2000 * (2 + np.sin(two_theta)) * integrator.solidAngleArray(ARM_SHAPE))
    means[6] *= 1 + 0.3 * (two_theta < np.median(two_theta))
    reducer = ringstream.Reducer(
        goniometer=tmp_path / "arm.json",
        unit="2th_deg",
        range=(0, 50),
        bins=500,
        sum_frames="series",
        reject_outliers=True,
        device="cpu",
    )
    frames = np.random.default_rng(3).poisson(means).astype(np.uint32)
    assert left_out(reducer.patterns(frames, "summed_selection", values={"tth": angles})) == [6]


def test_a_list_may_be_a_range_but_not_empty(solution):
    frames = solution.frames(5, np.ones(8))
    assert left_out(solution.selection(frames, frames=range(1, 8, 2), reject_outliers=False)) == [0, 2, 4, 6]
    with pytest.raises(ringstream.InputError, match="FIRST:END"):
        solution.selection(frames, frames=[])
