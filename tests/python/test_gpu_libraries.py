"""Each array library borrows GPU results without a copy, and lends its own frames."""

import gc

import numpy as np
import pytest

from tests.python.samples import assert_identical

pytestmark = pytest.mark.usefixtures("gpu")


class Legacy:
    """Hands out unversioned capsules, whatever the consumer could take."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None, **_):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


# Each gives the address that the library sees, and a function that holds the borrowed array and returns its values.


def in_cupy(array, take):
    cupy = pytest.importorskip("cupy")
    borrowed = getattr(cupy, take)(array)
    return borrowed.data.ptr, lambda: (borrowed + 0).get()


def in_torch(array, take):
    torch = pytest.importorskip("torch")
    borrowed = torch.as_tensor(array, device="cuda") if take == "as_tensor" else torch.from_dlpack(array)
    assert borrowed.is_cuda
    return borrowed.data_ptr(), lambda: borrowed.clone().cpu().numpy()


def in_jax(array):
    jax = pytest.importorskip("jax")
    # Without this JAX narrows float64, which is a copy.
    jax.config.update("jax_enable_x64", True)
    borrowed = jax.dlpack.from_dlpack(array)
    return borrowed.unsafe_buffer_pointer(), lambda: np.asarray(borrowed + 0)


def in_numba(array):
    cuda = pytest.importorskip("numba.cuda")
    borrowed = cuda.as_cuda_array(array)
    return borrowed.__cuda_array_interface__["data"][0], borrowed.copy_to_host


def in_pycuda(array):
    pytest.importorskip("pycuda.autoprimaryctx")
    from pycuda import gpuarray

    borrowed = gpuarray.GPUArray(array.shape, array.dtype, gpudata=array.ptr, base=array)
    return int(borrowed.gpudata), borrowed.get


def in_tensorflow(array):
    tensorflow = pytest.importorskip("tensorflow")
    if not tensorflow.config.list_physical_devices("GPU"):
        pytest.skip("this TensorFlow has no GPU support")
    from ringstream import _core

    borrowed = tensorflow.experimental.dlpack.from_dlpack(array.__dlpack__())
    return _core.Tensor(tensorflow.experimental.dlpack.to_dlpack(borrowed)).address, borrowed.numpy


BORROWERS = {
    "cupy-interface": lambda array: in_cupy(array, "asarray"),
    "cupy-dlpack": lambda array: in_cupy(array, "from_dlpack"),
    "cupy-legacy": lambda array: in_cupy(Legacy(array), "from_dlpack"),
    "torch-interface": lambda array: in_torch(array, "as_tensor"),
    "torch-dlpack": lambda array: in_torch(array, "from_dlpack"),
    "torch-legacy": lambda array: in_torch(Legacy(array), "from_dlpack"),
    "jax": in_jax,
    "numba": in_numba,
    "pycuda": in_pycuda,
    "tensorflow": in_tensorflow,
}


@pytest.fixture(scope="module")
def cpu_reducer(sample):
    return sample.reducer("cpu")


@pytest.mark.parametrize("library", BORROWERS)
@pytest.mark.parametrize("result", ["frames", "sums", "cake"])
def test_equal_pointers_and_right_values(sample, gpu_reducer, cpu_reducer, library, result):
    compute = {
        "frames": lambda reducer: reducer.decompress(sample.chunks),
        "sums": lambda reducer: reducer.integrate(sample.chunks),
        "cake": lambda reducer: reducer.patterns(sample.chunks, "cake").intensity,
    }[result]
    array = compute(gpu_reducer)
    address, values = BORROWERS[library](array)
    assert address == array.ptr != 0
    assert_identical(values(), compute(cpu_reducer).get())


@pytest.mark.parametrize("library", BORROWERS)
def test_memory_outlives_the_array_and_the_reducer(sample, library):
    reducer = sample.reducer("cuda")
    address, values = BORROWERS[library](reducer.decompress(sample.chunks))
    gc.collect()
    others = [reducer.decompress(sample.chunks[::-1]) for _ in range(4)]
    assert address not in [other.ptr for other in others]
    del reducer, others
    gc.collect()
    assert_identical(values(), sample.frames)


@pytest.mark.parametrize("library", [name for name in BORROWERS if name.startswith(("cupy", "torch", "numba"))])
@pytest.mark.parametrize("frames", [1, slice(1, 4), slice(1, None, 2)], ids=["one", "range", "steps"])
def test_slices_are_borrowed_in_place(sample, gpu_reducer, library, frames):
    if library == "numba" and frames == slice(1, None, 2):
        pytest.skip("Numba cannot copy a strided array to the host")
    whole = gpu_reducer.decompress(sample.chunks)
    address, values = BORROWERS[library](whole[frames])
    assert address == whole.ptr + sample.frames[0].nbytes
    assert_identical(values(), sample.frames[frames])


def test_jax_takes_an_aligned_slice_in_place_and_any_other_as_a_copy(sample, gpu_reducer):
    sums = gpu_reducer.integrate(sample.chunks * 3)
    assert sums[8:].ptr % 256 == 0
    address, values = in_jax(sums[8:])
    assert address == sums[8:].ptr
    assert_identical(values(), sums.get()[8:])

    unaligned = gpu_reducer.decompress(sample.chunks)[1:3]
    assert unaligned.ptr % 16 != 0
    assert_identical(in_jax(unaligned.copy())[1](), sample.frames[1:3])


def test_a_numba_kernel_reads_the_sums(sample, gpu_reducer, monkeypatch):
    # numba-cuda 0.30 compiles no kernel without this alias, which NumPy 2.5 has removed.
    monkeypatch.setattr(np, "row_stack", lambda arrays: np.vstack(arrays), raising=False)
    cuda = pytest.importorskip("numba.cuda")
    sums = gpu_reducer.integrate(sample.chunks)
    doubled = cuda.device_array(sums.shape, np.float64)

    @cuda.jit
    def double(source, target):
        target[cuda.blockIdx.x, cuda.threadIdx.x] = 2 * source[cuda.blockIdx.x, cuda.threadIdx.x]

    double[sums.shape[0], sums.shape[1]](sums, doubled)
    assert_identical(doubled.copy_to_host(), 2 * sums.get())


LENDERS = {
    "cupy": lambda values: pytest.importorskip("cupy").asarray(values),
    "torch": lambda values: pytest.importorskip("torch").from_numpy(values).cuda(),
    "jax": lambda values: pytest.importorskip("jax").numpy.asarray(values),
    "numba": lambda values: pytest.importorskip("numba.cuda").to_device(values),
    "pycuda": lambda values: (
        pytest.importorskip("pycuda.autoprimaryctx") and pytest.importorskip("pycuda.gpuarray").to_gpu(values)
    ),
}


@pytest.mark.parametrize("library", LENDERS)
def test_integrates_another_librarys_frames(sample, gpu_reducer, library):
    frames = LENDERS[library](sample.frames.copy())
    assert_identical(gpu_reducer.integrate(frames).get(), gpu_reducer.integrate(sample.chunks).get())


@pytest.mark.parametrize("library", LENDERS)
def test_chunks_on_the_device_give_the_same_bits(sample, gpu_reducer, library):
    data, offsets, lengths = sample.packed()
    buffer = LENDERS[library](data)
    assert_identical(gpu_reducer.decompress_from_device(buffer, offsets, lengths).get(), sample.frames)
    for name in gpu_reducer.names:
        from_device = gpu_reducer.integrate_from_device(buffer, offsets, lengths, name)
        assert_identical(from_device.get(), gpu_reducer.integrate(sample.chunks, name).get())


def test_integrates_a_permuted_torch_tensor(sample, gpu_reducer):
    counts = np.where(sample.frames == 65535, -1, sample.frames.astype(np.int32))
    frames = LENDERS["torch"](np.ascontiguousarray(counts.transpose(2, 0, 1))).permute(1, 2, 0)
    assert not frames.is_contiguous()
    assert_identical(gpu_reducer.integrate(frames).get(), gpu_reducer.integrate(counts).get())
