"""Fits, phases and maps that are made on the page, and the view that every kind of product has."""

import csv
import re
import urllib.request

import numpy as np
import pyFAI
import pytest
from playwright.sync_api import expect
from pyFAI.calibrant import get_calibrant

from tests.support.browser import await_drawing, downloaded, number, pixels_of, press, reading, show
from tests.support.control import patch, refusal, state
from tests.support.live import decode_feed
from tests.support.page_answers import answer, choose_cif, drop_file, fit_peak, make_map, numbers_in, place_of
from tests.support.peaks import Rings, counted, pseudo_voigt, scipy_fit
from tests.support.powder import Powder, cubic, lines_of
from tests.support.saving import call
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.station import Station
from tests.support.streams import v2_image, v2_message, v2_series
from tests.support.two_streams import two_streams

FIT_COLOUR = "c4a2ff"


def cif(name, a, atoms="Ce 0 0 0\nO .25 .25 .25\n"):
    cell = "".join(f"_cell_length_{axis} {a}\n" for axis in "abc")
    columns = "".join(f"_atom_site_{column}\n" for column in ("label", "fract_x", "fract_y", "fract_z"))
    return f"data_{name}\n{cell}_symmetry_space_group_name_H-M 'F m -3 m'\nloop_\n{columns}{atoms}"


def scan_of(frames, positions, series=1):
    images = [
        v2_image(frame, index, series=series, user_data={"x": float(x), "y": float(y)})
        for index, (frame, (x, y)) in enumerate(zip(frames, positions, strict=True))
    ]
    start = v2_message("start", series=series, channels=["threshold_1"], number_of_images=len(frames))
    return [start, *images, v2_message("end", series=series)]


