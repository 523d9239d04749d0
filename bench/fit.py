#!/usr/bin/env python3
"""Times `fit` against scipy on one core, and measures how often the sigmas of fits hold the truth.

Run it from the repository's root as `python -m bench.fit`, with the ringstream package importable.
Our time is the CPU time that fits add to a reduction. scipy's `curve_fit` is started at the true values.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import ringstream
from scipy.optimize import curve_fit

from tests.support.peaks import FIELDS, Rings, counted, pseudo_voigt, pulls

BATCH = 250
FIVE = [(300, 2.0, 0.3, 0.4), (150, 3.0, 0.3, 0.4), (200, 3.45, 0.3, 0.4), (100, 4.8, 0.35, 0.4), (250, 6.0, 0.4, 0.4)]


def reducer(rings: Rings, **options: Any) -> ringstream.Reducer:
    return ringstream.Reducer(rings.poni, device="cpu", threads=1, **options)


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def time_fit(rings: Rings, peaks: Sequence[Sequence[float]], window: list[float], bins: int) -> None:
    copies, frames = 20, counted(rings.mean(100, *peaks), 500)
    options = {"bins": bins, "range": [1, 7], "errors": "counting"}
    fits = {f"fit{copy}": {"fit": window, "peaks": len(peaks)} for copy in range(copies)}
    plain, fitting = reducer(rings, **options), reducer(rings, reductions=fits, **options)
    assert np.all(fitting.patterns(frames, "fit0").converged)
    added = cpu_seconds(lambda: fitting.patterns(frames)) - cpu_seconds(lambda: plain.patterns(frames))
    ours = added / copies / len(frames)

    radial = plain.patterns(frames[:50])
    q = np.asarray(radial.radial)
    kept = (q >= window[0]) & (q <= window[1])
    x, rows = q[kept], [np.asarray(radial[name], float)[:, kept] for name in ("intensity", "sigma")]

    def model(x: Any, level: float, slope: float, *numbers: float) -> Any:
        return level + slope * x + sum(pseudo_voigt(x, *numbers[at : at + 4]) for at in range(0, len(numbers), 4))

    start = [100, 0, *np.ravel(peaks)]
    theirs = cpu_seconds(lambda: [curve_fit(model, x, y, start, sigma) for y, sigma in zip(*rows, strict=True)]) / 50
    print(f"{len(peaks)} in {len(x)} bins: {ours * 1e6:.1f} µs, scipy {theirs * 1e6:.0f} µs, {theirs / ours:.0f} times")


def reductions_of(reduce: ringstream.Reducer, mean: Any, seeds: Iterable[int]) -> list[Any]:
    return [reduce.all_patterns(counted(mean, BATCH, seed)) for seed in seeds]


def within_sigma(run: Sequence[Any], name: str, truths: Mapping[str, float]) -> str:
    found = {key: np.concatenate([pulls(part[name], key, truth) for part in run]) for key, truth in truths.items()}
    shares = ", ".join(f"{key} {np.mean(np.abs(pull) < 1):.1%}" for key, pull in found.items())
    far = sum(np.sum(np.abs(pull) > 5) for pull in found.values())
    return f"{min(map(len, found.values()))} found; {shares}; {far} numbers beyond five sigmas"


def measure_peaks(folder: Path, seeds: Iterator[int], batches: int) -> None:
    # The ring is 12 pixels wide, so that neither pixels nor bins broaden it measurably.
    rings = Rings(folder, (200, 200), Distance=0.08)
    models = ("counting", "poisson", "azimuthal", "none")
    tables: dict[str, dict[str, object]] = {}
    for split, errors in product(("none", "bbox"), models):
        tables[f"{split}_{errors}"] = {"split": split, "errors": errors}
        tables[f"of_{split}_{errors}"] = {"input": f"{split}_{errors}", "fit": [2, 7]}
    reduce = reducer(rings, bins=100, range=[2, 7], radial=False, reductions=tables)
    for level, area, eta in [(0.01, 0.06, 0.5), (0.1, 0.2, 0.5), (1, 0.6, 0.5), (100, 7, 0.5), (1, 1, 0), (1, 1, 1)]:
        peak = (area, 4.5, 0.9, eta)
        run = reductions_of(reduce, rings.mean(level, peak), islice(seeds, batches))
        noise = reductions_of(reduce, rings.mean(level), islice(seeds, batches // 4))
        for name in list(tables)[1::2]:
            false = sum(np.sum(part[name].converged) for part in noise)
            shares = within_sigma(run, name, dict(zip(FIELDS, peak, strict=True)))
            print(f"{level} counts, eta {eta}, {name}: {shares}; {false} in {len(noise) * BATCH} frames of noise")


def measure_strain(folder: Path, seeds: Iterator[int], batches: int) -> None:
    rings, d0, truth = Rings(folder, (200, 200), Distance=0.08), 14.0, {"e11": 0.004, "e22": -0.002, "e12": 0.001}
    cos, sin = np.cos(rings.chi), np.sin(rings.chi)
    strain = truth["e11"] * cos**2 + truth["e22"] * sin**2 + 2 * truth["e12"] * cos * sin
    centre = 20 * np.pi / d0 / (1 + strain * np.cos(rings.integrator.center_array(unit="2th_rad") / 2) ** 2)
    tables = {"ring": {"input": "cake", "fit": [2.5, 6.5], "shape": "gaussian"}, "tensor": {"strain": "ring", "d0": d0}}
    for level, area, sectors in [(0.01, 0.2, 8), (1, 2, 12), (1, 4, 36), (30, 15, 36)]:
        reduce = reducer(rings, cake=(50, sectors), range=[2.5, 6.5], radial=False, reductions=tables)
        run = reductions_of(reduce, rings.mean(level, (area, centre, 0.7, 0)), islice(seeds, batches))
        print(f"{level} counts, {sectors} sectors: {within_sigma(run, 'tensor', truth)}")


def measure_guinier(folder: Path, seeds: Iterator[int], batches: int) -> None:
    cases = [(380, 0.01, "bbox"), (70, 300, "bbox"), (70, 1e5, "bbox")]
    cases += [(18, i0, "bbox") for i0 in (1, 3, 30, 3000, 1e5)] + [(18, 1e5, "none")]
    for pixels, i0, split in cases:
        side = 4 * pixels if pixels < 50 else 3 * pixels // 2
        rings = Rings(folder, (side, side), Distance=0.047 * pixels / 18, Poni1=0.0006, Poni2=0.0009)
        reduce = reducer(rings, bins=100, split=split, polarization=False, reductions={"size": {"guinier": True}})
        mean = i0 * np.exp(-((0.6 * rings.q) ** 2) / 3) * rings.solid_angle
        run = reductions_of(reduce, mean, islice(seeds, batches if pixels < 100 else max(batches // 4, 1)))
        part = np.nanmedian(run[0]["size"].rg_sigma) / 0.6
        shares = within_sigma(run, "size", {"rg": 0.6, "i0": i0})
        print(f"{pixels} pixels, {i0:g} counts, {split}: Rg to {part:.3%}; of {len(run) * BATCH}, {shares}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--honesty", type=int, metavar="FRAMES", help="count results within sigma, in so many frames")
    measures = {"peaks": measure_peaks, "strain": measure_strain, "guinier": measure_guinier}
    parser.add_argument("--of", choices=measures, default="peaks", help="what --honesty fits")
    parser.add_argument("--seed", type=int, default=1000, help="the first of its seeds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.honesty:
            measures[arguments.of](Path(folder), count(arguments.seed), -(-arguments.honesty // BATCH))
            return
        rings = Rings(Path(folder))
        time_fit(rings, FIVE[:1], [1.2, 2.8], 150)
        time_fit(rings, FIVE[1:3], [2.2, 4.2], 180)
        time_fit(rings, FIVE, [1, 7], 200)


if __name__ == "__main__":
    main()
