"""Small frames of CeO2, and settings that make every kind of product of them."""

import numpy as np
import pyFAI

from tests.support.data import write_poni

SHAPE = (160, 160)
# In 1/nm, with their heights.
RINGS = {20.110: 400, 23.221: 120, 32.839: 220, 38.508: 170, 40.220: 35}

# The map needs the beamline value x. Each table is named after its kind.
EVERY_KIND = {
    "pattern": {"bins": 30, "azimuth_range": [-45, 45]},
    "cake": {"cake": "120x8", "errors": "poisson"},
    "profile": {"profile": 12, "range": [19, 21]},
    "map": {"map": "12x12"},
    "peak": {"peak": [30, 35.5]},
    "regions": {"regions": {"ring": {"ring": [19, 21]}}},
    "statistics": {"kind": "statistics"},
    "sum_by": {"sum_by": "x"},
    "fit": {"fit": [27, 36.5], "input": "cake", "shape": "gaussian"},
    "strain": {"strain": "fit", "d0": 1.91331},
    "lattice": {"space_group": "Fm-3m", "cell": 5.41, "range": [15, 43]},
    "guinier": {"guinier": True, "range": [0.5, 12]},
    "over": {"input": "statistics.total", "over": ["x"]},
    "spots": {"spots": True},
}


def write_calibration(path, shape=SHAPE):
    pixel = 0.032 / shape[1]
    square = {"Rot1": 0, "Rot2": 0, "Rot3": 0, "Poni1": shape[0] * pixel / 2, "Poni2": 0.016}
    return write_poni(path, shape, pixel=pixel, Distance=0.1, Wavelength=2.7e-11, **square)


def ceria_frames(poni, count):
    """With small-angle scattering, and one Bragg spot."""
    q = pyFAI.load(str(poni)).center_array(unit="q_nm^-1")
    mean = 2 + 3000 * np.exp(-((q * 0.25) ** 2) / 3)
    width = 45 / q.shape[1]
    mean += sum(height * np.exp(-0.5 * ((q - centre) / width) ** 2) for centre, height in RINGS.items())
    mean[3:5, 3:5] += 500
    return np.random.default_rng(5).poisson(mean, (count, *q.shape)).astype("int32")


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(member)}" for key, member in value.items()) + "}"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def write_settings(path, **settings):
    path.write_text("".join(f"{key} = {as_toml(value)}\n" for key, value in settings.items()))
    return path
