"""Maps over motors: the grid that is found for each kind of scan, against the truth and scipy's binning."""

import numpy as np
import pytest
import ringstream
from scipy.stats import binned_statistic_2d

from tests.support.peaks import Rings

X, Y = -0.7 + 0.1 * np.arange(21), 12 + 0.25 * np.arange(14)
ROI = {"regions": {"left": {"columns": [0, 4]}, "right": {"columns": [4, 8]}}}


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Maps each frame's own number."""
    poni = Rings(tmp_path_factory.mktemp("maps"), (8, 8)).poni

    def run(x, y=None, **keys):
        values = {"x": x} | ({} if y is None else {"y": y})
        tables = {"roi": ROI, "map": {"input": "roi.mean.right", "over": list(values)} | keys}
        frames = np.zeros((len(x), 8, 8), "u4")
        frames[..., 4:] = np.arange(len(x))[:, None, None]
        reducer = ringstream.Reducer(poni, device="cpu", threads=1, radial=False, reductions=tables)
        return reducer.patterns(frames, "map", values=values)

    return run


def raster(xs=X, ys=Y, snake=False):
    """The positions in the scan's order, and the frame at each point."""
    x, y = np.meshgrid(xs, ys)
    frames = np.arange(x.size).reshape(x.shape)
    if snake:
        x[1::2], frames[1::2] = x[1::2, ::-1].copy(), frames[1::2, ::-1].copy()
    return x.ravel(), y.ravel(), frames


def jittered(positions, step, part, seed):
    return positions + np.random.default_rng(seed).normal(0, part * step, len(positions))


def assert_is_scipys(found, x, y):
    edges = [np.r_[-1e9, (axis[1:] + axis[:-1]) / 2, 1e9] for axis in (found.y, found.x)]
    for ours, statistic in [(found.mean, "mean"), (found.count, "count")]:
        np.testing.assert_allclose(ours, binned_statistic_2d(y, x, np.arange(len(x)), statistic, edges).statistic)


@pytest.mark.parametrize(
    ("xs", "ys"), [(X, Y), (X[:2], Y[:2]), (X[:1], Y), (np.geomspace(1, 100, 9), Y), (np.r_[X, X + 50], Y[:3])]
)
@pytest.mark.parametrize("snake", [False, True])
def test_a_raster_gives_exactly_its_points(mapped, xs, ys, snake):
    x, y, frames = raster(xs, ys, snake)
    found = mapped(x, y)
    for ours, truth in [(found.x, xs), (found.y, ys), (found.mean, frames), (found.count, np.ones(frames.shape))]:
        np.testing.assert_array_equal(ours, truth)
    assert found.dims["mean"] == ("y", "x") and found.frame_count.tolist() == [len(x)]
    np.testing.assert_array_equal(mapped(y, x).mean, frames.T)


def test_lost_positions_and_an_early_end_leave_empty_cells(mapped):
    x, y, frames = raster()
    x[frames[5]] = x[7] = np.nan
    found = mapped(x[:-9], y[:-9])
    absent = np.isin(frames, [*frames[5], 7]) | (frames >= len(x) - 9)
    np.testing.assert_array_equal(found.mean, np.where(absent, np.nan, frames))
    np.testing.assert_array_equal(found.count, ~absent)
    np.testing.assert_allclose(found.y, Y)


@pytest.mark.parametrize(("part", "repeats", "digits"), [(1e-4, 1, 9), (0.02, 3, 9), (0.02, 1, 2), (0.15, 1, 9)])
@pytest.mark.parametrize("seed", range(3))
def test_jitter_leaves_the_raster(mapped, part, repeats, digits, seed):
    x, y, frames = raster(snake=True)
    x = jittered(x.repeat(repeats), 0.1, part, seed).round(digits + 1)
    y = jittered(y.repeat(repeats), 0.25, part, seed + 10).round(digits)
    found = mapped(x, y)
    np.testing.assert_allclose(found.x, X, atol=0.015)
    np.testing.assert_allclose(found.y, Y, atol=0.04)
    assert np.mean(found.mean == repeats * frames + (repeats - 1) / 2) > 0.97
    assert_is_scipys(found, x, y)


