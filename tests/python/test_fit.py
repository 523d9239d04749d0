"""Fitted peaks and strain, against scipy and against the truth of simulated rings."""

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
import ringstream

from tests.support.goniometers import SHAPE, arm
from tests.support.peaks import FIELDS, Rings, counted, pseudo_voigt, pulls, scipy_fit

NO_DATA, NO_PEAK, AT_EDGE, TOO_NARROW = 1, 2, 4, 5
OVERLAPPING = [(400, 3.0, 0.5, 0.3), (250, 3.5, 0.4, 0.6), (150, 5.2, 0.6, 0.5)]


@pytest.fixture(scope="module")
def rings(tmp_path_factory):
    return Rings(tmp_path_factory.mktemp("rings"))


def reduced(poni, frames, tables, values=None, **options):
    options = {"bins": 60, "range": [1, 7], "threads": 1, "polarization": False} | options
    results = ringstream.Reducer(poni, device="cpu", reductions=tables, **options).all_patterns(frames, values=values)
    return {name: {key: np.asarray(array) for key, array in one.arrays.items()} for name, one in results.items()}


def peaks_of(fit, index, suffix=""):
    return np.stack([fit[field + suffix][index] for field in FIELDS], axis=-1)


def assert_about_68_percent(pull, count):
    assert len(pull) >= 0.98 * count
    assert np.mean(np.abs(pull) < 1) == pytest.approx(0.683, abs=3 * np.sqrt(0.683 * 0.317 / count))


@pytest.mark.parametrize(("shape", "eta"), [("pseudo_voigt", None), ("gaussian", 0), ("lorentzian", 1)])
@pytest.mark.parametrize("peaks", [3, [2.9, 3.6, 5.3]])
def test_overlapping_peaks_are_scipys(rings, shape, eta, peaks):
    truth = [peak if eta is None else (*peak[:3], eta) for peak in OVERLAPPING]
    tables = {"fit": {"fit": [1.5, 6.8], "peaks": peaks, "shape": shape}}
    ours = reduced(rings.poni, counted(rings.mean(30 + 3 * rings.q, *truth), 2), tables, split="none")
    radial, fit = ours["radial"], ours["fit"]
    for row in range(2):
        curve = radial["radial"], radial["intensity"][row], radial["sigma"][row]
        values, sigmas, chi2 = scipy_fit(*curve, (1.5, 6.8), truth, eta)
        each = values.shape[1]
        assert np.abs((peaks_of(fit, row)[:, :each] - values) / sigmas).max() < 0.01
        assert fit["chi2"][row] == pytest.approx(chi2, rel=1e-4)
        scales = (peaks_of(fit, row, "_sigma")[:, :each] / sigmas) ** 2
        np.testing.assert_allclose(scales, 1 if scales.mean() < 1.1 else chi2, rtol=5e-3)


def test_weak_peaks_on_the_flanks_of_strong_ones_are_found_without_a_start(rings):
    areas, centres = [141, 280, 1560, 1446, 275], [1.945, 2.762, 3.737, 4.777, 5.195]
    mean = rings.mean(50, *[(area, centre, 0.35, 0.2) for area, centre in zip(areas, centres, strict=True)])
    fit = reduced(rings.poni, counted(mean, 1), {"fit": {"fit": [1, 7], "peaks": 5}}, bins=150)["fit"]
    np.testing.assert_allclose(fit["centre"][0], centres, atol=0.02)


@pytest.mark.parametrize(("level", "area"), [(0.01, 0.15), (30, 10)])
def test_sigmas_hold_the_truth_whatever_the_errors(rings, level, area):
    peak, count = (area, 4.5, 1.0, 0), 300
    mean = rings.mean(level, peak)
    np.savetxt(rings.poni.with_name("air.xy"), [[0, level], [9, level]], header="q_nm^-1 I")
    inputs = {"plain": {}, "poisson": {"errors": "poisson"}, "none": {"errors": "none"}}
    inputs["less"] = {"background": str(rings.poni.with_name("air.xy"))}
    tables = inputs | {f"of_{name}": {"input": name, "fit": [1, 7], "shape": "gaussian"} for name in inputs}
    ours = reduced(rings.poni, counted(mean, count), tables)
    assert "sigma" not in ours["radial"]
    assert np.isnan(ours["of_none"]["chi2"]).all()
    for name in inputs:
        for field, truth in zip(FIELDS[:3], peak, strict=False):
            assert_about_68_percent(pulls(ours[f"of_{name}"], field, truth), count)


