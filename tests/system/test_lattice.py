"""The simulator's heating run, from the service, from `reduce` and from a result file."""

import subprocess

import h5py
import hdf5plugin  # noqa: F401
import numpy as np

from tests.support.files import run_reduce
from tests.support.service import Service
from tests.support.streams import v2_image, v2_message

PHASES = """
[reductions]
ceria = {lattice = 'ceria.cif'}
iron = {space_group = 'Im-3m', cell = 2.8665}
"""
CERIA = """data_ceria
_cell_length_a 5.411651(6)
_cell_length_b 5.411651(6)
_cell_length_c 5.411651(6)
_symmetry_space_group_name_H-M 'F m -3 m'
loop_
_atom_site_label
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
Ce1 0 0 0
O1 0.25 0.25 0.25
"""


def test_the_cell_climbs_and_iron_appears(program, tmp_path):
    scene = ["--scene", "heating", "--pixels", "200x200", "--frames", "9", "--flux", "0.1"]
    files = ["--to", "heating.h5", "--write-poni", "powder.poni"]
    subprocess.run([program, "simulate", *scene, *files], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "ceria.cif").write_text(CERIA)
    config, later = tmp_path / "settings.toml", tmp_path / "later.toml"
    config.write_text(f"poni = 'powder.poni'\nbins = 400\n{PHASES}")
    later.write_text(PHASES)
    saved = run_reduce(program, tmp_path / "out.h5", tmp_path / "heating.h5", "--config", config)

    warming = np.linspace(0, 800, 9)
    np.testing.assert_allclose(saved["ceria:a"], 5.411651 * (1 + 1.2e-5 * warming), rtol=1e-4)
    assert saved["iron:failure"].tolist() == [2] * 5 + [0] * 4
    np.testing.assert_allclose(saved["iron:a"][5:], 2.8665 * (1 + 1.4e-5 * warming[5:]), rtol=2e-4)
    share = (saved["iron:scale"] / saved["ceria:scale"])[5:]
    np.testing.assert_allclose(share / share[-1], [0.5, 1, 1, 1], atol=0.04)
    assert "'iron' has no cell in frame 0, since its lines are not there" in saved.log

    with h5py.File(tmp_path / "heating.h5") as file:
        images = [v2_image(frame, number) for number, frame in enumerate(file["entry/data/data"][()])]
    with Service(program, "--config", config) as service:
        start = v2_message("start", channels=["threshold_1"], number_of_images=len(images))
        live = service.reduce([start, *images, v2_message("end")])
    again = run_reduce(program, tmp_path / "again.h5", saved.output, "--config", later)
    for name in ("ceria", "iron"):
        for array in ("a", "a_sigma", "volume", "scale", "failure", "lines"):
            np.testing.assert_array_equal(saved[f"{name}:{array}"], live[name][array], strict=True)
            np.testing.assert_array_equal(saved[f"{name}:{array}"], again[f"{name}:{array}"], strict=True)


def test_a_peak_that_the_end_cuts_off_does_not_pass_for_noise(program, tmp_path):
    scene = ["--scene", "heating", "--pixels", "200x200", "--frames", "9"]
    files = ["--to", "heating.h5", "--write-poni", "powder.poni"]
    subprocess.run([program, "simulate", *scene, *files], cwd=tmp_path, check=True, capture_output=True)
    config = tmp_path / "settings.toml"
    # The pattern ends on one of ceria's lines, at 60 nm⁻¹.
    iron = "space_group = 'Im-3m', cell = 2.8665"
    tables = f"[reductions]\nwhole = {{{iron}}}\nshort = {{{iron}, range = [1, 58]}}"
    config.write_text(f"poni = 'powder.poni'\nbins = 400\n{tables}")
    saved = run_reduce(program, tmp_path / "out.h5", tmp_path / "heating.h5", "--config", config)
    assert np.median(saved["whole:a_sigma"][5:] / saved["short:a_sigma"][5:]) < 1.15
