"""Channels, flips, header geometry, counting errors, and the warnings."""

import numpy as np
import pytest

from tests.support.data import assert_same, flagged_as_nan, poisson_frames
from tests.support.files import run_reduce, write_frames
from tests.support.reductions import EDGES, HISTOGRAM, SHAPE, Experiment
from tests.support.service import Service
from tests.support.streams import v1_series, v2_array, v2_series


def test_several_channels_each_with_its_own_mask(program, device, tmp_path):
    experiment = Experiment(tmp_path)
    names = ["threshold_1", "threshold_2", "difference"]
    frames = {name: poisson_frames(3, SHAPE, mean=10 + 20 * seed, seed=seed) for seed, name in enumerate(names)}
    masks = dict(zip(names, np.random.default_rng(0).random((3, *SHAPE)) < 0.1, strict=True))
    config = experiment.config(f"{HISTOGRAM}[reductions.low]\nchannel = 'threshold_1'\n{HISTOGRAM}")
    flags = ["--config", config, "--channel", "threshold_2", "--channel", "difference"]
    images = [{name: frames[name][number] for name in names} for number in range(3)]
    pixel_mask = {name: v2_array(mask.astype(np.uint32)) for name, mask in masks.items()}
    with Service(program, *flags, device=device) as service:
        series = service.reduce(v2_series(images, pixel_mask=pixel_mask))
        lacking = service.reduce(v2_series(frames["threshold_1"], series=2))
        assert "threshold_2" in service.log()
    channels = {"radial": "threshold_2", "radial_difference": "difference", "low": "threshold_1"}
    assert series.names() == set(channels)
    for name, channel in channels.items():
        assert_same(series[name]["intensity"], experiment.intensity(frames[channel], mask=masks[channel]), what=name)
    assert (lacking.end["reduced"], lacking.end["rejected"]) == (0, 3)


def test_flip_turns_what_was_drawn_and_not_what_was_measured(program, device, tmp_path):
    experiment = Experiment(tmp_path)
    random = np.random.default_rng(0)
    mask, own_mask = random.random((2, *SHAPE)) < 0.1
    flat, dark = random.uniform(0.5, 1.5, (2, *SHAPE)).astype(np.float32)
    labels = random.integers(0, 2, SHAPE)
    experiment.save("labels.npy", labels)
    config = experiment.config(f"{HISTOGRAM}[reductions.roi]\nlabels = 'labels.npy'\nregions.top.rows = '0:10'")
    flags = ["--config", config, "--flip", "ud"]
    for name, image in {"mask": mask, "flat": flat, "dark": dark}.items():
        flags += [f"--{name}", experiment.save(f"{name}.npy", image)]
    frames = poisson_frames(2, SHAPE)
    with Service(program, *flags, device=device) as service:
        series = service.reduce(v2_series(frames, pixel_mask={"threshold_1": v2_array(own_mask.astype(np.uint32))}))

    expected = experiment.intensity(frames[:, ::-1], mask=mask | own_mask[::-1], flat=flat[::-1], dark=dark[::-1])
    assert_same(series["radial"]["intensity"], expected)
    counts = np.where(mask[::-1] | own_mask, np.nan, flagged_as_nan(frames[0]))
    assert series["roi"]["sum"][0].tolist() == [np.nansum(counts[:10]), np.nansum(counts[labels[::-1] == 1])]


def header_geometry(distance=0.04, wavelength=0.8):
    return {
        "detector_distance": distance,
        "wavelength": wavelength,
        "beam_center_x": 0.58 * SHAPE[1],
        "beam_center_y": 0.37 * SHAPE[0],
        "x_pixel_size": 75e-6,
        "y_pixel_size": 75e-6,
    }


def test_without_a_calibration_each_header_gives_the_geometry(program, device, tmp_path):
    frames = poisson_frames(2, SHAPE)
    with Service(program, "--split", "none", "--edges", ",".join(map(str, EDGES)), device=device) as service:
        for number, (distance, wavelength) in enumerate([(0.04, 0.8), (0.04, 0.9), (0.03, 0.9)]):
            series = service.reduce(v1_series(frames, number, header_geometry(distance, wavelength)))
            flat_on = Experiment(tmp_path, Distance=distance, Wavelength=wavelength * 1e-10, Rot1=0, Rot2=0, Rot3=0)
            assert_same(series["radial"]["intensity"], flat_on.intensity(frames))
        assert service.reduce(v1_series(frames, 9, header_geometry(distance=0))).end["reduced"] == 0
        assert "--poni" in service.log()
        assert service.reduce(v1_series(frames, 10, header_geometry(wavelength=0))).end["reduced"] == 0
        assert any("needs a wavelength" in line and "--poni" in line for line in service.log().splitlines())


