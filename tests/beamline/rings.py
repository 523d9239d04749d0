"""A service that fits one ring, and frames with that ring."""

import numpy as np

from tests.support.data import write_poni
from tests.support.saving import end, start
from tests.support.service import Service
from tests.support.serving import new_series
from tests.support.streams import v2_array, v2_image

SHAPE, PIXEL, DISTANCE, WAVELENGTH, RING = (64, 64), 5e-4, 0.1, 1e-10, 6.0
SETTINGS = """
bins = 60
range = [3, 9]
errors = "poisson"
solid_angle = false
[reductions.ring]
fit = [4.5, 7.5]
shape = "gaussian"
follow = false
"""


def ring_frame(offset=0.0, seed=0):
    """Of a sample that stands so many millimetres too near the detector."""
    radius = PIXEL * np.hypot(*(np.indices(SHAPE) - 31.5))
    q = 4e-9 * np.pi / WAVELENGTH * np.sin(np.arctan2(radius, DISTANCE - offset / 1000) / 2)
    return np.random.default_rng(seed).poisson(50 + 5000 * np.exp(-0.5 * ((q - RING) / 0.3) ** 2)).astype("uint16")


def ring_image(series, number, offset=0.0, **fields):
    return v2_image({"threshold_1": v2_array(ring_frame(offset, series + number), None)}, number, series, **fields)


def ring_series(count, offset=0.0):
    series = new_series()
    return [start(series, count), *(ring_image(series, number, offset) for number in range(count)), end(series)]


def ring_poni(folder):
    centred = {"Distance": DISTANCE, "Poni1": 32 * PIXEL, "Poni2": 32 * PIXEL, "Rot1": 0, "Rot2": 0, "Rot3": 0}
    return write_poni(folder / "ring.poni", SHAPE, PIXEL, Wavelength=WAVELENGTH, **centred)


def ring_service(program, folder, *flags, save=True, **options):
    poni = ring_poni(folder)
    (folder / "ring.toml").write_text(SETTINGS)
    saving = ["--save", folder / "saved"] if save else []
    return Service(program, "--config", folder / "ring.toml", "--poni", poni, *saving, *flags, **options)
