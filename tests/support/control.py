"""What the tests of the control API share."""

import json

import pyFAI

from tests.support.data import assert_same
from tests.support.saving import FRAMES, call
from tests.support.serving import pyfai_patterns


def patch(service, **changes):
    return call(service, "PATCH", "/api/config", changes)


def hold(service, **changes):
    status, answer = service.request("PATCH", "/api/config?when=next_series", changes)
    assert status == 202, answer
    return json.loads(answer)


def state(service):
    return call(service, "GET", "/api/config/state")


def refusal(service, method, path, body=None):
    """The answer to a change that must be refused and leave all as it was."""
    before = state(service)
    status, answer = service.request(method, path, body)
    assert status == 400, answer
    assert state(service) == before
    return json.loads(answer)


def assert_as_pyfai(message, poni, bins, **options):
    """For a message of the frames of `tests.support.saving`."""
    frames = FRAMES[message["frame"].astype(int) % len(FRAMES)]
    assert_same(message["intensity"], pyfai_patterns(pyFAI.load(str(poni)), frames, bins, **options)[1])
