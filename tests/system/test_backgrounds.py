"""Backgrounds as people and programs save them, and the reductions that a background and a filter reach."""

import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, poisson_frames
from tests.support.files import run_reduce, write_frames
from tests.support.reductions import EDGES, HISTOGRAM, SHAPE, Experiment, centres
from tests.support.service import Service
from tests.support.streams import v1_series


def background_files():
    """One straight line, as different programs write it."""
    q = np.linspace(0.5, 8.5, 17)
    table = np.c_[q, 2 + 0.5 * q, np.full_like(q, 0.25)]

    def rows(separator=" ", end="\n", numbers=table, form="{:.10g}"):
        return "".join(separator.join(map(form.format, row)) + end for row in numbers)

    two_theta = np.linspace(0.3, 6.5, 400)
    q_there = 4 * np.pi * np.sin(np.radians(two_theta) / 2) / 0.08
    in_angle = np.c_[two_theta, 2 + 0.5 * q_there, np.full_like(q_there, 0.25)]
    fine = centres(EDGES)
    in_metres = np.c_[2e-9 * np.pi / fine, 2 + 0.5 * fine, np.full_like(fine, 0.25)]
    return {
        "pyfai": f"# == pyFAI calibration ==\n# Wavelength: 8e-11\n#\n#  q_nm^-1  I  sigma\n{rows('   ')}".encode(),
        "spreadsheet": ("q,I,error\r\n" + rows(",", "\r\n") + ",,\r\n").encode("utf-8-sig"),
        "spaced_commas": rows(", ").encode(),
        "european": ("q;I;Fehler\n" + rows(";").replace(".", ",")).encode(),
        "european_tabs": rows("\t", "\r\n").replace(".", ",").encode("utf-16"),
        "quoted": rows(",", form='"{:g}"').encode(),
        "pandas": (",q,I,sigma\n" + rows(",", numbers=np.c_[np.arange(17), table])).encode(),
        "pandas_untitled": (",0,1,2\n" + rows(",", numbers=np.c_[np.arange(17), table])).encode(),
        "dated": ("water\n2024-05-12 10:33:01\n" + rows() + "end 17\n").encode(),
        "wavelength_first": ("0.8\n" + rows()).encode(),
        "metres": ("# d_m I sigma\n" + rows(numbers=in_metres, form="{:.12g}")).encode(),
        "falling": rows(numbers=table[::-1], end="\r").encode(),
        "atsas": ("Sample description: water\n17\n" + rows(form="{:E}") + "\ncreator: radaver\n").encode(),
        "angstrom": ("q (1/Å)\tI\terr\n" + rows("\t", numbers=table * [0.1, 1, 1])).encode("latin-1"),
        "inverse": ("q (Å^-1)\tI\terr\n" + rows("\t", numbers=table * [0.1, 1, 1])).encode("latin-1"),
        "gbk": ("# 水的背景\nq (1/纳米)\tI\terr\n" + rows("\t")).encode("gbk"),
        "fit2d": ("water.tif: Scan\n2-Theta Angle (Degrees)\nIntensity\n  400\n" + rows(numbers=in_angle)).encode(),
        "sigma_first": ("q,sigma,intensity\n" + rows(",", numbers=table[:, [0, 2, 1]])).encode(),
        "position_last": ("# I(q) [1/cm]  dI  Q (1/Å)\n" + rows(numbers=table[:, [1, 2, 0]] * [1, 1, 0.1])).encode(),
        "resolution": ("Q;dQ;I;I_err\n" + rows(";", numbers=np.c_[q, q / 50, table[:, 1:]])).encode(),
        "units_below": ("q\terror\tI\n1/nm\t1/cm\t1/cm\n" + rows("\t", numbers=table[:, [0, 2, 1]])).encode(),
        "sentence": ("# Intensity vs q\n" + rows()).encode(),
        "topas": ("' 2theta I esd\n" + rows(numbers=in_angle)).encode(),
    }


