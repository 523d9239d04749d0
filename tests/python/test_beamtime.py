"""`reduce_beamtime` on a local Dask cluster, against `ringstream reduce`."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import dask
import distributed
import h5py
import numpy as np
import pytest
import ringstream
from ringstream import _cards, _core, _driver

from tests.support.data import poisson_frames, write_poni
from tests.support.distortions import write_spline
from tests.support.files import DATA, run_reduce, write_frames, write_master
from tests.support.service import PATIENCE

SHAPE = (48, 64)
# Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
DASK_OPTIONS = {
    "distributed.scheduler.allowed-failures": 0,
    # Workers that share their imports, and rest while they have no work.
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}
SETTINGS = """
source = "tcp://127.0.0.1:9998"
poni = "calibration.poni"
mask = "mask.npy"
bins = 40
errors = "poisson"
polarization = 0.99
cake = "20x8"

[reductions.flattened]
flat = "flat.npy"
"""


@contextlib.contextmanager
def local_client(**options):
    with (
        dask.config.set(DASK_OPTIONS),
        distributed.LocalCluster(host="127.0.0.1", scheduler_kwargs=NO_DASHBOARD, memory_limit=0, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client(n_workers=2, threads_per_worker=2) as started:
        yield started


class Beamtime:
    """Named by relative paths, which mean nothing in the workers' folder."""

    def __init__(self, client):
        self.client = client
        write_poni(Path("calibration.poni"), SHAPE, pixel=5e-4)
        np.save("mask.npy", np.random.default_rng(1).random(SHAPE) < 0.05)
        np.save("flat.npy", np.random.default_rng(2).uniform(0.9, 1.1, SHAPE))
        Path("setup.toml").write_text(SETTINGS)
        Path("raw").mkdir()
        self.scans = [
            write_master(Path(f"raw/{name}_master.h5"), poisson_frames(6, SHAPE, seed=seed), 4)
            for seed, name in enumerate("abc")
        ]

    def reduce(self, inputs=None, **options):
        options = {"config": "setup.toml", "device": "cpu", "threads": 2} | options
        return ringstream.reduce_beamtime(self.client, inputs or self.scans, "reduced", **options)

    def statuses(self, inputs=None, **options):
        return " ".join(outcome.status for outcome in self.reduce(inputs, **options))


