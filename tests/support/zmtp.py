"""ZeroMQ's wire protocol by hand, for peers that libzmq would not play."""

import contextlib
import struct

from tests.support.service import PATIENCE

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL".ljust(55, b"\0")


def handshake(kind, properties=b""):
    ready = b"\5READY\13Socket-Type" + struct.pack(">I", len(kind)) + kind + properties
    return GREETING + bytes([4, len(ready)]) + ready


def framed(messages):
    parts = [(part, index + 1 < len(message)) for message in messages for index, part in enumerate(message)]
    return b"".join(struct.pack(">BQ", 2 + more, len(part)) + part for part, more in parts)


def read_until_closed(connection):
    connection.settimeout(PATIENCE)
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(4096):
            continue


def port_of(endpoint):
    return int(endpoint.rsplit(":", 1)[1])
