"""A small experiment for the tests of saved files and beamline values."""

import json

import numpy as np

from tests.support.data import poisson_frames, write_poni
from tests.support.service import Service
from tests.support.streams import v2_array, v2_image, v2_message

SHAPE = (48, 64)
FRAMES = poisson_frames(8, SHAPE)
CHUNKS = [v2_array(frame) for frame in FRAMES]


def saving_service(program, folder, *flags, **options):
    """Saves in folder/saved."""
    poni = write_poni(folder / "calibration.poni", SHAPE, pixel=5e-4)
    return Service(program, "--poni", poni, "--save", folder / "saved", *flags, **options)


def start(series, announced=None, **fields):
    count = {} if announced is None else {"number_of_images": announced}
    return v2_message("start", series, channels=["threshold_1"], **count, **fields)


def image(series, number, **fields):
    """Frame `number` repeats `FRAMES`."""
    return v2_image({"threshold_1": CHUNKS[number % len(CHUNKS)]}, number, series, **fields)


def end(series, **fields):
    return v2_message("end", series, **fields)


def whole_series(series, count, **fields):
    return [start(series, count, **fields), *(image(series, number) for number in range(count)), end(series)]


def call(service, method, path, body=None):
    status, answer = service.request(method, path, body)
    assert status == 200, answer
    return json.loads(answer)


def patterns_until(service, frame, name="radial"):
    """Reads the published intensities up to that frame's."""
    rows = []
    while True:
        message = service.wait_for(f"pattern/{name}/")
        rows.append(message["intensity"])
        if message["frame"][-1] >= frame:
            return np.concatenate(rows)
