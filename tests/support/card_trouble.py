"""The `ringstream` command, in a process that also does to its own CUDA context what each line of its input says."""

import runpy
import sys
import threading

import cupy

runtime = cupy.cuda.runtime
blocks = []


def fill():
    size = 1 << 30
    while size >= 256:
        try:
            blocks.append(runtime.malloc(size))
        except runtime.CUDARuntimeError:
            size //= 2


def free():
    while blocks:
        runtime.free(blocks.pop())


def fault():
    """An illegal access, after which every CUDA call of this process fails."""
    kernel = cupy.RawKernel('extern "C" __global__ void store(int* target) { *target = 1; }', "store")
    kernel((1,), (1,), (cupy.uint64(0),))
    try:
        runtime.deviceSynchronize()
    except runtime.CUDARuntimeError:
        return
    raise AssertionError("the access was not refused")


def obey():
    # Unbuffered, since a buffer that this thread has locked would abort the interpreter at its exit.
    for line in map(bytes.decode, sys.stdin.buffer.raw):
        {"fill": fill, "free": free, "fault": fault}[line.strip()]()
        print(f"card trouble: {line.strip()} is done", flush=True)


threading.Thread(target=obey, daemon=True).start()
runpy.run_module("ringstream", run_name="__main__")
