"""Waits for the frames of a run's steps, and makes sure that they are whole and in its file."""

from __future__ import annotations

import asyncio
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from ringstream._client import Client
from ringstream._errors import Error, ServiceError
from ringstream._follower import Silence
from ringstream._messages import Event, SeriesEnd
from ringstream._patterns import Patterns
from ringstream._picking import Pick
from ringstream._run_file import RunFiles, SavedArray, saved_arrays
from ringstream._tally import Tally

# Twice the time in which results reach the file.
_FLUSH_SECONDS = 1.0


class ScanError(Error):
    """Frames of a scan were lost, are not in its file, or did not come."""


def _losses(client: Client) -> dict[str, int]:
    status = client.status()
    return {kind: status[kind] for kind in ("missing", "rejected", "dropped")}


def _operator_losses(client: Client) -> Counter[str]:
    """The frames that each operator has given nothing for."""
    losses: Counter[str] = Counter()
    for sample, count in client.metrics().items():
        found = re.match(r'ringstream_operator_frames_total{.*operator="([^"]*)"', sample)
        if found and 'outcome="done"' not in sample:
            losses[found[1]] += int(count)
    return losses


def check_names(client: Client, picks: Iterable[Pick], streams: Sequence[str] | None) -> None:
    """Raises `InputError` for what can be told before the first frame. An unknown reduction may be an operator."""
    with suppress(ServiceError):
        layouts = client.outputs()
        for pick in picks:
            if pick.reduction in layouts:
                pick.numbers(layouts[pick.reduction])
        saved_arrays(layouts, [text for text in streams or () if Pick(text).reduction in layouts])


