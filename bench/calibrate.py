"""Measures `ringstream calibrate` on made-up frames. docs/performance.md has the method and the figures."""

from __future__ import annotations

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import fabio
import numpy as np
import pyFAI

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
from tests.support import calibrant_frames as made  # noqa: E402

__all__ = ["MISTAKEN_FOR", "ROOT", "calibrate", "made"]

SOLVED_PIXELS = 0.1
WRONG_PIXELS = 0.5
# The hardest to tell from each.
MISTAKEN_FOR = {
    "CeO2": ["Au", "Si"],
    "LaB6": ["CeO2", "AgBh"],
    "Si": ["CeO2", "Ni"],
    "Al2O3": ["Cr2O3", "LaB6"],
    "Cr2O3": ["Al2O3", "Si"],
    "Ni": ["Au", "LaB6"],
    "Au": ["Ni", "CeO2"],
    "AgBh": ["LaB6", "Au"],
}


def calibrate(program: Path, frame: Any, name: str, wavelength: float, pixel: float) -> tuple[Any, str, float]:
    """The geometry or None, the reason for a refusal, and the seconds. `frame` is a file or an array."""
    with tempfile.TemporaryDirectory() as folder:
        image, poni = frame, Path(folder, "found.poni")
        if isinstance(frame, np.ndarray):
            image = Path(folder, "frame.edf")
            fabio.edfimage.EdfImage(data=frame).write(image)
        flags = ["--calibrant", name, "--wavelength", str(wavelength), "--pixel-size", str(pixel)]
        began = time.perf_counter()
        run = subprocess.run([program, "calibrate", image, "-o", poni, *flags], capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if run.returncode != 0 and ("nothing was written" not in run.stderr or poni.exists()):
            raise RuntimeError(f"status {run.returncode}: {run.stderr}")
        reason = run.stderr.partition("nothing was written: ")[2].strip()
        return pyFAI.load(str(poni)) if poni.exists() else None, reason, seconds


def cached_case(seed: int, model: str | None, cache: Path | None) -> Any:
    file = cache / f"{seed}-{model}.pickle" if cache else None
    if file and file.exists():
        return pickle.loads(file.read_bytes())
    case = made.random_case(seed, model)
    case.geometry.reset()
    if file:
        file.write_bytes(pickle.dumps(case))
    return case


def synthetic(options: argparse.Namespace) -> None:
    outcomes: Counter[str] = Counter()
    errors, times = [], []
    for seed in range(*map(int, options.seeds.split(":"))):
        case = cached_case(seed, options.model, options.cache)
        name = MISTAKEN_FOR[case.calibrant][seed // 8 % 2] if options.wrong_names else case.calibrant
        setup = case.geometry.wavelength, case.geometry.detector.pixel1
        found, reason, seconds = calibrate(options.program, case.frame, name, *setup)
        times.append(seconds)
        outcome = "refused"
        if found:
            errors.append(made.worst_error(found, case.geometry, case.frame.shape))
            outcome = "solved" if errors[-1] <= SOLVED_PIXELS else "near" if errors[-1] <= WRONG_PIXELS else "wrong"
            reason = f"{errors[-1]:.3f} pixels"
        outcomes[outcome] += 1
        if outcome != ("refused" if options.wrong_names else "solved"):
            print(f"{seed} {case.calibrant} as {name} ({case.traits}): {outcome}, {reason}", flush=True)
    print(dict(outcomes), f"seconds: median {np.median(times):.2f}, most {max(times):.2f}")
    if errors:
        print(f"pixels: median {np.median(errors):.3f}, most {max(errors):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/ringstream")
    parser.add_argument("--seeds", default="200:400")
    parser.add_argument("--wrong-names", action="store_true", help="every frame must then be refused")
    parser.add_argument("--model", help="in place of a small detector drawn at random")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the frames")
    synthetic(parser.parse_args())


if __name__ == "__main__":
    main()
