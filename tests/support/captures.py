"""Captured detector streams, and their frames as other people's decoders read them."""

import io
import json
import tarfile
from collections import defaultdict
from dataclasses import dataclass, field

import cbor2
import h5py
import hdf5plugin
import lz4.block
import numpy as np

from tests.support.streams import CBOR_ARRAY_TAGS

DTYPE_OF_TAG = {tag: dtype for dtype, tag in CBOR_ARRAY_TAGS.items()}


def read_capture(shared_data, name):
    """The messages, each a list of parts."""
    messages = defaultdict(list)
    with tarfile.open(shared_data / "streams" / f"{name}.tar.xz") as archive:
        files = {item.name.split("/")[-1]: archive.extractfile(item).read() for item in archive if item.isfile()}
    for file in sorted(files):
        messages[file.split("_")[0]].append(files[file])
    return list(messages.values())


def unshuffled(chunk, shape, dtype):
    with h5py.File(io.BytesIO(), "w") as file:
        file.create_dataset("frame", shape, dtype, chunks=shape, **hdf5plugin.Bitshuffle()).id.write_direct_chunk(
            (0, 0), chunk
        )
        return file["frame"][()]


@dataclass
class Contents:
    """`frames` has a dict from channel names to pixels for each image."""

    frames: list = field(default_factory=list)
    mask: np.ndarray | None = None
    saturation: int | None = None


def _v2_pixels(array):
    shape, typed = array.value
    dtype = DTYPE_OF_TAG[typed.tag]
    if isinstance(typed.value, bytes):
        return np.frombuffer(typed.value, dtype).reshape(shape)
    return unshuffled(typed.value.value[2], tuple(shape), dtype)


def _add_v2(contents, message):
    if message["type"] == "image":
        contents.frames.append({name: _v2_pixels(array) for name, array in message["data"].items()})
    elif message["type"] == "start":
        contents.saturation = message.get("saturation_value")
        mask = message["pixel_mask"]["threshold_1"]
        contents.mask = None if isinstance(mask, bytes) else _v2_pixels(mask) != 0


def _add_v1(contents, parts):
    kind = json.loads(parts[0])["htype"]
    if kind == "dheader-1.0":
        contents.saturation = json.loads(parts[1]).get("countrate_correction_count_cutoff")
        if len(parts) >= 8:
            contents.mask = np.frombuffer(parts[5], "<u4").reshape(json.loads(parts[4])["shape"][::-1]) != 0
    elif kind == "dimage-1.0":
        layout = json.loads(parts[1])
        shape, dtype = tuple(layout["shape"][::-1]), np.dtype(layout["type"])
        if layout["encoding"] == "lz4<":
            pixels = lz4.block.decompress(parts[2], uncompressed_size=shape[0] * shape[1] * dtype.itemsize)
            contents.frames.append({"": np.frombuffer(pixels, dtype).reshape(shape)})
        else:
            contents.frames.append({"": unshuffled(parts[2], shape, dtype)})


def decode_capture(messages):
    contents = Contents()
    for parts in messages:
        if parts[0].startswith(b"{"):
            _add_v1(contents, parts)
        else:
            _add_v2(contents, cbor2.loads(parts[0]))
    return contents
