"""Guinier fits, against the truth of simulated particles and against BioXTAS RAW."""

import os
from pathlib import Path

import numpy as np
import pytest
import ringstream

from tests.support.data import write_poni
from tests.support.peaks import Rings, counted, pulls

NO_DATA, NO_SIGNAL, LEVELS_OFF = 1, 2, 5
RG = 0.6


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """Guinier's range ends 17 pixels from the beam."""
    return Rings(tmp_path_factory.mktemp("guinier"), (70, 70), Distance=0.047, Poni1=0.0006, Poni2=0.0009)


def law(x):
    return np.exp(-(x**2) / 3)


def sphere(x):
    x = np.maximum(x, 1e-3) * np.sqrt(5 / 3)
    return (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2


def chain(x):
    u = np.maximum(x, 1e-2) ** 2
    return 2 * (np.expm1(-u) + u) / u**2


def fitted(detector, frames, table=None, **options):
    tables = {"size": {"guinier": True} | (table or {})}
    options = {"bins": 100, "threads": 1, "polarization": False} | options
    found = ringstream.Reducer(detector.poni, device="cpu", reductions=tables, **options).patterns(frames, "size")
    return {name: np.asarray(array) for name, array in found.arrays.items()} | {"units": found.units}


def frames_of(detector, mean, count, seed=1):
    return counted(mean * detector.solid_angle, count, seed)


@pytest.mark.parametrize(
    ("i0", "options"),
    [
        (3, {}),
        (100, {"bins": 250}),
        (30, {"errors": "poisson"}),
        (1e5, {}),
        (1e5, {"bins": 30}),
        (1e5, {"split": "none", "unit": "2th_deg"}),
    ],
)
def test_68_percent_lie_within_sigma(detector, i0, options):
    fit = fitted(detector, frames_of(detector, i0 * law(detector.q * RG), 500), **options)
    for name, truth in [("rg", RG), ("i0", i0)]:
        pull = pulls(fit, name, truth)
        assert len(pull) >= 490
        assert np.mean(np.abs(pull) < 1) == pytest.approx(0.683, abs=3 * np.sqrt(0.683 * 0.317 / 500))


@pytest.mark.parametrize("shape", [sphere, chain])
def test_a_bright_particle_gives_the_straight_line_from_the_first_bins(detector, shape):
    """It misses the sphere by over 1 %, and the chain by more, as in any other program."""
    fit = fitted(detector, frames_of(detector, 1e5 * shape(detector.q * RG), 10))
    q = detector.q[detector.q <= fit["q_max"][0] + 0.04]
    slope, _ = np.polyfit(q**2, np.log(shape(q * RG)), 1, w=np.sqrt(shape(q * RG)))
    np.testing.assert_allclose(fit["rg"], np.sqrt(-3 * slope), rtol=0.004)
    np.testing.assert_allclose(fit["q_max"] * fit["rg"], 1.32, atol=0.04)
    assert fit["q_min"].max() * RG < 0.3


@pytest.mark.parametrize(
    ("options", "length"),
    [
        ({"unit": "q_A^-1"}, "A"),
        ({"unit": "2th_deg"}, "nm"),
        ({"unit": "r_mm"}, "nm"),
        ({"unit": "d_nm", "range": [0.8, 15], "log_bins": True}, "nm"),
        ({"range": [0.2, 7], "log_bins": True}, "nm"),
        ({"errors": "none"}, "nm"),
        ({"errors": "azimuthal", "split": "none"}, "nm"),
        ({"sum_frames": 2}, "nm"),
    ],
)
def test_any_axis_and_any_errors(detector, options, length):
    table = {"input": "summed"} if "sum_frames" in options else {}
    fit = fitted(detector, frames_of(detector, 2000 * law(detector.q * RG), 4), table, **options)
    for name, truth in [("rg", RG * (10 if length == "A" else 1)), ("i0", 2000)]:
        assert (np.abs(fit[name] - truth) < 3 * fit[f"{name}_sigma"]).all()
        assert (fit[f"{name}_sigma"] < 0.02 * truth).all()
    assert fit["units"]["rg"] == length and np.median(fit["quality"]) > 0.5


def test_a_beam_stops_shadow_and_the_users_range(detector):
    frames = frames_of(detector, 500 * law(detector.q * RG) * np.clip(detector.q / 0.2 - 1, 0.01, 1), 20)
    fit = fitted(detector, frames)
    assert np.abs(pulls(fit, "rg", RG)).max() < 3.5 and fit["q_min"].min() > 0.4 and fit["quality"].min() > 0.7
    fit = fitted(detector, frames, {"range": [0.08, 0.18, "q_A^-1"]})
    assert fit["q_min"].min() >= 0.8 and fit["q_max"].max() <= 1.8 and np.abs(pulls(fit, "rg", RG)).max() < 3.5


def test_what_is_no_particle_gives_no_plausible_value(detector):
    q = np.maximum(detector.q, 0.05)
    particle = 300 * sphere(q * RG)
    for mean, failure in [
        (0 * q, None),
        (0 * q + 0.05, NO_SIGNAL),
        (0 * q + 100, NO_SIGNAL),
        (200 + particle, LEVELS_OFF),
        (100 / q**3, None),
        (40 + 100 / (1 + (q / 0.8) ** 2) ** 2, None),
        (particle + 60 / q**2, None),
        (particle + 600 * sphere(q * 3 * RG), None),
    ]:
        fit = fitted(detector, frames_of(detector, mean, 30))
        assert fit["quality"].max() < 0.5
        np.testing.assert_array_equal(np.isnan(fit["rg"]), fit["failure"] != 0)
        assert failure is None or np.median(fit["failure"]) == failure


def test_threads_and_batches_change_nothing(detector):
    frames = frames_of(detector, 2 * sphere(detector.q * RG), 40)
    whole, part = fitted(detector, frames, threads=3), fitted(detector, frames[17:])
    for name in ("rg", "rg_sigma", "i0", "q_min", "quality"):
        np.testing.assert_array_equal(whole[name][17:], part[name])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"input": "cake"}, "'cake' is not a pattern"),
        ({"range": [50, 60]}, "holds 0 bins"),
        ({"guinier": False}, "remove the table"),
    ],
)
def test_mistakes_are_named(detector, table, message):
    with pytest.raises(ringstream.InputError, match=message):
        fitted(detector, frames_of(detector, detector.q, 1), table, cake=(10, 4))


