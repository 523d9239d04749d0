"""What goes beyond pyFAI, against NumPy. One service runs all the reductions on one series."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.data import assert_same, flagged_as_nan, poisson_frames
from tests.support.reductions import EDGES, HISTOGRAM, SHAPE, Experiment, centres
from tests.support.service import Service
from tests.support.streams import v2_array, v2_image, v2_message

# Frame 4 never comes and frame 7 is damaged.
NUMBERS = np.array([0, 1, 2, 3, 5, 6, 8, 9, 10])
EXPOSURES = (1 + NUMBERS % 3) / 1000
MONITOR = np.array([2.0, 3.5, np.nan, 4.0, 1.25, 0.0, 8.0, 5.0, 6.0])
PEAK_CENTRES = 4.0 + 0.02 * NUMBERS
PEAK_SIGMA = 0.2

SETTINGS = f"""
mask = ['left.npy', 'speckles.npy']
inverted_mask = 'good.npy'
errors = 'counting'
sums = true
statistics = true
cut = 230
sum_frames = 4
{HISTOGRAM}
[reductions.roi]
labels = 'labels.npy'
regions.box = {{ rows = '10:30', columns = [40, 75] }}
regions.hidden = {{ columns = '0:3' }}
regions.ring = {{ ring = [3.5, 4.5] }}
regions.wedge = {{ ring = '0.35:0.45', unit = 'q_A^-1', azimuth_range = [150, -160] }}

[reductions.corrected]
flat = 'flat.npy'
dark = 'dark.npy'
normalization = 2.5
{HISTOGRAM}
[reductions.per_second]
normalize_by = 'exposure'
{HISTOGRAM}
[reductions.per_box]
normalize_by = ['roi.box', 'exposure']
{HISTOGRAM}
[reductions.per_monitor]
monitor = 'i0'
{HISTOGRAM}
[reductions.total]
sum_frames = 'series'
monitor = 'i0'
{HISTOGRAM}
[reductions.subtracted]
background = 'empty.xye'
background_scale = 0.8
normalize_by = 'exposure'
{HISTOGRAM}
[reductions.total_subtracted]
background = 'empty.xye'
sum_frames = 'series'
{HISTOGRAM}
[reductions.slices]
cake = '28x4'
{HISTOGRAM}
[reductions.slices_subtracted]
cake = [28, 4]
background = 'empty.xye'
{HISTOGRAM}
[reductions.slices_summed]
cake = [28, 4]
sum_frames = 'series'
{HISTOGRAM}
[reductions.window]
range = [2.8, 5.4]
bins = 50

