"""The arrays that the engines return."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NoReturn, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ringstream import _core
from ringstream._device import Device
from ringstream._view import View

DLPACK_CPU = 1
DLPACK_CUDA = 2
DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class DeviceArray:
    """A finished result in GPU memory, in the device's primary context.

    CuPy, PyTorch, JAX, Numba and others take it without a copy, through ``__cuda_array_interface__`` or DLPack. The
    memory lives as long as this array, a slice of it or any borrower does. It is reused only after the card has
    finished all queued work, so a reducer's call also waits for other libraries' kernels.

    JAX and TensorFlow need aligned arrays, so give them ``a[i:j].copy()`` in place of a slice. JAX keeps float64 only
    with ``jax_enable_x64``.
    """

    def __init__(self, view: View, device: Device) -> None:
        self._view = view
        self._device = device

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each dimension; the first counts frames."""
        return self._view.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._view.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        """The elements' NumPy type."""
        return self._view.dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the elements together."""
        return self._view.nbytes

    @property
    def device(self) -> str:
        """Such as "cuda:0"."""
        return self._device.name

    @property
    def ptr(self) -> int:
        """The address of the first element, valid while this array lives."""
        return self._view.address if self.size else 0

    def get(self) -> NDArray[Any]:
        """Returns a NumPy copy."""
        with self._device.worker() as worker:
            return self._view.to_numpy(worker).copy()

    def copy(self) -> DeviceArray:
        """Returns a compact copy on the same device, aligned to 256 bytes, as a slice may not be."""
        with self._device.worker() as worker:
            buffer = self._view.to_buffer(worker, self._view.on_device)
        return DeviceArray(View.of_buffer(buffer, self.dtype, self.shape), self._device)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, frames: SupportsIndex | slice) -> DeviceArray:
        """One frame or a range of them, in the same memory."""
        if not isinstance(frames, SupportsIndex | slice):
            raise TypeError("a DeviceArray is sliced by frame only; for more, pass it to an array library")
        count, stride = len(self), self.strides[0]
        shape, strides = self.shape[1:], self.strides[1:]
        if isinstance(frames, slice):
            chosen = range(count)[frames]
            if chosen.step < 0:
                raise IndexError("few libraries can borrow frames in reverse; expected a positive step")
            first = chosen.start
            shape, strides = (len(chosen), *shape), (stride * (chosen.step if len(chosen) > 1 else 1), *strides)
        else:
            first = operator.index(frames)
            if not -count <= first < count:
                raise IndexError(f"there is no frame {first} among {count}")
            first %= count
        view = replace(self._view, address=self._view.address + first * stride, shape=shape, strides=strides)
        return DeviceArray(view, self._device)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("this array is in GPU memory; call .get() for a NumPy copy")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": [("", self.dtype.str)],
            "data": (self.ptr, False),
            "strides": None if self._view.compact else self.strides,
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA if self._view.on_device else DLPACK_CPU, self._device.ordinal)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The array is complete, so it is ready on every `stream`. The capsule is versioned if `max_version` allows."""
        if stream is not None and operator.index(stream) < -1:
            raise ValueError(f"stream is {stream}; expected None, -1, or a CUDA stream's handle")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != DLPACK_CPU or copy is False:
                raise BufferError(f"an array on {self.device} cannot be lent on DLPack device {dl_device}")
            return DeviceArray(View.of_numpy(self.get()), self._device)._capsule((DLPACK_CPU, 0), max_version)
        return (self.copy() if copy else self)._capsule(self.__dlpack_device__(), max_version)

    def _capsule(self, device: tuple[int, int], max_version: tuple[int, int] | None) -> Any:
        itemsize = self.dtype.itemsize
        strides = [stride // itemsize for stride in self.strides]
        element = (DLPACK_KINDS[self.dtype.kind], 8 * itemsize)
        lent = _core.lend(self._view, self.ptr, self.shape, strides, element, device)
        return lent.__dlpack__(max_version=None if max_version is None else tuple(max_version))


class HostArray(np.ndarray[tuple[int, ...], np.dtype[Any]]):
    """What the CPU engine returns: a NumPy array that also has `get`, so that one program serves both engines."""

    def get(self) -> NDArray[Any]:
        """Returns a plain NumPy copy."""
        return np.array(self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # What is computed from it is a plain array or number.
        return array[()] if array.ndim == 0 else array.view(np.ndarray)


Array: TypeAlias = DeviceArray | HostArray


def result_array(view: View, device: Device) -> Array:
    """Takes over memory of the engine's kind."""
    if device.is_gpu:
        return DeviceArray(replace(view, on_device=True), device)
    return view.to_numpy().view(HostArray)


def copy_to_engine(view: View, device: Device, worker: _core.Worker) -> Array:
    return result_array(View.of_buffer(view.to_buffer(worker, device.is_gpu), view.dtype, view.shape), device)
