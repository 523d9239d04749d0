"""One engine for each worker of a cluster, and one card for each engine while there are enough."""

from __future__ import annotations

import fcntl
import itertools
import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ringstream import _core, _driver
from ringstream._errors import DeviceError


def claim_card(cards: Sequence[str]) -> tuple[int, BinaryIO]:
    """The ordinal of a card with the fewest of this user's engines, and a lock that holds the claim while it is open.

    Workers of one machine need not know of each other, and the system frees the claim of one that dies.
    """
    folder = Path(tempfile.gettempdir(), f"ringstream-cards-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    for turn in itertools.count():
        for ordinal, card in enumerate(cards):
            lock = (folder / f"{card}.{turn}").open("ab")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
            else:
                return ordinal, lock
    raise AssertionError


class WorkerEngine:
    """Keeps a worker's engine from file to file. The worker's threads share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._claims = ExitStack()
        self._request: tuple[str, int] | None = None
        self._engine: _core.Engine | None = None

    def get(self, device: str, threads: int) -> _core.Engine:
        with self._lock:
            if self._engine is None or self._request != (device, threads):
                self._engine = None
                self._claims.close()
                self._engine = self._make(device, threads)
                self._request = (device, threads)
            return self._engine

    def _make(self, device: str, threads: int) -> _core.Engine:
        cards = _driver.visible_cards() if device in ("auto", "cuda") else []
        if len(cards) > 1:
            ordinal, claim = claim_card(cards)
            self._claims.enter_context(claim)
            try:
                return _core.make_engine(f"cuda:{ordinal}", threads)
            except DeviceError:
                if device == "cuda":
                    raise
        return _core.make_engine(device, threads)


_engines: dict[str, WorkerEngine] = {}


def engine_of_worker(address: str, device: str, threads: int) -> _core.Engine:
    """By address, since several workers may live in one process."""
    return _engines.setdefault(address, WorkerEngine()).get(device, threads)
