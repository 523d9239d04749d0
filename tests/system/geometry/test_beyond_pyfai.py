"""Binnings that pyFAI lacks or approximates, against NumPy histograms of points and boxes."""

from types import SimpleNamespace

import numpy as np
import pytest
from pyFAI import load
from pyFAI.units import get_unit_fiber

from tests.support.data import assert_same, empty_as_nan
from tests.system.geometry.setups import Setup, reduce_frame

# Long enough to hold both the curved pixels near the beam and straight ones.
SETUPS = {
    "tilted": Setup((7.3, 16.8), (0.01, -0.005, 0.1), shape=(16, 60), distance=0.033),
    "mirrored_beam_on_a_corner": Setup((9, 45), (0, 0, 0), shape=(16, 60), distance=0.033, orientation=2),
}
EDGES = [0.7, 1.0, 2.5, 2.6, 9.0, 21.3]
GRAZING = {"incident_angle": 4.0, "tilt_angle": 11.0}
MAP = {"map": "22x18", "qip_range": [-16.1, 17.2], "qoop_range": [-4.3, 4.4]} | GRAZING
RANGE = [1.9, 23.7]
SPLITS = ("none", "bbox", "full")

# Each with its radial and its azimuthal edges.
BINNINGS = {
    "log": ({"bins": 25, "log_bins": True, "range": [0.4, 25]}, np.geomspace(0.4, 25, 26), None),
    "edges": ({"edges": EDGES}, EDGES, None),
    "wrapped": ({"cake": "5x7", "edges": EDGES, "azimuth_range": [171, -151]}, EDGES, np.linspace(171, 209, 8)),
    "from_zero": ({"cake": "5x9", "edges": EDGES, "azimuth_range": [1, 361]}, EDGES, np.linspace(1, 361, 10)),
    "centred": ({"cake": "5x8", "edges": EDGES, "first_slice_centre": 90}, EDGES, np.linspace(67.5, 427.5, 9)),
    "one_slice": ({"cake": "5x1", "edges": EDGES, "first_slice_centre": 0}, EDGES, [-180, 180]),
}
REDUCTIONS = {
    **{f"{name}_{split}": keys | {"split": split} for name, (keys, _, _) in BINNINGS.items() for split in SPLITS},
    **{f"map_{split}": MAP | {"split": split} for split in SPLITS},
    **{
        f"sample_{number}": GRAZING | {"map": "20x16", "sample_orientation": number, "split": "none"}
        for number in range(1, 9)
    },
    **{f"sector_{split}": {"edges": EDGES, "azimuth_range": [170, 190], "split": split} for split in SPLITS},
    "sector_backwards": {"edges": EDGES, "azimuth_range": [170, -170], "split": "bbox"},
    "sector_negative": {"edges": EDGES, "azimuth_range": [-190, -170], "split": "bbox"},
    "even_sector": {"bins": 10, "range": RANGE, "azimuth_range": [170, 190], "split": "none"},
    "even_pattern": {"bins": 10},
    "even_slices": {"cake": "10x8", "first_slice_centre": 0},
    "whole_cake": {"cake": "30x36", "split": "full"},
    "whole_map": GRAZING | {"map": "30x30", "split": "full"},
    "whole_log": {"bins": 30, "log_bins": True, "split": "none"},
    "exact_cake": {"cake": "24x20", "range": RANGE, "azimuth_range": [-130, 160], "split": "full"},
    "exact_profile": {"profile": 20, "range": RANGE, "azimuth_range": [-130, 160], "split": "full"},
    "d_none": {"unit": "d_A", "split": "none"},
    "d_bbox": {"unit": "d_A", "split": "bbox"},
    "d_full": {"unit": "d_A", "split": "full"},
    "variance": BINNINGS["one_slice"][0] | {"split": "full", "errors": "counting"},
    "variance_of_pattern": {"edges": EDGES, "split": "full", "errors": "counting"},
}


def polar(setup, row, column):
    x, y, z = setup.lab(row, column)
    q = 4e-9 * np.pi / setup.wavelength * np.sin(np.arctan2(np.hypot(x, y), z) / 2)
    return q, np.degrees(np.arctan2(y, x))


def surface(setup, row, column):
    """q∥ and q⊥, by projection on the surface's normal."""
    ray = np.stack(setup.lab(row, column), axis=-1)
    q = 2e-9 * np.pi / setup.wavelength * (ray / np.linalg.norm(ray, axis=-1, keepdims=True) - [0, 0, 1])
    incidence, tilt = np.radians([GRAZING["incident_angle"], GRAZING["tilt_angle"]])
    up, sideways = np.array([0, np.cos(incidence), -np.sin(incidence)]), np.array([1, 0, 0])
    normal, across = np.cos(tilt) * up - np.sin(tilt) * sideways, np.cos(tilt) * sideways + np.sin(tilt) * up
    out_of_plane = q @ normal
    return np.copysign(np.linalg.norm(q - out_of_plane[..., None] * normal, axis=-1), q @ across), out_of_plane