@pytest.fixture
def beamtime(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Beamtime(client)


def contents(path):
    """Every dataset's bytes, but for those that tell when it was made."""
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and not re.search(r"(_time|/run|/started|/date)$", name):
            values = np.asarray(item[()])
            found[name] = (values.dtype, values.shape, values.tolist() if values.dtype == object else values.tobytes())

    with h5py.File(path) as file:
        file.visititems(add)
    return found


def visible_files():
    return sorted(path.name for path in Path("reduced").iterdir() if not path.name.startswith("."))


def test_results_are_those_of_the_command_to_the_bit(beamtime, program, device, tmp_path):
    write_frames(Path("log.h5"), np.arange(1.0, 7.0), "kelvin", chunks=True)
    seen = []
    outcomes = beamtime.reduce(device=device, value="T=log.h5::/kelvin", export="xy", on_outcome=seen.append)
    assert sorted(seen, key=lambda outcome: outcome.input) == outcomes
    for scan, outcome in zip(beamtime.scans, outcomes, strict=True):
        assert (outcome.status, outcome.frames, outcome.device.split(":")[0]) == ("reduced", 6, device)
        flags = ["--config", tmp_path / "setup.toml", "--value", f"T={tmp_path}/log.h5::/kelvin", "--export", "xy"]
        expected = run_reduce(program, tmp_path / outcome.output.name, scan.absolute(), *flags, device=device).output
        actual = contents(outcome.output)
        assert {"entry/cake/data/I", "entry/flattened/data/I_errors"} <= actual.keys()
        assert any(name.endswith("/value_T") for name in actual)
        assert actual == contents(expected)
        texts = [
            {path.name: path.read_bytes() for path in (folder / f"{expected.stem}_text").iterdir()}
            for folder in (tmp_path, tmp_path / "reduced")
        ]
        assert texts[0] and texts[0] == texts[1]
    assert not list(Path("reduced").glob(".*"))


def test_only_what_is_not_done_is_reduced(beamtime):
    assert beamtime.statuses() == "reduced reduced reduced"
    made = Path("reduced/a.nxs").stat().st_mtime_ns
    Path("calibration.poni").touch()
    assert [(outcome.status, outcome.frames) for outcome in beamtime.reduce(threads=1)] == [("skipped", 6)] * 3
    assert Path("reduced/a.nxs").stat().st_mtime_ns == made

    Path("reduced/a.nxs").unlink()
    with h5py.File("raw/b_data_000002.h5", "a") as file:
        file[DATA][0] = 0
    assert beamtime.statuses() == "reduced reduced skipped"
    with h5py.File("reduced/b.nxs") as file:
        assert np.nanmax(file["entry/radial/data/I"][4]) == 0


@pytest.mark.parametrize("change", ["key", "calibration", "table's file", "values", "text"])
def test_a_change_has_it_reduced_again(beamtime, change):
    write_frames(Path("log.h5"), np.ones(6), "kelvin", chunks=True)
    options = {"inputs": beamtime.scans[0], "value": "log.h5::/kelvin", "export": "xy"}
    assert [beamtime.statuses(**options) for _ in range(2)] == ["reduced", "skipped"]
    if change == "key":
        options["bins"] = 41
    elif change == "calibration":
        write_poni(Path("calibration.poni"), SHAPE, pixel=5e-4, Distance=0.05)
    elif change == "table's file":
        np.save("flat.npy", np.ones(SHAPE))
    elif change == "values":
        with h5py.File("log.h5", "a") as file:
            file["kelvin"][0] = 2
    else:
        next(Path("reduced/a_text").iterdir()).unlink()
    assert [beamtime.statuses(**options) for _ in range(2)] == ["reduced", "skipped"]


def test_a_new_spline_has_it_reduced_again(beamtime):
    write_poni(Path("calibration.poni"), SHAPE, Detector_config=json.dumps({"splineFile": "a.spline"}))
    for seed in range(2):
        write_spline(Path("a.spline"), SHAPE, seed)
        assert [beamtime.statuses(beamtime.scans[0]) for _ in range(2)] == ["reduced", "skipped"]
    options = {"bins": 40, "mask": "mask.npy", "polarization": 0.99, "device": "cpu"}
    reducer = ringstream.Reducer("calibration.poni", dtype="uint16", codec="raw", **options)
    ours = reducer.patterns([poisson_frames(6, SHAPE)[0].tobytes()])
    with h5py.File("reduced/a.nxs") as file:
        assert np.array_equal(ours.intensity[0], file["entry/radial/data/I"][0], equal_nan=True)


def test_bad_files_are_reported_and_tried_again(beamtime, caplog):
    Path("raw/junk.h5").write_text("not HDF5")
    small = write_frames(Path("raw/small.h5"), poisson_frames(2, (8, 8)))
    Path("raw/b_data_000002.h5").rename("late.h5")
    junk, absent, misfit, a, b, c = beamtime.reduce(["raw/junk.h5", "raw/absent.h5", small, *beamtime.scans])
    assert a.done and c.done
    for outcome, cause in [(junk, "HDF5"), (absent, "absent.h5"), (misfit, "8")]:
        assert outcome.status == "failed" and cause in outcome.problems[0] and outcome.input in caplog.text
    assert (b.status, b.frames, b.lost) == ("incomplete", 4, 2) and "dangling_link" in b.problems[0]
    assert visible_files() == [f"{name}.nxs{ending}" for name in "abc" for ending in ("", ".json")]

    assert beamtime.statuses() == "skipped incomplete skipped"
    Path("late.h5").rename("raw/b_data_000002.h5")
    assert beamtime.statuses() == "skipped reduced skipped"


def test_a_result_outlives_its_raw_data(beamtime):
    assert beamtime.statuses(beamtime.scans[0], suffix=".h5") == "reduced"
    whole = Path("reduced/a.h5").read_bytes()
    Path("raw/a_data_000002.h5").unlink()
    [outcome] = beamtime.reduce(beamtime.scans[0], suffix=".h5", overwrite=True)
    assert outcome.status == "failed" and "a.h5 is kept" in outcome.problems[0]
    assert Path("reduced/a.h5").read_bytes() == whole


def test_an_input_of_another_wavelength_fails_until_one_is_trusted(beamtime):
    with h5py.File(beamtime.scans[1], "a") as file:
        file["entry/instrument/beam/incident_wavelength"] = 1.0
    good, other = beamtime.reduce(beamtime.scans[:2])
    assert good.done and other.status == "failed" and "--trust" in other.problems[0]
    assert not other.output.exists()
    assert beamtime.statuses(beamtime.scans[1], trust="header_wavelength") == "reduced"


def test_files_of_others_are_replaced_only_on_request(beamtime):
    beamtime.reduce(beamtime.scans[1:])
    Path("reduced/a.nxs").write_text("someone's work")
    with h5py.File("reduced/b.nxs", "a") as file:
        file["notes"] = "good"
    Path("raw/day2").mkdir()
    inputs = [*beamtime.scans[:2], write_master(Path("raw/day2/c_master.h5"), poisson_frames(2, SHAPE), 2)]
    before = {path: path.read_bytes() for path in Path("reduced").iterdir()}
    assert all("overwrite=True" in outcome.problems[0] for outcome in beamtime.reduce(inputs))
    assert {path: path.read_bytes() for path in Path("reduced").iterdir()} == before
    assert beamtime.statuses(inputs, overwrite=True) == "reduced reduced reduced"

    raw = write_frames(Path("reduced/raw.nxs"), poisson_frames(2, SHAPE))
    assert "is also an input" in beamtime.reduce(raw, overwrite=True)[0].problems[0]


def test_outputs_are_named_after_inputs(beamtime, tmp_path):
    other = write_frames(Path("raw/day2/a.h5"), poisson_frames(2, SHAPE), "3.1/frames")
    inputs = [beamtime.scans[0], other, f"{other}::/3.1"]
    with pytest.raises(ringstream.InputError, match=r"would both become .* root="):
        beamtime.reduce(inputs)
    outputs = [outcome.output for outcome in beamtime.reduce(inputs, root="raw") if outcome.done]
    assert outputs == [tmp_path / "reduced" / name for name in ("a.nxs", "day2/a.nxs", "day2/a_3.1.nxs")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"binz": 5}, "did you mean bins"),
        ({"mask": "absent.npy"}, "absent.npy"),
        ({"frames": "9:2"}, "frames"),
        ({"output": "all.h5"}, "output cannot be set"),
        ({"root": "elsewhere"}, "root"),
    ],
)
def test_bad_settings_start_nothing(beamtime, options, cause):
    with pytest.raises(ringstream.InputError, match=cause):
        beamtime.reduce(**options)
    assert not Path("reduced").exists()


