"""An engine and its workers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ringstream import _core
from ringstream._errors import InputError


class Device:
    """Lends each calling thread a worker, and with it a CUDA stream, of its own."""

    def __init__(self, engine: _core.Engine) -> None:
        self.engine = engine
        self.name = engine.device
        self.is_gpu = self.name.startswith("cuda:")
        self.ordinal = int(self.name.removeprefix("cuda:")) if self.is_gpu else 0
        self._idle: list[_core.Worker] = []

    @contextmanager
    def worker(self) -> Iterator[_core.Worker]:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self.engine.make_worker()
        # After any other error the worker's state is unknown, so it is dropped.
        try:
            yield worker
        except InputError:
            self._idle.append(worker)
            raise
        self._idle.append(worker)
