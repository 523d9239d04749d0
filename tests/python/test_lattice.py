"""Unit cells, against the truth of simulated rings and a real calibrant's certificate."""

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
import ringstream

from tests.python.lattices import ABSENT, CERIA, reduced
from tests.support.peaks import counted, pulls, scipy_fit
from tests.support.powder import NUMBERS, SYSTEMS, Powder, cubic, lines_of, lines_of_system

IRON = {"space_group": "Im-3m", "cell": 2.8665}


@pytest.fixture(scope="module")
def powder(tmp_path_factory):
    return Powder(tmp_path_factory.mktemp("powder"), (8, 500))


def assert_is_cell(found, truth):
    for number, value in zip(NUMBERS, truth, strict=True):
        assert (np.abs(found[number] - value) <= 4 * found[f"{number}_sigma"]).all(), number
        assert (found[f"{number}_sigma"] < 3e-4 * value).all(), number


@pytest.mark.parametrize("name", SYSTEMS)
def test_every_system_is_found_from_a_start_that_is_off(powder, name):
    symbol, start, truth = SYSTEMS[name]
    frames = counted(powder.mean(50, (lines_of_system(name), 1000)), 1)
    found = reduced(powder.poni, frames, {"cell": {"space_group": symbol, "cell": start}})["cell"]
    assert_is_cell(found, truth)
    x, y, z = np.cos(np.radians(truth[3:]))
    volume = np.prod(truth[:3]) * np.sqrt(1 - x * x - y * y - z * z + 2 * x * y * z)
    assert abs(pulls(found, "volume", volume)[0]) < 4


@pytest.mark.parametrize("level", [0.05, 20])
def test_sigmas_hold_the_truth_with_split_pixels(powder, level):
    count = 200
    frames = counted(powder.mean(level, (lines_of(cubic(5.3), "F"), 60 * level), eta=0), count)
    found = reduced(powder.poni, frames, {"cell": CERIA})["cell"]
    centres, areas = lines_of(cubic(5.3), "F")
    for pull in (pulls(found, "a", 5.3), pulls(found, "scale", np.nanmean(found["scale"]))):
        assert len(pull) >= 0.97 * count
        assert np.mean(np.abs(pull) < 1) == pytest.approx(0.683, abs=3 * np.sqrt(0.683 * 0.317 / count))
    assert np.nanmean(found["scale"]) == pytest.approx(60 * level * areas[centres < powder.q.max()].sum(), rel=0.05)


def test_sigmas_hold_the_truth_beside_a_stronger_phase(powder):
    symbol, start, truth = SYSTEMS["hexagonal"]
    own, (centres, areas) = lines_of_system("hexagonal"), lines_of(cubic(4.2), "F")
    alone = powder.mean(20, (own, 400))
    stretches = np.linspace(0.85, 1.15, 100)
    means = [alone + powder.mean(0, ((centres * stretch, areas), 800), width=0.3, eta=0.4) for stretch in stretches]
    found = reduced(powder.poni, counted(np.array(means)), {"cell": {"space_group": symbol, "cell": start}})["cell"]
    pull = np.abs(np.concatenate([pulls(found, "a", truth[0]), pulls(found, "c", truth[2])]))
    assert len(pull) >= 0.97 * 200
    assert np.mean(pull < 1) == pytest.approx(0.683, abs=3 * np.sqrt(0.683 * 0.317 / 200))
    assert pull.max() < 5


def test_bins_that_are_far_finer_than_pixels_give_the_cell(powder):
    frames = counted(powder.mean(50, (lines_of(cubic(5.3), "F"), 1000), width=0.5), 10)
    assert_is_cell(reduced(powder.poni, frames, {"cell": CERIA}, bins=2000)["cell"], cubic(5.3))


def test_a_tetragonal_cell_that_has_become_cubic_is_not_split(powder):
    symbol, start, _ = SYSTEMS["nearly_cubic"]
    frames = counted(powder.mean(20, (lines_of(cubic(4.01)), 400)), 8)
    found = reduced(powder.poni, frames, {"cell": {"space_group": symbol, "cell": start}})["cell"]
    pull = np.concatenate([pulls(found, number, 4.01) for number in "ac"])
    assert len(pull) >= 12
    assert np.abs(pull).max() < 4


def test_bright_axes_that_differ_by_a_percent_are_not_swapped(powder):
    symbol, start, truth = SYSTEMS["nearly_cubic"]
    means = [powder.mean(3000, (lines_of_system("nearly_cubic", seed), 6e4), width=0.45) for seed in range(6)]
    frames = counted(np.repeat(means, 5, axis=0))
    found = reduced(powder.poni, frames, {"cell": {"space_group": symbol, "cell": start}})["cell"]
    assert_is_cell(found, truth)


