"""A service's HTTP API."""

from __future__ import annotations

import http.client
import json
from typing import Any
from urllib.parse import quote, urlsplit

import numpy as np

from ringstream._errors import InputError, ServiceError
from ringstream._messages import patterns_of
from ringstream._options import settings_json
from ringstream._patterns import Patterns


class Client:
    """Asks a service for its state, and changes its settings. Every failure raises `ServiceError`, with the cause.

    Args:
        address: "host:port", or a URL.
        timeout: For each request, in seconds.
    """

    def __init__(self, address: str = "127.0.0.1:8600", *, timeout: float = 30) -> None:
        self._url = urlsplit(address if "://" in address else f"http://{address}")
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise InputError(f"address is '{address}'; expected such as 127.0.0.1:8600")
        self._timeout = timeout

    def status(self) -> dict[str, Any]:
        """Its state, device, counts of frames and the last series' end."""
        return self._json("GET", "/api/status")

    def latest(self, name: str = "radial") -> Patterns:
        """The newest frame of a reduction."""
        keys = self._json("GET", f"/api/latest/{quote(name, safe='')}")
        # JSON has null for NaN, and NumPy reads it so.
        return patterns_of(keys, [np.array(keys[item["name"]], item["dtype"]) for item in keys["arrays"]])

    def metrics(self) -> dict[str, float]:
        """Each Prometheus sample, by its name with its labels."""
        lines = self._request("GET", "/metrics").splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def config(self) -> dict[str, Any]:
        """The settings in force."""
        return self._json("GET", "/api/config")

    def configure(self, **settings: Any) -> dict[str, Any]:
        """Changes settings, by the keys of the settings file: ``configure(bins=200)``. None removes one.

        Tables such as ``reductions`` are merged. Returns the service's answer.
        """
        return self._json("PATCH", "/api/config", settings_json(settings))

    def _json(self, method: str, path: str, body: str | None = None) -> dict[str, Any]:
        text = self._request(method, path, body)
        try:
            return dict(json.loads(text or "{}"))
        except (ValueError, TypeError):
            raise ServiceError(f"{self._url.netloc} answered {path} with {text[:60]!r}; expected JSON") from None

    def _request(self, method: str, path: str, body: str | None = None) -> str:
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {} if body is None else {"Content-Type": "application/merge-patch+json"}
        try:
            connection = connect(self._url.netloc, timeout=self._timeout)
            try:
                connection.request(method, self._url.path.rstrip("/") + path, body, headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
            finally:
                connection.close()
        except (OSError, http.client.HTTPException) as error:
            raise ServiceError(f"cannot reach a service at {self._url.netloc}: {error}") from error
        if response.status >= 300:
            raise ServiceError(f"{method} {path} was refused with status {response.status}: {_cause(text)}")
        return text


def _cause(text: str) -> str:
    try:
        return str(json.loads(text)["error"])
    except (ValueError, TypeError, KeyError):
        return text.strip()[:200]
