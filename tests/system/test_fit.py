"""Fits and strain from the service, its page and `reduce`, which must agree to the bit."""

import h5py
import numpy as np
import pytest

from tests.support.files import run_reduce, write_frames, write_master
from tests.support.goniometers import SHAPE, arm
from tests.support.live import Feed
from tests.support.peaks import Rings, counted, pseudo_voigt
from tests.support.service import Service
from tests.support.streams import v2_image, v2_message

SETTINGS = """
bins = 60
range = [1, 7]
cake = '60x6'
[reductions]
pair = {fit = [1.5, 4.5], peaks = 2}
ring = {fit = [1.5, 4.5], peaks = 2, input = 'cake'}
tensor = {strain = 'ring'}
"""


def test_live_and_offline_are_the_same(program, tmp_path):
    rings = Rings(tmp_path)
    path = np.linspace(2.5, 4.8, 24)
    frames = counted(np.array([rings.mean(20, (90, at, 0.4, 0.3), (60, at + 0.8, 0.4, 0.3)) for at in path]))
    config = tmp_path / "settings.toml"
    config.write_text(f"poni = 'rings.poni'\n{SETTINGS}")
    images = [v2_image(frame, number) for number, frame in enumerate(frames)]
    with Service(program, "--config", config) as service:
        start = v2_message("start", channels=["threshold_1"], number_of_images=len(frames))
        live = service.reduce([start, *images, v2_message("end")])
        with Feed(service, "trends/pair", "trends/ring", "trends/tensor") as feed:
            shown = feed.update()
    saved = run_reduce(program, tmp_path / "out.h5", write_frames(tmp_path / "in.h5", frames), "--config", config)

    np.testing.assert_allclose(live["pair"]["centre"], np.stack([path, path + 0.8], 1), atol=0.02)
    for name in ("pair", "ring"):
        for array in ("centre", "width_sigma", "area", "eta", "failure", "chi2", "converged", "window_low"):
            np.testing.assert_array_equal(saved[f"{name}:{array}"], live[name][array], strict=True)
    assert np.isfinite(live["tensor"]["e12"]).all()
    np.testing.assert_array_equal(saved["tensor:e12"], live["tensor"]["e12"])

    def trend(name, column):
        return shown[f"trends/{name}"]["values"][:, shown[f"trends/{name}"]["names"].index(column)]

    np.testing.assert_array_equal(trend("pair", "peak 2 centre")[:, 1], live["pair"]["centre"][:, 1])
    np.testing.assert_array_equal(trend("tensor", "peak 1 e11")[:, 1], live["tensor"]["e11"][:, 0])
    for column, sectors in [("peak 2 centre", live["ring"]["centre"][..., 1]), ("chi2", live["ring"]["chi2"])]:
        np.testing.assert_allclose(trend("ring", column).T, [sectors.min(1), sectors.mean(1), sectors.max(1)])


def test_several_detectors_are_fitted_each_and_merged(program, tmp_path):
    rings = Rings(tmp_path)
    frames = counted(rings.mean(20, (90, 4, 0.5, 0.3)), 4)
    config = tmp_path / "settings.toml"
    config.write_text("""
bins = 60
range = [1, 7]
cake = '60x6'
detectors = {a = {poni = 'rings.poni'}, b = {poni = 'rings.poni'}}
[reductions]
both = {detectors = ['a', 'b'], cake = '60x6'}
each = {fit = [2, 6], input = 'cake'}
merged = {fit = [2, 6], input = 'both'}
of_each = {strain = 'each'}
of_b = {strain = 'each_b'}
of_merged = {strain = 'merged'}
""")
    inputs = [
        f"{name}={write_frames(tmp_path / f'{name}.h5', part)}"
        for name, part in zip("ab", np.split(frames, 2), strict=True)
    ]
    saved = run_reduce(program, tmp_path / "out.h5", *inputs, "--config", config)
    np.testing.assert_array_equal(saved["of_b:e11"], saved["of_each_b:e11"])
    np.testing.assert_allclose(saved["of_merged:d0"], 20 * np.pi / 4, rtol=2e-3)
    ratio = np.median(saved["merged:centre_sigma"] / saved["each_a:centre_sigma"])
    np.testing.assert_allclose(ratio, np.sqrt(0.5), rtol=0.05)


def now_and_later(program, folder, inputs, settings, answers):
    """The answers from the frames, and from a result file that was saved without them."""
    (folder / "first.toml").write_text(f"errors = 'counting'\n{settings}")
    (folder / "all.toml").write_text(f"errors = 'counting'\n{settings}\n{answers}")
    first = run_reduce(program, folder / "first.h5", *inputs, "--config", folder / "first.toml")
    now = run_reduce(program, folder / "now.h5", *inputs, "--config", folder / "all.toml")
    later = run_reduce(program, folder / "later.h5", first.output, "--config", folder / "all.toml")
    assert "too small" not in now.log + later.log
    return now, later


