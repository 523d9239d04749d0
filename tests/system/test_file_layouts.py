"""However a file keeps the same frames, `reduce` gives the same bits."""

import os
import subprocess

import h5py
import hdf5plugin
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan, poisson_frames, write_poni
from tests.support.files import (
    BITSHUFFLE,
    DATA,
    nx_group,
    put,
    reduce_command,
    run_reduce,
    write_frames,
    write_master,
    write_virtual,
)
from tests.support.streams import filtered_chunk

SHAPE = (70, 93)
FRAMES = poisson_frames(7, SHAPE, seed=11)
STACK = FRAMES.shape
S = np.s_
LAYOUTS = {}


def layout(write):
    LAYOUTS[write.__name__] = write
    return write


def retyped(dtype):
    flag = {"u": lambda: np.iinfo(dtype).max, "i": lambda: -2, "f": lambda: np.nan}[np.dtype(dtype).kind]()
    frames = np.where(FRAMES == 65535, 0, FRAMES).astype(dtype)
    frames[FRAMES == 65535] = flag
    return frames


STORAGE = {
    "bitshuffle_lz4": BITSHUFFLE,
    "small_blocks": dict(hdf5plugin.Bitshuffle(nelems=64)),
    "bitshuffle_zstd": dict(hdf5plugin.Bitshuffle(cname="zstd")),
    "bitshuffle_alone": dict(hdf5plugin.Bitshuffle(cname="none")),
    "lz4": dict(hdf5plugin.LZ4()),
    "lz4_in_blocks": dict(hdf5plugin.LZ4(nbytes=4096)),
    "shuffled_lz4": dict(hdf5plugin.LZ4(), shuffle=True),
    "checksummed": BITSHUFFLE | {"fletcher32": True},
    "gzip": {"compression": "gzip"},
    "shuffled_gzip": {"compression": "gzip", "shuffle": True},
    "szip": {"compression": "szip"},
    "uncompressed": {"compression": None},
    "contiguous": {"chunks": None},
    "three_frames_a_chunk": BITSHUFFLE | {"chunks": (3, *SHAPE)},
    "tiles": dict(hdf5plugin.Bitshuffle(cname="zstd"), chunks=(2, 32, 40)),
    "chunk_larger_than_frame": BITSHUFFLE | {"chunks": (1, 80, 100), "maxshape": (None, None, None)},
    "user_block": BITSHUFFLE | {"file_options": {"userblock_size": 1024}},
    "extensible_index": BITSHUFFLE | {"file_options": {"libver": ("v110", "v110")}, "maxshape": (None, *SHAPE)},
}
for name, options in STORAGE.items():
    LAYOUTS[name] = lambda folder, options=options: write_frames(folder / "x.h5", FRAMES, **options)
AS_FLOATS = ("f4", "f8", ">f4", "f2")
for code in (">u2", "u1", "u4", "i1", "i2", "i4", ">i4", "i8", ">i8", "u8", *AS_FLOATS):
    LAYOUTS[f"type {code}"] = lambda folder, code=code: write_frames(folder / "x.h5", retyped(code))


@layout
def skipped_filter(folder):
    with h5py.File(write_frames(folder / "x.h5", np.zeros_like(FRAMES)), "a") as file:
        for index, frame in enumerate(FRAMES):
            skip = index in (1, 2, 5)
            file[DATA].id.write_direct_chunk((index, 0, 0), frame.tobytes() if skip else filtered_chunk(frame), skip)
    return folder / "x.h5"


@layout
def legacy_master(folder):
    return write_master(folder / "x_master.h5", FRAMES, per_file=3, mask=np.zeros(SHAPE))


@layout
def master_that_holds_the_frames(folder):
    return write_frames(folder / "x_master.h5", FRAMES, name="entry/data/data_000001")


