"""What a file says of its pixels: the valid range, masks, scaling and thresholds."""

import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, empty_as_nan, poisson_frames, write_poni
from tests.support.files import DATA, nx_group, put, run_reduce, write_frames

SHAPE = (24, 40)
FRAMES = poisson_frames(3, SHAPE, flagged=0)
ATTRIBUTES = "entry/instrument/NDAttributes"


@pytest.fixture
def reduce(program, device, tmp_path):
    poni = write_poni(tmp_path / "a.poni", SHAPE)

    def run(*arguments, status=0):
        (tmp_path / "out.h5").unlink(missing_ok=True)
        flags = ["--poni", poni, "--bins", 12, "--statistics"]
        return run_reduce(program, tmp_path / "out.h5", *arguments, *flags, device=device, status=status)

    return run


@pytest.fixture
def write(tmp_path):
    def make(frames, others=None, **detector_fields):
        (tmp_path / "x.h5").unlink(missing_ok=True)
        with h5py.File(write_frames(tmp_path / "x.h5", frames), "a") as file:
            put(nx_group(file, "entry/instrument/detector", "NXdetector"), **detector_fields)
            file.update(others or {})
        return tmp_path / "x.h5"

    return make


def assert_like_pyfai(result, frames, left_out=False):
    integrator = pyFAI.load(str(result.output.with_name("a.poni")))
    for frame, ours in zip(np.where(left_out, np.nan, frames).astype("f4"), result["radial:I"], strict=True):
        theirs = integrator.integrate1d(frame, 12, method=("bbox", "csr", "cython"))
        assert_same(ours, empty_as_nan(theirs, theirs.intensity))


def random_masks(*shape, seed=0):
    return np.random.default_rng(seed).random((*shape, *SHAPE)) < 0.1


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f4"])
def test_counts_within_the_valid_range_are_data_whatever_their_sign(reduce, write, dtype):
    frames = FRAMES.astype(dtype) - 30
    result = reduce(write(frames, underload_value=-15, saturation_value=2))
    assert_like_pyfai(result, frames, (frames < -15) | (frames > 2))


@pytest.mark.parametrize(
    ("dtype", "depth", "top"), [("u2", 8, 2**8), ("u4", 16, 2**16), ("i8", 16, 2**16), ("i4", 32, 2**31)]
)
def test_markers_stay_markers_in_integers_of_another_type(reduce, write, dtype, depth, top):
    gaps, bad = random_masks(2)
    frames = np.where(gaps, top - 1, np.where(bad, top - 2, FRAMES.astype("i8"))).astype(dtype)
    assert_like_pyfai(reduce(write(frames, bit_depth_image=depth)), frames, gaps | bad)


@pytest.mark.parametrize(
    "fields", [{"underload_value": np.uint32(2**32 - 1)}, {"pixel_mask": 0}, {"pixel_mask": np.zeros((0, 0), "i4")}]
)
def test_what_a_template_left_unfilled_costs_no_pixel(reduce, write, fields):
    assert_like_pyfai(reduce(write(FRAMES, **fields)), FRAMES)


def test_dark_and_flat_frames_are_not_summed_with_the_sample(reduce, write):
    keys = [2, 1, 0, 0, 0, 3]
    frames = np.multiply.outer([1, 900, 10, 20, 30, 5], np.ones(SHAPE)).astype("u4")
    result = reduce(write(frames, image_key=keys), "--sum-frames", 10, "--no-solid-angle")
    assert_same(result["summed:I"][:, 0], [1, 900, 20, 5])
    assert_same(result["radial:I"][:, 0], frames[:, 0, 0])
    assert result["values/image_key"].tolist() == keys


def test_a_channel_may_state_the_valid_range(reduce, write):
    limits = {"a_channel/underload_value": 15, "a_channel/saturation_value": 25}
    result = reduce(write(FRAMES[:, None], {"entry/data/channel": ["a"]}, **limits))
    assert_like_pyfai(result, FRAMES, (FRAMES < 15) | (FRAMES > 25))


def test_negative_counts_that_nothing_explains_stop_the_run(reduce, write, tmp_path):
    frames = FRAMES.astype("i2")
    frames[2, :5] -= 25
    assert "--negative-pixels" in reduce(write(frames), "--export", "dat", status=2).log
    assert not (tmp_path / "out.h5").exists()
    assert not list(tmp_path.rglob("*.dat"))
    assert_like_pyfai(reduce(write(frames), "--negative-pixels", "data"), frames)


@pytest.mark.parametrize(
    ("dtype", "marker", "fields"),
    [
        ("i8", 2**32 - 1, {}),
        ("u8", 2**32 - 2, {}),
        ("i2", -(2**15), {}),
        ("f4", 2**16 - 1, {"detectorSpecific/bit_depth_image": 16}),
        ("f8", -2, {"description": "PILATUS 100K"}),
    ],
)
def test_markers_stay_markers_in_converted_frames(reduce, write, dtype, marker, fields):
    marked = random_masks(3)
    result = reduce(write(np.where(marked, marker, FRAMES.astype(dtype)), **fields))
    assert_like_pyfai(result, FRAMES, marked)


