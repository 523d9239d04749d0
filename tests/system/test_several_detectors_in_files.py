"""`reduce a=FILE b=FILE`, against pyFAI's MultiGeometry."""

import h5py
import numpy as np
import pyFAI
import pytest
from pyFAI.multi_geometry import MultiGeometry
from pyFAI.units import get_unit_fiber

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan, poisson_frames
from tests.support.files import DATA, run_reduce, write_frames
from tests.support.folder import image_bytes
from tests.support.goniometers import SHAPE as ARM_SHAPE
from tests.support.goniometers import arm, wavelengths_at
from tests.support.station import FRAME_COUNT, Station

SETTINGS = """
bins = 50
errors = 'poisson'
polarization = 0.9
value = 'i0=/i0'
[reductions]
both = {detectors = ['a', 'b']}
unsplit = {detectors = ['b', 'a'], split = 'none', range = [1, 25]}
full = {detectors = ['a', 'b'], split = 'full'}
both_cake = {detectors = ['a', 'b'], cake = '20x12'}
around = {detectors = ['a', 'b'], profile = 12, range = [4, 14], split = 'none'}
grazing = {detectors = ['a', 'b'], map = '14x10', qip_range = [-25, 25], qoop_range = [-20, 20], split = 'none'}
monitored = {detectors = ['a', 'b'], monitor = 'i0'}
total = {detectors = ['a', 'b'], sum_frames = 'series', sums = true}
less = {detectors = ['a', 'b'], background = 'flat.xy', background_unit = 'q_nm^-1'}
by_level = {input = 'both', sum_by = 'i0'}
both_peak = {input = 'both', peak = [3, 20]}
each_peak = {input = 'radial', peak = [3, 10]}
one_peak = {input = 'radial_b', peak = [3, 10]}
"""
MONITOR = np.array([2.0, 4.0, 2.0, 4.0, 2.0, 4.0])
MERGE = "bins = 50\n[reductions.both]\ndetectors = ['a', 'b']\n"


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    made = Station(tmp_path_factory.mktemp("station"))
    (made.folder / "flat.xy").write_text("0 1e5\n100 1e5\n")
    for name in "ab":
        with h5py.File(made.folder / f"{name}.h5", "a") as file:
            file["i0"] = MONITOR
    return made


@pytest.fixture(scope="module")
def reduced(program, station, device):
    config = station.config(SETTINGS, b="bins = 30")
    return run_reduce(program, station.folder / f"{device}.nxs", *station.inputs, "--config", config, device=device)


@pytest.mark.parametrize(
    ("name", "bins", "options", "tolerance"),
    [
        ("both", [50], {}, 1e-6),
        ("unsplit", [50], {"split": "no", "ranges": {"radial_range": (1, 25)}}, 1e-6),
        ("full", [50], {"split": "full"}, 1e-5),
        ("both_cake", [20, 12], {}, 1e-6),
        ("monitored", [50], {"normalization_factor": MONITOR[3]}, 1e-6),
    ],
)
def test_merge_is_that_of_multi_geometry(station, reduced, name, bins, options, tolerance):
    result, intensity, sigma = station.multi_geometry(3, *bins, polarization_factor=0.9, **options)
    np.testing.assert_allclose(reduced[f"{name}:radial_axis"], result.radial, rtol=1e-6)
    if len(bins) == 2:
        np.testing.assert_allclose(reduced[f"{name}:azimuthal_axis"], result.azimuthal, atol=1e-4)
    np.testing.assert_allclose(reduced[f"{name}:I"][3], intensity, rtol=tolerance)
    np.testing.assert_allclose(reduced[f"{name}:I_errors"][3], sigma, rtol=tolerance)
    assert reduced[f"{name}:included"].tolist() == [[1, 1]] * FRAME_COUNT


