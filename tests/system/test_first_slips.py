"""What a scientist types on the first day either works, or is answered with what to type instead."""

import csv
import json
import subprocess

import fabio
import numpy as np
import pyFAI
import pytest
from pyFAI.detectors import Detector

from tests.support import calibrant_frames as made
from tests.support.data import write_poni
from tests.support.files import run_reduce, write_frames
from tests.support.service import PATIENCE, Service
from tests.support.streams import v2_series

SHAPE = (240, 280)
TRUE = made.geometry_of(Detector(2e-4, 2e-4, max_shape=SHAPE), 0.6e-10, 0.07, (100.3, 120.8), 0.2, 1)
RINGS = (10 + 1000 * made.ring_pattern(TRUE, SHAPE, *made.reflections("LaB6"), 2)).astype("uint16")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first_day")
    write_frames(folder / "rings.h5", RINGS[None])
    write_frames(folder / "pilatus.h5", np.ones((1, 195, 487), "uint16"))
    TRUE.save(folder / "a.poni")
    np.save(folder / "small.npy", np.zeros((3, 4)))
    (folder / "late.toml").write_text('export = ["csv"]\n[reductions.steps]\nbins = 5\nmask = "small.npy"\n')
    (folder / "raw").mkdir()
    for level, name in enumerate(("run 9.tif", "run 10.tif", "run 11.tif"), 1):
        fabio.tifimage.TifImage(data=np.full(SHAPE, level, "uint16")).write(str(folder / "raw" / name))
    return folder


@pytest.fixture
def run(program, folder):
    def run(*words, status=0):
        command = [program, *map(str, words)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr

    return run


REDUCE = "reduce rings.h5 --poni a.poni -o never.h5"
CALIBRATE = "calibrate pilatus.h5 --calibrant LaB6 -o never.poni"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("integrate rings.h5", "'integrate' is no command; expected one of average,"),
        ("reduce rings.h5 a.poni -o never.h5", "a calibration goes after --poni"),
        (f"{REDUCE} --npt 500", "unknown flag --npt: did you mean --bins?"),
        (f"{REDUCE} --azimut-range=0:9", "did you mean --azimuth-range?"),
        (f"{REDUCE} --fit 18:22", "did you mean --set reductions.NAME.fit=VALUE?"),
        (f"{REDUCE} --quickly", "`ringstream reduce --help` lists them"),
        (f"{REDUCE} --set polarization_factor=1", "did you mean polarization?"),
        (f"{REDUCE} --config late.toml", "mask belongs at the top level, above the first [table]"),
        (f"{REDUCE} --config setup.zip", "unpack it"),
        (f"{REDUCE} --mask small.npy", "small.npy has 3 rows x 4 columns, but the calibration's"),
        (f"{REDUCE} --wavelength 0.6keV", "--wavelength is '0.6keV'"),
        (f"{CALIBRATE} --model Pilatus100k --wavelength 0.4066", "with its unit, as 0.4066A"),
        (f"{CALIBRATE} --energy 20 --pixel-size 172", "with its unit, as 172um"),
        (f"{CALIBRATE} --energy 20", "such as Pilatus100k"),
        (f"{CALIBRATE} --energy 20 --model Pilatus3_100k", "has the shape of the Pilatus100k"),
        (f"{CALIBRATE} --energy 20 --model Pilatus1M", "has the shape of the Pilatus100k"),
    ],
)
def test_a_slip_is_answered_with_what_to_type(run, line, advice):
    assert advice in run(*line.split(), status=2)


