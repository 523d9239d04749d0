"""Settings hold whole: every monitor divides, and a window keeps the unit that it was written in."""

import json

import h5py
import numpy as np
import pytest

from tests.support.control import hold, patch, state
from tests.support.data import assert_same, poisson_frames
from tests.support.files import run_reduce, write_frames
from tests.support.reductions import SHAPE, Experiment
from tests.support.saving import call
from tests.support.service import Service


def two_theta(q):
    return np.degrees(2 * np.arcsin(np.asarray(q) * 0.08 / (4 * np.pi)))


def test_monitors_multiply_and_each_must_be_above_zero(program, tmp_path):
    frames = write_frames(tmp_path / "x.h5", np.full((5, *SHAPE), 10, "u2"))
    with h5py.File(frames, "a") as file:
        file.update(i0=[2, -0.002, -2, 2, 4], transmission=[0.25, 0.25, -0.25, 0, 0.5])
    flags = ["--poni", Experiment(tmp_path).poni, "--no-solid-angle", "--bins", 5, "--sum-frames", "series"]
    result = run_reduce(program, tmp_path / "out.h5", frames, *flags, "--monitor", "i0", "--monitor", "transmission")
    assert_same(result["radial:I"], np.c_[[20, np.nan, np.nan, np.nan, 5]] * np.ones(5))
    assert_same(result["summed:I"], np.full((1, 5), 20 / 2.5))
    assert result["summed:frame_count"].tolist() == [2]


def test_a_region_that_sums_below_zero_divides_nothing(program, tmp_path):
    frames = np.full((2, *SHAPE), 10, "f4")
    frames[1, 0] = -0.5
    config = Experiment(tmp_path).config("normalize_by = 'roi.air'\nreductions.roi.regions.air.rows = [0, 1]")
    result = run_reduce(program, tmp_path / "out.h5", write_frames(tmp_path / "x.h5", frames), "--config", config)
    assert np.isfinite(result["radial:I"]).any(axis=1).tolist() == [True, False]


def test_pixels_that_a_flat_marks_with_a_negative_value_are_left_out(program, tmp_path):
    experiment = Experiment(tmp_path)
    flat = np.ones(SHAPE)
    flat[::3] = -1
    flags = ["--poni", experiment.poni, "--flat", experiment.save("flat.npy", flat), "--no-solid-angle", "--bins", 5]
    result = run_reduce(program, tmp_path / "o.h5", write_frames(tmp_path / "x.h5", np.full(SHAPE, 10, "u2")), *flags)
    assert_same(result["radial:I"], np.full((1, 5), 10))


WINDOWS = """
    range = "2:6"
    bins = 8
    cake = "4x2"
    [reductions]
    uneven = { edges = [1, 2, 4] }
    bump = { peak = [3, 5] }
    texture = { profile = 6, split = "none" }
    fixed = { unit = "q_nm^-1" }
    grazing = { map = "4x4", qip-range = [-2, 2], qoop_range = [0, 4] }
    roi.regions.first.ring = [2, 3]
"""


@pytest.mark.parametrize(
    ("unit", "convert"), [("2th_deg", two_theta), ("q_A^-1", lambda q: q / 10), ("d_nm", lambda q: 2 * np.pi / q)]
)
def test_a_flag_changes_the_axis_and_not_the_files_windows(program, tmp_path, unit, convert):
    experiment = Experiment(tmp_path)
    frames = write_frames(tmp_path / "x.h5", np.rint(10 + 900 * np.exp(-(((experiment.q - 4) / 0.2) ** 2)))[None])
    result = run_reduce(program, tmp_path / "out.h5", frames, "--config", experiment.config(WINDOWS), "--unit", unit)

    def assert_centres(name, edges):
        assert_same(result[f"{name}:radial_axis"], (edges[1:] + edges[:-1]) / 2, what=name)

    ends = np.sort(convert(np.array([2.0, 6.0])))
    assert_centres("radial", np.linspace(*ends, 9))
    assert_centres("cake", np.linspace(*ends, 5))
    assert_centres("uneven", np.sort(convert(np.array([1.0, 2.0, 4.0]))))
    assert_centres("fixed", np.linspace(2, 6, 9))
    assert result["bump:centre"][0] == pytest.approx(convert(4.0), rel=0.01)
    assert np.isfinite(result["texture:I"]).all()
    assert result["roi:pixels"][0, 0] == ((experiment.q >= 2) & (experiment.q < 3)).sum()
    recorded = json.loads(result["provenance/settings"])["reductions"]
    assert recorded["radial"]["range"] == [2, 6, "q_nm^-1"]
    assert recorded["grazing"]["qip_range"] == pytest.approx([-0.2, 0.2] if unit == "q_A^-1" else [-2, 2])


def test_a_window_given_with_its_unit_is_in_that_unit(program, tmp_path):
    frames = write_frames(tmp_path / "x.h5", poisson_frames(1, SHAPE))
    flags = ["--poni", Experiment(tmp_path).poni, "--bins", 1, "--range", "0.2:0.6 q_A^-1"]
    assert_same(run_reduce(program, tmp_path / "out.h5", frames, *flags)["radial:radial_axis"], [4.0])


def test_windows_keep_their_unit_through_changes_reloads_and_restarts(program, tmp_path):
    experiment = Experiment(tmp_path)
    flags = ["--config", experiment.config("reductions.roi.regions.first.ring = [2, 3]"), "--range", "2:6"]
    flags += ["--state-folder", tmp_path / "state"]

    def windows(service):
        reductions = state(service)["reductions"]
        ring = reductions["roi"]["regions"]["first"]
        return reductions["radial"]["unit"], reductions["radial"]["range"], [*ring["ring"], ring["unit"]]

    with Service(program, *flags) as service:
        assert state(service)["settings"]["range"] == [2, 6]
        patch(service, unit="2th_deg")
        assert windows(service) == ("2th_deg", [2, 6, "q_nm^-1"], [2, 3, "q_nm^-1"])
        assert state(service)["settings"]["range"] == [2, 6, "q_nm^-1"]
        patch(service, range=[1, 4])
        assert windows(service)[1] == state(service)["settings"]["range"] == [1, 4]
        call(service, "DELETE", "/api/config/changes/unit")
        assert windows(service)[:2] == ("q_nm^-1", [1, 4, "2th_deg"])

        experiment.config("unit = 'q_A^-1'\nreductions.roi.regions.first.ring = [0.2, 0.3]")
        call(service, "POST", "/api/config/reload")
        assert windows(service) == ("q_A^-1", [1, 4, "2th_deg"], [0.2, 0.3, "q_A^-1"])
        call(service, "DELETE", "/api/config/changes")
        assert windows(service)[1] == [2, 6, "q_nm^-1"]
        hold(service, range=[0.1, 0.5])
    with Service(program, *flags, "--unit", "2th_deg") as service:
        assert windows(service) == ("2th_deg", [0.1, 0.5, "q_A^-1"], [0.2, 0.3, "q_A^-1"])
