"""HDF5 files as detectors and beamlines write them, and `ringstream reduce` as a process."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

from tests.support.process import overridden

DATA = "/entry/data/data"
BITSHUFFLE = dict(hdf5plugin.Bitshuffle())


def write_frames(path, frames, name=DATA, file_options=None, **options):
    """A chunk for each frame, in bitshuffle-LZ4 unless `options` say otherwise."""
    options = {"chunks": (1,) * (frames.ndim - 2) + frames.shape[-2:]} | (options or BITSHUFFLE)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a", **(file_options or {})) as file:
        file.create_dataset(name, data=frames, **options)
    return path


def write_virtual(path, shape, dtype, mappings, name=DATA):
    """`mappings` has (slice of the virtual dataset, file name, the source's shape, slice of the source)."""
    layout = h5py.VirtualLayout(shape, dtype)
    for target, source_file, source_shape, selection in mappings:
        source = h5py.VirtualSource(str(source_file), DATA, source_shape)
        layout[target] = source if selection is None else source[selection]
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout, fillvalue=0)
    return path


def put(group, **fields):
    """A field given as (value, unit) gets its unit. Text has a fixed length, as DECTRIS writes it."""
    for name, field in fields.items():
        value, unit = field if isinstance(field, tuple) else (field, None)
        group[name] = np.bytes_(value) if isinstance(value, str) else value
        if unit:
            group[name].attrs["units"] = np.bytes_(unit)


def nx_group(file, path, nx_class):
    group = file.require_group(path)
    group.attrs["NX_class"] = nx_class
    return group


def write_master(path, frames, per_file, mask=None, **detector_fields):
    """A DECTRIS legacy master with its data files."""
    with h5py.File(path, "w") as file:
        data = nx_group(file, "entry/data", "NXdata")
        for index, first in enumerate(range(0, len(frames), per_file), start=1):
            part = frames[first : first + per_file]
            name = path.name.replace("master", f"data_{index:06}")
            with h5py.File(write_frames(path.with_name(name), part), "a") as data_file:
                data_file[DATA].attrs.update(image_nr_low=first + 1, image_nr_high=first + len(part))
            data[f"data_{index:06}"] = h5py.ExternalLink(name, DATA)
        detector = nx_group(file, "entry/instrument/detector", "NXdetector")
        put(detector, description="Dectris test detector", **detector_fields)
        specific = detector.create_group("detectorSpecific")
        rows, columns = frames.shape[1:]
        put(specific, nimages=len(frames), ntrigger=1, x_pixels_in_detector=columns, y_pixels_in_detector=rows)
        specific["flatfield"] = np.ones((rows, columns), "f4")
        if mask is not None:
            specific.create_dataset("pixel_mask", data=mask.astype("u4"), **hdf5plugin.LZ4())
    return path


@dataclass
class Reduced:
    status: int
    summary: str
    log: str
    output: Path

    def __getitem__(self, path):
        """A dataset below /entry. "NAME:ARRAY" is short for "NAME/data/ARRAY"."""
        with h5py.File(self.output) as file:
            return file["entry"][path.replace(":", "/data/")][()]


def reduce_command(program, *arguments, device="cpu"):
    return [program, "reduce", *overridden(["--device", device], arguments)]


def run_reduce(program, output, *arguments, device="cpu", status=0):
    """Runs without HDF5 plugins, and from another folder than the files'."""
    command = reduce_command(program, *arguments, "-o", output, device=device)
    environment = os.environ | {"HDF5_PLUGIN_PRELOAD": "::"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment, cwd="/", check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return Reduced(done.returncode, done.stdout, done.stderr, output)
