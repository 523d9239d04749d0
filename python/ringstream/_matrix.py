"""A reduction by the caller's own matrix: pyFAI's, or any of SciPy's."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ringstream import _core
from ringstream._calibrated import image_of
from ringstream._errors import InputError
from ringstream._patterns import Patterns
from ringstream._view import View

MOST_ENTRIES = 2**32 - 1
MOST_BINS = 2**26

# For each axis, in the matrix's order: its bin centres and their unit.
Axes = dict[str, tuple[NDArray[np.float64], str]]


def _axes_of(engine: Any) -> Axes:
    unit = getattr(engine, "unit", None)
    radial, azimuthal = unit if isinstance(unit, tuple) else (unit, None)

    def axis(centres: Any, its_unit: Any) -> tuple[NDArray[np.float64], str]:
        return np.asarray(centres, np.float64) * getattr(its_unit, "scale", 1), getattr(its_unit, "name", "")

    if getattr(engine, "bin_centers0", None) is not None:
        azimuth = axis(engine.bin_centers1, azimuthal) if azimuthal else (np.degrees(engine.bin_centers1), "chi_deg")
        return {"radial": axis(engine.bin_centers0, radial), "azimuth": azimuth}
    if getattr(engine, "bin_centers", None) is not None:
        return {"radial": axis(engine.bin_centers, radial)}
    return {}


def _matrix_of_engine(engine: Any, axes: Axes, pixels: int) -> Any:
    from scipy import sparse

    made_for = getattr(engine, "input_size", None) or getattr(engine, "size", pixels)
    if made_for != pixels:
        raise InputError(f"the pyFAI engine is for frames of {made_for} pixels, but these have {pixels}")
    data, indices, indptr = (np.asarray(part) for part in (engine.data, engine.indices, engine.indptr))
    if any("csc" in base.__name__.lower() for base in type(engine).__mro__):
        bins = int(np.prod([len(centres) for centres, _ in axes.values()])) if axes else engine.output_size
        return sparse.csc_array((data, indices, indptr), shape=(bins, pixels))
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, pixels))


def _by_pixel(matrix: Any, pixels: int) -> Any:
    if len(matrix.shape) != 2 or pixels not in matrix.shape or 0 in matrix.shape:
        raise InputError(f"the matrix has the shape {matrix.shape}; expected (bins, {pixels}), a column for each pixel")
    matrix = matrix if matrix.shape[1] == pixels else matrix.T
    if matrix.shape[0] > MOST_BINS:
        raise InputError(f"the matrix has {matrix.shape[0]} bins; expected at most {MOST_BINS}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"the matrix holds {matrix.dtype}; expected real weights")
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"the matrix is malformed: {error}") from None
    return matrix.tocsc()


def _float32_entries(matrix: Any) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.float32]]:
    """The engines sum float32 weights exactly, so a float64 weight becomes two entries that keep 48 of its bits."""
    first, bins, exact = matrix.indptr, matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]
    with np.errstate(over="ignore"):
        weights = exact.astype(np.float32)
    if not np.isfinite(weights).all():
        raise InputError("the matrix has a weight that is not finite, or is beyond the range of float32")
    if exact.dtype != np.float32:
        remainders = (exact.astype(np.float64) - weights).astype(np.float32)
        kept = np.column_stack([np.ones(len(weights), bool), remainders != 0])
        first = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])[first]
        bins, weights = np.column_stack([bins, bins])[kept], np.column_stack([weights, remainders])[kept]
    if len(weights) > MOST_ENTRIES:
        raise InputError(f"the matrix needs {len(weights)} entries; expected at most {MOST_ENTRIES}")
    return first.astype(np.uint32), bins.astype(np.uint32), weights


def _pixel_values(name: str, values: Any, shape: tuple[int, int]) -> NDArray[np.float32] | None:
    if values is None:
        return None
    image = np.full(shape, values, np.float32) if np.isscalar(values) else image_of(name, values, np.float32)
    if image.shape != shape:
        raise InputError(f"{name} has the shape {image.shape}, but the frames have {shape}")
    return image


class MatrixReduction:
    def __init__(self, source: Any, shape: tuple[int, int] | None, options: dict[str, Any]) -> None:
        # An integrator's `engines` holds each within a wrapper.
        source = getattr(source, "engine", source)
        if hasattr(source, "integrate1d"):
            raise InputError(
                "an integrator does not tell which of its settings you use; write its geometry with "
                '.save("calib.poni"), and give that file, with your mask and corrections as keywords'
            )
        if not hasattr(source, "tocsc") and not all(hasattr(source, name) for name in ("data", "indices", "indptr")):
            raise InputError(
                f"cannot reduce with a {type(source).__name__}; expected a PONI file, a pyFAI CSR or CSC engine, "
                "or a SciPy sparse matrix"
            )
        mask = options.pop("mask", None)
        if isinstance(mask, str | os.PathLike):
            mask = View.of_array(_core.read_mask(os.fspath(mask))).to_numpy()
        mask = None if mask is None else image_of("mask", mask, np.bool_)
        if shape is None:
            if mask is None:
                raise InputError("a matrix does not tell the size of a frame; give shape=(rows, columns) or a mask")
            shape = (mask.shape[0], mask.shape[1])
        self.shape = shape
        pixels = self.shape[0] * self.shape[1]

        self._axes = {} if hasattr(source, "tocsc") else _axes_of(source)
        matrix = _by_pixel(
            source if hasattr(source, "tocsc") else _matrix_of_engine(source, self._axes, pixels), pixels
        )
        self.names = ("cake" if "azimuth" in self._axes else "radial",)

        normalization, dark = (
            _pixel_values(key, options.pop(key, None), self.shape) for key in ("normalization", "dark")
        )
        self._errors = options.pop("errors", None) or "none"
        if self._errors not in _core.ErrorModel.__members__:
            raise InputError(f"errors is '{self._errors}'; expected one of {', '.join(_core.ErrorModel.__members__)}")
        negatives = options.pop("negative_pixels", None)
        if negatives not in (None, "flags", "data"):
            raise InputError(f"negative_pixels is '{negatives}'; expected flags or data")
        if options:
            expected = "mask, normalization, dark, errors or negative_pixels"
            raise InputError(f"{min(options)} has no effect on a matrix; expected {expected}")

        left_out = np.array(_pixel_values("mask", 0 if mask is None else mask, self.shape), np.bool_)
        if normalization is not None:
            left_out |= ~np.isfinite(normalization) | (normalization == 0)
        if dark is not None:
            left_out |= ~np.isfinite(dark)
        first, bins, weights = _float32_entries(matrix)
        self.plan = _core.Plan.of_matrix(
            matrix.shape[0],
            first,
            bins,
            weights,
            left_out.view(np.uint8),
            normalization,
            dark,
            _core.ErrorModel[self._errors],
            _core.NegativePixels[negatives or "unstated"],
        )

    def plan_of_sums(self, name: str) -> _core.Plan:
        return self.plan

    def finish(
        self, result: _core.BatchResult, count: int, exposure: ArrayLike | None, values: Mapping[str, ArrayLike]
    ) -> dict[str, Patterns]:
        if exposure is not None or values:
            raise InputError("exposure and values have no effect on a ready-made matrix")
        arrays: dict[str, Any] = {"frame": np.arange(count, dtype=np.uint64)}
        arrays |= {name: centres.copy() for name, (centres, _) in self._axes.items()}
        dims: dict[str, tuple[str, ...]] = {name: (name,) for name in arrays}

        sums = result.integrations[0]
        outputs = {"intensity": (sums.intensity, "f4")}
        if self._errors != "none":
            outputs["sigma"] = (sums.sigma, "f4")
        outputs |= {"sum_signal": (sums.signal, "f8"), "sum_normalization": (sums.normalization, "f8")}
        lengths = [len(centres) for centres, _ in self._axes.values()] or [self.plan.bins]
        for name, (buffer, dtype) in outputs.items():
            # pyFAI's cake matrix is q-major, while a finished cake has a row for each azimuth.
            arrays[name] = View.of_buffer(buffer, dtype, (count, *lengths)).to_numpy().swapaxes(1, -1)
            dims[name] = ("frame", *(reversed(self._axes) if self._axes else ["bin"]))

        units = dict.fromkeys(arrays, "") | {name: unit for name, (_, unit) in self._axes.items()}
        return {self.names[0]: Patterns(self.names[0], units.get("radial", ""), arrays, dims, units)}