def test_asking_for_a_missing_card_fails(beamtime):
    [outcome] = beamtime.reduce(beamtime.scans[0], device="cuda:99")
    assert outcome.status == "failed" and "cannot use cuda:99" in outcome.problems[0]


def test_a_file_that_kills_workers_leaves_nothing_done_and_stops_no_other(beamtime):
    class Killer(distributed.WorkerPlugin):
        def setup(self, worker):
            from ringstream import _core

            reduce_file = _core.reduce_file

            def die_within_b(location, settings, engine):
                if location.endswith("b_master.h5"):
                    reduce_file(location, json.dumps(json.loads(settings) | {"frames": ":3"}), engine)
                    os.kill(os.getpid(), signal.SIGKILL)
                return reduce_file(location, settings, engine)

            _core.reduce_file = die_within_b

    healthy = beamtime.client
    with local_client(n_workers=1, threads_per_worker=1) as beamtime.client:
        beamtime.client.register_plugin(Killer())
        a, b, c = beamtime.reduce()
    assert a.done and c.done and b.status == "failed" and "died" in b.problems[0]
    assert visible_files() == ["a.nxs", "a.nxs.json", "c.nxs", "c.nxs.json"]
    assert [path.name for path in Path("reduced").glob(".*/*")] == ["b.partial"]

    beamtime.client = healthy
    assert beamtime.statuses() == "skipped reduced skipped"
    assert not list(Path("reduced").glob(".*"))