def test_a_still_frame_is_fitted_at_once_and_then_followed_and_mapped(program, page, tmp_path):
    rings = Rings(tmp_path)
    still = counted(rings.mean(40 - 3 * rings.q, (90, 3.6, 0.4, 0.3), (60, 4.3, 0.4, 0.3)))
    flags = ["--poni", rings.poni, "--bins", 120, "--range", "1:7", "--errors", "counting", "--split", "none"]
    with Service(program, *flags) as service:
        show(page, service)
        radial = service.reduce(v2_series([still]))["radial"]
        expect(page.locator("#pattern .caption")).to_contain_text("frame 0")
        fit_peak(page, 2.4, 5.6, peaks=2)
        shown = {name: np.array(numbers_in(page, "fit1", name)) for name in ("area", "centre", "width")}
        window = state(service)["reductions"]["fit1"]["fit"]
        assert window == pytest.approx([2.4, 5.6], abs=0.06)
        q, intensity = radial["radial"], radial["intensity"][0]
        peaks, sigmas, _ = scipy_fit(
            q, intensity, radial["sigma"][0], window, [(90, 3.6, 0.4, 0.3), (60, 4.3, 0.4, 0.3)]
        )
        for column, numbers in enumerate(shown.values()):
            assert (abs(numbers[:, 0] - peaks[:, column]) < 0.06 * sigmas[:, column]).all()
            assert numbers[:, 1] == pytest.approx(sigmas[:, column], rel=0.2)
        # The curve, with its baseline, lies on the pattern.
        await_drawing(page)
        curve = np.array(pixels_of(page, "pattern", FIT_COLOUR))
        pattern = np.array(pixels_of(page, "pattern", "5cc8ff", tolerance=60))
        for x in place_of(page, np.array([3.6, 4.3, 5.4]))[0]:
            drawn, measured = (one[abs(one[:, 0] - x) < 8, 1].min() for one in (curve, pattern))
            assert drawn == pytest.approx(measured, abs=4)

        page.get_by_label("Peaks in fit1").select_option("1")
        expect(answer(page, "fit1").locator("tr")).to_have_count(1)
        make_map(page, "fit1 · peak 1 centre", "x", "y")
        positions = [(x, y) for y in range(2) for x in range(3)]
        centres = [3.8 + 0.05 * x + 0.2 * y for x, y in positions]
        frames = counted(np.array([rings.mean(40 - 3 * rings.q, (90, centre, 0.4, 0.3)) for centre in centres]))
        messages = scan_of(frames, positions, series=2)
        service.send(*messages[:2])
        expect(page.locator("#scan .caption")).to_have_text("1 frame")
        scan = service.reduce(messages[2:])
        fit = scan["fit1"]
        assert fit["centre"][:, 0] == pytest.approx(centres, abs=0.005)
        expect(page.locator("#scan .caption")).to_have_text("6 frames")
        expect(page.locator(".chart", has_text="peak 1 centre").locator("b")).to_contain_text(
            f"{fit['centre'][5, 0]:.4f}"
        )
        eventually(lambda: numbers_in(page, "fit1", "centre")[0][0] == pytest.approx(fit["centre"][5, 0], abs=1e-4))
        saved = downloaded(page, tmp_path, page.locator("#scan").get_by_role("button", name="CSV"))
        _, *rows = csv.reader(saved.read_text("utf-8-sig").splitlines())
        assert np.array(rows, float).tolist() == [
            [*at, one, 1] for at, one in zip(positions, fit["centre"][:, 0], strict=True)
        ]

        box = page.locator("#scan canvas").bounding_box()
        place = box["x"] + 0.47 * box["width"], box["y"] + 0.65 * box["height"]
        assert [number(reading(page, "scan", *place)[motor]) for motor in "xy"] == [1, 0]
        page.mouse.click(*place)
        expect(page.locator("#pattern .caption")).to_contain_text("frame 1 ")
        eventually(lambda: numbers_in(page, "fit1", "centre")[0][0] == pytest.approx(fit["centre"][1, 0], abs=1e-4))

        press(page, "Remove fit1")
        expect(page.locator("#notices")).to_contain_text("it is read by map1")
        press(page, "Remove this map")
        expect(page.locator("#scan")).to_be_hidden()
        press(page, "Remove fit1")
        expect(page.locator(".answer")).to_have_count(0)
        assert list(state(service)["reductions"]) == ["radial"]

    low, high = fit["window_low"][0], fit["window_high"][0]
    within = (q >= low) & (q <= high)
    model = pseudo_voigt(q, *(fit[name][0, 0] for name in ("area", "centre", "width", "eta")))
    model += np.polynomial.polynomial.polyval((2 * q - low - high) / (high - low), fit["baseline"][0])
    pulls = ((model - scan["radial"]["intensity"][0]) / scan["radial"]["sigma"][0])[within]
    assert (pulls**2).sum() / (within.sum() - 6) == pytest.approx(fit["chi2"][0], rel=1e-4)


