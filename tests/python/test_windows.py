"""A keyword argument changes the axis, and not the windows of the settings file."""

import pytest
import ringstream


def test_a_files_range_keeps_its_unit(sample, tmp_path):
    (tmp_path / "setup.toml").write_text("range = [2, 6]\nbins = 1")
    reducer = ringstream.Reducer(sample.poni, config=tmp_path / "setup.toml", unit="q_A^-1", device="cpu")
    assert reducer.all_patterns(sample.frames)["radial"].radial.tolist() == pytest.approx([0.4])
