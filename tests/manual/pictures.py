"""Follows the manual's pages, and draws their pictures from what comes out.

Usage: python -m tests.manual.pictures [PAGE...], such as `powder`. It needs `scripts/build --all`.
"""

import contextlib
import functools
import io
import os
import re
import sys
import tempfile
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import matplotlib.pyplot as plt
import numpy as np
import pyFAI
from matplotlib.colors import LogNorm
from PIL import Image

from tests.manual.test_pages import results_of
from tests.support.browser import chromium
from tests.support.manual import ROOT, Reader
from tests.support.service import PATIENCE

Q = "q (nm⁻¹)"


def store(picture, name, width):
    """A palette makes the file a quarter as large."""
    image = Image.open(picture).convert("RGB")
    image.thumbnail((width, width), Image.Resampling.LANCZOS)
    image.quantize(200, dither=Image.Dither.NONE).save(ROOT / f"docs/images/{name}.png", optimize=True)


def panels(count, **options):
    return plt.subplots(1, count, figsize=(9, 3.3), layout="constrained", **options)[1]


def first_frame(path):
    with h5py.File(path) as file:
        frame = file["entry/data/data"][0]
    return np.where(frame == np.iinfo(frame.dtype).max, np.nan, frame)


def powder(_):
    got = results_of("out.h5")
    kelvin = got["radial:value_temperature"]
    patterns, cell, iron = panels(3)
    patterns.pcolormesh(got["radial:radial_axis"], kelvin, got["radial:I"], norm=LogNorm())
    patterns.set(xlabel=Q, ylabel="temperature (K)", xlim=(18, 46), title="radial")
    for axes, name, label in ((cell, "ceria:a", "a (Å)"), (iron, "iron:scale", "amount")):
        axes.plot(kelvin, got[name], ".")
        axes.set(xlabel="temperature (K)", ylabel=label, xlim=(280, 1120), title=name.replace(":", "."))


def saxs(_):
    got = results_of("out.h5")
    q = got["summed:radial_axis"]
    x = q * 2.5 * np.sqrt(5 / 3)
    axes = panels(1)
    axes.plot(q, got["summed:unsubtracted"][1], label="sample")
    axes.plot(q, got["summed:unsubtracted"][0], label="buffer")
    axes.errorbar(q, got["summed:I"][1], got["summed:I_errors"][1], fmt=".", label="difference")
    axes.plot(q, 0.1 * (3 * (np.sin(x) - x * np.cos(x)) / x**3) ** 2, "k", linewidth=0.7, label="true curve")
    axes.set(xlabel=Q, ylabel="intensity (cm⁻¹)", yscale="log", ylim=(5e-6, 0.3))
    axes.legend(ncols=4)


def mapping(_):
    got = results_of("out.h5")
    picture, patterns = panels(2)
    picture.pcolormesh(got["crystal_map:x"], got["crystal_map:y"], got["crystal_map:mean"])
    picture.set(xlabel="x (mm)", ylabel="y (mm)", title="crystal_map", aspect="equal")
    for frame, label in ((got["crystal:area"].argmax(), "on the crystal"), (0, "beside it")):
        patterns.plot(got["radial:radial_axis"], got["radial:I"][frame], label=label)
    patterns.axvspan(25.5, 28.5, color="0.9")
    patterns.set(xlabel=Q, ylabel="intensity", yscale="log", xlim=(15, 46), title="radial")
    patterns.legend()


def grazing_incidence(_):
    got = results_of("out.h5")
    frame, film = panels(2)
    frame.imshow(first_frame("film.h5") + 1, norm=LogNorm(1, 300))
    frame.set(xlabel="column", ylabel="row", title="a frame")
    film.pcolormesh(got["film:qip"], got["film:qoop"], got["film:I"][0] + 1, norm=LogNorm(1, 300))
    film.set(xlabel="qip (nm⁻¹)", ylabel="qoop (nm⁻¹)", title="film", aspect="equal")


def pyfai(_):
    method = ("bbox", "csr", "cython")
    theirs = pyFAI.load("calib.poni").integrate1d(first_frame("ceo2.h5"), 1000, polarization_factor=0.99, method=method)
    ours = results_of("out.h5")["radial:I"][0]
    both, difference = panels(2)
    both.plot(theirs.radial, theirs.intensity, linewidth=3, color="C1", label="pyFAI")
    both.plot(theirs.radial, ours, linewidth=1, color="C0", label="Ringstream")
    both.set(xlabel=Q, ylabel="intensity")
    both.legend()
    difference.plot(theirs.radial, 1e6 * (ours.astype(float) / theirs.intensity - 1), ".", markersize=2)
    difference.set(xlabel=Q, ylabel="difference (parts in a million)", ylim=(-1, 1))


def files(_):
    got = results_of("out.h5")
    cake, pattern = panels(2)
    cake.pcolormesh(got["cake:radial_axis"], got["cake:azimuthal_axis"], got["cake:I"][0])
    cake.set(xlabel=Q, ylabel="azimuth (°)", title="cake")
    pattern.plot(got["radial:radial_axis"], got["radial:I"][0])
    pattern.set(xlabel=Q, ylabel="intensity", title="radial")


def cluster(_):
    for axes, name in zip(panels(3, sharey=True), ("short", "medium", "long"), strict=True):
        got = results_of(f"reduced/{name}.nxs")
        axes.pcolormesh(got["radial:radial_axis"], got["radial:frame"], got["radial:I"], norm=LogNorm())
        axes.set(xlabel=Q, ylabel="frame", xlim=(18, 46), yticks=range(0, 20, 5), title=f"{name}.nxs")


def bluesky(reader):
    *steps, centred = np.array(re.findall(r"z = +(\S+) mm: the ring is at (\S+)", reader.output()), float)
    axes = panels(1)
    axes.axhline(20.11, color="0.7", label="where the ring should be")
    axes.plot(*np.transpose(steps), "o", label="the scan")
    axes.plot(*centred, "*", markersize=14, label="after centring")
    axes.set(xlabel="z (mm)", ylabel="reducer-ring (nm⁻¹)")
    axes.legend()


PLOTTED = {
    plot.__name__.replace("_", "-"): plot
    for plot in (powder, saxs, mapping, grazing_incidence, pyfai, files, cluster, bluesky)
}
PHOTOGRAPHED = ("start", "eiger", "folder", "epics", "other-streams", "beamline")


def photograph(browser, reader, name, simulator):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        page.goto(reader.address)
        if name == "start":
            page.get_by_text(re.compile(r"^([89]\d|10[01]) / 101$")).wait_for(timeout=PATIENCE * 1000)
        else:
            simulator.finish()
            # The detector's picture is made at leisure.
            page.wait_for_timeout(10_000)
        store(io.BytesIO(page.screenshot()), name, 1440 if name == "start" else 960)


@contextlib.contextmanager
def reading(hurried):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python"), "XDG_STATE_HOME": folder}
        with Reader(str(ROOT / "build/bin/ringstream"), Path(folder), environment, hurried=hurried) as reader:
            yield reader


def draw(name):
    page = "start.md" if name == "start" else f"tasks/{name}.md"
    with reading(hurried=name in PLOTTED) as reader:
        if name in PLOTTED:
            reader.follow(page)
            PLOTTED[name](reader)
            plt.savefig("plot.png", dpi=100)
            store("plot.png", name, 900)
        else:
            with chromium() as browser:
                reader.follow(page, while_playing=functools.partial(photograph, browser, reader, name))
        if name == "start":
            store("calib.png", "calibrate", 500)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or [*PLOTTED, *PHOTOGRAPHED]:
        draw(chosen)
