"""`reduce --overwrite` replaces an earlier result only with one that is as good."""

import os
import signal
import subprocess

import h5py
import numpy as np
import pytest

from tests.support.data import write_poni
from tests.support.files import reduce_command, run_reduce, write_frames, write_master
from tests.support.process import preloading
from tests.support.saving import FRAMES, SHAPE
from tests.support.serving import eventually


@pytest.fixture
def flags(tmp_path):
    return ["--poni", write_poni(tmp_path / "a.poni", SHAPE, pixel=5e-4), "--export", "xy", "--overwrite"]


def result_in(folder):
    return {path.name: path.read_bytes() for path in [folder / "out.h5", *folder.glob("out_text/*.xy")]}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_replaces_nothing(program, tmp_path, flags, how):
    long = write_frames(tmp_path / "long.h5", np.tile(FRAMES, (400, 1, 1)), compression=None)
    run_reduce(program, tmp_path / "out.h5", long, *flags, "--bins", 20, "--frames", ":2")
    good, stall = result_in(tmp_path), tmp_path / "stall"
    stall.touch()
    environment = os.environ | preloading("mock_disk.c", tmp_path) | {"DISK_STALL": str(stall), "DISK_JOURNAL": ""}
    command = reduce_command(program, long, *flags, "--bins", 10, "-o", tmp_path / "out.h5")
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            eventually(lambda: any(path.stat().st_size == 0 for path in tmp_path.glob("out.h5*")))
            process.send_signal(how)
        finally:
            stall.unlink()
        said = process.communicate(timeout=90)[0].decode()
    assert process.returncode != 0 and result_in(tmp_path) == good
    assert how == signal.SIGKILL or "out.h5.incomplete" in said


def test_a_run_that_lost_frames_replaces_only_a_result_that_has_no_more(program, tmp_path, flags):
    master = write_master(tmp_path / "scan_master.h5", FRAMES[:4], per_file=2)
    run_reduce(program, tmp_path / "out.h5", master, *flags, "--bins", 20)
    good = result_in(tmp_path)
    (tmp_path / "scan_data_000002.h5").unlink()
    assert "out.h5.incomplete" in run_reduce(program, tmp_path / "out.h5", master, *flags, "--bins", 10, status=1).log
    assert result_in(tmp_path) == good
    assert len(list(tmp_path.glob("out_text/out.incomplete/*.xy"))) == 2

    (tmp_path / "out.h5.incomplete").replace(tmp_path / "out.h5")
    again = run_reduce(program, tmp_path / "out.h5", master, *flags, "--bins", 15, status=1)
    assert again["radial:I"].shape == (4, 15) and not list(tmp_path.rglob("*.incomplete"))
    with h5py.File(again.output) as file:
        assert file.attrs["file_name"] == "out.h5"


def test_exports_without_a_successor_are_moved_aside(program, tmp_path, flags):
    folder, frames = tmp_path / "shared", write_frames(tmp_path / "a.h5", FRAMES[:3])
    run_reduce(program, tmp_path / "out.h5", frames, *flags, "--bins", 20, "--export-dir", folder)
    (folder / "out_b_radial_000000.xy").write_text("of out_b.h5")
    run_reduce(program, tmp_path / "out.h5", frames, *flags, "--bins", 10, "--export-dir", folder, "--frames", 0)
    assert {str(path.relative_to(folder)): len(path.read_text().splitlines()) for path in folder.rglob("*.xy")} == {
        "out_radial_000000.xy": 10,
        "out_b_radial_000000.xy": 1,
        "out.earlier/out_radial_000001.xy": 20,
        "out.earlier/out_radial_000002.xy": 20,
    }