[reductions.tracked]
peak = [2.8, 5.4]
bins = 50
"""
DENSE = {
    "clipped": "filter = 'sigma_clip'\nerrors = 'hybrid'",
    "median": "filter = 'median'\nerrors = 'poisson'",
    "scatter": "errors = 'azimuthal'",
}
for name, keys in DENSE.items():
    SETTINGS += f"[reductions.{name}]\nbins = 20\n{keys}\n"
    SETTINGS += f"[reductions.{name}_total]\nbins = 20\nsum_frames = 'series'\n{keys}\n"


def background(q):
    return 20 + 3 * q, 0.5 + 0.1 * q


@pytest.fixture(scope="module")
def run(program, device, tmp_path_factory):
    experiment = Experiment(tmp_path_factory.mktemp("reductions"))
    random = np.random.default_rng(1)
    left, speckles, bad, own_mask = np.zeros(SHAPE, bool), *(random.random((3, *SHAPE)) < 0.02)
    left[:, :3] = True
    flat = random.uniform(0.8, 1.2, SHAPE).astype(np.float32)
    dark = random.uniform(0, 3, SHAPE).astype(np.float32)
    flat[20, 50:60], flat[21, 50:60], dark[22, 50:60], dark[23, 50:60] = 0, np.nan, np.nan, np.inf
    labels = random.choice([-1, 0, 2, 10], SHAPE)
    images = {"left": left, "speckles": speckles * 7, "good": ~bad, "flat": flat, "dark": dark, "labels": labels}
    for name, image in images.items():
        experiment.save(f"{name}.npy", image)
    q = np.linspace(0.5, 7.0, 40)
    np.savetxt(experiment.folder / "empty.xye", np.column_stack([q / 10, *background(q)]), header="q_A^-1 I sigma")

    peaks = np.exp(-((experiment.q - PEAK_CENTRES[:, None, None]) ** 2) / (2 * PEAK_SIGMA**2))
    mean = (200 - 10 * experiment.q + 1000 * peaks) * experiment.solid_angle
    frames = poisson_frames(len(NUMBERS), SHAPE, mean=mean, flagged=0.01)
    # Every second frame has no flagged pixel in the box, and so can be normalized by it.
    box = frames[::2, 10:30, 40:75]
    box[np.isnan(flagged_as_nan(box))] = 200
    images = {
        number: v2_image(
            frame,
            int(number),
            real_time=[round(exposure * 1000), 1000],
            user_data={} if np.isnan(monitor) else {"i0": float(monitor)},
        )
        for number, frame, exposure, monitor in zip(NUMBERS, frames, EXPOSURES, MONITOR, strict=True)
    }
    images[7] = v2_image({"threshold_1": v2_array(frames[0], blob=b"\0" * 40)}, 7)
    pixel_mask = {"threshold_1": v2_array(own_mask.astype(np.uint32))}
    start = v2_message("start", channels=["threshold_1"], number_of_images=11, pixel_mask=pixel_mask)
    with Service(program, "--config", experiment.config(SETTINGS), device=device) as service:
        series = service.reduce([start, *(images[number] for number in sorted(images)), v2_message("end")])
        log = service.log()

    mask = left | speckles | bad | own_mask
    signal, normalization, variance = experiment.sums(frames, mask)
    counts = np.array([np.where(mask, np.nan, flagged_as_nan(frame)) for frame in frames], np.float64)
    return SimpleNamespace(**locals())


def assert_pattern(result, signal, normalization, variance):
    assert_same(result["intensity"], signal / normalization)
    assert_same(result["sigma"], np.sqrt(variance) / normalization)
    assert_same(result["sum_signal"], signal)
    assert_same(result["sum_normalization"], normalization)


def test_all_masks_are_combined(run):
    assert run.series["radial"]["frame"].tolist() == NUMBERS.tolist()
    assert_same(run.series["radial"]["radial"], centres(EDGES))
    assert_pattern(run.series["radial"], run.signal, run.normalization, run.variance)


def test_bad_pixels_of_a_flat_or_dark_are_left_out_where_it_is_used(run):
    sums = run.experiment.sums(run.frames, run.mask, flat=2.5 * run.flat, dark=run.dark)
    assert (sums[2] < run.variance).any()
    assert_pattern(run.series["corrected"], *sums)


def test_statistics(run):
    result = run.series["statistics"]
    np.testing.assert_array_equal(result["total"], np.nansum(run.counts, (1, 2)))
    np.testing.assert_array_equal(result["maximum"], np.nanmax(run.counts, (1, 2)))
    np.testing.assert_array_equal(result["above_cut"], (run.counts > 230).sum((1, 2)))
    np.testing.assert_array_equal(result["flagged"], ((run.frames == 65535) & ~run.mask).sum((1, 2)))


def test_regions(run):
    q, chi = run.experiment.q, run.experiment.chi
    box = np.zeros(SHAPE, bool)
    box[10:30, 40:75] = True
    ring = (q >= 3.5) & (q < 4.5)
    wedge = ring & ((chi >= 150) | (chi < -160))
    areas = {"box": box, "ring": ring, "wedge": wedge, "2": run.labels == 2, "10": run.labels == 10}
    result = run.series["roi"]
    names = result["labels"]["region"]
    assert names == ["box", "hidden", "ring", "wedge", "2", "10"]
    measures = {"sum": np.nansum, "mean": np.nanmean, "minimum": np.nanmin, "maximum": np.nanmax}
    for name, area in areas.items():
        counts, column = run.counts[:, area], names.index(name)
        assert_same(result["pixels"][:, column], np.isfinite(counts).sum(1), 0, name)
        for array, measure in measures.items():
            assert_same(result[array][:, column], measure(counts, 1), 1e-14, f"{array} of {name}")


def test_a_region_without_valid_pixels(run):
    result = run.series["roi"]
    assert not result["sum"][:, 1].any() and not result["pixels"][:, 1].any()
    assert all(np.isnan(result[array][:, 1]).all() for array in ("mean", "minimum", "maximum"))


def test_normalization_by_exposure(run):
    assert_pattern(run.series["per_second"], run.signal, run.normalization * EXPOSURES[:, None], run.variance)


def test_normalization_by_exposure_and_a_region_that_lacks_no_pixel(run):
    divisor = np.where(run.mask, 0, run.counts)[:, 10:30, 40:75].sum((1, 2)) * EXPOSURES
    assert np.isfinite(divisor[::2]).all() and np.isnan(divisor[1::2]).all()
    assert_pattern(run.series["per_box"], run.signal, run.normalization * divisor[:, None], run.variance)


def test_normalization_by_a_monitor_that_is_sometimes_absent_or_zero(run):
    divisor = np.where(MONITOR == 0, np.nan, MONITOR)
    assert_pattern(run.series["per_monitor"], run.signal, run.normalization * divisor[:, None], run.variance)


@pytest.mark.parametrize("name", ["radial", "roi", "statistics", "tracked"])
def test_beamline_values_come_with_each_frame(run, name):
    assert_same(run.series[name]["value_i0"], MONITOR, 0)


def test_sums_over_frames_keep_their_place_when_frames_are_lost(run):
    result = run.series["summed"]
    assert result["frame"].tolist() == [0, 5, 8]
    assert result["last_frame"].tolist() == [3, 6, 10]
    assert result["frame_count"].tolist() == [4, 2, 3]
    starts = [0, 4, 6]
    assert_same(result["time"], NUMBERS[starts] / 1000, 1e-12)
    assert_same(result["exposure"], np.add.reduceat(EXPOSURES, starts), 1e-12)
    assert_pattern(result, *(np.add.reduceat(sums, starts) for sums in (run.signal, run.normalization, run.variance)))


def test_the_series_sum_weighs_frames_by_their_monitor_and_skips_those_without(run):
    used = MONITOR > 0
    result = run.series["total"]
    assert result["frame_count"].tolist() == [used.sum()]
    terms = (run.signal, run.normalization * MONITOR[:, None], run.variance)
    assert_pattern(result, *(term[used].sum(0, keepdims=True) for term in terms))


def test_a_cake_is_summed_like_a_pattern(run):
    slices = run.series["slices"]
    assert_same(slices["sum_signal"].sum(1), run.signal)
    with np.errstate(invalid="ignore"):
        expected = slices["sum_signal"].sum(0) / slices["sum_normalization"].sum(0)
    assert_same(run.series["slices_summed"]["intensity"], expected[None])


@pytest.mark.parametrize("name", DENSE)
def test_filters_and_azimuthal_errors_act_on_each_frame_of_a_sum(run, name):
    each = run.series[name]
    weights = each["sum_normalization"]
    terms = (each["intensity"] * weights, weights, (each["sigma"] * weights) ** 2)
    assert_pattern(run.series[f"{name}_total"], *(term.sum(0, keepdims=True) for term in terms))


def background_at_bins():
    q = centres(EDGES)
    return [np.where(q <= 7, values, np.nan) for values in background(q)]


def test_a_scaled_background_in_another_unit_is_subtracted_after_normalizing(run):
    intensity, sigma = background_at_bins()
    normalization = run.normalization * EXPOSURES[:, None]
    result = run.series["subtracted"]
    assert_same(result["intensity"], run.signal / normalization - 0.8 * intensity)
    assert_same(result["sigma"], np.hypot(np.sqrt(run.variance) / normalization, 0.8 * sigma))
    assert_same(result["sum_signal"], run.signal)
    assert "does not reach 4 of the 28 bins of 'subtracted'" in run.log


def test_the_background_error_does_not_shrink_in_a_sum(run):
    intensity, sigma = background_at_bins()
    signal, normalization, variance = (sums.sum(0)[None] for sums in (run.signal, run.normalization, run.variance))
    assert_same(run.series["total_subtracted"]["intensity"], signal / normalization - intensity)
    assert_same(run.series["total_subtracted"]["sigma"], np.hypot(np.sqrt(variance) / normalization, sigma))


def test_a_background_is_subtracted_from_every_slice(run):
    expected = run.series["slices"]["intensity"] - background_at_bins()[0]
    assert_same(run.series["slices_subtracted"]["intensity"], expected)


def test_peak_measures_follow_from_the_pattern_in_the_window(run):
    q, result = run.series["window"]["radial"], run.series["tracked"]
    for row, pattern in enumerate(run.series["window"]["intensity"].astype(np.float64)):
        line = np.polyfit([q[:5].mean(), q[-5:].mean()], [pattern[:5].mean(), pattern[-5:].mean()], 1)
        net = pattern - np.polyval(line, q)
        area, top = np.trapezoid(net, q), net.argmax()
        sides = [slice(top, None, -1), slice(top, None)]
        ends = [np.argmax(net[side] < net[top] / 2) for side in sides]
        low, high = (
            np.interp(net[top] / 2, net[side][[end, end - 1]], q[side][[end, end - 1]])
            for side, end in zip(sides, ends, strict=True)
        )
        measured = [result[name][row] for name in ("area", "centre", "width", "height")]
        assert_same(measured, [area, np.trapezoid(q * net, q) / area, high - low, net[top]], 1e-9)


def test_peak_measures_recover_the_simulated_peak(run):
    result = run.series["tracked"]
    assert_same(result["area"], np.full(9, 1000 * PEAK_SIGMA * np.sqrt(2 * np.pi)), 0.02)
    assert_same(result["centre"], PEAK_CENTRES, 0.002)
    assert_same(result["width"], np.full(9, np.sqrt(8 * np.log(2)) * PEAK_SIGMA), 0.03)
