"""Part of a result, named as the `input` of a map is: "rings.centre.2"."""

from __future__ import annotations

from typing import Any

import numpy as np

from ringstream._errors import InputError
from ringstream._patterns import Patterns

# What a row says of its frames, rather than what was found in them.
STAMPS = ("frame", "time", "exposure", "timestamp", "last_frame", "frame_count", "level")


def result_names(patterns: Patterns) -> list[str]:
    """The arrays with a row for each frame, other than times and beamline values."""
    names = (name for name in patterns.arrays if patterns.by_frame(name))
    return [name for name in names if name not in STAMPS and not name.startswith("value_")]


def _place_along(patterns: Patterns, dimension: str, length: int, word: str) -> int | None:
    """By its label, or else by its number from 1."""
    if dimension in patterns.labels:
        labels = enumerate(patterns.labels[dimension])
        return next((place for place, label in labels if label in (word, f"{dimension} {word}")), None)
    return int(word) - 1 if word.isdecimal() and 1 <= int(word) <= length else None


class Pick:
    """A reduction's name, then an array's, then a part for each of its dimensions."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.reduction, *self._parts = text.split(".")
        if not all([self.reduction, *self._parts]) or "/" in text:
            raise InputError(f"'{text}' names no result; expected such as statistics.total or rings.centre.2")

    def array_in(self, patterns: Patterns) -> tuple[str, list[str]]:
        """The array's name, and the parts that follow it."""
        if self._parts and self._parts[0].startswith("value_"):
            # A value's name may have dots of its own.
            return ".".join(self._parts), []
        if self._parts and self._parts[0] in patterns:
            return self._parts[0], self._parts[1:]
        names = result_names(patterns)
        main = "intensity" if "intensity" in names else next(iter(names), None)
        if main is None or (self._parts and self._place(patterns, main, -1, self._parts[0]) is None):
            raise InputError(f"'{self.text}' names no array; expected one of {', '.join(names)}")
        return main, self._parts

    def numbers(self, patterns: Patterns) -> np.ndarray[Any, np.dtype[np.float64]]:
        """One for each row."""
        name, parts = self.array_in(patterns)
        if name not in patterns:
            return np.full(len(patterns["frame"]), np.nan)
        if not patterns.by_frame(name):
            raise InputError(f"'{self.text}' has no rows; expected a number for each frame")
        array, dimensions = patterns[name], patterns.dims[name]
        places = []
        for axis in range(1, array.ndim):
            if array.shape[axis] == 1 and len(parts) < array.ndim - axis:
                places.append(0)
                continue
            place = self._place(patterns, name, axis, parts[0]) if parts else None
            if place is None:
                labels = patterns.labels.get(dimensions[axis]) if dimensions[axis] != "peak" else None
                choices = f"one of {', '.join(labels[:12])}" if labels else f"a number from 1 to {array.shape[axis]}"
                raise InputError(f"'{self.text}' must be one number; add the {dimensions[axis]}, as {choices}")
            places.append(place)
            parts = parts[1:]
        if parts:
            raise InputError(f"'{self.text}' is one number without '.{parts[0]}'; remove that")
        numbers = np.array(array[(slice(None), *places)], np.float64)
        # Integers hold a marker in place of NaN.
        if array.dtype.kind != "f" and name != "uncorrected" and "uncorrected" in patterns:
            numbers[patterns["uncorrected"] != 0] = np.nan
        return numbers

    def whole_array(self, patterns: Patterns) -> str:
        name, parts = self.array_in(patterns)
        if parts or name not in patterns:
            raise InputError(f"'{self.text}' names no whole array; expected such as radial.intensity")
        return name

    def newest_array(self, patterns: Patterns) -> np.ndarray[Any, np.dtype[np.float64]]:
        """The last row or the axis, flattened."""
        name = self.whole_array(patterns)
        return np.ravel(patterns[name][-1] if patterns.by_frame(name) else patterns[name]).astype(np.float64)

    def unit(self, patterns: Patterns) -> str:
        return patterns.units.get(self.array_in(patterns)[0], "")

    @staticmethod
    def _place(patterns: Patterns, name: str, axis: int, word: str) -> int | None:
        return _place_along(patterns, patterns.dims[name][axis], patterns[name].shape[axis], word)