def test_all_masks_count_together_by_their_low_bits(reduce, write):
    first, second, third, remark = random_masks(4)
    fields = {"pixel_mask": first * 2 + remark * 2**31, "pixel_mask_2": second * 256, "pixel_mask_10": third}
    assert_like_pyfai(reduce(write(FRAMES, **fields)), FRAMES, first | second | third)


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4", "i8"])
def test_each_frame_has_its_own_mask(reduce, write, dtype):
    masks, fixed = random_masks(3), random_masks(seed=1)
    path = write(FRAMES.astype(dtype), pixel_mask=masks * np.uint32(16), pixel_mask_2=fixed)
    assert_like_pyfai(reduce(path, "--frames", "1:"), FRAMES[1:], (masks | fixed)[1:])


@pytest.mark.parametrize(
    "fields",
    [
        {"pixel_mask": np.zeros(SHAPE[::-1])},
        {"pixel_mask": h5py.ExternalLink("gone_meta.h5", "mask")},
        {"pixel_mask_applied": False, "description": "Dectris EIGER2"},
        {"pixel_mask_applied": True, "detectorSpecific/mask_to_zero": True, "description": "Dectris EIGER2"},
    ],
)
def test_bad_pixels_that_are_neither_marked_nor_known_fail_the_run(reduce, write, tmp_path, fields):
    result = reduce(write(FRAMES, **fields), status=1)
    assert "pass a mask with --mask" in result.log
    assert result["series/complete"].tolist() == [False]
    np.save(tmp_path / "mask.npy", mask := random_masks())
    assert_like_pyfai(reduce(tmp_path / "x.h5", "--mask", tmp_path / "mask.npy"), FRAMES, mask)


def test_a_mask_for_each_frame_or_a_detector_without_one_leaves_no_doubt(reduce, write):
    for fields in ({"description": "Dectris EIGER2", "pixel_mask": random_masks(3)}, {"description": "A flat panel"}):
        assert reduce(write(FRAMES, pixel_mask_applied=False, **fields))["series/complete"].tolist() == [True]


def test_a_detector_that_marked_its_bad_pixels_needs_no_mask(reduce, write):
    result = reduce(write(FRAMES, pixel_mask=h5py.ExternalLink("gone_meta.h5", "mask"), pixel_mask_applied=True))
    assert "gone_meta.h5::mask: that file is missing" in result.log
    assert_like_pyfai(result, FRAMES)


@pytest.mark.parametrize("shape", [(), SHAPE, (3, 1), (3, *SHAPE)])
def test_offset_and_scaling_factor_apply_to_the_valid_counts(reduce, write, shape):
    factor, marked = np.random.default_rng(2).uniform(0.1, 0.2, shape), random_masks(3)
    scaling = {"entry/data/data_offset": -12, "entry/data/data_scaling_factor": factor}
    result = reduce(write(np.where(marked, 65535, FRAMES), scaling, saturation_value=28))
    scaled = (FRAMES - 12.0) * (factor[..., None] if shape == (3, 1) else factor)
    assert_like_pyfai(result, scaled, marked | (FRAMES > 28))


def test_a_scaling_factor_of_another_shape_is_refused(reduce, write):
    assert "data_scaling_factor is [7]" in reduce(write(FRAMES, {f"{DATA}_scaling_factor": np.ones(7)}), status=2).log


BOTH = np.stack([FRAMES, FRAMES // 4], 1)


@pytest.mark.parametrize(
    ("frames", "others"),
    [
        (BOTH, {f"{ATTRIBUTES}/NDArrayUniqueId": [1, 2, 3]}),
        (BOTH, {"entry/data/channel": [1, 2]}),
        (BOTH, {"entry/instrument/detector/threshold_energy": [4000, 9000]}),
        (BOTH.reshape(6, *SHAPE), {f"{ATTRIBUTES}/ThresholdNumber": [1, 2] * 3}),
    ],
)
def test_thresholds_are_channels_and_not_frames(reduce, write, frames, others):
    path = write(frames, others)
    assert_like_pyfai(reduce(path), FRAMES)
    assert_like_pyfai(reduce(path, "--channel", "threshold_2"), FRAMES // 4)


def test_areadetectors_own_rank_tells_thresholds_from_a_mesh(reduce, write):
    for frames, rank, rows in ((BOTH[0], 3, 1), (BOTH, 2, 6)):
        with h5py.File(path := write(frames), "a") as file:
            file[DATA].attrs["NDArrayNumDims"] = rank
        assert len(reduce(path)["radial:I"]) == rows


def test_a_threshold_that_was_dropped_shifts_neither_frames_nor_values(reduce, write):
    attributes = {"ThresholdNumber": [1, 2, 1, 1, 2], "I0": [5, 5, 6, 7, 7], "NDArrayTimeStamp": [9, 9, 10, 12, 12]}
    images = np.delete(BOTH.reshape(6, *SHAPE), 3, 0)
    path = write(images, {f"{ATTRIBUTES}/{name}": values for name, values in attributes.items()})
    result = reduce(path, "--value", "I0")
    assert_like_pyfai(result, FRAMES)
    assert (result["values/I0"].tolist(), result["radial:time"].tolist()) == ([5, 6, 7], [0, 1, 3])
    assert "frame 1 lost (unwritten)" in reduce(path, "--channel", "threshold_2", status=1).log


def test_a_single_frame_is_found_beside_areadetectors_tables(reduce, write):
    tables = {"entry/instrument/performance/timestamp": np.ones((1, 5)), "entry/sample/matrix": np.eye(3)}
    assert_like_pyfai(reduce(write(FRAMES[0], tables)), FRAMES[:1])
