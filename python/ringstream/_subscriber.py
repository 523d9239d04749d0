"""Receives a service's patterns."""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, Literal, TypeVar, cast, overload

import zmq
import zmq.asyncio

from ringstream._errors import InputError
from ringstream._messages import SERIES_END, SERIES_START, STATUS, Event, Loss, MessageReader, log
from ringstream._patterns import Patterns

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5600"
# A service that sends faster than we read must not keep a viewer from drawing.
MOST_DRAINED = 10_000

Item = TypeVar("Item")


def subscriber_socket(kind: int, endpoint: str, queue: int) -> zmq.Socket[bytes]:
    """It is ready to be connected to that endpoint."""
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.setsockopt(zmq.LINGER, 0)
    socket.setsockopt(zmq.RCVHWM, queue)
    socket.setsockopt(zmq.IPV6, "[" in endpoint)
    # A subscriber sends nothing, so only probes show that the service's machine was restarted.
    socket.setsockopt(zmq.TCP_KEEPALIVE, 1)
    socket.setsockopt(zmq.TCP_KEEPALIVE_IDLE, 5)
    socket.setsockopt(zmq.TCP_KEEPALIVE_INTVL, 2)
    return socket


class _Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._end = math.inf if timeout is None else time.monotonic() + timeout

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    @property
    def next_wait(self) -> int:
        """In milliseconds. Short, since Ctrl-C does not interrupt a poll on every system."""
        return math.ceil(1000 * min(max(self._end - time.monotonic(), 0), 0.25))


class Subscription(Generic[Item]):
    """What `subscribe` returns. Use it with ``for`` or ``async for``, from one thread or task at a time.

    Attributes:
        lost: The messages so far that the service sent and this subscriber missed.
    """

    def __init__(
        self,
        endpoint: str,
        name: str,
        newest: bool,
        events: bool,
        timeout: float | None,
        queue: int,
        lossless: bool = False,
    ) -> None:
        if not name or "/" in name:
            raise InputError(f"name is '{name}'; expected a reduction's, such as radial")
        if lossless and newest:
            raise InputError("lossless and newest are both set; expected one, since a lossless output skips nothing")
        self.lost = 0
        self._closed = self._receiving = False
        self._endpoint = endpoint if "://" in endpoint else f"tcp://{endpoint}"
        self._newest, self._events, self._timeout = newest, events, timeout
        self._reader = MessageReader(name, newest)
        self._pending: deque[Event] = deque()
        self._socket = subscriber_socket(zmq.PULL if lossless else zmq.SUB, endpoint, queue)
        self._topics = [topic.encode() for topic in (self._reader.topic, SERIES_START, SERIES_END, STATUS)]
        if not lossless:
            for topic in self._topics:
                self._socket.subscribe(topic)
        try:
            self._socket.connect(self._endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"cannot connect to '{endpoint}': {error}; expected such as {DEFAULT_ENDPOINT}") from None

    def wait_until_connected(self, timeout: float = 10) -> None:
        """Returns once the service has been heard, which takes up to a second. Call it before starting a series."""
        deadline = _Deadline(timeout)
        with self._socket_in_use():
            while self._reader.instance is None and not self._closed:
                if self._socket.poll(deadline.next_wait):
                    self._read_message()
                elif deadline.passed:
                    raise TimeoutError(f"no service was heard at {self._endpoint} within {timeout} s")

    def receive(self, timeout: float | None = None) -> Item | None:
        """Returns the next item, or None after `timeout` seconds or once closed. With 0 it never blocks."""
        deadline = _Deadline(timeout)
        with self._socket_in_use():
            while (item := self._take()) is None and not deadline.passed and not self._closed:
                self._socket.poll(deadline.next_wait)
        return item

    async def receive_async(self, timeout: float | None = None) -> Item | None:
        """`receive` for asyncio. Cancelling it loses nothing."""
        deadline = _Deadline(timeout)
        # Other tasks get their turn even if there is always a message.
        await asyncio.sleep(0)
        with self._socket_in_use():
            while (item := self._take()) is None and not deadline.passed and not self._closed:
                poller = zmq.asyncio.Poller()
                poller.register(self._socket, zmq.POLLIN)
                await poller.poll(deadline.next_wait)
        return item

    def close(self) -> None:
        """Disconnects, which also ends a loop over it. Any thread or task may call it."""
        self._closed = True
        if not self._receiving:
            self._socket.close()

    @contextmanager
    def _socket_in_use(self) -> Iterator[None]:
        """A ZeroMQ socket must not be closed under its user, so a `close` that comes meanwhile is finished here."""
        self._receiving = True
        try:
            yield
        finally:
            self._receiving = False
            if self._closed:
                self._socket.close()

    def _read_message(self) -> bool:
        try:
            parts = self._socket.recv_multipart(zmq.NOBLOCK, copy=False)
        except zmq.Again:
            return False
        if parts[0].bytes not in self._topics:  # A lossless output sends every topic.
            return True
        for event in self._reader.read([part.buffer for part in parts]):
            if isinstance(event, Loss):
                self.lost += event.messages
                if not self._events:
                    log.warning("missed %d messages of %s from %s", event.messages, event.topic, self._endpoint)
            if self._newest and isinstance(event, Patterns):
                self._pending = deque(older for older in self._pending if not isinstance(older, Patterns))
            if self._events or isinstance(event, Patterns):
                self._pending.append(event)
        return True

    def _take(self) -> Item | None:
        if self._closed:
            return None
        for _ in range(MOST_DRAINED):
            if (self._pending and not self._newest) or not self._read_message():
                break
        return cast(Item, self._pending.popleft()) if self._pending else None

    def _or_raise(self, item: Item | None, end: type[Exception]) -> Item:
        if item is None and self._closed:
            raise end
        if item is None:
            raise TimeoutError(f"nothing came as {self._reader.topic} from {self._endpoint} within {self._timeout} s")
        return item

    def __iter__(self) -> Subscription[Item]:
        return self

    def __next__(self) -> Item:
        return self._or_raise(self.receive(self._timeout), StopIteration)

    def __aiter__(self) -> Subscription[Item]:
        return self

    async def __anext__(self) -> Item:
        return self._or_raise(await self.receive_async(self._timeout), StopAsyncIteration)

    def __enter__(self) -> Subscription[Item]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Subscription[Item]:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # `for patterns in subscribe(...)` leaves its caller nothing to close.
        if hasattr(self, "_socket"):
            self.close()


