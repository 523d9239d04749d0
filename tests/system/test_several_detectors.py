"""One service with a stream and a watched folder, or with two streams."""

import os
import subprocess

import h5py
import numpy as np
import pytest

from tests.support.control import hold, patch, refusal, state
from tests.support.epics import CHANNEL, Ioc, await_first_update, epics_network
from tests.support.files import run_reduce
from tests.support.folder import image_bytes
from tests.support.saving import call
from tests.support.service import Service
from tests.support.serving import counts, eventually, new_series
from tests.support.station import FRAME_COUNT, Station
from tests.support.streams import v2_series
from tests.support.two_streams import MERGE, two_streams


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    return Station(tmp_path_factory.mktemp("station"))


@pytest.fixture(scope="module")
def offline(program, station):
    return run_reduce(program, station.folder / "offline.h5", *station.inputs, "--config", station.config(MERGE))


@pytest.fixture(scope="module")
def patient(program, station):
    """It waits for a late detector longer than any test takes."""
    with two_streams(
        program, station, "--detector-wait", 600, "--save-wait", 60, "--save", station.folder / "saved"
    ) as service:
        yield service


def messages(station, name):
    return v2_series(station.frames[name], new_series())


def both_series(service, station):
    service.send(*messages(station, "a"))
    service.send_b(*messages(station, "b"))
    return service.collect()


def test_a_stream_and_a_folder_give_the_bits_of_reduce_in_one_file(program, station, offline, tmp_path):
    watched = tmp_path / "pilatus"
    watched.mkdir()
    files = [image_bytes(frame, ".cbf") for frame in station.frames["b"]]
    text = MERGE + "[reductions.monitored]\ndetectors = ['a', 'b']\nmonitor = 'i0'"
    config = station.config(text, b=f"source = 'folder:{watched}'\nseries_frames = {FRAME_COUNT}")
    with Service(
        program, "--config", config, "--detector-wait", 600, "--save-wait", 60, "--save", tmp_path / "saved"
    ) as service:
        call(service, "POST", "/api/values", {"series": 41, "frame": 0, "values": {"i0": [4.0] * FRAME_COUNT}})
        service.send(*v2_series(station.frames["a"], 41))
        # The stream's own results wait for nobody.
        eventually(lambda: service.metric("ringstream_frames_reduced_total", detector="a") == FRAME_COUNT)
        for number, content in enumerate(files, start=120):
            (watched / f"scan_{number:05}.cbf").write_bytes(content)
        series = service.collect()
        assert service.metric("ringstream_frames_reduced_total", detector="b") == FRAME_COUNT
        assert call(service, "GET", "/api/status")["detectors"]["b"]["source"] == f"folder:{watched}"
        assert call(service, "GET", "/api/latest/radial_b")["frame"] == [FRAME_COUNT - 1]

    assert [message["topic"] for message in series.messages].count("series/start/") == 1
    assert {message["series"] for message in series.messages if "series" in message} == {41}
    assert series.end["complete"]
    assert (series.end["expected"], counts(series.end)) == (12, {"reduced": 12})
    assert {name: own["series"] for name, own in series.end["detectors"].items()} == {"a": 41, "b": 1}
    assert series["both"]["labels"] == {"detector": ["a", "b"]}
    np.testing.assert_array_equal(series["monitored"]["intensity"], series["both"]["intensity"] / 4)
    assert [str(path) for path in (tmp_path / "saved").iterdir()] == [series.end["file"]]
    with h5py.File(series.end["file"]) as file:
        for name in ("both", "radial_a", "radial_b"):
            for published, saved in [("intensity", "I"), ("sigma", "I_errors")]:
                np.testing.assert_array_equal(series[name][published], offline[f"{name}:{saved}"])
                np.testing.assert_array_equal(file[f"entry/{name}/data/{saved}"], offline[f"{name}:{saved}"])


