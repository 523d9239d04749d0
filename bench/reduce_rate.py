#!/usr/bin/env python3
"""Compares the rate of `ringstream reduce` on a cached Eiger2 4M file with that of merely reading its chunks.

Cached chunks can be read faster than the bus to a card carries them, so that rate is measured too.
Exits with status 1 if `reduce` reaches less than 92 % of the lower of the two.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

ROWS, COLUMNS = 2162, 2068
PIXEL, DISTANCE, WAVELENGTH = 75e-6, 0.14, 0.2843e-10
BEAM_ROW, BEAM_COLUMN = 1090.3, 1020.7
MEAN_COUNTS = {"sparse": 0.01, "medium": 1.0, "dense": 30.0}
DISTINCT_FRAMES = 4
DATA = "entry/data/data"
TARGET = 0.92


def write_scan(path: Path, workload: str, count: int) -> None:
    """CeO2 rings over a falling background, with the gaps flagged. A few frames' chunks are repeated."""
    rows, columns = np.ogrid[:ROWS, :COLUMNS]
    angle = np.arctan(np.hypot(rows - BEAM_ROW, columns - BEAM_COLUMN) * PIXEL / DISTANCE)
    per_spacing = 2 * np.sin(angle / 2) / WAVELENGTH * 5.4116e-10
    rate = np.exp(-per_spacing / 5)
    for order in (3, 4, 8, 11, 12, 16, 19, 20, 24, 27, 32):
        rate += 30 / order * np.exp(-0.5 * ((per_spacing - np.sqrt(order)) / 0.01) ** 2)
    rate *= MEAN_COUNTS[workload] / rate.mean()
    gaps = (rows % 550 >= 512) | (columns % 1040 >= 1028)

    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(
            DATA, (count, ROWS, COLUMNS), "u2", chunks=(1, ROWS, COLUMNS), **hdf5plugin.Bitshuffle()
        )
        for index in range(DISTINCT_FRAMES):
            dataset[index] = np.where(gaps, 65535, random.poisson(rate))
        chunks = [dataset.id.read_direct_chunk((index, 0, 0))[1] for index in range(DISTINCT_FRAMES)]
        for index in range(DISTINCT_FRAMES, count):
            dataset.id.write_direct_chunk((index, 0, 0), chunks[index % DISTINCT_FRAMES])


def write_passes(path: Path, scan: Path, count: int, passes: int) -> None:
    """A GPU is through any file that fits the cache in a moment, so the run goes over it several times."""
    layout = h5py.VirtualLayout((passes * count, ROWS, COLUMNS), "u2")
    for first in range(0, passes * count, count):
        layout[first : first + count] = h5py.VirtualSource(scan.name, DATA, (count, ROWS, COLUMNS))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset(DATA, layout)


def write_poni(path: Path) -> None:
    keys = {"PixelSize1": PIXEL, "PixelSize2": PIXEL, "Distance": DISTANCE, "Wavelength": WAVELENGTH}
    keys |= {"Poni1": BEAM_ROW * PIXEL, "Poni2": BEAM_COLUMN * PIXEL, "Rot1": 0, "Rot2": 0, "Rot3": 0}
    path.write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))


def h5py_rate(scan: Path, count: int) -> float:
    with h5py.File(scan) as file:
        dataset = file[DATA].id
        began = time.perf_counter()
        for index in range(count):
            dataset.read_direct_chunk((index, 0, 0))
        return count / (time.perf_counter() - began)


def program_rate(command: list[str]) -> float:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    rate = re.search(r"([\d.]+) frames/s", done.stdout)
    if done.returncode != 0 or rate is None:
        sys.exit(done.stdout + done.stderr)
    print("  " + done.stdout.strip(), flush=True)
    return float(rate[1])


def bus_rate(program: str, device: str, frame_bytes: float) -> float | None:
    """In frames a second. None without a card."""
    flags = ["--measure", "engine", "--model", "Lambda60k", "--workload", "dense", "--seconds", "0.1", "--repeats", "3"]
    done = subprocess.run(
        [program, "bench", "--device", device, *flags, "--json", "-"], capture_output=True, check=True
    )
    figures: dict[str, float] = {figure["name"]: figure["median"] for figure in json.loads(done.stdout)["figures"]}
    copies = figures.get("bare copy to the card")
    return None if copies is None else copies * figures["compressed frame"] * 1e6 / frame_bytes


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Further flags go to `ringstream reduce`.", allow_abbrev=False
    )
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/bin/ringstream"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--workload", choices=MEAN_COUNTS, default="medium")
    parser.add_argument("--count", type=int, default=2000, help="frames in the file, which must fit the page cache")
    parser.add_argument("--passes", type=int, default=40, help="times that a run goes over the file")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each kind, whose median counts")
    parser.add_argument("--folder", type=Path, help="where the temporary files go")
    options, further = parser.parse_known_args()
    count = max(options.count, DISTINCT_FRAMES)

    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        scan, passes, poni, output = (Path(name, file) for file in ("scan.h5", "passes.h5", "a.poni", "out.h5"))
        write_scan(scan, options.workload, count)
        write_passes(passes, scan, count, options.passes)
        write_poni(poni)
        frame_bytes = scan.stat().st_size / count
        print(f"{options.workload}: {count} frames of {frame_bytes / 1e6:.2f} MB, {options.passes} passes")
        by_h5py = max(h5py_rate(scan, count) for _ in range(2))

        command = [options.program, "reduce", str(passes), "--device", options.device, "--poni", str(poni)]
        command += ["--bins", "500", "-o", str(output), "--overwrite", *further]
        runs = [(program_rate([*command, "--read-only"]), program_rate(command)) for _ in range(options.repeats)]

    reading, reducing = (statistics.median(rates) for rates in zip(*runs, strict=True))
    print(f"h5py's read_direct_chunk {by_h5py:9.0f} frames/s")
    print(f"reduce --read-only       {reading:9.0f} frames/s")
    print(f"reduce                   {reducing:9.0f} frames/s, {reducing / reading:.0%} of reading")
    bus = bus_rate(options.program, options.device, frame_bytes)
    if bus is not None:
        print(f"a bare copy to the card  {bus:9.0f} frames/s, of which reduce reaches {reducing / bus:.0%}")
    return 0 if reducing >= TARGET * min(reading, bus or reading) else 1


if __name__ == "__main__":
    sys.exit(main())
