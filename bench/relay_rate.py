#!/usr/bin/env python3
"""Compares a writer and a service behind `ringstream relay` with each of them alone on the detector.

The writer receives and discards. A series is timed from its start at the first of them to its end at the last, and
counts only if every frame has arrived. Exits with status 1 if the relay leaves less than 90 % of the direct rate.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import msgpack
import zmq

TARGET = 0.9
PATIENCE = 60
ANY_PORT = "tcp://127.0.0.1:*"


@dataclass
class Case:
    title: str
    writer: bool = True
    relay: bool = True
    service: bool = True
    stalled: bool = False
    through: str = "memory"
    streams: int = 1


CASES = {
    "writer": Case("writer, directly", relay=False, service=False),
    # Two trips through loopback, as with a relay, and so the most that this machine leaves one.
    "twice": Case("two such streams at once", relay=False, service=False, streams=2),
    "service": Case("service, directly", relay=False, writer=False),
    "absent": Case("relay, no service", service=False),
    "stalled": Case("relay, stalled service", stalled=True),
    "both": Case("relay, writer and service"),
    "tcp": Case("the same, copy through TCP", through="tcp"),
}


class Program:
    def __init__(self, stack: contextlib.ExitStack, *command: object) -> None:
        self.log = Path(stack.enter_context(tempfile.TemporaryDirectory()), "log")
        with self.log.open("wb") as log:
            self.process = stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log))
        stack.callback(self.process.kill)

    def says(self, pattern: str) -> str:
        """Waits for it in the log, and returns its group."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self.log.read_text())):
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"expected '{pattern}' in:\n{self.log.read_text()}")
            time.sleep(0.01)
        return found[1]


def keep_freed_memory() -> None:
    """Or, whenever messages queue up, glibc returns their memory and the writer spends its time faulting it in anew."""
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    for option, mebibytes in ((trim_threshold, 1024), (top_pad, 64), (mmap_threshold, 32)):
        ctypes.CDLL(None).mallopt(option, mebibytes << 20)


def discard(endpoint: str, parent: Connection) -> None:
    """One link of the writer. Once it is asked and its stream has paused, it tells when each message came."""
    keep_freed_memory()
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.rcvhwm, socket.rcvtimeo = 32, 100
        monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
        parent.recv()
        socket.connect(endpoint)
        monitor.recv_multipart()
        socket.disable_monitor()
        monitor.close()
        parent.send(None)
        times = []
        while True:
            try:
                socket.recv(copy=False)
                times.append(time.monotonic())
            except zmq.Again:
                if parent.poll():
                    return parent.send(times)


def start_writer(stack: contextlib.ExitStack, endpoint: str, links: int) -> dict[int, Connection]:
    pipes = {}
    for _ in range(links):
        ours, theirs = multiprocessing.Pipe()
        link = multiprocessing.get_context("spawn").Process(target=discard, args=(endpoint, theirs))
        link.start()
        stack.callback(link.kill)
        pipes[link.pid or 0] = ours
    # A ZeroMQ sender gives links that connect in the same instant to one thread.
    for pipe in pipes.values():
        pipe.send(None)
        pipe.recv()
        time.sleep(0.02)
    return pipes


@contextlib.contextmanager
def series_events(endpoint: str, series: int) -> Iterator[list[tuple[float, int]]]:
    """Yields a list that gets the time of each start and end, and how many frames were reduced by then."""
    events: list[tuple[float, int]] = []

    def listen() -> None:
        while len(events) < 2 * series:
            topic, body, *_ = socket.recv_multipart()
            if topic != b"status/":
                events.append((time.monotonic(), msgpack.unpackb(body).get("reduced", 0)))

    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.rcvtimeo = PATIENCE * 1000
        for topic in ("series/start/", "series/end/", "status/"):
            socket.subscribe(topic)
        socket.connect(endpoint)
        socket.recv_multipart()
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        yield events
        listener.join(PATIENCE)


def cpu_seconds(pids: list[int]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in fields) / os.sysconf("SC_CLK_TCK")


