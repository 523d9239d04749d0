"""Streams, strides and memory reuse, with CuPy as the other side."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import ringstream
from ringstream._driver import gpu_holding, visible_cards

from tests.python.samples import assert_identical

SPIN = """
extern "C" __global__ void spin(long long cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {}
}
"""


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy")


@pytest.fixture
def delay(cupy):
    """Keeps the current stream busy for some tenths of a second."""
    kernel = cupy.RawKernel(SPIN, "spin")
    kernel((1,), (1,), (np.int64(1),))
    return lambda: kernel((1,), (1,), (np.int64(500_000_000),))


class OnlyInterface:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_results_describe_themselves(sample, gpu_reducer):
    frames = gpu_reducer.decompress(sample.chunks)
    assert isinstance(frames, ringstream.DeviceArray) and frames.ptr % 256 == 0
    assert frames.__dlpack_device__() == (2, 0)
    interface = frames.__cuda_array_interface__
    assert (interface["version"], interface["stream"], interface["strides"]) == (3, None, None)
    assert (interface["shape"], interface["typestr"]) == (sample.frames.shape, "<u2")
    assert_identical(frames[1::2].get(), sample.frames[1::2])
    assert_identical(frames[1::2].copy().get(), sample.frames[1::2])
    assert_identical(np.from_dlpack(frames, device="cpu"), sample.frames)


@pytest.mark.parametrize("protocol", [OnlyInterface, OnlyDlpack])
def test_waits_for_the_producers_stream(sample, gpu_reducer, cupy, delay, protocol):
    data, offsets, lengths = sample.packed()
    wanted = gpu_reducer.integrate(sample.chunks).get()
    for values, integrate in [
        (sample.frames, gpu_reducer.integrate),
        (data, lambda buffer: gpu_reducer.integrate_from_device(buffer, offsets, lengths)),
    ]:
        source, target = cupy.asarray(values), cupy.zeros(values.shape, values.dtype)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True):
            delay()
            target[...] = source
            assert_identical(integrate(protocol(target)).get(), wanted)


@pytest.mark.parametrize("protocol", [OnlyInterface, OnlyDlpack])
@pytest.mark.parametrize("stream", ["own", "legacy", "per_thread"])
def test_the_producers_stream_alone_orders_the_reading(sample, gpu_reducer, cupy, delay, protocol, stream):
    """Taking device memory waits for the whole card, but `patterns` reads chunks before it takes any."""
    data, offsets, lengths = sample.packed()
    source, target = cupy.asarray(data), cupy.zeros(data.shape, data.dtype)
    wanted = gpu_reducer.patterns(ringstream.DeviceChunks(source, offsets, lengths)).intensity.get()
    streams = cupy.cuda.Stream
    with {"own": streams(non_blocking=True), "legacy": streams.null, "per_thread": streams.ptds}[stream]:
        cupy.cuda.Device().synchronize()
        delay()
        target[...] = source
        patterns = gpu_reducer.patterns(ringstream.DeviceChunks(protocol(target), offsets, lengths))
    assert_identical(patterns.intensity.get(), wanted)


def test_the_driver_tells_where_memory_lies(sample, gpu_reducer, cupy):
    on_card, managed, pinned = cupy.zeros(8), cupy.cuda.malloc_managed(64), cupy.cuda.alloc_pinned_memory(64)
    with ThreadPoolExecutor(1) as without_context:
        addresses = [on_card.data.ptr + 8, managed.ptr, pinned.ptr]
        assert list(without_context.map(gpu_holding, addresses)) == [0, None, None]
    on_host = SimpleNamespace(__cuda_array_interface__=sample.frames.__array_interface__)
    with pytest.raises(ringstream.InputError, match="CUDA knows none at"):
        gpu_reducer.integrate(on_host)


def test_empty_arrays_pass_both_ways(sample, gpu_reducer, cupy):
    for take in (cupy.asarray, cupy.from_dlpack):
        assert take(gpu_reducer.decompress([])).shape == (0, *sample.shape)
        assert take(gpu_reducer.sparsify(sample.chunks, 1e6).values).shape == (0,)
    for protocol in (OnlyInterface, OnlyDlpack):
        assert gpu_reducer.integrate(protocol(cupy.zeros((0, *sample.shape), np.uint16))).shape == (0, 100)


def test_waits_for_a_torch_stream(sample, gpu_reducer):
    torch = pytest.importorskip("torch")
    counts = sample.frames.astype(np.int32)
    source = torch.from_numpy(counts).cuda()
    target = torch.zeros_like(source)
    wanted = gpu_reducer.integrate(counts).get()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        target.copy_(source)
        assert_identical(gpu_reducer.integrate(target).get(), wanted)


def test_a_result_is_ready_on_any_stream(sample, gpu_reducer, cupy):
    for _ in range(20):
        with cupy.cuda.Stream(non_blocking=True):
            frames = cupy.from_dlpack(gpu_reducer.decompress(sample.chunks * 8))
            assert_identical(frames[-6:].copy().get(), sample.frames)


def test_memory_is_reused_only_after_a_borrowers_queued_work(sample, cupy, delay):
    reducer = sample.reducer("cuda")
    kept = cupy.zeros(sample.frames.shape, np.uint16)
    frames = cupy.from_dlpack(reducer.decompress(sample.chunks))
    address = frames.data.ptr
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        delay()
        kept[...] = frames
    del frames
    gc.collect()
    assert reducer.decompress(sample.chunks[::-1]).ptr == address
    stream.synchronize()
    assert_identical(kept.get(), sample.frames)


@pytest.mark.parametrize("protocol", [OnlyInterface, OnlyDlpack])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "uint32", "int64", "float32", "float64"])
def test_device_frames_of_any_strides(sample, gpu_reducer, cupy, protocol, dtype):
    rows, columns = sample.shape
    values = np.random.default_rng(3).poisson(9, (2 * columns, 5, 2 * rows)).astype(dtype)
    for arrange in (
        lambda array: array.transpose(1, 2, 0)[:, :rows, :columns],
        lambda array: array.transpose(1, 2, 0)[::2, 1::2, ::2],
        lambda array: array.transpose(1, 2, 0)[::-1, ::-2, ::-2],
        lambda array: array[:columns, 3, :rows].T,
    ):
        on_device = protocol(arrange(cupy.asarray(values)))
        assert_identical(gpu_reducer.integrate(on_device).get(), gpu_reducer.integrate(arrange(values)).get())


def test_offsets_and_lengths_may_be_on_the_device(sample, gpu_reducer, cupy):
    chunks = ringstream.DeviceChunks(*map(cupy.asarray, sample.packed()))
    assert_identical(gpu_reducer.patterns(chunks).sigma.get(), gpu_reducer.patterns(sample.chunks).sigma.get())
    assert_identical(
        gpu_reducer.sparsify(chunks, 30).values.get(), gpu_reducer.sparsify(sample.chunks, 30).values.get()
    )


@pytest.mark.parametrize(("place", "reason"), [(7, "wrong_size"), (12, "truncated")])
def test_a_bad_chunk_on_the_device_is_named(sample, gpu_reducer, cupy, place, reason):
    data, offsets, lengths = sample.packed()
    data[offsets[4] + place] ^= 0x40
    for call in (gpu_reducer.decompress_from_device, gpu_reducer.integrate_from_device):
        with pytest.raises(ringstream.ChunkError) as raised:
            call(cupy.asarray(data), offsets, lengths)
        assert (raised.value.index, raised.value.reason) == (4, reason)


def test_the_cpu_engine_refuses_a_cupy_array(sample, cupy):
    with pytest.raises(ringstream.InputError, match="on cuda:0, but the engine runs on cpu"):
        sample.reducer("cpu").integrate(cupy.asarray(sample.frames))


WITHOUT_A_CONTEXT = """
import ctypes, gc, sys
import numpy as np, ringstream

def assert_none(after):
    context = ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
    assert context.value is None, f"a context is current after {after}"

reducer = ringstream.Reducer(sys.argv[1], device=sys.argv[2])
assert_none("making a reducer")
patterns = reducer.patterns(np.ones((2, *reducer.shape), "u2"))
assert np.nanmin(patterns.intensity.get()) >= 1
assert_none("reducing")
del reducer, patterns
gc.collect()
assert_none("freeing")
"""


def test_naming_a_device_does_not_make_it_the_callers(sample, gpu, package_environment):
    """Every CUDA library takes the thread's current context for its choice of device."""
    device = f"cuda:{len(visible_cards()) - 1}"
    subprocess.run([sys.executable, "-c", WITHOUT_A_CONTEXT, sample.poni, device], env=package_environment, check=True)
