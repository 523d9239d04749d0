"""Peers on one core: bslz4_to_sparse, which fuses decoding with the sparse product, and MAX IV's azint."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from peer_frames import BINS, Frames, repeated_rates


def time_bslz4_to_sparse(frames: Frames) -> Iterator[tuple[str, str, list[float]]]:
    from bslz4_to_sparse import chunk2sparseCSC

    mask = frames.mask()
    expected = frames.geometry.integrate1d(frames.first, BINS, mask=mask, method=("bbox", "csc", "cython"))
    matrix = frames.geometry.engines[expected.method].engine
    integrate = chunk2sparseCSC((mask == 0).astype(np.uint8), matrix, frames.first.dtype)
    # No pixel passes this cut, so only the pattern is made.
    cut = 65534 if frames.first.itemsize == 2 else 2**31 - 1
    np.testing.assert_allclose(integrate(frames.chunks[0], cut)[2], expected.sum_signal, rtol=1e-6)
    rates = repeated_rates(lambda turn: integrate(frames.chunks[turn % len(frames.chunks)], cut))
    yield "bslz4_to_sparse", "CPU, 1 core: pattern", rates


def time_azint(frames: Frames) -> Iterator[tuple[str, str, list[float]]]:
    """It is given a frame that is decoded already, and integrates it on one core."""
    import azint
    from azint.detector import Detector

    geometry, mask = frames.geometry, frames.mask()
    detector = Detector(geometry.detector.pixel1, geometry.detector.pixel2, frames.first.shape)
    pose = (geometry.dist, geometry.poni1, geometry.poni2, geometry.rot1, geometry.rot2, geometry.rot3)
    expected = geometry.integrate1d(frames.first, BINS, mask=mask, unit="q_A^-1", method=("bbox", "csr", "cython"))
    half = (expected.radial[1] - expected.radial[0]) / 2
    edges = np.append(expected.radial - half, expected.radial[-1] + half)
    integrator = azint.AzimuthalIntegrator(azint.Poni(detector, *pose, geometry.wavelength), 4, edges, mask=mask)
    # Its matrix has the mask already, and it would else apply it to every frame again.
    integrator.mask = None
    # It splits pixels into 4 x 4 parts, which agrees with bounding boxes only roughly.
    filled = expected.count > 1000
    ratio = integrator.integrate(frames.first)[0][filled] / expected.intensity[filled]
    np.testing.assert_allclose(np.nanmedian(ratio), 1, rtol=0.01)
    yield "azint", "CPU, 1 core: pattern", repeated_rates(lambda _turn: integrator.integrate(frames.first))
