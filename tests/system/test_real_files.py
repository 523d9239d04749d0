"""`reduce` on files that others made."""

import fabio
import h5py
import hdf5plugin
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan, write_poni
from tests.support.files import DATA, run_reduce


def assert_like_pyfai(result, path, poni, mask=None, flip=False):
    with h5py.File(path) as file:
        frame = flagged_as_nan(file[DATA][0])
    integrator = pyFAI.load(str(poni))
    if mask is not None and integrator.detector.mask is not None:
        frame[(integrator.detector.mask[::-1] if flip else integrator.detector.mask) != 0] = np.nan
    theirs = integrator.integrate1d(
        frame[::-1].copy() if flip else frame, 1000, mask=mask, method=("bbox", "csr", "cython")
    )
    assert_same(result["radial:radial_axis"], theirs.radial)
    assert_same(result["radial:I"][0], empty_as_nan(theirs, theirs.intensity))


@pytest.mark.parametrize(
    ("name", "mask_name", "flip"),
    [
        ("agbh_pilatus1m", "mask.edf", False),
        ("ceo2_pilatus1m_dioptas", "mask.mask", True),
        ("sample_pilatus100k_tilted", None, False),
    ],
)
def test_calibrated_frames_equal_pyfai(program, device, shared_data, tmp_path, name, mask_name, flip):
    folder = shared_data / "frames" / name
    flags = ["--poni", folder / "calib.poni", "--flip", "ud" if flip else "none"]
    flags += ["--mask", folder / mask_name] if mask_name else []
    result = run_reduce(program, tmp_path / "out.h5", folder / "frame.h5", *flags, device=device)
    mask = fabio.open(folder / mask_name).data != 0 if mask_name else None
    assert_like_pyfai(result, folder / "frame.h5", folder / "calib.poni", mask, flip)


@pytest.mark.large
def test_a_lone_eiger_data_file_equals_pyfai(program, device, shared_data, tmp_path):
    path = shared_data / "frames/eiger4m_crystal.h5"
    poni = write_poni(tmp_path / "a.poni", (2167, 2070), Distance=0.2)
    assert_like_pyfai(run_reduce(program, tmp_path / "out.h5", path, "--poni", poni, device=device), path, poni)


def test_a_master_without_its_data_is_an_error_and_not_zeros(program, shared_data, tmp_path):
    path = shared_data / "frames/nxmx_master_without_data.h5"
    result = run_reduce(program, tmp_path / "out.h5", path, "--split", "none", status=1)
    assert "frames 0 to 239 lost (missing_source)" in result.log
    assert "xrc_209_000001.h5" in result.log
    assert result["frames/reason"].tolist() == [b"missing_source"] * 240


def test_bitshuffles_own_regression_chunks_decode(program, device, shared_data, tmp_path):
    """Its arrays are byte strings, not frames. The chunks of those as wide as a number are relabelled as one row."""
    path = shared_data / "frames/bitshuffle_regression.h5"
    log = run_reduce(program, tmp_path / "out.h5", path, status=2).log
    assert "no frames" in log
    assert "63 that do not hold numbers" in log
    for name, size in (("original/a1_a", 1), ("compressed/a3_a", 3), ("compressed_zstd/a10_a", 10)):
        log = run_reduce(program, tmp_path / "out.h5", f"{path}::{name}", status=2).log
        assert f"does not hold numbers but strings of {size} bytes" in log

    inputs, totals, originals = [], [], []
    with h5py.File(path) as file, h5py.File(tmp_path / "rows.h5", "w") as rows:
        for group, codec in (("compressed", "lz4"), ("compressed_zstd", "zstd")):
            for name, packed in file[group].items():
                if packed.dtype.itemsize not in (1, 2, 4, 8):
                    continue
                row = np.frombuffer(file["original"][name][()].tobytes(), f"<u{packed.dtype.itemsize}")
                options = hdf5plugin.Bitshuffle(nelems=64, cname=codec)
                copy = rows.create_dataset(f"{codec}{name}", (1, len(row)), row.dtype, chunks=(1, len(row)), **options)
                copy.id.write_direct_chunk((0, 0), packed.id.read_direct_chunk((0,))[1])
                inputs.append(f"{tmp_path}/rows.h5::{copy.name}")
                originals.append(row)
                valid = row[row < np.iinfo(row.dtype).max - 1]
                totals.append((valid.astype("f4") if row.itemsize == 8 else valid).sum(dtype="f8"))
    assert len(inputs) == 24

    poni = write_poni(tmp_path / "a.poni", (1, 200), Detector_config='{"pixel1": 1e-4, "pixel2": 1e-4}')
    # A total would not notice elements that are out of order, so the image's pixels are regions of their own too.
    regions = "".join(f"p{index:03} = {{ columns = [{index}, {index + 1}] }}\n" for index in range(197))
    config = tmp_path / "pixels.toml"
    config.write_text("[reductions.pixels.regions]\n" + regions)
    flags = ["--poni", poni, "--bins", 5, "--statistics", "--config", config]
    result = run_reduce(program, tmp_path / "out.h5", *inputs, *flags, device=device)
    with h5py.File(result.output) as file:
        entries = sorted(file, key=lambda name: (len(name), name))
        ours = np.concatenate([file[entry]["statistics/data/total"] for entry in entries])
        pixels = np.concatenate([file[entry]["pixels/data/sum"] for entry in entries])
    for row, sums in zip(originals, pixels, strict=True):
        valid = np.where(row >= np.iinfo(row.dtype).max - 1, 0, row)[:197]
        np.testing.assert_array_equal(sums, valid.astype("f4") if row.itemsize == 8 else valid)
    np.testing.assert_allclose(ours, totals, rtol=1e-12)
