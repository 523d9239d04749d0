"""`Server.wait` in a process whose engine fails or hangs."""

import sys

import pytest
import zmq

from tests.support.process import preloading
from tests.support.service import PATIENCE
from tests.support.simulator import running
from tests.support.streams import v2_array, v2_image

SCRIPT = """
import os, sys, ringstream
wiring = {"publish": "tcp://127.0.0.1:*", "http": "127.0.0.1:0", "device": "cpu"}
policy = {"on_engine_failure": "exit"} if sys.argv[3] == "fail-once" else {"hang_timeout": 0.5}
try:
    ringstream.serve(sys.argv[1], poni=sys.argv[2], **wiring, **policy).wait()
except ringstream.DeviceError as error:
    print(error, flush=True)
    os._exit(3)
"""


@pytest.mark.parametrize(("fault", "cause"), [("fail-once", "bad_alloc"), ("hang", "has not returned")])
def test_wait_raises_where_the_program_would_exit(sample, package_environment, tmp_path, fault, cause):
    environment = preloading("mock_decoder.cpp", tmp_path)
    environment |= {"PYTHONPATH": package_environment["PYTHONPATH"], "DECODER_FAULTS": str(tmp_path)}
    (tmp_path / fault).touch()
    with zmq.Context() as context, context.socket(zmq.PUSH) as detector:
        detector.sndtimeo, detector.linger = PATIENCE * 1000, 0
        source = f"tcp://127.0.0.1:{detector.bind_to_random_port('tcp://127.0.0.1')}"
        with running(sys.executable, "-c", SCRIPT, source, sample.poni, fault, env=environment) as process:
            detector.send_multipart(v2_image({"threshold_1": v2_array(sample.frames[0], "bszstd")}, 0))
            output, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 3 and cause in output, log
