"""What a bridge offers of a service, in terms that any control system has."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ringstream._errors import InputError
from ringstream._messages import series_end_of
from ringstream._tally import failure_of

Kind = Literal["boolean", "integer", "number", "text", "choice", "array"]
UNSET = "unset"


@dataclass(frozen=True)
class Point:
    """One PV or attribute. The parts of `path` are joined into its name."""

    path: tuple[str, ...]
    kind: Kind
    description: str
    unit: str = ""
    choices: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    writable: bool = False

    @property
    def blank(self) -> Any:
        """What it holds while nothing is known."""
        blanks = {"boolean": False, "integer": 0, "number": math.nan, "text": "", "array": []}
        return self.choices[0] if self.kind == "choice" else blanks[self.kind]

    def shown(self, setting: Any) -> Any:
        """A value in the service's JSON, where null and false switch a setting off."""
        if self.kind == "boolean":
            return bool(setting)
        if setting is None or setting is False:
            return UNSET if UNSET in self.choices else self.blank
        if self.kind == "text":
            return setting if isinstance(setting, str) else json.dumps(setting)
        if self.kind == "choice":
            return setting if setting in self.choices else self.blank
        if not isinstance(setting, int | float):
            return self.blank
        return int(setting) if self.kind == "integer" else float(setting)

    def setting(self, written: Any) -> Any:
        """The other way. None, NaN, an empty text and `UNSET` remove a setting."""
        if written is None:
            return None
        if self.kind == "boolean":
            return bool(written)
        if self.kind in ("integer", "number"):
            return None if math.isnan(written) else int(written) if float(written).is_integer() else float(written)
        if written == "" or (self.kind == "choice" and written == UNSET):
            return None
        if self.path[0] == "setting" and written.startswith(("[", "{")):
            try:
                return json.loads(written)
            except ValueError as error:
                raise InputError(f"'{written}' is no JSON: {error}") from None
        return written


STATE = Point(("state",), "choice", "What the service does", choices=("unreachable", "waiting", "running", "behind"))
PROBLEM = Point(("problem",), "text", "What is wrong with the service; empty if all is well")
_COUNTS = {
    "received": "Frames that have come",
    "reduced": "Frames that were reduced",
    "rejected": "Frames that were unusable",
    "dropped": "Frames that were shed under overload",
    "missing": "Frames that never came",
}
STATUS_POINTS = (
    STATE,
    PROBLEM,
    Point(("device",), "text", "The engine"),
    Point(("revision",), "integer", "The revision of the settings"),
    *(Point((name,), "integer", f"{meaning}, since the service started") for name, meaning in _COUNTS.items()),
    Point(("buffered",), "integer", "Frames that wait"),
    Point(("last", "series"), "integer", "The detector's number for the last series that has ended"),
    Point(("last", "run"), "text", "That series' name, which never repeats"),
    Point(("last", "reduced"), "integer", "Its frames that were reduced"),
    Point(("last", "ok"), "boolean", "It has lost no frame, and has no error"),
    Point(("last", "error"), "text", "What it lacks otherwise"),
    Point(("last", "doubts"), "text", "Why its results may be wrong"),
    Point(("last", "file"), "text", "Its file"),
)


def status_values(status: Mapping[str, Any]) -> dict[tuple[str, ...], Any]:
    """By the paths of `STATUS_POINTS`. Those of the last series are absent until there is one."""
    problems = [status[key] for key in ("source_left", "stall", "engine_error", "plan_error") if status[key]]
    values: dict[tuple[str, ...], Any] = {(name,): status[name] for name in ("state", "device", *_COUNTS)}
    values |= {("problem",): "; ".join(problems), ("revision",): status["config"]}
    values |= {("buffered",): status["buffered_frames"]}
    if status["last_end"]:
        end = series_end_of(status["last_end"])
        error = failure_of(end) or end.file_error or ""
        last = {"series": end.series, "run": end.run, "reduced": end.reduced, "ok": not error, "error": error}
        last |= {"doubts": "; ".join(end.doubts.values()), "file": end.file or ""}
        values |= {("last", name): value for name, value in last.items()}
    return values


def _declared(path: tuple[str, ...], schema: Mapping[str, Any], writable: bool) -> Point:
    types = schema.get("type", [])
    kind: Kind = "text"
    choices = [word for word in schema.get("enum", ()) if word is not None]
    if choices:
        kind, choices = "choice", choices if "default" in schema else [UNSET, *choices]
    elif types in ("boolean", ["boolean", "null"]):
        kind = "boolean"
    elif "integer" in types or "number" in types:
        # A whole number cannot say that it is not set.
        kind = "integer" if "integer" in types and "default" in schema else "number"
    low, high = schema.get("minimum", schema.get("exclusiveMinimum")), schema.get("maximum")
    description = schema.get("description", path[-1])
    return Point(path, kind, description, schema.get("x-unit", ""), tuple(choices), low, high, writable)


def _can_change(schema: Mapping[str, Any]) -> bool:
    return not schema.get("readOnly") and "object" not in schema.get("type", ())


class DeclaredSettings:
    """The settings as the service declares them: all of the top level that can change, and the `further` ones."""

    def __init__(self, description: Mapping[str, Any], further: Sequence[str], writable: bool) -> None:
        self._schemas = description["components"]["schemas"]
        self._writable = writable
        top = [key for key, schema in self._schemas["Settings"]["properties"].items() if _can_change(schema)]
        self._declarations = {tuple(key.split(".")): self._schema_of(key) for key in (*top, *further)}

    def points(self) -> Iterator[Point]:
        for keys, schema in self._declarations.items():
            yield _declared(("setting", *keys), schema, self._writable)

    def saving_points(self) -> Iterator[Point]:
        for key in ("enabled", "folder", "name", "sample", "append"):
            yield _declared(("save", key), self._schemas["SaveState"]["properties"][key], self._writable)

    def values(self, state: Mapping[str, Any]) -> dict[tuple[str, ...], Any]:
        """From the answer of `Client.config_state`."""
        values = {}
        for keys, schema in self._declarations.items():
            table = state["settings"]
            for key in keys[:-1]:
                table = table.get(key) if isinstance(table.get(key), Mapping) else {}
            inherited = state["reductions"].get(keys[1], {}) if keys[0] == "reductions" else {}
            values[("setting", *keys)] = table.get(keys[-1], inherited.get(keys[-1], schema.get("default")))
        return values

    def _schema_of(self, key: str) -> Mapping[str, Any]:
        parts, table = key.split("."), "Settings"
        while len(parts) > 2 and parts[0] in ("detectors", "reductions"):
            table, parts = "Detector" if parts[0] == "detectors" else "Reduction", parts[2:]
        schema: Mapping[str, Any] | None = self._schemas[table]["properties"].get(".".join(parts))
        if schema is None or not _can_change(schema):
            raise InputError(f"--setting is '{key}'; expected one that can change, such as reductions.ceria.fit")
        return schema
