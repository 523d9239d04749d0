"""nvCOMP's batched LZ4 decoder, alone and with its own bit transpose: no sums, and the blocks found beforehand."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
from peer_frames import Frames, repeated_rates

BLOCK_BYTES = 8192
BATCH = 256
# Of nvcompType_t, by the bytes of a pixel, and of nvcompBitshuffleMode_t.
UNSIGNED_TYPES = {1: 1, 2: 3, 4: 5}
LEAST_BITS_FIRST = 2


class _Options(ctypes.Structure):
    """nvcompBatchedLZ4DecompressOpts_t, whose defaults are all zero."""

    _fields_ = (
        ("backend", ctypes.c_int),
        ("sort_before_hw_decompress", ctypes.c_int),
        ("data_type", ctypes.c_int),
        ("bitshuffle_mode", ctypes.c_int),
        ("reserved", ctypes.c_char * 48),
    )


def _blocks(chunk: bytes) -> npt.NDArray[np.uint64]:
    """Each LZ4 block's offset and length."""
    count = -(-int.from_bytes(chunk[:8], "big") // BLOCK_BYTES)
    found, position = [], 12
    for _ in range(count):
        length = int.from_bytes(chunk[position : position + 4], "big")
        found.append((position + 4, length))
        position += 4 + length
    return np.array(found, np.uint64)


def _address(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.data.ptr)


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"nvCOMP failed with status {status}")


def time_nvcomp(frames: Frames) -> Iterator[tuple[str, str, list[float]]]:
    import cupy
    from nvidia.libnvcomp import load_library

    library = load_library()
    distinct = [(np.frombuffer(chunk, np.uint8), _blocks(chunk)) for chunk in frames.chunks]
    batch = [distinct[index % len(distinct)] for index in range(BATCH)]
    on_card = [cupy.asarray(chunk) for chunk, _ in batch]
    sources = cupy.asarray(
        np.concatenate(
            [blocks[:, 0] + np.uint64(chunk.data.ptr) for chunk, (_, blocks) in zip(on_card, batch, strict=True)]
        )
    )
    lengths = cupy.asarray(np.concatenate([blocks[:, 1] for _, blocks in batch]))
    count = ctypes.c_size_t(len(sources))
    output = cupy.empty((len(sources), BLOCK_BYTES), np.uint8)
    targets = cupy.arange(len(sources), dtype=np.uint64) * BLOCK_BYTES + np.uint64(output.data.ptr)
    room, decoded = cupy.full(len(sources), BLOCK_BYTES, np.uint64), cupy.zeros(len(sources), np.uint64)
    statuses = cupy.zeros(len(sources), np.int32)

    def rates_with(options: _Options) -> list[float]:
        scratch_bytes = ctypes.c_size_t()
        sizes = (
            count,
            ctypes.c_size_t(BLOCK_BYTES),
            options,
            ctypes.byref(scratch_bytes),
            ctypes.c_size_t(output.size),
        )
        _check(library.nvcompBatchedLZ4DecompressGetTempSize(*sizes, None))
        scratch = cupy.empty(scratch_bytes.value + 1, np.uint8)

        def work(_: int) -> None:
            inputs = map(_address, (sources, lengths, room, decoded))
            rest = (count, _address(scratch), scratch_bytes, _address(targets), options, _address(statuses), None)
            _check(library.nvcompBatchedLZ4DecompressAsync(*inputs, *rest))
            cupy.cuda.Device().synchronize()

        # Repetitions agree to a thousandth, so they can be short.
        rates = repeated_rates(work, BATCH, seconds=0.05)
        assert not statuses.any()
        return rates

    pixels = frames.first.ravel()
    rates = rates_with(_Options())
    first_block = pixels[: BLOCK_BYTES // pixels.itemsize]
    np.testing.assert_array_equal(
        output[0, : first_block.size // 8].get(), np.packbits(first_block & 1, bitorder="little")
    )
    yield "nvCOMP: the LZ4 stage", "on the card: pattern", rates

    rates = rates_with(_Options(data_type=UNSIGNED_TYPES[pixels.itemsize], bitshuffle_mode=LEAST_BITS_FIRST))
    in_blocks = pixels[: pixels.size // 8 * 8]
    np.testing.assert_array_equal(output.ravel()[: in_blocks.nbytes].get().view(pixels.dtype), in_blocks)
    yield "nvCOMP: LZ4 and bitshuffle", "on the card: pattern", rates
