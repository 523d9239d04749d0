"""Borrows other libraries' arrays."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ringstream import _core
from ringstream._arrays import DLPACK_CUDA, DLPACK_KINDS, DeviceArray
from ringstream._device import Device
from ringstream._driver import gpu_holding
from ringstream._errors import InputError
from ringstream._view import View, compact_strides

DLPACK_CUDA_MANAGED = 13
LEGACY_DEFAULT_STREAM = 1


def is_array(value: object) -> bool:
    return any(hasattr(value, name) for name in ("__dlpack__", "__array__", "__cuda_array_interface__"))


def _check_device(ordinal: int | None, device: Device) -> None:
    if not device.is_gpu or ordinal not in (None, device.ordinal):
        where = "in GPU memory" if ordinal is None else f"on cuda:{ordinal}"
        raise InputError(f"the array is {where}, but the engine runs on {device.name}")


def _capsule_of(array: Any, stream: int | None) -> Any:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return array.__dlpack__(stream=stream)


def _through_dlpack(array: Any, worker: _core.Worker) -> View:
    # Given our stream, the producer makes it wait for the work that writes the array.
    try:
        capsule = _capsule_of(array, worker.stream or None)
    except (RuntimeError, ValueError):
        # TensorFlow refuses every stream. Naming none means the legacy default one.
        capsule = _capsule_of(array, None)
        worker.wait_for(LEGACY_DEFAULT_STREAM)
    tensor = _core.Tensor(capsule)
    code, bits = tensor.element
    kinds = [kind for kind, known in DLPACK_KINDS.items() if known == code]
    if not kinds or bits % 8:
        raise InputError(f"cannot use elements of DLPack type {code} with {bits} bits; expected integers or floats")
    dtype = np.dtype(f"{kinds[0]}{bits // 8}")
    # CuPy divides a negative stride as an unsigned number, which multiplying in 64 bits undoes.
    strides = tuple(ctypes.c_int64(stride * dtype.itemsize).value for stride in tensor.strides)
    return View(tensor, tensor.address, tuple(tensor.shape), strides, dtype, tensor.on_device)


def _through_interface(array: Any, interface: dict[str, Any], device: Device, worker: _core.Worker) -> View:
    address = int(interface["data"][0] or 0)
    _check_device(gpu_holding(address) if device.is_gpu and address else None, device)
    if interface.get("mask") is not None:
        raise InputError("cannot use a masked device array; give its masked pixels the value NaN")
    # Before version 3 a producer could not name its stream, and most used the default one.
    worker.wait_for(int(interface.get("stream") or LEGACY_DEFAULT_STREAM))
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    strides = interface.get("strides") or compact_strides(shape, dtype.itemsize)
    return View(array, address, shape, tuple(map(int, strides)), dtype, on_device=True)


def _on_host(array: Any) -> View:
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise InputError("cannot use a masked array; give its masked pixels the value NaN")
    if isinstance(array, bytes | bytearray):
        array = np.frombuffer(array, np.uint8)
    elif hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        array = np.from_dlpack(array)
    values = np.asarray(array)
    return View.of_numpy(values.astype(values.dtype.newbyteorder("="), copy=False))


def borrow(array: Any, device: Device, worker: _core.Worker) -> View:
    """Whatever the worker does next sees the array as its library will have left it."""
    if isinstance(array, DeviceArray):
        if array._view.on_device:
            _check_device(array.__dlpack_device__()[1], device)
        return array._view

    # DLPack comes first, since PyTorch and JAX order their streams only there.
    kind, ordinal = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, 0)
    if kind in (DLPACK_CUDA, DLPACK_CUDA_MANAGED):
        _check_device(int(ordinal), device)
        try:
            view = _through_dlpack(array, worker)
        except BufferError:
            if not hasattr(array, "__cuda_array_interface__"):
                raise
            view = _through_interface(array, array.__cuda_array_interface__, device, worker)
    elif kind is None and (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        view = _through_interface(array, interface, device, worker)
    else:
        return _on_host(array)

    # A misaligned access would end the CUDA context for every library in the process.
    if not view.dtype.isnative or any(number % view.dtype.itemsize for number in (view.address, *view.strides)):
        raise InputError(f"a device array of {view.dtype} must be little-endian, and aligned to its elements")
    return view
