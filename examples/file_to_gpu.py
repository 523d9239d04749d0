"""From an HDF5 file to frames, a pattern and a cake, handed to each array library that is installed.

    python examples/file_to_gpu.py frames.h5 calibration.poni --plot result.png

Checks the frames against h5py and the patterns against pyFAI. Needs h5py, hdf5plugin, pyFAI and matplotlib.
"""

import argparse
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import h5py
import hdf5plugin  # noqa: F401 (lets h5py decode the frames, for the check)
import numpy as np
import pyFAI
import ringstream
from matplotlib.figure import Figure

BINS, SLICES = 500, 36

# Each function borrows an array, and returns the address that the library sees and the values that it reads.
Borrowed = tuple[int, Any]


def in_numpy(array: Any) -> Borrowed:
    borrowed = np.from_dlpack(array)
    return borrowed.ctypes.data, borrowed


def in_cupy(array: Any) -> Borrowed:
    import cupy

    borrowed = cupy.asarray(array)
    return borrowed.data.ptr, borrowed.get()


def in_torch(array: Any) -> Borrowed:
    import torch

    borrowed = torch.from_dlpack(array)
    return borrowed.data_ptr(), borrowed.cpu().numpy()


def in_jax(array: Any) -> Borrowed:
    # JAX would otherwise take most of the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    borrowed = jax.numpy.from_dlpack(array)
    return borrowed.unsafe_buffer_pointer(), np.asarray(borrowed)


def in_numba(array: Any) -> Borrowed:
    from numba import cuda

    borrowed = cuda.as_cuda_array(array)
    return borrowed.__cuda_array_interface__["data"][0], borrowed.copy_to_host()


def in_pycuda(array: Any) -> Borrowed:
    import pycuda.autoprimaryctx
    import pycuda.gpuarray

    borrowed = pycuda.gpuarray.GPUArray(array.shape, array.dtype, gpudata=array.ptr, base=array)
    return int(borrowed.gpudata), borrowed.get()


def in_tensorflow(array: Any) -> Borrowed:
    import tensorflow

    dlpack = tensorflow.experimental.dlpack
    borrowed = dlpack.from_dlpack(array.__dlpack__())
    # TensorFlow does not tell its addresses.
    return 0, borrowed.numpy()


def hand_over(frames: Any, on_gpu: bool) -> None:
    libraries: dict[str, Callable[[Any], Borrowed]] = {"torch": in_torch, "jax": in_jax, "tensorflow": in_tensorflow}
    libraries |= {"cupy": in_cupy, "numba": in_numba, "pycuda": in_pycuda} if on_gpu else {"numpy": in_numpy}
    ours = frames.ptr if on_gpu else frames.ctypes.data
    for name, borrow in libraries.items():
        if find_spec(name) is None:
            print(f"{name}: not installed")
            continue
        try:
            address, values = borrow(frames)
        # A build for the CPU alone refuses GPU memory, and each library in its own way.
        except Exception as error:
            print(f"{name}: FAILED to take the frames: {error!r}")
            continue
        np.testing.assert_array_equal(values, frames.get())
        print(f"{name}: same values" + (", same memory" if address == ours else ""))


def check_against_pyfai(poni: str, frame: Any, radial: ringstream.Patterns, cake: ringstream.Patterns) -> None:
    # pyFAI leaves out NaN, so the pixels that the detector has flagged become that.
    flagged = frame == np.iinfo(frame.dtype).max if frame.dtype.kind == "u" else (frame < 0) & (frame.dtype.kind == "i")
    counts = np.where(flagged, np.nan, frame).astype(np.float32)
    integrator = pyFAI.load(poni)
    options = {"method": ("bbox", "csr", "cython"), "unit": "q_nm^-1"}
    for ours, theirs in [
        (radial, integrator.integrate1d(counts, BINS, **options)),
        (cake, integrator.integrate2d(counts, BINS, SLICES, **options)),
    ]:
        expected = np.where(theirs.count > 0, theirs.intensity, np.nan)
        np.testing.assert_allclose(ours.intensity.get()[0], expected, rtol=1e-6)
        print(f"{ours.name}: equals pyFAI's")


def plot(path: str, frame: Any, radial: ringstream.Patterns, cake: ringstream.Patterns) -> None:
    figure = Figure(figsize=(14, 4), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    left.imshow(frame, vmin=0, vmax=np.percentile(frame, 90) * 2 + 1)
    left.set(title="frame")
    middle.plot(radial.radial, radial.intensity.get()[0])
    middle.set(title="pattern", xlabel=radial.unit, ylabel="intensity")
    right.pcolormesh(cake.radial, cake.azimuth, cake.intensity.get()[0])
    right.set(title="cake", xlabel=cake.unit, ylabel="azimuth (degrees)")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("poni")
    parser.add_argument("--dataset", default="/entry/data/data")
    parser.add_argument("--frames", type=int, default=16, help="how many to read at most")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--plot", default="file_to_gpu.png")
    arguments = parser.parse_args()

    with h5py.File(arguments.file) as file:
        dataset = file[arguments.dataset]
        count = min(len(dataset), arguments.frames)
        chunks = [dataset.id.read_direct_chunk((index, 0, 0)) for index in range(count)]
        reducer = ringstream.Reducer(
            arguments.poni, like=dataset, bins=BINS, cake=(BINS, SLICES), device=arguments.device
        )
        by_h5py = dataset[:count]

    frames = reducer.decompress(chunks)
    patterns = reducer.all_patterns(chunks)

    np.testing.assert_array_equal(frames.get(), by_h5py)
    print(f"{count} frames on {reducer.device}: equal h5py's")
    check_against_pyfai(arguments.poni, by_h5py[0], patterns["radial"], patterns["cake"])
    hand_over(frames, on_gpu=reducer.device != "cpu")
    plot(arguments.plot, by_h5py[0], patterns["radial"], patterns["cake"])


if __name__ == "__main__":
    main()
