"""A frame that is not in its file is reported, and never becomes zeros."""

import os
import subprocess

import h5py
import hdf5plugin
import numpy as np
import pytest

from tests.support.data import poisson_frames, write_poni
from tests.support.files import (
    BITSHUFFLE,
    DATA,
    put,
    reduce_command,
    run_reduce,
    write_frames,
    write_master,
    write_virtual,
)

SHAPE = (40, 50)
FRAMES = poisson_frames(8, SHAPE, flagged=0)
HALF = (4, *SHAPE)
S = np.s_
# Each writes a file, and says which frames it lacks, why, and a word that the report must have.
DAMAGE = {}


def master_without(*numbers):
    def write(folder):
        master = write_master(folder / "x_master.h5", FRAMES, per_file=3)
        for number in numbers:
            (folder / f"x_data_{number:06}.h5").unlink()
        return master

    return write


for gone, lost in {(1,): range(3), (2,): range(3, 6), (3,): [6, 7], (1, 2): range(6), (2, 3): range(3, 8)}.items():
    DAMAGE[f"data files {gone} gone"] = master_without(*gone), lost, "dangling_link", f"x_data_{gone[0]:06}.h5"
DAMAGE["all data files gone"] = master_without(1, 2, 3), range(8), "dangling_link", "x_data_000003.h5"


def case(lost, reason, word):
    def register(write):
        DAMAGE[write.__name__] = write, lost, reason, word

    return register


@case([4, 5], "unwritten", "data_000003")
def short_data_file(folder):
    master = master_without(2)(folder)
    write_frames(folder / "x_data_000002.h5", FRAMES[3:4])
    return master


@case([3, 4, 5], "dangling_link", "x_data_000002.h5")
def data_file_cut_short(folder):
    master = master_without()(folder)
    os.truncate(folder / "x_data_000002.h5", 6000)
    return master


def renumber(folder, first):
    """Makes the data files count from `first`, or with None state no numbers."""
    for path in folder.glob("x_data_*.h5"):
        with h5py.File(path, "a") as file:
            low = file[DATA].attrs.get("image_nr_low")
            file[DATA].attrs.clear()
            if first:
                file[DATA].attrs["image_nr_low"] = low - 1 + first


def master_without_link(number, first):
    def write(folder):
        with h5py.File(master_without(number)(folder), "a") as file:
            del file[f"entry/data/data_{number:06}"]
        renumber(folder, first)
        return folder / "x_master.h5"

    return write


for first in (1, 1001, None):
    for number, lost, reason, word in [
        (1, range(3), "dangling_link", "no /entry/data/data_000001"),
        (2, range(3, 6), "dangling_link", "no /entry/data/data_000002"),
        (3, [6, 7], "unwritten", "announced 8 frames"),
    ]:
        DAMAGE[f"no link {number}, counted from {first}"] = master_without_link(number, first), lost, reason, word


@case([4, 5], "unwritten", "data_000003")
def short_data_file_among_unnumbered_ones(folder):
    master = master_without(2)(folder)
    write_frames(folder / "x_data_000002.h5", FRAMES[3:4])
    renumber(folder, None)
    return master


@case([7], "unwritten", "announced 8 frames")
def aborted_in_the_last_file(folder):
    master = master_without(3)(folder)
    write_frames(folder / "x_data_000003.h5", FRAMES[6:7])
    return master


def announcing(path, **fields):
    with h5py.File(path, "a") as file:
        put(file.create_group("entry/instrument/detector/detectorSpecific"), **fields)
    return path


@case([5, 6, 7], "unwritten", "announced 8 frames")
def aborted_master_that_holds_the_frames(folder):
    return announcing(write_frames(folder / "x.h5", FRAMES[:5]), nimages=2, ntrigger=4, trigger_mode="exts")


@case([5, 6, 7], "unwritten", "announced 8 frames")
def aborted_with_a_frame_for_each_trigger(folder):
    return announcing(write_frames(folder / "x.h5", FRAMES[:5]), nimages=100, ntrigger=8, trigger_mode="exte")


