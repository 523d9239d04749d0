"""What the tests of `lattice` share."""

import numpy as np
import ringstream

ABSENT = 2
AMBIGUOUS = 3
CERIA = {"space_group": "Fm-3m", "cell": 5.41}


def reduced(poni, frames, tables, **options):
    options = {"bins": 500, "threads": 1, "polarization": False} | options
    results = ringstream.Reducer(poni, device="cpu", reductions=tables, **options).all_patterns(frames)
    return {name: {key: np.asarray(array) for key, array in one.arrays.items()} for name, one in results.items()}
