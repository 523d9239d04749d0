"""`ringstream simulate` as a process, and its messages read with none of the product's code."""

import contextlib
import io
import json
import struct
import subprocess
import zlib
from dataclasses import dataclass

import cbor2
import h5py
import hdf5plugin
import lz4.block
import numpy as np
import zmq

from tests.support.service import PATIENCE
from tests.support.streams import CBOR_ARRAY_TAGS

RECORDING_MAGIC = b"\x89RSR\r\n\x1a\n"


@contextlib.contextmanager
def running(*command, **popen):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*map(str, command)], **(pipes | popen)) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def simulator(program, *flags, links=1):
    """Yields the process and a PULL socket for each link."""
    with running(program, "simulate", "--bind", "tcp://127.0.0.1:*", *flags) as process:
        announcement = process.stdout.readline()
        assert announcement.startswith("sending on "), process.stderr.read()
        context = zmq.Context()
        try:
            sockets = [context.socket(zmq.PULL) for _ in range(links)]
            for socket in sockets:
                socket.setsockopt(zmq.RCVTIMEO, PATIENCE * 1000)
                socket.setsockopt(zmq.RCVHWM, 4)
                socket.connect(announcement.split()[-1])
            yield process, *sockets
        finally:
            context.destroy(linger=0)


def simulate(program, count, *flags, status=0):
    """Returns the `count` messages that are sent, and the log."""
    with simulator(program, *flags) as (process, socket):
        messages = [socket.recv_multipart() for _ in range(count)]
        log = process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == status, log
        assert not socket.poll(0), "there are more messages"
    return messages, log


def unfilter(chunk, shape, dtype, hdf5_filter):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.create_dataset("frame", shape, dtype, chunks=shape, **hdf5_filter).id.write_direct_chunk((0, 0), chunk)
    with h5py.File(stream) as file:
        return file["frame"][()]


def v2_pixels(array):
    assert array.tag == 40
    shape, typed = tuple(array.value[0]), array.value[1]
    dtype = next(np.dtype(name) for name, tag in CBOR_ARRAY_TAGS.items() if tag == typed.tag)
    if isinstance(typed.value, bytes):
        return np.frombuffer(typed.value, dtype).reshape(shape)
    assert typed.value.tag == 56500
    codec, element, chunk = typed.value.value
    assert element == (0 if codec == "lz4" else dtype.itemsize)
    filters = {"lz4": hdf5plugin.LZ4(), "bslz4": hdf5plugin.Bitshuffle(), "bszstd": hdf5plugin.Bitshuffle(cname="zstd")}
    return unfilter(chunk, shape, dtype, filters[codec])


def v1_pixels(layout, blob):
    shape, dtype = tuple(layout["shape"][::-1]), np.dtype(layout["type"])
    assert layout["size"] == len(blob)
    if layout["encoding"] == f"bs{dtype.itemsize * 8}-lz4<":
        return unfilter(blob, shape, dtype, hdf5plugin.Bitshuffle())
    if layout["encoding"] != "<":
        assert layout["encoding"] == "lz4<"
        blob = lz4.block.decompress(blob, shape[0] * shape[1] * dtype.itemsize)
    return np.frombuffer(blob, dtype).reshape(shape)


def v2_fields(parts):
    [part] = parts
    assert part.startswith(b"\xd9\xd9\xf7")
    fields = cbor2.loads(part[3:])
    assert next(iter(fields)) == "type"
    return fields


@dataclass
class Image:
    series: int
    frame: int
    pixels: np.ndarray
    start: float
    exposure: float


def read_image(parts):
    """The first channel of an image of either version."""
    if len(parts) == 1:
        fields = v2_fields(parts)
        start, exposure = (fields[key][0] / fields[key][1] for key in ("start_time", "real_time"))
        pixels = v2_pixels(next(iter(fields["data"].values())))
        return Image(fields["series_id"], fields["image_id"], pixels, start, exposure)
    identity, layout, clock = (json.loads(parts[index]) for index in (0, 1, 3))
    assert [part["htype"] for part in (identity, layout, clock)] == ["dimage-1.0", "dimage_d-1.0", "dconfig-1.0"]
    pixels = v1_pixels(layout, parts[2])
    return Image(identity["series"], identity["frame"], pixels, clock["start_time"] / 1e9, clock["real_time"] / 1e9)


def write_recording(path, messages, interval_ns=1000):
    """As docs/reference/simulator.md lays it out."""
    with path.open("wb") as file:
        file.write(RECORDING_MAGIC + struct.pack("<IIq", 1, 0, 0))
        for index, parts in enumerate(messages):
            head = struct.pack(f"<Iq{len(parts)}Q", len(parts), index * interval_ns, *map(len, parts))
            file.write(struct.pack("<I", zlib.crc32(head)) + head + b"".join(parts))
    return path


def read_recording(path):
    """Returns the arrival times and the messages."""
    file = io.BytesIO(path.read_bytes())
    assert file.read(24)[:12] == RECORDING_MAGIC + b"\1\0\0\0"
    arrivals, messages = [], []
    while head := file.read(16):
        checksum, count, arrival = struct.unpack("<IIq", head)
        sizes = file.read(8 * count)
        assert checksum == zlib.crc32(head[4:] + sizes)
        arrivals.append(arrival)
        messages.append([file.read(size) for size in struct.unpack(f"<{count}Q", sizes)])
    return arrivals, messages
