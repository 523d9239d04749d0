"""A file of format version 1, as `serve --save` made it. It is never made again: such files must stay readable."""

import json
from pathlib import Path

import h5py
import numpy as np
from silx.io import nxdata

from tests.support import nxazint
from tests.support.nxazint import NEVER_CAME, REDUCED, REJECTED, text
from tests.support.saving import SHAPE, call, saving_service, whole_series
from tests.support.streams import v2_array

FIXTURE = Path(__file__).parents[1] / "fixtures/format_1.h5"
NAN = np.nan


def contents(item, path=""):
    """Reads every dataset and attribute under each of its names, and yields its path, type and rank."""
    for name, value in item.attrs.items():
        yield f"{path}@{name}", np.asarray(value).dtype.kind, np.ndim(value)
    if isinstance(item, h5py.Dataset):
        yield path, item.dtype.str, np.ndim(item[()])
    else:
        for name, member in item.items():
            yield from contents(member, f"{path}/{name}")


def test_it_reads_whole():
    patterns = {"/entry/radial": "NXazint1d", "/entry/summed": "NXazint1d", "/entry/cake": "NXazint2d"}
    assert nxazint.validate(FIXTURE) == patterns
    with h5py.File(FIXTURE) as file:
        assert len(set(contents(file))) == 389
        entry, plot = file["entry"], nxdata.get_default(file)
        np.testing.assert_allclose(plot.axes[1], [3.6048227, 10.8144682, 18.0241137, 25.2337591], rtol=1e-7)
        first, third = [10.309364, 10.79959, 12.296846, 14.591911], [5.123765, 5.379741, 6.204862, 7.297158]
        np.testing.assert_allclose(plot.signal, [first, [NAN] * 4, third, [NAN] * 4], rtol=1e-6)
        assert list(entry["frames/status"]) == [REDUCED, REJECTED, REDUCED, NEVER_CAME]
        assert list(entry["frames/reason"].asstr()) == ["", "wrong_size", "", ""]
        np.testing.assert_array_equal(entry["frames/time"], [0, NAN, 0.002, NAN])
        np.testing.assert_array_equal(entry["radial/monitor/data"], [2, NAN, 4, NAN])
        np.testing.assert_array_equal(entry["values/temperature"], [295, NAN, 295, NAN])
        np.testing.assert_array_equal(entry["statistics/data/total"], [60321, NAN, 60371, NAN])
        np.testing.assert_array_equal(entry["provenance/applied_mask"], np.eye(48, 64))
        assert list(entry["summed/data/frame_count"]) == [2]
        assert json.loads(entry["series/user_data"][0]) == {"proposal": 42}
        assert json.loads(text(entry["provenance/settings"]))["reductions"]["cake"]["cake"] == "3x2"
        assert text(entry["sample/name"]) == "ceria"


def test_today_s_files_have_all_that_it_has(program, tmp_path):
    flags = ["--cake", "3x2", "--errors", "poisson", "--statistics", "--sum-frames", "series", "--monitor", "i0"]
    header = {"detector_description": "Eiger", "count_time": 0.001, "pixel_size_x": 5e-4, "pixel_size_y": 5e-4}
    with saving_service(program, tmp_path, *flags, "--save-wait", 60) as service:
        call(service, "POST", "/api/values", {"values": {"i0": 1, "temperature": 295}})
        mask = {"threshold_1": v2_array(np.eye(*SHAPE, dtype="u4"))}
        path = service.reduce(whole_series(1, 2, pixel_mask=mask, **header)).end["file"]
    with h5py.File(FIXTURE) as old, h5py.File(path) as new:
        assert set(contents(old)) - set(contents(new)) == set()