def fitted_curves(folder, q, intensity, sigma):
    """Through a detector of one row, whose pixels are the bins and whose counts have those errors. q is in 1/Å."""
    step = (q[60] - q[0]) / 60
    changes = {"Distance": 2e-10 * np.pi / step / 1e-12 * 75e-6, "Wavelength": 1e-12, "Rot1": 0, "Rot2": 0, "Rot3": 0}
    poni = write_poni(folder / "row.poni", (1, len(q)), Poni1=37.5e-6, Poni2=(0.5 - q[0] / step) * 75e-6, **changes)
    flat, dark = 8192 / sigma[None], np.full((1, len(q)), 8192.0**2)
    bins = {"bins": len(q), "unit": "q_A^-1", "range": [q[0] - step / 2, q[0] + (len(q) - 0.5) * step], "split": "none"}
    tables = {"size": {"guinier": True}}
    reducer = ringstream.Reducer(poni, device="cpu", flat=flat, dark=dark, solid_angle=False, reductions=tables, **bins)
    fit = reducer.patterns(np.round(dark + intensity * flat).astype("u4")[None], "size")
    return {name: np.asarray(array)[0] for name, array in fit.arrays.items()}


# Each with its sigma, as RAW's `autoRg` finds them.
@pytest.mark.parametrize(
    ("name", "rg", "i0"),
    [("glucose_isomerase", (33.89, 0.30), (0.06158, 0.00017)), ("lys_saxs", (13.976, 0.026), (0.045708, 0.000035))],
)
def test_raws_own_data(tmp_path, name, rg, i0):
    if "RINGSTREAM_RAW" not in os.environ:
        pytest.skip("RINGSTREAM_RAW does not name a checkout of BioXTAS RAW")
    fit = fitted_curves(tmp_path, *np.loadtxt(Path(os.environ["RINGSTREAM_RAW"], f"Tests/data/{name}.dat")).T)
    for array, (value, sigma) in [("rg", rg), ("i0", i0)]:
        assert fit[array] == pytest.approx(value, abs=2 * sigma)
    assert fit["quality"] > 0.7
