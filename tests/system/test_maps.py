"""Maps over motors and Guinier fits, from the service, its page, `reduce` and a result file."""

import csv
import subprocess

import h5py
import numpy as np
import pytest
from playwright.sync_api import expect
from silx.io import nxdata

from tests.support.browser import chromium, number, reading, show, watched_page
from tests.support.files import DATA, run_reduce, write_frames
from tests.support.service import Service
from tests.support.streams import v2_image, v2_message

SETTINGS = """
poni = 'scene.poni'
bins = 100
[reductions]
roi.regions = {spots = {ring = [26, 28]}, powder = {ring = [19, 21]}}
ring = {fit = [16, 25], shape = 'gaussian'}
crystal = {input = 'roi.sum.spots', over = ['x', 'y']}
line = {input = 'ring.centre.1', over = 'x'}
"""


def simulated(program, folder, scene, *flags):
    """The file, its frames and its values."""
    path = folder / f"{scene}.h5"
    where = ["--pixels", "100x80", "--to", path, "--write-poni", folder / "scene.poni"]
    subprocess.run([program, "simulate", "--scene", scene, *where, *flags], check=True, capture_output=True)
    with h5py.File(path) as file:
        return path, file[DATA][()], {name: one[()] for name, one in file["entry/measurement"].items()}


def series_of(frames, values, series=1):
    images = [
        v2_image(frame, index, series=series, user_data={name: float(one[index]) for name, one in values.items()})
        for index, frame in enumerate(frames)
    ]
    start = v2_message("start", series=series, channels=["threshold_1"], number_of_images=len(frames))
    return [start, *images, v2_message("end", series=series)]


def maps_of(series, name):
    return [message for message in series.messages if message["topic"] == f"pattern/{name}/"]


