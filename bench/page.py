#!/usr/bin/env python3
"""Runs a fast series through the service, with and without a page in Chromium, and compares the two.

The frames are small, so that the browser finds a core beside the service. Chromium draws without a GPU.
Exits with status 1 if a frame is lost.
"""

import argparse
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

REDUCTIONS = ["--bins", "1000", "--cake", "100x12", "--errors", "counting", "--statistics"]
# Notes when the pattern is drawn.
WATCH = """
globalThis.drawn = [];
const { clearRect } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...area) {
  if (this.canvas.closest("#pattern")) drawn.push(performance.now());
  clearRect.apply(this, area);
};
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def status_of(address: str) -> dict[str, int]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{address}/api/status", timeout=10) as answer:
        return dict(json.load(answer))


def cpu_seconds(pid: int) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def run_series(options: argparse.Namespace, folder: Path, page: Page | None) -> int:
    """Prints a line, and returns the frames that were not reduced."""
    source, http, poni = f"tcp://127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", f"{folder}/calib.poni"
    simulate = [options.program, "simulate", "--pixels", options.pixels]
    once = ["--frames", "1", "--to", f"{folder}/one.h5", "--write-poni", poni, "--overwrite"]
    subprocess.run([*simulate, *once], check=True, capture_output=True)
    wiring = ["--source", source, "--http", http, "--publish", f"ipc://{folder}/results", "--device", options.device]
    frames = int(options.rate * options.seconds)
    serve = [options.program, "serve", "--poni", poni, *wiring, *REDUCTIONS]
    with subprocess.Popen(serve, stderr=subprocess.DEVNULL) as service:
        try:
            time.sleep(2)
            if page:
                page.goto(f"http://{http}/")
                page.locator("#state:not([data-state=offline])").wait_for()
            before = cpu_seconds(service.pid)
            series = ["--bind", source, "--rate", str(options.rate), "--frames", str(frames)]
            subprocess.run([*simulate, *series], check=True, capture_output=True)
            cpu = cpu_seconds(service.pid) - before
            drawn: list[float] = page.evaluate("drawn") if page else []
            time.sleep(1)
            lost = frames - status_of(f"http://{http}")["reduced"]
        finally:
            service.terminate()
    line = f"{'with a page' if page else 'without':<12} {lost:>6} {1e6 * cpu / frames:>17.0f}"
    # The first second has the wait for the series.
    steady = [moment for moment in drawn if moment > drawn[-1] - 1000 * (options.seconds - 1)]
    if gaps := sorted(later - earlier for earlier, later in itertools.pairwise(steady)):
        line += f" {1000 * len(gaps) / sum(gaps):>10.1f} {gaps[len(gaps) * 99 // 100]:>14.0f} {gaps[-1]:>8.0f}"
    print(line, flush=True)
    return lost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/bin/ringstream"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--pixels", default="64x64")
    parser.add_argument("--rate", type=float, default=2000)
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()

    print(f"{'':<12} {'lost':>6} {'CPU (µs a frame)':>17} {'drawn/s':>10} {'99 % gap (ms)':>14} {'longest':>8}")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        lost = run_series(options, Path(folder), None)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--no-proxy-server"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(WATCH)
        lost += run_series(options, Path(folder), page)
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