def test_sigmas_hold_the_truth_where_fine_bins_make_steps(tmp_path):
    strip = Powder(tmp_path, (40, 500))
    cells = np.linspace(5.25, 5.35, 10)
    means = [strip.mean(60, (lines_of(cubic(a), "F"), 1200), width=0.3) for a in cells]
    frames = counted(np.repeat(means, 16, axis=0))
    found = reduced(strip.poni, frames, {"cell": CERIA}, bins=1500)["cell"]
    pull = np.abs(pulls(found, "a", np.repeat(cells, 16)))
    assert len(pull) == len(frames)
    assert np.mean(pull < 1) == pytest.approx(0.683, abs=3 * np.sqrt(0.683 * 0.317 / len(frames)))
    assert np.median(found["chi2"]) < 1.2


def test_bright_lines_are_not_moved_by_the_splitting_of_pixels(tmp_path):
    # Whole rings, whose pixels grow in number outwards. Without noise, all that is left is bias.
    whole = Powder(tmp_path, (200, 200), Poni1=7.4e-3, Poni2=7.6e-3, Distance=0.022)
    frame = whole.mean(1e4, (lines_of(cubic(5.3), "F"), 1e6), width=1, eta=0).round().astype("u4")
    found = reduced(whole.poni, frame[None], {"cell": CERIA | {"range": [12, 41]}}, bins=250)["cell"]
    assert found["a"][0] == pytest.approx(5.3, rel=3e-6)


@pytest.mark.parametrize("apart", [0.05, 0.15, 0.3, 0.6])
def test_a_peak_of_another_phase_does_not_pull(powder, apart):
    own = lines_of(cubic(5.3), "F")
    frames = counted(powder.mean(50, (own, 1000), (([own[0][2] + apart, 27, 44], [1, 2, 1]), 500)), 3)
    assert_is_cell(reduced(powder.poni, frames, {"cell": CERIA})["cell"], cubic(5.3))


def test_an_absent_phase_is_nan_even_if_another_has_all_its_lines(powder):
    # Fluorite's 220, 400 and 422 are the lines of iron with half its cell.
    frames = counted(np.array([powder.mean(50, (lines_of(cubic(5.65), "F"), 1000)), powder.mean(50), 0 * powder.q]))
    found = reduced(powder.poni, frames, {"iron": IRON})["iron"]
    assert found["failure"].tolist() == [ABSENT, ABSENT, ABSENT]
    assert not found["converged"].any()
    assert np.isnan([found[name] for name in (*NUMBERS, "volume", "scale", "a_sigma")]).all()


def test_a_body_centred_cube_is_no_face_centred_one(powder):
    frames = counted(powder.mean(50, (lines_of(cubic(5.41 / np.sqrt(2)), "I"), 1000)), 1)
    assert reduced(powder.poni, frames, {"cell": CERIA})["cell"]["failure"][0] == ABSENT


def test_a_phase_is_followed_as_it_comes_and_goes(powder):
    ceria, iron = lines_of(cubic(5.41), "F"), lines_of(cubic(2.88), "I")
    amounts = np.array([0, 0, 100, 400, 200, 0, 0])
    frames = counted(np.array([powder.mean(50, (ceria, 1000), (iron, amount)) for amount in amounts]))
    found = reduced(powder.poni, frames, {"iron": IRON})["iron"]
    assert found["failure"].tolist() == [0 if amount else ABSENT for amount in amounts]
    assert (np.abs(pulls(found, "a", 2.88)) < 4).all()
    np.testing.assert_allclose(found["scale"][2:5], amounts[2:5] * iron[1][iron[0] < 57].sum(), rtol=0.1)


def test_a_phase_whose_lines_are_some_of_anothers_is_absent(powder):
    # 200, 220 and 222 of a face-centred cube are iron's three lines, and nearer to its start than the iron beside it.
    other = lines_of(cubic(2.8665 * np.sqrt(2)), "F")
    means = [powder.mean(50, (other, 1000), (lines_of(cubic(2.95), "I"), amount)) for amount in (0, 500)]
    found = reduced(powder.poni, counted(np.array(means)), {"iron": IRON})["iron"]
    assert found["failure"].tolist() == [ABSENT, 0]
    assert abs(pulls(found, "a", 2.95)[0]) < 4
    # These two share all of the hexagonal cell's lines h0l.
    frames = counted(powder.mean(50, (lines_of((4.68, 4.68, 3.05, 90, 90, 90)), 3000), width=0.2), 1)
    titanium = {"space_group": "P63/mmc", "cell": [2.95, 4.68]}
    assert reduced(powder.poni, frames, {"cell": titanium})["cell"]["failure"][0] == ABSENT