def test_a_profile_and_a_map_are_those_of_multi_geometry(station, reduced):
    options = {"split": "no", "polarization_factor": 0.9}
    # As `integrate_radial` does it.
    cake = station.multi_geometry(3, 100, 12, ranges={"radial_range": (4, 14)}, **options)[0]
    signal, variance, weight = (one.sum(axis=1) for one in (cake.sum_signal, cake.sum_variance, cake.sum_normalization))
    np.testing.assert_allclose(reduced["around:azimuthal_axis"], cake.azimuthal, atol=1e-4)
    np.testing.assert_allclose(reduced["around:I"][3], signal / weight, rtol=1e-6)
    np.testing.assert_allclose(reduced["around:I_errors"][3], np.sqrt(variance) / weight, rtol=1e-6)

    units = tuple(get_unit_fiber(name) for name in ("qip_nm^-1", "qoop_nm^-1"))
    ranges = {"unit": units, "radial_range": (-25, 25), "azimuth_range": (-20, 20)}
    _, intensity, sigma = station.multi_geometry(3, 14, 10, ranges=ranges, **options)
    np.testing.assert_allclose([reduced["grazing:I"][3], reduced["grazing:I_errors"][3]], [intensity, sigma], rtol=1e-6)


def test_each_detector_keeps_its_own_results_and_calibration(station, reduced):
    for name, bins, corrections in [("a", 50, {"mask": station.mask}), ("b", 30, {"flat": station.flat})]:
        poni = station.folder / f"{name}.poni"
        options = {"unit": "q_nm^-1", "method": ("bbox", "csr", "cython"), "polarization_factor": 0.9} | corrections
        own = pyFAI.load(str(poni)).integrate1d(station.frames[name][2], bins, **options)
        assert_same(reduced[f"radial_{name}:I"][2], empty_as_nan(own, own.intensity))
        with h5py.File(reduced.output) as file:
            entry = file[f"entry_{name}"]
            assert entry["provenance/poni"].asstr()[()] == poni.read_text()
            assert entry["series/reduced"][()].tolist() == [FRAME_COUNT]
            assert f"each_peak_{name}" in entry
            assert ("one_peak" in entry) == (name == "b")
    assert reduced["unsplit:detector"].tolist() == [b"b", b"a"]
    assert "reduced 12 of 12 frames" in reduced.summary


def test_other_products_read_a_merged_one(station, reduced):
    frames = [station.multi_geometry(frame, 50, polarization_factor=0.9)[0] for frame in range(FRAME_COUNT)]

    def summed(results):
        signal, variance, weight = (
            sum(getattr(one, f"sum_{part}") for one in results) for part in ("signal", "variance", "normalization")
        )
        return signal / weight, np.sqrt(variance) / weight

    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose([reduced["total:I"][0], reduced["total:I_errors"][0]], summed(frames), rtol=1e-6)
        np.testing.assert_allclose(reduced["by_level:I"][1], summed(frames[1::2])[0], rtol=1e-6)
    assert reduced["total:included"].tolist() == [[6, 6]]
    assert reduced["by_level:included"].tolist() == [[3, 3], [3, 3]]
    np.testing.assert_allclose(reduced["less:I"], reduced["both:I"] - 1e5, rtol=1e-6)

    q, pattern = reduced["both:radial_axis"], reduced["both:I"][0].astype(float)
    q, pattern = q[(q >= 3) & (q <= 20)], pattern[(q >= 3) & (q <= 20)]
    ends = len(q) // 10
    line = np.polyfit([q[:ends].mean(), q[-ends:].mean()], [pattern[:ends].mean(), pattern[-ends:].mean()], 1)
    assert reduced["both_peak:height"][0] == pytest.approx((pattern - np.polyval(line, q)).max())
    assert reduced["both_peak:included"][0].tolist() == [1, 1]


