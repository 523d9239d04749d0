"""Powder rings with a known cell."""

import itertools

import numpy as np
import pyFAI

from tests.support.data import write_poni
from tests.support.peaks import pseudo_voigt

NUMBERS = ("a", "b", "c", "alpha", "beta", "gamma")
CENTRING = {
    "P": lambda h, k, m: True,
    "I": lambda h, k, m: (h + k + m) % 2 == 0,
    "C": lambda h, k, m: (h + k) % 2 == 0,
    "F": lambda h, k, m: h % 2 == k % 2 == m % 2,
    "R": lambda h, k, m: (k + m - h) % 3 == 0,
}


def reflections_of(cell, centring):
    """The q in 1/nm of each, in an order that does not depend on the cell."""
    a, b, c = cell[:3]
    x, y, z = np.cos(np.radians(cell[3:]))
    metric = [[a * a, a * b * z, a * c * y], [a * b * z, b * b, b * c * x], [a * c * y, b * c * x, c * c]]
    indices = np.array([one for one in itertools.product(range(-9, 10), repeat=3) if CENTRING[centring](*one)])
    return 20 * np.pi * np.sqrt(np.einsum("ni,ij,nj->n", indices, np.linalg.inv(metric), indices))


def lines_of(cell, centring="P", seed=0):
    """The q in 1/nm and the area of each line. The areas scatter about what the multiplicities give."""
    q = reflections_of(cell, centring)
    q, count = np.unique(q[(q > 0) & (q < 62)].round(8), return_counts=True)
    area = count / q**2 * np.random.default_rng(seed).uniform(0.3, 1.7, len(q))
    return q, area / area.max()


class Powder:
    """A strip of detector that sees q from about 8 to 58 nm⁻¹, with a pixel for each 0.1 nm⁻¹."""

    def __init__(self, folder, shape=(16, 500), **changes):
        place = {"Poni1": shape[0] * 37.5e-6, "Poni2": -0.012 * shape[1] / 1000, "Distance": 0.18 * shape[1] / 1000}
        square = {"Rot1": 0, "Rot2": 0, "Rot3": 0, "Wavelength": 5e-11}
        self.poni = write_poni(folder / "powder.poni", shape, **place | square | changes)
        integrator = pyFAI.load(str(self.poni))
        self.q = integrator.center_array(shape, unit="q_nm^-1")
        self.solid_angle = integrator.solidAngleArray(shape)

    def mean(self, level, *phases, width=0.35, eta=0.2):
        """The counts that are expected in each pixel. A phase is its lines, and the area of the strongest."""
        grid = np.linspace(0, 70, 14000)
        profile = level * (0.5 + np.exp(-grid / 40))
        for (centres, areas), amount in phases:
            for centre, area in zip(centres, areas, strict=True):
                profile += pseudo_voigt(grid, amount * area, centre, width * (0.85 + centre / 200), eta)
        return np.interp(self.q, grid, profile) * self.solid_angle


def cubic(a):
    return (a, a, a, 90, 90, 90)


# The symbol, the cell to start from, and the true one.
SYSTEMS = {
    "cubic": ("Fm-3m", [5.41], cubic(5.25)),
    "tetragonal": ("I4/mmm", [3.8, 9.5], (3.86, 3.86, 9.42, 90, 90, 90)),
    "nearly_cubic": ("P4mm", [3.99, 4.04], (3.96, 3.96, 4.0, 90, 90, 90)),
    "hexagonal": ("P6/mmm", [3.25, 5.2], (3.19, 3.19, 5.04, 90, 90, 120)),
    "trigonal": ("R-3m", [4.76, 12.99], (4.8, 4.8, 13.3, 90, 90, 120)),
    "rhombohedral": ("R-3m:R", [4.75, 57.2], (4.68, 4.68, 4.68, 57.9, 57.9, 57.9)),
    "orthorhombic": ("Pmmm", [3.1, 4.2, 5.5], (3.16, 4.17, 5.62, 90, 90, 90)),
    "monoclinic": ("C2/m", [6.4, 3.4, 5.1, 104], (6.28, 3.37, 5.02, 90, 104.8, 90)),
    "unique_c": ("P112/m", [3.3, 4.1, 4.9, 99], (3.35, 4.12, 5.0, 90, 90, 98.4)),
    "triclinic": ("P-1", [3.2, 3.9, 4.7, 84, 98, 106], (3.24, 3.93, 4.78, 84.4, 97.6, 106.3)),
}


def lines_of_system(name, seed=0):
    symbol, _, truth = SYSTEMS[name]
    return lines_of(truth, "P" if symbol.endswith(":R") else symbol[0], seed)
