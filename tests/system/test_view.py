"""`ringstream view`, through the page's feed, against what h5py reads."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support.data import poisson_frames
from tests.support.files import run_reduce, write_frames
from tests.support.live import Feed
from tests.support.page_view import Viewer, lengthened
from tests.support.process import peak_resident_bytes
from tests.support.saving import SHAPE, call, end, image, saving_service, start, whole_series
from tests.support.station import Station

FIXTURE = Path(__file__).parents[1] / "fixtures/format_1.h5"
SETTINGS = """
bins = 40
errors = 'poisson'
statistics = true
[reductions]
cake = {cake = '10x8'}
total = {sum_frames = 4}
peak = {input = 'radial', peak = [3, 20]}
ring = {fit = [3, 20]}
spots = {spots = true}
map = {input = 'statistics.total', over = ['x', 'y']}
"""
X, Y = np.tile([0.0, 1, 2, 3], 3), np.repeat([5.0, 6, 7], 4)


def write_scan(path, frames, **values):
    with h5py.File(write_frames(path, frames), "a") as file:
        file.update({f"entry/measurement/{name}": one for name, one in values.items()})
    return path


def has_rows(count):
    return lambda history: history["from"] + len(history["frame"]) == count


def whole(viewer, topic, rows, query=""):
    """A page that comes once all is read gets it in one message."""
    with Feed(viewer, topic, query=query) as feed:
        feed.until(topic, has_rows(rows))
    with Feed(viewer, topic, query=query) as feed:
        return feed.until(topic)


def trend(history, name, part=1):
    return history["values"][:, history["names"].index(name), part]


@pytest.fixture(scope="module")
def result(program, poni, tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    (folder / "job.toml").write_text(SETTINGS)
    scan = write_scan(folder / "scan.h5", poisson_frames(12, SHAPE), x=X, y=Y)
    return run_reduce(program, folder / "out.h5", scan, "--poni", poni, "--config", folder / "job.toml")


@pytest.fixture(scope="module")
def plain(program, poni, result):
    scan = result.output.with_name("scan.h5")
    return run_reduce(program, scan.with_name("plain.h5"), scan, "--poni", poni, "--bins", 64, "--unit", "r_mm")


@pytest.fixture(scope="module")
def viewer(program, result):
    before = result.output.read_bytes()
    with Viewer(program, result.output) as started:
        yield started
    assert result.output.read_bytes() == before


def test_every_product_is_shown_as_it_was_saved(viewer, result):
    names = {"radial", "cake", "total", "peak", "ring", "spots", "map", "statistics"}
    with Feed(viewer, "overview", *(f"newest/{name}" for name in names)) as feed:
        overview = feed.until("overview")
        newest = {name: feed.until(f"newest/{name}") for name in names}
    assert overview["file"] == "out.h5" and overview["wavelength"] == result["provenance/wavelength"]
    assert {one["name"] for one in overview["reductions"] if one["has_result"]} == names
    for name in ("radial", "cake", "total"):
        np.testing.assert_array_equal(newest[name]["intensity"], result[f"{name}:I"][-1:])
    np.testing.assert_array_equal(newest["radial"]["sigma"], result["radial:I_errors"][-1:])
    np.testing.assert_array_equal(newest["map"]["mean"], result["map:mean"], strict=True)
    assert {one["unit"] for one in newest["ring"]["arrays"] if one["name"] in ("centre", "width")} == {"q_nm^-1"}
    assert newest["spots"]["count"] == result["spots:count"][-1]

    np.testing.assert_array_equal(whole(viewer, "waterfall/radial", 12)["intensity"], result["radial:I"])
    np.testing.assert_array_equal(whole(viewer, "waterfall/total", 3)["intensity"], result["total:I"])
    np.testing.assert_array_equal(trend(whole(viewer, "trends/peak", 12), "area"), result["peak:area"])
    np.testing.assert_array_equal(trend(whole(viewer, "trends/spots", 12), "count"), result["spots:count"])
    np.testing.assert_array_equal(trend(whole(viewer, "trends/radial", 12), "value_y"), Y)


def test_any_frame_and_the_frame_of_a_pixel(viewer, result):
    run = result["series/run"][0].decode()
    for name, frame, row in [("radial", 0, 0), ("radial", 7, 7), ("cake", 5, 5), ("total", 6, 1)]:
        found = viewer.message(f"frame?name={name}&run={run}&frame={frame}")
        np.testing.assert_array_equal(found["intensity"][0], result[f"{name}:I"][row])
    for query in (f"name=radial&run={run}&frame=12", f"name=radial&run={run}&frame={2**64 - 1}"):
        assert viewer.message(f"frame?{query}") is None
    assert viewer.message("frame?name=radial&run=other&frame=1") is None
    pixel = viewer.message(f"pixel?map=map&run={run}&centre=2,6&low=1.5,5.5&high=2.5,6.5")
    assert (pixel["frame"], pixel["among"]) == (6, 1)


def test_it_changes_nothing_and_serves_nothing_else(program, viewer, result):
    for method, path in [("PATCH", "/api/config"), ("POST", "/api/values"), ("POST", "/api/status")]:
        assert viewer.request(method, path)[0] in (404, 405, 411)
    for path in ("/out.h5", "/page/out.h5", "/page/../scan.h5", f"/page/{result.output}", "/api/config"):
        assert viewer.request("GET", path)[0] == 404
    assert viewer.request("GET", "/api/status?entry=first")[0] == 400
    assert viewer.request("GET", "/", {"Host": "named.example"})[0] == 403
    with Viewer(program, result.output, "--allow-host", "named.example") as named:
        assert named.request("GET", "/", {"Host": "named.example"})[0] == 200


def test_a_link_out_of_the_file_is_not_followed(program, plain, tmp_path):
    path = shutil.copy(plain.output, tmp_path / "linked.h5")
    with h5py.File(path, "r+") as file:
        del file["entry/radial/data/I"]
        file["entry/radial/data/I"] = h5py.ExternalLink(plain.output, "entry/radial/data/I")
    done = subprocess.run([program, "view", path], capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 2 and "links to" in done.stderr


def test_what_is_no_result_is_refused(program, result, poni, tmp_path):
    (tmp_path / "empty.h5").touch()
    (tmp_path / "cut.h5").write_bytes(result.output.read_bytes()[:20000])
    os.mkfifo(tmp_path / "pipe.h5")
    for arguments, words in [
        ([result.output.with_name("scan.h5")], "ringstream reduce"),
        ([poni], "not a result file"),
        ([tmp_path], "is a folder"),
        ([tmp_path / "absent.h5"], "No such file"),
        ([tmp_path / "empty.h5"], "is empty"),
        ([tmp_path / "cut.h5"], "truncated"),
        ([tmp_path / "pipe.h5"], "is not a file"),
        ([], "one result file"),
        ([result.output, "--http", "8600"], "HOST:PORT"),
    ]:
        done = subprocess.run([program, "view", *arguments], capture_output=True, text=True, timeout=60, check=False)
        assert (done.returncode, done.stdout) == (2, "") and words in done.stderr, done.stderr


def test_a_file_of_the_release_with_its_lost_frames(program):
    with Viewer(program, FIXTURE) as viewer, h5py.File(FIXTURE) as file:
        waterfall = whole(viewer, "waterfall/radial", 3)
        np.testing.assert_array_equal(waterfall["intensity"], file["entry/radial/data/I"][:3])
        np.testing.assert_array_equal(trend(whole(viewer, "trends/statistics", 3), "total"), [60321, np.nan, 60371])
        assert viewer.message(f"frame?name=radial&run={waterfall['run']}&frame=1") is None
        with Feed(viewer, "newest/cake") as feed:
            np.testing.assert_array_equal(feed.until("newest/cake")["intensity"][0], file["entry/cake/data/I"][2])
        status = viewer.status()
    assert (status["state"], status["reduced"], status["losses"]) == ("saved", 2, {"rejected": 1, "never came": 1})
    assert status["troubles"] == ["These frames are lost: 1, 3"]


def test_a_long_file_keeps_every_spike_in_bounded_memory(program, plain, tmp_path):
    peaks = []
    for frames, stride in [(2**17, 128), (2**19, 512)]:
        path = lengthened(plain.output, tmp_path / "long.h5", frames)
        with h5py.File(path, "r+") as file:
            file["entry/radial/data/I"][77_777, 20] = 1e9
            saved = file["entry/radial/data/I"][()].reshape(1024, stride, -1)
        with Viewer(program, path) as viewer:
            waterfall = whole(viewer, "waterfall/radial", 1024)
            assert viewer.status()["read"] is None
            spike = viewer.message(f"frame?name=radial&run={waterfall['run']}&frame=77777")
            peaks.append(peak_resident_bytes(viewer.process))
        np.testing.assert_array_equal(waterfall["intensity"], saved.max(axis=1))
        np.testing.assert_array_equal(waterfall["lowest"], saved.min(axis=1))
        assert spike["intensity"][0, 20] == 1e9
    # A sanitizer holds freed memory back.
    if b"__asan_init" not in Path(program).read_bytes():
        assert peaks[1] - peaks[0] < saved.nbytes / 10


def test_a_file_that_cannot_be_read_through_stays_an_even_sample_and_says_so(program, plain, tmp_path):
    path = lengthened(plain.output, tmp_path / "long.h5", 2**17)
    with h5py.File(path, "r+") as file:
        data = file["entry/radial/data"]
        saved = data["I"][()]
        del data["I"]
        checked = data.create_dataset("I", data=saved, chunks=(256, 64), maxshape=(None, 64), fletcher32=True)
        checked.id.write_direct_chunk((256, 0), bytes(range(256)) * 256 + b"\1\2\3\4")
    with Viewer(program, path) as viewer:
        status = viewer.status(until=lambda status: status["troubles"])
        sample = whole(viewer, "waterfall/radial", 256)
    assert status["troubles"][0].startswith("Only a sample of radial is shown")
    assert sample["stride"] == 512
    np.testing.assert_array_equal(sample["intensity"], saved[::512])


def test_it_follows_the_rows_series_and_entries_of_a_service(program, tmp_path):
    with saving_service(program, tmp_path, "--bins", 30, "--save-append", "--save-wait", 60) as service:
        service.send(start(1, 6), image(1, 0), image(1, 1))
        service.wait_for("pattern/radial/")
        while not (path := call(service, "GET", "/api/save")["file"]) or os.path.getsize(path) == 0:
            service.wait_for("status/")
        with Viewer(program, path) as viewer:
            assert whole(viewer, "waterfall/radial", 2)["counts"] == ""
            assert viewer.status()["state"] != "saved"
            first = service.reduce([image(1, 2), image(1, 4), image(1, 5), end(1)])
            second = service.reduce(whole_series(2, 3))
            joint = whole(viewer, "waterfall/radial", 9)
            assert joint["counts"] == "row"
            row = viewer.message(f"frame?name=radial&run={joint['run']}&frame=7")
            assert (row["series"], row["frame"]) == (2, 1)
            np.testing.assert_array_equal(row["intensity"][0], second["radial"]["intensity"][1])
            alone = whole(viewer, "waterfall/radial", 3, "series=2")
            np.testing.assert_array_equal(alone["intensity"], second["radial"]["intensity"])

            call(service, "PATCH", "/api/config", {"bins": 20})
            third = service.reduce([start(3), *(image(3, number) for number in range(4)), end(3)])
            np.testing.assert_array_equal(
                whole(viewer, "waterfall/radial", 4)["intensity"], third["radial"]["intensity"]
            )
            call(service, "POST", "/api/save/close")
            status = viewer.status(until=lambda status: status["state"] == "saved")
            assert (status["entries"], status["shown"]["entry"], status["troubles"]) == (2, 2, [])
            assert viewer.status("entry=1")["losses"] == {"missing": 1}
            assert [one.end["file_error"] for one in (first, second, third)] == [None] * 3
            # Not even a lock is held, or h5py could not open it for writing.
            with h5py.File(path, "r+") as file:
                np.testing.assert_array_equal(joint["intensity"], file["entry/radial/data/I"])


def test_an_operator_s_rows_that_come_late_are_waited_for(program, plain, tmp_path):
    path = shutil.copy(plain.output, tmp_path / "open.h5")
    with h5py.File(path, "r+") as file:
        del file["entry/end_time"]
        file["entry/series/received"][0] = 2**64 - 1
        file["entry/series/doubts"][0] = '{"mask": "the mask may be upside down"}'
        file.create_group("entry/hits").attrs["NX_class"] = "NXprocess"
        file["entry/hits/data/status"] = file["entry/frames/status"]
        hits = file.create_dataset("entry/hits/data/hits", (12,), "u2", maxshape=(None,), fillvalue=65535)
        hits[:5] = np.arange(5)
    with Viewer(program, path) as viewer:
        np.testing.assert_array_equal(trend(whole(viewer, "trends/hits", 5), "hits"), np.arange(5))
        with Feed(viewer, "overview", "newest/hits") as feed:
            assert feed.until("newest/hits")["hits"] == 4
            assert feed.until("overview")["doubts"] == {"mask": "the mask may be upside down"}
        # It has failed on frame 5.
        with h5py.File(path, "r+") as file:
            file["entry/hits/data/hits"][6:] = np.arange(6, 12)
        late = trend(whole(viewer, "trends/hits", 12), "hits")
        np.testing.assert_array_equal(late, [0, 1, 2, 3, 4, np.nan, *range(6, 12)])


def test_a_file_that_is_renamed_or_replaced(program, plain, result, tmp_path):
    path = Path(shutil.copy(plain.output, tmp_path / "run.h5.incomplete"))
    with Viewer(program, path) as viewer:
        path = path.rename(tmp_path / "run.h5")
        viewer.status(until=lambda status: status["file"] == "run.h5")
        Path(shutil.copy(result.output, tmp_path / "new.h5")).rename(path)
        with Feed(viewer, "waterfall/radial") as feed:
            replaced = feed.until("waterfall/radial", lambda history: history["intensity"].shape == (12, 40))
        np.testing.assert_array_equal(replaced["intensity"], result["radial:I"])


@pytest.mark.parametrize("merged", ["", "[reductions.both]\ndetectors = ['a', 'b']\n"], ids=["apart", "merged"])
def test_each_detector_can_be_chosen(program, tmp_path, merged):
    station = Station(tmp_path)
    saved = run_reduce(
        program, tmp_path / "out.h5", *station.inputs, "--config", station.config(f"bins = 20\n{merged}")
    )
    with Viewer(program, saved.output) as viewer:
        assert viewer.status()["detector_names"] == ([""] if merged else []) + ["a", "b"]
        for query, name in [("", "both" if merged else "radial_a"), ("detector=b", "radial_b")]:
            shown = whole(viewer, f"waterfall/{name}", 6, query)
            np.testing.assert_array_equal(shown["intensity"], saved[f"{name}:I"])
