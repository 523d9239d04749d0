"""Keyword arguments as the service's settings."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ringstream._errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(name, item) for name, item in value.items()}
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim < 2):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return "x".join(map(str, value)) if key in ("cake", "map") else [_plain("", item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"{key or 'an item'} is a {type(value).__name__}; expected a number, text, file name or list")


def settings_json(options: Mapping[str, Any]) -> str:
    """Takes paths, NumPy numbers, and pairs such as ``cake=(500, 36)``."""
    return json.dumps(_plain("", options))
