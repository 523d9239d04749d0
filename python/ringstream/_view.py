"""Where an array's elements lie, whichever library holds it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ringstream import _core


def compact_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, eq=False)
class View:
    """Valid for as long as it holds `owner`. Strides are in bytes."""

    owner: object
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    on_device: bool

    @staticmethod
    def of_buffer(buffer: _core.Buffer, dtype: DTypeLike, shape: Sequence[int]) -> View:
        dtype = np.dtype(dtype)
        strides = compact_strides(shape, dtype.itemsize)
        return View(buffer, buffer.address, tuple(shape), strides, dtype, buffer.on_device)

    @staticmethod
    def of_array(array: _core.Array) -> View:
        return View.of_buffer(array.data, array.dtype, array.shape)

    @staticmethod
    def of_numpy(array: NDArray[Any]) -> View:
        return View(array, array.ctypes.data, array.shape, array.strides, array.dtype, on_device=False)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def compact(self) -> bool:
        """Whether it is in C order without gaps."""
        wanted = compact_strides(self.shape, self.dtype.itemsize)
        return self.nbytes == 0 or all(
            length == 1 or stride == want for length, stride, want in zip(self.shape, self.strides, wanted, strict=True)
        )

    def to_numpy(self, worker: _core.Worker | None = None) -> NDArray[Any]:
        """Shares host memory. Device memory is fetched by the worker."""
        if self.nbytes == 0:
            return np.empty(self.shape, self.dtype)
        owner, address = self.owner, self.address
        if self.on_device:
            assert worker is not None
            reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
            below = -sum(reach for reach in reaches if reach < 0)
            owner = worker.copy((address - below, sum(map(abs, reaches)) + self.dtype.itemsize), True, False)
            address = owner.address + below
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str, "data": (address, False)}
        return np.asarray(SimpleNamespace(owner=owner, __array_interface__=layout | {"version": 3}))

    def to_buffer(self, worker: _core.Worker, on_device: bool) -> _core.Buffer:
        """A compact copy."""
        view = self if self.compact else View.of_numpy(np.ascontiguousarray(self.to_numpy(worker)))
        return worker.copy((view.address, view.nbytes), view.on_device, on_device)
