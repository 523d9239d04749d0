"""The commands, settings files and examples of the last release's manual, with today's program."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from fabio.edfimage import EdfImage
from fabio.tifimage import TifImage

from tests.packaging.checks import ROOT, output_of
from tests.python.conftest import PACKAGE_FOLDER
from tests.support.every_kind import SHAPE, ceria_frames, write_calibration
from tests.support.files import run_reduce, write_frames, write_master
from tests.support.namespaces import hosts
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.simulator import running
from tests.support.streams import v2_series

RELEASE = "976159e31eca3eb31e92cc8584c1abdded62b45d"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    output_of("git", "-C", ROOT, "archive", "--output", folder / "tree.tar", RELEASE)
    output_of("tar", "--extract", "--file", folder / "tree.tar", "--directory", folder)
    return folder


@pytest.fixture(scope="module")
def manual(release):
    return "".join(path.read_text() for path in (release / "README.md", *sorted(release.glob("docs/*.md"))))


@pytest.fixture(scope="module")
def visit(manual, tmp_path_factory):
    """A folder with every file that the manual names."""
    folder = tmp_path_factory.mktemp("visit")
    (folder / "calibration").mkdir()
    for name in ("calib", "ceo2", "new", "calibration/ceo2"):
        poni = write_calibration(folder / f"{name}.poni")
    frames, mask = ceria_frames(poni, 3), np.eye(*SHAPE, dtype="uint8")
    for name in ("scan", "run_1", "run_2"):
        write_master(folder / f"{name}_master.h5", frames, per_file=2, mask=mask)
    write_frames(folder / "run.h5", frames)
    write_frames(folder / "sample.h5", frames, "3.1/measurement/eiger")
    for name, path, data in [
        ("sample", "3.1/measurement/i0", [1.0, 2, 3]),
        ("detector", "entry/mask", mask),
        ("darks", "entry/mean", mask * 0.5),
    ]:
        with h5py.File(folder / f"{name}.h5", "a") as file:
            file[path] = data
    for name in ("mask.edf", "beamstop.edf"):
        EdfImage(mask).write(str(folder / name))
    TifImage(mask).write(str(folder / "ceo2.mask"))
    np.save(folder / "grains.npy", mask)
    (folder / "token").write_text("0123456789abcdef")
    setup = next(text for text in toml_blocks(manual) if text.startswith("poni"))
    (folder / "setup.toml").write_text(f'source = "tcp://127.0.0.1:9999"\n{setup}')
    (folder / "beamline.toml").write_text(setup)
    return folder


def toml_blocks(manual):
    return re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)


def test_its_settings_files(program, release, manual, visit, tmp_path):
    texts = [*toml_blocks(manual), (release / "deploy/systemd/example.toml").read_text()]
    assert len(texts) == 5
    for number, text in enumerate(texts):
        # Its one rectangle lies beyond our small frames.
        (visit / "block.toml").write_text(text.replace("[1500, 1700]", "[15, 17]").replace("[100, 200]", "[10, 20]"))
        flags = ["--config", visit / "block.toml", "--poni", visit / "calib.poni"]
        reduced = run_reduce(program, tmp_path / f"{number}.h5", visit / "scan_master.h5", *flags)
        assert np.isfinite(reduced["radial:I"]).any()


@contextlib.contextmanager
def started(line, shell):
    """Runs a command that goes on until it is stopped."""
    with running("bash", "-c", f"exec {line}", stderr=subprocess.STDOUT, **shell) as process:
        said = []
        while not re.search("ready: |sending on ", "".join(said)):
            said.append(process.stdout.readline())
            assert said[-1], (line, said)
        yield process


def test_its_commands(program, manual, visit):
    """All but those of `bench` and `demo`, which take long. Every host becomes loopback, in a namespace."""
    lines = re.findall(r"^ *((?:ringstream (?!bench|demo|0)|curl ).*?)(?: +#.*)?$", manual.replace("\\\n", ""), re.M)
    lines = [re.sub(r"(eiger|counter|gpu-node|reduce\.example\.org):", "127.0.0.1:", line) for line in lines]
    lines = [re.sub(r" \| .*", "", line).replace(" /data", " data") for line in lines]
    assert len(lines) > 35
    shell = {"cwd": visit, "env": os.environ | {"PATH": f"{Path(program).parent}:{os.environ['PATH']}"}}

    def take(pattern):
        taken = [line for line in lines if re.match(pattern, line)]
        lines[:] = [line for line in lines if line not in taken]
        return taken

    def run(line):
        output_of("bash", "-c", line.replace("curl", "curl --noproxy '*' --fail-with-body"), timeout=120, **shell)

    with hosts(1) as (host,), host.entered():
        for line in take("ringstream (reduce|completion|manual)"):
            run(line)
            for output in re.findall(r"-o (\S+)", line):
                (visit / output).unlink()
        with started("ringstream simulate scan_master.h5", shell):
            run(*take("ringstream record"))
        for line in take("ringstream simulate") + take("ringstream (serve|relay)"):
            # The detector and the writer's port are on two hosts there.
            with started(line.replace("127.0.0.1:9999 --writer", "127.0.0.1:31001 --writer"), shell):
                pass
        service = "ringstream serve --config setup.toml --save data/visit --lossless tcp://127.0.0.1:5601"
        with started(service, shell), started("ringstream simulate scan_master.h5 --series 0 --pause 0.5", shell):
            eventually(lambda: list(visit.glob("data/visit/*.h5")))
            for line in take("ringstream watch"):
                run(line if "--series" in line else re.sub("( >|$)", r" --series 1\1", line, count=1))
            for line in take("ringstream ctl|curl"):
                run(line)
    assert lines == []


def test_its_examples_pass_its_tests(program, release):
    variables = os.environ | {"RINGSTREAM_PROGRAM": program, "RINGSTREAM_PYTHON_PATH": str(PACKAGE_FOLDER)}
    output_of(sys.executable, "-m", "pytest", "tests/python/test_examples.py", cwd=release, env=variables)


def test_its_subscriber_follows_today_s_service(program, release, visit, tmp_path):
    """As on a machine that has not been upgraded."""
    shutil.copytree(release / "python/ringstream", tmp_path / "ringstream")
    script = "import ringstream; print(next(ringstream.subscribe('tcp://127.0.0.1:5600', 'radial')).intensity.shape[1])"
    script += "; print(ringstream.Client('127.0.0.1:8600').latest('cake').intensity.shape[1:])"
    with (
        hosts(1) as (host,),
        host.entered(),
        started(f"{program} serve --config setup.toml", {"cwd": visit}),
        started(f"{program} simulate scan_master.h5 --series 0 --pause 0.5", {"cwd": visit}),
    ):
        assert output_of(sys.executable, "-c", script, cwd=tmp_path, timeout=120) == "2000\n(36, 500)\n"


def test_its_state_folder_is_taken_up(program, visit, tmp_path):
    changes = {"bins": 200, "range": [5, 40], "cake": "20x8", "reductions": {"austenite": {"peak": [30, 35]}}}
    (tmp_path / "changes.json").write_text(
        json.dumps({"version": 1, "saved": "2026-12-01T10:00:00Z", "changes": changes})
    )
    with Service(program, "--poni", visit / "calib.poni", "--state-folder", tmp_path) as service:
        series = service.reduce(v2_series(ceria_frames(visit / "calib.poni", 1)))
    assert (series["radial"]["intensity"].shape, series["cake"]["intensity"].shape) == ((1, 200), (1, 8, 20))
    assert series["austenite"]["area"][0] > 0
