"""`serve --source folder:PATH`: one service sees what detectors and copying programs do to a folder."""

import os
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import tifffile

from tests.support.files import BITSHUFFLE, DATA, write_frames, write_master, write_virtual
from tests.support.folder import (
    FRAMES,
    QUICK,
    SHAPE,
    Patterns,
    image_bytes,
    put_frame,
    put_frames,
    taken_so_far,
    watching,
)
from tests.support.frame_files import with_pixel_bytes, write_tiff
from tests.support.serving import counts, eventually


@pytest.fixture(scope="module")
def patterns(program, poni, tmp_path_factory):
    return Patterns(program, poni, tmp_path_factory.mktemp("reference"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("watched")


@pytest.fixture(scope="module")
def service(program, poni, root):
    """It saves into the folder that it watches, and keeps its state there, so every test shows that it leaves its own
    files alone."""
    put_frame(root / "state/uploads/mask.edf", 0)
    own = ["--save-wait", 60, "--save", root, "--save-name", "{user.stem}_{series}", "--state-folder", root / "state"]
    with watching(program, root, poni, *QUICK, *own) as running:
        yield running


@pytest.fixture
def folder(service, root, request, patterns):
    """A new subfolder. Afterwards, nothing may come before a last file's series."""
    path = root / request.node.name.replace("[", "_").strip("]")
    path.mkdir()
    yield path
    eventually(lambda: service.metric("ringstream_folder_files_waiting") == 0)
    put_frame(path / "last.cbf", 39)
    assert patterns.published(service.collect()) == [39]


def test_files_of_one_stem_in_one_folder_are_a_series(service, folder, patterns):
    put_frames(folder, "ceria_{}.cbf", range(4), first=8)
    first = service.collect()
    assert patterns.published(first) == [0, 1, 2, 3]
    assert first["radial"]["frame"].tolist() == [0, 1, 2, 3]
    assert first.end["reason"] == "end"
    with h5py.File(first.end["file"]) as file:
        assert file["entry/values/file_number"][()].tolist() == [8, 9, 10, 11]
        assert patterns.of(file["entry/radial/data/I"][()]) == [0, 1, 2, 3]
    assert first.end["file"].endswith(f"/ceria_{first.end['series']}.h5")

    put_frames(folder, "ceria_{}.cbf", [4], first=12)
    put_frames(folder / "deep/er", "ceria_{}.cbf", [5, 6], first=13)
    put_frames(folder, "dark_{:03}.tif", [7, 8])
    (folder / "notes.txt").write_text("not a frame")
    assert sorted(patterns.published(service.collect()) for _ in range(3)) == [[4], [5, 6], [7, 8]]


def test_a_file_that_never_comes_keeps_its_row(service, folder, patterns):
    for number in (1, 2, 4):
        put_frame(folder / f"a_{number:04}.edf", number)
    series = service.collect()
    assert series["radial"]["frame"].tolist() == [0, 1, 3]
    assert counts(series.end) == {"reduced": 3, "missing": 1}
    assert "a_0003.edf did not come" in service.log()


@pytest.mark.parametrize("extension", [".cbf", ".tif", ".edf"])
@pytest.mark.parametrize("room", ["none", "hole", "zeros"])
def test_a_file_is_taken_only_when_it_is_whole(service, folder, patterns, extension, room):
    content = image_bytes(FRAMES[0], extension)
    with (folder / f"a_1{extension}").open("wb", buffering=0) as file:
        file.write(content[: len(content) // 2].ljust(len(content) if room == "zeros" else 0, b"\0"))
        if room == "hole":
            file.truncate(len(content))
        put_frame(folder / f"a_2{extension}", 1)
        eventually(lambda: service.metric("ringstream_folder_files_waiting") == 2)
        file.seek(0)
        file.write(content)
    series = service.collect()
    assert (patterns.published(series), counts(series.end)) == ([0, 1], {"reduced": 2})


def test_a_frame_that_really_ends_in_zeros_is_taken(service, folder):
    (folder / "blank.edf").write_bytes(image_bytes(np.zeros(SHAPE, "int32"), ".edf"))
    assert np.nanmax(service.collect()["radial"]["intensity"]) == 0


def test_a_bad_file_is_named_and_counted_and_costs_only_itself(service, folder, patterns):
    before = service.metric("ringstream_folder_files_given_up_total")
    whole = image_bytes(FRAMES[0], ".cbf")
    (folder / "a_1.cbf").write_bytes(whole[:1000])
    put_frames(folder, "a_{}.cbf", [1], first=2)
    (folder / "a_3.cbf").write_text("Dear colleague, this is not a frame at all.\n" * 20)
    put_frames(folder, "a_{}.cbf", [3], first=4)
    series = service.collect()
    assert (patterns.published(series), series["radial"]["frame"].tolist()) == ([1, 3], [1, 3])
    assert counts(series.end) == {"reduced": 2, "rejected": 2}
    assert service.metric("ringstream_folder_files_given_up_total") == before + 2
    assert all(f"{folder.name}/a_{number}.cbf is given up" in service.log() for number in (1, 3))

    (folder / "a_1.cbf").write_bytes(whole)
    assert patterns.published(service.collect()) == [0]


def test_a_cbf_with_a_changed_byte_is_not_reduced(service, folder, patterns, tmp_path):
    with_pixel_bytes(put_frame(tmp_path / "a_1.cbf", 0), b"\x7f").rename(folder / "a_1.cbf")
    put_frame(folder / "a_2.cbf", 1)
    series = service.collect()
    assert (patterns.published(series), counts(series.end)) == ([1], {"reduced": 1, "rejected": 1})
    assert "a_1.cbf: its pixels are damaged" in service.log()


def test_a_damaged_frame_of_a_stack_costs_only_itself(service, folder, patterns, tmp_path):
    stack = write_tiff(tmp_path / "stack.tif", FRAMES[:3], compression="zlib")
    with tifffile.TiffFile(stack) as file:
        place = file.pages[1].dataoffsets[0]
    with stack.open("r+b") as file:
        file.seek(place)
        file.write(b"damage")
    shutil.copy(stack, folder)
    series = service.collect()
    assert (patterns.published(series), counts(series.end)) == ([0, 2], {"reduced": 2, "rejected": 1})
    assert "stack.tif lacks frame 1" in service.log()


def test_renames_bring_each_frame_once(service, folder, patterns):
    for index, draft in enumerate([".a_0.cbf.Xq3", "a_1.cbf.part"]):
        (folder / draft).write_bytes(image_bytes(FRAMES[index], ".cbf"))
    for index, draft in enumerate([".a_0.cbf.Xq3", "a_1.cbf.part"]):
        (folder / draft).rename(folder / f"a_{index}.cbf")
    put_frames(folder / "scan", "b_{}.cbf", [2, 3])
    assert sorted(patterns.published(service.collect()) for _ in range(2)) == [[0, 1], [2, 3]]

    (folder / "a_0.cbf").rename(folder / "renamed.cbf")
    os.utime(folder / "a_1.cbf")
    (folder / "scan").rename(folder / "first_try")
    put_frames(folder / "scan", "b_{}.cbf", [4, 5])
    assert patterns.published(service.collect()) == [4, 5]


def test_links_bring_each_frame_once(service, folder, patterns, tmp_path):
    (folder / "loop").symlink_to(folder)
    (folder / "loop.cbf").symlink_to("loop.cbf")
    (folder / "latest.cbf").symlink_to(put_frame(folder / "a_1.cbf", 0).name)
    (folder / "outside.cbf").symlink_to(put_frame(tmp_path / "b.cbf", 1))
    (folder / "stored.cbf").symlink_to(put_frame(folder / ".store/c.cbf", 2))
    assert sorted(patterns.published(service.collect()) for _ in range(3)) == [[0], [1], [2]]
    assert "loop.cbf" not in service.log()


def test_a_repeated_scan_is_a_new_series(service, folder, patterns):
    put_frames(folder, "a_{:03}.tif", [0, 1, 2])
    assert patterns.published(service.collect()) == [0, 1, 2]
    put_frames(folder, "a_{:03}.tif", [3, 1, 5, 6])
    assert patterns.published(service.collect()) == [3, 1, 5, 6]


def test_a_stack_is_followed_as_it_grows(service, folder, patterns):
    indices = []
    for index in range(3):
        with (folder / "stack.edf").open("ab") as file:
            file.write(image_bytes(FRAMES[index], ".edf"))
        indices += taken_so_far(service, patterns, 1)
    assert indices == [0, 1, 2]
    service.collect()


def test_a_change_of_the_wavelength_begins_a_series(service, folder):
    contents = [image_bytes(FRAMES[0], ".edf", WaveLength=wavelength) for wavelength in (0.8e-10, 0.8e-10, 0.9e-10)]
    for number, content in enumerate(contents):
        (folder / f"a_{number}.edf").write_bytes(content)
    ends = [service.collect().end for _ in range(2)]
    assert [(end["reduced"], list(end["doubts"])) for end in ends] == [(2, []), (1, ["wavelength"])]


def eiger_files(tmp_path, indices):
    master = write_master(tmp_path / "run_7_master.h5", FRAMES[list(indices)], per_file=2)
    return master, sorted(tmp_path.glob("run_7_data_*"))


@pytest.mark.parametrize("master_first", [True, False])
def test_an_eigers_files_are_one_series(service, folder, patterns, tmp_path, master_first):
    master, parts = eiger_files(tmp_path, range(6))
    if master_first:
        shutil.copy(master, folder)
        for index, part in enumerate(parts):
            shutil.copy(part, folder)
            assert taken_so_far(service, patterns, 2) == [2 * index, 2 * index + 1]
        end = service.collect().end
    else:
        for path in [*parts, master]:
            shutil.copy(path, folder)
        series = service.collect()
        assert patterns.published(series) == list(range(6))
        end = series.end
    assert (end["expected"], end["reduced"], end["complete"]) == (6, 6, True)


def test_an_eigers_repeated_scan_takes_no_stale_data_file(service, folder, patterns, tmp_path):
    eiger_files(folder, range(4))
    assert patterns.published(service.collect()) == [0, 1, 2, 3]
    master, parts = eiger_files(tmp_path, range(4, 8))
    shutil.copy(master, folder)
    for index, part in enumerate(parts):
        shutil.copy(part, folder)
        assert taken_so_far(service, patterns, 2) == [4 + 2 * index, 5 + 2 * index]
    assert service.collect().end["complete"]


def test_an_eigers_absent_data_files(service, folder, patterns, tmp_path):
    master, parts = eiger_files(tmp_path, range(8))
    for path in (parts[0], parts[2], master):
        shutil.copy(path, folder)
    series = service.collect()
    assert (patterns.published(series), series["radial"]["frame"].tolist()) == ([0, 1, 4, 5], [0, 1, 4, 5])
    assert (series.end["expected"], counts(series.end)) == (8, {"reduced": 4, "rejected": 2})
    assert "run_7_master.h5 is given up after 6 frames" in service.log()

    shutil.copy(parts[3], folder)
    late = service.collect()
    assert (patterns.published(late), late.start["header"]["user_data"]["first_frame"]) == ([6, 7], 6)


def test_an_hdf5_file_is_followed_while_it_is_written(service, folder, patterns):
    with h5py.File(folder / "scan.h5", "w", libver=("v110", "v110")) as file:
        frames = file.create_dataset(
            DATA, (0, *SHAPE), "int32", maxshape=(None, *SHAPE), chunks=(1, *SHAPE), **BITSHUFFLE
        )
        file.swmr_mode = True
        for first in (0, 2):
            frames.resize(first + 2, axis=0)
            frames[first:] = FRAMES[first : first + 2]
            frames.flush()
            assert taken_so_far(service, patterns, 2) == [first, first + 1]
    service.collect()


def test_other_hdf5_files_bring_each_frame_once(service, folder, patterns, tmp_path):
    ignored = service.metric("ringstream_messages_ignored_total")
    rejected = service.metric("ringstream_frames_rejected_total")
    part = write_frames(tmp_path / "scan_000001.h5", FRAMES[:3])
    view = write_virtual(tmp_path / "scan.nxs", (3, *SHAPE), "int32", [(slice(0, 3), part.name, (3, *SHAPE), None)])
    (folder / "cut.h5").write_bytes(part.read_bytes()[:3000])
    with h5py.File(folder / "motors.h5", "w") as file:
        file["x"] = np.arange(3)
    shutil.copy(view, folder)
    shutil.copy(part, folder)
    series = service.collect()
    assert (patterns.published(series), series.end["complete"]) == ([0, 1, 2], True)
    eventually(lambda: service.metric("ringstream_folder_files_waiting") == 0)
    assert service.metric("ringstream_messages_ignored_total") == ignored + 1
    assert service.metric("ringstream_frames_rejected_total") == rejected + 1
    assert all(f"{name} is given up" in service.log() for name in ("cut.h5", "motors.h5"))
    assert "scan.nxs is left alone" in service.log()


def test_the_simulator_plays_a_folder(program, poni, service, folder, patterns, tmp_path):
    source = write_frames(tmp_path / "frames.h5", FRAMES[:3])
    for kind in ("cbf", "tiff", "edf"):
        command = [program, "simulate", source, "--to", f"folder:{folder}", "--format", kind, "--rate", "max"]
        subprocess.run(command, check=True, capture_output=True)
        assert patterns.published(service.collect()) == [0, 1, 2]
    assert sorted(path.name for path in folder.glob("*2.*")) == [
        "simulated_001_00002.cbf",
        "simulated_002_00002.tif",
        "simulated_003_00002.edf",
    ]
