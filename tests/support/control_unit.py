"""A stand-in for a detector's SIMPLON API, which records what it is asked."""

import base64
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CONFIG, STATE = "/detector/api/1.8.0/config/", "/detector/api/1.8.0/status/state"
MODE, FORMAT = "/stream/api/1.8.0/config/mode", "/stream/api/1.8.0/config/format"
DROPPED, PIXEL_MASK = "/stream/api/1.8.0/status/dropped", CONFIG + "pixel_mask"


def mask_value(mask):
    return {"type": "<u4", "shape": mask.shape[::-1], "data": base64.encodebytes(mask.astype("<u4").tobytes()).decode()}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.reads.append(self.path)
        if self.path == PIXEL_MASK:
            self.server.mask_released.wait()
        known = self.path in self.server.values
        body = json.dumps({"value": self.server.values.get(self.path)}).encode()
        self.send_response(200 if known else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        value = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["value"]
        self.server.writes.append((self.path, value))
        self.server.values[self.path] = value
        if (self.path, value) == (MODE, "enabled"):
            self.server.values[DROPPED] += self.server.drops_when_enabled
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def server_bind(self):
        """Without the base class's look-up of the host's name."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


@contextlib.contextmanager
def control_unit(mask, host="127.0.0.1", port=0):
    with _Server((host, port), _Handler) as server:
        server.address, server.reads, server.writes = f"{host}:{server.server_port}", [], []
        server.mask_released, server.drops_when_enabled = threading.Event(), 0
        server.mask_released.set()
        server.values = {
            "/detector/api/version": "1.8.0",
            CONFIG + "x_pixels_in_detector": mask.shape[1],
            CONFIG + "y_pixels_in_detector": mask.shape[0],
            PIXEL_MASK: mask_value(mask),
            STATE: "idle",
            MODE: "disabled",
            DROPPED: 7,
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.mask_released.set()
            server.shutdown()
