"""The settings of the manual's solution SAXS, as people vary them."""

import subprocess

import numpy as np

from tests.support.files import run_reduce
from tests.support.manual import blocks_of
from tests.support.service import PATIENCE

SMALL = ("--pixels", "120x100")


def write_scene(program, folder, scene, *flags):
    command = [program, "simulate", "--scene", scene, *SMALL, "--to", f"{scene}.h5", *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=PATIENCE)


def test_solution_saxs_as_people_vary_it(program, tmp_path):
    for scene in ("water", "empty", "buffer", "saxs"):
        write_scene(program, tmp_path, scene, "--write-poni", "calib.poni")
    (tmp_path / "saxs.toml").write_text(next(block.body for block in blocks_of("tasks/saxs.md") if block.title))
    job = [tmp_path / "saxs.h5", "--config", tmp_path / "saxs.toml", "--overwrite"]
    output, both = tmp_path / "out.h5", tmp_path / "both.h5"
    flags = ["--poni", tmp_path / "calib.poni", "--monitor", "trans*i0", "--bins", "100", "--range", "0.1:3"]
    run_reduce(program, both, tmp_path / "buffer.h5", tmp_path / "saxs.h5", *flags)
    assert "buffer, spheres" in subprocess.check_output([program, "info", both], text=True)

    # The mean of a buffer and a sample is no background.
    assert "2 series of different samples" in run_reduce(program, output, *job, "--background", both, status=2).log

    # The standard's frames are the first to meet a fault in another setting, and are not blamed for it.
    assert "error: --keep" in run_reduce(program, output, *job, "--keep", "i0 >", status=2).log

    # Its monitor is spelled in another way, and the cell's thickness is a value of 0.1 cm.
    job += ["--background", f"{both}::1"]
    plain = run_reduce(program, output, *job)["radial:I"]
    job[-1] = tmp_path / "buffer.h5"
    job += ["--standard-thickness", "1"]
    by_value = run_reduce(program, output, *job, "--thickness", "thickness")["radial:I"]
    np.testing.assert_allclose(by_value, plain, atol=1e-6)
    refused = run_reduce(program, output, *job, "--monitor", "i0 * trans * thickness", status=2)
    assert "is in cm, and standard_thickness in mm" in refused.log
