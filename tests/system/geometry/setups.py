"""Small detectors in awkward places, and one service that runs many reductions of a frame."""

import json
from dataclasses import dataclass, field

import numpy as np

from tests.support.data import write_poni
from tests.support.service import Service
from tests.support.streams import v1_series

PIXEL = 172e-6


@dataclass(frozen=True)
class Setup:
    """`beam` is the PONI, in pixels."""

    beam: tuple
    rotations: tuple
    shape: tuple = (90, 110)
    distance: float = 0.03
    orientation: int = 3
    sensor: dict = field(default_factory=dict)
    flip: bool = False
    wavelength: float = 0.7e-10

    def write(self, folder):
        # A Pilatus, because pyFAI's plain Detector moves its centres once it has been asked for float32 corners.
        config = {"max_shape": self.shape, "orientation": self.orientation}
        return write_poni(
            folder / "setup.poni",
            self.shape,
            poni_version=3,
            Detector="Pilatus100k",
            Detector_config=json.dumps(config | ({"sensor": self.sensor} if self.sensor else {})),
            Distance=self.distance,
            Poni1=self.beam[0] * PIXEL,
            Poni2=self.beam[1] * PIXEL,
            Wavelength=self.wavelength,
            Parallax=bool(self.sensor),
            **{f"Rot{axis}": angle for axis, angle in enumerate(self.rotations, 1)},
        )

    def lab(self, row, column):
        """x, y and z of points in the frame, from rotation matrices; without parallax."""
        if self.orientation in (1, 2):
            row = self.shape[0] - row
        if self.orientation in (1, 4):
            column = self.shape[1] - column
        (c1, c2, c3), (s1, s2, s3) = np.cos(self.rotations), np.sin(self.rotations)
        turn = (
            np.array([[c3, -s3, 0], [s3, c3, 0], [0, 0, 1]])
            @ np.array([[c2, 0, -s2], [0, 1, 0], [s2, 0, c2]])
            @ np.array([[1, 0, 0], [0, c1, s1], [0, -s1, c1]])
        )
        flat = np.broadcast_arrays((row - self.beam[0]) * PIXEL, (column - self.beam[1]) * PIXEL, self.distance)
        y, x, z = np.tensordot(turn, flat, 1)
        return x, y, z


def toml_keys(keys):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def reduce_frame(program, device, folder, frame, settings, reductions=None, header=None):
    """What the service publishes of one frame."""
    tables = (f"[reductions.{name}]\n{toml_keys(keys)}" for name, keys in (reductions or {}).items())
    config = folder / "settings.toml"
    config.write_text(toml_keys(settings) + "".join(tables))
    with Service(program, "--config", config, device=device) as service:
        series = service.reduce(v1_series([frame], config=header))
        assert series.end["reduced"] == 1, service.log()
        return series


def save(folder, name, array):
    np.save(folder / f"{name}.npy", array)
    return str(folder / f"{name}.npy")