def test_the_sigma_of_eta_holds_the_truth_near_a_limit(rings):
    frames = counted(rings.mean(30, (10, 4.5, 0.8, 0.15)), 500)
    fit = reduced(rings.poni, frames, {"fit": {"fit": [2, 7]}})["fit"]
    assert np.mean(fit["eta"] == 0) > 0.2
    assert_about_68_percent(pulls(fit, "eta", 0.15), len(frames))


def test_eta_that_noise_takes_to_a_limit_is_not_sure_of_it(rings):
    fit = reduced(rings.poni, counted(rings.mean(0.01, (0.15, 4.5, 0.9, 0.5)), 600), {"fit": {"fit": [2, 7]}})["fit"]
    assert np.mean(fit["eta"] == 1) > 0.05
    assert np.mean(np.abs(pulls(fit, "eta", 0.5)) > 5) < 0.007


def test_eta_on_a_limit_is_exact_half_the_time_and_else_as_sure_as_it_says(rings):
    frames = counted(rings.mean(30, (10, 4.5, 0.8, 0)), 500)
    pull = pulls(reduced(rings.poni, frames, {"fit": {"fit": [2, 7]}})["fit"], "eta", 0)
    assert np.mean(pull == 0) == pytest.approx(0.5, abs=3 * 0.5 / np.sqrt(500))
    assert_about_68_percent(pull[pull != 0], np.count_nonzero(pull))


def test_what_is_no_peak_is_nan_and_says_why(rings):
    flat = rings.mean(20)
    spike = flat.copy()
    spike.flat[np.abs(rings.q - 4.05).argmin()] = 1e5
    means = [rings.mean(20, (50, 4, 0.4, 0)), 0 * flat, flat, rings.mean(20, (80, 5.45, 0.5, 0)), spike, flat]
    frames = np.concatenate([counted(np.array(means)), counted(flat, 100), counted(flat / 2000, 100)])
    frames[5] = 2**32 - 1
    fit = reduced(rings.poni, frames, {"fit": {"fit": [2.5, 5.5]}}, split="none")["fit"]
    assert fit["failure"][[0, 2, 3, 4, 5], 0].tolist() == [0, NO_PEAK, AT_EDGE, TOO_NARROW, NO_DATA]
    assert fit["failure"][1, 0] == NO_PEAK
    assert fit["converged"].tolist() == [1] + [0] * (len(frames) - 1)
    assert np.isnan([peaks_of(fit, slice(1, None)), peaks_of(fit, slice(1, None), "_sigma")]).all()


def test_a_drifting_peak_is_followed_alike_by_any_number_of_threads(rings):
    path = np.concatenate([np.full(150, 2.5), np.linspace(2.5, 5.8, 40), np.full(3, np.nan), [5.8, 2.5]])
    frames = counted(np.array([rings.mean(20, *[(40, centre, 0.4, 0.5)] * int(centre > 0)) for centre in path]))
    tables = {"fit": {"fit": [1.6, 3.4]}, "fixed": {"fit": [1.6, 3.4], "follow": False}}
    tables["sectors"] = {"fit": [1.6, 3.4], "input": "cake"}
    one, three = (reduced(rings.poni, frames, tables, cake=(60, 3), threads=threads) for threads in (1, 3))
    np.testing.assert_equal(one, three)
    np.testing.assert_allclose(one["fit"]["centre"][:, 0], path, atol=0.03)
    np.testing.assert_allclose(one["sectors"]["centre"][:, 1, 0], path, atol=0.05)
    assert (one["fit"]["window_low"][:150] == 1.6).all()
    assert np.isnan(one["fixed"]["centre"][path > 3.4]).all()