@pytest.mark.parametrize("motion", ["", "energy_from = 'kev'\ncommon_axis = true\nvalue = 'kev=15.4'\n"])
def test_a_later_fit_has_the_same_sigmas_under_the_detectors_own_mask(program, tmp_path, motion):
    rings = Rings(tmp_path)
    frames = counted(rings.mean(20, (90, 4, 0.5, 0.3)), 2)
    master = write_master(tmp_path / "scan_master.h5", frames, 2, mask=np.abs(rings.chi) > 0.5)
    settings = f"poni = 'rings.poni'\n{motion}{SETTINGS.split('[reductions]')[0]}"
    answers = "[reductions]\npeak = {fit = [2, 6]}\nring = {fit = [2, 6], input = 'cake'}"
    now, later = now_and_later(program, tmp_path, [master], settings, answers)
    for array in ("peak:centre_sigma", "ring:centre_sigma"):
        assert np.isfinite(now[array]).any()
        np.testing.assert_array_equal(later[array], now[array])


@pytest.mark.parametrize("merged", [False, True])
def test_sigmas_on_an_arm_allow_for_shared_pixels(program, tmp_path, merged):
    pose = arm(tmp_path / "arm.json").get_ai(30.0)
    mean = (20 + pseudo_voigt(pose.center_array(SHAPE, unit="2th_deg"), 30, 30, 1.5, 0)) * pose.solidAngleArray(SHAPE)
    with h5py.File(write_frames(tmp_path / "arm.h5", counted(mean, 300)), "a") as file:
        file["entry/data/tth"] = np.full(300, 30.0)
    settings, inputs = "unit = '2th_deg'\nbins = 100\nrange = [24, 36]\n", [tmp_path / "arm.h5"]
    if merged:
        fixed = write_frames(tmp_path / "fixed.h5", counted(Rings(tmp_path, (20, 20)).mean(20), 300))
        inputs = [f"arm={inputs[0]}", f"fixed={fixed}"]
        settings += "detectors = {arm = {goniometer = 'arm.json'}, fixed = {poni = 'rings.poni'}}\n"
        settings += "reductions.both = {detectors = ['arm', 'fixed']}"
    else:
        settings += "goniometer = 'arm.json'"
    answer = f"reductions.peak = {{fit = [25, 35], shape = 'gaussian', input = '{'both' if merged else 'radial'}'}}"
    now, later = now_and_later(program, tmp_path, inputs, settings, answer)
    assert now["peak:centre"].std() == pytest.approx(now["peak:centre_sigma"].mean(), rel=0.15)
    np.testing.assert_array_equal(later["peak:centre_sigma"], now["peak:centre_sigma"])


def test_merged_detectors_without_a_calibration_allow_for_shared_pixels(program, tmp_path):
    """The bins are half as wide as the pixels, so the sigmas would otherwise be less than two thirds of these."""
    rings = Rings(tmp_path, (50, 50), Distance=0.02, Rot1=0, Rot2=0, Poni1=0.0018, Poni2=0.0021)
    header = {"x_pixel_size": 75e-6, "y_pixel_size": 75e-6, "beam_center_x": 28.0, "beam_center_y": 24.0}
    inputs = []
    for seed, name in enumerate("ab"):
        frames = counted(rings.mean(20, (20, 4, 1.2, 0)), 200, seed)
        master = write_master(tmp_path / f"{name}_master.h5", frames, 200, detector_distance=0.02, **header)
        with h5py.File(master, "a") as file:
            file["entry/instrument/beam/incident_wavelength"] = rings.integrator.wavelength * 1e10
        inputs.append(f"{name}={master}")
    settings = """
bins = 40
range = [1, 7]
detectors = {a = {}, b = {}}
reductions.both = {detectors = ['a', 'b']}
reductions.total = {detectors = ['a', 'b'], sum_frames = 'series', reject_outliers = true}
"""
    answers = """
reductions.peak = {fit = [1, 7], shape = 'gaussian', input = 'both'}
reductions.of_total = {fit = [1, 7], shape = 'gaussian', input = 'total'}
"""
    now, later = now_and_later(program, tmp_path, inputs, settings, answers)
    assert now["peak:centre"].std() == pytest.approx(now["peak:centre_sigma"].mean(), rel=0.15)
    for array in ("peak:centre_sigma", "of_total:centre_sigma"):
        np.testing.assert_allclose(now[array], later[array], rtol=1e-5)


@pytest.mark.parametrize("bins", [60, 20])
def test_a_later_guinier_fit_knows_where_the_pixels_lie(program, tmp_path, bins):
    rings = Rings(tmp_path, (70, 70), Distance=0.047, Poni1=0.0006, Poni2=0.0009)
    frames = write_frames(tmp_path / "in.h5", counted(1e5 * np.exp(-0.12 * rings.q**2) * rings.solid_angle, 3))
    alike = ["--poni", rings.poni, "--errors", "counting", "--range", "0:6"]
    config = tmp_path / "size.toml"
    config.write_text(f"bins = {bins}\nreductions.size.guinier = true")
    first = run_reduce(program, tmp_path / "first.h5", frames, *alike, "--bins", 60)
    now = run_reduce(program, tmp_path / "now.h5", frames, *alike, "--config", config)
    later = run_reduce(program, tmp_path / "later.h5", first.output, "--config", config)
    for name in ("rg", "i0"):
        assert (np.abs(later[f"size:{name}"] - now[f"size:{name}"]) < 0.05 * now[f"size:{name}_sigma"]).all()
        np.testing.assert_allclose(later[f"size:{name}_sigma"], now[f"size:{name}_sigma"], rtol=0.02)
