"""Masks, flats and darks are read as fabio, NumPy and h5py read them.

An image is given as a dark, and shows pixel by pixel in a cake far finer than the pixels."""

import gzip
import io
import zlib

import fabio
import h5py
import hdf5plugin
import numpy as np
import pyFAI
import pytest
import tifffile
from PIL import Image

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan, poisson_frames, write_poni
from tests.support.files import run_reduce, write_frames, write_master, write_virtual

SHAPE = (37, 45)
RANDOM = np.random.default_rng(2)
# Each writes a file and returns what another reader finds in it.
WRITERS = {}


def sample(code):
    dtype = np.dtype(code)
    if dtype.kind == "b":
        return RANDOM.random(SHAPE) < 0.3
    if dtype.kind == "f":
        return RANDOM.normal(0, 30, SHAPE).astype(dtype)
    limits = np.iinfo(dtype)
    return RANDOM.integers(max(limits.min, -70000), min(limits.max, 70000), SHAPE, endpoint=True).astype(dtype)


def npy(code, arrange=np.asarray, version=None):
    def write(path):
        with path.open("wb") as file:
            np.lib.format.write_array(file, arrange(sample(code)), version)
        return np.load(path).reshape(SHAPE)

    return write


def through_fabio(kind, code):
    def write(path):
        kind(data=sample(code)).write(str(path))
        return kind().read(str(path)).data

    return write


def tiff(code, **options):
    def write(path):
        tifffile.imwrite(path, sample(code), **options)
        return tifffile.imread(path)

    return write


def through_pillow(code, mode=None, **options):
    def write(path):
        values = sample(code)
        image = Image.fromarray(values)
        (image.convert(mode) if mode else image).save(path, "TIFF", **options)
        return values

    return write


def hdf5(code, **options):
    def write(path):
        with h5py.File(path, "w") as file:
            file["notes"], file["axis"] = "text", np.arange(5)
            return file.create_dataset("some/where", data=sample(code), **options)[()]

    return write


def edf_by_hand(path, header, pack=bytes, general=b""):
    values = sample(">i2")
    blob = pack(values.tobytes())
    keys = "ByteOrder = HighByteFirst ;\r\nDataType = SignedShort ;\r\n"
    keys += f"Dim_1 = 45 ;\r\nDim_2 = 37 ;\r\nSize = {len(blob)} ;\r\n"
    path.write_bytes(general + f"\n{{\r\n{keys}{header}".ljust(510).encode() + b"}\n" + blob)
    return values


def gzipped(write):
    def write_packed(path):
        values = write(path)
        path.write_bytes(gzip.compress(path.read_bytes()))
        return values

    return write_packed


def white_is_zero(path):
    tifffile.imwrite(path, sample("?"), photometric="miniswhite")
    return fabio.tifimage.TifImage().read(str(path)).data


