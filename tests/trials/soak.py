"""Services on every kind of source take series in turn, with fits, maps, saving, changes of settings and faults.

Each frame must be published and saved with the bits of `ringstream reduce`, or be counted as the fault that befell it.
In every third series it must also be fitted and mapped, which doubles its cost. Files are deleted once they are
checked, so the disk holds one series. Ctrl-C ends it with a report on the series that have been checked.
"""

import argparse
import contextlib
import functools
import gc
import json
import os
import resource
import shutil
import signal
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np

import tests.support.service
from tests.support.epics import epics_network, pva_service
from tests.support.every_kind import EVERY_KIND, ceria_frames, write_calibration, write_settings
from tests.support.files import run_reduce, write_frames
from tests.support.nxazint import REDUCED
from tests.support.process import descriptors, resident_bytes
from tests.support.relay import Relay
from tests.support.saving import call
from tests.support.service import Service
from tests.support.serving import counts
from tests.trials.soak_sources import Channel, Dialect, Folder, RelayedStream, Stream

SHAPE, BINS = (8, 64), (56, 64)
STREAMS, FRAME_FILES = ("v1", "v2", "maxiv", "jungfraujoch"), ("cbf", "tif", "edf")
SOURCES = (*STREAMS, "relayed", "h5", *FRAME_FILES, "pva")
REDUCTIONS = {
    "ceria": {"fit": [27, 36.5], "shape": "gaussian", "baseline_degree": 0, "follow": False},
    "centres": {"input": "ceria.centre", "over": ["x", "y"]},
}
# Small buffers, so that how full one happened to get cannot hide a leak.
SETTINGS = {"bins": BINS[0], "errors": "poisson", "sum_frames": 1000, "save_wait": 60}
SETTINGS |= {"overload": "hold", "buffer_size": "8MB", "history_size": "2MB"}
# The sources that cost most for a frame get shorter series. These have no end of their own, so their length is fixed.
FIXED_LENGTHS = dict.fromkeys(FRAME_FILES, 200) | {"pva": 2000}
# In seconds. A service gives freed memory back after at most 10 without frames, and is measured then.
REST = 11
# A leak of one byte a frame would exceed this in each service of a whole soak but that for frame files.
MOST_GROWTH = 4e6


