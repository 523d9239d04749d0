"""pyFAI's integration settings as the calibration, against pyFAI's own Worker."""

import json

import fabio
import numpy as np
import pyFAI
import pytest
from pyFAI.io.integration_config import WorkerConfig
from pyFAI.worker import Worker

from tests.support.control import patch, refusal, state
from tests.support.data import assert_same, empty_as_nan, poisson_frames, write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.service import Service

SHAPE = (60, 72)
FRAME = poisson_frames(1, SHAPE, mean=50, flagged=0)[0]
FRAME[::17, ::13] = 4000


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With images that pyFAI finds from the working directory, and we beside the settings."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    fabio.edfimage.EdfImage((random.random(SHAPE) < 0.1).astype("u1")).write("mask.edf")
    for name in ("flat", "flat_2", "dark", "dark_2"):
        np.save(name, random.uniform(0.5, 1.5, SHAPE).astype("f4"))
    write_frames(tmp_path / "x.h5", FRAME[None])
    return tmp_path


def write_settings(folder, version=5, **keys):
    calibration = pyFAI.load(str(write_poni(folder / "a.poni", SHAPE))).get_config()
    settings = {"application": "pyfai-integrate", "version": version, "nbpt_rad": 25, "unit": "q_A^-1"} | keys
    settings |= {"poni": calibration} if version >= 4 else calibration
    if version == 5:
        settings = WorkerConfig.from_dict({"method": ["bbox", "csr", "cython"]} | settings).as_dict()
    (folder / "pyfai.json").write_text(pyFAI.io._json.json_dumps(settings))
    return folder / "pyfai.json"


def by_worker(path):
    worker = Worker()
    worker.set_config(json.loads(path.read_text()))
    worker.output = "raw"
    return worker.process(FRAME)


IMAGES = {"mask_file": "mask.edf", "flat_field": ["flat.npy", "flat_2.npy"], "dark_current": "dark.npy"}
SWITCHES = ("do_mask", "do_flat", "do_dark", "do_polarization", "do_radial_range")
OLD = IMAGES | {"polarization_factor": 0.9, "radial_range_min": 0.1, "radial_range_max": 0.4, "method": "csr_nosplit"}
APPLIED = {
    "corrections": IMAGES | {"polarization_description": [0.9, 0], "normalization_factor": 3.5},
    "ranges": {"unit": "2th_deg", "radial_range": [1, 3], "azimuth_range": [-60, 100], "correct_solid_angle": False},
    "errors": {"error_model": "poisson", "method": ["full", "csr", "cython"]},
    "cake": IMAGES | {"nbpt_azim": 6},
    "clipping": {
        "integrator_method": "sigma_clip",
        "method": ["no", "csr", "cython"],
        "error_model": "azimuthal",
        "extra_options": {"thres": 2, "max_iter": 1},
    },
    "median": {"integrator_method": "medfilt1d_ng", "extra_options": {"percentile": 30}},
    "switched_on": OLD | dict.fromkeys(SWITCHES, True) | {"version": 2, "do_poisson": True},
    "switched_off": OLD | dict.fromkeys(SWITCHES, False) | {"version": 4, "val_dummy": 50, "do_dummy": False},
}


@pytest.mark.parametrize("name", APPLIED)
def test_they_give_the_workers_numbers(program, folder, name):
    path = write_settings(folder, **APPLIED[name])
    ours, theirs = run_reduce(program, folder / "out.h5", folder / "x.h5", "--poni", path), by_worker(path)
    reduction, tolerance = "cake" if name == "cake" else "radial", 1e-5 if name == "errors" else 1e-6
    assert_same(ours[f"{reduction}:radial_axis"], theirs.radial)
    assert_same(ours[f"{reduction}:I"][0], empty_as_nan(theirs, theirs.intensity), tolerance)
    if name in ("errors", "clipping", "switched_on"):
        assert_same(ours["radial:I_errors"][0], empty_as_nan(theirs, theirs.sigma), tolerance)


def test_the_users_settings_win_masks_add_up_and_the_record_repeats_it(program, folder):
    path = write_settings(folder, **IMAGES, polarization_description=[0.9, 0], radial_range=[0.1, 0.4], nbpt_azim=4)
    own = np.zeros(SHAPE, bool)
    own[:20] = True
    np.save("own.npy", own)
    flags = ["--poni", path, "--mask", folder / "own.npy", "--unit", "q_nm^-1", "--flat", "false", "--cake", "false"]
    first = run_reduce(program, folder / "first.h5", folder / "x.h5", *flags, "--polarization", "false")
    mask = own | (fabio.open("mask.edf").data != 0)
    theirs = pyFAI.load("a.poni").integrate1d(
        FRAME, 25, mask=mask, dark=np.load("dark.npy"), radial_range=(1, 4), method=("bbox", "csr", "cython")
    )
    assert_same(first["radial:I"][0], theirs.intensity)

    record = json.loads(first["provenance/settings"])
    lines = [f"{key} = {json.dumps(value)}" for key, value in record.items() if key != "reductions"]
    lines += [f"reductions.radial.{key} = {json.dumps(value)}" for key, value in record["reductions"]["radial"].items()]
    (folder / "again.toml").write_text("\n".join(lines))
    again = run_reduce(program, folder / "again.h5", folder / "x.h5", "--config", folder / "again.toml")
    assert again["radial:I"].tobytes() == first["radial:I"].tobytes()
    assert json.loads(again["provenance/settings"]) == record


REFUSED = {
    "val_dummy in": {"val_dummy": -1},
    "--polarization-offset": {"polarization_description": [0.9, 0.3]},
    "pseudo": {"method": ["pseudo", "histogram", "cython"]},
    "error_model in": {"error_model": "variance"},
    "integrator_method in": {"integrator_method": "integrate_radial"},
    "extra_options in": {"extra_options": {"absorption": 2}},
    "integrator_class in": {"integrator_class": "FiberIntegrator"},
    "--azimuth-range": {"nbpt_azim": 4, "chi_discontinuity_at_0": True},
    "mask_file in": {"mask_file": "gone.edf"},
    "no dataset 'i0'": {"monitor_name": "i0"},
}


def test_what_cannot_be_followed_is_refused_by_name(program, folder):
    def reduce(*flags, status):
        return run_reduce(program, folder / "out.h5", folder / "x.h5", "--poni", path, *flags, status=status)

    path = write_settings(folder)
    assert "say which with --unit" in reduce("--range", "1:4", status=2).log
    for cause, keys in REFUSED.items():
        write_settings(folder, **keys)
        assert cause in reduce(status=2).log
    assert reduce("--no-poni-settings", status=0)["radial:I"].shape == (1, 1000)


def test_a_change_brings_only_files_from_the_input_folders(program, folder):
    (folder / "open").mkdir()
    np.save("open/dark.npy", np.ones(SHAPE))
    with Service(program, "--input-folder", folder / "open") as service:
        path = write_settings(folder / "open", dark_current=str(folder / "dark.npy"))
        answer = refusal(service, "PATCH", "/api/config", {"poni": str(path)})
        assert answer["field"] == "poni" and "outside the folders" in answer["error"]

        patch(service, poni=str(write_settings(folder / "open", dark_current="dark.npy")))
        patch(service, range=[0.1, 0.4])
        now = state(service)
    for settings in (now["settings"], now["reductions"]["radial"]):
        assert (settings["unit"], settings["bins"], settings["range"]) == ("q_A^-1", 25, [0.1, 0.4])
    assert now["reductions"]["radial"]["dark"] == str(folder / "open/dark.npy")
