"""Times `lattice` and counts how often the truth lies within its sigma, on simulated powder rings.

python -m bench.lattice [--frames N] [--counts C ...] [--systems NAME ...] [--other] [--absent]

Each frame has its own intensities, widths and shape of lines, and its own other phase.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import ringstream

from tests.support.peaks import pseudo_voigt, pulls
from tests.support.powder import NUMBERS, SYSTEMS, Powder, cubic, lines_of, lines_of_system

GRID = np.linspace(6, 60, 2700, dtype="f4")
# Stretched by up to 10 %, none of these becomes one of the systems.
OTHERS = [
    (cubic(4.3), "F"),
    (cubic(3.2), "I"),
    (cubic(3.4), "P"),
    ((2.6, 2.6, 4.2, 90, 90, 120), "P"),
    ((3.3, 3.3, 6.1, 90, 90, 90), "I"),
]


def profile_of(lines: Any, width: float, random: np.random.Generator) -> Any:
    centres, areas = (np.asarray(one, "f4")[:, None] for one in lines)
    areas = 10 * areas * random.uniform(0.7, 1.3, areas.shape).astype("f4")
    return pseudo_voigt(GRID, areas, centres, width * (0.85 + centres / 200), random.uniform(0, 0.5)).sum(axis=0)


def frames_of(powder: Powder, name: str, counts: float, options: argparse.Namespace) -> Any:
    random = np.random.default_rng([options.seed, list(SYSTEMS).index(name), int(1000 * counts)])
    own = [lines_of_system(name, seed) for seed in range(4)]
    others = [lines_of(*other) for other in OTHERS]
    frames = np.empty((options.frames, *powder.q.shape), "u4")
    for index, frame in enumerate(frames):
        width = random.uniform(0.15, 0.35)
        profile = 0.5 + np.exp(-GRID / 40)
        if not options.absent:
            profile = profile + profile_of(own[index % len(own)], width, random)
        if options.other or options.absent:
            centres, areas = others[index % len(others)]
            other = centres * random.uniform(0.9, 1.1), areas * np.exp(random.uniform(-0.7, 0.7))
            profile = profile + profile_of(other, width * random.uniform(0.8, 1.4), random)
        mean = np.interp(powder.q, GRID, profile) * powder.solid_angle
        frame[:] = random.poisson(mean * counts / mean.mean())
    return frames


def timed(poni: Path, frames: Any, tables: dict[str, Any], bins: int) -> tuple[Any, float]:
    settings: dict[str, Any] = {"bins": bins, "errors": "counting", "polarization": False, "threads": 1}
    reducer = ringstream.Reducer(poni, device="cpu", reductions=tables, **settings)
    reducer.all_patterns(frames[:1])
    began = time.process_time()
    results = reducer.all_patterns(frames)
    return results, (time.process_time() - began) / len(frames)


def measure(powder: Powder, name: str, counts: float, options: argparse.Namespace) -> None:
    symbol, start, truth = SYSTEMS[name]
    frames = frames_of(powder, name, counts, options)
    results, seconds = timed(powder.poni, frames, {"cell": {"space_group": symbol, "cell": start}}, options.bins)
    seconds -= timed(powder.poni, frames, {}, options.bins)[1]
    cell = {key: np.asarray(array) for key, array in results["cell"].arrays.items()}
    free = [index for index, number in enumerate(NUMBERS) if (cell[f"{number}_sigma"] > 0).any()]
    line = f"{name:13} {counts:6g} counts {1e6 * seconds:6.0f} µs  failures {np.bincount(cell['failure'], minlength=7)}"
    if free and not options.absent:
        pull = np.abs([pulls(cell, NUMBERS[index], truth[index]) for index in free])
        line += f"  within 1 sigma {np.mean(pull < 1):.0%}, frames beyond 5 {np.sum(pull.max(axis=0) > 5)}"
        line += f"  sigma of a {np.nanmedian(cell['a_sigma']):.1e}  chi2 {np.nanmedian(cell['chi2']):.2f}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--bins", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=40, help="of a detector with 1000 columns")
    parser.add_argument("--counts", type=float, nargs="+", default=[0.1, 3, 100], help="in a pixel, on average")
    parser.add_argument("--systems", nargs="+", default=list(SYSTEMS), choices=list(SYSTEMS))
    parser.add_argument("--other", action="store_true", help="add another phase that is half to twice as strong")
    parser.add_argument("--absent", action="store_true", help="show only the other phase")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        powder = Powder(Path(folder), (options.rows, 1000))
        for name in options.systems:
            for counts in options.counts:
                measure(powder, name, counts, options)


if __name__ == "__main__":
    main()