class Run:
    """It is made by a call that blocks, and then used on one event loop.

    Attributes:
        files: None if the service does not save.
        file: Once it is known.
        arrays: Those that documents point to, once they have been described.
    """

    def __init__(
        self, client: Client, files: RunFiles | None, picks: Mapping[str, Pick], streams: Sequence[str] | None
    ) -> None:
        self.tally = Tally(picks)
        self.files = files
        self.file: str | None = None
        self.layouts: dict[str, Patterns] = {}
        self.arrays: list[SavedArray] | None = None
        self._client, self._picks, self._streams = client, picks, streams
        self._losses_before = _losses(client)
        self._operator_losses_before = _operator_losses(client)
        self._named = {Pick(text).reduction for text in streams or ()} | {pick.reduction for pick in picks.values()}
        self._checked_ends = 0
        self._news = asyncio.Event()

    def add(self, event: Event | Silence, live: bool) -> None:
        self.tally.add(event, live)
        self._news.set()

    def abandon(self) -> None:
        """Ends the waits of a plan that was aborted."""
        self.tally.fail("the device was unstaged")
        self._news.set()

    def rows(self) -> int:
        """Those that every result which is read or streamed has reached."""
        return self.tally.rows(self._used())

    def _used(self) -> set[str]:
        return self._named | {array.reduction for array in self.arrays or ()}

    async def describe(self, timeout: float) -> list[SavedArray]:
        deadline = time.monotonic() + timeout
        while self.arrays is None:
            try:
                layouts = await asyncio.to_thread(self._client.outputs) if self._streams != [] else {}
            except ServiceError as error:
                # The detector's header settles the shape, and may be on its way.
                if time.monotonic() > deadline:
                    raise ScanError(f"{error}; use a calibration that states the detector's shape") from error
                await asyncio.sleep(0.05)
                continue
            # Operators' arrays are known only once they have come, which within a series is certain only if named.
            known = {*layouts, *self._named, *(self.tally.newest if self.tally.ends else ())}
            self.layouts = layouts | {name: newest for name, newest in self.tally.newest.items() if name in known}
            self.arrays = self.arrays or saved_arrays(self.layouts, self._streams)
        return self.arrays

    async def find_file(self) -> str | None:
        if self.file is None and self.files and self.tally.begun:
            file = (await asyncio.to_thread(self._client.saving))["file"]
            self.file = self.file or (file if file and self.files.is_ours(file) else None)
        return self.file

    async def wait_for_series(self, count: int, timeout: float) -> AsyncIterator[int]:
        """Until so many have ended. Yields the rows so far."""
        hint = "; if one series lasts for several steps, prepare this device with a TriggerInfo"
        async for rows in self._until(lambda: len(self.tally.ends) >= count, timeout, hint):
            yield rows
        await self._check(timeout)

    async def wait_for_rows(self, target: int, timeout: float) -> AsyncIterator[int]:
        """Until so many are reduced, and their series has ended if it has no more. Yields the rows so far."""

        def is_there() -> bool:
            series = self.tally.series
            return self.rows() >= target and not (series and series.expected == target - self.tally.ended_rows)

        async for rows in self._until(is_there, timeout, f"; expected {target}"):
            yield rows
        # These may be the last rows of a series of unknown length, which the file must have when the run ends.
        deadline = time.monotonic() + _FLUSH_SECONDS
        while (series := self.tally.series) and series.expected is None and time.monotonic() < deadline:
            await self._wait_for_news(deadline)
        await self._check(timeout)

    async def _wait_for_news(self, deadline: float) -> None:
        self._news.clear()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._news.wait(), deadline - time.monotonic())

    async def _until(self, is_there: Callable[[], bool], timeout: float, hint: str) -> AsyncIterator[int]:
        news, deadline = -1, 0.0
        while not (self.tally.failure or is_there()):
            if news != self.tally.news:
                header = self.tally.series.header if self.tally.series else {}
                period = max(header.get("frame_time") or 0, header.get("exposure") or 0)
                news, deadline = self.tally.news, time.monotonic() + timeout + period
                yield self.rows()
            elif time.monotonic() < deadline:
                await self._wait_for_news(deadline)
            else:
                await self._check_open_series()
                await self._check_operators()
                seen = f"{self.rows()} frames have come" if self.tally.begun else "no series has begun"
                if late := sorted(name for name in self._used() if self.tally.rows([name]) < self.tally.rows([])):
                    seen += f" as {', '.join(map(repr, late))}"
                self.tally.fail(f"{seen} in this run, and nothing more for {timeout:g} s{hint * self.tally.begun}")
        self._raise_failure()

    def _raise_failure(self) -> None:
        if self.tally.failure:
            raise ScanError(self.tally.failure)

    async def _check_open_series(self) -> None:
        if self.tally.series is None:
            return
        number, losses = self.tally.series.series, await asyncio.to_thread(_losses, self._client)
        lost = [
            f"{count - self._losses_before[kind]} {kind}"
            for kind, count in losses.items()
            if count > self._losses_before[kind]
        ]
        if lost:
            self.tally.fail(f"series {number} has lost frames: {', '.join(lost)}")

    async def _check_operators(self) -> None:
        """An operator that the run does not use may fail."""
        if not self._operator_losses_before:
            return
        lost = await asyncio.to_thread(_operator_losses, self._client) - self._operator_losses_before
        for name, count in lost.items():
            if self._streams is None or name in self._used():
                self.tally.fail(f"the operator '{name}' has given nothing for {count} frames; the service logs why")

    async def _check(self, timeout: float) -> None:
        await self._check_open_series()
        await self._check_operators()
        self._raise_failure()
        for end, _ in self.tally.ends[self._checked_ends :] if self.files else ():
            self._checked_ends += 1
            self.tally.fail(await self._fault_of_file(end, timeout))
        for array in await self.describe(timeout):
            newest = self.tally.newest.get(array.reduction)
            if newest is not None and not array.is_in(newest):
                self.tally.fail(f"the frames have no '{array.array}' of '{array.reduction}' as it was described")
        deadline = time.monotonic() + timeout
        while self.files and not self.tally.failure and not await self.find_file():
            if time.monotonic() > deadline:
                self.tally.fail("the service has not opened the run's file")
            await asyncio.sleep(0.05)
        self._raise_failure()

    async def _fault_of_file(self, end: SeriesEnd, timeout: float) -> str | None:
        """A disk that was too slow for the series' end is waited for here."""
        file, error = end.file, end.file_error
        deadline = time.monotonic() + timeout
        while True:
            last = (await asyncio.to_thread(self._client.saving))["last"] or {"run": None, "one_entry": True}
            if last["run"] == end.run:
                file, error = last["file"], last["error"]
            if file or last["run"] == end.run or not error or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        if error or not file:
            return f"series {end.series} is not saved whole: {error or 'saving was switched off'}"
        if self.files and (not self.files.is_ours(file) or self.file not in (None, file)):
            return f"series {end.series} was saved in {file}, which is not the run's file"
        self.file = file
        if not last["one_entry"] and await self.describe(timeout):
            return f"the settings, the geometry or the mask have changed, so {file} has the run in several entries"
        return None
