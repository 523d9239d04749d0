"""A small experiment, reduced with plain NumPy. Only the pixels' coordinates come from pyFAI."""

import numpy as np
import pyFAI

from tests.support.data import flagged_as_nan, write_poni

SHAPE = (96, 112)
EDGES = np.linspace(1.0, 8.0, 29)
# Unsplit pixels and explicit edges make every pattern a plain histogram.
HISTOGRAM = f"split = 'none'\nedges = {EDGES.tolist()}\n"


class Experiment:
    def __init__(self, folder, **calibration):
        self.folder = folder
        self.poni = write_poni(folder / "calibration.poni", SHAPE, **calibration)
        integrator = pyFAI.load(str(self.poni))
        self.q = integrator.center_array(SHAPE, unit="q_nm^-1")
        self.chi = np.degrees(integrator.center_array(SHAPE, unit="chi_rad"))
        self.solid_angle = integrator.solidAngleArray(SHAPE)

    def save(self, name, image):
        np.save(self.folder / name, image)
        return self.folder / name

    def config(self, text):
        path = self.folder / "settings.toml"
        path.write_text(f"poni = 'calibration.poni'\n{text}")
        return path

    def sums(self, frames, mask=False, flat=1.0, dark=0.0, edges=EDGES):
        """Signal, normalization and counting variance, each [frames, bins]."""
        rows = []
        for frame in frames:
            counts = flagged_as_nan(frame).astype(np.float64)
            normalization = self.solid_angle * flat
            valid = np.isfinite(counts - dark + normalization) & (normalization != 0) & ~np.asarray(mask)
            bins = np.searchsorted(edges, self.q[valid], side="right")
            terms = (counts - dark, normalization, counts)
            rows.append([np.bincount(bins, term[valid], len(edges) + 1)[1:-1] for term in terms])
        return np.array(rows).swapaxes(0, 1)

    def intensity(self, frames, **corrections):
        signal, normalization, _ = self.sums(frames, **corrections)
        with np.errstate(invalid="ignore"):
            return signal / normalization


def centres(edges):
    return (edges[1:] + edges[:-1]) / 2