def test_a_detector_on_an_arm_merges_with_a_fixed_one(program, station, tmp_path, device):
    goniometer, angles = arm(tmp_path / "arm.json"), [10.0, 30.0]
    frames = poisson_frames(2, ARM_SHAPE)
    with h5py.File(write_frames(tmp_path / "arm.h5", frames), "a") as file:
        file["entry/data/tth"] = angles
    fixed = station.folder / "b.poni"
    (tmp_path / "setup.toml").write_text(
        f"""unit = '2th_deg'
        detectors = {{arm = {{goniometer = 'arm.json'}}, b = {{poni = '{fixed}'}}}}
        reductions.both = {{detectors = ['arm', 'b'], bins = 60, range = [2, 50]}}"""
    )
    inputs = [f"arm={tmp_path}/arm.h5", station.inputs[1], "--frames", "0:2", "--config", tmp_path / "setup.toml"]
    done = run_reduce(program, tmp_path / "out.h5", *inputs, device=device)
    for frame, angle in enumerate(angles):
        both = MultiGeometry([goniometer.get_ai(angle), pyFAI.load(str(fixed))], radial_range=(2, 50), threadpoolsize=0)
        images = [flagged_as_nan(frames[frame]), station.frames["b"][frame]]
        result = both.integrate1d(images, 60, method=("bbox", "csr", "cython"))
        assert_same(done["both:I"][frame], empty_as_nan(result, result.intensity))


def test_an_energy_scan_merges_each_frame_at_its_wavelength(program, station, tmp_path, device):
    energies = np.linspace(11, 14, FRAME_COUNT)
    with h5py.File(tmp_path / "mono.h5", "w") as file:
        file["energy"] = energies
    text = f"energy_from = 'e'\nvalue = 'e={tmp_path}/mono.h5::/energy'\ncommon_axis = true\nrange = [2, 24]\n{MERGE}"
    done = run_reduce(program, tmp_path / "out.h5", *station.inputs, "--config", station.config(text), device=device)
    for frame in (0, 5):
        scan = {"radial_range": (2, 24), "wavelength": wavelengths_at(energies[frame])}
        np.testing.assert_allclose(done["both:I"][frame], station.multi_geometry(frame, 50, ranges=scan)[1], rtol=1e-6)


def test_absent_files_do_not_put_the_others_out_of_step(program, station, reduced, tmp_path):
    for frame in (1, 2, 4, 5):
        (tmp_path / f"scan_{frame + 1:03}.cbf").write_bytes(image_bytes(station.frames["b"][frame], ".cbf"))

    def merge(output, b, *flags):
        config = station.config("polarization = 0.9\n" + MERGE, b=b)
        return run_reduce(
            program, output, station.inputs[0], f"b={tmp_path}/*.cbf", *flags, "--config", config, status=1
        )

    known = merge(tmp_path / "known.h5", "first_file_number = 1")
    assert known["both:included"][:, 1].tolist() == [0, 1, 1, 0, 1, 1]
    np.testing.assert_allclose(known["both:I"][[1, 2, 4, 5]], reduced["both:I"][[1, 2, 4, 5]], rtol=1e-6)
    assert "scan_004.cbf: it is absent" in known.log
    assert b"pairing" not in known["series/doubts"][0]

    assumed = merge(tmp_path / "assumed.h5", "", "--frames", "0:2")
    assert assumed["both:included"][:, 1].tolist() == [1, 1]
    assert "set first_file_number" in assumed.log
    assert b"'b' has 5 frames and 'a' has 6" in assumed["series/doubts"][0]


def test_a_frame_that_all_detectors_lost_keeps_its_position(program, station, tmp_path):
    for name, lost in [("a", [0, 2, 3, 5]), ("b", [0, 2, 5])]:
        with h5py.File(write_frames(tmp_path / f"{name}.h5", station.frames[name]), "a") as file:
            file["x"] = np.arange(FRAME_COUNT) + (0.5 if name == "b" else 0)
            file["x"].attrs["units"] = "mm"
            for frame in lost:
                file[DATA].id.write_direct_chunk((frame, 0, 0), b"damaged")
    inputs = [f"a={tmp_path}/a.h5", f"b={tmp_path}/b.h5", "--config", station.config(MERGE), "--value", "x=/x"]
    done = run_reduce(program, tmp_path / "out.h5", *inputs, status=1)
    assert np.flatnonzero(done["frames/status"]).tolist() == [0, 2, 5]
    # A merged row has the values of the detectors that are in it.
    assert done["values/x"].tolist() == [0, 1, 2, 3.5, 4, 5]


