"""ZeroMQ's wire protocol by hand, for peers that libzmq would not play."""

import contextlib
import struct

from tests.support.service import PATIENCE

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL".ljust(55, b"\0")


def handshake(kind):
    ready = b"\5READY\13Socket-Type" + struct.pack(">I", len(kind)) + kind
    return GREETING + bytes([4, len(ready)]) + ready


def read_until_closed(connection):
    connection.settimeout(PATIENCE)
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(4096):
            continue


def port_of(endpoint):
    return int(endpoint.rsplit(":", 1)[1])
