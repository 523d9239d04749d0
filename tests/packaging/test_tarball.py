"""The tarball that RINGSTREAM_TARBALL names. Building one takes too long for a test."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.packaging import checks
from tests.packaging.checks import FRAMES, ROOT, SHAPE, output_of
from tests.packaging.every_kind import check_every_product, check_every_source
from tests.support.data import write_poni
from tests.support.files import BITSHUFFLE, DATA, run_reduce, write_frames


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if "RINGSTREAM_TARBALL" not in os.environ:
        pytest.skip("no tarball; run scripts/package --tarball and set RINGSTREAM_TARBALL")
    folder = tmp_path_factory.mktemp("unpacked")
    output_of("tar", "--extract", "--file", os.environ["RINGSTREAM_TARBALL"], "--directory", folder)
    (tree,) = folder.iterdir()
    return tree.rename(folder / "another name")


@pytest.fixture(scope="module")
def unpacked(prefix):
    return prefix / "bin/ringstream"


def test_without_micromamba_the_script_says_what_it_needs(tmp_path):
    if shutil.which("micromamba", path=os.defpath) or os.uname().machine != "x86_64":
        pytest.skip("the script would not get as far as missing micromamba")
    command = [ROOT / "scripts/package", "--tarball", tmp_path / "dist"]
    done = subprocess.run(command, env={"PATH": os.defpath}, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "needs micromamba" in done.stderr
    assert not (tmp_path / "dist").exists()


def test_it_needs_only_glibc_2_28(prefix, unpacked):
    versions = output_of("readelf", "--version-info", unpacked, *(prefix / "lib/ringstream").iterdir())
    assert max(int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", versions)) <= 28
    libraries = re.findall(r"=> (.*) \(0x", output_of("ldd", unpacked))
    foreign = {Path(path).name.split(".")[0] for path in libraries if not path.startswith(str(prefix))}
    assert foreign <= {"libc", "libm", "libdl", "librt", "libpthread", "libresolv"}


def test_it_runs_through_a_link_whatever_the_environment(unpacked, tmp_path):
    (tmp_path / "link").symlink_to(unpacked)
    version = output_of(tmp_path / "link", "--version", env={}, cwd="/")
    for library in (unpacked.parents[1] / "lib/ringstream").iterdir():
        (tmp_path / library.name).write_text("another version, from a site's module")
    assert output_of(tmp_path / "link", "--version", env={"LD_LIBRARY_PATH": str(tmp_path)}) == version


def test_it_has_code_for_every_gpu_from_volta_on(unpacked):
    checks.check_gpu_code(unpacked, output_of(unpacked, "--version"), {70, 80, 90, 100, 120})


def test_it_does_the_main_job(unpacked, program, tmp_path, device):
    checks.check_main_job(unpacked, program, tmp_path, device)


def test_it_has_every_source_and_product(unpacked, program, tmp_path):
    check_every_source(unpacked, program, tmp_path)
    check_every_product(unpacked, program, tmp_path)


def test_it_takes_the_cpu_where_there_is_no_gpu(unpacked, tmp_path, gpu_present):
    checks.check_chooses_device(unpacked, tmp_path, gpu_present)


def test_the_other_files_and_the_libraries_licences_are_there(prefix):
    checks.check_companions(prefix)
    for package in ("hdf5", "zeromq", "civetweb", "cuda-cudart"):
        (folder,) = (prefix / "share/doc/ringstream/licences").glob(f"{package}*")
        assert max(path.stat().st_size for path in folder.rglob("*")) > 500


def test_it_reads_a_master_in_dectris_newest_format(unpacked, program, tmp_path):
    """A virtual dataset of [frame, channel, row, column], in the file format of HDF5 1.14."""
    newest = {"libver": ("v114", "v114")}
    data = write_frames(tmp_path / "x_data_000001.h5", FRAMES[:, None], file_options=newest, **BITSHUFFLE)
    layout = h5py.VirtualLayout((len(FRAMES), 1, *SHAPE), FRAMES.dtype)
    layout[:2] = h5py.VirtualSource(data.name, DATA, layout.shape)[:2]
    layout[2:] = h5py.VirtualSource(data.name, DATA, layout.shape)[2:]
    with h5py.File(tmp_path / "x_master.h5", "w", **newest) as file:
        file.create_virtual_dataset(DATA, layout)
        file["entry/data/channel"] = [b"threshold_1"]
    settings = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", 40]
    expected = run_reduce(program, tmp_path / "expected.h5", write_frames(tmp_path / "plain.h5", FRAMES), *settings)
    result = run_reduce(unpacked, tmp_path / "out.h5", tmp_path / "x_master.h5", *settings)
    np.testing.assert_array_equal(result["radial:I"], expected["radial:I"])