def lattice(shape, points, step):
    """A Fibonacci lattice in each pixel, shifted at random so that its errors do not add up along a bin's edge."""
    rows, columns = np.indices(shape)[..., None]
    down, across = np.random.default_rng(1).random((2, *shape, 1))
    index = np.arange(points)
    return rows + (index / points + down) % 1, columns + (index * step / points + across) % 1


@pytest.fixture(scope="module", params=SETUPS)
def scene(request, program, device, tmp_path_factory):
    setup, folder = SETUPS[request.param], tmp_path_factory.mktemp(request.param)
    frame = np.random.default_rng(5).integers(50, 150, setup.shape, dtype=np.uint16)
    poni = setup.write(folder)
    settings = {"poni": str(poni), "sums": True, "solid_angle": False}
    series = reduce_frame(program, device, folder, frame, settings, REDUCTIONS)
    rows, columns = np.indices(setup.shape)[..., None]
    places = {
        "centre": (rows + 0.5, columns + 0.5),
        "corners": (rows + np.array([0, 1, 1, 0]), columns + np.array([0, 0, 1, 1])),
        "fine": lattice(setup.shape, 2584, 1597),
    }
    return SimpleNamespace(
        poni=poni,
        frame=frame,
        series=series,
        polar={name: polar(setup, *place) for name, place in places.items()},
        surface={name: surface(setup, *place) for name, place in places.items()},
    )


def histogram(frame, points, radial_edges, other_edges, periodic=True):
    radial, other = points
    if periodic:
        other = (other - other_edges[0]) % 360 + other_edges[0]
    weights = np.broadcast_to(frame[..., None] / radial.shape[-1], radial.shape)
    return np.histogram2d(other.ravel(), radial.ravel(), [other_edges, radial_edges], weights=weights.ravel())[0]


def boxes(coordinates, axis, periodic=False):
    centre = coordinates["centre"][axis]
    distance = np.abs(coordinates["corners"][axis].astype(np.float32) - centre)
    half = (np.minimum(distance, 360 - distance) if periodic else distance).max(axis=-1, keepdims=True)
    return centre - half, centre + half


def overlaps(low, high, edges):
    return np.diff(np.clip(np.asarray(edges, float), low, high), axis=-1) / (high - low)


def signal(scene, name):
    return scene.series[name]["sum_signal"][0]


def assert_as_supersampled(ours, sampled):
    """The sampling itself is good to about a count: a hundredth of one pixel."""
    np.testing.assert_allclose(ours, sampled, rtol=1e-3, atol=2)
    assert np.abs(ours - sampled).sum() < 3e-3 * sampled.sum()


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("name", BINNINGS)
def test_bins_hold_what_lies_between_their_edges(scene, name, split):
    _, radial_edges, azimuth_edges = BINNINGS[name]
    ours = np.atleast_2d(signal(scene, f"{name}_{split}"))
    azimuth_edges = np.array([-180, 180] if azimuth_edges is None else azimuth_edges, float)
    if split == "none":
        assert_same(ours, histogram(scene.frame, scene.polar["centre"], radial_edges, azimuth_edges), 1e-12)
    elif split == "full":
        assert_as_supersampled(ours, histogram(scene.frame, scene.polar["fine"], radial_edges, azimuth_edges))
    else:
        rings = overlaps(*boxes(scene.polar, 0), radial_edges)
        slices = sum(overlaps(*boxes(scene.polar, 1, True), azimuth_edges + turn) for turn in (-720, -360, 0, 360))
        expected = np.einsum("ij,ija,ijr->ar", scene.frame, slices, rings)
        # Azimuths of corners are rounded in degrees here, and in radians there.
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-3)


def test_axes_are_the_centres_asked_for(scene):
    assert_same(scene.series["log_bbox"]["radial"], np.geomspace(0.4, 25, 51)[1::2], 1e-14)
    assert_same(scene.series["edges_bbox"]["radial"], np.convolve(EDGES, [0.5, 0.5], "valid"), 1e-14)
    assert_same(scene.series["wrapped_bbox"]["azimuth"], np.linspace(171, 209, 15)[1::2], 1e-14)
    assert scene.series["centred_bbox"]["azimuth"].tolist() == list(range(90, 450, 45))


