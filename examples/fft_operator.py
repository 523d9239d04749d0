"""The service with a step of your own: each frame's log-scaled Fourier transform, published and saved as "fft".

    python examples/fft_operator.py tcp://eiger:9999 --poni calibration.poni
    python examples/live_viewer.py --image fft

It runs in CuPy on a GPU, and in NumPy on the CPU.
"""

import argparse
from importlib.util import find_spec
from typing import Any

import numpy as np
import ringstream

# A whole spectrum for each frame would be more data than the detector sends.
HALF_WIDTH = 64


def log_spectrum(xp: Any, frames: Any) -> Any:
    """The low frequencies, with zero at the centre. `xp` is NumPy or CuPy."""
    flagged = frames == np.iinfo(frames.dtype).max if frames.dtype.kind == "u" else frames < 0
    spectra = xp.fft.fft2(xp.where(flagged, 0, frames).astype(xp.float32))
    low = xp.arange(-HALF_WIDTH, HALF_WIDTH)
    return xp.log1p(xp.abs(spectra[:, low % frames.shape[1]][:, :, low % frames.shape[2]])).astype(xp.float32)


def fft(batch: ringstream.Batch) -> Any:
    if batch.device == "cpu":
        return log_spectrum(np, batch.data)
    import cupy

    # Before version 14, CuPy has only ExternalStream.
    wrap_stream = getattr(cupy.cuda.Stream, "from_external", None) or cupy.cuda.ExternalStream
    with cupy.cuda.Device(int(batch.device.removeprefix("cuda:"))), wrap_stream(batch.stream):
        return log_spectrum(cupy, cupy.asarray(batch.data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    for flag in ("--poni", "--save", "--publish", "--http", "--overload"):
        parser.add_argument(flag, help="as in ringstream serve")
    parser.add_argument("--device", default="auto" if find_spec("cupy") else "cpu")
    settings = vars(parser.parse_args())

    # CuPy compiles its kernels during the first call, so that call needs time.
    server = ringstream.serve(operators=[ringstream.Operator(fft, timeout=30)], **settings)
    server.wait()


if __name__ == "__main__":
    main()