def test_a_lost_frame_and_a_short_input_leave_the_other_detector_in(program, station, tmp_path):
    short = write_frames(tmp_path / "short.h5", station.frames["b"][:5])
    with h5py.File(short, "a") as file:
        file[DATA].id.write_direct_chunk((2, 0, 0), b"damaged")
    inputs = [*station.inputs, f"a={station.folder}/a.h5", f"b={short}", "--config", station.config(MERGE)]
    done = run_reduce(program, tmp_path / "out.h5", *inputs, "--export", "xy", status=1)
    assert f"b={short}" in done.log
    assert "frame 2 lost" in done.log
    assert done["both:included"][:, 1].tolist() == [1] * 6 + [1, 1, 0, 1, 1, 0]
    assert done["both:series_index"].tolist() == [0] * 6 + [1] * 6
    assert done["series/complete"].tolist() == [1, 0]
    edges = done["both:radial_axis_edges"]
    whole = station.multi_geometry(2, 50)[0].radial
    step = (whole[-1] - whole[0]) / 49
    assert edges[0] == pytest.approx(whole[0] - step / 2)
    alone = station.multi_geometry(2, 50, names="a", ranges={"radial_range": (edges[0], edges[-1] / (1 + 2**-23))})[1]
    np.testing.assert_allclose(done["both:I"][8], alone, rtol=1e-6)
    assert (tmp_path / "out_text/out_2_both_000005.xy").exists()
    assert (tmp_path / "out_text/b/out_radial_b_000005.xy").exists()

    again = run_reduce(program, done.output, *inputs, "--export", "xy", "--overwrite", status=1)
    assert "earlier result stays" not in again.log
    assert not list(tmp_path.rglob("*.incomplete"))


@pytest.mark.parametrize(
    ("text", "b", "inputs", "reason"),
    [
        ("[reductions.m]\ndetectors = ['a', 'c']", "", "ab", "expected some of a, b, each once"),
        (MERGE + "filter = 'median'", "", "ab", "need all pixels of a bin together"),
        (MERGE + "peak = [3, 5]", "", "ab", "name that as the input"),
        ("range = [2, 9]\n" + MERGE, "energy_from = 'i0'\ncommon_axis = true", "ab", "and 'a' does not"),
        (MERGE, "bins = 0", "ab", "detector 'b': detectors.b.bins in"),
        (MERGE, "device = 'cpu'", "ab", "holds for all detectors"),
        (MERGE + "[reductions.radial_a]\ndetectors = 'a'", "", "ab", "two results are named 'radial_a'"),
        (MERGE, "", "abb", "expected as many"),
        (MERGE, "", "a?", "expected NAME=FILE, where NAME is one of a, b"),
        (MERGE, "", "a!", "detector 'b': "),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(program, station, tmp_path, text, b, inputs, reason):
    known = dict(zip("ab", station.inputs, strict=True)) | {"?": "b.h5", "!": f"b={station.folder}/a.h5"}
    arguments = [known[one] for one in inputs]
    done = run_reduce(program, tmp_path / "out.h5", *arguments, "--config", station.config(text, b=b), status=2)
    assert reason in done.log
    assert not list(tmp_path.iterdir())


def test_a_merged_row_says_why_it_is_not_normalized(program, tmp_path):
    station = Station(tmp_path)
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "a") as file:
            file["i0"] = np.where(np.arange(FRAME_COUNT) == 2, 0, MONITOR)
    config = station.config(f"monitor = 'i0'\nvalue = 'i0=/i0'\n{MERGE}")
    saved = run_reduce(program, tmp_path / "out.nxs", *station.inputs, "--config", config)
    assert np.flatnonzero(saved["radial_a:unnormalized"]).tolist() == [2]
    np.testing.assert_array_equal(saved["both:unnormalized"].T, [saved["radial_a:unnormalized"]] * 2)
