#!/usr/bin/env python3
"""Compares the rate of a receive-and-discard sink behind `ringstream relay` with its rate without one.

Exits with status 1 if the relay leaves it less than 90 % of that.
"""

import argparse
import contextlib
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import zmq

TARGET = 0.9
ANY_PORT = "tcp://127.0.0.1:*"
CASES = {
    "direct": "direct",
    "absent": "relay, no service",
    "stalled": "relay, stalled service",
    "reading": "relay, service at full rate",
}


@contextlib.contextmanager
def running(*command: str) -> Iterator[str]:
    """Yields the line in which the program names its addresses."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert process.stdout
            yield next(line for line in process.stdout if "sending on " in line or "ready: " in line)
        finally:
            process.kill()


def sink(endpoint: str, seconds: float) -> tuple[float, float]:
    """Returns messages and bytes a second, once the first second has filled the buffers."""
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.rcvhwm, socket.rcvtimeo = 32, 120_000
        socket.connect(endpoint)
        socket.recv(copy=False)
        for duration in (1, seconds):
            messages, size, began = 0, 0, time.perf_counter()
            while (elapsed := time.perf_counter() - began) < duration:
                size += len(socket.recv(copy=False))
                messages += 1
        return messages / elapsed, size / elapsed


def measure(case: str, options: argparse.Namespace) -> tuple[float, float]:
    frames = ["--model", options.model, "--workload", options.workload, "--cycle", "2", "--stream", "v2"]
    with contextlib.ExitStack() as stack:
        endless = ["--bind", ANY_PORT, "--rate", "max", "--series", "0"]
        source = stack.enter_context(running(options.program, "simulate", *frames, *endless)).split()[-1]
        if case == "direct":
            return sink(source, options.seconds)
        # A small buffer, so that what piles up before the sink connects does not count towards its rate.
        wiring = ["--writer", ANY_PORT, "--copy", ANY_PORT, "--http", "127.0.0.1:0", "--buffer-size", "128MiB"]
        ready = stack.enter_context(running(options.program, "relay", "--source", source, *wiring))
        writer, copy = re.findall(r"(?:writer|copy) on ([^,]+)", ready)
        if case == "stalled":
            stalled = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.PULL))
            stalled.rcvhwm = 1
            stalled.connect(copy)
        if case == "reading" and options.device:
            outputs = ["--publish", ANY_PORT, "--http", "127.0.0.1:0", "--device", options.device]
            stack.enter_context(running(options.program, "serve", "--source", copy, *outputs))
        elif case == "reading":
            service = multiprocessing.get_context("spawn").Process(target=sink, args=(copy, 3600))
            service.start()
            stack.callback(service.kill)
        return sink(writer, options.seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/ringstream")
    parser.add_argument("--model", default="Eiger2_4M")
    parser.add_argument("--workload", default="medium")
    parser.add_argument("--device", help="reduce the copy there with `ringstream serve`, rather than discard it")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    rounds = [{case: measure(case, options) for case in CASES} for _ in range(options.repeats)]
    print(f"{options.model}, {options.workload}; medians of {options.repeats}, and the range of the ratio")
    medians = []
    for case, name in CASES.items():
        messages, size = (statistics.median(rates[case][index] for rates in rounds) for index in (0, 1))
        ratios = [rates[case][1] / rates["direct"][1] for rates in rounds]
        medians.append(statistics.median(ratios))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{name:30}{messages:9.0f} frames/s{size / 1e9:7.2f} GB/s{medians[-1]:7.2f} of direct ({spread})")
    return 0 if min(medians) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
