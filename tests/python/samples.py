"""Frames, their chunks and a calibration, shared by the package's tests."""

import numpy as np

from tests.support.data import poisson_frames, write_poni
from tests.support.streams import filtered_chunk


class Sample:
    """A frame's size is no multiple of 8 pixels, so its chunk has a raw tail and its slices are not aligned."""

    shape = (203, 251)

    def __init__(self, folder):
        self.poni = write_poni(folder / "sample.poni", self.shape)
        self.frames = poisson_frames(6, self.shape)
        self.chunks = [filtered_chunk(frame) for frame in self.frames]
        self.mask = np.random.default_rng(1).random(self.shape) < 0.02

    def reducer(self, device):
        import ringstream

        options = {"bins": 100, "cake": (40, 12), "errors": "poisson", "polarization": 0.9, "mask": self.mask}
        return ringstream.Reducer(self.poni, dtype="uint16", device=device, **options)

    def packed(self):
        """The chunks in one buffer, out of order and at odd offsets: bytes, offsets, lengths."""
        data, offsets = b"", {}
        for index in reversed(range(len(self.chunks))):
            data += b"\xff" * (index + 1)
            offsets[index] = len(data)
            data += self.chunks[index]
        return (
            np.frombuffer(data, np.uint8).copy(),
            [offsets[index] for index in range(len(self.chunks))],
            [len(chunk) for chunk in self.chunks],
        )


def assert_identical(actual, desired):
    """The same type, shape and bits."""
    assert (actual.dtype, actual.shape) == (desired.dtype, desired.shape)
    np.testing.assert_array_equal(actual, desired)
    assert actual.tobytes() == desired.tobytes() or np.isnan(desired).any()
