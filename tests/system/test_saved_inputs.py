"""A saved file holds the flats, darks, labels and backgrounds that its results came from."""

import json

import h5py
import numpy as np

from tests.support.data import poisson_frames
from tests.support.files import run_reduce, write_frames
from tests.support.reductions import SHAPE, Experiment

SETTINGS = """
bins = 30
cake = "10x4"
flip = "ud"
flat = "{flat}"
dark = "{dark}"
background = "{background}"
[reductions.plain]
flat = false
dark = false
background = false
[reductions.roi]
labels = "{labels}"
"""


def test_results_are_repeated_after_the_inputs_are_gone(program, device, tmp_path):
    experiment, random = Experiment(tmp_path), np.random.default_rng(0)
    flat, dark = random.uniform(0.5, 1.5, (2, *SHAPE)).astype("f4")
    flat[3, 4] = np.nan
    images = {"flat": flat, "dark": dark, "labels": random.integers(0, 4, SHAPE)}
    paths = {key: experiment.save(f"{key}.npy", image) for key, image in images.items()}
    paths["background"] = tmp_path / "water.xy"
    paths["background"].write_text("# q_A^-1 I\n0 1\n2 4\n")
    frames = write_frames(tmp_path / "x.h5", poisson_frames(2, SHAPE))

    def reduce(output, paths):
        config = experiment.config(SETTINGS.format(**paths))
        return run_reduce(program, tmp_path / output, frames, "--config", config, device=device)

    first = reduce("first.h5", paths)
    for path in paths.values():
        path.unlink()
    with h5py.File(first.output) as file:
        inputs = file["entry/provenance/inputs"]
        held = {"radial": {"flat", "dark", "background"}, "cake": {"flat", "dark", "background"}, "roi": {"labels"}}
        assert {name: set(group) for name, group in inputs.items()} == held
        assert inputs["cake/flat"] == inputs["radial/flat"], "one image is stored once"
        owners = {"flat": "radial", "dark": "cake", "labels": "roi"}
        for key, owner in owners.items():
            np.testing.assert_array_equal(inputs[owner][key], images[key])
        paths["background"].write_bytes(inputs["radial/background"][()])
    assert json.loads(first["provenance/settings"])["reductions"]["radial"]["flat"] == str(paths["flat"])

    saved = {key: f"{first.output}::/entry/provenance/inputs/{owner}/{key}" for key, owner in owners.items()}
    again = reduce("again.h5", paths | saved)
    for array in ("radial:I", "cake:I", "roi:sum"):
        assert np.isfinite(first[array]).any()
        assert again[array].tobytes() == first[array].tobytes(), array
