"""Spots, against scipy, pyFAI's angles and the truth."""

import threading

import fabio
import h5py
import numpy as np
import pyFAI
import pytest
import ringstream

from tests.python.live import Live, patient
from tests.support import goniometers
from tests.support.data import flagged_as_nan, write_poni
from tests.support.service import PATIENCE
from tests.support.spots import assert_listed, crystal_frames, published_spots
from tests.support.streams import v2_series

SHAPE = (140, 100)
FRAMES, TRUTH = crystal_frames([20, 0, 63, 1], SHAPE)


def found(frames, device="cpu", table=None, values=None, **options):
    tables = {"hits": {"spots": True} | (table or {})}
    reducer = ringstream.Reducer(shape=frames.shape[1:], device=device, radial=False, reductions=tables, **options)
    return reducer.patterns(frames, values=values)


def as_float(frames):
    return [flagged_as_nan(frame).astype(float) for frame in frames]


@pytest.mark.parametrize(
    ("dtype", "table"),
    [
        ("u2", {}),
        ("i4", {"threshold": 2, "box": 5, "min_pixels": 1, "contrast": 1}),
        ("f4", {"threshold": 4.5, "box": 31, "gain": 2}),
    ],
)
def test_they_are_scipys(device, dtype, table):
    random = np.random.default_rng(1)
    frames = FRAMES.astype(dtype)
    frames[random.random(frames.shape) < 0.01] = {"u2": 65535, "i4": -1, "f4": np.nan}[dtype]
    mask = random.random(SHAPE) < 0.01
    mask[64:70] = True
    spots = found(frames, device, table, mask=mask, threads=3)
    assert_listed(spots, np.where(mask, np.nan, as_float(frames)), **table)
    np.testing.assert_array_equal(spots.count.get(), np.diff(spots.offsets))
    assert len(spots.row) > 60 and spots.missing.any() and np.isnan(spots.radial).all()


def test_they_are_where_they_were_put():
    spots = found(FRAMES)
    assert spots.count.get().tolist() == [len(one) for one in TRUTH]
    own = spots.spots_in(-2)
    nearest = np.hypot(own["row"][:, None] - TRUTH[2][:, 0], own["column"][:, None] - TRUTH[2][:, 1]).argmin(axis=1)
    np.testing.assert_allclose(np.c_[own["row"], own["column"]], TRUTH[2][nearest, :2], atol=0.1)
    np.testing.assert_allclose(own["intensity"] / TRUTH[2][nearest, 2], 0.94, atol=0.07)


def test_noise_rings_gaps_and_a_bright_frame_are_no_spots():
    random = np.random.default_rng(2)
    down, across = np.indices((250, 250))
    radius = np.hypot(down - 90.3, across - 110.7)
    mask = (down % 100 > 90) | (across % 130 > 122) | (random.random(radius.shape) < 0.01)
    rings = sum(
        height * np.exp(-0.5 * ((radius - 25 * ring) / (0.6 + ring % 2)) ** 2)
        for ring, height in enumerate([2, 100, 4, 1000, 10, 3], 1)
    )
    means = [level + share * max(level, 1) ** 0.5 * rings for level in (0.01, 1, 100, 1e8) for share in (0, 1)]
    assert found(random.poisson(means).astype("u4"), mask=mask).count.get().tolist() == [0] * 8


def test_a_full_list_keeps_the_most_intense():
    whole, cut = found(FRAMES), found(FRAMES, table={"max_spots": 20})
    np.testing.assert_array_equal(cut.count.get(), whole.count.get())
    assert cut.omitted.get().tolist() == [0, 0, 43, 0] and cut.offsets.tolist() == [0, 20, 20, 40, 41]
    every = whole.spots_in(2)["intensity"]
    np.testing.assert_array_equal(cut.spots_in(2)["intensity"], every[every >= np.sort(every)[-20]])


def assert_angles(own, geometry, row=None):
    place = (own["row"] if row is None else row).astype(float), own["column"].astype(float)
    assert len(own["row"]) > 0
    np.testing.assert_allclose(own["radial"], geometry.qFunction(*place), rtol=1e-6)
    np.testing.assert_allclose(own["azimuth"], np.degrees(geometry.chi(*place)), atol=2e-5)