def measure(case: Case, options: argparse.Namespace, ready: threading.Barrier) -> tuple[list[float], dict[str, float]]:
    """Returns the rate of each series but a first one, 0 if it lacks frames, and each program's CPU seconds a frame."""
    series, count, program, links = options.repeats + 1, options.frames, options.program, ["--links", options.links]
    with contextlib.ExitStack() as stack:
        poni = Path(stack.enter_context(tempfile.TemporaryDirectory()), "simulated.poni")
        frames = ["--model", options.model, "--workload", options.workload, "--cycle", 2, "--write-poni", poni]
        stream = ["--stream", "v2", "--rate", "max", "--frames", count, "--series", series, "--pause", 0.2]
        local = ["--http", "127.0.0.1:0", *links]
        detector = Program(stack, program, "simulate", *frames, *stream, "--bind", ANY_PORT, *local)
        to_writer = to_service = detector.says(r"sending on (\S+)\n")
        pids = {"detector": [detector.process.pid]}
        if case.relay:
            # A small buffer, so that the detector is held to the writer's rate.
            wiring = ["--writer", ANY_PORT, "--writer-links", options.links, "--buffer-size", options.buffer_size]
            wiring += ["--copy", ANY_PORT, "--copy-through", case.through, *shlex.split(options.relay_flags)]
            relay = Program(stack, program, "relay", "--source", to_writer, *wiring, *local)
            to_writer, to_service = relay.says("writer on ([^,]+),"), relay.says("copy on ([^,]+),")
            pids["relay"] = [relay.process.pid]
        if case.service:
            settings = ["--source", to_service, "--poni", poni, "--device", options.device, "--publish", ANY_PORT]
            service = Program(stack, program, "serve", *settings, *local)
            pids["service"] = [service.process.pid]
        writer = start_writer(stack, to_writer, options.links) if case.writer else {}
        pids["writer"] = list(writer)
        if case.service and case.relay and case.through == "memory":
            service.says("(of the relay's memory)")
        listening: contextlib.AbstractContextManager[list[tuple[float, int]]] = contextlib.nullcontext([])
        if case.stalled:
            service.process.send_signal(signal.SIGSTOP)
        elif case.service:
            listening = series_events(service.says(r"ready: .*?publishing on (tcp://[\d.:]+)"), series)

        with listening as events:
            ready.wait(PATIENCE)
            before = {name: cpu_seconds(group) for name, group in pids.items() if group}
            mode = "http://" + detector.says(r"API on (?:http://)?([^;/]+)") + "/stream/api/1.8.0/config/mode"
            request = urllib.request.Request(mode, b'{"value": "enabled"}', {"Content-Type": "application/json"})
            request.method = "PUT"
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
            os.waitid(os.P_PID, detector.process.pid, os.WEXITED | os.WNOWAIT)
        cpu = {name: (cpu_seconds(pids[name]) - used) / series / count for name, used in before.items()}
        for pipe in writer.values():
            pipe.send(None)
        times = sorted(moment for pipe in writer.values() for moment in pipe.recv())

    if case.writer and len(times) != series * (count + 2):
        sys.exit(f"the writer got {len(times)} of {series * (count + 2)} messages")
    rates = []
    for index in range(1, series):
        published = events[2 * index : 2 * index + 2]
        moments = times[index * (count + 2) : (index + 1) * (count + 2)] + [moment for moment, _ in published]
        lacking = count - published[-1][1] if events else 0
        if lacking:
            print(f"{case.title}: the service lacks {lacking} frames of series {index + 1}")
        rates.append(0 if lacking else count / (max(moments) - min(moments)))
    return rates, cpu


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/ringstream")
    parser.add_argument("--model", default="Eiger2_4M")
    parser.add_argument("--workload", default="medium")
    parser.add_argument("--device", help="where the service reduces; without it, only the writer is measured")
    parser.add_argument("--links", type=int, default=4, help="of the relay, the writer and the service")
    parser.add_argument("--frames", type=int, default=6000, help="in a series")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", default=",".join(CASES), help="the first is what the others are compared with")
    parser.add_argument("--buffer-size", default="256MiB", help="the relay's")
    parser.add_argument("--relay-flags", default="")
    options = parser.parse_args()
    cases = [CASES[name] for name in options.cases.split(",") if options.device or not CASES[name].service]
    options.device = options.device or "cpu"

    print(f"{options.model}, {options.workload}, {options.links} links; medians of {options.repeats}, and their range")
    direct, reached = 0.0, True
    for case in cases:
        ready = threading.Barrier(case.streams)
        with ThreadPoolExecutor(case.streams) as pool:
            runs = [pool.submit(measure, case, options, ready) for _ in range(case.streams)]
        rates, cpu = [rate for run in runs for rate in run.result()[0]], runs[0].result()[1]
        rate = statistics.median(rates)
        direct = direct or rate
        reached &= not case.relay or case.through == "tcp" or (rate >= TARGET * direct and min(rates) > 0)
        cores = ", ".join(f"{name} {seconds * rate:.1f}" for name, seconds in cpu.items())
        spread = f"({min(rates):.0f} to {max(rates):.0f})"
        print(f"{case.title:28}{rate:7.0f} frames/s {spread:18}{rate / direct:5.2f}   cores: {cores}")
    return 0 if reached else 1


if __name__ == "__main__":
    sys.exit(main())
