"""Measures `ringstream calibrate` on the public frames of calibrant_frames.toml, beside their owners' calibrations.

The files are fetched into FOLDER with git and pip, and kept there. docs/performance.md has the method and the figures.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import fabio
import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pyFAI
import tomllib
from calibrate import MISTAKEN_FOR, ROOT, calibrate, made
from scipy.optimize import curve_fit

BINS_PER_PIXEL = 3


def released_file(release: str, path: str, folder: Path) -> bytes:
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, release], check=True)
    archive = next(folder.iterdir())
    if archive.suffix == ".whl":
        return zipfile.Path(archive, path).read_bytes()
    with tarfile.open(archive) as tar:
        member = tar.extractfile(f"{archive.name.removesuffix('.tar.gz')}/{path}")
        assert member is not None
        return member.read()


def committed_file(repository: str, blob: str, folder: Path) -> bytes:
    if not folder.exists():
        address = f"https://github.com/{repository}"
        subprocess.run(["git", "clone", "-q", "--bare", "--filter=blob:none", address, folder], check=True)
    return subprocess.check_output(["git", "--git-dir", folder, "cat-file", "blob", blob])


def fetched(location: str, folder: Path) -> Path:
    origin, name = location.split()
    file, source = folder / Path(name).name, folder / origin.replace("/", "+")
    if not file.exists():
        released = "==" in origin
        file.write_bytes(released_file(origin, name, source) if released else committed_file(origin, file.stem, source))
    return file


def pixels_of(file: Path) -> Any:
    if not h5py.is_hdf5(file):
        return fabio.open(file).data
    with h5py.File(file) as opened:
        return np.squeeze(opened["data" if "data" in opened else "imageseries/images"])


def peak(x: Any, height: float, centre: float, width: float, share: float, level: float, slope: float) -> Any:
    u = (x - centre) / width
    return height * ((1 - share) * np.exp(-4 * np.log(2) * u**2) + share / (1 + 4 * u**2)) + level + slope * x


def ring_quality(geometry: Any, frame: Any, lines: Any, pixel: float, widest: float) -> Any:
    """Each line's width and its offset from its true angle in pyFAI's pattern, in pixels; NaN if it is faint."""
    pattern = geometry.integrate1d(
        frame,
        int(BINS_PER_PIXEL * widest / pixel),
        unit="2th_rad",
        radial_range=(0, widest),
        mask=np.isnan(frame),
        method=("bbox", "histogram", "cython"),
    )
    rows = np.full((len(lines), 2), np.nan)
    for index, line in enumerate(lines):
        reach = min(0.5 * np.abs(np.delete(lines, index) - line).min(), 40 * pixel)
        kept = (pattern.count > 10) & (np.abs(pattern.radial - line) < reach)
        x, y = (pattern.radial[kept] - line) / pixel, pattern.intensity[kept].astype(float)
        if len(x) < 18 or x[0] > -3 or x[-1] < 3:
            continue
        try:
            fit, covariance = curve_fit(peak, x, y, [np.ptp(y), 0, 3, 0.2, y.min(), 0])
        except RuntimeError:
            continue
        if fit[0] > 20 * covariance[0, 0] ** 0.5:
            rows[index] = abs(fit[2]), fit[1]
    return rows


def compared(found: Any, owner: Any, frame: Any, entry: dict[str, Any]) -> str:
    """Both are judged on the same pixels and the same lines."""
    flags = (frame == -1) | (frame == -2) if frame.dtype.kind == "i" else False
    gaps = False if owner.detector.mask is None else owner.detector.mask != 0
    frame = np.where(flags | gaps, np.nan, frame).astype(np.float32)
    angles = made.two_theta(found, frame.shape)
    spacings = made.reflections(entry["calibrant"])[0]
    lines = 2 * np.arcsin(owner.wavelength / (2 * spacings[spacings > owner.wavelength / 2]))
    scale = (lines[lines < angles.max()], np.median(np.hypot(*np.gradient(angles))), angles.max())
    theirs = ring_quality(owner, np.flipud(frame) if entry.get("flipped") else frame, *scale)
    both = np.array([theirs, ring_quality(found, frame, *scale)])
    both = both[:, np.isfinite(both).all(axis=(0, 2))]
    widths, offsets = both[..., 0].mean(axis=1), np.sqrt(np.mean(both[..., 1] ** 2, axis=1))
    return f"{both.shape[1]} rings, width {widths[0]:.3f}, {widths[1]:.3f}, offset {offsets[0]:.3f}, {offsets[1]:.3f}"


def measure(name: str, entry: dict[str, Any], options: argparse.Namespace) -> None:
    file = fetched(entry["frame"], options.folder)
    frame = pixels_of(file)
    if "dark" in entry:
        frame = frame.astype(np.float32) - pixels_of(fetched(entry["dark"], options.folder))
    as_published = "dark" not in entry and file.suffix not in (".img", ".mar1200")
    owner = pyFAI.load(str(fetched(entry["poni"], options.folder))) if "poni" in entry else None
    setup = (owner.wavelength, owner.detector.pixel1) if owner else (entry["wavelength"], entry["pixel"])
    for calibrant in MISTAKEN_FOR[entry["calibrant"]] if options.wrong_names else [entry["calibrant"]]:
        found, outcome, seconds = calibrate(options.program, file if as_published else frame, calibrant, *setup)
        if found:
            outcome = f"solved at {found.dist:.5f} m"
        if found and owner and not options.wrong_names:
            outcome += f" (the owner has {owner.dist:.5f}); {compared(found, owner, frame, entry)}"
        print(f"{name} as {calibrant}, {seconds:.1f} s: {outcome}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/ringstream")
    parser.add_argument("--only", default="", help="a regular expression for the frames' names")
    parser.add_argument("--wrong-names", action="store_true", help="every frame must then be refused")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for name, entry in tomllib.loads((ROOT / "bench/calibrant_frames.toml").read_text()).items():
        if re.search(options.only, name):
            measure(name, entry, options)


if __name__ == "__main__":
    main()
