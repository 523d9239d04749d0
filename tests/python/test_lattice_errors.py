"""A lattice's sigmas where they are hardest to get right."""

import numpy as np
import pytest

from tests.python.lattices import ABSENT, AMBIGUOUS, CERIA, reduced
from tests.support.peaks import counted, pulls
from tests.support.powder import SYSTEMS, Powder, cubic, lines_of, lines_of_system

TETRAGONAL = {"space_group": "P4mm", "cell": [3.99, 4.04]}


@pytest.fixture(scope="module")
def powder(tmp_path_factory):
    return Powder(tmp_path_factory.mktemp("powder"), (8, 500))


def tetragonal(a, c):
    return (a, a, c, 90, 90, 90)


def axes_pulls(found, a, c):
    return np.abs(np.concatenate([pulls(found, "a", a), pulls(found, "c", c)]))


@pytest.mark.parametrize("c", [4.01, 4.02, 4.0])
def test_a_splitting_that_is_not_resolved_lies_within_sigma(powder, c):
    means = [powder.mean(20, (lines_of(tetragonal(4.01, c), seed=seed), 400)) for seed in range(6)]
    found = reduced(powder.poni, counted(np.repeat(means, 10, axis=0)), {"cell": TETRAGONAL})["cell"]
    pull = axes_pulls(found, 4.01, c)
    assert len(pull) == 120
    # Its sign is not known, so sigma can only err on the safe side, but by no more than the lines' width allows.
    assert np.mean(pull < 1) > 0.64
    assert pull.max() < 4
    assert np.median(found["c_sigma"]) < 0.015


def test_bright_narrow_lines_beside_another_phase_give_no_false_splitting(powder):
    centres, areas = lines_of(cubic(3.2), "I")
    cs = np.linspace(3.945, 3.975, 24)
    means = [
        powder.mean(3000, (lines_of(tetragonal(3.96, c), seed=seed), 3e4), ((centres * stretch, areas), 3e4), width=0.2)
        for seed, (c, stretch) in enumerate(zip(cs, np.linspace(0.9, 1.1, len(cs)), strict=True))
    ]
    pull = axes_pulls(reduced(powder.poni, counted(np.array(means)), {"cell": TETRAGONAL})["cell"], 3.96, cs)
    assert len(pull) >= 0.9 * 2 * len(cs)
    assert np.mean(pull < 1) > 0.64
    assert pull.max() < 4


def test_three_nearly_equal_axes_are_right_or_ambiguous(powder):
    truth = (3.95, 3.958, 3.97, 90, 90, 90)
    means = [powder.mean(1000, (lines_of(truth, seed=seed), 1e4), width=0.25) for seed in range(20)]
    table = {"space_group": "Pmmm", "cell": [3.97, 4.0, 4.03]}
    found = reduced(powder.poni, counted(np.array(means)), {"cell": table})["cell"]
    assert set(found["failure"]) <= {0, AMBIGUOUS}
    for number, value in zip("abc", truth, strict=False):
        assert (np.abs(pulls(found, number, value)) < 4).all()


def test_a_fit_is_not_caught_where_lines_meet_by_chance(powder):
    # That happens at c / a = √6, which is 0.4 % from the truth.
    symbol, start, truth = SYSTEMS["tetragonal"]
    means = [powder.mean(2, (lines_of_system("tetragonal", seed), 20), width=0.45) for seed in range(8)]
    found = reduced(
        powder.poni, counted(np.repeat(means, 25, axis=0)), {"cell": {"space_group": symbol, "cell": start}}
    )
    pull = axes_pulls(found["cell"], truth[0], truth[2])
    assert len(pull) >= 0.95 * 400
    assert pull.max() < 4


def test_a_cell_is_absent_if_only_a_third_of_it_shows(powder):
    # Every line of this hexagonal cell is one of the trigonal cell's.
    symbol, start, _ = SYSTEMS["trigonal"]
    other = (start[0] / np.sqrt(3), start[0] / np.sqrt(3), start[1] / 3, 90, 90, 120)
    means = [powder.mean(3, (lines_of(other, seed=seed), 15), width=0.3) for seed in range(4)]
    found = reduced(
        powder.poni, counted(np.repeat(means, 10, axis=0)), {"cell": {"space_group": symbol, "cell": start}}
    )
    assert (found["cell"]["failure"] == ABSENT).all()


def test_sigmas_hold_the_truth_for_bright_lines_of_two_pixels(powder):
    pull, scale_pull = [], []
    cells = np.linspace(5.25, 5.45, 30)
    lines = [lines_of(cubic(a), "F", seed) for seed, a in enumerate(cells)]
    frames = counted(np.array([powder.mean(1000, (one, 1e4), width=0.2) for one in lines]))
    scales = [1e4 * areas[centres * a / 5.41 < 50].sum() for (centres, areas), a in zip(lines, cells, strict=True)]
    for bins in (430, 500, 620, 810, 1130, 1500):
        found = reduced(powder.poni, frames, {"cell": CERIA | {"range": [10, 50]}}, bins=bins)["cell"]
        pull.extend(np.abs(pulls(found, "a", cells)))
        scale_pull.extend(np.abs(pulls(found, "scale", scales)))
    assert len(pull) == 180
    assert np.mean(np.less(pull, 1)) == pytest.approx(0.683, abs=3 * np.sqrt(0.683 * 0.317 / 180))
    assert max(pull) < 4
    assert np.mean(np.less(scale_pull, 1)) > 0.6
    assert max(scale_pull) < 4


def test_scale_leaves_out_lines_that_have_moved_into_the_range(powder):
    # 420 starts at 51.9 nm⁻¹, and here lies at 50.6. It is far stronger than its multiplicity suggests.
    centres, areas = lines_of(cubic(5.55), "F")
    beyond = centres * 5.55 / 5.41 > 51.5
    frames = counted(powder.mean(500, ((centres, np.where(beyond, 1, areas)), 1e4)), 5)
    found = reduced(powder.poni, frames, {"cell": CERIA | {"range": [10, 51.5]}})["cell"]
    np.testing.assert_allclose(found["scale"], 1e4 * areas[~beyond].sum(), rtol=0.01)


def test_threads_and_batches_change_no_bit_of_a_scanned_splitting(powder):
    cells = [tetragonal(3.96, c) for c in (3.96, 4.0, 3.968)]
    frames = counted(np.array([powder.mean(1000, (lines_of(cell), 1e4)) for cell in cells] * 2))
    together = reduced(powder.poni, frames, {"cell": TETRAGONAL}, threads=2)["cell"]
    for index in (3, 5):
        alone = reduced(powder.poni, frames[index : index + 1], {"cell": TETRAGONAL})["cell"]
        for name in ("a", "c", "c_sigma", "scale", "chi2"):
            assert together[name][index] == alone[name][0]