@layout
def links_in_the_entry(folder):
    master = write_master(folder / "x_master.h5", FRAMES, per_file=4)
    with h5py.File(master, "a") as file:
        for name in ("data_000001", "data_000002"):
            file[f"entry/{name}"] = file["entry/data"].get(name, getlink=True)
        del file["entry/data"]
    return master


@layout
def mesh_scan(folder):
    return write_frames(folder / "x.h5", FRAMES.reshape(7, 1, *SHAPE), name="scan/images")


def write_lima(path, frames):
    with h5py.File(write_frames(path, frames, name="entry_0000/ESRF-ID00/eiger/data"), "a") as file:
        detector = nx_group(file, "entry_0000/ESRF-ID00/eiger", "NXdetector")
        put(detector.create_group("acquisition"), exposure_time=0.25)
        for group in ("entry_0000/measurement", "entry_0000/ESRF-ID00/eiger/plot"):
            file[f"{group}/data"] = h5py.SoftLink(detector["data"].name)
    return path


@layout
def lima(folder):
    return write_lima(folder / "eiger_0000.h5", FRAMES)


@layout
def bliss(folder):
    images = h5py.VirtualLayout(STACK, FRAMES.dtype)
    for index, first in enumerate(range(0, 7, 4)):
        part, name = FRAMES[first : first + 4], f"scan0001/eiger_{index:04}.h5"
        write_lima(folder / name, part)
        images[first : first + 4] = h5py.VirtualSource(name, "entry_0000/measurement/data", part.shape)
    with h5py.File(folder / "sample.h5", "w") as file:
        detector = nx_group(file, "1.1/instrument/eiger", "NXdetector")
        detector.create_virtual_dataset("image", images)
        detector["data"] = file["1.1/measurement/eiger"] = h5py.SoftLink("/1.1/instrument/eiger/image")
        put(detector.create_group("acq_parameters"), acq_expo_time=0.5)
        put(file["1.1/measurement"], spectrum=np.ones((7, 16)), elapsed_time=(3 + np.arange(7.0) ** 2, "s"))
    return folder / "sample.h5"


@layout
def nxmx_through_links(folder):
    master = write_master(folder / "x_master.h5", FRAMES, per_file=4)
    images = h5py.VirtualLayout(STACK, FRAMES.dtype)
    images[:4] = h5py.VirtualSource(".", "/entry/data/data_000001", (4, *SHAPE))
    images[4:] = h5py.VirtualSource(".", "/entry/data/data_000002", (3, *SHAPE))
    with h5py.File(master, "a") as file:
        file.create_virtual_dataset(DATA, images)
    return master


def virtual(folder, sources, mappings, name="v.h5", shape=STACK):
    for source, frames in sources.items():
        write_frames(folder / source, frames)
    full = [(target, source, sources[source].shape, selection) for target, source, selection in mappings]
    return write_virtual(folder / name, shape, FRAMES.dtype, full)


@layout
def interleaved_writers(folder):
    sources = {f"raw/{index}.h5": FRAMES[index::3] for index in range(3)}
    return virtual(folder, sources, [(S[index::3], f"raw/{index}.h5", None) for index in range(3)])


@layout
def every_other_frame_of_a_source(folder):
    return virtual(
        folder,
        {"a.h5": np.repeat(FRAMES, 2, axis=0) * np.tile([0, 1], 7).astype("u2")[:, None, None]},
        [(S[:], "a.h5", S[1::2])],
    )


@layout
def irregular_selections(folder):
    some, others = [0, 1, 4, 6], [2, 3, 5]
    return virtual(folder, {"a.h5": FRAMES, "b.h5": FRAMES[others]}, [(some, "a.h5", some), (others, "b.h5", None)])


@layout
def modules(folder):
    parts = {"a.h5": S[:, :30, :], "b.h5": S[:, 30:, :50], "c.h5": S[:, 30:, 50:]}
    return virtual(
        folder, {name: FRAMES[part] for name, part in parts.items()}, [(p, n, None) for n, p in parts.items()]
    )


