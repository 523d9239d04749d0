"""Made-up calibrations and frames, and comparison with pyFAI."""

import json

import numpy as np


def write_poni(path, shape, pixel=75e-6, orientation=3, **changes):
    """A tilted detector with the beam off its centre. `changes` replace PONI keys; None removes one."""
    detector = {"pixel1": pixel, "pixel2": pixel, "max_shape": list(shape), "orientation": orientation}
    keys = {
        "poni_version": 2.1,
        "Detector": "Detector",
        "Detector_config": json.dumps(detector),
        "Distance": 0.04,
        "Poni1": 0.37 * shape[0] * pixel,
        "Poni2": 0.58 * shape[1] * pixel,
        "Rot1": 0.031,
        "Rot2": -0.017,
        "Rot3": 0.21,
        "Wavelength": 0.8e-10,
    } | changes
    path.write_text("".join(f"{key}: {value}\n" for key, value in keys.items() if value is not None))
    return path


def poisson_frames(count, shape, dtype="uint16", mean=20.0, seed=0, flagged=1e-3):
    """Noise, with other pixels flagged in each frame."""
    random = np.random.default_rng(seed)
    frames = random.poisson(mean, (count, *shape)).astype(dtype)
    frames[random.random(frames.shape) < flagged] = -1 if frames.dtype.kind == "i" else np.iinfo(dtype).max
    return frames


def flagged_as_nan(frame, saturation=None):
    """The frame as pyFAI must be given it to leave out the pixels that we do."""
    values = frame.astype(np.float64)
    if frame.dtype.kind in "iu":
        values[frame < 0 if frame.dtype.kind == "i" else frame >= np.iinfo(frame.dtype).max - 1] = np.nan
    if saturation is not None:
        values[values > saturation] = np.nan
    return values.astype(np.float32)


def empty_as_nan(result, values):
    """An array of a pyFAI result, with NaN where no pixel contributed."""
    return np.where(result.count != 0, values, np.nan)


def assert_same(actual, desired, rtol=1e-6, what=""):
    """Equal shapes, NaN in the same places, and no absolute tolerance."""
    assert np.shape(actual) == np.shape(desired), what
    assert np.isfinite(desired).any(), f"{what}: nothing to compare"
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=0, equal_nan=True, err_msg=what)
