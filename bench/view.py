#!/usr/bin/env python3
"""Times `ringstream view` from the command to the drawn page, in a Chromium that is already open.

`drawn` is when the pattern, the waterfall and a trend show; `whole` is when the waterfall holds every frame. CPU time
and peak memory are the viewer's up to then. The files are made by `reduce`, and take 4 bytes for each bin of a frame.
Exits with status 1 if 100,000 frames take 2 s or more to be drawn.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from playwright.sync_api import Browser, sync_playwright

SHAPE = (32, 32)
DISTINCT_FRAMES = 10_000
DATA = "entry/data/data"
TARGET_FRAMES, TARGET_SECONDS = 100_000, 2.0
# An empty plot has only its message, which covers far less.
IS_DRAWN = """() => ["pattern", "waterfall", "trends"].every((id) => {
  const canvas = document.querySelector(`#${id} canvas`);
  if (!canvas?.width || (id !== "trends" && !document.querySelector(`#${id} .caption`).textContent)) return false;
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const coloured = (at) => data[at + 3] > 0 && Math.abs(data[at] - data[at + 2]) > 60;
  let found = 0;
  for (let at = 0; at < data.length && found < 50; at += 4) found += coloured(at);
  return found === 50;
})"""
# A sample has at most 256 rows.
IS_WHOLE = """() => {
  const rows = /([\\d\\s]+) rows/.exec(document.querySelector("#waterfall .caption").textContent)?.[1] ?? "";
  return Number(rows.replace(/\\D/g, "")) > 256;
}"""


def make_result(program: str, folder: Path, frames: int, bins: int) -> Path:
    raw, scan, poni, result = (folder / name for name in ("raw.h5", "scan.h5", "calib.poni", f"{frames}.h5"))
    with h5py.File(raw, "w") as file:
        counts = np.random.default_rng(0).poisson(20, (DISTINCT_FRAMES, *SHAPE))
        file.create_dataset(DATA, data=counts, dtype="u2", chunks=(1, *SHAPE))
    layout = h5py.VirtualLayout((frames, *SHAPE), "u2")
    source = h5py.VirtualSource(raw.name, DATA, (DISTINCT_FRAMES, *SHAPE))
    for first in range(0, frames, DISTINCT_FRAMES):
        layout[first : first + DISTINCT_FRAMES] = source[: min(DISTINCT_FRAMES, frames - first)]
    with h5py.File(scan, "w") as file:
        file.create_virtual_dataset(DATA, layout)
        file["entry/measurement/temperature"] = np.linspace(295, 900, frames)
    keys = {"PixelSize1": 1e-3, "PixelSize2": 1e-3, "Distance": 0.1, "Wavelength": 1e-10, "Poni1": 0, "Poni2": 0}
    poni.write_text("".join(f"{key}: {value}\n" for key, value in (keys | {"Rot1": 0, "Rot2": 0, "Rot3": 0}).items()))
    # In this unit there is no copy for GSAS-II, which would treble the file and is never read.
    flags = ["--poni", poni, "--bins", str(bins), "--unit", "r_mm", "--statistics", "--device", "cpu", "-o", result]
    subprocess.run([program, "reduce", scan, *map(str, flags)], check=True, capture_output=True)
    return result


def measure(program: str, browser: Browser, result: Path, cold: bool) -> tuple[float, float, float, float]:
    if cold:
        with result.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with browser.new_context(viewport={"width": 1440, "height": 900}, bypass_csp=True) as context:
        page = context.new_page()
        page.set_default_timeout(600_000)
        began = time.perf_counter()
        with subprocess.Popen([program, "view", result], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as viewer:
            try:
                assert viewer.stdout
                page.goto(viewer.stdout.readline().decode().strip(), wait_until="commit")
                page.wait_for_function(IS_DRAWN, polling=20)
                drawn = time.perf_counter() - began
                page.wait_for_function(IS_WHOLE, polling=20)
                whole = time.perf_counter() - began
                ticks = Path(f"/proc/{viewer.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
                peak = Path(f"/proc/{viewer.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            finally:
                viewer.terminate()
    return drawn, whole, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/bin/ringstream"))
    parser.add_argument("--frames", type=int, nargs="+", default=[10_000, TARGET_FRAMES, 1_000_000])
    parser.add_argument("--bins", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--cold", action="store_true", help="drop the file from the page cache before each run")
    parser.add_argument("--folder", help="where the files are made")
    options = parser.parse_args()
    if min(options.frames) < 1024:
        parser.error("--frames must be at least 1024")

    status = 0
    print(f"{'frames':>10} {'file (MB)':>10} {'drawn (s)':>10} {'whole (s)':>10} {'CPU (s)':>8} {'peak (MiB)':>11}")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--no-proxy-server"]
        )
        for frames in options.frames:
            result = make_result(options.program, Path(folder), frames, options.bins)
            runs = [measure(options.program, browser, result, options.cold) for _ in range(options.repeats)]
            drawn, whole, cpu, peak = map(statistics.median, zip(*runs, strict=True))
            size = result.stat().st_size / 1e6
            print(f"{frames:>10,} {size:>10,.0f} {drawn:>10.2f} {whole:>10.2f} {cpu:>8.2f} {peak:>11.0f}", flush=True)
            result.unlink()
            if frames == TARGET_FRAMES and drawn >= TARGET_SECONDS:
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
