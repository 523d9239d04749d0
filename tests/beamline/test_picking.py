"""The numbers that a scan or a bridge names."""

import numpy as np
from ringstream import Patterns
from ringstream._picking import Pick


def test_a_bare_name_of_spots_is_their_count():
    arrays = {"frame": np.arange(2), "count": np.array([1, 2]), "intensity": np.ones(3)}
    dims = {"frame": ("frame",), "count": ("frame",), "intensity": ("spot",)}
    hits = Patterns(name="hits", unit="", arrays=arrays, dims=dims, units={})
    assert Pick("hits").numbers(hits).tolist() == [1, 2]
