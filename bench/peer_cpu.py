"""bslz4_to_sparse: decoding fused with the sparse product, on one core."""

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
