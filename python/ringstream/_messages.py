"""What a service publishes, and what a subscriber can tell from the gaps in it."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias, TypeVar

import msgpack
import numpy as np

from ringstream._errors import ServiceError
from ringstream._patterns import Patterns

VERSION = 1
SERIES_START, SERIES_END, STATUS = "series/start/", "series/end/", "status/"

log = logging.getLogger("ringstream")


@dataclass(frozen=True)
class SeriesStart:
    """Comes before a series' first patterns. `header` has the detector's wavelength, exposure, user data and more."""

    series: int
    run: str
    expected: int | None
    joined_late: bool
    started: str
    header: dict[str, Any]
    clock: str = ""


@dataclass(frozen=True)
class SeriesEnd:
    """Comes after a series' last patterns. The counts are the service's: received = reduced + rejected + dropped.

    `doubts` joins those of all its `Patterns`. `uncorrected` counts the reduced frames that are NaN because an
    operator's correction was lacking. With several detectors the counts are of all together, and `detectors` has each
    one's by name.
    """

    series: int
    run: str
    reason: str
    expected: int | None
    first_frame: int | None
    complete: bool
    received: int
    reduced: int
    rejected: int
    dropped: int
    missing: int
    file: str | None
    file_error: str | None
    error: str | None
    doubts: dict[str, str] = field(default_factory=dict, hash=False)
    uncorrected: int = 0
    detectors: dict[str, dict[str, Any]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Loss:
    """The service sent messages that this subscriber did not get. One of patterns may hold several frames."""

    topic: str
    messages: int


@dataclass(frozen=True)
class Restart:
    """The service was started anew, so a series that was open will have no end."""

    instance: str


Event: TypeAlias = Patterns | SeriesStart | SeriesEnd | Loss | Restart
Boundary = TypeVar("Boundary", SeriesStart, SeriesEnd)


def _boundary(kind: type[Boundary], keys: Mapping[str, Any]) -> Boundary:
    values: dict[str, Any] = {known.name: keys.get(known.name) for known in fields(kind)}
    return kind(**values)


def patterns_of(keys: Mapping[str, Any], values: Iterable[Any]) -> Patterns:
    """`values` has an array for each entry of the message's `arrays`."""
    described = keys["arrays"]
    return Patterns(
        name=keys["name"],
        unit=keys.get("unit") or "",
        arrays={item["name"]: array.reshape(item["shape"]) for item, array in zip(described, values, strict=True)},
        dims={item["name"]: tuple(item["dims"]) for item in described},
        units={item["name"]: item.get("unit") or "" for item in described},
        labels=keys.get("labels") or {},
        series=keys["series"],
        run=keys["run"],
        config=keys.get("config"),
        doubts=keys.get("doubts") or {},
    )


def series_end_of(keys: Mapping[str, Any]) -> SeriesEnd:
    return _boundary(SeriesEnd, {"doubts": {}, "uncorrected": 0, "detectors": {}, **keys})


class MessageReader:
    """Turns one subscription's messages into events."""

    def __init__(self, name: str, newest: bool) -> None:
        self.topic = f"{'live' if newest else 'pattern'}/{name}/"
        self.instance: str | None = None
        self._name = name
        # Frames that a viewer did not get are no loss to it.
        self._watched = (SERIES_START, SERIES_END) if newest else (SERIES_START, self.topic, SERIES_END)
        self._last_seq: dict[str, int] = {}
        self._lost_since_patterns = 0
        self._warned_of_name = False
        self._warned_run: str | None = None
        self._doubted: tuple[str | None, dict[str, str]] | None = None

    def read(self, parts: Sequence[Any]) -> list[Event]:
        try:
            topic = bytes(parts[0]).decode()
            keys = msgpack.unpackb(parts[1], strict_map_key=False, unicode_errors="replace")
            if keys["version"] != VERSION:
                raise ServiceError(f"the service sends messages of version {keys['version']}; expected {VERSION}")
            return self._events(topic, keys, parts[2:])
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            # The gap that it leaves is counted as a loss.
            log.warning("skipped a message that cannot be read: %r", error)
            return []

    def _events(self, topic: str, keys: dict[str, Any], data: Sequence[Any]) -> list[Event]:
        body: Event | None = None
        if topic == self.topic:
            typed = zip(keys["arrays"], data, strict=True)
            body = patterns_of(keys, [np.frombuffer(part, item["dtype"]).copy() for item, part in typed])
        elif topic == SERIES_START:
            body = _boundary(SeriesStart, keys)
        elif topic == SERIES_END:
            body = series_end_of(keys)

        events = self._follow_instance(keys["instance"])
        if topic == STATUS:
            return events + self._follow_status(keys)
        if body is None:
            return events
        events += self._losses(topic, keys["seq"] - 1)
        self._last_seq[topic] = keys["seq"]
        if isinstance(body, Patterns):
            body, self._lost_since_patterns = replace(body, lost=self._lost_since_patterns), 0
            self._warn_of_uncorrected(body)
            self._warn_of_doubts(body)
        return [*events, body]

    def _warn_of_doubts(self, patterns: Patterns) -> None:
        previous, self._doubted = self._doubted, (patterns.run, dict(patterns.doubts))
        if patterns.doubts and previous != self._doubted:
            log.warning("series %s is in doubt: %s", patterns.series, "; ".join(patterns.doubts.values()))

    def _warn_of_uncorrected(self, patterns: Patterns) -> None:
        if "uncorrected" not in patterns or patterns.run == self._warned_run or not patterns.uncorrected.any():
            return
        self._warned_run = patterns.run
        log.warning(
            "series %s: frame %d of '%s' lacks the operator's correction; patterns.uncorrected marks each such row",
            patterns.series,
            patterns.frame[patterns.uncorrected.argmax()],
            self._name,
        )

    def _follow_instance(self, instance: str) -> list[Event]:
        previous, self.instance = self.instance, instance
        if previous in (None, instance):
            return []
        self._last_seq = dict.fromkeys(self._watched, 0)
        return [Restart(instance)]

    def _losses(self, topic: str, sent: int) -> list[Event]:
        """What was sent before the first sign of a topic was sent before we joined."""
        missed = sent - self._last_seq.get(topic, sent)
        self._last_seq[topic] = sent
        if missed <= 0 or topic not in self._watched:
            return []
        if topic == self.topic:
            self._lost_since_patterns += missed
        return [Loss(topic, missed)]

    def _follow_status(self, keys: dict[str, Any]) -> list[Event]:
        sent = keys["topics"]
        events: list[Event] = []
        for topic in self._watched:
            losses = self._losses(topic, sent.get(topic, 0))
            events += losses
            if losses and topic == SERIES_END and keys.get("last_end"):
                events.append(series_end_of(keys["last_end"]))

        names = [topic.split("/")[1] for topic in sent if topic.startswith("pattern/")]
        if names and self._name not in names and not self._warned_of_name:
            self._warned_of_name = True
            log.warning("the service has published nothing as '%s' so far, only %s", self._name, ", ".join(names))
        return events
