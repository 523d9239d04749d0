"""The file of a Bluesky run: its name, and where in it each result lies."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath, PurePosixPath
from typing import Any

from ringstream._client import Client
from ringstream._errors import InputError
from ringstream._patterns import Patterns
from ringstream._picking import Pick, result_names

# These are as docs/reference/saving.md has them.
_SAVED_NAMES = {"intensity": "I", "sigma": "I_errors"}
_ENTRY_MEMBERS = "data definition end_time frames instrument provenance sample series start_time values".split()  # noqa: SIM905
_CHUNK_ROWS, _CHUNK_BYTES = 2048, 512 << 10


@dataclass(frozen=True)
class SavedArray:
    """One with a row for each frame."""

    reduction: str
    array: str
    shape: tuple[int, ...]
    dtype: str
    unit: str

    @classmethod
    def of(cls, layout: Patterns, array: str) -> SavedArray:
        if array.startswith("value_"):
            return cls(layout.name, array, (), "<f8", layout.units.get(array, ""))
        return cls(layout.name, array, layout[array].shape[1:], layout[array].dtype.str, layout.units[array])

    @property
    def dataset(self) -> str:
        group = self.reduction + "_" if self.reduction in _ENTRY_MEMBERS else self.reduction
        return f"/entry/{group}/data/{_SAVED_NAMES.get(self.array, self.array)}"

    @property
    def chunk_rows(self) -> int:
        row_bytes = math.prod(self.shape) * int(self.dtype[2:])
        return max(1, min(_CHUNK_ROWS, _CHUNK_BYTES // row_bytes))

    def is_in(self, patterns: Patterns) -> bool:
        found = patterns.arrays.get(self.array)
        return found is not None and (found.shape[1:], found.dtype.str) == (self.shape, self.dtype)


def _has_row_for_each_frame(layout: Patterns) -> bool:
    return "frame" in layout and "last_frame" not in layout and "finished" not in layout


def _usual_arrays(layout: Patterns) -> list[str]:
    names = [name for name in result_names(layout) if 0 not in layout[name].shape[1:]]
    return [name for name in names if name in _SAVED_NAMES] if "intensity" in names else names


def saved_arrays(layouts: Mapping[str, Patterns], wanted: Sequence[str] | None) -> list[SavedArray]:
    """Those that are wanted, as "REDUCTION" or "REDUCTION.ARRAY", or else the usual ones of all that can be had."""
    usable = [name for name, layout in layouts.items() if _has_row_for_each_frame(layout)]
    arrays: list[SavedArray] = []
    for pick in map(Pick, usable if wanted is None else wanted):
        if pick.reduction not in usable:
            raise InputError(
                f"streams has '{pick.text}'; expected a result with a row for each frame: {', '.join(usable)}"
            )
        layout = layouts[pick.reduction]
        name, parts = pick.array_in(layout) if "." in pick.text else (None, [])
        if name and (parts or (name in layout and not layout.by_frame(name))):
            raise InputError(f"streams has '{pick.text}'; expected a whole array with a row for each frame")
        arrays += [SavedArray.of(layout, each) for each in ([name] if name else _usual_arrays(layout))]
    return list(dict.fromkeys(arrays))


def axes_of(layouts: Mapping[str, Patterns], arrays: Iterable[SavedArray]) -> dict[tuple[str, str], tuple[Any, str]]:
    """By reduction and name, each with its unit."""
    axes = {}
    for array in arrays:
        layout = layouts[array.reduction]
        for name in layout.dims.get(array.array, ())[1:]:
            if name in layout and not layout.by_frame(name):
                axes[array.reduction, name] = layout[name], layout.units[name]
    return axes


class RunFiles:
    """Has a service save each run in a file of its own, until `restore`. All calls block."""

    def __init__(self, client: Client) -> None:
        self._client = client
        state = client.saving()
        self._root = PurePosixPath(state["root"])
        self._before = {key: state[key] for key in ("enabled", "folder", "name", "sample", "append")}
        if "bluesky" in state["metadata"]:
            # A session that died has left them so.
            self._before |= {"name": None, "append": None}
        self._stems: tuple[str, ...] = ()

    def name_next(self, name: str, folder: PurePath | None, start: Mapping[str, Any]) -> None:
        """`start` is the run's start document, or empty."""
        if folder is not None and not folder.is_relative_to(self._root):
            raise InputError(f"the path provider gave {folder}; expected a folder within {self._root}, of --save")
        name = re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII).lstrip(".")
        self._stems = (*self._stems[-1:], name.removesuffix(".h5"))
        sample = start.get("sample")
        self._client.close_file()
        self._client.saving(
            enabled=True,
            append=True,
            name=name,
            folder="/".join(folder.relative_to(self._root).parts) if folder else self._before["folder"],
            sample=sample if isinstance(sample, str) else self._before["sample"],
            metadata={"bluesky": {key: start.get(key) for key in ("uid", "scan_id", "plan_name")}},
        )

    def is_ours(self, file: str) -> bool:
        return PurePosixPath(file).name.startswith(self._stems)

    def restore(self) -> None:
        self._client.close_file()
        self._client.saving(**self._before, metadata={"bluesky": None})
