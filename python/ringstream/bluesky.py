"""A service as an ophyd-async device, for Bluesky's step and fly scans. It needs the extra ``ringstream[bluesky]``."""

from __future__ import annotations

import asyncio
import json
import math
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

try:
    from bluesky.protocols import Hints, Reading, StreamAsset
    from event_model import ComposeStreamResource, ComposeStreamResourceBundle, DataKey
    from ophyd_async import core
except ImportError as error:
    raise ImportError(f"ringstream.bluesky needs {error.name}; pip install 'ringstream[bluesky]'") from error

from ringstream._client import Client
from ringstream._errors import InputError, ServiceError
from ringstream._follower import Follower, Silence
from ringstream._messages import Event
from ringstream._patterns import Patterns
from ringstream._picking import Pick
from ringstream._run_file import RunFiles, SavedArray, axes_of
from ringstream._scan import Run, ScanError, check_names

if TYPE_CHECKING:
    from bluesky import RunEngine

__all__ = ["Ringstream", "ScanError"]


class _Connector(core.DeviceConnector):
    def __init__(self, connect: Callable[[float], Awaitable[None]]) -> None:
        self._connect = connect

    async def connect_real(self, device: core.Device, timeout: float, force_reconnect: bool) -> None:
        await super().connect_real(device, timeout, force_reconnect)
        await self._connect(timeout)