@pytest.mark.parametrize("part", [0, 0.1])
@pytest.mark.parametrize("lines", [2, 9])
def test_an_encoders_last_digit_does_not_split_a_line(mapped, part, lines):
    x, y, frames = raster()
    y[frames[:lines, :3]] -= 0.0125
    found = mapped(jittered(x, 0.1, part, 1), y)
    np.testing.assert_allclose(found.y, Y)
    np.testing.assert_array_equal(found.mean, frames)


def test_lines_that_lie_close_stay_apart(mapped):
    ys = np.sort(np.r_[Y, Y[4] + 0.0125])
    x, y, frames = raster(ys=ys)
    for positions in (x, jittered(x, 0.1, 0.1, 1)):
        np.testing.assert_array_equal(mapped(positions, y).mean, frames)


def test_a_fly_scan_keeps_its_lines(mapped):
    x, y, _ = raster(np.arange(60.0), snake=True)
    x = jittered(x + np.random.default_rng(1).random(len(Y)).repeat(60), 1, 0.1, 2)
    y = jittered(y, 0.25, 0.01, 3)
    found = mapped(x, y)
    np.testing.assert_allclose(found.y, Y, atol=0.002)
    assert 45 <= len(found.x) <= 61 and np.mean(found.count == 0) < 0.03
    assert_is_scipys(found, x, y)


@pytest.mark.parametrize("kind", ["Fermat", "Archimedes"])
def test_a_spiral_has_no_holes(mapped, kind):
    radius = np.sqrt(np.arange(2000) / 2000)
    angle = np.arange(2000) * np.pi * (3 - np.sqrt(5)) if kind == "Fermat" else 2 * np.pi * 15 * radius
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    found = mapped(x, y)
    assert min(found.mean.shape) >= 25
    assert np.mean(found.count[np.hypot(found.x, found.y[:, None]) < 0.9] == 0) < 0.02
    assert_is_scipys(found, x, y)


def test_one_motor(mapped):
    energies = np.r_[np.arange(0, 50, 10), np.arange(50, 60, 0.5), np.arange(60, 200, 20)]
    found = mapped(np.r_[energies, energies[::-1]])
    np.testing.assert_array_equal(found.x, energies)
    np.testing.assert_array_equal(found.mean, len(energies) - 0.5)
    found = mapped(jittered(X.repeat(4), 0.1, 0.02, 1))
    np.testing.assert_allclose(found.x, X, atol=0.005)
    np.testing.assert_array_equal(found.mean, 4 * np.arange(21) + 1.5)


def test_shape_and_ranges(mapped):
    x, y, frames = raster()
    whole = [[X[0], X[-1]], [Y[-1], Y[0]]]
    for keys in [{"shape": [21, 14], "ranges": whole}, {"ranges": whole}, {"shape": "21x14", "ranges": whole}]:
        found = mapped(x[:50], y[:50], **keys)
        np.testing.assert_array_equal(found.mean, np.where(frames < 50, frames, np.nan))
        np.testing.assert_allclose(found.y, Y)
    np.testing.assert_array_equal(mapped(x, y, ranges="-0.5:0.5,13:14").mean, frames[4:9, 2:13])
    found = mapped(x, y, shape=[4, 3])
    assert found.mean.shape == (3, 4)
    assert_is_scipys(found, x, y)


def test_other_names_of_a_number(mapped):
    x, y, frames = raster()
    np.testing.assert_array_equal(mapped(x, y, input="roi.right").mean, 32 * frames)
    np.testing.assert_array_equal(mapped(x, y, input="roi.pixels.left").mean, 32)
    np.testing.assert_array_equal(mapped(x, y, input="roi.value_x").mean[3], X)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"input": "roi.mean"}, 'choose the region as "roi.mean.PART", with one of left, right'),
        ({"input": "roi.centre"}, "no array 'centre'; expected one of sum, mean"),
        ({"input": "roi.mean.left.2"}, "one number without '.2'"),
        ({"input": "rio.mean"}, "'rio' does not exist"),
        ({"over": ["x", "y", "z"]}, "one or two different"),
        ({"over": ["x", "z"]}, r"\bz\b"),
        ({"shape": [3]}, "a count of points for each motor"),
        ({"shape": [1e5, 1e5]}, "at most 4194304"),
        ({"ranges": [[0, 1]]}, "for each motor"),
        ({"ranges": [[0, 1], [2, 2]]}, "for each motor"),
    ],
)
def test_mistakes_are_named(mapped, keys, message):
    with pytest.raises(ringstream.InputError, match=message):
        mapped(X, X, **keys)
