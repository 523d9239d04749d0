"""The rules of NXazint1d and NXazint2d, and those that our own files add to them."""

from datetime import datetime

import h5py
import numpy as np

REDUCED, MISSING, REJECTED, DROPPED, BEFORE_JOIN, NEVER_CAME, NOT_SAVED = range(7)

PLOTS = {
    "NXazint1d": ([".", "radial_axis"], "spectrum"),
    "NXazint2d": ([".", "azimuthal_axis", "radial_axis"], "image"),
}
AXIS_UNITS = {"q": {"1/nm", "1/angstrom"}, "2theta": {"degrees", "radians"}}


def text(dataset):
    return dataset.asstr()[()]


def members(group, nx_class):
    return [item for item in group.values() if item.attrs.get("NX_class") == nx_class]


def only(group, nx_class):
    found = members(group, nx_class)
    assert len(found) == 1, f"{group.name} has {len(found)} {nx_class} groups"
    return found[0]


def validate(path):
    """Fails unless the file keeps the rules. Returns each NXazint subentry's definition, by its path."""
    definitions = {}
    with h5py.File(path, "r") as file:
        assert file.attrs["ringstream_format_version"] == 1
        for entry in members(file, "NXentry"):
            _check_rows(entry)
            for subentry in members(entry, "NXsubentry"):
                if "definition" in subentry:
                    definitions[subentry.name] = text(subentry["definition"])
                    _check_description(subentry)
                    _check_data(subentry)
    assert definitions, "the file has no NXazint subentry"
    return definitions


def _check_description(subentry):
    for name in ("solid_angle_applied", "polarization_applied", "normalization_applied", "monitor_applied"):
        assert subentry[name].dtype == bool and subentry[name].shape == (), name
    instrument = only(subentry, "NXinstrument")
    assert text(instrument["name"])
    wavelength, energy = (only(instrument, "NXmonochromator")[name] for name in ("wavelength", "energy"))
    assert (wavelength.attrs["units"], energy.attrs["units"]) == ("angstrom", "keV")
    np.testing.assert_allclose(energy[()], 12.398419843 / wavelength[()], rtol=1e-9)
    assert all(text(only(instrument, "NXsource")[name]) for name in ("name", "type", "probe"))
    reduction = subentry["reduction"]
    assert reduction.attrs["NX_class"] == "NXprocess"
    assert all(text(reduction[name]) for name in ("program", "version", "reference"))
    assert datetime.fromisoformat(text(reduction["date"]).replace("Z", "+00:00")).tzinfo
    assert reduction["input"].attrs["NX_class"] == "NXparameters"
    assert {"unit", "polarization_factor", "azimuth_bins"} <= set(reduction["input"])


def _check_data(subentry):
    axes, interpretation = PLOTS[text(subentry["definition"])]
    data = only(subentry, "NXdata")
    assert (data.attrs["signal"], data.attrs["interpretation"]) == ("I", interpretation)
    assert list(data.attrs["axes"]) == axes
    intensity = data["I"]
    assert intensity.shape == (len(data["frame"]), *(len(data[axis]) for axis in axes[1:]))
    assert (intensity.attrs["long_name"], intensity.attrs["units"]) == ("intensity", "arbitrary units")
    assert data["time"].shape == data["frame"].shape
    if "I_errors" in data:
        assert data["I_errors"].shape == intensity.shape
    radial = data["radial_axis"]
    assert radial.attrs["units"] in AXIS_UNITS[radial.attrs["long_name"]]
    for axis in axes[1:]:
        centres, edges = data[axis][()], data[f"{axis}_edges"][()]
        assert edges.shape == (len(centres) + 1,)
        assert np.all((edges[:-1] < centres) & (centres < edges[1:])), axis
    for monitor in members(subentry, "NXmonitor"):
        assert monitor["data"].shape == (len(intensity),)
    if "status" in data:
        for row in np.flatnonzero(data["status"][()] != REDUCED)[:1000]:
            assert np.isnan(intensity[row]).all(), f"row {row} of {data.name} was not reduced, yet has numbers"


def _check_rows(entry):
    """The lines of `series` tile the rows, and within each line consecutive rows are consecutive frames."""
    frames, series = entry["frames"], entry["series"]
    numbers, lines = frames["frame"][()], frames["series_index"][()]
    for column in (*frames.values(), *entry["values"].values()):
        assert column.shape == numbers.shape, column.name
    assert frames["status"][()].max(initial=0) < len(frames["status"].attrs["meanings"])
    row = 0
    for line in range(len(series["run"])):
        first_row, first_frame, rows = (int(series[name][line]) for name in ("first_row", "first_frame", "rows"))
        assert first_row == row
        np.testing.assert_array_equal(numbers[row : row + rows] - np.uint64(first_frame), np.arange(rows))
        assert (lines[row : row + rows] == line).all()
        row += rows
    assert row == len(numbers)