@layout
def cropped_source(folder):
    padded = np.pad(FRAMES, ((1, 0), (2, 3), (4, 5)), constant_values=999)
    return virtual(folder, {"a.h5": padded}, [(S[:], "a.h5", S[1:, 2:-3, 4:-5])])


@layout
def one_file_for_each_frame(folder):
    return virtual(folder, {f"{i}.h5": FRAMES[i] for i in range(7)}, [(i, f"{i}.h5", None) for i in range(7)])


@layout
def percent_sign_in_a_name(folder):
    write_frames(folder / "5%boron.h5", FRAMES)
    return write_virtual(folder / "v.h5", STACK, "u2", [(S[:], "5%%boron.h5", STACK, None)])


@layout
def later_mapping_wins(folder):
    wrong = FRAMES.copy()
    wrong[2:4] = 5
    return virtual(folder, {"a.h5": wrong, "b.h5": FRAMES[2:4]}, [(S[:], "a.h5", None), (S[2:4], "b.h5", None)])


@layout
def nested(folder):
    interleaved_writers(folder / "inner")
    return write_virtual(
        folder / "v.h5", STACK, "u2", [(S[:2], "inner/v.h5", STACK, S[:2]), (S[2:], "inner/v.h5", STACK, S[2:])]
    )


@layout
def moved_with_absolute_sources(folder):
    write_frames(folder / "a.h5", FRAMES)
    return write_virtual(folder / "v.h5", STACK, "u2", [(S[:], folder / "gone/a.h5", STACK, None)])


@layout
def wider_than_its_source(folder):
    write_frames(folder / "a.h5", FRAMES)
    return write_virtual(folder / "v.h5", STACK, "u4", [(S[:], "a.h5", STACK, None)])


@layout
def sources_of_several_types(folder):
    write_frames(folder / "a.h5", retyped("i2")[:, :30])
    write_frames(folder / "b.h5", retyped("u4")[:, 30:])
    mappings = [(S[:, :30], "a.h5", (7, 30, 93), None), (S[:, 30:], "b.h5", (7, 40, 93), None)]
    return write_virtual(folder / "v.h5", STACK, "i4", mappings)


@layout
def external_files_beside_it(folder):
    for index, frame in enumerate(FRAMES):
        (folder / f"{index}.edf").write_bytes(bytes(512) + frame.tobytes())
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset(DATA, STACK, "u2", external=[(f"{i}.edf", 512, FRAMES[0].nbytes) for i in range(7)])
    return folder / "x.h5"


def unlimited(folder, source_name, source_space):
    space = h5py.h5s.create_simple((0, *SHAPE), (h5py.h5s.UNLIMITED, *SHAPE))
    space.select_hyperslab((0, 0, 0), (h5py.h5s.UNLIMITED, 1, 1), (1, 1, 1), (1, *SHAPE))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, source_name.encode(), DATA.encode(), source_space or space)
    with h5py.File(folder / "v.h5", "w") as file:
        h5py.h5d.create(file.id, b"frames", h5py.h5t.STD_U16LE, space, dcpl=creation)
    return folder / "v.h5"


@layout
def unlimited_source(folder):
    write_frames(folder / "a.h5", FRAMES, maxshape=(None, *SHAPE), **BITSHUFFLE)
    return unlimited(folder, "a.h5", None)


@layout
def numbered_sources(folder):
    for index in range(7):
        write_frames(folder / f"a{index}.h5", FRAMES[index : index + 1])
    return unlimited(folder, "a%b.h5", h5py.h5s.create_simple((1, *SHAPE)))


@pytest.fixture(scope="module")
def everything(program, device, tmp_path_factory):
    """One run over all layouts: its result, and the calibration."""
    folder = tmp_path_factory.mktemp("layouts")
    inputs = []
    for index, write in enumerate(LAYOUTS.values()):
        (folder / str(index)).mkdir()
        inputs.append(write(folder / str(index)))
    poni = write_poni(folder / "a.poni", SHAPE)
    flags = ["--poni", poni, "--bins", 40, "--cake", "30x24", "--statistics"]
    return run_reduce(program, folder / "out.h5", *inputs, *flags, device=device), poni