def test_scans_that_wait_in_one_folder_are_paired_by_when_they_were_written(program, station, offline, tmp_path):
    """Detector b has missed the first scan."""
    for scan, names in enumerate(["a", "ab"]):
        for name in names:
            for frame in range(2):
                path = tmp_path / f"{name}_{'xy'[scan]}_{frame:03}.cbf"
                path.write_bytes(image_bytes(station.frames[name][2 * scan + frame], ".cbf"))
                os.utime(path, (0, 1e9 + 3600 * scan + frame))
    config = station.config("series_frames = 2\n" + MERGE, a="match = 'a_*'", b="match = 'b_*'")
    saved = tmp_path / "saved"
    with Service(
        program,
        "--config",
        config,
        "--detector-wait",
        600,
        "--save-wait",
        60,
        "--save",
        saved,
        source=f"folder:{tmp_path}",
    ) as service:
        eventually(lambda: service.metric("ringstream_series_total", reason="end") == 3)
    merged = {}
    for path in saved.iterdir():
        with h5py.File(path) as file:
            merged[int(file["entry/both/data/included"][()].sum())] = file["entry/both/data/I"][()]
    assert sorted(merged) == [2, 4]
    np.testing.assert_array_equal(merged[4], offline["both:I"][2:4])


def test_a_first_file_that_never_came_is_missed_or_doubted(program, station, offline, tmp_path):
    files = [image_bytes(frame, ".cbf") for frame in station.frames["b"]]
    own = f"source = 'folder:{tmp_path}'\nmatch = '*.cbf'\nseries_frames = 6\nseries_pause = 0\nfirst_file_number = 1"
    with Service(
        program, "--config", station.config(MERGE, b=own), "--detector-wait", 600, "--save-wait", 60, "--save", tmp_path
    ) as service:

        def scan(name, first, count):
            service.send(*messages(station, "a"))
            eventually(lambda: service.metric("ringstream_frames_reduced_total", detector="a") == 6 * count)
            for frame in range(1, FRAME_COUNT):
                (tmp_path / f"{name}_{first + frame:03}.cbf").write_bytes(files[frame])

        # The second's numbers run on from the first's.
        for count, first in enumerate([1, 7], start=1):
            scan("x", first, count)
            series = service.collect()
            assert series["both"]["included"][:, 1].tolist() == [0, 1, 1, 1, 1, 1]
            np.testing.assert_array_equal(series["both"]["intensity"][1:], offline["both:I"][1:])
            assert (series.end["missing"], series.end["doubts"]) == (1, {})

        scan("y", 500, 3)
        eventually(lambda: service.metric("ringstream_frames_reduced_total", detector="b") == 15)
        (tmp_path / "z_001.cbf").write_bytes(files[0])
        end = service.collect().end
        assert "'b' has 5 frames and 'a' has 6" in end["doubts"]["pairing"]
        assert service.metric("ringstream_series_doubted_total", kind="pairing") == 1
    with h5py.File(end["file"]) as file:
        assert b"pairing" in file["entry/series/doubts"][0]


def test_epics_is_one_of_the_detectors(program, station, offline):
    config = station.config(MERGE, b=f"source = 'pva://{CHANNEL}'\nseries_frames = {FRAME_COUNT}")
    with (
        epics_network() as environment,
        Ioc("pvapy", environment) as ioc,
        Service(program, "--config", config, "--detector-wait", 600, env=environment) as service,
    ):
        await_first_update(service)
        service.send(*messages(station, "a"))
        for frame in station.frames["b"]:
            ioc.post(frame)
        series = service.collect()
    assert series.end["complete"]
    np.testing.assert_array_equal(series["both"]["intensity"], offline["both:I"])


def test_a_lost_frame_is_not_waited_for(patient, station):
    second = messages(station, "b")
    patient.send(*messages(station, "a"))
    patient.send_b(*second[:3], *second[4:])
    series = patient.collect()
    assert series["both"]["included"].T.tolist() == [[1] * 6, [1, 1, 0, 1, 1, 1]]
    assert counts(series.end["detectors"]["b"]) == {"reduced": 5, "missing": 1}
    assert not series.end["complete"]
    with h5py.File(series.end["file"]) as file:
        assert file["entry_b/frames/status"][()].tolist() == [0, 0, 1, 0, 0, 0]