@pytest.mark.parametrize("flip", ["none", "ud"])
def test_their_angles_are_pyfais(tmp_path, flip):
    poni = write_poni(tmp_path / "calib.poni", SHAPE)
    spots = found(FRAMES, poni=poni, flip=flip)
    assert_angles(spots, pyFAI.load(str(poni)), SHAPE[0] - 1 - spots.row if flip == "ud" else None)
    spacings = found(FRAMES, table={"unit": "d_A"}, poni=poni, flip=flip)
    np.testing.assert_allclose(spacings.radial, 20 * np.pi / spots.radial, rtol=1e-6)
    assert (spots.units["radial"], spacings.unit) == ("q_nm^-1", "d_A")


def test_their_angles_follow_the_arm_and_the_energy(tmp_path):
    frames, _ = crystal_frames([3, 5, 4], goniometers.SHAPE)
    arm = goniometers.arm(tmp_path / "arm.json")
    angles, energies = [3.0, 40.0, 3.0], [12.0, 14.0, 19.0]
    moved = found(frames, goniometer=tmp_path / "arm.json", values={"tth": angles})
    poni = write_poni(tmp_path / "calib.poni", goniometers.SHAPE)
    scanned = found(frames, poni=poni, energy_from="kev", values={"kev": energies})
    for index, wavelength in enumerate(goniometers.wavelengths_at(energies)):
        assert_angles(moved.spots_in(index), arm.get_ai(angles[index]))
        geometry = pyFAI.load(str(poni))
        geometry.wavelength = wavelength
        assert_angles(scanned.spots_in(index), geometry)


def test_a_damaged_file_has_no_count(tmp_path):
    for index, frame in enumerate(FRAMES):
        fabio.cbfimage.CbfImage(frame.astype("i4")).write(str(tmp_path / f"{index}.cbf"))
    data = bytearray((tmp_path / "2.cbf").read_bytes())
    data[-3000] ^= 1
    (tmp_path / "2.cbf").write_bytes(data)
    with pytest.warns(UserWarning, match="1 of 4 frames are damaged"):
        spots = found(ringstream.FrameFiles(tmp_path))
    assert spots.count.get().tolist() == [20, 0, 2**32 - 1, 1] and spots.offsets.tolist() == [0, 20, 20, 20, 21]


def test_an_operator_reads_them_and_another_corrects_for_them(sample, device):
    frames, _ = crystal_frames([2, 0, 5, 0, 0, 3] * 4, sample.frames.shape[1:])
    all_corrected, corrected = threading.Event(), []

    def doubled(batch):
        corrected.extend(batch.frame)
        if len(corrected) == len(frames):
            all_corrected.set()
        return batch.data.get() * np.float32(2)

    def total(batch):
        # Batches that wait for it are joined.
        assert all_corrected.wait(PATIENCE)
        np.testing.assert_array_equal(batch.data.get(), np.diff(batch.arrays["offsets"]))
        return np.array([part.sum() for part in np.split(batch.arrays["pixels"], batch.arrays["offsets"][1:-1])])

    operators = [patient(doubled, integrate=True), patient(total, input="hits")]
    with Live(sample, device, operators, reductions={"hits": {"spots": True, "gain": 2}}) as live:
        series = live.reduce(v2_series(frames))
    spots = published_spots(series, "hits")
    assert_listed(spots, 2.0 * frames, gain=2)
    np.testing.assert_array_equal(
        series["total"]["data"], np.diff(np.r_[0, spots["pixels"].cumsum()][spots["offsets"]])
    )


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"hits": {"spots": True, "box": 10}}, "expected an odd number"),
        ({"hits": {"spots": True, "min_pixels": 0}}, "min_pixels"),
        ({"hits": {"spots": False}}, "remove the table"),
        ({"hits": {"spots": True, "bins": 5}}, "no effect"),
        ({"hits": {"spots": True}, "map": {"input": "hits.row", "over": "x"}}, "its input .hits"),
        ({"hits": {"spots": True}, "size": {"input": "hits", "guinier": True}}, "not a pattern"),
    ],
)
def test_what_makes_no_sense_is_refused(tables, message):
    with pytest.raises(ringstream.InputError, match=message):
        ringstream.Reducer(shape=SHAPE, device="cpu", radial=False, reductions=tables)


def test_a_real_crystal(shared_data, device):
    with h5py.File(shared_data / "frames/eiger4m_crystal.h5") as file:
        frames = file["entry/data/data"][()]
    spots = found(frames, device)
    assert_listed(spots, np.where(frames < 2**32 - 2, frames, np.nan))
    assert len(spots.row) > 2500
