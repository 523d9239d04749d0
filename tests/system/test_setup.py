"""The set-up that a service hands out, with which `reduce` and another service give its results to the bit."""

import io
import json
import os
import subprocess
import zipfile

import numpy as np
import pytest
import tomllib

from tests.support.control import hold, patch
from tests.support.data import write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.powder import Powder, cubic, lines_of
from tests.support.saving import call
from tests.support.service import PATIENCE, Service
from tests.support.station import Station
from tests.support.streams import v2_series
from tests.support.two_streams import MERGE, second_detector

CIF = b"""data_x
_cell_length_a 5.41
_cell_length_b 5.41
_cell_length_c 5.41
_symmetry_space_group_name_H-M 'F m -3 m'
"""


def ctl_setup(program, service, folder, *words, status=0):
    folder.mkdir(exist_ok=True)
    command = [program, "ctl", "--http", f"127.0.0.1:{service.http_port}", "setup", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=folder)
    assert done.returncode == status, done.stderr
    return done


def unpacked_setup(program, service, folder):
    assert ctl_setup(program, service, folder).stdout == "setup.zip\n"
    with zipfile.ZipFile(folder / "setup.zip") as archive:
        archive.extractall(folder)
    return folder / "setup.toml"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def notes(service):
    return " ".join(call(service, "GET", "/api/setup/notes")["notes"])


def assert_repeats(saved, live, **arrays):
    """Each of `arrays` is a result's name, and the array that is compared."""
    assert live.names() == set(arrays)
    for name, array in arrays.items():
        assert np.isfinite(live[name][array]).any(), name
        stored = {"intensity": "I", "sigma": "I_errors"}.get(array, array)
        np.testing.assert_array_equal(saved[f"{name}:{stored}"], live[name][array], name)


def test_flags_file_changes_and_uploads_are_repeated_once_the_service_is_gone(program, tmp_path):
    powder, random = Powder(tmp_path), np.random.default_rng(3)
    frames = random.poisson(powder.mean(300, (lines_of(cubic(5.41), "F"), 3000)), (4, 16, 500)).astype("uint16")
    config = tmp_path / "service.toml"
    config.write_text(
        "range = [10, 55]\nflat = 'missing.npy'\nerrors = 'poisson'\n[reductions.radial]\nbins = 77\n"
        "[reductions.ring]\npeak = [19, 21.3]\n[reductions.plain]\n"
    )
    flags = ["--config", config, "--bins", 400, "--flat", "none", "--mask", "false", "--normalization", "0.1"]
    with Service(program, *flags, "--poni", powder.poni, "--sum-frames", "series") as service:
        call(service, "POST", "/api/values", {"values": {"thickness": 0.3, "oven": 295}, "units": {"thickness": "mm"}})
        call(service, "PUT", "/api/uploads/poni?name=new.poni", powder.poni.read_bytes())
        call(service, "PUT", "/api/uploads/inverted_mask?name=m.npy", npy(random.random(frames[0].shape) > 0.1))
        call(service, "PUT", "/api/uploads/lattice?name=x.cif&reduction=cell", CIF)
        patch(service, unit="2th_deg", monitor="thickness", polarization=0.99, reductions={"plain": {"bins": 30}})
        service.reduce(v2_series(random.poisson(20, frames.shape).astype("uint16"), 1))
        patch(service, background="last")
        live = service.reduce(v2_series(frames, 2))
        hold(service, bins=300)
        said = notes(service)
        setup = unpacked_setup(program, service, tmp_path / "laptop")
    powder.poni.unlink()
    config.unlink()

    assert "thickness = 0.3 mm has become a constant" in said
    assert "oven = 295 is not included" in said
    assert "held for the next series is not included" in said
    assert "machine" not in said
    assert len(list((tmp_path / "laptop/files").iterdir())) == 4
    saved = run_reduce(program, tmp_path / "out.h5", write_frames(tmp_path / "in.h5", frames), "--config", setup)
    compared = {"radial": "intensity", "plain": "sigma", "summed": "intensity", "ring": "area", "cell": "a"}
    assert_repeats(saved, live, **compared)
    with Service(program, "--config", setup) as second:
        assert_repeats(saved, second.reduce(v2_series(frames)), **compared)