def rows_of(result, name, path):
    first = 7 * list(LAYOUTS).index(name)
    return result[path][first : first + 7]


def test_the_plain_layout_equals_pyfai(everything):
    result, poni = everything
    assert len(result["radial:I"]) == 7 * len(LAYOUTS)
    for frame, ours in zip(FRAMES, rows_of(result, "bitshuffle_lz4", "radial:I"), strict=True):
        theirs = pyFAI.load(str(poni)).integrate1d(flagged_as_nan(frame), 40, method=("bbox", "csr", "cython"))
        assert_same(ours, empty_as_nan(theirs, theirs.intensity))


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_bits(everything, name):
    result, _ = everything
    assert rows_of(result, name, "radial:frame").tolist() == list(range(7))
    np.testing.assert_array_equal(
        rows_of(result, name, "statistics:total"), np.where(FRAMES == 65535, 0, FRAMES).sum((1, 2))
    )
    np.testing.assert_array_equal(rows_of(result, name, "statistics:flagged"), (FRAMES == 65535).sum((1, 2)))
    # Floats are summed in another way than counts.
    like = "type f4" if name.removeprefix("type ") in AS_FLOATS else "bitshuffle_lz4"
    for path in ("radial:I", "cake:I"):
        np.testing.assert_array_equal(rows_of(result, name, path), rows_of(result, like, path))
        assert_same(rows_of(result, name, path), rows_of(result, "bitshuffle_lz4", path))


def test_no_count_is_rounded_or_left_out_for_its_type(program, device, tmp_path):
    counts = np.where(FRAMES == 65535, 0, FRAMES)[:2].astype("i8")
    exact, vast = counts + 2**31 + 2**24 + 1, counts << 33
    exact[:, 0, :3] = vast[:, 0, :3] = -1
    master = write_master(tmp_path / "x_master.h5", counts.astype("u2"), per_file=1)
    (tmp_path / "x_data_000002.h5").unlink()
    write_frames(tmp_path / "x_data_000002.h5", counts[1:].astype("u4") + 70_000)
    inputs = [write_frames(tmp_path / f"{code}.h5", np.vstack([exact, vast]).astype(code)) for code in ("i8", "u8")]
    flags = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--statistics"]
    result = run_reduce(program, tmp_path / "out.h5", *inputs, master, *flags, device=device)
    wide = np.vstack([exact, vast]).clip(0).sum((1, 2)).tolist()
    assert result["statistics:total"].tolist() == [*wide, *wide, counts[0].sum(), (counts[1] + 70_000).sum()]
    assert result["statistics:flagged"].tolist() == [3] * 8 + [0] * 2


def test_another_filter_is_read_with_its_plugin(program, tmp_path):
    path = write_frames(tmp_path / "x.h5", FRAMES, **hdf5plugin.Blosc())
    command = reduce_command(program, path, "--no-radial", "--statistics", "-o", tmp_path / "out.h5")
    subprocess.run(command, env=os.environ | {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}, check=True)
    with h5py.File(tmp_path / "out.h5") as file:
        totals = file["entry/statistics/data/total"][()]
    np.testing.assert_array_equal(totals, np.where(FRAMES == 65535, 0, FRAMES).sum((1, 2)))


def test_times_and_exposures_come_from_the_file(everything):
    result, _ = everything
    assert rows_of(result, "lima", "radial:exposure").tolist() == [0.25] * 7
    assert rows_of(result, "bliss", "radial:exposure").tolist() == [0.5] * 7
    assert rows_of(result, "bliss", "radial:time").tolist() == [index**2 for index in range(7)]
    assert np.isnan(rows_of(result, "gzip", "radial:time")).all()
