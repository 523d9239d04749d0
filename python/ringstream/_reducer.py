"""Decodes and integrates frames on a GPU or the CPU."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ringstream import _core
from ringstream._arrays import Array, copy_to_engine, result_array
from ringstream._calibrated import CalibratedReductions
from ringstream._chunks import BatchMaker, DeviceChunks, codec_of, header_of, raise_fault
from ringstream._device import Device
from ringstream._errors import InputError
from ringstream._files import FrameFiles, Inputs, as_frame_files, header_of_files, reduce_frame_files, warn_of_misfit
from ringstream._matrix import MatrixReduction
from ringstream._options import FilePath, shows_keywords
from ringstream._patterns import Patterns
from ringstream._view import View

# Dense arrays of any library are the last.
Frames: TypeAlias = Iterable[bytes | tuple[int, bytes]] | DeviceChunks | FrameFiles | Inputs | Any

# The engines do not compute these, so they stay NumPy arrays, like the axes.
_FRAME_STAMPS = ("frame", "time", "exposure", "timestamp", "last_frame", "frame_count", "level", "radial")


@dataclass(frozen=True, eq=False)
class SparseFrames:
    """The pixels above a cut. ``indices, values = sparse[i]`` gives those of frame i.

    Attributes:
        offsets: NumPy, [n + 1]. Frame i has the entries from ``offsets[i]`` up to ``offsets[i + 1]``.
        indices: uint32, row × columns + column, rising within a frame.
        values: Of the pixel type, or of int32 or float32 where that is converted.
    """

    offsets: NDArray[np.int64]
    indices: Array
    values: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, frame: int) -> tuple[Any, Any]:
        frame = range(len(self))[frame]
        entries = slice(int(self.offsets[frame]), int(self.offsets[frame + 1]))
        return self.indices[entries], self.values[entries]


def _frame_shape(shape: Sequence[int] | None) -> tuple[int, int] | None:
    if shape is None:
        return None
    if len(shape) != 2 or min(shape) < 1:
        raise InputError(f"shape is {tuple(shape)}; expected (rows, columns)")
    return operator.index(shape[0]), operator.index(shape[1])


class Reducer:
    """Decodes and integrates frames. Calls release the GIL, and may come from several threads at once.

    Every call takes its frames in one of four forms: chunks as h5py's ``read_direct_chunk`` returns them (or just
    their bytes), `DeviceChunks`, a dense (n, rows, columns) array of any library with any strides, or CBF, TIFF and EDF
    files, as `FrameFiles` or as what that is made from. Results are complete on return: `DeviceArray` on a GPU,
    `HostArray` on the CPU. A bad chunk raises `ChunkError`. Pixels of 64 bits are narrowed to float32.

    Unlike `reduce`, it does not apply a file's offset, its scaling or its masks for single frames. It does not survive
    ``fork``, so make it in the child.

    Args:
        source: A PONI file, a pyFAI CSR or CSC engine, or a SciPy sparse matrix of (bins, pixels). A detector that
            moves has ``goniometer=FILE`` in its place. The engine is ``ai.engines[result.method].engine``, and gives
            pyFAI's intensities with ``normalization=ai.solidAngleArray()``.
        like: An h5py dataset, which gives `shape`, `dtype` and `codec`. Its file gives the valid range and, with a PONI
            file, the detector's mask. Or frame files, which give `shape` and `dtype`. A DECTRIS data file states
            neither its mask nor its saturation, so give those yourself.
        shape: (rows, columns), if neither the calibration nor the mask tells.
        dtype: The chunks' pixel type.
        codec: "bslz4" (the default), "bszstd", "lz4", "lz4_block" or "raw".
        saturation: Pixels above this count are left out.
        device: "auto", "cpu", "cuda" or "cuda:N".
        threads: CPU threads; 0 means all cores.
        config: A settings file of the service, whose reductions are used. Options win over it.
        **options: With a PONI file, the service's: ``bins=500, cake=(500, 36), errors="poisson"``; masks, ``flat``
            and ``dark`` are files or arrays. With a matrix: ``mask``, ``errors``, ``negative_pixels``, and
            ``normalization`` and ``dark`` for each pixel. Non-zero means masked.
    """

    @shows_keywords(_core.reduction_keywords())
    def __init__(
        self,
        source: FilePath | Any = None,
        *,
        like: Any = None,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        codec: str | None = None,
        saturation: int | None = None,
        device: str = "auto",
        threads: int = 0,
        config: FilePath | None = None,
        **options: Any,
    ) -> None:
        if (files := as_frame_files(like)) is not None:
            like = files
        if like is not None:
            if not hasattr(like, "shape") or not hasattr(like, "dtype"):
                raise InputError(f"like is a {type(like).__name__}; expected the h5py dataset or files of the frames")
            shape = like.shape[-2:] if shape is None else shape
            dtype = like.dtype if dtype is None else dtype
            codec = codec or (codec_of(like) if hasattr(like, "id") else None)
        codec = codec or "bslz4"
        pixel_type = None if dtype is None else np.dtype(dtype)
        if pixel_type is not None and not pixel_type.isnative:
            raise InputError(f"the pixel type is {pixel_type.str}; expected a little-endian one")
        if codec not in _core.Codec.__members__:
            raise InputError(f"codec is '{codec}'; expected one of {', '.join(_core.Codec.__members__)}")
        if saturation is not None and not 0 <= saturation < 2**32:
            raise InputError(f"saturation is {saturation}; expected 0 to {2**32 - 1}")
        if not isinstance(device, str):
            raise InputError(f"device is {device!r}; expected a text: auto, cpu, cuda or cuda:N")
        if not 0 <= threads <= 4096:
            raise InputError(f"threads is {threads}; expected 0 to 4096")

        header = header_of(like) if hasattr(like, "id") else _core.FileHeader()
        if files is not None:
            header = header_of_files(files)
        self._device = Device(_core.make_engine(device, threads))
        self._reductions: CalibratedReductions | MatrixReduction
        if source is None or isinstance(source, str | os.PathLike):
            options |= {} if source is None else {"poni": source}
            self._reductions = CalibratedReductions(config, _frame_shape(shape), header, threads, options)
        else:
            options |= {} if config is None else {"config": config}
            self._reductions = MatrixReduction(source, _frame_shape(shape), options)
        self._mask_was_tried = False
        saturation = None if saturation is None else int(saturation)
        self._batch = BatchMaker(
            self._device, self.shape, pixel_type, _core.Codec[codec], saturation, self._reductions.plan, header
        )

    @property
    def device(self) -> str:
        """Where it runs: "cpu", or such as "cuda:0"."""
        return self._device.name

    @property
    def shape(self) -> tuple[int, int]:
        """A frame's (rows, columns)."""
        return self._reductions.shape

    @property
    def names(self) -> tuple[str, ...]:
        """Its reductions. The first is the default of `integrate` and `patterns`."""
        return self._reductions.names

    def __repr__(self) -> str:
        return f"<Reducer of {self.shape} frames to {', '.join(self.names)} on {self.device}>"

    def decompress(self, chunks: Frames) -> Array:
        """Returns the dense frames, (n, rows, columns), of the pixel type. No mask is applied."""
        with self._device.worker() as worker:
            batch = self._batch(chunks, worker)
            result = worker.decompress(batch.native, self._device.is_gpu)
        raise_fault(result.fault)
        return self._array(result.pixels, batch.dtype, (batch.count, *self.shape))

    def integrate(self, chunks: Frames, name: str | None = None) -> Array:
        """Returns the float64 sums of weight × count, (n, bins): pyFAI's ``sum_signal``.

        Bins are in the matrix's own order: q-major for pyFAI's cake, azimuth-major for a cake from a PONI file.
        """
        plan = self._reductions.plan_of_sums(self._name(name))
        with self._device.worker() as worker:
            if (files := as_frame_files(chunks)) is not None and len(files):
                result, damaged = self._reduce_files(files, worker, plan)
                sums = View.of_buffer(result.integrations[0].signal, np.float64, (len(files), plan.bins)).to_numpy()
                sums[damaged] = np.nan
                return copy_to_engine(View.of_numpy(sums), self._device, worker)
            batch = self._batch.reducible(chunks, worker)
            result = worker.reduce(plan, batch.native, self._device.is_gpu)
        raise_fault(result.fault)
        return self._array(result.integrations[0].signal, np.float64, (batch.count, plan.bins))

    def decompress_from_device(self, buffer: Any, offsets: ArrayLike, lengths: ArrayLike) -> Array:
        """`decompress` for chunks that already lie in GPU memory; see `DeviceChunks`."""
        return self.decompress(DeviceChunks(buffer, offsets, lengths))

    def integrate_from_device(
        self, buffer: Any, offsets: ArrayLike, lengths: ArrayLike, name: str | None = None
    ) -> Array:
        """`integrate` for chunks that already lie in GPU memory; see `DeviceChunks`."""
        return self.integrate(DeviceChunks(buffer, offsets, lengths), name)

    def patterns(
        self,
        chunks: Frames,
        name: str | None = None,
        *,
        exposure: ArrayLike | None = None,
        values: Mapping[str, ArrayLike] | None = None,
    ) -> Patterns:
        """Returns one reduction as the service publishes it, with axes and errors. Axes are NumPy arrays.

        `exposure` and the beamline `values` give a number for each frame, for reductions normalized by them, and
        for a goniometer's positions or a varying energy. Files bring their own.
        """
        name = self._name(name)
        return self._finished(chunks, [name], exposure, values)[name]

    def all_patterns(
        self, chunks: Frames, *, exposure: ArrayLike | None = None, values: Mapping[str, ArrayLike] | None = None
    ) -> dict[str, Patterns]:
        """`patterns` for every reduction, by name, from one decode."""
        return self._finished(chunks, self.names, exposure, values)

    def sparsify(self, chunks: Frames, cut: float) -> SparseFrames:
        """Returns the pixels above `cut` that are neither masked nor flagged."""
        if math.isnan(cut):
            raise InputError("cut is NaN; expected a count")
        with self._device.worker() as worker:
            batch = self._batch.reducible(chunks, worker, widen=True)
            if cut < 0:
                # Only a reduction tells of negative integers that may be data.
                raise_fault(worker.reduce(self._reductions.plan, batch.native, self._device.is_gpu).fault)
            result = worker.sparsify(self._reductions.plan, batch.native, float(cut), self._device.is_gpu)
        raise_fault(result.fault)
        offsets = np.array(result.first or [0], np.int64)
        entries = (int(offsets[-1]),)
        indices = self._array(result.indices, np.uint32, entries)
        return SparseFrames(offsets, indices, self._array(result.values, batch.dtype, entries))

    def _name(self, name: str | None) -> str:
        if name is not None and name not in self.names:
            raise InputError(f"there is no reduction '{name}'; expected one of {', '.join(self.names)}")
        return name or self.names[0]

    def _array(self, buffer: _core.Buffer, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
        return result_array(View.of_buffer(buffer, dtype, shape), self._device)

    def _reduce_files(
        self, files: FrameFiles, worker: _core.Worker, plan: _core.Plan
    ) -> tuple[_core.BatchResult, list[int]]:
        if files.shape[1:] != self.shape:
            raise InputError(f"{files.paths[0]} has frames of {files.shape[1:]}; expected {self.shape}")
        warn_of_misfit(files, plan, try_mask=not self._mask_was_tried)
        self._mask_was_tried = True
        return reduce_frame_files(files, self._device, worker, plan, self._batch.saturation)

    def _finished(
        self, chunks: Frames, names: Sequence[str], exposure: ArrayLike | None, values: Mapping[str, ArrayLike] | None
    ) -> dict[str, Patterns]:
        # Backgrounds, monitors and peaks are the service's own host code, so the results make a round trip.
        with self._device.worker() as worker:
            if (files := as_frame_files(chunks)) is not None and len(files):
                count = len(files)
                if isinstance(self._reductions, CalibratedReductions):
                    values = {**files.values, **(values or {})}
                    if exposure is None and not np.isnan(files.exposure).all():
                        exposure = files.exposure
                parts = [self._reduce_files(files[run], worker, plan)[0] for run, plan in self._plans(count, values)]
            else:
                batch = self._batch.reducible(chunks, worker)
                count = batch.count
                parts = [
                    worker.reduce(plan, batch.native.part(run.start, run.stop), False)
                    for run, plan in self._plans(count, values)
                ]
            result = parts[0] if len(parts) == 1 else _core.BatchResult.joined(parts)
            raise_fault(result.fault)
            finished = self._reductions.finish(result, count, exposure, values or {})
            return {name: self._on_engine(finished[name], worker) for name in names}

    def _plans(self, count: int, values: Mapping[str, ArrayLike] | None) -> Iterable[tuple[slice, _core.Plan]]:
        if isinstance(self._reductions, CalibratedReductions):
            return self._reductions.plans(count, values or {})
        return [(slice(0, count), self._reductions.plan)]

    def _on_engine(self, patterns: Patterns, worker: _core.Worker) -> Patterns:
        arrays = {
            name: copy_to_engine(View.of_numpy(array), self._device, worker)
            if patterns.by_frame(name) and name not in _FRAME_STAMPS
            else array.copy()
            for name, array in patterns.arrays.items()
        }
        return replace(patterns, arrays=arrays)
