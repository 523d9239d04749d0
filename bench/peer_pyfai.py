"""pyFAI's OpenCL engine behind silx's OpenCL decoder: compressed chunks in host memory to results there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from peer_frames import BINS, Frames, repeated_rates


def time_pyfai(frames: Frames) -> Iterator[tuple[str, str, list[float]]]:
    import pyopencl  # noqa: F401  Without it pyFAI would quietly use the CPU.
    from silx.opencl.codec.bitshuffle_lz4 import BitshuffleLz4

    mask = frames.mask()
    solid_angle = frames.geometry.solidAngleArray(mask.shape).astype(np.float32)

    def engine_for(split: str) -> Any:
        method = (split, "csr", "opencl", "gpu")
        result = frames.geometry.integrate1d(frames.first, BINS, mask=mask, method=method)
        if result.method.impl_lower != "opencl":
            raise ImportError("pyFAI found no OpenCL GPU")
        return frames.geometry.engines[result.method].engine

    def rates_of(engine: Any, reduce: Callable[..., Any], expected: Any) -> list[float]:
        decoder = BitshuffleLz4(max(map(len, frames.chunks)), mask.size, frames.first.dtype, ctx=engine.ctx)

        def work(turn: int) -> Any:
            pixels = decoder.decompress(frames.chunks[turn % len(frames.chunks)])
            decoder.queue.finish()
            # The checksum spares it from hashing the solid angle for every frame.
            return reduce(pixels, solidangle=solid_angle, solidangle_checksum=1)

        # It sums in float32, which can tip single pixels across a filter's threshold.
        agrees = np.isclose(work(0).intensity, expected.intensity, rtol=1e-2)
        assert agrees.mean() > 0.9, f"only {agrees.mean():.0%} of the bins agree with pyFAI's CPU engine"
        return repeated_rates(work)

    on_cpu = {"data": frames.first, "npt": BINS, "mask": mask}
    engine = engine_for("bbox")
    expected = frames.geometry.integrate1d(**on_cpu, method=("bbox", "csr", "cython"))
    yield "pyFAI OpenCL: pattern", "pinned host to host: pattern", rates_of(engine, engine.integrate_ng, expected)

    engine = engine_for("no")
    expected = frames.geometry.sigma_clip(**on_cpu, method=("no", "csr", "cython"), error_model="azimuthal")
    clip = partial(engine.sigma_clip, error_model=expected.error_model, cutoff=5, cycle=5)
    yield "pyFAI OpenCL: sigma clipping", "host to host: sigma clipping", rates_of(engine, clip, expected)

    engine = engine_for("full")
    expected = frames.geometry.medfilt1d_ng(**on_cpu, method=("full", "csr", "cython"))
    yield "pyFAI OpenCL: median", "host to host: median", rates_of(engine, engine.medfilt, expected)
