"""Operators that compute on the GPU."""

import numpy as np
import pytest
import ringstream

from tests.python.live import Live, patient
from tests.python.samples import assert_identical
from tests.support.data import assert_same
from tests.support.streams import v2_series

pytestmark = pytest.mark.usefixtures("gpu")


def test_cupy_operators_on_the_stated_stream(sample):
    cupy = pytest.importorskip("cupy")
    wrap_stream = getattr(cupy.cuda.Stream, "from_external", None) or cupy.cuda.ExternalStream
    in_place = []

    def doubled(batch):
        with wrap_stream(batch.stream):
            assert cupy.cuda.get_current_stream().ptr == batch.stream
            frames = cupy.asarray(batch.data)
            in_place.append(frames.data.ptr == batch.data.ptr)
            return cupy.where(frames == 65535, np.float32("nan"), 2 * frames.astype(np.float32))

    def strip(batch):
        return cupy.asarray(batch.data)[:, ::50, 7]

    def negated(batch):
        return -cupy.from_dlpack(batch.data)

    operators = [patient(doubled, integrate=True), patient(strip), patient(negated, input="radial")]
    with Live(sample, "cuda", operators) as live:
        series = live.reduce(v2_series(sample.frames))
    plain = ringstream.Reducer(sample.poni, bins=50, device="cpu").patterns(sample.frames).intensity.get()
    assert in_place and all(in_place) and list(series["doubled"]["applied"]) == [1] * 6
    assert_same(series["radial"]["intensity"], 2 * plain)
    assert_identical(series["strip"]["data"], sample.frames[:, ::50, 7])
    assert_identical(series["negated"]["data"], -series["radial"]["intensity"])


def test_a_torch_operator(sample):
    torch = pytest.importorskip("torch")

    def totals(batch):
        with torch.cuda.stream(torch.cuda.ExternalStream(batch.stream)):
            return torch.from_dlpack(batch.data).to(torch.int64).sum(dim=(1, 2))

    with Live(sample, "cuda", [patient(totals)]) as live:
        series = live.reduce(v2_series(sample.frames))
    assert_identical(series["totals"]["data"], sample.frames.sum(axis=(1, 2), dtype=np.int64))