def test_a_sector_wraps_however_it_is_written(scene):
    assert_same(
        signal(scene, "sector_none"), histogram(scene.frame, scene.polar["centre"], EDGES, [170, 190])[0], 1e-12
    )
    low, high = boxes(scene.polar, 1, True)
    touching = ((high >= 170) | (low <= -170)) * scene.frame[..., None]
    assert_same(signal(scene, "sector_bbox"), (touching * overlaps(*boxes(scene.polar, 0), EDGES)).sum((0, 1)))
    for name in ("sector_backwards", "sector_negative"):
        assert_same(signal(scene, name), signal(scene, "sector_bbox"), 0)


def test_even_radial_bins_keep_pyfais_rule_across_the_cut(scene):
    edges = np.linspace(*RANGE, 11)
    edges[0] -= edges[1] - edges[0]
    assert_same(
        signal(scene, "even_sector"), histogram(scene.frame, scene.polar["centre"], edges, [170, 190])[0], 1e-12
    )
    assert_same(signal(scene, "even_slices").sum(axis=0), signal(scene, "even_pattern"))


def test_a_fully_split_pixel_that_touches_a_sector_counts_whole(scene):
    corners = scene.polar["corners"][1] % 360
    touching = (corners.max(-1) >= 170) & (corners.min(-1) <= 190) & (np.ptp(corners, axis=-1) < 180)
    expected = histogram(scene.frame * touching, scene.polar["fine"], EDGES, [-180, 180])[0]
    # The first three rings belong to the pixels at the beam, which touch any sector.
    assert_as_supersampled(signal(scene, "sector_full")[3:], expected[3:])


def test_exact_clipping_equals_supersampling(scene):
    slices = np.linspace(-130, 160, 21)
    expected = histogram(scene.frame, scene.polar["fine"], np.linspace(*RANGE, 25), slices)
    assert_as_supersampled(signal(scene, "exact_cake"), expected)
    assert_as_supersampled(signal(scene, "exact_profile"), expected.sum(axis=1))


@pytest.mark.parametrize("name", ["whole_cake", "whole_map", "whole_log", "d_none", "d_bbox", "d_full"])
def test_a_default_range_loses_no_count(scene, name):
    assert_same(signal(scene, name).sum(), scene.frame.sum(), 1e-6)


def test_a_pixel_met_twice_by_one_bin_has_one_weight(scene):
    assert_same(scene.series["variance"]["sigma"][0, 0], scene.series["variance_of_pattern"]["sigma"][0])


def map_edges(scene, name):
    axes = [scene.series[name][axis] for axis in ("qip", "qoop")]
    return [np.append(centres, 2 * centres[-1] - centres[-2]) - (centres[1] - centres[0]) / 2 for centres in axes]


def test_map_with_full_splitting(scene):
    expected = histogram(scene.frame, scene.surface["fine"], *map_edges(scene, "map_full"), periodic=False)
    assert_as_supersampled(signal(scene, "map_full"), expected)


def test_map_without_splitting(scene):
    expected = histogram(scene.frame, scene.surface["centre"], *map_edges(scene, "map_none"), periodic=False)
    # The first bins also take what lies just below them, as in pyFAI.
    assert_same(signal(scene, "map_none")[1:, 1:], expected[1:, 1:], 1e-12)


def test_map_with_boxes_keeps_each_pixel_on_its_side_of_the_wedge(scene):
    centre = scene.surface["centre"][0]
    half = np.abs(np.abs(scene.surface["corners"][0]) - np.abs(centre)).max(axis=-1, keepdims=True)
    in_plane, out_of_plane = map_edges(scene, "map_bbox")
    shares = overlaps(*boxes(scene.surface, 1), out_of_plane), overlaps(centre - half, centre + half, in_plane)
    expected = np.einsum("ij,ija,ijr->ar", scene.frame, *shares)
    # The end bins keep any overhang, and the corners are float32, as in pyFAI.
    np.testing.assert_allclose(signal(scene, "map_bbox")[1:-1, 1:-1], expected[1:-1, 1:-1], rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_map_follows_pyfai_conventions(scene, orientation):
    angles = GRAZING | {"sample_orientation": orientation, "angle_unit": "deg"}
    units = tuple(get_unit_fiber(name, **angles) for name in ("qip_nm^-1", "qoop_nm^-1"))
    theirs = load(str(scene.poni)).integrate2d(
        scene.frame, 20, 16, unit=units, method=("no", "csr", "cython"), correctSolidAngle=False
    )
    ours = scene.series[f"sample_{orientation}"]
    np.testing.assert_allclose(ours["qip"], theirs.radial, atol=1e-12, rtol=0)
    np.testing.assert_allclose(ours["qoop"], theirs.azimuthal, atol=1e-12, rtol=0)
    assert_same(ours["intensity"][0], empty_as_nan(theirs, theirs.intensity))
