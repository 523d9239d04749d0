"""The commands ringstream-epics and ringstream-tango, as far as they are the same."""

from __future__ import annotations

import argparse
import logging
import math
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ringstream._bridge_points import STATE, STATUS_POINTS, DeclaredSettings, Point, status_values
from ringstream._bridge_values import ValueSender
from ringstream._client import Client
from ringstream._errors import InputError, ServiceError
from ringstream._follower import Follower, Silence
from ringstream._messages import Event, Restart, log
from ringstream._patterns import Patterns
from ringstream._picking import Pick

_POLL_SECONDS = 0.2
_POINT_NAME = r"\w[\w-]*"
_VALUE_NAME = r"[!-.0-~]{1,64}"


@dataclass(frozen=True)
class Reading:
    """Unless it is `valid`, the value is its point's blank."""

    value: Any
    valid: bool
    time: float
    unit: str = ""


def _by_name(flag: str, texts: Sequence[str], pattern: str, usual: Callable[[str], str] | None) -> dict[str, str]:
    named: dict[str, str] = {}
    for text in texts:
        name, _, what = text.partition("=") if "=" in text or usual is None else (usual(text), "", text)
        if not what or not re.fullmatch(pattern, name, re.ASCII) or name in named:
            raise InputError(f"{flag} is '{text}'; expected NAME=WHAT, with a plain name that no other has")
        named[name] = what
    return named