@functools.cache
def positions(length):
    """Messages with the motors' values for a series. Each may have 1 MiB."""
    messages = []
    for numbers in np.array_split(np.arange(length), length // 20_000 + 1):
        values = {"x": (numbers % 100).tolist(), "y": (numbers // 100).tolist()}
        messages.append(json.dumps({"series": "next", "frame": int(numbers[0]), "values": values}).encode())
    return messages


class Bench:
    """One service, the source that feeds it, and the account of both."""

    def __init__(self, name, service, source, folder, length):
        self.name, self.service, self.source, self.saved, self.length = name, service, source, folder / "saved", length
        self.totals, self.sent, self.fitted, self.rested_at = Counter(), 0, 0, 0
        self.processes = {name: service.process} | ({"relay": source.sender.process} if name == "relayed" else {})

    def usage_at_rest(self):
        time.sleep(max(0, self.rested_at - time.monotonic()))
        return {name: (resident_bytes(process), descriptors(process)) for name, process in self.processes.items()}

    def change_settings(self, turn):
        call(self.service, "PATCH", "/api/config", {"bins": BINS[turn // 2 % 2]})
        assert self.service.request("PATCH", "/api/config", {"bins": -1})[0] == 400
        for port in (self.service.http_port, int(self.service.publish.rsplit(":", 1)[1])):
            socket.create_connection(("127.0.0.1", port)).close()

    @contextlib.contextmanager
    def making(self, reductions, length):
        call(self.service, "PATCH", "/api/config", {"reductions": reductions})
        for message in positions(length):
            status, answer = self.service.request("POST", "/api/values", message, {"Content-Type": "application/json"})
            assert status == 200, answer
        yield
        call(self.service, "PATCH", "/api/config", {"reductions": dict.fromkeys(reductions)})

    @contextlib.contextmanager
    def without_a_disk(self):
        away = self.saved.rename(self.saved.with_name("away"))
        self.saved.touch()
        yield
        self.saved.unlink()
        away.rename(self.saved)

    def take_turn(self, turn, random, patterns):
        with_all, diskless = turn % 10 == 1, turn % 10 == 4
        length = 200 if with_all and self.name not in FIXED_LENGTHS else self.length
        fitted = with_all or turn % 3 == 0
        with contextlib.ExitStack() as stack:
            if fitted:
                stack.enter_context(self.making(REDUCTIONS | (EVERY_KIND if with_all else {}), length))
            if diskless:
                stack.enter_context(self.without_a_disk())
            expected = self.source.play(length, random, lambda: self.change_settings(turn))
            series = self.service.collect()

        stated = Counter(reduced=len(expected.reduced), rejected=expected.rejected, missing=expected.missing)
        assert counts(series.end) == +stated, series.end
        check_published(series, expected.reduced, patterns)
        if fitted:
            check_fitted_and_mapped(series, expected.reduced)
            self.fitted += len(expected.reduced)
        assert not with_all or series.names() >= set(EVERY_KIND), series.names()
        if diskless:
            assert series.end["file_error"] and not series.end["file"], series.end
        else:
            assert not series.end["file_error"], series.end
            check_saved(series.end["file"], expected.reduced, patterns)
        for file in self.saved.iterdir():
            file.unlink()

        self.totals += stated
        for kind in ("reduced", "rejected", "dropped", "missing"):
            assert self.service.metric(f"ringstream_frames_{kind}_total") == self.totals[kind], kind
        assert self.service.metric("ringstream_frames_received_total") == self.totals.total() - self.totals["missing"]
        self.sent += length
        self.rested_at = time.monotonic() + REST


def messages_of(series, name):
    topic = f"pattern/{name}/"
    return [message for message in series.messages if message["topic"] == topic]


def check_published(series, reduced, patterns):
    messages = messages_of(series, "radial")
    np.testing.assert_array_equal(np.concatenate([each["frame"] for each in messages]), reduced)
    for message in messages:
        cycle = patterns[message["intensity"].shape[1]]
        assert message["intensity"].tobytes() == cycle[message["frame"] % len(cycle)].tobytes(), "a pattern is wrong"
    assert sum(each["frame_count"].sum() for each in messages_of(series, "summed")) == len(reduced)


def check_fitted_and_mapped(series, reduced):
    fits = series["ceria"]
    np.testing.assert_array_equal(fits["frame"], reduced)
    assert np.abs(fits["centre"][:, 0] - 32.84).max() < 0.5, "a fit is wrong"
    mapped = []
    for message in messages_of(series, "centres"):
        if message["finished"][0]:
            # One that continues the last holds its frames too.
            mapped = [*(mapped[:-1] if message["continues"][0] else mapped), message["count"].sum()]
    assert sum(mapped) == len(reduced), mapped


def check_saved(path, reduced, patterns):
    """A change of settings begins a further entry."""
    found = []
    with h5py.File(path) as file:
        for entry in file.values():
            rows = entry["frames/status"][()] == REDUCED
            if rows.any():
                numbers, intensity = entry["frames/frame"][()][rows], entry["radial/data/I"][()][rows]
                cycle = patterns[intensity.shape[1]]
                assert intensity.tobytes() == cycle[numbers % len(cycle)].tobytes(), "a saved pattern is wrong"
                found.append(numbers)
    np.testing.assert_array_equal(np.sort(np.concatenate(found)), reduced, "the saved frames")


def start_bench(stack, name, options, epics, poni, frames):
    (folder := poni.parent / name).mkdir()
    program = options.program
    length = FIXED_LENGTHS.get(name, max(options.length // 5, 200) if name == "relayed" else options.length)

    def flags(**own):
        settings = write_settings(folder / "setup.toml", **SETTINGS, **own, poni=str(poni), save="saved")
        return "--config", settings, "--device", options.device

    if name in STREAMS:
        service = stack.enter_context(Service(program, *flags(reorder_wait=30)))
        source = Stream(service, Dialect(name, frames))
    elif name == "relayed":
        relay = stack.enter_context(Relay(program, "--buffer-size", "8MB"))
        service = stack.enter_context(Service(program, *flags(reorder_wait=30), source=relay.copy))
        source = RelayedStream(relay, Dialect("v2", frames))
    elif name == "pva":
        service = stack.enter_context(pva_service(program, epics, *flags(series_frames=length, series_pause=0)))
        source = Channel(program, service, epics, folder, frames)
    else:
        (raw := folder / "raw").mkdir()
        own = flags(series_frames=length, series_pause=0)
        service = stack.enter_context(Service(program, *own, source=f"folder:{raw}"))
        source = Folder(raw, frames, f".{name}")
    return Bench(name, service, source, folder, length)


def report_growth(usage):
    """Compares the last quarter of the run with the second, by which every product and fault has had its memory."""
    if min(map(len, usage.values())) < 4:
        raise SystemExit("There were too few rounds to judge the memory.")
    print(f"{'':14}{'MB, 2nd quarter':>16}{'last quarter':>14}{'open files':>12}{'last':>6}")
    flat = True
    for name, rounds in usage.items():
        _, early, _, late = (np.median(part, axis=0) for part in np.array_split(np.array(rounds), 4))
        print(f"{name:14}{early[0] / 1e6:16.1f}{late[0] / 1e6:14.1f}{early[1]:12.0f}{late[1]:6.0f}")
        flat &= late[0] - early[0] < MOST_GROWTH and late[1] <= early[1] + 2
    return flat


def play_round(benches, turn, seed, patterns, usage):
    for bench in benches:
        try:
            for name, figures in bench.usage_at_rest().items():
                usage[name].append(figures)
            bench.take_turn(turn, np.random.default_rng([seed, turn, SOURCES.index(bench.name)]), patterns)
        except Exception:
            print(f"{bench.name} failed in round {turn}. Its log ends:\n{bench.service.log()[-3000:]}")
            raise


def play_rounds(benches, options, patterns, usage):
    # These spend their turns in waiting, so they take them beside the others.
    slow = [bench for bench in benches if bench.name in FIXED_LENGTHS]
    fast = [bench for bench in benches if bench not in slow]
    began, turn, sent = time.monotonic(), 0, 0
    with ThreadPoolExecutor(1) as beside:
        while sent < options.frames or turn < 4:
            played = beside.submit(play_round, slow, turn, options.seed, patterns, usage)
            play_round(fast, turn, options.seed, patterns, usage)
            played.result()
            turn, sent = turn + 1, sum(bench.sent for bench in benches)
            memory = " ".join(f"{rounds[-1][0] / 1e6:.0f}" for rounds in usage.values())
            print(f"{sent:,} frames in {time.monotonic() - began:.0f} s; MB: {memory}", flush=True)


def soak(options, folder):
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    poni = write_calibration(folder / "ceria.poni", SHAPE)
    frames = ceria_frames(poni, 8)
    cycle, flags = write_frames(folder / "cycle.h5", frames), ["--poni", poni, "--errors", "poisson"]
    patterns = {
        bins: run_reduce(options.program, folder / f"{bins}.h5", cycle, *flags, "--bins", bins)["radial:I"]
        for bins in BINS
    }
    with contextlib.ExitStack() as stack:
        epics = stack.enter_context(epics_network())
        benches = [start_bench(stack, name, options, epics, poni, frames) for name in options.sources]
        usage = {name: [] for bench in benches for name in bench.processes}
        try:
            play_rounds(benches, options, patterns, usage)
            assert [bench.name for bench in benches if bench.service.stop() != 0] == []
        except KeyboardInterrupt:
            print("Stopped early. The series that was under way is left out.")
    sent = sum(bench.sent for bench in benches)
    print(f"{sent:,} frames were sent and checked, {sum(each.fitted for each in benches):,} with a fit and a map.")
    for bench in benches:
        print(f"{bench.name:14}", ", ".join(f"{count:,} {kind}" for kind, count in bench.totals.items()))
    used = [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF)]
    print(f"{sent / sum(used):,.0f} frames a CPU-second; {used[0]:.0f} s in Ringstream, {used[1]:.0f} s in this script")
    return report_growth(usage)


def main():
    parser = argparse.ArgumentParser("scripts/soak", description=__doc__)
    parser.add_argument("--frames", type=float, default=1e8, help="how many to send in all")
    parser.add_argument("--length", type=int, default=100_000, help="of a series, from 200 on")
    parser.add_argument("--program", type=lambda name: os.path.abspath(shutil.which(name) or name))
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(program="build/bin/ringstream")
    options = parser.parse_args()
    # So that it leaves no process, folder or namespace behind.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    # A series is far longer than a test's, and the machine may be busy.
    tests.support.service.PATIENCE = 900
    # Looking for cycles among a series' messages would take a fifth of this script's time.
    gc.set_threshold(1_000_000)
    with tempfile.TemporaryDirectory(prefix="ringstream-soak-") as folder:
        if not soak(options, Path(folder)):
            raise SystemExit("Every frame is accounted for, but memory or open files have grown.")
    print("Every frame is accounted for, and memory is flat.")


if __name__ == "__main__":
    main()
