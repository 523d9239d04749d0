"""The arrays' protocols, as far as they can be shown without a GPU."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import ringstream
from ringstream import _borrow, _core, _driver
from ringstream._device import Device
from ringstream._view import View

from tests.python.samples import assert_identical


class LegacyProducer:
    """Offers only DLPack as it was before it had versions."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture(scope="module")
def cpu():
    return Device(_core.make_engine("cpu", 1))


@pytest.fixture
def lent(sample, cpu):
    """The class of GPU results, around host memory."""
    return ringstream.DeviceArray(View.of_numpy(sample.frames.copy()), cpu)


def test_the_cpu_engine_gives_numpy_arrays(sample):
    frames = sample.reducer("cpu").decompress(sample.chunks)
    gc.collect()
    assert isinstance(frames, np.ndarray) and not hasattr(frames, "__cuda_array_interface__")
    assert type(frames.get()) is type(frames + 1) is np.ndarray
    assert type(frames.max()) is np.uint16
    assert np.from_dlpack(frames).ctypes.data == frames.ctypes.data != frames.get().ctypes.data
    assert_identical(frames[2:4].get(), sample.frames[2:4])


def test_takes_frames_that_offer_only_dlpack(sample, reducer):
    assert_identical(reducer.integrate(LegacyProducer(sample.frames)).get(), reducer.integrate(sample.chunks).get())


@pytest.mark.parametrize("frames", [slice(None), 2, -1, slice(1, 4), slice(1, None, 2), slice(4, 2)])
def test_slices_by_frame(sample, lent, frames):
    assert_identical(lent[frames].get(), sample.frames[frames])
    assert_identical(lent[frames].copy().get(), sample.frames[frames])
    for borrowed in (np.from_dlpack(lent[frames]), np.from_dlpack(LegacyProducer(lent[frames]))):
        assert_identical(borrowed, sample.frames[frames])
        assert borrowed.size == 0 or borrowed.ctypes.data == lent[frames].ptr


def test_refuses_other_indices(lent):
    for index, error in [(6, IndexError), (-7, IndexError), (slice(None, None, -1), IndexError), ((0, 1), TypeError)]:
        with pytest.raises(error):
            lent[index]
    with pytest.raises(TypeError, match=r"\.get\(\)"):
        np.asarray(lent)


def test_dlpack_options(lent):
    assert '"dltensor"' in repr(lent.__dlpack__(stream=1))
    assert '"dltensor"' in repr(lent.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(lent.__dlpack__(max_version=(1, 1), stream=-1))
    assert np.from_dlpack(lent, copy=True).ctypes.data != lent.ptr
    with pytest.raises(BufferError):
        lent.__dlpack__(dl_device=(2, 3))


def test_memory_lives_as_long_as_a_borrower(cpu):
    memory = np.arange(12.0).reshape(4, 3)
    alive = weakref.ref(memory)
    array = ringstream.DeviceArray(View.of_numpy(memory), cpu)
    borrowed, unused_capsule = np.from_dlpack(array[1]), array.__dlpack__()
    del memory, array, unused_capsule
    assert alive() is not None and list(borrowed) == [3, 4, 5]
    del borrowed
    assert alive() is None


@pytest.mark.parametrize("producer", [np.asarray, LegacyProducer])
def test_reads_the_layout_in_a_capsule(sample, cpu, producer):
    strided = sample.frames[::-2, 1:, ::3]
    with cpu.worker() as worker:
        assert_identical(_borrow._through_dlpack(producer(strided), worker).to_numpy(), strided)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_reads_negative_strides_as_cupy_writes_them(sample, cpu, dtype):
    array = sample.frames.astype(dtype)[::-1, ::-2]
    strides = [stride % 2**64 // array.itemsize for stride in array.strides]
    lent = _core.lend(array, array.ctypes.data, array.shape, strides, (1, 8 * array.itemsize), (1, 0))
    with cpu.worker() as worker:
        assert _borrow._through_dlpack(lent, worker).strides == array.strides


def test_a_producer_that_takes_no_stream_is_awaited_on_the_default_one(sample):
    """NumPy refuses a stream as TensorFlow does."""
    awaited = []
    view = _borrow._through_dlpack(sample.frames, SimpleNamespace(stream=0x100, wait_for=awaited.append))
    assert (view.address, awaited) == (sample.frames.ctypes.data, [1])


def test_the_interface_alone_is_checked_with_the_driver(monkeypatch):
    # For each address: its memory type, whether it is managed, and its GPU.
    known = {0x100: (2, 0, 0), 0x200: (2, 0, 1), 0x300: (2, 1, 1), 0x400: (1, 0, 1)}

    def get_attribute(result, attribute, address):
        if address.value not in known:
            return 1
        result.contents.value = dict(zip((2, 8, 9), known[address.value], strict=True))[attribute]
        return 0

    def borrow(address):
        interface = {"shape": (4,), "typestr": "<u2", "data": (address, False), "version": 3}
        engine, worker = Device(SimpleNamespace(device="cuda:0")), SimpleNamespace(wait_for=lambda stream: None)
        return _borrow.borrow(SimpleNamespace(__cuda_array_interface__=interface), engine, worker)

    monkeypatch.setattr(_driver, "_library", lambda: SimpleNamespace(cuPointerGetAttribute=get_attribute))
    assert [borrow(address).address for address in (0x100, 0x300, 0x400)] == [0x100, 0x300, 0x400]
    with pytest.raises(ringstream.InputError, match="on cuda:1, but the engine runs on cuda:0"):
        borrow(0x200)
    with pytest.raises(ringstream.InputError, match="CUDA knows none at 0x500"):
        borrow(0x500)


def test_a_masked_array_does_not_lose_its_mask_silently(sample):
    with pytest.raises(ringstream.InputError, match="masked array"):
        sample.reducer("cpu").integrate(np.ma.masked_greater(sample.frames, 30))


@pytest.mark.parametrize("library", ["tensorflow", "jax"])
def test_other_libraries_on_the_cpu(sample, cpu, library):
    module = pytest.importorskip(library)
    reducer = sample.reducer("cpu")
    frames = reducer.decompress(sample.chunks)
    for array in (frames, ringstream.DeviceArray(View.of_numpy(frames), cpu)):
        if library == "jax":
            borrowed = module.dlpack.from_dlpack(array)
            address = borrowed.unsafe_buffer_pointer()
        else:
            borrowed = module.experimental.dlpack.from_dlpack(array.__dlpack__())
            address = _core.Tensor(module.experimental.dlpack.to_dlpack(borrowed)).address
        assert address == frames.ctypes.data
        assert_identical(np.asarray(borrowed), sample.frames)
        assert_identical(reducer.integrate(borrowed).get(), reducer.integrate(sample.chunks).get())


def test_the_cpu_engine_refuses_gpu_memory(sample):
    class OnGpu:
        def __init__(self):
            self.__cuda_array_interface__ = {
                "shape": sample.shape,
                "typestr": "<u2",
                "data": (256, False),
                "version": 3,
            }

    with pytest.raises(ringstream.InputError, match="in GPU memory, but the engine runs on cpu"):
        sample.reducer("cpu").integrate(OnGpu())