def partly_set(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("mask", SHAPE, "u1", chunks=(8, 8), fillvalue=2)[3:9, 20:30] = 1
        return file["mask"][()]


for code in ("?", "u1", "i1", "<u2", ">i2", ">u4", "<i4", "<u8", ">i8", "<f2", ">f2", "<f4", ">f4", "<f8", ">f8"):
    WRITERS[f"npy {code}"] = npy(code)
for code in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"):
    WRITERS[f"edf {code}"] = through_fabio(fabio.edfimage.EdfImage, code)
WRITERS |= {
    "npy in Fortran order": npy(">f4", np.asfortranarray),
    "npy stack of one": npy("u2", lambda values: np.asfortranarray(values[None])),
    "npy version 2": npy("u2", version=(2, 0)),
    "edf big-endian": lambda path: edf_by_hand(path, "Title = a {b} c ;\r\n"),
    "edf with zlib": lambda path: edf_by_hand(path, "Compression = ZCompression ;\r\n", zlib.compress),
    "edf with gzip": lambda path: edf_by_hand(path, "Compression = gzip ;\r\n", gzip.compress),
    "edf general header": lambda path: edf_by_hand(path, "", general=b"{\nEDF_DataFormatVersion = 2.40 ;\n}\n"),
    "edf.gz": gzipped(through_fabio(fabio.edfimage.EdfImage, "f4")),
    "fit2d": through_fabio(fabio.fit2dmaskimage.Fit2dMaskImage, "?"),
    "tiff by fabio": through_fabio(fabio.tifimage.TifImage, "i4"),
    "tiff big-endian": tiff("u2", byteorder=">", rowsperstrip=5),
    "tiff tiled": tiff("f4", tile=(16, 32), compression="zlib"),
    "tiff predicted": tiff("i2", compression="zlib", predictor=True),
    "tiff big": tiff("f8", bigtiff=True),
    "tiff one bit tiled": tiff("?", tile=(16, 16), photometric="minisblack"),
    "tiff one bit": through_pillow("?"),
    "tiff white is zero": white_is_zero,
    "tiff fax": through_pillow("?", compression="group4"),
    "tiff lzw": through_pillow("u1", compression="tiff_lzw"),
    "tiff grey as colour": through_pillow("u1", "RGBA", compression="packbits"),
    "hdf5 bool": hdf5("?"),
    "hdf5 big-endian gzip": hdf5(">i4", compression="gzip"),
    "hdf5 bitshuffle": hdf5("f8", **hdf5plugin.Bitshuffle()),
    "hdf5 bitshuffle bool": hdf5("?", chunks=(10, 11), **hdf5plugin.Bitshuffle(cname="zstd")),
    "hdf5 lz4": hdf5("u4", **hdf5plugin.LZ4()),
    "hdf5 partly set": partly_set,
}


def reduce_with_darks(program, folder, shape, darks, cake="150x180"):
    """Returns the result, with a cake for each named dark."""
    frame = poisson_frames(1, shape, flagged=0)
    tables = (
        f'[reductions.{name}]\ncake = "{cake}"\nsplit = "none"\ndark = "{path}"\n' for name, path in darks.items()
    )
    (folder / "darks.toml").write_text("".join(tables))
    flags = ["--poni", write_poni(folder / "a.poni", shape), "--config", folder / "darks.toml", "--no-radial"]
    return run_reduce(program, folder / "out.h5", write_frames(folder / "frame.h5", frame), *flags), frame[0]


@pytest.fixture(scope="module")
def darks(program, tmp_path_factory):
    """No file name has an ending, since formats are told by their contents."""
    folder = tmp_path_factory.mktemp("images")
    paths = {f"dark{index}": folder / f"dark{index}" for index in range(len(WRITERS))}
    images = [write(path) for write, path in zip(WRITERS.values(), paths.values(), strict=True)]
    return *reduce_with_darks(program, folder, SHAPE, paths), images, pyFAI.load(str(folder / "a.poni"))


def assert_dark_is(ours, image, frame, integrator, bins=(150, 180)):
    corrected = (frame - image.astype("f8")).astype("f4")
    theirs = integrator.integrate2d(corrected, *bins, method=("no", "csr", "cython"))
    expected = empty_as_nan(theirs, theirs.intensity)
    # Where a dark all but cancels the counts, rounding is relative to them and not to the difference.
    assert_same(np.isnan(ours), np.isnan(expected), rtol=0)
    np.testing.assert_allclose(
        ours, expected, rtol=1e-6, atol=1e-6 * max(np.abs(image.astype("f8")).max(), frame.max())
    )


@pytest.mark.parametrize("name", WRITERS)
def test_an_image_is_read_as_others_read_it(darks, name):
    result, frame, images, integrator = darks
    index = list(WRITERS).index(name)
    assert_dark_is(result[f"dark{index}:I"][0], images[index], frame, integrator)


@pytest.mark.parametrize(
    "name",
    [
        "masks/dioptas_tiff.mask",
        "masks/true_means_good.npy",
        "frames/agbh_pilatus1m/mask.edf",
        "frames/ceo2_pilatus1m_dioptas/mask.mask",
    ],
)
def test_real_masks_are_read_as_fabio_reads_them(program, shared_data, tmp_path, name):
    mask = fabio.open(shared_data / name).data != 0
    flags = ["--poni", write_poni(tmp_path / "a.poni", mask.shape), "--mask", shared_data / name, "--flip", "none"]
    flags += ["--split", "none"]
    result = run_reduce(
        program, tmp_path / "out.h5", write_frames(tmp_path / "x.h5", np.ones(mask.shape, "u1")), *flags
    )
    np.testing.assert_array_equal(result["provenance/mask"] != 0, mask)


def test_a_master_gives_its_mask_as_a_mask_and_its_flat_as_a_flat(program, tmp_path):
    frames, mask = poisson_frames(1, SHAPE), sample("?")
    master = write_master(tmp_path / "x_master.h5", frames, 1, mask)
    flags = [write_frames(tmp_path / "x.h5", frames), "--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 20]
    masked = run_reduce(program, tmp_path / "a.h5", *flags, "--mask", master)
    np.testing.assert_array_equal(masked["provenance/mask"] != 0, mask)
    assert_same(
        run_reduce(program, tmp_path / "b.h5", *flags, "--mask", master, "--flat", master)["radial:I"],
        masked["radial:I"],
    )
    log = run_reduce(program, tmp_path / "c.h5", *flags, "--dark", master, status=2).log
    assert f"{master}::/entry/instrument/detector/detectorSpecific/flatfield  [37, 45]" in log


def test_a_detectors_own_flat_field_multiplies(program, tmp_path):
    frames, factors = poisson_frames(1, SHAPE), np.random.default_rng(3).uniform(0.5, 2, SHAPE).astype("f4")
    master = write_master(tmp_path / "x_master.h5", frames, 1)
    with h5py.File(master, "a") as file:
        file["entry/instrument/detector/detectorSpecific/flatfield"][...] = factors
        file["entry/instrument/other/flatfield"] = factors
    poni = write_poni(tmp_path / "a.poni", SHAPE)
    flags = [master, "--poni", poni, "--bins", 20, "--flat"]
    for name, flat, warned in (("detector/detectorSpecific", 1 / factors, False), ("other", factors, True)):
        location = f"{master}::/entry/instrument/{name}/flatfield"
        result = run_reduce(program, tmp_path / f"{warned}.h5", *flags, location)
        theirs = pyFAI.load(str(poni)).integrate1d(
            flagged_as_nan(frames[0]), 20, flat=flat, method=("bbox", "csr", "cython")
        )
        assert_same(result["radial:I"][0], theirs.intensity)
        assert ("give their reciprocal" in result.log) == warned


def as_bytes(save, values, **options):
    stream = io.BytesIO()
    save(stream, values, **options)
    return stream.getvalue()


def test_unusable_images_are_refused_with_their_cause(program, tmp_path):
    good = as_bytes(np.save, sample("u2"))
    edf = b"{\nDim_1 = %d ;\nDim_2 = 9000 ;\nDataType = %s ;\n}\n"
    files = {
        "empty": (b"", "empty"),
        "text": (b"0 1 0\n1 0 1\n", "not a known image format"),
        "short_npy": (good[:-10], "cut short"),
        "stack": (as_bytes(np.save, np.zeros((2, *SHAPE))), "[2, 37, 45]"),
        "complex": (as_bytes(np.save, np.zeros(SHAPE, "c8")), "'<c8'"),
        "npz": (as_bytes(np.savez, np.zeros(SHAPE)), "numpy.save"),
        "claims_much": (edf % (9000, b"DoubleValue"), "cut short"),
        "claims_too_much": (edf % (9 << 40, b"DoubleValue"), "expected 1 to"),
        "odd_edf": (edf % (10, b"Complex"), "DataType"),
        "json": (b'{"mask": []}', "never closes"),
        "short_msk": (b"M\0\0\0A\0\0\0S\0\0\0K\0\0\0", "Fit2D header"),
        "short_tiff": (as_bytes(tifffile.imwrite, sample("u2"))[:-100], "damaged TIFF"),
        "colour": (as_bytes(tifffile.imwrite, RANDOM.integers(0, 255, (*SHAPE, 3), "u1")), "colour"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    frames = write_frames(tmp_path / "x.h5", poisson_frames(2, SHAPE))
    write_virtual(tmp_path / "v.h5", SHAPE, "u1", [(np.s_[:], "gone.h5", SHAPE, None)])
    causes = {name: cause for name, (_, cause) in files.items()} | {
        "absent": "No such file",
        "short_npy::mask": "not an HDF5 file",
        "x.h5": "no dataset of rows and columns",
        "x.h5::entry/data/data": "[2, 37, 45]",
        "x.h5::mask": "there is no /mask",
        "v.h5": "gone.h5",
    }
    poni = write_poni(tmp_path / "a.poni", SHAPE)
    for name, cause in causes.items():
        log = run_reduce(program, tmp_path / "out.h5", frames, "--poni", poni, "--mask", tmp_path / name, status=2).log
        assert cause in log.replace(str(tmp_path / name), "")
        assert str(tmp_path / name.split("::")[0]) in log
