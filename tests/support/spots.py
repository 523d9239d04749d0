"""Spots by docs/reference/spots-and-maps.md with scipy, and frames that have some."""

import numpy as np
from scipy import ndimage

ARRAYS = ("row", "column", "intensity", "pixels", "missing")


def box_sums(image, box):
    for axis in (0, 1):
        image = ndimage.correlate1d(image, np.ones(box), axis, mode="constant")
    return image


def scipy_spots(frame, threshold=3, box=11, min_pixels=3, contrast=3, gain=1):
    """`frame` is float64, with NaN where a pixel is left out."""
    valid = np.isfinite(frame)
    counts = np.where(valid, frame, 0)
    pixels, sums = box_sums(valid * 1.0, box), box_sums(counts, box)
    # count > mean + threshold * sqrt(gain * mean) + margin, with nothing rounded.
    margin = gain * threshold**2 / 4
    beyond = pixels * (counts - margin) - sums
    strong = valid & (beyond > 0) & (beyond**2 > 4 * margin * pixels * sums)
    labels, _ = ndimage.label(strong, np.ones((3, 3)))
    padded = np.pad(frame, 3, constant_values=np.nan)
    found = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        own = labels[rows, columns] == label
        if own.sum() < min_pixels or max(own.shape) > 30:
            continue
        around = padded[rows.start : rows.stop + 6, columns.start : columns.stop + 6]
        rim = around[np.pad(np.zeros(np.add(own.shape, 2), bool), 2, constant_values=True)]
        places, rim = len(rim), rim[np.isfinite(rim)]
        weights = np.where(own, np.maximum(len(rim) * counts[rows, columns] - rim.sum(), 0), 0)
        if 2 * len(rim) < places or weights.max() <= contrast * (len(rim) * (rim.max() + gain) - rim.sum()):
            continue
        row, column = np.add(ndimage.center_of_mass(weights), (rows.start, columns.start))
        found.append((row, column, weights.sum() / len(rim), own.sum(), np.isnan(around[2:-2, 2:-2]).sum()))
    return dict(zip(ARRAYS, np.array(found, np.float32).reshape(-1, len(ARRAYS)).T, strict=True))


def crystal_frames(counts, shape, background=3.0, seed=0):
    """Poisson frames with so many Gaussian spots each, well apart, and the spots' rows, columns and photons."""
    random = np.random.default_rng(seed)
    down, across = np.indices(shape)
    cells = np.mgrid[8 : shape[0] - 6 : 14, 8 : shape[1] - 6 : 14].reshape(2, -1).T
    frames, truth = [], []
    for count in counts:
        places = random.permutation(cells)[:count] + random.uniform(-0.5, 0.5, (count, 2))
        truth.append(np.c_[places, random.uniform(2000, 20000, count)])
        mean = np.full(shape, background)
        for row, column, photons in truth[-1]:
            mean += photons / (2 * np.pi) * np.exp(-((down - row) ** 2 + (across - column) ** 2) / 2)
        frames.append(random.poisson(mean))
    return np.array(frames, "u2"), truth


def assert_listed(listed, frames, **settings):
    """`listed[name]` gives the arrays of those float64 frames. None stands for a lost one."""
    expected = [scipy_spots(np.zeros((1, 1)) if frame is None else frame, **settings) for frame in frames]
    np.testing.assert_array_equal(listed["offsets"], np.cumsum([0, *(len(one["row"]) for one in expected)]))
    for name in ARRAYS:
        np.testing.assert_array_equal(listed[name], np.concatenate([one[name] for one in expected]), name)


def published_spots(series, name):
    """Its messages joined."""
    parts = [message for message in series.messages if message["topic"] == f"pattern/{name}/"]
    assert all(part["offsets"][0] == 0 and len(part["offsets"]) == len(part["frame"]) + 1 for part in parts)
    lists = {array: np.concatenate([part[array] for part in parts]) for array in (*ARRAYS, "radial", "azimuth")}
    lengths = np.concatenate([[0], *(np.diff(part["offsets"]) for part in parts)])
    return series[name] | lists | {"offsets": np.cumsum(lengths)}
