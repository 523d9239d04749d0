"""A service's HTTP API."""

from __future__ import annotations

import http.client
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import numpy as np

from ringstream._calibration import Calibration, calibration_of
from ringstream._errors import InputError, NotSureError, RefusedError, ServiceError
from ringstream._messages import patterns_of
from ringstream._options import FilePath, settings_json
from ringstream._patterns import Patterns

_CONTENT_TYPES = {
    "PATCH": "application/merge-patch+json",
    "POST": "application/json",
    "PUT": "application/octet-stream",
}


class Client:
    """Asks a service for its state, and changes its settings. Every failure raises `ServiceError`, with the cause.

    A change applies whole and returns the new `config_state`, or raises `RefusedError` and leaves all as it was.

    Args:
        address: "host:port", or a URL.
        token: What the service asks of changes. By default, the variable RINGSTREAM_TOKEN.
        timeout: For each request, in seconds.
    """

    def __init__(self, address: str = "127.0.0.1:8600", *, token: str | None = None, timeout: float = 30) -> None:
        self._url = urlsplit(address if "://" in address else f"http://{address}")
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise InputError(f"address is '{address}'; expected such as 127.0.0.1:8600")
        self._token = (os.environ.get("RINGSTREAM_TOKEN", "") if token is None else token).strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError("the token is unusable; expected ASCII characters on one line")
        self._timeout = timeout

    @property
    def host(self) -> str:
        return self._url.hostname or ""

    def status(self) -> dict[str, Any]:
        """Its state, device, counts of frames and the last series' end."""
        return self._json("GET", "/api/status")

    def latest(self, name: str = "radial") -> Patterns:
        """The newest frame of a reduction."""
        return _patterns_in_json(self._json("GET", f"/api/latest/{quote(name, safe='')}"))

    def outputs(self) -> dict[str, Patterns]:
        """Each reduction as it will come, by name: its axes, and its arrays without rows. Operators are left out."""
        return {keys["name"]: _patterns_in_json(keys) for keys in self._json("GET", "/api/outputs")["outputs"]}

    def description(self) -> dict[str, Any]:
        """Its OpenAPI document, which declares every setting."""
        return self._json("GET", "/api/openapi.json")

    def metrics(self) -> dict[str, float]:
        """Each Prometheus sample, by its name with its labels."""
        lines = self._request("GET", "/metrics").splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, value in samples}

    def config(self) -> dict[str, Any]:
        """The settings in force."""
        return self._json("GET", "/api/config")

    def config_state(self) -> dict[str, Any]:
        """The ``revision``, the ``settings`` and their ``sources``, and what is ``held``."""
        return self._json("GET", "/api/config/state")

    def configure(self, **settings: Any) -> dict[str, Any]:
        """Changes settings, by the keys of the settings file: ``configure(bins=200)``. None removes one.

        Tables such as ``reductions`` are merged. A path names a file of the service's machine; see also `upload`.
        """
        return self._json("PATCH", "/api/config", settings_json(settings))

    def hold(self, **settings: Any) -> dict[str, Any]:
        """As `configure`, but from the next series on."""
        return self._json("PATCH", "/api/config?when=next_series", settings_json(settings))

    def cancel_held(self) -> dict[str, Any]:
        """Withdraws all that waits for the next series."""
        return self._json("DELETE", "/api/config/held")

    def upload(
        self, key: str, file: FilePath, *, dataset: str = "", hold: bool = False, detector: str = ""
    ) -> dict[str, Any]:
        """Sends a file of this machine, and makes it the value of a setting.

        Args:
            key: "poni", "mask", "inverted_mask", "flat", "dark" or "background".
            file: It may have 256 MiB.
            dataset: The image within an HDF5 file.
            hold: From the next series on.
            detector: Whose setting it is, if there are several.
        """
        try:
            contents = Path(file).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {os.fspath(file)}: {error.strerror}") from error
        parameters = {"name": Path(file).name, "dataset": dataset, "when": "next_series" if hold else "now"}
        query = urlencode(parameters | ({"detector": detector} if detector else {}))
        return self._json("PUT", f"/api/uploads/{quote(key, safe='')}?{query}", contents)

    def calibrate(
        self, calibrant: str | Sequence[float], *, apply: bool = False, detector: str = "", **settings: Any
    ) -> Calibration:
        """Has the service calibrate on the sum of its newest frames. Raises `NotSureError` if it is not sure.

        Args:
            calibrant: A built-in one, or a list of spacings in ångströms.
            apply: Makes the result the service's calibration.
            detector: The one to calibrate, if there are several.
            settings: wavelength, energy, model, pixel_size, distance and refine_wavelength, as for `calibrate`.
        """
        body = settings_json({"calibrant": calibrant, "apply": apply} | settings)
        return calibration_of(self._json("POST", f"/api/calibrate?{urlencode({'detector': detector})}", body))

    def reset(self, path: str | None = None) -> dict[str, Any]:
        """Takes back the change of "bins" or "reductions.saxs", say, or all changes: the file and flags hold again."""
        return self._json("DELETE", "/api/config/changes" + ("" if path is None else f"/{quote(path, safe='')}"))

    def reload(self) -> dict[str, Any]:
        """Has the service read its settings file, and the files that settings name, again."""
        return self._json("POST", "/api/config/reload")

    def saving(self, **changes: Any) -> dict[str, Any]:
        """Where and how series are saved, after any changes: ``saving(sample="CeO2", folder="day1")``."""
        return self._json("PATCH", "/api/save", settings_json(changes)) if changes else self._json("GET", "/api/save")

    def close_file(self) -> dict[str, Any]:
        """Ends the file that series are appended to."""
        return self._json("POST", "/api/save/close")

    def send_values(
        self,
        values: Mapping[str, Any],
        *,
        series: int | str | None = None,
        frame: int | None = None,
        time: float | Sequence[float] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Gives beamline values to a frame, lists of them to frames from that one on, or without one to all to come.

        With `time`, in seconds since 1970, they are samples of logs.
        """
        message = {"values": values, "series": series, "frame": frame, "time": time, "units": units}
        given = {key: value for key, value in message.items() if value is not None}
        return self._json("POST", "/api/values", json.dumps(given, default=lambda value: value.tolist()))

    def _json(self, method: str, path: str, body: str | bytes | None = None) -> dict[str, Any]:
        text = self._request(method, path, body)
        try:
            return dict(json.loads(text or "{}"))
        except (ValueError, TypeError):
            raise ServiceError(f"{self._url.netloc} answered {path} with {text[:60]!r}; expected JSON") from None

    def _request(self, method: str, path: str, body: str | bytes | None = None) -> str:
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        headers = {} if body is None else {"Content-Type": _CONTENT_TYPES[method]}
        if self._token and method != "GET":
            headers["Authorization"] = f"Bearer {self._token}"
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
        if response.status < 300:
            return text
        cause, field = _refusal(text)
        if response.status == 422:
            raise NotSureError(cause)
        message = f"{method} {path} was refused with status {response.status}: {cause}"
        raise RefusedError(message, field) if response.status == 400 else ServiceError(message)


def _patterns_in_json(keys: Mapping[str, Any]) -> Patterns:
    # JSON has null for NaN, and NumPy reads it so.
    return patterns_of(keys, [np.array(keys[item["name"]], item["dtype"]) for item in keys["arrays"]])


def _refusal(text: str) -> tuple[str, str | None]:
    try:
        answer = json.loads(text)
        return str(answer["error"]), answer.get("field")
    except (ValueError, TypeError, KeyError):
        return text.strip()[:200], None
