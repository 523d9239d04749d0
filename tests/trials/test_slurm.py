"""The manual's script for Slurm, on a real Slurm of one node. It needs root, and slurmctld, slurmd and munge."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.packaging.checks import ROOT, output_of
from tests.python.conftest import PACKAGE_FOLDER
from tests.support.data import poisson_frames, write_poni
from tests.support.files import run_reduce, write_master
from tests.support.namespaces import hosts
from tests.support.serving import eventually
from tests.support.simulator import running

SHAPE = (48, 64)
pytestmark = pytest.mark.skipif(not shutil.which("slurmctld"), reason="Slurm is not installed")

# The node claims what two of the manual's jobs ask for. Its cards are plain files.
SLURM_CONF = """
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
GresTypes=gpu
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.txt
NodeName={host} NodeAddr=127.0.0.1 CPUs=32 RealMemory=70000 Gres=gpu:2
PartitionName=gpu Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def slurm(tmp_path_factory):
    """Yields the variables by which its commands find it. Slurm listens on every interface, so it has a namespace."""
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder, host=socket.gethostname().split(".")[0]))
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/card[0-1]\n")
    for name in ("card0", "card1"):
        (folder / name).touch()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(64))
    variables = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    quiet = {"env": variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def says(*command):
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=False).stdout

    with hosts(1) as (host,), host.entered(), contextlib.ExitStack() as stack:
        places = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        stack.enter_context(running("munged", "-F", "--force", f"--socket={folder}/munge.socket", *places, **quiet))
        eventually((folder / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running(daemon, "-D", **quiet))
        eventually(lambda: says("sinfo", "--noheader", "--format=%T") == "idle\n")
        yield variables
        says("scancel", "--partition=gpu")
        eventually(lambda: says("squeue", "--noheader") == "")


def test_the_manual_s_script_gives_the_bits_of_reduce(slurm, program, tmp_path):
    pages = "".join(path.read_text() for path in (ROOT / "docs").rglob("*.md"))
    script = next(block for block in re.findall(r"```python\n(.*?)```", pages, re.DOTALL) if "SLURMCluster" in block)
    script = re.sub(r"jobs=\d+", "jobs=2", script).replace('"cuda"', '"cpu"')
    write_poni(tmp_path / "calibration.poni", SHAPE)
    (tmp_path / "setup.toml").write_text('poni = "calibration.poni"\nbins = 40\n')
    (tmp_path / "raw").mkdir()
    scans = [write_master(tmp_path / f"raw/s{n}_master.h5", poisson_frames(6, SHAPE, seed=n), 4) for n in range(6)]
    on_loopback = {"interface": "lo", "scheduler-options": {"dashboard": False}}
    (tmp_path / "dask.yaml").write_text(json.dumps({"jobqueue": {"slurm": on_loopback}}))
    variables = slurm | {"PYTHONPATH": str(PACKAGE_FOLDER), "DASK_CONFIG": str(tmp_path / "dask.yaml")}

    assert output_of(sys.executable, "-c", script, env=variables, cwd=tmp_path, timeout=240) == "[]\n"
    for number, scan in enumerate(scans):
        expected = run_reduce(program, tmp_path / f"{number}.h5", scan, "--config", tmp_path / "setup.toml")
        [output] = (path for path in (tmp_path / "reduced").glob(f"s{number}.*") if path.suffix != ".json")
        with h5py.File(output) as file:
            np.testing.assert_array_equal(file["entry/radial/data/I"], expected["radial:I"])
    # The script ends its jobs, and they ran side by side with a card each.
    eventually(lambda: output_of("squeue", "--noheader", env=slurm) == "")
    jobs = Path(slurm["SLURM_CONF"]).with_name("jobs.txt").read_text().splitlines()
    assert len(jobs) == 2 and all("ProcCnt=16" in job and "NodeCnt=1" in job for job in jobs), jobs
