import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_garbage_collection():
    """pyFAI collects garbage for each integrator that it makes, which would take half the time of these tests."""
    gc.freeze()
    yield
    gc.unfreeze()
