"""Chunks that other people's encoders made must come out of the service as the pixels that went in."""

import hdf5plugin
import lz4.block
import numpy as np
import pytest

from tests.support import streams
from tests.support.service import Service

SHAPE = (93, 111)  # A short last block, and three pixels of raw tail.
DTYPES = ["uint8", "uint16", "uint32", "int32"]


@pytest.fixture(scope="module")
def service(program, device, tmp_path_factory):
    """Each pixel is a region of its own, so the regions' sums are the decoded frame."""
    folder = tmp_path_factory.mktemp("codecs")
    np.save(folder / "labels.npy", np.arange(1, np.prod(SHAPE) + 1, dtype="int32").reshape(SHAPE))
    (folder / "config.toml").write_text('radial = false\n[reductions.pixels]\nlabels = "labels.npy"\n')
    with Service(program, "--config", folder / "config.toml", device=device) as running:
        yield running


def sample_frames(dtype):
    """Noise, nearly nothing, a period that overlaps its own matches, and data that does not compress."""
    random = np.random.default_rng(7)
    periodic = np.arange(np.prod(SHAPE)).reshape(SHAPE) % 3
    incompressible = random.integers(0, np.iinfo(dtype).max - 1, SHAPE)
    return np.array([random.poisson(30, SHAPE), random.poisson(0.01, SHAPE), periodic, incompressible]).astype(dtype)


def assert_decoded(series, frames):
    assert series.end["reduced"] == len(frames)
    np.testing.assert_array_equal(series["pixels"]["sum"].reshape(frames.shape), frames)


def reduce_v1(service, frames, blobs, encoding=None):
    images = [
        streams.v1_image(frame, number, blob=blob, encoding=encoding)
        for number, (frame, blob) in enumerate(zip(frames, blobs, strict=True))
    ]
    return service.reduce([streams.v1_start(), *images, streams.v1_end()])


def reduce_v2(service, frames, blobs, codec):
    images = [
        streams.v2_image({"threshold_1": streams.v2_array(frame, codec, blob)}, number)
        for number, (frame, blob) in enumerate(zip(frames, blobs, strict=True))
    ]
    return service.reduce([streams.v2_message("start", channels=["threshold_1"]), *images, streams.v2_message("end")])


@pytest.mark.parametrize("block_elements", [0, 8, 1000, 65536])
@pytest.mark.parametrize("dtype", DTYPES)
def test_bitshuffle_lz4_of_hdf5plugin(service, dtype, block_elements):
    frames = sample_frames(dtype)
    blobs = [streams.filtered_chunk(frame, hdf5plugin.Bitshuffle(block_elements)) for frame in frames]
    assert_decoded(reduce_v1(service, frames, blobs), frames)


@pytest.mark.parametrize("dtype", DTYPES)
def test_bitshuffle_zstd_of_hdf5plugin(service, dtype):
    frames = sample_frames(dtype)
    blobs = [streams.filtered_chunk(frame, hdf5plugin.Bitshuffle(cname="zstd")) for frame in frames]
    assert_decoded(reduce_v2(service, frames, blobs, "bszstd"), frames)


@pytest.mark.parametrize("block_bytes", [0, 1001, 8192])
@pytest.mark.parametrize("dtype", DTYPES)
def test_lz4_filter_of_hdf5plugin(service, dtype, block_bytes):
    frames = sample_frames(dtype)
    blobs = [streams.filtered_chunk(frame, hdf5plugin.LZ4(block_bytes)) for frame in frames]
    assert_decoded(reduce_v2(service, frames, blobs, "lz4"), frames)


@pytest.mark.parametrize("mode", ["default", "high_compression"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_bare_blocks_of_python_lz4(service, dtype, mode):
    frames = sample_frames(dtype)
    blobs = [lz4.block.compress(frame.tobytes(), mode=mode, store_size=False) for frame in frames]
    assert_decoded(reduce_v1(service, frames, blobs, "lz4<"), frames)


def test_a_damaged_chunk_is_rejected_alone_and_by_its_cause(service):
    frames = sample_frames("uint16")[[0] * 6]
    good = streams.filtered_chunk(frames[0])
    damaged = {
        "truncated": good[:-1],
        "wrong_size": good + b"\0",
        "bad_block_size": good[:11] + b"\1" + good[12:],
        "corrupt": good[:16] + b"\xff" * 200 + good[216:],
    }
    series = reduce_v1(service, frames, [good, *damaged.values(), good])
    assert series["pixels"]["frame"].tolist() == [0, 5]
    assert_decoded(series, frames[:2])
    for reason in damaged:
        assert service.metric("ringstream_frames_rejected_total", reason=reason) == 1
