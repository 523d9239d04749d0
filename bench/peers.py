"""Times other people's programs on the benchmark's frames, beside `ringstream bench`, in one run.

    python bench/peers.py --program build/bin/ringstream [--workload medium,FILE.h5] [--json figures.json]

A peer that is not installed is left out, saying so: see bench/requirements.txt. Every peer's result is checked.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from peer_cpu import time_azint, time_bslz4_to_sparse
from peer_fabio import time_fabio
from peer_frames import Frames, load_frames
from peer_nvcomp import time_nvcomp
from peer_pyfai import time_pyfai


@dataclass
class Workload:
    program: str
    source: str
    folder: Path

    @property
    def name(self) -> str:
        return Path(self.source).stem

    @cached_property
    def frames(self) -> Frames:
        return load_frames(self.program, self.source, self.folder)


Peer = Callable[[Workload], Iterator[tuple[str, str, list[float]]]]

# Each yields its name, the figure of ours that it is set against, and the rates of its repetitions.
PEERS: dict[str, tuple[Peer, str]] = {
    "nvcomp": (lambda workload: time_nvcomp(workload.frames), "engine"),
    "pyfai": (lambda workload: time_pyfai(workload.frames), "engine,filters"),
    "bslz4_to_sparse": (lambda workload: time_bslz4_to_sparse(workload.frames), "cpu"),
    "azint": (lambda workload: time_azint(workload.frames), "cpu"),
    "fabio": (lambda workload: time_fabio(workload.folder / "files" / workload.name), "files"),
}


def own_figures(options: argparse.Namespace, more_flags: list[str]) -> dict[str, Any]:
    measures = ",".join(PEERS[name][1] for name in options.peers.split(","))
    command = [options.program, "bench", "--workload", options.workload, "--measure", measures, "--json", "-"]
    report: dict[str, Any] = json.loads(subprocess.run(command + more_flags, stdout=subprocess.PIPE, check=True).stdout)
    return report


def peer_figures(peer: Peer, workload: Workload, ours: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for name, counterpart, rates in peer(workload):
        rates.sort()
        figure = {"workload": workload.name, "name": name, "unit": "frames/s", "peer_of": counterpart}
        median = rates[len(rates) // 2]
        own = [one["median"] for one in ours if (one["workload"], one["name"]) == (workload.name, counterpart)]
        lead = f"'{counterpart}' is {own[0] / median:.1f} x this" if own else ""
        print(
            f"{workload.name:<16} {name:<38} {median:>9.1f} frames/s  {rates[0]:.1f} to {rates[-1]:.1f}  {lead}",
            flush=True,
        )
        yield figure | {"median": median, "least": rates[0], "most": rates[-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", default="ringstream")
    parser.add_argument("--workload", default="sparse,medium,dense")
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--json", type=Path)
    options, more_flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as folder:
        report = own_figures(options, [*more_flags, "--folder", f"{folder}/files"])
        ours = list(report["figures"])
        for source in options.workload.split(","):
            workload = Workload(options.program, source, Path(folder))
            for name in options.peers.split(","):
                try:
                    report["figures"].extend(peer_figures(PEERS[name][0], workload, ours))
                except ImportError as error:
                    print(f"{name} is left out: {error}", file=sys.stderr)
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
