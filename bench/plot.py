"""Draws Ringstream against its peers and the machine's limits.

python bench/plot.py OUT.png FIGURES.json...

The JSON files are those of `ringstream bench` and peers.py; of a figure in several, the first counts.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.patches import Patch

COLOURS = {"Ringstream": "#1f6fd0", "Limit of the machine": "#9aa0a6", "Peer": "#e08a1e"}

# Each row's label, its kind, and how its figure's name starts; None parts the groups.
ROWS = [
    ("On the card: decode + integrate", "Ringstream", "on the card: pattern"),
    ("nvCOMP: LZ4 alone", "Peer", "nvCOMP"),
    None,
    ("Host memory to patterns", "Ringstream", "pinned host to host: pattern"),
    ("Bare copy to the card", "Limit of the machine", "bare copy"),
    ("pyFAI + silx, OpenCL", "Peer", "pyFAI OpenCL: pattern"),
    None,
    ("One socket to a subscriber", "Ringstream", "1 link: pattern"),
    ("Receive and discard", "Limit of the machine", "1 link: receive"),
    None,
    ("One CPU core", "Ringstream", "CPU, 1 core"),
    ("bslz4_to_sparse", "Peer", "bslz4_to_sparse"),
]


def main(output: str, *sources: str) -> None:
    reports = [json.loads(Path(source).read_text()) for source in sources]
    figures = [figure for report in reports for figure in report["figures"]]
    workloads = list(dict.fromkeys(figure["workload"] for figure in figures))
    sheet, panels = plt.subplots(1, len(workloads), figsize=(12, 4), sharey=True, squeeze=False, layout="constrained")
    rows = [(place, row) for place, row in enumerate(ROWS) if row]
    for panel, workload in zip(panels[0], workloads, strict=True):
        for place, (_, kind, name) in rows:
            rates = [one["median"] for one in figures if one["workload"] == workload and one["name"].startswith(name)]
            if rates:
                panel.barh(place, rates[0], 0.8, color=COLOURS[kind])
            label = f" {float(f'{rates[0]:.3g}'):,.0f}" if rates else " not measured"
            panel.text(rates[0] if rates else 10, place, label, va="center", fontsize=8)
        panel.set(title=workload, xscale="log", xlim=(10, 3e6), xlabel="frames a second")
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(axis="y", length=0)
    panels[0][0].set_yticks([place for place, _ in rows], [row[0] for _, row in rows])
    panels[0][0].invert_yaxis()
    legend = [Patch(color=colour, label=kind) for kind, colour in COLOURS.items()]
    sheet.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    sheet.suptitle(f"4M frames on {reports[0]['device']}")
    sheet.savefig(output, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