def test_any_unit_range_sum_and_errors_give_the_cell(powder):
    units = ("2th_deg", "q_A^-1", "d_A", "r_mm", "d*2_A^-2")
    inputs = {f"in{index}": {"unit": unit} for index, unit in enumerate(units)}
    inputs["in2"]["range"] = [1.2, 3.3]
    inputs |= {"sum": {"sum_frames": 2}, "bare": {"errors": "none"}, "pyfai": {"errors": "poisson"}}
    tables = {f"of_{name}": CERIA | {"input": name} for name in inputs}
    tables["part"] = CERIA | {"range": [2.5, 4.3, "q_A^-1"]}
    frames = counted(powder.mean(20, (lines_of(cubic(5.3), "F"), 300)), 2)
    found = reduced(powder.poni, frames, inputs | tables)
    for name in tables:
        assert_is_cell(found[name], cubic(5.3))
    assert found["part"]["lines"].tolist() == [3, 3]


def test_threads_and_batches_change_no_bit(powder):
    frames = counted(np.array([powder.mean(5, (lines_of(cubic(a), "F"), 80)) for a in (5.3, 5.9, 5.5)] * 3))
    together = reduced(powder.poni, frames, {"cell": CERIA}, threads=3)["cell"]
    alone = reduced(powder.poni, frames[-1:], {"cell": CERIA})["cell"]
    for name in ("a", "a_sigma", "scale", "chi2"):
        assert together[name][-1] == alone[name][0]


def cif(lengths, angles, rest, name="phase"):
    tags = [f"length_{one}" for one in "abc"] + [f"angle_{one}" for one in NUMBERS[3:]]
    values = [*lengths.split(), *angles.split()]
    return f"data_{name}\n" + "".join(f"_cell_{tag} {value}\n" for tag, value in zip(tags, values, strict=True)) + rest


ATOMS = "loop_\n_atom_site_label\n_atom_site_fract_x\n_atom_site_fract_y\n_atom_site_fract_z\n"
CUBE = "4.08(2) 4.08(2) 4.08(2)", "90. 90. 90."
TURNS = ["{0},{1},{2}", "{1},{2},{0}", "{2},{0},{1}"]
SIGNS = [("+", "+", "+"), ("-", "-", "+"), ("-", "+", "-"), ("+", "-", "-")]
SHIFTS = [("", "", ""), ("", "+1/2", "+1/2"), ("+0.5", "", "+0.500"), ("+1/2", "+1/2", "")]
OPERATIONS = "".join(
    "'" + turn.format(*[sign + axis + shift for sign, axis, shift in zip(signs, "xyZ", shifts, strict=True)]) + "'\n"
    for turn in TURNS
    for signs in SIGNS
    for shifts in SHIFTS
)
GOLD_FILES = {
    "symbol": cif(*CUBE, f"_publ_author_name 'Müller'\n_symmetry_space_group_name_H-M 'F m -3 m S'\n{ATOMS}Au1 0 0 0"),
    "number": "#(C) by nobody\r\n" + cif(*CUBE, "_space_group_IT_number 225\n_space_group_IT_number 225\n"),
    "unquoted": cif(*CUBE, "_chemical_name_common fine gold\n_symmetry_space_group_name_H-M  F m -3 m # 225\n"),
    "without_bar": cif(*CUBE, "_symmetry_space_group_name_H-M 'F m 3 m'\n"),
    "hall": cif(*CUBE, "_symmetry_space_group_name_Hall '-F 4 2 3'\n"),
    "operations": cif(*CUBE, f"_space_group_name_H-M_alt ?\nloop_\n_symmetry_equiv_pos_as_xyz\n{OPERATIONS}"),
    "blocks": "data_global\n_journal_year 2001\n" + cif(*CUBE, "_space_group_name_H-M_alt 'Fm-3m'\n"),
    "in_p1": cif(
        *CUBE, f"_symmetry_space_group_name_H-M 'P 1'\n{ATOMS}Au0 0 0 0\nAu1 0 .5 .5\nAu2 .5 0 .5\nAu3 .5 .5 0\n"
    ),
}
PRIMITIVE = cif("2.885 2.885 2.885", "60 60 60", f"loop_\n_symmetry_equiv_pos_as_xyz\n'x, y, z'\n{ATOMS}Au 0 0 0\n")


