"""The manual's start and tasks, followed to the letter. What they promise is held against the truth of each scene."""

import csv
import re

import h5py
import numpy as np
import pytest

from tests.support.manual import ROOT, Reader, is_printed

FIRST_RING = 20 * np.pi * np.sqrt(3) / 5.411651
KELVIN = np.linspace(300, 1100, 101)
EXPANSION = 1 + 1.2e-5 * (KELVIN - 300)


@pytest.fixture
def follow(program, tmp_path, package_environment, monkeypatch):
    """Follows a page, and goes to the folder in which that was done."""

    def follow(page, device="cpu"):
        with Reader(program, tmp_path, package_environment, device) as reader:
            reader.follow(page)
        monkeypatch.chdir(tmp_path)
        return reader

    return follow


def results_of(path):
    """Each array of each reduction, but for the times, which a live series has of its own."""
    with h5py.File(path) as file:
        entry = file["entry"]
        groups = {name: entry[name]["data"] for name in entry if f"{name}/data/frame" in entry}
        return {
            f"{name}:{key}": array[()]
            for name, data in groups.items()
            for key, array in data.items()
            if key not in {"time", "timestamp", "exposure"}
        }


def same_results(live_path, offline_path="out.h5", but=None):
    live, offline = results_of(live_path), results_of(offline_path)
    for name, array in offline.items():
        if but and but in name:
            np.testing.assert_allclose(live[name], array, atol=0.1, err_msg=name)
        else:
            np.testing.assert_array_equal(live[name], array, err_msg=name)
    return offline


