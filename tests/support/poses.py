"""Where a detector's pixels are: by plain rotation of vectors, and by pyFAI from a calibration that we saved."""

import numpy as np
import pyFAI
from scipy.spatial.transform import Rotation

SHAPE = (24, 40)
PIXEL = 1e-3


def turn(axis, degrees):
    return Rotation.from_rotvec(np.radians(degrees) * np.array(axis) / np.linalg.norm(axis)).as_matrix()


def pixel_centres(corner, fast, slow):
    """[row, column, xyz] in NeXus's frame."""
    rows, columns = np.indices(SHAPE)[..., None] + 0.5
    return np.array(corner) + PIXEL * (columns * np.array(fast) + rows * np.array(slow))


def assert_placed(poni_text, expected, folder):
    """Returns pyFAI's reading of the calibration. Its x and y are the opposites of NeXus's."""
    (folder / "saved.poni").write_text(poni_text)
    integrator = pyFAI.load(str(folder / "saved.poni"))
    z, y, x = integrator.calc_pos_zyx()
    # pyFAI keeps pixel positions in float32.
    np.testing.assert_allclose(np.stack([-x, -y, z], -1), expected, rtol=0, atol=1e-4 * PIXEL)
    return integrator