def test_atoms_tell_silicon_from_ceria(powder, tmp_path):
    # Their cells are 0.4 % apart, and silicon only lacks 200, 222 and 420.
    group = "_space_group_name_H-M_alt '{}'\n" + ATOMS
    files = {
        "ceria": cif("5.4117 " * 3, "90 " * 3, group.format("F m -3 m") + "Ce 0 0 0\nO .25 .25 .25\n"),
        "silicon": cif("5.431 " * 3, "90 " * 3, group.format("F -4 3 m") + "Si1 0 0 0\nSi2 .25 .25 .25\n"),
    }
    for name, text in files.items():
        (tmp_path / f"{name}.cif").write_text(text)
    centres, areas = lines_of(cubic(5.42), "F")
    diamond = ~np.isin(np.round((centres / centres[0]) ** 2 * 3), [4, 12, 20])
    frames = counted(np.array([powder.mean(50, ((centres, areas * kept), 1000)) for kept in (1, diamond)]))
    found = reduced(powder.poni, frames, {name: {"lattice": str(tmp_path / f"{name}.cif")} for name in files})
    assert found["ceria"]["failure"].tolist() == [0, ABSENT]
    assert found["silicon"]["failure"].tolist() == [ABSENT, 0]


def test_cif_files_as_people_save_them(powder, tmp_path):
    two = cif("3 3 3", "90 90 90", "_space_group_IT_number 229\n", "iron") + GOLD_FILES["hall"]
    for name, text in (GOLD_FILES | {"two": two, "primitive": PRIMITIVE}).items():
        (tmp_path / f"{name}.cif").write_text(text, encoding="latin-1")
    tables = {name: {"lattice": str(tmp_path / f"{name}.cif")} for name in (*GOLD_FILES, "primitive")}
    tables["named"] = {"lattice": f"{tmp_path}/two.cif::phase"}
    tables["old_symbol"] = {"space_group": "Fm3m", "cell": 4.08}
    tables["other_start"] = {"lattice": f"{tmp_path}/two.cif::phase", "cell": 4.01, "max_strain": 0.005}
    frames = counted(powder.mean(20, (lines_of(cubic(4.0), "F"), 300)), 1)
    found = reduced(powder.poni, frames, tables)
    for name in tables:
        assert_is_cell(found[name], (*[4 / np.sqrt(2)] * 3, 60, 60, 60) if name == "primitive" else cubic(4.0))
        assert found[name]["a"] == found[name]["c"]
    with pytest.raises(ringstream.InputError, match="holds the phases iron, phase; name one"):
        reduced(powder.poni, frames, {"cell": {"lattice": str(tmp_path / "two.cif")}})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"space_group": "Fm-3m"}, "cell.*lengths in angstroms"),
        ({"cell": 4}, "a CIF file, or else space_group and cell"),
        ({"space_group": "Xyz", "cell": 4}, "no space group 'Xyz'"),
        ({"space_group": 194, "cell": 4}, r"expected \[a, c\]"),
        ({"space_group": 225, "cell": [4, 4, 5, 90, 90, 90]}, "does not have the symmetry"),
        ({"space_group": 225, "cell": 0.54}, "is no cell"),
        ({"space_group": 1, "cell": [4, 4, 4, 10, 10, 100]}, "is no cell"),
        (CERIA | {"range": [10, 22]}, "1 of the phase's lines"),
        (CERIA | {"input": "cake"}, "not a pattern"),
        ({"lattice": __file__}, "cannot be read as a CIF file"),
    ],
)
def test_bad_settings_are_refused(powder, table, message):
    with pytest.raises(ringstream.InputError, match=message):
        reduced(powder.poni, counted(powder.mean(1), 1), {"cell": table}, cake=(50, 4))


def test_real_ceria_has_its_certified_cell(shared_data):
    folder = shared_data / "frames/ceo2_pilatus1m_dioptas"
    with h5py.File(folder / "frame.h5") as file:
        frames = file["entry/data/data"][()]
    tables = {"ceria": CERIA | {"cell": 5.3}, "iron": IRON, "lab6": {"space_group": "Pm-3m", "cell": 4.1568}}
    options = {"mask": folder / "mask.mask", "flip": "ud", "bins": 2000}
    found = reduced(folder / "calib.poni", frames.reshape(1, *frames.shape[-2:]), tables, **options)
    # The owners' calibration puts the single rings from 0.2 to 3e-4 off, so no cell can be nearer than their mean.
    curve = found["radial"]["radial"], found["radial"]["intensity"][0], found["radial"]["sigma"][0]
    roots = np.sqrt([3, 4, 8, 11, 12, 16, 19, 20, 24, 27, 32, 35, 36, 40])
    places = 20 * np.pi * roots / 5.411651
    centres = [scipy_fit(*curve, (q - 0.5, q + 0.5), [(100, q, 0.15, 0.5)])[0][0, 1] for q in places]
    fitted = 20 * np.pi * (roots @ roots) / (roots @ centres)
    assert found["ceria"]["a"][0] == pytest.approx(fitted, abs=found["ceria"]["a_sigma"][0])
    assert found["ceria"]["a_sigma"][0] < 2.5e-5 * fitted
    assert found["ceria"]["a"][0] == pytest.approx(5.411651, rel=1e-4)
    assert found["iron"]["failure"][0] == found["lab6"]["failure"][0] == ABSENT
