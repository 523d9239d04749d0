"""Where `serve --save` puts its files, and how a control system steers that."""

import json
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support import nxazint
from tests.support.saving import call, end, image, patterns_until, saving_service, start, whole_series

DEFAULTS = dict.fromkeys(["enabled", "folder", "name", "sample", "metadata", "append"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saving").resolve()


@pytest.fixture(scope="module")
def running(program, folder):
    with saving_service(program, folder, "--bins", 20, "--save-wait", 60) as service:
        yield service


@pytest.fixture
def service(running):
    call(running, "PATCH", "/api/save", DEFAULTS)
    return running


def steer(service, **changes):
    return call(service, "PATCH", "/api/save", changes)


def saved_as(service, folder, number, **header):
    return str(Path(service.reduce(whole_series(number, 1, **header)).end["file"]).relative_to(folder / "saved"))


def test_the_control_system_names_files_between_series(service, folder):
    template = "{sample}_{metadata.scan:4}_{user.user.name}_{series:03}_{date}T{time}.nxs"
    steer(service, folder="day1//powder/", name=template, sample="α Fe", metadata={"scan": 12, "cell": "DAC"})
    series = service.reduce(whole_series(1, 2, user_data={"user": {"name": "kim"}}))
    started = re.sub("[-:]", "", series.start["started"])[:15]
    assert series.end["file"] == f"{folder}/saved/day1/powder/α_Fe_0012_kim_001_{started}.nxs"
    with h5py.File(series.end["file"]) as file:
        assert nxazint.text(file["entry/sample/name"]) == "α Fe"
        assert json.loads(file["entry/series/metadata"][0]) == {"scan": 12, "cell": "DAC"}
    state = steer(service, metadata={"cell": None, "load": 2})
    assert (state["metadata"], state["last"]["file"]) == ({"scan": 12, "load": 2}, series.end["file"])


def test_a_change_during_a_series_waits_for_the_next(service, folder):
    service.send(start(2, 2), image(2, 0))
    patterns_until(service, 0)
    steer(service, folder="later")
    assert service.reduce([image(2, 1), end(2)]).end["file"] == f"{folder}/saved/series_000002.h5"
    assert saved_as(service, folder, 3) == "later/series_000003.h5"


def test_a_repeated_series_number_overwrites_nothing(service, folder):
    (folder / "saved/series_000004_2.h5").write_text("mine")
    ends = [service.reduce(whole_series(4, count)).end for count in (1, 2, 3)]
    assert [Path(each["file"]).name for each in ends] == [f"series_000004{copy}.h5" for copy in ("", "_3", "_4")]
    assert (folder / "saved/series_000004_2.h5").read_text() == "mine"
    for each in ends:
        with h5py.File(each["file"]) as file:
            assert len(file["entry/radial/data/I"]) == each["reduced"]


def test_saving_can_be_switched_off(service):
    files = service.metric("ringstream_save_files_total")
    steer(service, enabled=False)
    ended = service.reduce(whole_series(5, 1)).end
    assert (ended["file"], ended.get("file_error")) == (None, None)
    assert service.metric("ringstream_save_files_total") == files


def test_a_step_scan_goes_to_one_file(service):
    steer(service, append=True, name="scan_{series}")
    steps = []
    for step in range(40):
        steer(service, metadata={"x": step / 2})
        # One step lacks its first frame, which must not shift the later ones.
        frames = [1] if step == 3 else [0, 1]
        steps.append(service.reduce([start(100 + step, 2), *(image(100 + step, n) for n in frames), end(100 + step)]))
        if step in (0, 20):
            with h5py.File(steps[-1].end["file"]) as file:
                assert len(file["entry/radial/data/I"]) == 2 * (step + 1)
    (path,) = {step.end["file"] for step in steps}
    assert call(service, "GET", "/api/save")["file"] == path
    assert call(service, "POST", "/api/save/close")["file"] is None

    nxazint.validate(path)
    with h5py.File(path, "r+") as file:
        data, series = file["entry/radial/data"], file["entry/series"]
        assert list(data["frame"]) == [0, 1] * 40
        assert list(series["run"].asstr()) == [step.end["run"] for step in steps]
        assert [json.loads(each)["x"] for each in series["metadata"]] == [step / 2 for step in range(40)]
        published = np.concatenate([step["radial"]["intensity"] for step in steps])
        np.testing.assert_array_equal(np.delete(data["I"], 6, axis=0), published)
        assert "end_time" in file["entry"]


def test_a_new_sample_ends_the_scan_s_file(service, folder):
    steer(service, append=True, name="{sample}", sample="one")
    names = [saved_as(service, folder, 200), saved_as(service, folder, 201)]
    steer(service, sample="two")
    assert [*names, saved_as(service, folder, 202)] == ["one.h5", "one.h5", "two.h5"]


@pytest.mark.parametrize(
    ("number", "wanted", "given"),
    [
        (300, "../outside", "_._outside.h5"),
        (301, "/a/b\0\n", "_a_b__.h5"),
        (302, "..", "_..h5"),
        (303, "é" * 500, "é" * 40 + ".h5"),
        (304, ["a list"], "unknown.h5"),
    ],
)
def test_text_from_the_stream_stays_one_name(service, folder, number, wanted, given):
    steer(service, name="{user.name}")
    assert saved_as(service, folder, number, user_data={"name": wanted}) == given


def test_no_symbolic_link_is_followed(service, folder):
    outside = folder / "outside"
    outside.mkdir()
    (folder / "saved/link").symlink_to(outside)
    (folder / "saved/series_000310.h5").symlink_to(outside / "file")
    status, answer = service.request("PATCH", "/api/save", {"folder": "link/below"})
    assert status == 400 and "symbolic link" in answer
    assert saved_as(service, folder, 310) == "series_000310_2.h5"

    steer(service, folder="swapped")
    (folder / "saved/swapped").rmdir()
    (folder / "saved/swapped").symlink_to(outside)
    ended = service.reduce(whole_series(311, 1)).end
    assert (ended["file"], ended["reduced"]) == (None, 1) and "symbolic link" in ended["file_error"]
    assert service.metric("ringstream_save_errors_total", reason="create") == 1
    assert not list(outside.iterdir())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"folder": "a/../../b"}, ".."),
        ({"folder": "/absolute"}, "absolute"),
        ({"folder": "a\0b"}, "control character"),
        ({"name": "../{series}"}, "only letters"),
        ({"name": "{serie}"}, "expected series"),
        ({"name": "{series"}, "without a }"),
        ({"name": "{series:999999999}"}, "width"),
        ({"name": ""}, "0 bytes"),
        ({"append": True, "sample": 3}, "expected text"),
        ({"metadata": [1]}, "expected an object"),
        ({"metadata": {"notes": "x" * 70_000}}, "at most 65536"),
        ({"dir": "a"}, "unknown"),
        (b'{"metadata":' + b'{"a":' * 5000 + b"1" + b"}" * 5001, "nested"),
        (b"folder=a", "not a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_change_is_refused_whole(service, body, cause):
    before = call(service, "GET", "/api/save")
    status, answer = service.request("PATCH", "/api/save", body)
    assert status == 400 and cause in json.loads(answer)["error"]
    assert call(service, "GET", "/api/save") == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/api/save", {"sample": "theirs"}),
        ("POST", "/api/save/close", {}),
        ("POST", "/api/values", {"values": {"theirs": 1}}),
    ],
)
def test_another_site_s_page_changes_nothing(service, method, path, body):
    for origin in ("http://example.org", "null"):
        assert service.request(method, path, body, {"Origin": origin})[0] == 403
    assert "theirs" not in service.request("GET", "/api/save")[1] + service.request("GET", "/api/values")[1]
    own = {"Origin": f"http://127.0.0.1:{service.http_port}"}
    assert service.request(method, path, body, own)[0] == 200


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--save", "file/below"], "cannot save in file/below"), (["--save-name", "a/b"], "save_name")],
)
def test_unusable_settings_stop_the_start(program, tmp_path, flags, cause):
    (tmp_path / "file").touch()
    command = [program, "serve", "--source", f"ipc://{tmp_path}/detector", "--device", "cpu", *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 2 and cause in result.stderr