def test_backgrounds_as_people_save_them(program, device, tmp_path):
    settings = f"errors = 'counting'\n{HISTOGRAM}"
    files = background_files()
    for name, content in files.items():
        (tmp_path / f"{name}.dat").write_bytes(content)
        settings += f"[reductions.{name}]\nbackground = '{name}.dat'\n{HISTOGRAM}"
        if name not in ("pyfai", "metres", "angstrom", "inverse", "fit2d", "topas", "position_last"):
            settings += "background_unit = 'q_nm^-1'\n"
    with Service(program, "--config", Experiment(tmp_path).config(settings), device=device) as service:
        series = service.reduce(v1_series(poisson_frames(1, SHAPE)))
    plain = series["radial"]
    for name in files:
        assert_same(series[name]["intensity"], plain["intensity"] - (2 + 0.5 * centres(EDGES)), what=name)
        assert_same(series[name]["sigma"], np.hypot(plain["sigma"], 0.25), what=name)


def test_the_title_of_one_axis_is_not_taken_for_two(reduce, tmp_path):
    (tmp_path / "b.chi").write_text("water\nScattering angle\nIntensity\n2\n0 4\n20 4\n")
    (tmp_path / "b.toml").write_text("bins = 9\n[reductions.less]\nbackground = 'b.chi'\nbackground_unit = '2th_deg'")
    result = reduce("out", "--config", tmp_path / "b.toml")
    assert_same(result["less:I"], result["radial:I"] - 4)


def test_a_third_column_is_no_sigma_if_its_title_says_otherwise(reduce, tmp_path):
    (tmp_path / "fit.dat").write_text("q_nm^-1 I I_fit\n0 4 400\n20 4 400\n")
    (tmp_path / "fit.toml").write_text("errors = 'counting'\nbins = 9\nreductions.less.background = 'fit.dat'")
    result = reduce("out", "--config", tmp_path / "fit.toml")
    assert_same(result["less:I"], result["radial:I"] - 4)
    assert_same(result["less:I_errors"], result["radial:I_errors"])


def test_a_hole_in_a_background_reaches_to_both_its_neighbours(program, tmp_path):
    (tmp_path / "holes.xye").write_text("# q_nm^-1\n1 1 1\n2 1 1\n3 nan 1\n4 1 1\n5 1 1\n6 1 nan\n7 1 1\n8 1 1\n")
    config = Experiment(tmp_path).config(f"errors = 'counting'\nbackground = 'holes.xye'\n{HISTOGRAM}")
    frames = write_frames(tmp_path / "x.h5", poisson_frames(1, SHAPE))
    result = run_reduce(program, tmp_path / "out.h5", frames, "--config", config)
    no_intensity, no_sigma = (np.abs(centres(EDGES) - hole) < 1 for hole in (3, 6))
    np.testing.assert_array_equal(np.isnan(result["radial:I"][0]), no_intensity)
    np.testing.assert_array_equal(np.isnan(result["radial:I_errors"][0]), no_intensity | no_sigma)


@pytest.fixture
def reduce(program, tmp_path):
    """Reduces one frame, whose i0 is 2, with the experiment's calibration."""
    poni = Experiment(tmp_path).poni
    frames = write_frames(tmp_path / "x.h5", poisson_frames(1, SHAPE, flagged=0))
    with h5py.File(frames, "a") as file:
        file["i0"] = [2.0]

    def run(name, *flags, status=0):
        return run_reduce(program, tmp_path / f"{name}.h5", frames, "--poni", poni, *flags, status=status)

    return run


