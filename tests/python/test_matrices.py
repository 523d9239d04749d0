"""A Reducer made of someone else's matrix."""

import numpy as np
import pyFAI
import pytest
import ringstream
from PIL import Image
from scipy import sparse

from tests.support.data import assert_same, empty_as_nan, flagged_as_nan


@pytest.mark.parametrize("split", ["no", "bbox"])
@pytest.mark.parametrize("layout", ["csc", "csr"])
@pytest.mark.parametrize("bins", [(500,), (500, 36)])
def test_a_pyfai_engine_gives_pyfai_sums(sample, device, split, layout, bins):
    integrator = pyFAI.load(str(sample.poni))
    integrate = integrator.integrate1d if len(bins) == 1 else integrator.integrate2d
    options = {"mask": sample.mask, "method": (split, layout, "cython"), "unit": "2th_deg", "error_model": "poisson"}
    results = [integrate(flagged_as_nan(frame), *bins, **options) for frame in sample.frames[:2]]
    reducer = ringstream.Reducer(
        integrator.engines[results[0].method].engine,
        mask=sample.mask,
        dtype="uint16",
        device=device,
        errors="poisson",
        normalization=integrator.solidAngleArray(sample.shape),
    )
    sums = reducer.integrate(sample.chunks[:2]).get()
    patterns = reducer.patterns(sample.chunks[:2])
    assert (sums.dtype, sums.shape) == (np.float64, (2, np.prod(bins)))
    for index, result in enumerate(results):
        assert_same(sums[index], result.sum_signal.T.ravel(), rtol=1e-9)
        filled = result.sum_normalization.T.ravel() != 0
        assert_same(
            sums[index][filled] / result.sum_normalization.T.ravel()[filled], result.intensity.T.ravel()[filled]
        )
        assert_same(patterns.intensity.get()[index], empty_as_nan(result, result.intensity))
        assert_same(patterns.sigma.get()[index], empty_as_nan(result, result.sigma))
    assert patterns.unit == "2th_deg"
    assert_same(patterns.radial, results[0].radial, 1e-12)
    if len(bins) == 2:
        assert_same(patterns.azimuth, results[0].azimuthal, 1e-12)


@pytest.mark.parametrize(
    "convert",
    [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, lambda matrix: matrix.T, lambda matrix: matrix > 1],
)
def test_any_scipy_matrix_keeps_its_float64_weights(sample, device, convert):
    pixels = sample.mask.size
    random = np.random.default_rng(2)
    weights = random.lognormal(0, 6, 4000) * random.choice([-1, 1], 4000)
    matrix = convert(
        sparse.coo_array(
            (weights, (random.integers(60, size=4000), random.integers(pixels, size=4000))), shape=(64, pixels)
        )
    )
    reducer = ringstream.Reducer(matrix, mask=sample.mask, dtype="uint16", device=device)
    counts = np.where((sample.frames == 65535) | sample.mask, 0, sample.frames).reshape(6, pixels).astype(np.float64)
    by_bin = matrix if matrix.shape[0] == 64 else matrix.T
    assert_same(reducer.integrate(sample.chunks).get(), (by_bin @ counts.T).T, rtol=1e-9)


def test_the_mask_may_be_a_file(sample, tmp_path):
    np.save(tmp_path / "mask.npy", sample.mask)
    reducer = ringstream.Reducer(sparse.csr_array(np.ones((1, sample.mask.size))), mask=tmp_path / "mask.npy")
    assert reducer.integrate(np.ones(sample.shape, np.uint8)).get()[0, 0] == (~sample.mask).sum()


def test_a_mask_from_dioptas_is_not_taken_upside_down(tmp_path):
    Image.fromarray(np.eye(2, 3, dtype="u1")).save(tmp_path / "drawn.mask", "tiff")
    with pytest.raises(ringstream.InputError, match="upside down"):
        ringstream.Reducer(sparse.eye(6), mask=tmp_path / "drawn.mask", device="cpu")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (sparse.eye(6), {}, "give shape="),
        (sparse.eye(5), {"shape": (2, 3)}, r"expected \(bins, 6\)"),
        (sparse.eye(6) * np.inf, {"shape": (2, 3)}, "not finite"),
        (sparse.eye(6) * 1j, {"shape": (2, 3)}, "real weights"),
        (sparse.csr_array(([1.0], [9], [0, 1]), shape=(1, 6)), {"shape": (2, 3)}, "malformed"),
        (sparse.eye(6), {"shape": (2, 3), "mask": np.zeros((3, 2))}, r"mask has the shape \(3, 2\)"),
        (sparse.eye(6), {"shape": (2, 3), "bins": 4}, "bins has no effect"),
        (np.eye(6), {"shape": (2, 3)}, "expected a PONI file"),
        (object(), {}, "expected a PONI file"),
        (pyFAI.load({"dist": 0.1, "detector": "Pilatus100k"}), {}, r"\.save\(.calib\.poni"),
    ],
)
def test_an_unusable_matrix_is_explained(source, options, message):
    with pytest.raises(ringstream.InputError, match=message):
        ringstream.Reducer(source, device="cpu", **options)