@overload
def subscribe(
    endpoint: str = ...,
    name: str = ...,
    *,
    newest: bool = ...,
    events: Literal[False] = ...,
    timeout: float | None = ...,
    queue: int = ...,
    lossless: bool = ...,
) -> Subscription[Patterns]: ...
@overload
def subscribe(
    endpoint: str = ...,
    name: str = ...,
    *,
    newest: bool = ...,
    events: bool,
    timeout: float | None = ...,
    queue: int = ...,
    lossless: bool = ...,
) -> Subscription[Event]: ...
def subscribe(
    endpoint: str = DEFAULT_ENDPOINT,
    name: str = "radial",
    *,
    newest: bool = False,
    events: bool = False,
    timeout: float | None = None,
    queue: int = 10_000,
    lossless: bool = False,
) -> Subscription[Patterns] | Subscription[Event]:
    """Yields a reduction's `Patterns`, of one or more frames each, as NumPy arrays. The service may start later.

    Args:
        endpoint: Where the service publishes.
        name: A reduction's or an operator's.
        newest: Only the newest frame, at screen rate, skipping whatever came while the caller was busy.
        events: Also yield `SeriesStart`, `SeriesEnd`, `Loss` and `Restart`, in order. Otherwise a loss is logged as a
            warning, and shows in `Patterns.lost`.
        timeout: A loop raises TimeoutError after this many seconds without an item.
        queue: The messages that wait here for a slow caller; 0 means no limit.
        lossless: `endpoint` is the service's ``--lossless`` output, which waits for this caller rather than skip.
    """
    return Subscription[Event](endpoint, name, newest, events, timeout, queue, lossless)