def table_of(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def column(table, title_start):
    title = next(title for title in table[0] if title.startswith(title_start))
    return np.array([float(line[title] or "nan") for line in table])


def assert_heated_ceria(path, frames):
    """The first ring is where the scene has it, in the first frame and in the last."""
    got = results_of(path)
    q, intensity = got["radial:radial_axis"], got["radial:I"]
    assert got["radial:status"].tolist() == [0] * frames
    ring = abs(q - 20) < 0.6
    weights = intensity[[0, -1]][:, ring] - np.nanmin(intensity[[0, -1]][:, ring], axis=1, keepdims=True)
    np.testing.assert_allclose(weights @ q[ring] / weights.sum(axis=1), FIRST_RING / EXPANSION[[0, -1]], atol=0.01)


def test_every_page_is_followed():
    pages = {"start.md", *(f"tasks/{page.name}" for page in ROOT.glob("docs/tasks/*.md"))}
    followed = set(re.findall(r'follow\("(.*?)"', (ROOT / __file__).read_text()))
    assert pages - followed == {"tasks/trouble.md"}


def test_a_promise_can_be_broken():
    assert is_printed("at 20.11 … in 3 frames", "info: at  20.12 nm, in 3 frames")
    assert not is_printed("at 20.11 … in 3 frames", "info: at 20.13 nm, in 3 frames")
    assert not is_printed("3 frames", "13 frames")


def test_install(follow):
    assert "HDF5" in follow("tasks/install.md").output()


def test_start(follow):
    follow("start.md")
    table = table_of("results/series_000001_text/series_000001_frames.csv")
    np.testing.assert_allclose(column(table, "temperature"), KELVIN)
    np.testing.assert_allclose(column(table, "ceria.centre."), FIRST_RING / EXPANSION, atol=0.003)
    assert (FIRST_RING / EXPANSION[[0, -1]]).round(2).tolist() == [20.11, 19.92]


def test_powder(follow, device, tmp_path):
    follow("tasks/powder.md", device)
    # The oven writes a new log for the live series, with other times.
    got = same_results("live/series_000001.h5", but="value_temperature")

    assert got["steps:frame_count"].sum() == 101
    assert np.all(np.abs(got["steps:value_temperature"] - got["steps:level"]) < 30)
    assert np.all(got["steps:max_value_temperature"] - got["steps:min_value_temperature"] < 100)
    for table in map(table_of, ("out_text/out_frames.csv", "live/series_000001_text/series_000001_frames.csv")):
        np.testing.assert_allclose(column(table, "temperature (K)"), KELVIN, atol=0.01)
        np.testing.assert_allclose(column(table, "ceria_111.centre."), FIRST_RING / EXPANSION, atol=0.003)
        np.testing.assert_allclose(column(table, "ceria.a "), 5.411651 * EXPANSION, atol=3e-4)
        iron = column(table, "iron.scale")
        assert np.isnan(iron[KELVIN <= 700]).all()
        amount = np.minimum((KELVIN - 700) / 200, 1)
        np.testing.assert_allclose((iron / iron[-1])[KELVIN > 720], amount[KELVIN > 720], atol=0.03)
    names = sorted(path.name for path in tmp_path.glob("refine/*.xye"))
    np.testing.assert_allclose([float(name.split("_")[-1][:-5]) for name in names], got["steps:level"], atol=30)


def test_saxs(follow, device, tmp_path):
    follow("tasks/saxs.md", device)
    got = same_results("live/protein.h5")

    assert np.flatnonzero(got["summed_selection:kept"][20:] == 0).tolist() == [4, 7, 13]
    x = got["summed:radial_axis"] * 2.5 * np.sqrt(5 / 3)
    spheres = 0.1 * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2
    curve, sigma = got["summed:I"][1], got["summed:I_errors"][1]
    # The scale from water is uncertain too, and a pixel counts the intensity at its centre.
    assert np.all(np.abs(curve - spheres) < 4 * sigma + 0.01 * spheres)
    assert 0.7 < np.std(((curve - spheres) / sigma)[spheres < 1e-3]) < 1.3
    assert (got["size:rg"][1].round(2), got["size:i0"][1].round(3)) == (2.55, 0.1)
    # Guinier's law gives that for spheres of 2.5 nm.
    assert abs(got["size:rg"][1] - 2.54) < 3 * got["size:rg_sigma"][1]
    assert got["summed:value_temperature"][1] > 270
    # The buffer has nothing to subtract and so no curve, and the sample's curve has its own name.
    assert [path.name for path in tmp_path.glob("out_text/*.h5")] == ["out_2_summed_000000_spheres_sample_293.1K.h5"]
    assert [path.name for path in tmp_path.glob("live/protein_text/*.h5")] == ["protein_2_summed_000000_293.1K.h5"]
    np.testing.assert_array_equal(column(table_of("live/protein_text/protein_size.csv"), "rg "), got["size:rg"])

    with h5py.File("again.h5") as file:
        assert [count for entry in file.values() for count in entry["summed/data/frame_count"]] == [17, 15]
    assert [line["sample"] for line in table_of("again_text/again_summed.csv")] == ["buffer", "spheres"]
    assert [path.name for path in tmp_path.glob("again_text/*summed_0*")] == [
        "again_2_summed_000002_spheres_sample_293.1K.dat"
    ]


def test_mapping(follow, device):
    follow("tasks/mapping.md", device)
    got = same_results("live/series_000001.h5")

    table = table_of("out_text/out_frames.csv")
    brightest = column(table, "crystal.area").argmax()
    assert (column(table, "x (mm)")[brightest], column(table, "y (mm)")[brightest]) == pytest.approx((1.0, 0.4))
    mean = got["crystal_map:mean"]
    assert np.unravel_index(mean.argmax(), (12, 16)) == (4, 10)
    assert np.argwhere(mean > mean.max() / 5).tolist() == [[y, x] for y in (3, 4, 5) for x in (9, 10, 11)]
    for stem in ("out_text/out", "live/series_000001_text/series_000001"):
        cells = table_of(f"{stem}_crystal_map_by_y_x.csv")
        np.testing.assert_array_equal(column(cells, "mean").reshape(12, 16), mean)
        brightest = column(cells, "mean").argmax()
        assert (column(cells, "x (mm)")[brightest], column(cells, "y (mm)")[brightest]) == pytest.approx((1.0, 0.4))


def test_grazing_incidence(follow, device, tmp_path):
    follow("tasks/grazing-incidence.md", device)
    [text] = tmp_path.glob("out_text/*.txt")
    qoop, qip, intensity = np.loadtxt(text, unpack=True)[:3]
    for true_qip in (-10 * np.sqrt(2), -10, 10, 10 * np.sqrt(2)):
        for true_qoop in (7.5, 15, 22.5, 30):
            near = np.hypot(qip - true_qip, qoop - true_qoop) < 0.6
            weights = intensity[near] - intensity[near].min()
            found = [np.average(axis[near], weights=weights) for axis in (qip, qoop)]
            assert found == pytest.approx([true_qip, true_qoop], abs=0.02)
    assert np.isnan(intensity[(abs(qip) < 3) & (qoop > 25)]).all()

    got = results_of(tmp_path / "out.h5")
    azimuth, profile = got["texture:azimuthal_axis"], np.nan_to_num(got["texture:I"][0])
    assert sorted(azimuth[np.argsort(profile)[-2:]]) == pytest.approx([-143, -37], abs=0.5)


def test_pyfai(follow):
    follow("tasks/pyfai.md")


def test_eiger(follow):
    follow("tasks/eiger.md")
    assert_heated_ceria("results/series_000001.h5", 20)


def test_folder(follow):
    follow("tasks/folder.md")
    assert_heated_ceria("results/simulated_001.h5", 20)
    assert results_of("results/simulated_001.h5")["radial:value_temperature"][-1] == pytest.approx(1100)


def test_epics(follow):
    follow("tasks/epics.md")
    assert_heated_ceria("results/series_000001.h5", 20)


def test_other_streams(follow, tmp_path):
    follow("tasks/other-streams.md")
    first, second = tmp_path.glob("results/*.h5")
    assert_heated_ceria(first, 20)
    np.testing.assert_array_equal(results_of(first)["radial:I"], results_of(second)["radial:I"])


def test_files(follow, tmp_path):
    follow("tasks/files.md")
    assert_heated_ceria("out.h5", 20)
    assert len(list(tmp_path.glob("out_text/*.xye"))) == 20
    got = results_of("out.h5")
    ring = abs(got["cake:radial_axis"] - 20) < 1
    assert np.ptp(np.nan_to_num(got["cake:I"][0][:, ring]).argmax(axis=1)) <= 1


def test_beamline(follow):
    follow("tasks/beamline.md")
    assert np.flatnonzero(results_of("results/series_000001.h5")["radial:status"]).tolist() == [9, 19, 29, 39]


def test_cluster(follow):
    follow("tasks/cluster.md")
    for name, frames in (("short", 5), ("medium", 10), ("long", 20)):
        assert_heated_ceria(f"reduced/{name}.nxs", frames)


def test_bluesky(follow, tmp_path):
    follow("tasks/bluesky.md")
    assert len(list(tmp_path.glob("scans/scan_*.h5"))) == 2
