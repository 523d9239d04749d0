"""The user's own steps in the live pipeline."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringstream import _core
from ringstream._arrays import result_array
from ringstream._borrow import borrow, is_array
from ringstream._chunks import gather
from ringstream._device import Device
from ringstream._errors import InputError
from ringstream._view import View

# Seconds. Frames are NaN without their correction, so that is worth waiting for.
USUAL_TIMEOUT, CORRECTION_TIMEOUT = 1.0, 30.0
# Seconds from an operator's first batch in which it is not late, since it may be compiling kernels.
WARM_UP = 30.0
# The service adds arrays of these names.
RESERVED_NAMES = ("frame", "time", "exposure", "timestamp", "applied", "uncorrected")


class StreamHandle(int):
    """A ``cudaStream_t``, both as a number and by the CUDA stream protocol."""

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, int(self))


@dataclass(frozen=True, eq=False)
class Batch:
    """What an operator is called with: one or more frames of one series.

    Batches come in frame order, except to an operator that is integrated and to those that it reads.

    The arrays are complete and the operator's own, to overwrite or keep.

    Attributes:
        data: The frames (n, rows, columns), a reduction's intensity, or an operator's first array.
        arrays: All arrays of the input, by name. Those by frame are on `device`; axes are NumPy arrays.
        stream: The operator's ``cudaStream_t``; 0 on the CPU. It is a number that also offers ``__cuda_stream__``.
            Results are read after the work queued on it, and after that on their library's current stream.
        device: "cpu", or such as "cuda:0".
        frame: The detector's number for each row.
        time: Each frame's, in seconds since the series' first.
        exposure: Each frame's, in seconds.
        series: The detector's number for the series.
        run: A name for the series that never repeats.
        saturation: The largest valid count, if the detector states it.
    """

    data: Any
    arrays: dict[str, Any]
    stream: StreamHandle
    device: str
    frame: NDArray[np.uint64]
    time: NDArray[np.float64]
    exposure: NDArray[np.float64]
    series: int
    run: str
    saturation: int | None


@dataclass(frozen=True)
class Operator:
    """A function of a `Batch`, whose result is published and saved like a reduction's.

    It returns an array of any library with a row for each frame (named "data"), a dict of such arrays, or None for
    nothing. Rows must keep their shape and type within a series. A result of its input's shape keeps that input's axes.

    It is called from one thread of its own. A slow operator delays only what reads it, until 256 MiB of its input wait,
    and then the frames wait too. The service goes on without a result that fails or passes its timeout.

    Attributes:
        function: What is called.
        name: Its results' name; by default the function's.
        input: "frames", or the name of a reduction or of another operator. Frames come raw and unmasked, and are those
            of the first reduction's channel. With several detectors they are named as in "frames_saxs".
        integrate: Its result is corrected frames, which the reductions take in place of the detector's. Pixels that
            were flagged or saturated stay left out, as are those that it makes NaN. Frames for which it gives nothing
            in time have results of NaN: its own ``applied`` is 0 for them, and every reduction's ``uncorrected`` is 1.
            That includes None, so return ``batch.data`` to pass frames on unchanged. Only one operator can be
            integrated, and only on a single card.
        publish: Whether its result is published and saved; by default yes, unless it is integrated.
        timeout: The seconds for which a batch waits for one call. By default 30 if the integration depends on it,
            and otherwise 1, once the 30 s are over that it has from its first batch to compile kernels.
    """

    function: Callable[[Batch], Any]
    name: str | None = None
    _: KW_ONLY
    input: str = "frames"
    integrate: bool = False
    publish: bool | None = None
    timeout: float | None = None


def _name_of(operator: Operator) -> str:
    if not callable(operator.function):
        raise InputError(f"an operator is a {type(operator.function).__name__}; expected a function of a batch")
    return operator.name or str(getattr(operator.function, "__name__", type(operator.function).__name__))


def specs_of(operators: Sequence[Operator]) -> list[_core.OperatorSpec]:
    inputs = {_name_of(operator): operator.input for operator in operators}
    before_engine = {_name_of(operator) for operator in operators if operator.integrate}
    for _ in operators:
        before_engine |= {inputs[name] for name in before_engine if name in inputs}
    specs: list[_core.OperatorSpec] = []
    for operator in operators:
        name = _name_of(operator)
        timeout, warm_up = CORRECTION_TIMEOUT if name in before_engine else USUAL_TIMEOUT, WARM_UP
        if operator.timeout is not None:
            timeout, warm_up = float(operator.timeout), 0.0
        publish = not operator.integrate if operator.publish is None else bool(operator.publish)
        specs.append(_core.OperatorSpec(name, operator.input, bool(operator.integrate), publish, timeout, warm_up))
    return specs


class OperatorLoop:
    """Runs one operator until the service has stopped."""

    def __init__(self, operator: Operator, port: _core.OperatorPort, device: Device) -> None:
        self._operator = operator
        self._port = port
        self._device = device
        self._worker = device.engine.make_worker()
        self._run = ""
        self._layouts: dict[str, str] = {}
        self._reported: set[type[BaseException]] = set()

    def __call__(self) -> None:
        while self._port.take():
            failure = None
            try:
                self._call()
            # Even sys.exit() must not end the thread that the pipeline counts on.
            except BaseException as error:
                failure = self._describe(error)
            self._port.finish(failure)

    def _describe(self, error: BaseException) -> str:
        if type(error) not in self._reported:
            self._reported.add(type(error))
            traceback.print_exception(error)
        return traceback.format_exception_only(error)[-1].strip().encode(errors="replace").decode()

    def _call(self) -> None:
        inputs = self._port.load(self._worker)
        if not inputs:
            return
        by_frame = [array for array in inputs if array.dims[:1] == ["frame"]]
        main = next((array for array in by_frame if array.name == "intensity"), by_frame[0])
        result = self._operator.function(self._batch(inputs, main))
        if result is None:
            return
        named = result if isinstance(result, Mapping) else {"data": result}
        outputs = [self._output(name, value, main, index == 0) for index, (name, value) in enumerate(named.items())]
        self._check_layouts(outputs)
        used = {dimension for array in outputs for dimension in array.dims} - set(named)
        outputs += [array for array in inputs if array not in by_frame and array.name in used]
        self._port.store(outputs, self._worker)
        self._layouts = {array.name: self._layout(array) for array in outputs} | self._layouts

    def _batch(self, inputs: list[_core.Array], main: _core.Array) -> Batch:
        arrays = {
            array.name: result_array(View.of_array(array), self._device)
            if array.dims[:1] == ["frame"]
            else View.of_array(array).to_numpy().copy()
            for array in inputs
        }
        return Batch(
            data=arrays[main.name],
            arrays=arrays,
            stream=StreamHandle(self._worker.stream),
            device=self._device.name,
            frame=np.array(self._port.frame, np.uint64),
            time=np.array(self._port.time),
            exposure=np.array(self._port.exposure),
            series=self._port.series,
            run=self._port.run,
            saturation=self._port.saturation,
        )

    def _output(self, name: object, value: Any, main: _core.Array, first: bool) -> _core.Array:
        """A copy, so that the pipeline holds no Python object and never needs the GIL."""
        if not isinstance(name, str) or not re.fullmatch(r"\w{1,64}", name, re.ASCII) or name in RESERVED_NAMES:
            raise InputError(f"{name!r} cannot name an array; expected a word other than {', '.join(RESERVED_NAMES)}")
        view = borrow(value if is_array(value) else np.asarray(value), self._device, self._worker)
        if view.dtype == np.bool_:
            view = replace(view, dtype=np.dtype(np.uint8))
        if view.dtype.kind not in "iuf" or view.dtype == np.float16:
            raise InputError(f"{name} holds {view.dtype}; expected integers, float32 or float64")
        if self._operator.integrate and first and len(view.shape) == 3:
            view = gather(view, self._worker)
            assert isinstance(view.owner, _core.Buffer)
            buffer = view.owner
        else:
            buffer = view.to_buffer(self._worker, view.on_device)
        # A result of its input's shape keeps that input's axes.
        numbered = ["frame", *(f"{name}_{axis}" for axis in range(1, len(view.shape)))]
        dims = main.dims if list(view.shape) == main.shape else numbered
        return _core.Array(name, view.dtype.name, view.shape, dims, "", buffer)

    @staticmethod
    def _layout(array: _core.Array) -> str:
        return f"{array.dtype}{array.shape[1:]}"

    def _check_layouts(self, outputs: list[_core.Array]) -> None:
        """A series' rows go into one dataset."""
        if self._run != self._port.run:
            self._run, self._layouts = self._port.run, {}
        for array in outputs:
            if self._layouts.get(array.name, self._layout(array)) != self._layout(array):
                raise InputError(
                    f"a row of {array.name} is {self._layout(array)}, "
                    f"but was {self._layouts[array.name]} earlier in this series"
                )
