"""Spots from the service, its page and its file, `reduce`, a result file and an export."""

import csv
import json
import subprocess

import h5py
import numpy as np
from playwright.sync_api import expect
from silx.io import nxdata

from tests.support.browser import chromium, show, watched_page
from tests.support.data import write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.live import Feed
from tests.support.service import Service
from tests.support.spots import ARRAYS, assert_listed, crystal_frames, published_spots
from tests.support.streams import v2_array, v2_image, v2_message

SHAPE = (60, 80)
COUNTS = [4, 0, 9, 5, 7, 0, 2, 12]
FRAMES, _ = crystal_frames(COUNTS, SHAPE)
LISTS = (*ARRAYS, "radial", "azimuth", "offsets")


def settings(folder, text):
    write_poni(folder / "calib.poni", SHAPE)
    (folder / "settings.toml").write_text(text)
    return ["--config", folder / "settings.toml"]


def saved_lists(path, name="hits"):
    with h5py.File(path, swmr=True) as file:
        return {array: file[f"entry/{name}/data/{array}"][()] for array in (*LISTS, "count")}


def assert_same_lists(one, other):
    for name in (*LISTS, "count"):
        np.testing.assert_array_equal(one[name], other[name], name, strict=True)


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_live_spots_with_lost_frames(program, device, tmp_path):
    config = settings(tmp_path, "poni = 'calib.poni'\nbins = 20\nreductions.hits.spots = true")
    images = [v2_image(frame, number) for number, frame in enumerate(FRAMES)]
    images[4] = v2_image({"threshold_1": v2_array(FRAMES[4], blob=b"damaged")}, 4)
    del images[3]
    messages = [v2_message("start", channels=["threshold_1"], number_of_images=10), *images, v2_message("end")]
    saving = ["--save", tmp_path, "--save-name", "live", "--save-wait", 60, "--reorder-wait", 0.05]
    with Service(program, *config, *saving, device=device) as service, chromium() as browser:
        with watched_page(browser) as page, Feed(service, "preview") as feed:
            show(page, service)
            service.send(*messages[:-1])
            expect(page.locator("#detector .caption")).to_have_text("frame 7 · 12 spots")
            expect(page.locator("#trends .charts")).to_contain_text("hits · count")
            expect(page.locator("#detector [name=spots]")).to_be_visible()
            preview = feed.until("preview", lambda message: message["frame"] == 7)
        series = service.reduce(messages[-1:])
        latest = json.loads(service.request("GET", "/api/latest/hits")[1])
    live = published_spots(series, "hits")
    assert live["frame"].tolist() == [0, 1, 2, 5, 6, 7]
    assert_listed(live, FRAMES[live["frame"]] * 1.0)
    np.testing.assert_array_equal(preview["spots"], np.c_[live["row"], live["column"]][-12:])
    assert latest["offsets"] == [0, 12] and latest["pixels"] == live["pixels"][-12:].tolist()

    saved = saved_lists(tmp_path / "live.h5")
    assert_listed(saved, [FRAMES[row] * 1.0 if row in live["frame"] else None for row in range(10)])
    np.testing.assert_array_equal(saved["radial"], live["radial"], strict=True)
    assert (saved["count"] == 2**32 - 1).nonzero()[0].tolist() == [3, 4, 8, 9]
    again = subprocess.run([program, "reduce", tmp_path / "live.h5", "-o", tmp_path / "again.h5"], check=False)
    assert again.returncode in (0, 1)
    assert_same_lists(saved_lists(tmp_path / "again.h5"), saved)

    subprocess.run([program, "export", tmp_path / "live.h5", "--to", "csv"], check=True)
    frames, spots = (table(tmp_path / f"live_text/live_{name}.csv") for name in ("frames", "hits_by_spot"))
    assert [line["hits.count"] for line in frames] == ["4", "0", "9", "", "", "0", "2", "12", "", ""]
    assert [int(line["frame"]) for line in spots] == np.repeat(live["frame"], live["count"]).tolist()
    for title in ("row (pixels)", "intensity (counts)", "pixels", "radial (q_nm^-1)", "azimuth (chi_deg)"):
        np.testing.assert_array_equal(np.float32([line[title] for line in spots]), live[title.split()[0]])


def test_files_give_them_with_a_map_and_for_each_detector(program, device, tmp_path):
    path = write_frames(tmp_path / "scan.h5", FRAMES)
    with h5py.File(path, "a") as file:
        file.update({"entry/measurement/x": np.arange(8.0) % 4, "entry/measurement/y": np.arange(8.0) // 4})
    tables = "[reductions]\nhits.spots = true\nfew = {spots = true, max_spots = 8}\n"
    alone = settings(tmp_path, f"radial = false\nvalue = ['x', 'y']\n{tables}")
    one = run_reduce(program, tmp_path / "one.h5", path, *alone, device=device)
    assert_listed(saved_lists(one.output), FRAMES * 1.0)
    assert one["few:omitted"].tolist() == [0, 0, 1, 0, 0, 0, 0, 4]
    assert one.log.count("raise max_spots") == 1 and "have no radial and azimuth" in one.log
    with h5py.File(one.output) as file:
        assert nxdata.get_default(file["entry/hits"]).signal_name == "count"
    assert "count, omitted, offsets, row (pixels)" in subprocess.check_output([program, "info", one.output], text=True)

    later = settings(tmp_path, "reductions.crystal = {input = 'hits.count', over = ['x', 'y']}")
    mapped = run_reduce(program, tmp_path / "mapped.h5", one.output, *later)
    assert mapped["crystal:mean"].ravel().tolist() == COUNTS
    assert_same_lists(saved_lists(mapped.output), saved_lists(one.output))
    other = settings(tmp_path, "reductions.hits.threshold = 5")
    assert "only the raw frames" in run_reduce(program, tmp_path / "no.h5", one.output, *other, status=2).log

    inputs = [f"a={path}", f"b={write_frames(tmp_path / 'b.h5', FRAMES[::-1])}"]
    detectors = f"bins = 20\ndetectors = {{a.poni = 'calib.poni', b.poni = 'calib.poni'}}\n{tables}"
    two = run_reduce(program, tmp_path / "two.h5", *inputs, *settings(tmp_path, detectors), device=device)
    assert_listed(saved_lists(two.output, "hits_a"), FRAMES * 1.0)
    assert_listed(saved_lists(two.output, "hits_b"), FRAMES[::-1] * 1.0)
    merged = settings(tmp_path, detectors + "hits.detectors = ['a', 'b']")
    assert "detectors" in run_reduce(program, tmp_path / "no.h5", *inputs, *merged, status=2).log
