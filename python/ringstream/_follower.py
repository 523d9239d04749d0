"""Follows several of a service's results at once, in the order in which they are published."""

from __future__ import annotations

import ipaddress
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgpack
import zmq

from ringstream._client import Client
from ringstream._errors import ServiceError
from ringstream._messages import SERIES_END, SERIES_START, STATUS, Event, MessageReader, Restart, log
from ringstream._subscriber import subscriber_socket

# The service sends its status every second.
LONGEST_SILENCE = 5.0


@dataclass(frozen=True)
class Silence:
    """The service has not been heard for some seconds."""


def publish_endpoint(client: Client) -> str:
    """Where that service publishes, as seen from here."""
    endpoint = str(client.status()["publish"])
    if not endpoint.startswith("tcp://"):
        return endpoint
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    with suppress(ValueError):
        address = ipaddress.ip_address(host.strip("[]"))
        if address.is_unspecified or address.is_loopback:
            # Our own loopback could be another service's.
            host = f"[{client.host}]" if ":" in client.host else client.host
    return f"tcp://{host}:{port}"


class Follower:
    """Calls `receive` on a thread of its own: with each event, and whether it came on a ``live/`` topic.

    Args:
        endpoint: By default the service is asked for it, and again whenever it is silent.
        topics: Beside the series' starts and ends, such as "pattern/radial/", or "live/" for all of those.
    """

    def __init__(
        self,
        client: Client,
        endpoint: str | None,
        topics: Iterable[str],
        receive: Callable[[Event | Silence, bool], None],
    ) -> None:
        self.heard = threading.Event()
        self.endpoint = endpoint if endpoint is None or "://" in endpoint else f"tcp://{endpoint}"
        self._client, self._receive = client, receive
        self._asks = endpoint is None
        self._wanted = frozenset(topics)
        self._subscribed: frozenset[str] = frozenset()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._instance: str | None = None
        self._readers: dict[str, MessageReader] = {}
        self._thread = threading.Thread(target=self._run, name="ringstream-follower", daemon=True)
        self._thread.start()

    def follow(self, topics: Iterable[str], timeout: float) -> bool:
        """These instead. Returns once they are subscribed to and the service is heard, or False after the timeout."""
        with self._changed:
            self._wanted = frozenset(topics)
            subscribed = self._changed.wait_for(lambda: self._subscribed == self._wanted, timeout)
        return subscribed and self.heard.wait(timeout)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closed.is_set():
            self._ask_for_endpoint()
            if self.endpoint is None:
                self._closed.wait(0.5)
                continue
            with subscriber_socket(zmq.SUB, self.endpoint, queue=0) as socket:
                try:
                    socket.connect(self.endpoint)
                except zmq.ZMQError as error:
                    log.error("cannot connect to '%s': %s", self.endpoint, error)
                    return
                self._subscribed = frozenset()
                for topic in (SERIES_START, SERIES_END, STATUS):
                    socket.subscribe(topic)
                self._read(socket)

    def _ask_for_endpoint(self) -> bool:
        """Whether it has changed."""
        before = self.endpoint
        with suppress(ServiceError):
            self.endpoint = publish_endpoint(self._client) if self._asks else before
        return self.endpoint != before

    def _read(self, socket: zmq.Socket[bytes]) -> None:
        deadline = time.monotonic() + LONGEST_SILENCE
        while not self._closed.is_set():
            if self._subscribed != self._wanted:
                self._subscribe(socket)
            if socket.poll(20):
                deadline = time.monotonic() + LONGEST_SILENCE
                self._pass_on([part.buffer for part in socket.recv_multipart(copy=False)])
            elif time.monotonic() > deadline:
                deadline = time.monotonic() + 1
                if self.heard.is_set():
                    self.heard.clear()
                    self._receive(Silence(), False)
                if self._ask_for_endpoint():
                    return

    def _subscribe(self, socket: zmq.Socket[bytes]) -> None:
        with self._changed:
            for topic in self._wanted - self._subscribed:
                socket.subscribe(topic)
            for topic in self._subscribed - self._wanted:
                socket.unsubscribe(topic)
            self._subscribed = self._wanted
            self._changed.notify_all()

    def _pass_on(self, parts: list[Any]) -> None:
        try:
            topic = bytes(parts[0]).decode()
            instance = msgpack.unpackb(parts[1], strict_map_key=False, unicode_errors="replace")["instance"]
            if self._instance not in (None, instance):
                self._readers.clear()
                self._receive(Restart(instance), False)
            self._instance = instance
            self.heard.set()
            if topic == STATUS:
                return
            kind, name, _ = topic.split("/")
            reader = self._readers.setdefault(topic, MessageReader(name, newest=kind != "pattern"))
            for event in reader.read(parts):
                self._receive(event, kind == "live")
        except Exception:
            # The thread must go on, or all who wait for it would wait for ever.
            log.exception("a message of %s could not be used", self.endpoint)