def test_a_raster_is_the_same_everywhere(program, tmp_path):
    path, frames, values = simulated(program, tmp_path, "raster", "--snake")
    config = tmp_path / "settings.toml"
    config.write_text(SETTINGS)
    with Service(program, "--config", config) as service, chromium() as browser, watched_page(browser) as page:
        show(page, service)
        messages = series_of(frames, values)
        service.send(*messages[:21])
        filling = service.wait_for("pattern/crystal/")
        live = service.reduce(messages[21:])
        expect(page.locator("#scan .caption")).to_have_text("192 frames")
        # The beamline values would fill all places.
        expect(page.locator("#trends .charts")).to_contain_text("ring · peak 1 centre")
        box = page.locator("#scan canvas").bounding_box()
        cursor = reading(page, "scan", box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.locator("#scan select").select_option("line")
        expect(page.locator("#scan .caption")).to_have_text("192 frames")
        assert reading(page, "scan", box["x"] + box["width"] / 2, box["y"] + box["height"] / 3)["count"] == "12"
    assert filling["finished"] == 0 and 1 <= filling["count"].sum() <= 20
    *earlier, crystal = maps_of(live, "crystal")
    assert crystal["finished"] == 1 and not any(one["finished"] for one in earlier)
    row, column = np.unravel_index(crystal["mean"].argmax(), (12, 16))
    assert (crystal["x"][column], crystal["y"][row]) == pytest.approx((1.0, 0.4))
    pointed = crystal["mean"][round(10 * number(cursor["y"])), round(10 * number(cursor["x"]))]
    assert float(cursor["mean"].replace("\u202f", "")) == pytest.approx(pointed, rel=1e-4)

    saved = run_reduce(program, tmp_path / "out.h5", path, "--config", config)
    again = run_reduce(program, tmp_path / "again.h5", saved.output)
    for result in (saved, again):
        for name, arrays in [("crystal", ("mean", "count", "x", "y")), ("line", ("mean", "count", "x"))]:
            for array in (*arrays, "frame_count"):
                np.testing.assert_array_equal(result[f"{name}:{array}"], maps_of(live, name)[-1][array], strict=True)
    with h5py.File(saved.output) as file:
        image, curve = (nxdata.get_default(file["entry"][name]) for name in ("crystal", "line"))
        assert image.is_image and image.axes_dataset_names == ["y", "x"] and image.axes[0].attrs["units"] == "mm"
        assert curve.is_curve and curve.signal.shape == (16,)
    described = subprocess.check_output([program, "info", saved.output], text=True)
    assert "over, 1 map: mean" in described and "y: 12 points from 0 to 1.1 mm" in described

    subprocess.run([program, "export", saved.output, "--to", "txt", "--reduction", "crystal,line.mean"], check=True)
    image, curve = (np.loadtxt(path, unpack=True) for path in sorted((tmp_path / "out_text").iterdir()))
    grid = np.meshgrid(crystal["y"], crystal["x"], indexing="ij")
    np.testing.assert_array_equal(image.reshape(4, 12, 16), [*grid, crystal["mean"], crystal["count"]])
    np.testing.assert_array_equal(curve, [saved["line:x"], saved["line:mean"]])


def check_exported_steps(folder):
    """Two scans of six points, in which each point is a series and has its number as its counts."""
    assert len(list(folder.glob("*_each_*.txt"))) == 12
    for name, first in [("out_by_scan_000000.txt", 0), ("out_7_by_scan_000000.txt", 6)]:
        assert np.loadtxt(folder / name).tolist() == [[cell // 3, cell % 3, first + cell, 1] for cell in range(6)]
    assert np.loadtxt(folder / "out_all_000000.txt")[:, 2:].tolist() == [[cell + 3, 2] for cell in range(6)]
    with (folder / "out_by_scan_by_y_x.csv").open(encoding="utf-8-sig") as file:
        cells = [
            [float(line[title]) for title in ("mean (counts)", "frame_count", "input_number")]
            for line in csv.DictReader(file)
        ]
    assert cells == [[cell, 6, 1 if cell < 6 else 7] for cell in range(12)]


def test_series_have_their_own_maps_or_fill_one(program, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("""
radial = false
statistics = true
export = ['txt', 'csv']
[reductions]
each = {input = 'statistics.maximum', over = ['x', 'y']}
all = {input = 'statistics.maximum', over = ['x', 'y'], join_series = true}
by_scan = {input = 'statistics.maximum', over = ['x', 'y'], join_series = 'scan'}
""")
    points = [{"x": [x], "y": [y], "scan": [scan]} for scan in (7, 8) for y in (0, 1) for x in (0, 1, 2)]
    frames = np.arange(12, dtype="u4")[:, None, None, None] * np.ones((1, 8, 8), "u4")
    inputs = [write_frames(tmp_path / f"{index}.h5", frame) for index, frame in enumerate(frames)]
    for path, point in zip(inputs, points, strict=True):
        with h5py.File(path, "a") as file:
            file.update({f"entry/measurement/{name}": np.array(one, float) for name, one in point.items()})
    saved = run_reduce(program, tmp_path / "out.h5", *inputs, "--config", config)
    first = np.arange(6).reshape(2, 3)
    np.testing.assert_array_equal(saved["by_scan:mean"], first)
    np.testing.assert_array_equal(saved["by_scan/data_2/mean"], first + 6)
    np.testing.assert_array_equal(saved["by_scan/data_2/series_index"], np.arange(6, 12))
    np.testing.assert_array_equal(saved["all:mean"], first + 3)
    assert saved["each/data_12/mean"] == [[11]] and "set join_series" in saved.log
    check_exported_steps(tmp_path / "out_text")
    assert "over, 12 maps: mean (counts), count" in subprocess.check_output([program, "info", saved.output], text=True)
    (tmp_path / "again").mkdir()
    run_reduce(program, tmp_path / "again/out.h5", saved.output, "--export", "txt,csv")
    check_exported_steps(tmp_path / "again/out_text")

    saving = ["--save", tmp_path / "live", "--save-append", "--save-name", "out", "--save-wait", 60]
    with Service(program, "--config", config, *saving) as service:
        for index, (frame, point) in enumerate(zip(frames, points, strict=True)):
            live = service.reduce(series_of(frame, point, index + 1))
    np.testing.assert_array_equal(maps_of(live, "by_scan")[-1]["mean"], first + 6)
    np.testing.assert_array_equal(maps_of(live, "all")[-1]["count"], np.full((2, 3), 2))
    check_exported_steps(tmp_path / "live/out_text")


def test_each_of_several_detectors_has_its_map(program, tmp_path):
    path, _, _ = simulated(program, tmp_path, "raster", "--grid", "4x3")
    config = tmp_path / "settings.toml"
    config.write_text("""
bins = 100
detectors = {a = {poni = 'scene.poni'}, b = {poni = 'scene.poni'}}
[reductions]
both = {detectors = ['a', 'b']}
each = {input = 'radial.intensity.34', over = ['x', 'y']}
merged = {input = 'both.intensity.34', over = ['x', 'y']}
""")
    saved = run_reduce(program, tmp_path / "out.h5", f"a={path}", f"b={path}", "--config", config)
    np.testing.assert_array_equal(saved["each_b:mean"], saved["radial_b:I"][:, 33].reshape(3, 4))
    np.testing.assert_array_equal(saved["merged:mean"], saved["both:I"][:, 33].reshape(3, 4))


def test_the_simulators_particle(program, tmp_path):
    buffer, _, _ = simulated(program, tmp_path, "buffer", "--flux", "10")
    path, frames, values = simulated(program, tmp_path, "saxs", "--flux", "10")
    config = tmp_path / "settings.toml"
    config.write_text(f"""
poni = 'scene.poni'
bins = 200
monitor = ['i0', 'trans', 'thickness']
normalization = 0.2
background = '{buffer}'
[reductions]
clean = {{sum_frames = 'series', skip_frames = '7,13'}}
each = {{guinier = true}}
whole = {{guinier = true, input = 'clean'}}
""")
    saved = run_reduce(program, tmp_path / "out.h5", path, "--config", config)
    # Guinier's line through the spheres' true curve, whose own Rg is 2.5 nm.
    q = np.linspace(saved["whole:q_min"][0], saved["whole:q_max"][0])
    x = 3.227 * q
    curve = 0.1 * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    slope, offset = np.polyfit(q**2, np.log(curve), 1, w=np.sqrt(q * curve))
    for name, truth in [("rg", np.sqrt(-3 * slope)), ("i0", np.exp(offset))]:
        assert abs(saved[f"whole:{name}"] - truth) < 3 * saved[f"whole:{name}_sigma"] < 0.04 * truth
    np.testing.assert_array_equal(np.flatnonzero(saved["each:quality"] < 0.5), [7, 13])
    with Service(program, "--config", config) as service:
        live = service.reduce(series_of(frames, values))
    for name in ("each", "whole"):
        for array in ("rg", "rg_sigma", "i0", "i0_sigma", "q_min", "q_max", "quality", "failure"):
            np.testing.assert_array_equal(saved[f"{name}:{array}"], live[name][array], strict=True)