def test_a_following_window_is_not_captured_by_a_stronger_ring(rings):
    path = [3, 3.3, 3.6, 3.6, np.nan, 3.2, 3]
    means = [rings.mean(20, (200, 4.4, 0.25, 0), *[(30, centre, 0.25, 0)] * int(centre > 0)) for centre in path]
    fit = reduced(rings.poni, counted(np.array(means)), {"fit": {"fit": [2, 4]}}, bins=120)["fit"]
    np.testing.assert_allclose(fit["centre"][:, 0], path, atol=0.02)


def test_peaks_that_change_in_every_frame_are_fitted_alike_by_any_number_of_threads(rings):
    random = np.random.default_rng(2)
    centres = np.array([3.0, 3.7, 4.6]) + 0.5 * np.sin(np.arange(300) / 5)[:, None]
    centres[random.random(300) < 0.2, 2] = np.nan
    means = [rings.mean(20, *[(60, centre, 0.35, 0.3) for centre in row if centre > 0]) for row in centres]
    frames, tables = counted(np.array(means)), {"fit": {"fit": [1, 7], "peaks": [3.0, 3.7, 4.6]}}
    one, three = (reduced(rings.poni, frames, tables, threads=threads) for threads in (1, 3))
    np.testing.assert_equal(one, three)
    np.testing.assert_allclose(one["fit"]["centre"], centres, atol=0.02)


def test_a_peak_that_comes_or_goes_keeps_its_column(rings):
    old, new = (60, 4.6, 0.4, 0.3), (40, 3.4, 0.4, 0.3)
    frames = counted(np.array([rings.mean(20, *peaks) for peaks in ([old], [old, new], [new], [])]))
    fit = reduced(rings.poni, frames, {"fit": {"fit": [2, 6], "peaks": [3.5, 4.5]}})["fit"]
    np.testing.assert_allclose(fit["centre"], [[np.nan, 4.6], [3.4, 4.6], [3.4, np.nan], [np.nan] * 2], atol=0.02)
    assert fit["converged"].tolist() == [0, 1, 0, 0]


def test_the_flank_of_a_ring_outside_is_no_peak_and_takes_no_column(rings):
    tables = {"fit": {"fit": [2.5, 5.5], "peaks": [3.3, 4.2], "follow": False}}
    flanks = [rings.mean(30, (100, centre, 0.3, 0)) for centre in np.linspace(5.68, 5.76, 40)]
    assert np.isnan(reduced(rings.poni, counted(np.array(flanks)), tables, bins=120)["fit"]["centre"]).all()
    for outside, centres in (5.7, [np.nan, 4.2]), (2.3, [3.3, np.nan]):
        mean = rings.mean(30, (300, outside, 0.4, 0), (50, np.nanmax(centres), 0.3, 0))
        fit = reduced(rings.poni, counted(mean, 2), tables, bins=120)["fit"]
        np.testing.assert_allclose(fit["centre"], [centres] * 2, atol=0.02)


def test_one_peak_is_not_taken_for_two(rings):
    fit = reduced(rings.poni, counted(rings.mean(20, (30, 4, 0.7, 0.3)), 100), {"fit": {"fit": [2, 6], "peaks": 2}})[
        "fit"
    ]
    assert (np.isfinite(fit["centre"]).sum(axis=1) == 1).all()
    np.testing.assert_allclose(np.nanmax(fit["centre"], axis=1), 4, atol=0.03)


