"""One reduction's results for one or more frames."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Patterns:
    """Named arrays, each also an attribute: ``patterns.intensity`` is ``patterns["intensity"]``.

    A pattern has ``frame`` [n], ``radial`` [R] and ``intensity`` [n, R], and ``sigma`` if errors were asked for.
    A cake adds ``azimuth`` [A], and its rows are [A, R].

    Attributes:
        name: The reduction's.
        unit: Of the radial axis; empty if there is none.
        arrays: All arrays, by name.
        dims: The names of each array's dimensions. The first is "frame" unless the array is an axis, or is of
            spots: see `spots_in`.
        units: Each array's unit, or an empty text.
        labels: The names along a dimension without a numeric axis, such as "region".
        series: The detector's number for the series, which can repeat. Only from a service, as are those below.
        run: A name for the series that never repeats.
        config: The revision of the settings.
        lost: The messages of this reduction that the subscriber missed just before this one.
        doubts: Why the results may be wrong: a sentence for each kind of cause, such as "wavelength". Empty if all is
            well.
    """

    name: str
    unit: str
    arrays: dict[str, Any]
    dims: dict[str, tuple[str, ...]]
    units: dict[str, str]
    labels: dict[str, list[str]] = field(default_factory=dict)
    series: int | None = None
    run: str | None = None
    config: int | None = None
    lost: int = 0
    doubts: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __getattr__(self, name: str) -> Any:
        # Unpickling asks for attributes before there is any.
        arrays = self.__dict__.get("arrays", {})
        if name not in arrays:
            raise AttributeError(f"these patterns have no array '{name}', only {', '.join(arrays)}")
        return arrays[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.arrays]

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}{list(array.shape)}" for name, array in self.arrays.items())
        doubted = f"; in doubt: {', '.join(self.doubts)}" if self.doubts else ""
        return f"<Patterns '{self.name}': {shapes}{doubted}>"

    def by_frame(self, name: str) -> bool:
        """Whether that array has a row for each frame."""
        return self.dims[name][:1] == ("frame",)

    def spots_in(self, index: int) -> dict[str, Any]:
        """The arrays by spot, cut to the frame at this place among `frame`: its stretch of ``offsets``."""
        index = range(len(self["offsets"]) - 1)[index]
        own = slice(*self["offsets"][index : index + 2])
        return {name: array[own] for name, array in self.arrays.items() if self.dims[name] == ("spot",)}
