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
from scipy.interpolate import CubicSpline

from tests.support.peaks import pseudo_voigt, pulls
from tests.support.powder import NUMBERS, SYSTEMS, Powder, cubic, lines_of, reflections_of

GRID = np.linspace(6, 60, 2700, dtype="f4")
# Stretched by up to 10 %, none of these becomes one of the systems.
OTHERS = [
    (cubic(4.3), "F"),
    (cubic(3.2), "I"),
    (cubic(3.4), "P"),
    ((2.6, 2.6, 4.2, 90, 90, 120), "P"),
    ((3.3, 3.3, 6.1, 90, 90, 90), "I"),
]


def varied(lines: Any, random: np.random.Generator) -> Any:
    centres, areas = lines
    return centres, 10 * areas * random.uniform(0.7, 1.3, areas.shape)


def profile_of(lines: Any, width: float, random: np.random.Generator) -> Any:
    centres, areas = (np.asarray(one, "f4")[:, None] for one in lines)
    return pseudo_voigt(GRID, areas, centres, width * (0.85 + centres / 200), random.uniform(0, 0.5)).sum(axis=0)


def sample_of(name: str, options: argparse.Namespace, random: np.random.Generator) -> tuple[Any, Any, Any]:
    """A cell, its lines, and where those lie in the starting cell."""
    symbol, start, truth = SYSTEMS[name]
    centring = "P" if symbol.endswith(":R") else symbol[0]
    cell = np.array(truth, float)
    if name == "nearly_cubic":
        cell[2] = cell[0] * (1 + random.uniform(*options.splitting) / 100)
    lines = lines_of(cell, centring, random)
    starts = dict(zip(dict.fromkeys(one for one in truth if one not in (90, 120)), start, strict=True))
    q, start_q = (reflections_of(one, centring) for one in (cell, [starts.get(one, one) for one in truth]))
    return cell, lines, np.interp(lines[0], np.sort(q), start_q[np.argsort(q)])


def frames_of(powder: Powder, name: str, counts: float, options: argparse.Namespace) -> tuple[Any, Any]:
    """The frames, and for each the true cell and scale."""
    random = np.random.default_rng([options.seed, list(SYSTEMS).index(name), int(1000 * counts)])
    samples = [sample_of(name, options, random) for _ in range(options.frames // 10 + 1)]
    others = [lines_of(*other) for other in OTHERS]
    frames = np.empty((options.frames, *powder.q.shape), "u4")
    truths = np.zeros((options.frames, 7))
    for index, (frame, truth) in enumerate(zip(frames, truths, strict=True)):
        width = random.uniform(*options.widths)
        profile = 0.5 + np.exp(-GRID / 40)
        if not options.absent:
            cell, lines, starts = samples[index // 10]
            centres, areas = varied(lines, random)
            # So that the lines do not always meet the same pixels.
            stretch = random.uniform(0.997, 1.003)
            profile = profile + profile_of((centres / stretch, areas), width, random)
            truth[:] = *(cell[:3] * stretch), *cell[3:], areas[starts < powder.q.max()][:200].sum()
        if options.other or options.absent:
            centres, areas = varied(others[index % len(others)], random)
            other = centres * random.uniform(0.9, 1.1), areas * np.exp(random.uniform(-0.7, 0.7))
            profile = profile + profile_of(other, width * random.uniform(0.8, 1.4), random)
        mean = CubicSpline(GRID, profile)(powder.q) * powder.solid_angle
        frame[:] = random.poisson(mean * counts / mean.mean())
        truth[6] *= counts / mean.mean()
    return frames, truths


def timed(poni: Path, frames: Any, tables: dict[str, Any], bins: int) -> tuple[Any, float]:
    settings: dict[str, Any] = {"bins": bins, "errors": "counting", "polarization": False, "threads": 1}
    reducer = ringstream.Reducer(poni, device="cpu", reductions=tables, **settings)
    reducer.all_patterns(frames[:1])
    began = time.process_time()
    results = reducer.all_patterns(frames)
    return results, (time.process_time() - began) / len(frames)


def measure(powder: Powder, name: str, counts: float, options: argparse.Namespace) -> None:
    symbol, start, _ = SYSTEMS[name]
    frames, truths = frames_of(powder, name, counts, options)
    results, seconds = timed(powder.poni, frames, {"cell": {"space_group": symbol, "cell": start}}, options.bins)
    seconds -= timed(powder.poni, frames, {}, options.bins)[1]
    cell = {key: np.asarray(array) for key, array in results["cell"].arrays.items()}
    free = [index for index, number in enumerate(NUMBERS) if (cell[f"{number}_sigma"] > 0).any()]
    line = f"{name:13} {counts:6g} counts {1e6 * seconds:6.0f} µs  failures {np.bincount(cell['failure'], minlength=7)}"
    if free and not options.absent:
        pull = np.abs([pulls(cell, NUMBERS[index], truths[:, index]) for index in free])
        line += f"  within 1 sigma {np.mean(pull < 1):.1%}, frames beyond 5 {np.sum(pull.max(axis=0) > 5)}"
        line += f"  scale within 1 sigma {np.mean(np.abs(pulls(cell, 'scale', truths[:, 6])) < 1):.0%}"
        line += f"  sigma of a {np.nanmedian(cell['a_sigma']):.1e}  chi2 {np.nanmedian(cell['chi2']):.2f}"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--bins", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=40, help="of the detector")
    parser.add_argument("--columns", type=int, default=1000, help="which span 50 nm⁻¹")
    parser.add_argument("--widths", type=float, nargs=2, default=[0.15, 0.35], help="of lines, in nm⁻¹")
    parser.add_argument("--splitting", type=float, nargs=2, default=[1, 1], help="of nearly cubic axes, in percent")
    parser.add_argument("--counts", type=float, nargs="+", default=[0.1, 3, 100], help="in a pixel, on average")
    parser.add_argument("--systems", nargs="+", default=list(SYSTEMS), choices=list(SYSTEMS))
    parser.add_argument("--other", action="store_true", help="add another phase that is half to twice as strong")
    parser.add_argument("--absent", action="store_true", help="show only the other phase")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        powder = Powder(Path(folder), (options.rows, options.columns))
        for name in options.systems:
            for counts in options.counts:
                measure(powder, name, counts, options)


if __name__ == "__main__":
    main()