def test_a_background_and_a_filter_reach_every_pattern_and_cake(program, tmp_path):
    frames = np.full((1, *SHAPE), 10, "u2")
    frames[0, 60, 30] = 9000
    (tmp_path / "water.xy").write_text("q_nm^-1 I\n0 4\n20 4\n")
    (tmp_path / "air.xy").write_text("q_nm^-1 I\n0 1\n20 1\n")
    config = Experiment(tmp_path).config("""
        solid_angle = false
        bins = 8
        [reductions]
        sector = { azimuth_range = [90, 180] }
        strain = { cake = "4x2" }
        own = { background = "air.xy" }
        raw = { background = false, filter = false }
        texture = { profile = 4, background = false, filter = false }
    """)
    flags = ["--cake", "4x3", "--filter", "median", "--background", tmp_path / "water.xy", "--background-scale", 0.5]
    result = run_reduce(program, tmp_path / "o.h5", write_frames(tmp_path / "x.h5", frames), "--config", config, *flags)
    for name, level in {"radial": 8, "cake": 8, "sector": 8, "strain": 8, "own": 9}.items():
        intensity = result[f"{name}:I"]
        assert np.unique(intensity[np.isfinite(intensity)].round(4)).tolist() == [level], name
    assert np.nanmin(result["raw:I"]) == pytest.approx(10) and np.nanmax(result["raw:I"]) > 11


def test_our_own_exports_cancel_the_frame_that_they_came_from(reduce, tmp_path):
    formats = ["xy", "xye", "dat", "qye", "chi", "fxye", "txt"]
    flags = ["--bins", 30, "--errors", "counting", "--monitor", "i0"]
    first = reduce("first", *flags, "--export-dir", tmp_path, *(f"--export={format}" for format in formats))
    files = {format: next(tmp_path.glob(f"first_*.{format}")) for format in formats}
    # Files in the reduction's own unit and with no header are about too.
    files["bare"] = tmp_path / "bare.xy"
    np.savetxt(files["bare"], np.c_[first["radial:radial_axis"], first["radial:I"][0]], "%.9e")
    config = tmp_path / "all.toml"
    config.write_text("".join(f"reductions.{name}.background = '{path}'\n" for name, path in files.items()))
    second = reduce("second", *flags, "--config", config, "--cake", "7x2", "--background", files["xye"])
    for name in files:
        np.testing.assert_allclose(second[f"{name}:I"], np.zeros((1, 30)), atol=1e-5, err_msg=name)
    assert np.nanmedian(np.abs(second["cake:I"])) < 1


def test_a_background_that_was_normalized_in_another_way_is_refused(reduce, tmp_path):
    alike = ["--bins", 30, "--monitor", "i0", "--normalization", 5, "--polarization", 0.9]
    reduce("first", *alike, "--export", "dat", "--export-dir", tmp_path)
    background = ["--background", next(tmp_path.glob("first_*.dat"))]
    log = reduce("refused", *background, "--no-solid-angle", "--normalize-by", "exposure", status=2).log
    for difference in (
        "monitor is i0 there and not set here",
        "normalization is 5 there and 1 here",
        "normalize_by is not set there and exposure here",
        "polarization is 0.9 there and not set here",
        "solid_angle is set there and not set here",
    ):
        assert difference in log
    plain = reduce("plain", "--bins", 30, "--polarization", 0.9)["radial:I"]
    trusted = reduce("trusted", "--bins", 30, "--polarization", 0.9, *background, "--trust-background")
    assert_same(trusted["radial:I"], 0.9 * plain, 1e-5)


def test_pyfais_header_tells_its_normalization_too(reduce, tmp_path):
    options = {"polarization_factor": 0.9, "normalization_factor": 4.0, "unit": "2th_deg"}
    frame = poisson_frames(1, SHAPE, flagged=0)[0]
    pyFAI.load(str(tmp_path / "calibration.poni")).integrate1d(frame, 30, filename=str(tmp_path / "b.dat"), **options)
    flags = ["--bins", 30, "--unit", "2th_deg", "--background", tmp_path / "b.dat"]
    log = reduce("refused", *flags, status=2).log
    assert "normalization is 4 there and 1 here" in log and "polarization is 0.9 there" in log
    alike = reduce("alike", *flags, "--polarization", 0.9, "--normalization", 4)
    np.testing.assert_allclose(alike["radial:I"], np.zeros((1, 30)), atol=1e-4)