def test_a_cif_file_gives_lines_and_a_lattice_that_outlast_a_restart(program, page, tmp_path):
    powder = Powder(tmp_path)
    frame = counted(powder.mean(100, (lines_of(cubic(5.38), "F"), 400)))
    flags = ["--poni", powder.poni, "--bins", 450, "--state-folder", tmp_path / "state"]
    (tmp_path / "Ce O₂.cif").write_text(cif("ceria", 5.411651))
    with Service(program, *flags) as service:
        show(page, service)
        service.reduce(v2_series([frame]))
        expect(page.locator("#pattern .caption")).to_contain_text("frame 0")
        drop_file(page, "<b>notes.cif", "data_notes\n_journal_year 2001\n")
        expect(page.locator("#notices")).to_contain_text(re.compile("<b>notes.cif is not used: [^/]*no _cell_length_a"))
        choose_cif(page, tmp_path / "Ce O₂.cif")
        [(a, sigma)] = numbers_in(page, "Ce_O2", "a")
        assert abs(a - 5.38) < 4 * sigma < 1e-3
        # The lines are at the refined cell, which is up to four pixels from the file's.
        await_drawing(page)
        sticks = np.array(pixels_of(page, "pattern", "f78fd0"))
        sticks = np.unique(sticks[sticks[:, 1] == sticks[:, 1].max(), 0])
        expected = place_of(page, 20 * np.pi * np.sqrt([3, 4, 8, 11, 12, 16, 19, 20]) / 5.38)[0]
        assert sticks[:8] == pytest.approx(expected, abs=2)

        [_, ceria] = sorted(call(service, "GET", "/api/live/reductions")["reductions"], key=lambda one: "lines" in one)
        lines = ceria["lines"][:9]
        assert [20 * np.pi / line["q"] for line in lines] == pytest.approx(get_calibrant("CeO2").dspacing[:9], rel=1e-6)
        assert ["".join(map(str, line["hkl"])) for line in lines] == [
            "111",
            "200",
            "220",
            "311",
            "222",
            "400",
            "331",
            "420",
            "422",
        ]

        drop_file(
            page,
            "refined.cif",
            "data_global\n_journal_year 2001\n" + cif("gold", 4.08, "Au 0 0 0\n") + cif("again", 5.4),
        )
        expect(answer(page, "gold")).to_contain_text("No cell: its lines are not there")
        assert numbers_in(page, "again", "a")[0][0] == pytest.approx(a, abs=sigma)
        for query, cause in [
            ("", "add reduction=NAME"),
            ("?reduction=../x", "cannot be a name"),
            ("?reduction=x&input=y", "'y'"),
        ]:
            assert cause in refusal(service, "PUT", f"/api/uploads/lattice{query}", cif("x", 5.4).encode())["error"]
        assert len(list((tmp_path / "state/uploads").iterdir())) == 3
        assert service.request("GET", "/api/live/fit?name=radial&frame=0")[0] == 404
        cell = service.reduce(v2_series([frame], series=2))["Ce_O2"]
        assert cell["a"][0] == pytest.approx(a, abs=sigma)
        expect(page.locator(".chart", has_text="Ce_O2 · a").locator("b")).to_have_text(f"{cell['a'][0]:.4f} Å")
    with Service(program, *flags) as service:
        assert service.reduce(v2_series([frame]))["Ce_O2"]["a"] == cell["a"]


@pytest.mark.parametrize("change", [{"wavelength": 5.1e-11}, {"bins": 90}])
def test_an_old_pattern_is_not_fitted_with_the_tables_of_other_settings(program, tmp_path, change):
    powder = Powder(tmp_path)
    frame = counted(powder.mean(100, (lines_of(cubic(5.38), "F"), 400)))
    with Service(program, "--poni", powder.poni, "--bins", 450, "--unit", "2th_deg") as service:
        path = f"/api/live/fit?name=cell&frame=0&run={service.reduce(v2_series([frame])).start['run']}"
        patch(service, reductions={"cell": {"space_group": "Fm-3m", "cell": 5.41}})
        address = f"http://127.0.0.1:{service.http_port}{path}"
        eventually(lambda: state(service)["revision"] == call(service, "GET", "/api/status")["config"])
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as response:
            assert decode_feed(response.read())["a"][0] == pytest.approx(5.38, abs=1e-3)
        patch(service, **change)
        service.reduce(v2_series([frame], series=2))
        status, text = service.request("GET", path)
        assert status == 404 and "another wavelength or other settings" in text


# For each kind: its table, the panel that shows it, and an array that is among its numbers. A peak, a fit or a
# lattice of the pattern that is shown would be under that instead.
KINDS = {
    "pattern": ({"bins": 80, "sum_frames": 2}, "pattern"),
    "sum_by": ({"sum_by": "y"}, "pattern"),
    "cake": ({"cake": "80x8"}, "cake"),
    "profile": ({"profile": 24}, "pattern"),
    "map": ({"map": "20x20"}, "cake"),
    "over": ({"input": "statistics.total", "over": ["x", "y"]}, "scan"),
    "peak": ({"input": "of_sum_by", "peak": [3, 5]}, "results", "centre"),
    "regions": ({"regions": {"ring": {"ring": [3, 5]}}}, "results", "sum"),
    "statistics": ({"kind": "statistics"}, "results", "total"),
    "fit": ({"input": "of_cake", "fit": [2.8, 5.2]}, "results", "centre"),
    "strain": ({"strain": "of_fit"}, "results", "e11"),
    "lattice": ({"input": "of_pattern", "space_group": "Pm-3m", "cell": 30}, "results", "volume"),
    "guinier": ({"guinier": True}, "results", "rg"),
    "spots": ({"spots": True}, "results", "count"),
}