def wrapping(folder, *files):
    with h5py.File(folder / "x.h5", "w") as file:
        external = [(name, 0, FRAMES.nbytes // len(files)) for name in files]
        file.create_dataset(DATA, FRAMES.shape, FRAMES.dtype, external=external)
    return folder / "x.h5"


@case([6, 7], "unwritten", "a.raw ends early")
def short_external_file(folder):
    (folder / "a.raw").write_bytes(FRAMES.tobytes()[: -FRAMES[0].nbytes - 1])
    return wrapping(folder, folder / "a.raw")


@case(range(4), "missing_source", "a.raw")
def missing_external_file(folder):
    FRAMES[4:].tofile(folder / "b.raw")
    return wrapping(folder, "a.raw", "b.raw")


def partly_written(path, written, **options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(DATA, FRAMES.shape, FRAMES.dtype, **options)
        for part in written:
            dataset[part] = FRAMES[part]
    return path


for name, options in {"direct": BITSHUFFLE, "raw": {}, "slow": {"compression": "gzip", "shuffle": True}}.items():
    DAMAGE[f"unwritten chunks, {name}"] = (
        lambda folder, options=options: partly_written(folder / "x.h5", [S[:2], S[3:7]], chunks=(1, *SHAPE), **options),
        [2, 7],
        "unwritten",
        "never written",
    )


@case([6, 7], "unwritten", "never written")
def one_unwritten_tile(folder):
    return partly_written(folder / "x.h5", [S[:6], S[6:, :20], S[6:, 20:, :25]], chunks=(2, 20, 25), **BITSHUFFLE)


@case(range(8), "unwritten", "never written")
def no_chunk_written(folder):
    return partly_written(folder / "x.h5", [], chunks=(1, *SHAPE), **BITSHUFFLE)


@case(range(8), "unwritten", "never written")
def contiguous_and_never_written(folder):
    return partly_written(folder / "x.h5", [])


def halves(folder, second):
    write_frames(folder / "a.h5", FRAMES[:4])
    return write_virtual(folder / "v.h5", FRAMES.shape, "u2", [(S[:4], "a.h5", HALF, None), *second])


@case(range(4, 8), "missing_source", "b.h5")
def missing_source(folder):
    return halves(folder, [(S[4:], "b.h5", HALF, None)])


@case(range(4, 8), "missing_source", "there is no /entry")
def source_without_its_dataset(folder):
    write_frames(folder / "b.h5", FRAMES[4:], name="other")
    return halves(folder, [(S[4:], "b.h5", HALF, None)])


@case([7], "unwritten", "ends early")
def short_source(folder):
    write_frames(folder / "b.h5", FRAMES[4:7])
    return halves(folder, [(S[4:], "b.h5", HALF, None)])


@case([7], "unwritten", "ends early")
def short_module(folder):
    write_frames(folder / "b.h5", FRAMES[4:, :20])
    write_frames(folder / "c.h5", FRAMES[4:7, 20:])
    return halves(folder, [(S[4:, :20], "b.h5", (4, 20, 50), None), (S[4:, 20:], "c.h5", (4, 20, 50), None)])


@case([4], "unreadable", "does not fit")
def single_frame_of_another_shape(folder):
    write_frames(folder / "b.h5", np.vstack(FRAMES[4:6]))
    write_frames(folder / "c.h5", FRAMES[5:])
    return halves(folder, [(4, "b.h5", SHAPE, None), (S[5:], "c.h5", (3, *SHAPE), None)])


@case(range(4, 8), "unreadable", "does not fit")
def source_of_another_shape(folder):
    write_frames(folder / "b.h5", FRAMES[4:, :30])
    return halves(folder, [(S[4:], "b.h5", HALF, None)])


@case(range(4, 8), "unmapped", "no source")
def unmapped_frames(folder):
    return halves(folder, [])


@case(range(4, 8), "unmapped", "a part of it")
def half_mapped_frames(folder):
    return halves(folder, [(S[4:, :20], "a.h5", HALF, S[:, :20])])


@case(range(4, 8), "missing_source", "b.h5")
def missing_module(folder):
    return halves(folder, [(S[4:, :20], "a.h5", HALF, S[:, :20]), (S[4:, 20:], "b.h5", (4, 20, 50), None)])


@case(range(4, 8), "unreadable", "circle")
def its_own_source(folder):
    return halves(folder, [(S[4:], ".", FRAMES.shape, S[4:])])


def with_chunk_changed(folder, change, **options):
    with h5py.File(write_frames(folder / "x.h5", FRAMES, **options), "a") as file:
        _, chunk = file[DATA].id.read_direct_chunk((2, 0, 0))
        file[DATA].id.write_direct_chunk((2, 0, 0), change(chunk))
    return folder / "x.h5"


@case([2], "truncated", "")
def truncated_chunk(folder):
    return with_chunk_changed(folder, lambda chunk: chunk[:-40])


@case([2], "unreadable", "gzip")
def damaged_gzip_chunk(folder):
    return with_chunk_changed(folder, lambda chunk: chunk[:-40], compression="gzip")


@case([2], "unreadable", "")
def chunk_that_claims_another_size_on_the_slow_path(folder):
    return with_chunk_changed(folder, lambda chunk: bytes(7) + b"\x10" + chunk[8:], shuffle=True, **hdf5plugin.LZ4())


@case(range(8), "unreadable", "filter 32015")
def filter_without_a_plugin(folder):
    return write_frames(folder / "x.h5", FRAMES, **hdf5plugin.Zstd())


@pytest.fixture(scope="module")
def damaged(program, device, tmp_path_factory):
    """One run over a sound file and then every damaged one."""
    folder = tmp_path_factory.mktemp("losses")
    inputs = {"sound": write_frames(folder / "sound.h5", FRAMES)}
    for index, (name, (write, *_)) in enumerate(DAMAGE.items()):
        (folder / str(index)).mkdir()
        inputs[name] = write(folder / str(index))
    flags = ["--poni", write_poni(folder / "a.poni", SHAPE), "--bins", 20]
    return run_reduce(program, folder / "out.h5", *inputs.values(), *flags, device=device, status=1), inputs


@pytest.mark.parametrize("name", DAMAGE)
def test_lost_frames_are_nan_and_reported(damaged, name):
    result, inputs = damaged
    _, lost, reason, word = DAMAGE[name]
    first = 8 * list(inputs).index(name)
    rows = S[first : first + 8]
    is_lost = np.isin(np.arange(8), lost)
    patterns = result["radial:I"]
    assert len(patterns) == 8 * len(inputs)
    np.testing.assert_array_equal(patterns[rows], np.where(is_lost[:, None], np.nan, patterns[:8]))
    assert result["frames/reason"][rows].tolist() == [reason.encode() if gone else b"" for gone in is_lost]

    lines = [line for line in result.log.splitlines() if f"{inputs[name]}::" in line and f"lost ({reason})" in line]
    assert any(f"frame {lost[0]} " in line or f"frames {lost[0]} to" in line for line in lines), result.log
    assert any(word in line for line in lines), lines


def test_the_summary_counts_the_losses(damaged):
    result, inputs = damaged
    lost = sum(len(lost) for _, lost, *_ in DAMAGE.values())
    assert result.summary.startswith(f"reduced {8 * len(inputs) - lost} of {8 * len(inputs)} frames")
    assert result.summary.endswith(f", {lost} lost\n")


def test_an_aborted_series_is_incomplete_and_its_frames_can_be_asked_for(program, tmp_path):
    master = DAMAGE["aborted_in_the_last_file"][0](tmp_path)
    flags = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 20]
    result = run_reduce(program, tmp_path / "all.h5", master, *flags, status=1)
    assert [result[f"series/{name}"][0] for name in ("expected", "reduced", "complete")] == [8, 7, 0]
    assert len(run_reduce(program, tmp_path / "some.h5", master, "--frames", ":7", *flags)["radial:I"]) == 7
    assert len(run_reduce(program, tmp_path / "one.h5", f"{master}::entry/data/data_000002", *flags)["radial:I"]) == 3


@pytest.mark.parametrize(("gone", "held"), [((), 8), ((1, 2, 3), 0)])
def test_a_billion_triggers_that_never_came_cost_few_rows(program, tmp_path, gone, held):
    with h5py.File(master_without(*gone)(tmp_path), "a") as file:
        file["entry/instrument/detector/detectorSpecific/ntrigger"][()] = 10**9
    command = reduce_command(program, tmp_path / "x_master.h5", "--read-only")
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 1
    assert done.stdout.startswith(f"read {held} of {held + 65536} frames")
    assert f"the last {8 * 10**9 - held} of {8 * 10**9} frames are not there" in done.stderr


def test_gaps_between_modules_are_left_out(program, device, tmp_path):
    write_frames(tmp_path / "a.h5", FRAMES)
    mappings = [(part, "a.h5", FRAMES.shape, part) for part in (S[:, :18], S[:, 22:])]
    path = write_virtual(tmp_path / "v.h5", FRAMES.shape, "u2", mappings)
    flags = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--statistics"]
    result = run_reduce(program, tmp_path / "out.h5", path, *flags, device=device)
    assert "200 pixels have a source in no frame" in result.log
    assert result["statistics:flagged"].tolist() == [200] * 8
    np.testing.assert_array_equal(result["statistics:total"], np.delete(FRAMES, S[18:22], axis=1).sum((1, 2)))


def test_read_only_finds_missing_frames_without_a_calibration(program, tmp_path):
    command = reduce_command(program, master_without(2)(tmp_path), "--read-only")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stdout.startswith("read 5 of 8 frames")
    assert "frames 3 to 5 lost (dangling_link)" in done.stderr
