"""Files of many entries, as an energy scan makes, and what is saved beside a series' numbers."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support import nxazint
from tests.support.data import write_poni
from tests.support.saving import SHAPE, call, saving_service, whole_series
from tests.support.service import Service


def energy_scan(program, folder, steps, *flags):
    """Returns the file, and its size after each step."""
    poni = write_poni(folder / "a.poni", SHAPE, pixel=5e-4, Wavelength=None)
    flags = ["--poni", poni, "--unit", "2th_deg", "--save", folder, "--save-append", "--save-wait", 20, *flags]
    sizes = []
    with Service(program, *flags) as service:
        for step in range(1, steps + 1):
            ended = service.reduce(whole_series(step, 1, incident_wavelength=1 + step / 10_000)).end
            assert ended["file_error"] is None, f"step {step}"
            sizes.append(Path(ended["file"]).stat().st_size)
        call(service, "POST", "/api/save/close")
    return ended["file"], np.array(sizes)


@pytest.mark.large
def test_an_energy_scan_of_2050_steps_grows_evenly_and_goes_on_in_a_second_file(program, tmp_path):
    path, sizes = energy_scan(program, tmp_path, 2050, "--bins", 10)
    assert sizes[2040] - sizes[1940] < 1.05 * (sizes[100] - sizes[0])
    with h5py.File(path) as file:
        assert [entry["series/series"][0] for entry in file.values()] == [2049, 2050]
    with h5py.File(tmp_path / "series_000001.h5") as file:
        assert list(file) == ["entry", *(f"entry_{step}" for step in range(2, 2049))]
        last = file["entry_1100"]
        assert last["instrument/monochromator/wavelength"][()] == pytest.approx(1.11)
        np.testing.assert_array_equal(last["radial/data/I"], file["entry/radial/data/I"])


def test_a_further_entry_stores_neither_empty_rows_nor_the_flat_again(program, tmp_path):
    np.save(tmp_path / "flat.npy", np.full(SHAPE, 2, "f4"))
    path, sizes = energy_scan(program, tmp_path, 4, "--bins", 500, "--flat", tmp_path / "flat.npy")
    assert np.diff(sizes).max() < 150_000
    with h5py.File(path) as file:
        assert file["entry_4/provenance/inputs/radial/flat"] == file["entry/provenance/inputs/radial/flat"]


def test_each_series_is_saved_with_its_own_doubts(program, tmp_path):
    with saving_service(program, tmp_path, "--bins", 10, "--save-append", "--save-wait", 60) as service:
        ends = [
            service.reduce(whole_series(number, 1, incident_wavelength=wavelength)).end
            for number, wavelength in enumerate([1.3, 0.8])
        ]
    assert ["wavelength" in end["doubts"] for end in ends] == [True, False]
    with h5py.File(ends[0]["file"]) as file:
        saved = [json.loads(text or "{}") for text in file["entry/series/doubts"].asstr()]
    assert saved == [end["doubts"] for end in ends]


def test_a_sample_in_latin_1_gives_a_file_of_the_name_that_is_announced(program, tmp_path):
    flags = ["--bins", 10, "--sample", os.fsdecode(b"5\xb5m"), "--save-name", "{sample}", "--save-wait", 60]
    with saving_service(program, tmp_path, *flags) as service:
        path = service.reduce(whole_series(1, 1)).end["file"]
    with h5py.File(path) as file:
        assert file["entry/sample/name"].asstr()[()] == "5\ufffdm"


def test_every_monitor_is_saved(program, tmp_path):
    flags = ["--bins", 10, "--monitor", "i0", "--monitor", "transmission", "--save-wait", 60]
    with saving_service(program, tmp_path, *flags) as service:
        call(service, "POST", "/api/values", {"values": {"i0": 2, "transmission": 0.25}})
        path = service.reduce(whole_series(1, 1)).end["file"]
    with h5py.File(path) as file:
        monitors = nxazint.members(file["entry/radial"], "NXmonitor")
        assert {nxazint.text(each["name"]): each["data"][0] for each in monitors} == {"i0": 2, "transmission": 0.25}