def test_every_kind_of_product_is_shown(program, page, tmp_path):
    rings = Rings(tmp_path)
    frames = counted(rings.mean(20, (90, 4, 0.5, 0.3)), 4)
    frames[:, 20:22, 30:32] += 5000
    with Service(program, "--poni", rings.poni, "--bins", 80) as service:
        schemas = call(service, "GET", "/api/openapi.json")["components"]["schemas"]
        assert set(KINDS) == set(schemas["Reduction"]["properties"]["kind"]["enum"]) - {None}
        tables = {f"of_{kind}": table for kind, (table, *_) in KINDS.items()}
        tables["of_over"] = tables["of_over"] | {"input": "of_statistics.total"}
        made = patch(service, reductions=tables)["reductions"]
        assert all(made[f"of_{kind}"]["kind"] == kind for kind in KINDS)
        show(page, service)
        series = service.reduce(scan_of(frames, [(0, 0), (1, 0), (0, 1), (1, 1)]))
        for kind, (_, panel, *array) in KINDS.items():
            section = page.locator(f"#{panel}")
            if panel != "scan":
                section.locator("[name=reduction]").select_option(f"of_{kind}")
            expect(section.locator(".caption")).to_contain_text("frame")
            if array and kind != "fit":
                expect(section.locator(".numbers")).to_contain_text(array[0])
            else:
                expect(
                    section.get_by_role("button", name="CSV", include_hidden=True).locator("..")
                ).not_to_have_attribute("hidden", "")
            if kind == "fit":
                saved = downloaded(page, tmp_path, section.get_by_role("button", name="CSV"))
                titles, *rows = csv.reader(saved.read_text("utf-8-sig").splitlines())
                assert titles == ["azimuth (°)", "peak", "centre (nm⁻¹)", "centre_sigma (nm⁻¹)"]
                np.testing.assert_equal([float(row[2] or "nan") for row in rows], series["of_fit"]["centre"][-1, :, 0])
        spot = page.locator("#results tr").nth(1).locator("td").all_inner_texts()
        assert [float(cell) for cell in spot[:3]] == pytest.approx([1, 20.5, 30.5], abs=0.01)


def test_each_detector_and_their_merge_have_fits_of_their_own(program, page, tmp_path):
    station = Station(tmp_path)
    frames = {}
    for name, own in station.frames.items():
        q = pyFAI.load(str(tmp_path / f"{name}.poni")).center_array(own.shape[1:], unit="q_nm^-1")
        frames[name] = counted(40 + pseudo_voigt(q, 900, 7, 1.5, 0.2), 1)
    with two_streams(program, station, "--detector-wait", 600) as service:
        service.send_b(*v2_series(frames["b"]))
        service.reduce(v2_series(frames["a"]))
        show(page, service)
        for name, detector in [("fit1", ""), ("fit2", "b")]:
            if detector:
                page.locator("#shown").select_option(detector)
                page.wait_for_url("**/?detector=b")
            expect(page.locator("#pattern .caption")).to_contain_text("frame 0")
            fit_peak(page, 3.5, 10.5)
            assert numbers_in(page, name, "centre")[0][0] == pytest.approx(7, abs=0.1)
            expect(page.locator(".answer")).to_have_count(1)
        make_map(page, "Total counts", "x")
        service.send_b(*scan_of(frames["b"], [(1, 0)], series=2))
        series = service.reduce(scan_of(frames["a"], [(1, 0)], series=2))
        assert series.names() == {"both", "radial_a", "radial_b", "statistics_b", "fit1", "fit2", "map1"}
        expect(page.locator("#scan .caption")).to_have_text("1 frame")
        press(page, "Remove fit2")
        expect(page.locator(".answer")).to_have_count(0)
