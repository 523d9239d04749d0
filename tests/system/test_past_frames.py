"""The rows that the page goes back to, and a stretch of them as the background."""

import json
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.control import hold, patch
from tests.support.data import assert_same, poisson_frames, write_poni
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.station import Station
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_series, v1_start, v2_series
from tests.support.two_streams import two_streams

SHAPE, BINS = (24, 32), 10
FRAMES = poisson_frames(13, SHAPE, flagged=0)
CHUNKS = [filtered_chunk(frame) for frame in FRAMES]


def ask(service, route, **parameters):
    """The header of the answer with its arrays by name, or None for status 404."""
    address = f"http://127.0.0.1:{service.http_port}/api/live/{route}?{urlencode(parameters)}"
    try:
        with build_opener(ProxyHandler({})).open(address) as response:
            body = response.read()
    except HTTPError as error:
        error.close()
        if error.code == 404:
            return None
        raise
    end = 4 + struct.unpack_from("<I", body)[0]
    message = json.loads(body[4:end])
    for array in message["arrays"]:
        start = -(-end // 8) * 8
        message[array["name"]] = np.frombuffer(body, array["dtype"], int(np.prod(array["shape"])), start)
        end = start + message[array["name"]].nbytes
    return message


def images(numbers, series=1, values=lambda number: {}):
    return [v1_image(FRAMES[0], n, series, CHUNKS[n % 13], appendix=json.dumps(values(n)).encode()) for n in numbers]


def take_stretch(service, run, first, last, name="radial"):
    body = {"name": name, "run": run, "first": first, "last": last}
    status, text = service.request("POST", "/api/live/background", body)
    return json.loads(text) | {"status": status}


@pytest.fixture
def poni(tmp_path):
    return write_poni(tmp_path / "a.poni", SHAPE)


@pytest.fixture
def flags(poni):
    return ["--poni", poni, "--bins", BINS, "--errors", "poisson"]


def test_a_stretch_is_subtracted_as_pyfai_reduces_its_summed_frames(program, flags, poni, tmp_path):
    monitors = 1 + np.arange(13.0)
    flags += ["--monitor", "i0", "--split", "no"]
    state = ["--state-folder", tmp_path / "state"]

    def series(number):
        return [v1_start(number), *images(range(13), number, lambda n: {"i0": monitors[n]}), v1_end(number)]

    with Service(program, *flags, *state) as service:
        assert take_stretch(service, service.reduce(series(1)).start["run"], 0, 1)["frames"] == 2
        # These rows have had that one subtracted, which must not show in the next.
        outcome = take_stretch(service, service.reduce(series(2)).start["run"], 3, 9)
        assert (outcome["frames"], outcome["left_out"]) == (7, [])
    with Service(program, *flags, *state) as service:
        radial = service.reduce(series(3))["radial"]
        stored = json.loads(service.request("GET", "/api/config")[1])["background"]
    assert stored.endswith("series_2_frames_3_to_9.json")

    def integrate(frame, monitor):
        options = {"error_model": "poisson", "method": ("no", "csr", "cython"), "normalization_factor": monitor}
        return pyFAI.load(str(poni)).integrate1d(frame, BINS, unit="q_nm^-1", **options)

    sample, background = integrate(FRAMES[12], monitors[12]), integrate(FRAMES[3:10].sum(0), monitors[3:10].sum())
    np.testing.assert_allclose(radial["intensity"][12], sample.intensity - background.intensity, atol=1e-5)
    assert_same(radial["sigma"][12], np.hypot(sample.sigma, background.sigma), rtol=1e-5)

    with h5py.File(tmp_path / "raw.h5", "w") as file:
        file["entry/data/data"] = FRAMES[12:]
    again = [*flags, "--value", "i0=13", "--background", stored, "-o", tmp_path / "again.h5"]
    subprocess.run([program, "reduce", tmp_path / "raw.h5", *map(str, again)], check=True)
    with h5py.File(tmp_path / "again.h5") as file:
        for saved, array in (("I", "intensity"), ("I_errors", "sigma")):
            assert_same(file[f"entry/radial/data/{saved}"][0], radial[array][12], rtol=0)


def test_sums_own_backgrounds_and_changed_settings(program, flags):
    with Service(program, *flags) as service:
        patch(service, reductions={"fours": {"sum_frames": 4, "background": False}})
        series = service.reduce(v1_series(FRAMES))
        run = series.start["run"]
        row = ask(service, "frame", name="fours", run=run, frame=6)
        assert (row["frame"], row["last_frame"]) == (4, 7)
        assert_same(row["intensity"], series["fours"]["intensity"][1], rtol=0)

        assert "lies wholly within" in take_stretch(service, run, 5, 9, "fours")["error"]
        outcome = take_stretch(service, run, 2, 12, "fours")
        assert (outcome["first"], outcome["last"], outcome["frames"]) == (4, 12, 9)
        later = service.reduce(v1_series(FRAMES[:4], 2))
        assert "unsubtracted" not in later["radial"]
        subtracted = later["fours"]["unsubtracted"][0] - later["fours"]["intensity"][0]
        assert_same(subtracted, series["radial"]["intensity"][4:].mean(0), rtol=1e-5)

        patch(service, reductions={"fours": None})
        service.send(v1_start(3), *images(range(5), 3))
        run = service.wait_for("series/start/")["run"]
        eventually(lambda: ask(service, "frame", name="radial", run=run, frame=4))
        patch(service, normalization=2)
        service.reduce([*images(range(5, 9), 3), v1_end(3)])
        assert "were changed after frame 4" in take_stretch(service, run, 2, 7)["error"]
        assert "normalized in another way" in take_stretch(service, run, 0, 4)["error"]
        assert take_stretch(service, run, 5, 8)["frames"] == 4
        for wrong in [
            (run, 3, 2),
            (run, -1, 2),
            (run, 0.5, 2),
            ("other", 0, 1),
            (run, 20, 2**64 - 1),
            (run, 5, 8, "x"),
        ]:
            assert take_stretch(service, *wrong)["status"] == 400, wrong
        for frame in ("", "-1", "1.5", "1e99"):
            assert service.request("GET", f"/api/live/frame?name=radial&run={run}&frame={frame}")[0] == 400


def test_forgotten_frames_are_read_from_the_saved_file_also_while_it_is_written(program, flags, tmp_path):
    with Service(program, *flags, "--history-size", "30kB", "--save", tmp_path, "--save-wait", 60) as service:
        service.send(v1_start(), *images(range(1500)))
        run = service.wait_for("series/start/")["run"]
        eventually(lambda: ask(service, "frame", name="radial", run=run, frame=1499))
        early = [eventually(lambda n=n: ask(service, "frame", name="radial", run=run, frame=n)) for n in range(70, 78)]
        eventually(lambda: take_stretch(service, run, 100, 1499).get("frames") == 1400)
        series = service.reduce([v1_end()])
        assert (series.end["file_error"], series.end["reduced"]) == (None, 1500)
        radial = series["radial"]
        for row, frame in zip(early, range(70, 78), strict=True):
            assert row["frame"] == frame
            assert_same(row["intensity"], radial["intensity"][frame], rtol=0)
            assert_same(row["sigma"], radial["sigma"][frame], rtol=0)

        later = service.reduce([v1_start(2), *images(range(600), 2), v1_end(2)])["radial"]
        assert_same(
            later["unsubtracted"][0] - later["intensity"][0], radial["intensity"][100:].mean(0, "f8"), rtol=1e-5
        )
        assert_same(ask(service, "frame", name="radial", run=run, frame=1400)["sigma"], radial["sigma"][1400], rtol=0)
        assert ask(service, "frame", name="radial", run=run, frame=1500) is None
        Path(series.end["file"]).unlink()
        assert ask(service, "frame", name="radial", run=run, frame=1400) is None
        kept = ask(service, "nearest", name="radial", run=later["run"], frame=10**6, first=0, last=2**64 - 1)
        assert kept["frame"] == 599
        assert ask(service, "nearest", name="radial", run=run, frame=1400, first=0, last=2**64 - 1) is None


def test_a_saved_frame_is_read_while_entries_end_and_begin(program, flags, tmp_path):
    saving = ["--history-size", "30kB", "--save", tmp_path, "--save-append", "--save-wait", 60]
    with Service(program, *flags, *saving) as service, ThreadPoolExecutor(1) as pool:
        first = service.reduce([v1_start(), *images(range(1500)), v1_end()])

        def add_entries():
            for series in range(2, 14):
                assert service.request("PATCH", "/api/config", {"bins": BINS + series})[0] == 200
                service.reduce([v1_start(series), *images(range(3), series), v1_end(series)])

        adding = pool.submit(add_entries)
        while not adding.done():
            row = ask(service, "frame", name="radial", run=first.end["run"], frame=75)
            assert_same(row["intensity"], first["radial"]["intensity"][75], rtol=0)
        adding.result()


def test_a_pixel_of_a_map_leads_to_its_frame_in_fly_and_step_scans(program, flags):
    def pixel(run, x, y):
        edges = {name: f"{x + by},{y + by}" for name, by in (("centre", 0), ("low", -0.5), ("high", 0.5))}
        found = ask(service, "pixel", map="scan", run=run, **edges)
        return found and (found["run"], found["frame"], found["among"])

    with Service(program, *flags, "--statistics") as service:
        table = {"over": ["x", "y"], "input": "statistics.total", "join_series": "sample"}
        patch(service, reductions={"scan": table})
        # Two frames to a pixel, of which the second is at its centre.
        fly = images(range(24), 1, lambda n: {"x": n // 2 % 4 - 0.1 * (1 - n % 2), "y": n // 8, "sample": 1})
        run = service.reduce([v1_start(), *fly, v1_end()]).start["run"]
        assert [pixel(run, 0, 0), pixel(run, 1, 2), pixel(run, 2, 3)] == [(run, 1, 2), (run, 19, 2), None]

        runs = []
        for x in range(3):
            point = images([0], 2 + x, lambda _, x=x: {"x": x, "y": 0, "sample": 2})
            runs.append(service.reduce([v1_start(2 + x), *point, v1_end(2 + x)]).start["run"])
        assert [pixel(runs[-1], x, 0) for x in range(4)] == [*((one, 0, 1) for one in runs), None]
        assert ask(service, "frame", name="radial", run=runs[0], frame=0)["series"] == 2


def test_each_detector_and_their_merge_have_their_own_past(program, tmp_path):
    station = Station(tmp_path)
    with two_streams(program, station, "--detector-wait", 600) as service:

        def reduce(number):
            service.send_b(*v2_series(station.frames["b"], number))
            return service.reduce(v2_series(station.frames["a"], number))

        first = reduce(1)
        run = first.start["run"]
        assert take_stretch(service, run, 1, 3, "radial_b")["frames"] == 3
        second = reduce(2)
        for name, detector in (("both", ""), ("radial_a", "a"), ("radial_b", "b")):
            row = ask(service, "frame", name=name, run=run, frame=2, detector=detector)
            assert_same(row["intensity"], first[name]["intensity"][2], rtol=0)
            mean = first[name]["intensity"][1:4].mean(0, "f8")
            assert_same(second[name]["unsubtracted"][0] - second[name]["intensity"][0], mean, rtol=1e-5, what=name)


def test_a_stretch_leaves_out_frames_that_lack_a_detector_and_yields_to_no_held_change(program, tmp_path):
    station = Station(tmp_path)
    with two_streams(program, station, "--detector-wait", 600) as service:

        def reduce(number):
            of_b = v2_series(station.frames["b"], number)
            service.send_b(*of_b[:3], *of_b[4:])
            return service.reduce(v2_series(station.frames["a"], number))

        first = reduce(1)
        assert take_stretch(service, first.start["run"], 1, 3, "both")["frames"] == 2
        both = reduce(2)["both"]
        mean = first["both"]["intensity"][[1, 3]].mean(0, "f8")
        assert_same(both["unsubtracted"][0] - both["intensity"][0], mean, rtol=1e-5)

        hold(service, background=False)
        assert "is held" in take_stretch(service, first.start["run"], 0, 1, "both")["error"]
