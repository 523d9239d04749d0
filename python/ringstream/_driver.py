"""Asks the NVIDIA driver which cards there are, and where memory lies, which the CUDA array interface does not tell."""

from __future__ import annotations

import ctypes
import functools

from ringstream._errors import InputError

# From cuda.h.
ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED, ATTRIBUTE_DEVICE_ORDINAL = 2, 8, 9
MEMORY_TYPE_DEVICE = 2
ERROR_INVALID_VALUE = 1


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _attribute(address: int, attribute: int) -> int:
    value = ctypes.c_uint64(0)
    status = _library().cuPointerGetAttribute(ctypes.pointer(value), attribute, ctypes.c_uint64(address))
    if status == ERROR_INVALID_VALUE:
        raise InputError(f"the array claims to be in GPU memory, but CUDA knows none at {address:#x}")
    # Any other failure is the GPU's own, which the engine's next call reports.
    return value.value


def gpu_holding(address: int) -> int | None:
    """None for pinned and managed memory, which every GPU can read."""
    if _attribute(address, ATTRIBUTE_MEMORY_TYPE) != MEMORY_TYPE_DEVICE or _attribute(address, ATTRIBUTE_IS_MANAGED):
        return None
    return _attribute(address, ATTRIBUTE_DEVICE_ORDINAL)


def visible_cards() -> list[str]:
    """Their UUIDs, by ordinal; none without a driver. Makes no context on any."""
    try:
        driver = _library()
    except OSError:
        return []
    count = ctypes.c_int(0)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    cards = []
    for ordinal in range(count.value):
        device, uuid = ctypes.c_int(0), ctypes.create_string_buffer(16)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetUuid_v2(uuid, device)
        cards.append(uuid.raw.hex())
    return cards