def test_a_step_scan_goes_into_one_file(patient, station):
    call(patient, "PATCH", "/api/save", {"append": True})
    files = {both_series(patient, station).end["file"] for _ in range(2)}
    call(patient, "PATCH", "/api/save", {"append": False})
    assert len(files) == 1
    with h5py.File(files.pop()) as file:
        assert sorted(file) == ["entry", "entry_a", "entry_b"]
        assert all("end_time" in entry for entry in file.values())
        assert [len(file[f"entry/{name}/data/I"]) for name in ("both", "radial_a", "radial_b")] == [12] * 3


def test_settings_change_by_detector(program, patient, station):
    patch(patient, detectors={"b": {"bins": 20}})
    hold(patient, reductions={"both": {"bins": 25}})
    series = both_series(patient, station)
    assert [len(series[name]["radial"]) for name in ("radial_a", "radial_b", "both")] == [50, 20, 25]
    assert series["both"]["included"].all()
    assert {series[name]["config"] for name in series.names()} == {state(patient)["revision"]}

    for change, field in [
        ({"b": {"source": "tcp://127.0.0.1:1"}}, "detectors.b.source"),
        ({"c": {"bins": 5}}, "detectors.c"),
        ({"a": None}, "detectors.a"),
        ({"a": {"bins": 0}}, "detectors.a.bins"),
        ({"a": {"dark": str(station.folder / "a.h5")}}, "detectors.a.dark"),
    ]:
        assert refusal(patient, "PATCH", "/api/config", {"detectors": change})["field"] == field
    # Settings can be read and sent back as they are.
    call(patient, "PATCH", "/api/config", call(patient, "GET", "/api/config"))
    upload = ["upload", "detectors.b.poni", station.folder / "b.poni"]
    subprocess.run(
        [program, "ctl", "--http", f"127.0.0.1:{patient.http_port}", *upload], check=True, capture_output=True
    )
    assert "uploads" in state(patient)["settings"]["detectors"]["b"]["poni"]
    assert "expected one of a, b" in patient.request("POST", "/api/calibrate", {"calibrant": "CeO2"})[1]
    call(patient, "DELETE", "/api/config/changes")


def test_a_dead_or_late_detector_costs_only_its_part(program, station, tmp_path):
    with two_streams(program, station, "--detector-wait", 0.2, "--save-wait", 60, "--save", tmp_path) as service:
        series = service.reduce(messages(station, "a"))
        assert series["both"]["included"].tolist() == [[1, 0]] * FRAME_COUNT
        assert [own["reason"] for own in series.end["detectors"].values()] == ["end", "absent"]
        assert not series.end["complete"]
        assert [service.metric("ringstream_series_without_detector_total", detector=name) for name in "ab"] == [0, 1]

        second = messages(station, "b")
        service.send_b(second[0])
        service.wait_for("series/start/")
        series = service.reduce(messages(station, "a"))
        assert series.end["detectors"]["b"]["reason"] == "unfinished"
        service.send_b(*second[1:])
        eventually(lambda: service.metric("ringstream_frames_unmerged_total", detector="b") == FRAME_COUNT)
    with h5py.File(series.end["file"]) as file:
        assert np.isfinite(file["entry/radial_b/data/I"][()]).any(axis=1).tolist() == [True] * FRAME_COUNT


def test_waiting_for_a_dead_detector_is_bounded_in_memory(program, station):
    flags = ["--detector-wait", 600, "--buffer-size", "64KiB", "--overload", "hold"]
    with two_streams(program, station, *flags) as service:
        service.send(*messages(station, "a"))
        assert service.wait_for("pattern/both/")["included"][0].tolist() == [1, 0]