class Ringstream(core.Device):
    """Goes into a plan beside the detector whose frames the service reduces. It never arms or triggers that.

    A step is over when its frames are reduced and saved, and fails with `ScanError` if any was lost. Unless the device
    is prepared with a `TriggerInfo`, a step is one whole series of the detector.

    Args:
        address: The service's HTTP address, or a `Client`.
        read: Numbers to read at each step, such as ``{"centre": "ceria.centre"}``. Each is also a signal of that name,
            which follows the newest frame.
        streams: The results that stream documents point to, such as ``["radial", "ceria.centre"]``. By default, all
            that have a row for each frame.
        run_engine: With it, each file is named after its run. Without it or a path provider, it has a random name.
        file_name: Made from the keys of the run's start document.
        path_provider: Gives the folder and the name instead. The folder must lie within that of ``--save``.
        publish: Where the service publishes, if it is not reached where it says.
        timeout: How many seconds beyond the exposure a frame may take to come.
    """

    # Of one run: the frames in an event, and the events that were triggered or kicked off, that were so before the last
    # kickoff, and that have their documents.
    _per_event: int | None
    _events: int
    _kicked_off_at: int
    _emitted: int
    _flying: bool
    _resources: list[ComposeStreamResourceBundle]

    def __init__(
        self,
        address: str | Client = "127.0.0.1:8600",
        *,
        read: Mapping[str, str] | None = None,
        streams: Sequence[str] | None = None,
        run_engine: RunEngine | None = None,
        file_name: str = "scan_{scan_id:06}_{uid}",
        path_provider: core.PathProvider | None = None,
        publish: str | None = None,
        timeout: float = 30,
        name: str = "",
    ) -> None:
        self.client = address if isinstance(address, Client) else Client(address, timeout=timeout)
        self._picks = {key: Pick(text) for key, text in (read or {}).items()}
        self._streams = [streams] if isinstance(streams, str) else None if streams is None else list(streams)
        self._file_name, self._path_provider, self._publish, self._patience = file_name, path_provider, publish, timeout
        self._hears_of_runs = run_engine is not None
        self._follower: Follower | None = None
        self._run: Run | None = None
        self._run_uid: str | None = None
        self._info: core.TriggerInfo | None = None
        self._folder_uri: str | None = None
        self._begin_counting()
        self.events_to_kickoff = core.soft_signal_rw(int)
        self._signals: dict[str, tuple[core.SignalR[float], Callable[[float], None]]] = {}
        for key in self._picks:
            if not key.isidentifier() or hasattr(self, key):
                raise InputError(f"read has the name '{key}'; expected an identifier that the device does not have")
            self._signals[key] = core.soft_signal_r_and_setter(float, math.nan)
            setattr(self, key, self._signals[key][0])
        super().__init__(name=name, connector=_Connector(self._connect))
        if run_engine is not None:
            run_engine.subscribe(self._hear_of_run, "start")
            run_engine.subscribe(self._hear_of_run, "stop")

    def close(self) -> None:
        """Stops following the service."""
        if self._follower is not None:
            self._follower.close()
            self._follower = None

    @property
    def hints(self) -> Hints:
        return {"fields": [signal.name for signal, _ in self._signals.values()]}

    @core.AsyncStatus.wrap
    async def stage(self) -> None:
        """From now on, series go into one new file."""
        await self._unstage()
        await asyncio.to_thread(check_names, self.client, self._picks.values(), self._streams)
        await self._follow(["live/"], self._patience)
        files = None
        try:
            files = await asyncio.to_thread(RunFiles, self.client)
        except ServiceError as error:
            if self._streams != []:
                raise ScanError(f"{error}; to scan without saving, give streams=[]") from error
        await asyncio.to_thread(self._begin_file, files)

    @core.AsyncStatus.wrap
    async def unstage(self) -> None:
        """Closes the file, and has the service save as it did before."""
        await self._unstage()

    @core.AsyncStatus.wrap
    async def prepare(self, value: core.TriggerInfo) -> None:
        """Takes what the detector is prepared with, for its numbers of events and of frames in each."""
        self._staged()
        if self._resources and value.collections_per_event != self._per_event:
            raise ScanError(f"the run has {self._per_event} frames in each event, which cannot change")
        self._info, self._per_event = value, value.collections_per_event
        await self.events_to_kickoff.set(value.number_of_events)

    @core.WatchableAsyncStatus.wrap
    async def trigger(self) -> AsyncGenerator[core.WatcherUpdate[int], None]:
        """Waits for the frames of one event."""
        run = self._staged()
        run.tally.keeps_numbers, self._flying = True, False
        if self._info is not None and self._info.number_of_events != 1:
            raise ScanError(f"trigger takes one event, but {self._info.number_of_events} were prepared")
        first = self._events * (self._per_event or 0)
        if self._info is None:
            progress = run.wait_for_series(self._events + 1, self._patience)
        else:
            progress = run.wait_for_rows(first + self._info.collections_per_event, self._frame_timeout())
        async for rows in progress:
            target = first + (self._per_event or (run.tally.series and run.tally.series.expected) or 1)
            yield core.WatcherUpdate(current=min(rows, target), initial=first, target=target, name=self.name)
        self._per_event = self._per_event or run.tally.ends[0][1]
        if run.rows() != first + self._per_event:
            raise ScanError(
                f"this step has had {run.rows() - first} frames; expected {self._per_event}, as collections_per_event"
            )
        self._events += 1
        for key, mean in run.tally.take_means(first + self._per_event).items():
            self._signals[key][1](mean)

    @core.AsyncStatus.wrap
    async def kickoff(self) -> None:
        """Expects the events that were prepared, or as many as `events_to_kickoff` has been set to since."""
        run = self._staged()
        count = await self.events_to_kickoff.get_value()
        if self._info is None or count < 1:
            raise ScanError("kickoff needs a prepare with the number of events")
        run.tally.keeps_numbers, self._flying = False, True
        self._kicked_off_at, self._events = self._events, self._events + count

    @core.WatchableAsyncStatus.wrap
    async def complete(self) -> AsyncGenerator[core.WatcherUpdate[int], None]:
        """Waits for those."""
        run = self._staged()
        if not self._flying or self._info is None:
            raise ScanError("complete needs a kickoff")
        size, first = self._info.collections_per_event, self._kicked_off_at
        async for rows in run.wait_for_rows(self._events * size, self._frame_timeout()):
            yield core.WatcherUpdate(current=rows // size, initial=first, target=self._events, name=self.name)

    async def read(self) -> dict[str, Reading[Any]]:
        return {
            name: reading for signal, _ in self._signals.values() for name, reading in (await signal.read()).items()
        }

    async def describe(self) -> dict[str, DataKey]:
        keys = await self.describe_collect() if self._run else {}
        for key, pick in self._picks.items():
            newest = self._run.tally.newest.get(pick.reduction) if self._run else None
            described = DataKey(source=self._source(pick.text), dtype="number", shape=[], dtype_numpy="<f8")
            described["units"] = pick.unit(newest) if newest else ""
            keys[self._signals[key][0].name] = described
        return keys

    async def describe_collect(self) -> dict[str, DataKey]:
        self._per_event = self._per_event or 1
        return {
            self._key(array.reduction, array.array): DataKey(
                source=self._source(f"{array.reduction}.{array.array}"),
                shape=[self._per_event, *array.shape],
                dtype="array" if array.shape or self._per_event > 1 else "number",
                dtype_numpy=array.dtype,
                units=array.unit,
                external="STREAM:",
            )
            for array in await self._staged().describe(self._patience)
        }

    async def read_configuration(self) -> dict[str, Reading[Any]]:
        """The service's settings as JSON, and the axes of the streams."""
        now = time.time()
        return {key: {"value": value, "timestamp": now} for key, (value, _) in (await self._configuration()).items()}

    async def describe_configuration(self) -> dict[str, DataKey]:
        return {key: described for key, (_, described) in (await self._configuration()).items()}

    async def get_index(self) -> int:
        """The events that documents can point to."""
        run = self._staged()
        if not self._flying:
            return self._events
        return min(self._events, run.rows() // (self._per_event or 1)) if await run.find_file() else 0

    async def collect_asset_docs(self, index: int | None = None) -> AsyncIterator[StreamAsset]:
        if self._run is None:
            return
        index = await self.get_index() if index is None else index
        if index <= self._emitted:
            return
        if not self._resources:
            self._resources = [self._resource(array) for array in await self._run.describe(self._patience)]
            for resource in self._resources:
                yield "stream_resource", resource.stream_resource_doc
        first, self._emitted = self._emitted, index
        for resource in self._resources:
            yield "stream_datum", resource.compose_stream_datum({"start": first, "stop": index})

    def _begin_counting(self) -> None:
        self._per_event = self._info.collections_per_event if self._info else None
        self._events = self._emitted = self._kicked_off_at = 0
        self._flying = False
        self._resources = []

    def _staged(self) -> Run:
        if self._run is None:
            raise ScanError(f"{self.name or 'the device'} is not staged")
        return self._run

    def _frame_timeout(self) -> float:
        info = self._info or core.TriggerInfo()
        return max(
            info.exposure_timeout, self._patience + (info.livetime + info.deadtime) * info.exposures_per_collection
        )

    def _key(self, reduction: str, array: str) -> str:
        return f"{self.name}-{reduction}-{array}".replace(".", "_")

    def _source(self, what: str) -> str:
        return f"ringstream://{self.client.host}/{what}"

    def _resource(self, array: SavedArray) -> ComposeStreamResourceBundle:
        file = PurePosixPath(self._staged().file or "")
        return ComposeStreamResource()(
            mimetype="application/x-hdf5",
            uri=self._folder_uri + file.name if self._folder_uri else f"file://localhost{file}",
            data_key=self._key(array.reduction, array.array),
            # Without the multiplier, Tiled's validation would merge the events' rows into one dimension.
            parameters={"dataset": array.dataset, "chunk_shape": (array.chunk_rows,), "multiplier": self._per_event},
        )

    async def _configuration(self) -> dict[str, tuple[Any, DataKey]]:
        settings = json.dumps(await asyncio.to_thread(self.client.config))
        keys: dict[str, tuple[Any, DataKey]] = {
            f"{self.name}-settings": (settings, DataKey(source=self._source("settings"), dtype="string", shape=[]))
        }
        if run := self._run:
            arrays = await run.describe(self._patience)
            for (reduction, name), (axis, unit) in axes_of(run.layouts, arrays).items():
                described = DataKey(source=self._source(f"{reduction}.{name}"), dtype="array", shape=[*axis.shape])
                described |= {"dtype_numpy": axis.dtype.str, "units": unit}
                keys[self._key(reduction, name)] = axis.tolist(), described
        return keys

    async def _connect(self, timeout: float) -> None:
        try:
            await asyncio.wait_for(asyncio.to_thread(self.client.status), timeout)
            await self._follow([], timeout)
        except (ServiceError, ScanError, asyncio.TimeoutError) as error:
            raise core.NotConnectedError(str(error) or f"the service at {self.client.host} does not answer") from error

    async def _follow(self, more: list[str], timeout: float) -> None:
        topics = [*more, *(f"pattern/{pick.reduction}/" for pick in self._picks.values())]
        if self._follower is None:
            loop = asyncio.get_running_loop()

            def receive(event: Event | Silence, live: bool) -> None:
                with suppress(RuntimeError):  # The loop has ended.
                    loop.call_soon_threadsafe(self._receive, event, live)

            self._follower = Follower(self.client, self._publish, topics, receive)
        if not await asyncio.to_thread(self._follower.follow, topics, timeout):
            where = self._follower.endpoint or self.client.host
            raise ScanError(f"the service is not heard at {where}; its --publish must be reached from this machine")

    def _receive(self, event: Event | Silence, live: bool) -> None:
        if self._run is not None:
            self._run.add(event, live)
        for key, pick in self._picks.items():
            if isinstance(event, Silence):
                self._signals[key][1](math.nan)
            elif isinstance(event, Patterns) and event.name == pick.reduction and not live:
                with suppress(InputError):  # A scan reports that.
                    self._signals[key][1](float(pick.numbers(event)[-1]))

    async def _unstage(self) -> None:
        run, self._run, self._info, self._run_uid = self._run, None, None, None
        if run and self._follower:
            run.abandon()
            await asyncio.to_thread(self._follower.follow, [f"pattern/{p.reduction}/" for p in self._picks.values()], 0)
        if run and run.files:
            await asyncio.to_thread(run.files.restore)

    def _begin_file(self, files: RunFiles | None) -> None:
        self._begin_counting()
        self._run = Run(self.client, files, self._picks, self._streams)
        self._name_file(None)

    def _name_file(self, start: Mapping[str, Any] | None) -> None:
        """The start document is None until the run opens. A series that begins sooner must have a file too."""
        files, folder, self._folder_uri = self._staged().files, None, None
        if files is None:
            return
        if self._path_provider is not None and (start or not self._hears_of_runs):
            path = self._path_provider(self.name)
            name, folder, self._folder_uri = path.filename, path.directory_path, path.directory_uri
        else:
            try:
                name = self._file_name.format_map(start) if start else str(uuid.uuid4())
            except (LookupError, ValueError, TypeError) as error:
                raise InputError(f"file_name '{self._file_name}' does not fit the start document: {error!r}") from None
        files.name_next(name, folder, start or {})

    def _hear_of_run(self, kind: str, document: Mapping[str, Any]) -> None:
        """It blocks the plan on purpose: the name must be set before the detector is armed."""
        if (run := self._run) is None:
            return
        if kind == "start" and self._run_uid is None:
            self._run_uid = document["uid"]
            if not run.tally.begun and self.client.status()["state"] == "waiting":
                self._name_file(document)
        elif kind == "stop" and document["run_start"] == self._run_uid:
            self._run_uid = None
            if self._events and document["exit_status"] == "success":
                self._begin_file(run.files)
