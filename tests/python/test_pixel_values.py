"""Which values of a frame are measurements, by its type and the calibration's model."""

import h5py
import numpy as np
import pyFAI
import pytest
import ringstream

from tests.support.data import write_poni
from tests.support.files import DATA, nx_group, put, write_frames

SHAPE, BINS = (195, 487), 10


def calibration(folder, model):
    named = {} if model is None else {"Detector": model, "Detector_config": "{}"}
    return write_poni(folder / "calib.poni", SHAPE, pixel=172e-6, **named)


def pattern(poni, frame, device, **options):
    reducer = ringstream.Reducer(poni, bins=BINS, device=device, **options)
    return reducer.patterns(frame[None]).intensity.get()[0]


def assert_like_pyfai(actual, poni, frame, left_out):
    geometry = pyFAI.load(str(write_poni(poni.with_name("plain.poni"), SHAPE, pixel=172e-6)))
    method = ("bbox", "csr", "cython")
    expected = geometry.integrate1d(np.where(left_out, np.nan, frame).astype("f4"), BINS, method=method).intensity
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def noise():
    return np.rint(np.random.default_rng(1).normal(1.9, 10, SHAPE))


@pytest.mark.parametrize(
    ("model", "dtype", "markers"),
    [
        (None, "uint8", [254, 255]),
        (None, "uint16", [2**16 - 2, 2**16 - 1]),
        (None, "uint32", [2**32 - 2, 2**32 - 1]),
        (None, "uint64", [2**64 - 2, 2**32 - 2]),
        (None, "float32", [2**32 - 2, 2**32 - 1]),
        (None, "int16", [-1, -(2**15)]),
        (None, "int64", [-1, -2]),
        ("Pilatus100k", "int32", [-1, -2]),
        ("Pilatus100k", "float64", [-1, -2]),
    ],
)
def test_markers_are_never_counted(tmp_path, device, model, dtype, markers):
    poni, frame, marked = calibration(tmp_path, model), np.full(SHAPE, 10, dtype), np.zeros(SHAPE, bool)
    frame[40:80, 100:160], frame[120:125] = markers
    marked[40:80, 100:160] = marked[120:125] = True
    assert_like_pyfai(pattern(poni, frame, device), poni, frame, marked)


@pytest.mark.parametrize("model", [None, "Pilatus100k"])
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_other_negative_integers_are_asked_about(tmp_path, device, model, dtype):
    poni, frame = calibration(tmp_path, model), noise().astype(dtype)
    with pytest.raises(ringstream.ChunkError, match="negative_pixels") as refusal:
        pattern(poni, frame, device)
    assert refusal.value.reason == "negative_counts"
    assert_like_pyfai(pattern(poni, frame, device, negative_pixels="data"), poni, frame, False)
    assert_like_pyfai(pattern(poni, frame, device, negative_pixels="flags"), poni, frame, frame < 0)


def test_negative_integers_of_an_integrating_detector_are_data(tmp_path, device):
    poni = write_poni(tmp_path / "calib.poni", (1064, 1030), Detector="Jungfrau1M", Detector_config="{}")
    frame = np.full((1064, 1030), -5, "int16")
    frame[::2] = -1
    np.testing.assert_allclose(pattern(poni, frame, device, solid_angle=False), -3, atol=0.02)


def test_a_matrix_and_a_negative_cut_ask_too(device):
    from scipy.sparse import csr_matrix

    frame, ones = np.array([[[-7, 4, -1]]], "int32"), csr_matrix(np.ones((1, 3)))
    asking = ringstream.Reducer(ones, shape=(1, 3), device=device)
    for call in (asking.integrate, lambda frames: asking.sparsify(frames, -10)):
        with pytest.raises(ringstream.ChunkError, match="negative_pixels"):
            call(frame)
    told = ringstream.Reducer(ones, shape=(1, 3), device=device, negative_pixels="data")
    assert told.integrate(frame).get().tolist() == [[-4]]
    assert told.sparsify(frame, -2)[0][1].get().tolist() == [4, -1]


def test_the_file_of_a_dataset_tells_its_valid_range_and_mask(tmp_path, device):
    from scipy.sparse import csr_matrix

    poni, frame, mask = calibration(tmp_path, None), noise().astype("int32"), np.zeros(SHAPE, "u4")
    mask[30:90, :200] = 1
    outside = (frame < -5) | (frame > 20)
    with h5py.File(write_frames(tmp_path / "x.h5", frame[None]), "a") as file:
        detector = nx_group(file, "entry/instrument/detector", "NXdetector")
        put(detector, underload_value=-5, saturation_value=20, pixel_mask=mask)
        chunks = [file[DATA].id.read_direct_chunk((0, 0, 0))]
        reducer = ringstream.Reducer(poni, like=file[DATA], bins=BINS, device=device)
        total = ringstream.Reducer(csr_matrix(np.ones((1, frame.size))), like=file[DATA], device=device)

    for frames in (chunks, frame):
        assert_like_pyfai(reducer.patterns(frames).intensity.get()[0], poni, frame, outside | (mask != 0))
        assert total.integrate(frames).get().item() == frame[~outside].sum()
    corrected = frame * 2.5
    assert_like_pyfai(reducer.patterns(corrected).intensity.get()[0], poni, corrected, mask != 0)
