"""Passes a control system's numbers on to a service as beamline values."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from ringstream._client import Client
from ringstream._errors import RefusedError, ServiceError
from ringstream._messages import log

# Of one log, while the service is away. So many fit one message.
_MOST_SAMPLES = 10_000
# A device whose clock was never set counts from 1970 or 1990.
_EARLIEST_TIME = 1e9


def _finite_number(name: str, value: Any) -> float | None:
    try:
        number = None if value is None else float(value)
    except (TypeError, ValueError):
        log.warning("%s is %.40r; expected one number", name, value)
        return None
    return number if number is not None and math.isfinite(number) else None


class ValueSender:
    """Sends on a thread of its own, so that no callback of the control system waits for the service.

    Args:
        standing: The names that hold until they change. Any other is a log, which frames are joined to by time.
    """

    def __init__(self, client: Client, standing: Iterable[str]) -> None:
        self._client = client
        self._standing: dict[str, float | None] = dict.fromkeys(standing)
        # What an earlier bridge has left is out of date.
        self._unsent = set(self._standing)
        self._samples: dict[str, deque[tuple[float, float | None]]] = {}
        self._units: dict[str, str] = {}
        self._closed = False
        self._news = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="ringstream-values", daemon=True)
        self._thread.start()

    def give(self, name: str, value: Any, unit: str = "", when: float = 0) -> None:
        """From any thread. None means that there is no value now, and frames must not get the last one."""
        number = _finite_number(name, value)
        with self._news:
            if number is not None:
                self._units[name] = unit.encode(errors="replace")[:64].decode(errors="ignore")
            if name not in self._standing:
                samples = self._samples.setdefault(name, deque(maxlen=_MOST_SAMPLES))
                samples.append((when if _EARLIEST_TIME < when < 100 * _EARLIEST_TIME else time.time(), number))
            elif number != self._standing[name]:
                self._standing[name] = number
                self._unsent.add(name)
            self._news.notify()

    def send_again(self) -> None:
        """For a service that has been restarted."""
        with self._news:
            self._unsent.update(self._standing)
            self._news.notify()

    def close(self) -> None:
        """Ends the standing values, which nothing keeps up to date from now on."""
        with self._news:
            self._closed = True
            self._news.notify()
        self._thread.join()
        try:
            if self._standing:
                self._client.send_values(dict.fromkeys(self._standing))
        except ServiceError as error:
            log.warning("the values could not be ended: %s", error)

    def _run(self) -> None:
        failure = None
        while True:
            with self._news:
                self._news.wait_for(lambda: self._closed or self._unsent or self._samples)
                if self._closed:
                    return
                standing = {name: self._standing[name] for name in self._unsent}
                samples, self._samples, self._unsent = self._samples, {}, set()
                units = dict(self._units)
            try:
                self._send(standing, samples, units)
                failure = None
            except ServiceError as error:
                if failure != str(error):
                    log.warning("the values could not be sent: %s", error)
                failure = str(error)
                with self._news:
                    if not isinstance(error, RefusedError):
                        self._unsent.update(standing)
                        for name, kept in samples.items():
                            kept.extend(self._samples.get(name, ()))
                            self._samples[name] = kept
                    self._news.wait_for(lambda: self._closed, 0.2)

    def _send(
        self,
        standing: dict[str, float | None],
        samples: dict[str, deque[tuple[float, float | None]]],
        units: dict[str, str],
    ) -> None:
        """Removes the samples that are sent."""
        if standing:
            self._client.send_values(standing, units=units)
        for name in list(samples):
            times, numbers = zip(*samples[name], strict=True)
            self._client.send_values({name: numbers}, time=times, units=units)
            del samples[name]
