"""A running process, seen from outside."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def _status_number(process, key):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def resident_bytes(process):
    return _status_number(process, "VmRSS") * 1024


def peak_resident_bytes(process):
    return _status_number(process, "VmHWM") * 1024


def peak_mapped_bytes(process):
    """Shows an allocation also if its pages were never touched."""
    return _status_number(process, "VmPeak") * 1024


def threads(process):
    return _status_number(process, "Threads")


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def overridden(defaults, flags):
    """`flags` after those of `defaults` that they do not give, since a flag may be given only once. Each default is a
    flag and its value."""
    words = [*map(str, flags)]
    pairs = zip(defaults[::2], defaults[1::2], strict=True)
    return [str(word) for pair in pairs if pair[0] not in words for word in pair] + words


def preloading(source_name, folder):
    """The environment of a process into which that file of this folder is preloaded."""
    source = Path(__file__).with_name(source_name)
    compiler, library = "cc" if source.suffix == ".c" else "c++", folder / f"{source.stem}.so"
    if not shutil.which(compiler):
        pytest.skip(f"no compiler named {compiler}")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library], check=True)
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()
    return os.environ | {"LD_PRELOAD": preloaded, "ASAN_OPTIONS": sanitizer}
