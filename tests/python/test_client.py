"""Changing settings, against a stand-in for the service's /api/config."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import ringstream


class Settings(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, self.server.settings)

    def do_PATCH(self):
        patch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.patches.append((self.path, self.headers["Content-Type"], patch))
        if patch.get("bins") == 0:
            self.answer(400, {"error": "bins is '0'"})
        else:
            self.server.settings |= patch
            self.answer(200, self.server.settings)

    def answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


def test_changes_settings_by_merge_patch():
    with HTTPServer(("127.0.0.1", 0), Settings) as server:
        server.settings, server.patches = {"bins": 1000}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        client = ringstream.Client(f"127.0.0.1:{server.server_port}")
        try:
            client.configure(bins=200, cake=(500, 36), mask=Path("beamstop.edf"), range=(1, 20), flat=None)
            assert client.config()["bins"] == 200
            with pytest.raises(ringstream.ServiceError, match="status 400: bins is '0'"):
                client.configure(bins=0)
        finally:
            server.shutdown()
    patch = {"bins": 200, "cake": "500x36", "mask": "beamstop.edf", "range": [1, 20], "flat": None}
    assert server.patches[0] == ("/api/config", "application/merge-patch+json", patch)


def test_an_absent_service_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ringstream.ServiceError, match=f"cannot reach a service at {address}"):
            ringstream.Client(address).status()