@pytest.fixture
def beamtime_in_process(beamtime):
    with local_client(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp") as beamtime.client:
        yield beamtime


@pytest.mark.parametrize("last_file", ["a.nxs.json", "a.nxs"])
def test_an_end_between_the_renames_does_not_look_done(beamtime_in_process, monkeypatch, last_file):
    beamtime, replace = beamtime_in_process, Path.replace
    assert beamtime.statuses(beamtime.scans[0]) == "reduced"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda path, to: 1 / 0 if to.name == last_file else replace(path, to))
        assert beamtime.statuses(beamtime.scans[0], bins=30) == "failed"
    assert not Path("reduced/a.nxs").exists()
    assert beamtime.statuses(beamtime.scans[0], bins=30) == "reduced"


def test_an_input_that_changes_meanwhile_is_not_done(beamtime_in_process, monkeypatch):
    reduce_file = _core.reduce_file
    monkeypatch.setattr(_core, "reduce_file", lambda *given: os.utime("raw/a_data_000001.h5") or reduce_file(*given))
    [outcome] = beamtime_in_process.reduce("raw/a_master.h5")
    assert outcome.status == "failed" and "changed while" in outcome.problems[0] and visible_files() == []


def test_a_worker_makes_one_engine(beamtime_in_process, monkeypatch):
    made, make_engine = [], _core.make_engine
    monkeypatch.setattr(_core, "make_engine", lambda *given: made.append(given) or make_engine(*given))
    assert beamtime_in_process.statuses() == beamtime_in_process.statuses(bins=30) == "reduced reduced reduced"
    assert made == [("cpu", 2)]


def test_workers_spread_over_the_cards(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(_driver, "visible_cards", lambda: ["first", "second"])
    monkeypatch.setattr(_core, "make_engine", lambda device, threads: device)
    workers = [_cards.WorkerEngine() for _ in range(4)]
    assert [worker.get("cuda", 0) for worker in workers[:3]] == ["cuda:0", "cuda:1", "cuda:0"]
    assert workers[0].get("cpu", 0) == "cpu"
    assert workers[3].get("auto", 0) == "cuda:0"
    for worker in workers:
        worker.get("cpu", 0)


def test_the_driver_names_the_cards(gpu_present):
    cards = _driver.visible_cards()
    assert bool(cards) == gpu_present
    if gpu_present:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=True).stdout
        assert all(card in listed.replace("-", "") for card in cards)


def test_the_manuals_slurm_form_runs(beamtime, device, package_environment, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/tasks/cluster.md").read_text()
    [script] = [block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "SLURMCluster" in block]
    script = script.replace("jobs=8", "jobs=1").replace('"cuda"', repr(device))
    stand_ins = {
        "sbatch": 'cp "$1" job.sh; setsid bash job.sh >job.log 2>&1 & echo $! >job.id; echo "Submitted batch job $!"',
        "scancel": 'kill -KILL "-$1"',
    }
    for name, text in stand_ins.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    on_loopback = {"interface": "lo", "scheduler-options": NO_DASHBOARD}
    Path("dask.yaml").write_text(json.dumps({"jobqueue": {"slurm": on_loopback}}))
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DASK_CONFIG": str(tmp_path / "dask.yaml")}
    try:
        done = subprocess.run(
            [sys.executable, "-c", script],
            env=package_environment | variables,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
    except subprocess.TimeoutExpired:
        os.killpg(int(Path("job.id").read_text()), signal.SIGKILL)
        pytest.fail(Path("job.log").read_text())
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr
    assert len(list(Path("reduced").glob("*.nxs"))) == 3
    job = Path("job.sh").read_text()
    assert {"#SBATCH --gres=gpu:1", "#SBATCH --cpus-per-task=16", "#SBATCH -p gpu"} <= set(job.splitlines())
    assert "--nthreads 2" in job
