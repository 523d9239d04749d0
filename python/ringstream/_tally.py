"""The frames of one run of a scan, counted through its series. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ringstream._errors import InputError
from ringstream._follower import Silence
from ringstream._messages import Event, Loss, Restart, SeriesEnd, SeriesStart
from ringstream._patterns import Patterns
from ringstream._picking import Pick


def _shortfall(part: Mapping[str, Any]) -> str | None:
    """What a series lacks, or one detector's part of it."""
    counts = [f"{part[kind]} {kind}" for kind in ("missing", "rejected", "dropped", "unmerged") if part.get(kind)]
    if part["expected"] is None:
        return f"has lost frames: {', '.join(counts)}" if counts else None
    if part["reduced"] >= part["expected"] and not part.get("unmerged"):
        return None
    return f"has {part['reduced']} of its {part['expected']} frames" + (f" ({', '.join(counts)})" if counts else "")


def failure_of(end: SeriesEnd) -> str | None:
    """Why a scan must not go on after that series. Its file is not looked at."""
    series = f"series {end.series}"
    if end.error:
        return f"{series} has failed: {end.error}"
    for name, part in (end.detectors or {"": asdict(end)}).items():
        if lack := _shortfall(part):
            return f"{series}{name and f' of the detector {name}'} {lack}"
    if end.first_frame:
        return f"{series} lacks its first {end.first_frame} frames"
    if end.uncorrected:
        return f"{series} has {end.uncorrected} frames that an operator did not correct"
    if "captures" in end.doubts:
        return f"{series} is out of step: {end.doubts['captures']}"
    return f"the service was stopped during {series}" if end.reason == "shutdown" else None


class Tally:
    """A row is a frame's place in the run, and so in its file.

    Attributes:
        failure: The first thing that went wrong.
        series: The one that is open.
        ends: Those of the series that had frames, each with its number of rows.
        newest: Each result's newest row.
        news: Counts all that has happened.
    """

    def __init__(self, picks: Mapping[str, Pick]) -> None:
        self.failure: str | None = None
        self.series: SeriesStart | None = None
        self.ends: list[tuple[SeriesEnd, int]] = []
        self.newest: dict[str, Patterns] = {}
        self.news = 0
        self.ended_rows = 0
        self.keeps_numbers = True
        self._picks = picks
        self._reached: dict[str, int] = {}
        self._numbers: dict[str, list[tuple[Any, Any]]] = {key: [] for key in picks}

    @property
    def begun(self) -> bool:
        return self.series is not None or bool(self.ends)

    def fail(self, why: str | None) -> None:
        self.failure = self.failure or why

    def add(self, event: Event | Silence, live: bool) -> None:
        if isinstance(event, SeriesStart):
            self.series, self._reached = event, {}
        elif isinstance(event, Restart):
            self.fail("the service was restarted")
        elif isinstance(event, Silence):
            self.fail("the service is no longer heard")
        elif isinstance(event, Loss):
            self.fail(f"{event.messages} messages of {event.topic} did not come here")
        elif self.series is None or event.run != self.series.run:
            return  # Its series began before the run, and is in another file.
        elif isinstance(event, SeriesEnd):
            self._end(event)
        else:
            self._add_rows(event, live)
        self.news += 1

    def rows(self, reductions: Iterable[str]) -> int:
        """As far as all of these have come, or else as far as any."""
        reached = [self._reached.get(name, 0) for name in reductions]
        return self.ended_rows + min(reached, default=max(self._reached.values(), default=0))

    def take_means(self, end: int) -> dict[str, float]:
        """Of the numbers before that row which have not been taken, leaving out NaN."""
        means = {}
        for key, kept in self._numbers.items():
            rows, numbers = (np.concatenate(parts) for parts in zip(*kept, strict=True)) if kept else np.empty((2, 0))
            usable = numbers[(rows < end) & np.isfinite(numbers)]
            means[key] = float(usable.mean()) if usable.size else np.nan
            kept[:] = [(rows[rows >= end], numbers[rows >= end])]
        return means

    def _end(self, end: SeriesEnd) -> None:
        self.fail(failure_of(end))
        rows = max(part["reduced"] for part in (end.detectors or {"": asdict(end)}).values())
        if rows:
            self.ends.append((end, rows))
        self.ended_rows += rows
        self.series, self._reached = None, {}
        for pick in self._picks.values():
            if rows and pick.reduction not in self.newest:
                self.fail(f"the service has published nothing as '{pick.reduction}', only {', '.join(self.newest)}")

    def _add_rows(self, patterns: Patterns, live: bool) -> None:
        self.newest[patterns.name] = patterns
        frames = patterns.arrays.get("last_frame", patterns.arrays.get("frame"))
        picks = {key: pick for key, pick in self._picks.items() if pick.reduction == patterns.name}
        if frames is None or not frames.size or (live and picks):
            return
        self._reached[patterns.name] = max(self._reached.get(patterns.name, 0), int(frames.max()) + 1)
        try:
            for key, pick in picks.items() if self.keeps_numbers else ():
                self._numbers[key].append((frames + self.ended_rows, pick.numbers(patterns)))
        except InputError as error:
            self.fail(str(error))