def test_lengths_and_energies_may_have_their_units(program, run, folder, tmp_path):
    flags = ["--wavelength", "0.6 Å", "--pixel-size", "200um", "--distance", "70mm"]
    run("calibrate", "rings.h5", "--calibrant", "LaB6", *flags, "-o", tmp_path / "found.poni")
    found = pyFAI.load(str(tmp_path / "found.poni"))
    assert (found.wavelength, found.pixel1) == pytest.approx((0.6e-10, 2e-4), rel=1e-12, abs=0)
    assert made.worst_error(found, TRUE, SHAPE) < 0.1

    for key, given, meant in (("wavelength", "0.05nm", 0.5e-10), ("energy", "12400eV", 12.4)):
        flags = ["--poni", folder / "a.poni", f"--{key}", given]
        result = run_reduce(program, tmp_path / f"{key}.h5", folder / "rings.h5", *flags)
        assert json.loads(result["provenance/settings"])[key] == pytest.approx(meant, rel=1e-12, abs=0)

    flags = ["--poni", folder / "a.poni", "--no-solid-angle", "--bins", 20, "--thickness", "500um"]
    thin = run_reduce(program, tmp_path / "thin.h5", folder / "raw/run 9.tif", *flags)
    assert thin["radial:I"] == pytest.approx(1 / 0.5)


def test_patterns_and_lines_are_named_after_the_frames_files(run, tmp_path):
    flags = ["--poni", "a.poni", "--no-solid-angle", "--bins", 20, "--frames", "1:3"]
    run("reduce", "raw", *flags, "--export", "xy,csv", "--export-name", "{file}", "-o", tmp_path / "out.h5")
    levels = {path.name: np.loadtxt(path)[:, 1].mean() for path in (tmp_path / "out_text").glob("*.xy")}
    assert levels == pytest.approx({"run_10.xy": 2, "run_11.xy": 3})

    run("reduce", tmp_path / "out.h5", "--frames", "2:3", "--export", "csv", "-o", tmp_path / "again.h5")
    with (tmp_path / "again_text/again_frames.csv").open() as table:
        assert [(line["frame"], line["file"]) for line in csv.DictReader(table)] == [("2", "raw/run 11.tif")]


def test_one_pattern_is_exported_to_the_file_that_is_named(run, tmp_path):
    result, wanted = tmp_path / "out.h5", tmp_path / "pattern.xy"
    run("reduce", "raw", "--poni", "a.poni", "--no-solid-angle", "--bins", 20, "-o", result)
    assert "more than one file" in run("export", result, "-o", wanted, status=2)
    assert "format of --to" in run("export", result, "--to", "chi", "--frames", 1, "-o", wanted, status=2)
    assert not wanted.exists()
    run("export", result, "--frames", 1, "-o", wanted)
    assert np.loadtxt(wanted)[:, 1] == pytest.approx(2)
    assert "--overwrite" in run("export", result, "--frames", 2, "-o", wanted, status=2)


@pytest.mark.parametrize("calibrated_in_dioptas", [True, False])
def test_a_new_calibration_leaves_a_mask_from_dioptas_where_it_is(program, tmp_path, calibrated_in_dioptas):
    frame, mask = RINGS.copy(), np.zeros(SHAPE, "uint8")
    frame[20:30, 50:60], mask[20:30, 50:60] = 50_000, 1
    fabio.tifimage.TifImage(data=mask[::-1].copy()).write(str(tmp_path / "a.mask"))
    flags = ["--poni", write_poni(tmp_path / "old.poni", SHAPE), "--flip", "ud"] if calibrated_in_dioptas else []
    with Service(program, "--mask", tmp_path / "a.mask", "--bins", 200, *flags) as service:
        service.reduce(v2_series([frame]))
        request = {"calibrant": "LaB6", "wavelength": 0.6e-10, "pixel_size": 2e-4, "apply": True}
        status, answer = service.request("POST", "/api/calibrate", request)
        assert status == 200, answer
        ours = service.reduce(v2_series([frame], series=2))["radial"]["intensity"][0]
    (tmp_path / "new.poni").write_text(json.loads(answer)["poni"])
    found = pyFAI.load(str(tmp_path / "new.poni"))
    assert made.worst_error(found, TRUE, SHAPE) < 0.1
    theirs = found.integrate1d(frame, 200, mask=mask, method=("bbox", "csr", "cython"))
    np.testing.assert_allclose(np.nan_to_num(ours), theirs.intensity, rtol=1e-5)