def test_a_profile_a_sum_and_another_unit(rings):
    from_180 = np.degrees(rings.chi) % 360
    frames = counted(rings.mean(20, (40, 4, 0.5, 0)) * (1 + pseudo_voigt(from_180, 30, 185, 30, 0)), 4)
    tables = {"around": {"profile": 72, "range": [3.5, 4.5]}, "arc": {"input": "around", "fit": [110, 250]}}
    tables |= {
        "total": {"input": "summed", "fit": [0.25, 0.55, "q_A^-1"], "peaks": [0.41]},
        "each": {"fit": [2.5, 5.5]},
    }
    ours = reduced(rings.poni, frames, tables, sum_frames="series")
    np.testing.assert_allclose(ours["arc"]["centre"], 185, atol=1.5)
    assert ours["total"]["frame_count"].tolist() == [4]
    np.testing.assert_allclose(ours["total"]["centre"], ours["each"]["centre"].mean(), atol=1e-3)
    np.testing.assert_allclose(ours["total"]["centre_sigma"], ours["each"]["centre_sigma"].mean() / 2, rtol=0.1)


@pytest.mark.parametrize(("unit", "window"), [("q_nm^-1", [3, 5.5]), ("2th_deg", [3, 5.5, "q_nm^-1"])])
def test_an_energy_scan_keeps_its_peak(rings, unit, window):
    wavelengths = np.array([0.8, 0.9, 1.1])
    mean = [(20 + pseudo_voigt(rings.q * 0.8 / one, 400, 4.2, 0.4, 0)) * rings.solid_angle for one in wavelengths]
    options = {"unit": unit, "range": None, "bins": 90, "wavelength_from": "mono"}
    fit = reduced(rings.poni, counted(np.array(mean)), {"fit": {"fit": window}}, {"mono": wavelengths}, **options)[
        "fit"
    ]
    truth = 4.2 if unit == "q_nm^-1" else np.degrees(2 * np.arcsin(0.42 * wavelengths / 4 / np.pi))
    np.testing.assert_allclose(fit["centre"][:, 0], truth, rtol=1e-3)


def test_a_detector_on_an_arm_keeps_its_peak(tmp_path):
    goniometer, angles = arm(tmp_path / "arm.json"), np.repeat([28.0, 31.5], 60)
    poses = {angle: goniometer.get_ai(angle) for angle in set(angles)}
    means = {
        angle: (20 + pseudo_voigt(pose.center_array(SHAPE, unit="2th_deg"), 30, 30, 1.5, 0))
        * pose.solidAngleArray(SHAPE)
        for angle, pose in poses.items()
    }
    options = {"goniometer": tmp_path / "arm.json", "unit": "2th_deg", "range": [24, 36]}
    frames = counted(np.array([means[angle] for angle in angles]))
    fit = reduced(None, frames, {"fit": {"fit": [25, 35], "shape": "gaussian"}}, {"tth": angles}, **options)["fit"]
    assert_about_68_percent(pulls(fit, "centre", 30), len(angles))


def test_strain_at_a_wide_angle_with_sectors_missing(tmp_path):
    rings, count = Rings(tmp_path, Distance=0.0028, Rot1=0.03), 100
    truth, ratio, d0 = {"e11": 0.012, "e22": -0.004, "e12": 0.006}, 0.3, 1.4
    across = -ratio / (1 - ratio) * (truth["e11"] + truth["e22"])
    tensor = np.array([[truth["e11"], truth["e12"], 0], [truth["e12"], truth["e22"], 0], [0, 0, across]])
    # Each pixel's scattering vector, from pyFAI's positions: along the beam, upwards and across.
    z, y, x = rings.integrator.calc_pos_zyx()
    normal = np.stack([x, y, z], -1) / np.sqrt(x**2 + y**2 + z**2)[..., None] - [0, 0, 1]
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    centre = 20 * np.pi / d0 / (1 + np.einsum("...i,ij,...j", normal, tensor, normal))
    mean = rings.mean(10, (200, centre, 5, 0))
    mean[(rings.chi > 0) & (rings.chi < np.pi / 3)] = 5
    tables = {"ring": {"input": "cake", "fit": [33, 57], "shape": "gaussian"}, "free": {"strain": "ring"}}
    tables |= {
        "known": {"strain": "ring", "d0": d0, "poisson_ratio": ratio},
        "wrong": {"strain": "ring", "d0": d0 / 10},
    }
    options = {"cake": (40, 12), "range": [33, 57], "azimuth_range": [-180, 180]}
    ours = reduced(rings.poni, counted(mean, count), tables, **options)
    assert (ours["known"]["sectors"] == 10).all()
    for name, value in truth.items():
        assert_about_68_percent(pulls(ours["known"], name, value), count)
    # Bright, so that the mean's own error is 3e-5.
    ours = reduced(rings.poni, counted(1000 * mean, 2), tables, **options)
    for name, value in truth.items():
        assert ours["known"][name].mean() == pytest.approx(value, abs=2e-4)
    assert ours["free"]["e11"].mean() == pytest.approx(0.008, abs=2e-4)
    np.testing.assert_equal(ours["free"]["e22"], -ours["free"]["e11"])
    assert np.isnan(ours["wrong"]["e11"]).all()
    assert not ours["wrong"]["converged"].any()


