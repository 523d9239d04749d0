"""The simulator's scenes, held against the truth that docs/reference/simulator.md states."""

import subprocess

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
from scipy import optimize, stats

from tests.support.files import DATA, run_reduce
from tests.support.ports import unused_ports
from tests.support.service import PATIENCE, Service
from tests.support.simulator import running

SMALL = ("--pixels", "100x80")


def simulate(program, *flags, status=0):
    done = subprocess.run([program, "simulate", *map(str, flags)], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done.stderr


def written(program, folder, scene, *flags, name=None):
    """The frames, the values and pyFAI's integrator."""
    path = folder / f"{name or scene}.h5"
    simulate(program, "--scene", scene, *SMALL, "--to", path, "--write-poni", folder / "sim.poni", *flags)
    with h5py.File(path) as file:
        values = {name: dataset[()] for name, dataset in file["entry/measurement"].items()}
        return file[DATA][()], values, pyFAI.load(str(folder / "sim.poni"))


def cell(q):
    return 0.004 + 0.05 / (1 + (q / 0.2) ** 2) ** 2


def spheres(q):
    x = q * 2.5 * np.sqrt(5 / 3)
    return 0.1 * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2


TRUTH = {
    "empty": cell,
    "water": lambda q: cell(q) + 0.01632,
    "buffer": lambda q: cell(q) + 0.017,
    "saxs": lambda q: cell(q) + 0.017 + spheres(q),
    "glassy_carbon": lambda q: 32 / (1 + (q / 1.4) ** 4),
}


@pytest.mark.parametrize("scene", TRUTH)
def test_counts_are_poisson_around_the_stated_mean(program, tmp_path, scene):
    frames, values, geometry = written(program, tmp_path, scene, "--beam-lost", 3)
    q = np.maximum(geometry.center_array(frames.shape[1:], unit="q_nm^-1"), 1e-3)
    intensity = np.repeat(TRUTH[scene](q)[None], 20, axis=0)
    if scene == "saxs":
        intensity[[7, 13]] += 2 / (1 + (q / 0.25) ** 2) ** 2
    scale = 0.2 * values["i0"] * values["trans"] * values["thickness"]
    mean = scale[:, None, None] * intensity * geometry.solidAngleArray(q.shape)
    assert values["i0"][3] < values["i0"][2] / 500
    assert abs(frames.sum() - mean.sum()) < 4 * np.sqrt(mean.sum())
    # A count's place in its own distribution is uniform, once it is spread over its step.
    counts = frames.astype(float)
    spread = np.random.default_rng(0).random(mean.shape) * stats.poisson.pmf(counts, mean)
    places = stats.poisson.cdf(counts - 1, mean) + spread
    assert stats.kstest(places.ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(places[:-1].ravel(), places[1:].ravel())[0, 1]) < 4 / np.sqrt(places.size)


def test_the_lattice_grows_and_iron_appears(program, tmp_path):
    log = tmp_path / "log.csv"
    frames, values, geometry = written(program, tmp_path, "heating", "--frames", 5, "--flux", 100, "--write-log", log)
    np.testing.assert_allclose(values["temperature"], [300, 500, 700, 900, 1100])
    q = geometry.center_array(frames.shape[1:], unit="q_nm^-1")
    frames = frames / geometry.solidAngleArray(q.shape) / values["i0"][:, None, None]

    def ring(frame, centre):
        near = abs(q - centre) < 1.1

        def model(q, height, centre, sigma, floor):
            return height * np.exp(-((q - centre) ** 2) / 2 / sigma**2) + floor

        return optimize.curve_fit(model, q[near], frame[near], [1e-3, centre, 0.5, 1e-4])[0]

    for frame, kelvin in zip(frames, values["temperature"], strict=True):
        lattice = 2 * np.pi * np.sqrt(3) / ring(frame, 20)[1]
        assert lattice == pytest.approx(0.5411651 * (1 + 1.2e-5 * (kelvin - 300)), rel=2e-4)
    iron = frames[:, abs(q - 43.4) < 0.3].mean(axis=1)
    assert iron[:3].max() < 0.5 * iron[3:].min()
    assert 4 * np.pi / ring(frames[4], 43.4)[1] == pytest.approx(0.28665 * (1 + 1.4e-5 * 800), rel=1e-3)

    joined = run_reduce(program, tmp_path / "out.h5", tmp_path / "heating.h5", "--value", f"T={log}::temperature")
    np.testing.assert_allclose(joined["values/T"], values["temperature"], atol=0.05)


def test_the_crystal_lies_at_its_place_in_a_snake(program, tmp_path):
    frames, values, geometry = written(program, tmp_path, "raster", "--grid", "7x5", "--snake")
    np.testing.assert_allclose(values["x"][5:9], [0.5, 0.6, 0.6, 0.5])
    between_rings = abs(geometry.center_array(frames.shape[1:], unit="q_nm^-1") - 27) < 1.8
    signal = frames[:, between_rings].sum(axis=1) / values["i0"]
    signal = (signal - np.median(signal)) / (signal.max() - np.median(signal))
    square = ((values["x"] - 0.4) ** 2 + (values["y"] - 0.1) ** 2) * 100
    np.testing.assert_allclose(signal, np.where(square < 2.1, 1 / (1 + square), 0), atol=0.02)


@pytest.mark.parametrize(("stream", "route"), [("v1", "image"), ("v2", "messages"), ("v1", "log"), ("v2", "log")])
def test_a_stream_has_the_frames_and_values_of_the_file(program, tmp_path, stream, route):
    _, values, _ = written(program, tmp_path, "heating", "--frames", 6)
    settings = ["--poni", tmp_path / "sim.poni", "--bins", 50, "--monitor", "i0"]
    offline = run_reduce(program, tmp_path / "out.h5", tmp_path / "heating.h5", *settings)
    source, values_source = (f"tcp://127.0.0.1:{port}" for port in unused_ports(2))
    sending = ["--bind", source, "--stream", stream, "--rate", "max", "--values", route, "--frames", 6]
    if route != "image":
        sending += ["--values-bind", values_source]
        settings += ["--values-source", values_source, "--values-wait", 30, "--expect-value", "temperature"]
    with (
        Service(program, *settings, source=source) as service,
        running(program, "simulate", "--scene", "heating", "--series", 2, *SMALL, *sending) as simulator,
    ):
        first, second = service.collect()["radial"], service.collect()["radial"]
        assert simulator.wait(PATIENCE) == 0
    np.testing.assert_array_equal(first["intensity"], offline["radial:I"])
    assert (second["intensity"] != first["intensity"]).mean() > 0.9
    for series in (first, second):
        np.testing.assert_allclose(series["value_temperature"], values["temperature"], atol=0.5 * (route == "log"))


def test_a_seed_gives_its_frames_whatever_else_is_played(program, tmp_path):
    frames, values, _ = written(program, tmp_path, "water", "--frames", 2, "--seed", 5)
    other, _, _ = written(program, tmp_path, "water", "--frames", 2, name="other")
    assert (frames != other).mean() > 0.8
    scenes = ["--scene", "empty", "--scene", "water", "--frames", 2, "--seed", 5, "--rate", "max"]
    simulate(program, *scenes, *SMALL, "--to", f"folder:{tmp_path}/files", "--format", "edf")
    file = fabio.open(tmp_path / "files/simulated_002_00001.edf")
    np.testing.assert_array_equal(file.data, frames[1])
    assert float(file.header["i0"]) == values["i0"][1]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--scene", "soup"], "there is no scene 'soup'"),
        (["--scene", "saxs", "--bubbles", "7,20"], "frames from 0 to 19"),
        (["--scene", "water", "--snake"], "--snake needs --scene raster"),
        (["--scene", "water", "--scene", "empty"], "holds one series"),
        (["--flux", 2], "--flux needs --scene"),
    ],
)
def test_mistakes_are_named_before_a_file_is_made(program, tmp_path, flags, complaint):
    assert complaint in simulate(program, *flags, "--to", tmp_path / "out.h5", status=2)
    assert not list(tmp_path.iterdir())
