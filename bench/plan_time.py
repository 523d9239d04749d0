#!/usr/bin/env python3
"""Times the set-up for an Eiger2 4M with a pattern and a cake: `ringstream serve` against pyFAI.

Ours is the whole process, from its start until /readyz answers, by when its plan is built. pyFAI's is loading the
calibration and its first pattern and cake, less a second pattern and cake; its import is not counted.
Prefix the command with `taskset -c 0,1` to give both two cores.
"""

import argparse
import http.client
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyFAI

PONI = """poni_version: 2.1
Detector: Eiger2_4M
Detector_config: {"orientation": 3}
Distance: 0.14
Poni1: 0.0803
Poni2: 0.0781
Rot1: 0.004
Rot2: -0.002
Rot3: 0
Wavelength: 2.843e-11
"""
BINS, SLICES = 500, 36


def is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


def time_ringstream(program: Path, poni: Path, device: str, split: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    wiring = ["--source", f"ipc://{poni.parent}/detector", "--publish", "tcp://127.0.0.1:*"]
    work = ["--poni", str(poni), "--bins", str(BINS), "--cake", f"{BINS}x{SLICES}", "--split", split]
    command = [str(program), "serve", *wiring, "--http", f"127.0.0.1:{port}", "--device", device, *work]
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None or time.perf_counter() - start > 60:
                    process.terminate()
                    sys.exit(f"ringstream serve did not become ready:\n{process.communicate()[1]}")
                time.sleep(0.002)
            return time.perf_counter() - start
        finally:
            process.terminate()


def time_pyfai(poni: Path, split: str) -> float:
    frame = np.ones((2162, 2068), np.uint16)
    method = (split.replace("none", "no"), "csr", "cython")
    marks = [time.perf_counter()]
    integrator = pyFAI.load(str(poni))
    for _ in range(2):
        integrator.integrate1d(frame, BINS, unit="q_nm^-1", method=method)
        integrator.integrate2d(frame, BINS, SLICES, unit="q_nm^-1", method=method)
        marks.append(time.perf_counter())
    return (marks[1] - marks[0]) - (marks[2] - marks[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", type=Path, default=Path(__file__).parents[1] / "build/bin/ringstream")
    parser.add_argument("--device", default="cpu", help="with cuda, our time includes starting the driver")
    parser.add_argument("--split", default="bbox", choices=["none", "bbox", "full"])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        poni = Path(folder, "eiger2_4m.poni")
        poni.write_text(PONI)
        for _ in range(options.repeats):
            ours.append(time_ringstream(options.program, poni, options.device, options.split))
            theirs.append(time_pyfai(poni, options.split))
    print(f"{len(os.sched_getaffinity(0))} cores, {options.split} splitting, median of {options.repeats}")
    for name, times in ((f"ringstream ({options.device})", ours), (f"pyFAI {pyFAI.version}", theirs)):
        print(f"{name:20} {statistics.median(times):6.3f} s  ({min(times):.3f} to {max(times):.3f})")
    print(f"{'ratio':20} {statistics.median(ours) / statistics.median(theirs):6.3f}")


if __name__ == "__main__":
    main()