@pytest.mark.parametrize("changed", [False, True], ids=["as started", "with an upload"])
def test_several_detectors_are_repeated(program, tmp_path, changed):
    station = Station(tmp_path)
    with second_detector() as (source, send_b):
        own = f"source = '{source}'\nvalue = 'i0=3'\nmonitor = 'i0'\n[detectors.b.reductions.radial]\nbins = 11"
        config = station.config(MERGE, a="cake = '20x4'", b=own)
        with Service(program, "--config", config, "--bins", 40, "--detector-wait", 600) as service:
            if changed:
                call(service, "PUT", "/api/uploads/mask?detector=b", npy(station.flat > 1.1))
                call(service, "POST", "/api/values", {"values": {"i0": 7}})
            service.send(*v2_series(station.frames["a"]))
            send_b(*v2_series(station.frames["b"]))
            live = service.collect()
            ctl_setup(program, service, tmp_path / "saved", "station.zip")
    zipfile.ZipFile(tmp_path / "saved/station.zip").extractall(tmp_path / "saved")
    saved = run_reduce(program, tmp_path / "out.h5", *station.inputs, "--config", tmp_path / "saved/setup.toml")
    assert live["radial_b"]["intensity"].shape[1] == 40
    assert_repeats(saved, live, radial_a="intensity", radial_b="intensity", cake_a="intensity", both="sigma")


def test_it_names_the_machines_files_and_hands_out_none_nor_the_token(program, tmp_path):
    odd = tmp_path / 'a "b"\nbins = 3 \\ é\x7f'
    odd.mkdir()
    poni = write_poni(odd / "calibration.poni", (8, 8))
    (tmp_path / "token").write_text("a-secret-of-the-beamline")
    flags = ["--poni", poni, "--token-file", "token", "--state-folder", "state", "--background", "last"]
    with Service(program, *flags, "--monitor", "i0", "--value", "T=oven.csv::kelvin", cwd=tmp_path) as service:
        assert "has changed" not in notes(service)
        os.utime(poni, (4e9, 4e9))
        done = ctl_setup(program, service, tmp_path / "saved")
        assert "exists" in ctl_setup(program, service, tmp_path / "saved", status=2).stderr
        assert "expected" in ctl_setup(program, service, tmp_path / "saved", "setup.txt", status=2).stderr
        ctl_setup(program, service, tmp_path / "saved", "all.zip")

        token = {"Authorization": "Bearer a-secret-of-the-beamline"}
        assert service.request("PUT", "/api/uploads/mask", npy(np.eye(8)), token)[0] == 200
        assert "save it as zip" in ctl_setup(program, service, tmp_path / "saved", "new.toml", status=2).stderr
        assert [service.request(method, "/api/setup?format=zip")[0] for method in ("GET", "POST")] == [403, 401]
        assert "--token-file" in ctl_setup(program, service, tmp_path / "saved", status=1).stderr
        ctl_setup(program, service, tmp_path / "saved", "--token-file", tmp_path / "token")
        assert len(zipfile.ZipFile(tmp_path / "saved/setup.zip").namelist()) == 2
        assert "expected toml or zip" in json.loads(service.request("GET", "/api/setup?format=tar")[1])["error"]

    assert zipfile.ZipFile(tmp_path / "saved/all.zip").namelist() == ["setup.toml"]
    text = (tmp_path / "saved/setup.toml").read_text()
    assert "a-secret" not in text
    settings = tomllib.loads(text)
    assert (settings["poni"], settings["token_file"]) == (str(poni), str(tmp_path / "token"))
    assert settings["value"] == [f"T={tmp_path}/oven.csv::kelvin"]
    assert not {"bins", "device", "state_folder"} & set(settings)
    in_file = " ".join(word for word in text.split() if word != "#")
    for said in ["named but not included", "has changed since", "i0 is not saved", "the series before", "The log of T"]:
        assert said in done.stderr
        assert said in in_file