class Bridge:
    """It is made once the service answers, since that declares the points.

    Attributes:
        inputs: What the control system calls each beamline value.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        def dotless(text: str) -> str:
            return text.replace(".", "_")

        standing = _by_name("--value", options.value, _VALUE_NAME, None)
        self.inputs = _by_name("--log", [*options.value, *options.log], _VALUE_NAME, None)
        self._picks = {
            Point((group, name), kind, f"The newest {what}"): Pick(what)  # type: ignore[arg-type]
            for group, kind, texts in (("result", "number", options.result), ("array", "array", options.array))
            for name, what in _by_name(f"--{group}", texts, _POINT_NAME, dotless).items()
        }
        try:
            token = options.token_file and Path(options.token_file).read_text(errors="replace")
        except OSError as error:
            raise InputError(f"cannot read {options.token_file}: {error.strerror}") from None
        self._client = Client(options.http, token=token)
        # A change may take long, since it builds a plan. A look must not.
        self._looker = Client(options.http, token=token, timeout=3)
        self._publish = options.publish
        self._settings = DeclaredSettings(self._await_description(), options.setting, options.allow_writes)
        self.points = [*STATUS_POINTS, *self._picks, *self._settings.points()]
        self._saves = "save" in self._client.config()
        self.points += self._settings.saving_points() if self._saves else []
        self._check_picks()

        self.values = ValueSender(self._looker, standing)
        self._readings = {point: Reading(point.blank, False, time.time()) for point in self.points}
        self._show: Callable[[Point, Reading], None] = lambda *_: None
        self._lock = threading.Lock()
        self._looking = threading.Lock()
        self._instance: str | None = None
        self._config_seen: tuple[str, int] | None = None
        self._config: dict[tuple[str, ...], Any] = {}
        self._complaints: set[str] = set()
        self._closed = threading.Event()
        self._follower: Follower | None = None
        self._thread = threading.Thread(target=self._keep_looking, name="ringstream-bridge", daemon=True)
        self._look()

    def reading(self, point: Point) -> Reading:
        return self._readings[point]

    def start(self, show: Callable[[Point, Reading], None]) -> None:
        """`show` is told of each change from now on, by one thread at a time."""
        self._show = show
        if self._picks:
            topics = [f"live/{pick.reduction}/" for pick in self._picks.values()]
            self._follower = Follower(self._looker, self._publish, topics, self._receive)
        self._thread.start()

    def write(self, point: Point, value: Any) -> None:
        """Returns once the change is in force and shown. Raises `Error` with the service's reason."""
        if not point.writable:
            can_change = point.path[0] in ("setting", "save")
            raise InputError(
                "writing is off; start the bridge with --allow-writes" if can_change else "it is read-only"
            )
        group, *keys = point.path
        patch = point.setting(value)
        for key in reversed(keys):
            patch = {key: patch}
        if group == "save":
            self._client.saving(**patch)
        else:
            self._client.configure(**patch)
        log.info("%s is set to %r", ".".join(keys), value)
        self._look(settings_too=True)

    def close(self) -> None:
        self._closed.set()
        if self._follower is not None:
            self._follower.close()
        if self._thread.is_alive():
            self._thread.join()
        self.values.close()

    def _await_description(self) -> dict[str, Any]:
        said = None
        while True:
            try:
                return self._looker.description()
            except ServiceError as error:
                if said != str(error):
                    log.warning("waiting for the service: %s", error)
                said = str(error)
                time.sleep(_POLL_SECONDS)

    def _check_picks(self) -> None:
        with suppress(ServiceError):  # The shapes are not known yet.
            layouts = self._client.outputs()
            for point, pick in self._picks.items():
                if pick.reduction not in layouts:
                    log.warning("there is no reduction '%s' now, only %s", pick.reduction, ", ".join(layouts))
                elif point.kind == "number":
                    pick.numbers(layouts[pick.reduction])
                else:
                    pick.whole_array(layouts[pick.reduction])

    def _set(self, point: Point, value: Any, unit: str = "", *, even_if_the_same: bool = False) -> None:
        """None makes it invalid."""
        valid = value is not None
        reading = Reading(value if valid else point.blank, valid, time.time(), unit or point.unit)
        with self._lock:
            before = self._readings[point]
            # NaN differs from itself.
            if even_if_the_same or (valid, repr(reading.value)) != (before.valid, repr(before.value)):
                self._readings[point] = reading
                self._show(point, reading)

    def _keep_looking(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            self._look()

    def _look(self, *, settings_too: bool = False) -> None:
        with self._looking:
            try:
                values = self._ask(settings_too)
            except ServiceError as error:
                if self._readings[STATE].value != "unreachable":
                    log.warning("%s", error)
                values = {("state",): "unreachable", ("problem",): str(error)}
            # The state comes last, so that whoever waits for it finds the rest in place.
            for point in reversed(self.points):
                if point not in self._picks:
                    self._set(point, point.shown(values[point.path]) if point.path in values else None)
                elif values["state",] == "unreachable":
                    self._set(point, None)

    def _ask(self, settings_too: bool) -> Mapping[tuple[str, ...], Any]:
        status = self._looker.status()
        if self._instance != status["instance"]:
            self._instance = status["instance"]
            self.values.send_again()
        if settings_too or self._config_seen != (status["instance"], status["config"]):
            self._config = self._settings.values(self._looker.config_state())
            self._config_seen = (status["instance"], status["config"])
        saving: dict[str, Any] = {}
        with suppress(ServiceError):  # It may have been restarted without --save.
            saving = self._looker.saving() if self._saves else {}
        return status_values(status) | self._config | {("save", key): value for key, value in saving.items()}

    def _receive(self, event: Event | Silence, _live: bool) -> None:
        for point, pick in self._picks.items():
            if isinstance(event, Silence | Restart):
                self._set(point, None)
            elif isinstance(event, Patterns) and event.name == pick.reduction:
                try:
                    value = pick.newest_array(event) if point.kind == "array" else float(pick.numbers(event)[-1])
                    has_failed = isinstance(value, float) and math.isnan(value)
                    self._set(point, None if has_failed else value, pick.unit(event), even_if_the_same=True)
                except InputError as error:
                    if str(error) not in self._complaints:
                        log.warning("%s", error)
                    self._complaints.add(str(error))
                    self._set(point, None)


def _parser(system: str, point: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"ringstream-{system.lower()}",
        description=f"Offers a service's state, results and settings to {system}, and passes {point}s on to it as "
        "beamline values.",
    )
    add = parser.add_argument
    add("--http", default="127.0.0.1:8600", metavar="HOST:PORT", help="the service (default: %(default)s)")
    add("--publish", metavar="ENDPOINT", help="where it publishes, if it is not reached where it says")
    add("--token-file", metavar="FILE", help="its token (default: the variable RINGSTREAM_TOKEN)")
    for flag, value, meaning in [
        ("--result", "[NAME=]NUMBER", "offer a number of the newest frame, such as centre=ceria.centre"),
        ("--array", "[NAME=]ARRAY", "offer an array of it, such as radial.intensity"),
        ("--setting", "KEY", "offer a setting within a table too, such as reductions.ceria.fit"),
        ("--value", f"NAME={point.upper()}", "give each frame the number that this had when the frame arrived"),
        ("--log", f"NAME={point.upper()}", "the same, interpolated between its readings by their times"),
    ]:
        add(flag, action="append", default=[], metavar=value, help=f"{meaning}; may be repeated")
    add("--allow-writes", action="store_true", help=f"let anyone who reaches the {point}s change the settings")
    return parser


def _main(system: str, point: str) -> int:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    parser = _parser(system, point)
    try:
        side = import_module(f"ringstream._{system.lower()}")
    except ModuleNotFoundError as error:
        print(f"{parser.prog} needs {error.name}; pip install 'ringstream[{system.lower()}]'", file=sys.stderr)
        return 2
    side.add_arguments(parser)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    bridge = None
    try:
        bridge = Bridge(options)
        side.serve(bridge, options)
    except (InputError, ServiceError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        pass
    finally:
        if bridge is not None:
            bridge.close()
    return 0


def epics_main() -> int:
    return _main("EPICS", "PV")


def tango_main() -> int:
    return _main("Tango", "attribute")
