"""The set-up of a service that has operators."""

from urllib.request import ProxyHandler, build_opener

import numpy as np
import tomllib

from tests.python.live import Live, patient
from tests.support.files import run_reduce, write_frames
from tests.support.streams import v2_series


def test_operators_and_what_reads_them_are_left_out_and_named(program, sample, tmp_path):
    doubled = patient(lambda batch: 2 * batch.data.get(), "doubled", input="radial")
    reductions = {"levels": {"sum_by": "x", "levels": [0, 1], "input": "doubled"}, "coarse": {"bins": 7}}
    with Live(sample, operators=[doubled], reductions=reductions, value="x=1") as live:
        series = live.reduce(v2_series(sample.frames))
        text = build_opener(ProxyHandler({})).open(f"http://{live.server.http}/api/setup").read().decode()
    assert "The Python operator doubled is not saved" in text
    assert "# [reductions.levels]" in text
    assert list(tomllib.loads(text)["reductions"]) == ["coarse"]
    (tmp_path / "setup.toml").write_text(text)
    frames = write_frames(tmp_path / "in.h5", sample.frames)
    saved = run_reduce(program, tmp_path / "out.h5", frames, "--config", tmp_path / "setup.toml")
    np.testing.assert_array_equal(saved["coarse:I"], series["coarse"]["intensity"])