def test_an_unknown_exposure_is_said_once(program, tmp_path):
    frames = write_frames(tmp_path / "x.h5", poisson_frames(40, SHAPE))
    flags = ["--poni", Experiment(tmp_path).poni, "--normalize-by", "exposure"]
    result = run_reduce(program, tmp_path / "out.h5", frames, *flags)
    assert np.isnan(result["radial:I"]).all()
    assert result.log.count("'radial' cannot normalize frame 0, whose exposure time is unknown") == 1
    assert result.log.count("cannot normalize") == 1


def test_scalars_need_no_geometry(program, device):
    frames = poisson_frames(2, SHAPE, flagged=0)
    with Service(program, "--no-radial", "--statistics", device=device) as service:
        series = service.reduce(v1_series(frames))
    assert series.names() == {"statistics"}
    assert series["statistics"]["total"].tolist() == frames.sum((1, 2)).tolist()


def test_the_detectors_mask_does_not_move_the_axis(program, device, tmp_path):
    experiment = Experiment(tmp_path)
    frames = poisson_frames(1, SHAPE)
    outer = {"threshold_1": v2_array((experiment.q > 6).astype(np.uint32))}
    with Service(program, "--poni", experiment.poni, "--bins", 30, device=device) as service:
        starts = [{}, {"pixel_mask": outer}, {"pixel_mask": {"threshold_1": v2_array(np.zeros(SHAPE, np.uint32))}}]
        before, masked, after = (service.reduce(v2_series(frames, n, **s))["radial"] for n, s in enumerate(starts))
    assert_same(masked["radial"], before["radial"], 0)
    assert np.isnan(masked["intensity"][0, -5:]).all() and np.isfinite(before["intensity"]).all()
    assert_same(masked["intensity"][0, :10], before["intensity"][0, :10])
    assert_same(after["intensity"], before["intensity"], 0)


def test_counting_errors_match_the_scatter_of_nearly_empty_frames(program, device, tmp_path):
    frames = poisson_frames(800, SHAPE, "uint8", mean=0.02)
    config = Experiment(tmp_path).config(
        "bins = 60\nrange = [2, 7]\nerrors = 'counting'\noverload = 'hold'\nsum_frames = 4\n"
        "[reductions.floored]\nerrors = 'poisson'"
    )
    with Service(program, "--config", config, device=device) as service:
        series = service.reduce(v1_series(frames))

    def stated_over_true(name):
        return np.sqrt(np.mean((series[name]["sigma"] ** 2).mean(0) / series[name]["intensity"].var(0, ddof=1)))

    # Four standard deviations of the ratio, for 800 and 200 rows of 60 bins that share pixels with their neighbours.
    assert stated_over_true("radial") == pytest.approx(1, abs=0.02)
    assert stated_over_true("summed") == pytest.approx(1, abs=0.04)
    assert stated_over_true("floored") == pytest.approx(0.02**-0.5, rel=0.02)


def test_what_leaves_a_result_empty_is_said(program, tmp_path):
    experiment = Experiment(tmp_path)
    experiment.save("zeros.npy", np.zeros(SHAPE))
    config = experiment.config("""
        [reductions]
        far = { range = [50, 60] }
        blank = { flat = "zeros.npy" }
        roi = { regions = { near = { ring = [1, 2] }, far = { ring = [50, 60] } } }
    """)
    frames = write_frames(tmp_path / "x.h5", poisson_frames(1, SHAPE))
    log = run_reduce(program, tmp_path / "out.h5", frames, "--config", config).log
    phrases = ["range of 'far'", "leaves no pixel in 'blank'", "in the region roi.far"]
    assert [phrase for phrase in phrases if phrase in log] == phrases
    assert log.count("warning:") == len(phrases), log


WARNINGS = [
    "hides 95",
    "polarization is not corrected",
    "its own flat field",
    "header's wavelength",
    "header's distance",
]


@pytest.mark.parametrize("suspect", [True, False])
def test_warnings(program, tmp_path, suspect):
    experiment = Experiment(tmp_path, Distance=0.01)
    mostly_masked = experiment.save("mask.npy", np.arange(np.prod(SHAPE)).reshape(SHAPE) % 20 != 0)
    flags = ["--poni", experiment.poni, "--flat", experiment.save("flat.npy", np.ones(SHAPE))]
    flags += ["--mask", mostly_masked] if suspect else ["--inverted-mask", mostly_masked, "--polarization", 0.99]
    header = header_geometry(0.012, 0.82) if suspect else header_geometry(0.0102, 0.801)
    with Service(program, *flags) as service:
        series = service.reduce(
            v1_series(poisson_frames(1, SHAPE), 1, header | {"flatfield_correction_applied": suspect})
        )
        log = service.log()
    assert series.end["reduced"] == 1
    assert [warning for warning in WARNINGS if warning in log] == (WARNINGS if suspect else [])
