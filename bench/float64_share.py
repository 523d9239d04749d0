"""Counts the float64 instructions that each GPU kernel runs for a pixel, with Nsight Compute's `ncu`.

    python bench/float64_share.py --program build/bin/ringstream [--dtype uint16,float32] [--bins 500]

It reduces simulated frames to a pattern, statistics, a clipped pattern with azimuthal errors, a median and spots. An
instruction counts for all 32 lanes of its warp, since it takes as long with fewer. `ncu` needs permission to read the
card's counters, which root has.
"""

from __future__ import annotations

import argparse
import csv
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

ALL, FLOAT64 = "smsp__inst_executed.sum", "smsp__inst_executed_pipe_fp64.sum"
FRAMES = 16
PIXELS = 2068 * 2162  # Of the simulator's Eiger2 4M.
SETTINGS = """
errors = "poisson"
polarization = 0.99
statistics = true
[reductions.pattern]
[reductions.clipped]
filter = "sigma_clip"
errors = "azimuthal"
[reductions.median]
filter = "median"
[reductions.hits]
spots = true
"""


def instructions_of_kernels(report: str) -> dict[str, Counter[str]]:
    """Sums ncu's rows, one for each launch and metric, by the kernel's bare name."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in csv.DictReader(line for line in report.splitlines() if line.startswith('"')):
        name = re.split(r"[<(]", re.sub(r"^void |(?<!\w)<unnamed>::|unnamed>::|\w+::", "", row["Kernel Name"]))[0]
        counts[name][row["Metric Name"]] += int(row["Metric Value"].replace(",", ""))
    return counts


def profile(program: str, dtype: str, bins: int, folder: Path) -> str:
    frames, poni, settings, report = (folder / f"{dtype}.{ending}" for ending in ("h5", "poni", "toml", "csv"))
    settings.write_text(SETTINGS)
    simulate = [program, "simulate", f"--to={frames}", f"--write-poni={poni}", f"--frames={FRAMES}", f"--dtype={dtype}"]
    subprocess.run(simulate, stdout=subprocess.DEVNULL, check=True)
    ncu = ["ncu", "--csv", f"--log-file={report}", f"--metrics={ALL},{FLOAT64}", "--clock-control=none"]
    flags = [f"--config={settings}", f"--poni={poni}", f"--bins={bins}", f"--output={folder}/{dtype}_out.h5"]
    command = [*ncu, program, "reduce", str(frames), "--device=cuda", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        raise SystemExit(f"profiling failed: {run.stderr}{report.read_text()[-2000:] if report.exists() else ''}")
    return report.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", default="ringstream")
    parser.add_argument("--dtype", default="uint16,float32")
    parser.add_argument("--bins", type=int, default=500)
    options = parser.parse_args()

    print(f"{'pixels':<8} {'kernel':<20} {'all a pixel':>12} {'float64':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for dtype in options.dtype.split(","):
            report = profile(options.program, dtype, options.bins, Path(folder))
            for name, counts in instructions_of_kernels(report).items():
                everything, float64 = (32 * counts[metric] / (FRAMES * PIXELS) for metric in (ALL, FLOAT64))
                print(f"{dtype:<8} {name:<20} {everything:>12.2f} {float64:>9.4f}", flush=True)


if __name__ == "__main__":
    main()
