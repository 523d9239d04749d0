"""A PandABox's data port. test_panda.py holds its bytes against the makers' client."""

import socket
import struct
import time

import numpy as np

from tests.support.service import PATIENCE
from tests.support.serving import eventually

# Name, capture, raw type, scale, offset and unit, in the box's order.
FIELDS = [
    ("PCAP.GATE_DURATION", "Value", "uint32", None, None, None),
    ("INENC1.VAL", "Value", "int32", 0.001, -2.5, "µm"),
    ("PCAP.TS_TRIG", "Value", "int64", 8e-09, 0, "s"),
    ("FMC_IN.VAL1", "Mean", "int64", 4.65661287e-09, 0.25, "V"),
]
NAMES = [f"{name}.{capture}" for name, capture, *_ in FIELDS]
POSITION = "INENC1.VAL.Value"


def raw_captures(count, seed):
    random = np.random.default_rng(seed)
    captures = np.zeros(count, [(name, field[2]) for name, field in zip(NAMES, FIELDS, strict=True)])
    for name, (low, high) in zip(NAMES, [(1, 2**32), (-(2**31), 2**31), (0, 2**48), (-(2**50), 2**50)], strict=True):
        captures[name] = random.integers(low, high, count)
    return captures


def scaled(raw):
    columns = {NAMES[0]: raw[NAMES[0]]}
    for name, (_, capture, _, scale, offset, _) in list(zip(NAMES, FIELDS, strict=True))[1:]:
        columns[name] = scale * raw[name] / (raw[NAMES[0]] if capture == "Mean" else 1) + offset
    return np.rec.fromarrays(columns.values(), names=NAMES)


def header(raw=False, missed=0, arm_time="2025-01-31T13:05:00.000000000Z", fields=FIELDS):
    lines, size = [], 0
    for name, capture, kind, scale, offset, unit in fields:
        kind = kind if raw or scale is None else "double"
        scaling = "" if scale is None else f' scale="{scale}" offset="{offset}" units="{unit}"'
        lines.append(f'<field name="{name}" type="{kind}" capture="{capture}"{scaling} />\n')
        size += 12 if kind == "int96" else np.dtype(kind).itemsize
    when = f'arm_time="{arm_time}" start_time="{arm_time}" ' if arm_time else ""
    process = "Raw" if raw else "Scaled"
    data = f'<data {when}missed="{missed}" process="{process}" format="Framed" sample_bytes="{size}" />\n'
    return f"<header>\n{data}<fields>\n{''.join(lines)}</fields>\n</header>\n\n".encode()


def block(captures):
    data = captures if isinstance(captures, bytes) else captures.tobytes()
    return b"BIN " + struct.pack("<I", 8 + len(data)) + data


def end(count, reason="Disarmed"):
    return f"END {count} {reason}\n".encode()


def arming(captures, **options):
    return header(**options) + block(captures[:2]) + block(captures[2:]) + end(len(captures))


class Box:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(PATIENCE)
        self.address = f"panda://127.0.0.1:{self._listener.getsockname()[1]}"
        self._connection = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._listener.close()

    def accept(self, greeting=b"OK\n"):
        """Returns the request."""
        self.hang_up()
        self._connection, _ = self._listener.accept()
        self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self._connection.makefile("rb") as lines:
            request = lines.readline()
        self.send(greeting)
        return request

    def accept_idle(self, service):
        """What comes sooner than this counts as captured before the connection was made."""
        request = self.accept()
        eventually(lambda: service.metric("ringstream_panda_connected"))
        time.sleep(0.25)
        return request

    def send(self, *parts):
        self._connection.sendall(b"".join(parts))

    def hang_up(self):
        if self._connection:
            self._connection.close()