def test_real_ceria_is_scipys_and_has_no_strain(shared_data):
    folder = shared_data / "frames/ceo2_pilatus1m_dioptas"
    with h5py.File(folder / "frame.h5") as file:
        frames = file["entry/data/data"][()]
    frames, d0, window = frames.reshape(1, *frames.shape[-2:]), 5.411651 / np.sqrt(8), (31.8, 33.9)
    tables = {"fit": {"fit": window}, "ring": {"input": "cake", "fit": window}, "strain": {"strain": "ring", "d0": d0}}
    options = {"mask": folder / "mask.mask", "flip": "ud", "range": [30, 36], "bins": 150, "cake": (150, 36)}
    ours = reduced(folder / "calib.poni", frames, tables, **options)
    for name, of, index in [("fit", "radial", 0), ("ring", "cake", (0, 3)), ("ring", "cake", (0, 20))]:
        curve = ours[of]["radial"], ours[of]["intensity"][index], ours[of]["sigma"][index]
        values, sigmas, _ = scipy_fit(*curve, window, [(100, 32.85, 0.15, 0.5)])
        assert np.nanmax(np.abs((peaks_of(ours[name], index) - values) / sigmas)) < 0.01
    assert ours["strain"]["sectors"][0] == 36
    # pyFAI's cake, fitted by scipy, gives these: the calibration is off by a tenth of a pixel.
    for name, theirs in {"e11": -1.7e-4, "e22": -2.2e-4, "e12": 3.8e-4}.items():
        assert ours["strain"][name][0] == pytest.approx(theirs, abs=1.5 * ours["strain"][f"{name}_sigma"][0])
        assert ours["strain"][f"{name}_sigma"][0] < 1e-4


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"a": {"fit": [5, 2]}}, "LO below HI"),
        ({"a": {"fit": [2, 2.3]}}, "holds 3 bins of 'radial'"),
        ({"a": {"fit": [2, 5], "peaks": 0}}, "a count from 1 to 16"),
        ({"a": {"fit": [2, 5], "peaks": [3, 6]}}, "rising centres between 2 and 5"),
        ({"a": {"fit": [2, 5], "shape": "voigt"}}, "pseudo_voigt"),
        ({"a": {"fit": [2, 5], "input": "radial.counts"}}, "no array 'counts'"),
        ({"a": {"fit": [2, 5], "input": "b"}, "b": {"fit": [2, 5]}}, "is not a pattern, a profile or a cake"),
        ({"a": {"fit": [2, 5]}, "b": {"strain": "a"}}, "is not a fit in a cake"),
        ({"a": {"fit": [2, 5], "input": "cake"}, "b": {"strain": "a", "d0": [1, 2]}}, "one for each"),
    ],
)
def test_wrong_settings_are_refused(rings, tables, reason):
    with pytest.raises(ringstream.InputError, match=reason):
        ringstream.Reducer(rings.poni, device="cpu", reductions=tables, bins=60, range=[1, 7], cake=(60, 8))
