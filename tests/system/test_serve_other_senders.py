"""Two simulated Eigers that other people wrote, ALBA's and Diamond's, armed and triggered through their APIs."""

import contextlib
import dataclasses
import http.client
import json
import subprocess
from pathlib import Path

import cbor2
import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, poisson_frames, write_poni
from tests.support.ports import unused_ports
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually, pyfai_patterns
from tests.support.simulator import running, v1_pixels, v2_pixels

SENDERS = Path(__file__).parents[2] / ".venv/senders"
# tickit connects its PUSH socket to itself as well as binding it, and so deals every second message to nobody.
TICKIT = """
import aiozmq, tickit.cli
create = aiozmq.create_zmq_stream
aiozmq.create_zmq_stream = lambda kind, bind, connect: create(kind, bind=bind)
tickit.cli.main()
"""


def package_folder(name):
    folder = next(SENDERS.glob(f"lib/*/site-packages/{name}"), None)
    if folder is None:
        pytest.skip(f"{name} is not installed in .venv/senders; scripts/install-dependencies tries that")
    return folder


class Eiger:
    def __init__(self, port, version):
        self.port, self.version = port, version

    def accepts(self, module, path, value=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            body = json.dumps({} if value is None else {"value": value})
            connection.request(
                "PUT", f"/{module}/api/{self.version}/{path}", body, {"Content-Type": "application/json"}
            )
            return connection.getresponse().status == 200

    def put(self, module, path, value=None):
        assert self.accepts(module, path, value), path

    def configure(self, module="detector", **values):
        for key, value in values.items():
            self.put(module, f"config/{key}", value)

    def answers(self):
        with contextlib.suppress(ConnectionError):
            self.configure(nimages=1)
            return True
        return False

    def acquire(self, service):
        eventually(lambda: service.request("GET", "/readyz?require=source")[0] == 200)
        self.put("detector", "command/arm")
        # tickit would otherwise join the header and the first image into one message.
        start = service.wait_for("series/start/")
        self.put("detector", "command/trigger")
        return dataclasses.replace(service.collect(), start=start)


@contextlib.contextmanager
def sender(port, version, *arguments):
    with running(SENDERS / "bin/python", *arguments, stdout=None, stderr=subprocess.STDOUT) as process:
        eiger = Eiger(port, version)
        eventually(lambda: process.poll() is not None or eiger.answers())
        assert process.poll() is None
        yield eiger


def test_eiger_simulator(program, tmp_path):
    package_folder("eigersim")
    shape = (150, 203)
    frames = poisson_frames(3, shape)
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file["entry/data/data_000001"] = frames
    poni = write_poni(tmp_path / "calib.poni", shape)
    wanted = pyfai_patterns(pyFAI.load(str(poni)), frames, 40)[1]

    api, stream = unused_ports(2)
    source = f"tcp://127.0.0.1:{stream}"
    flags = ["--host", "127.0.0.1", "--port", api, "--zmq", source, "--dataset", tmp_path / "master.h5"]
    with (
        sender(api, "1.6.0", "-m", "eigersim.server", *flags) as eiger,
        Service(program, "--source", source, "--poni", poni, "--bins", 40) as service,
    ):
        eiger.configure(x_pixels_in_detector=shape[1], y_pixels_in_detector=shape[0], nimages=7, count_time=0.01)
        # Its full header has placeholders for tables, and its bslz4 lacks the 12 bytes that a detector puts first.
        for compression, detail in [("bslz4", "basic"), ("lz4", "all"), ("bslz4", "none")]:
            eiger.configure(compression=compression)
            eiger.configure("stream", header_detail=detail)
            connections = service.log().count("is connected to")
            # It closes its socket and binds the port again at once, which fails while libzmq is still closing.
            eventually(lambda: eiger.accepts("detector", "command/initialize"))
            eventually(lambda connections=connections: service.log().count("is connected to") > connections)
            series = eiger.acquire(service)
            assert (series.end["reason"], counts(series.end)) == ("end", {"reduced": 7}), service.log()
            assert series.end["complete"] == (detail != "none")
            assert_same(series["radial"]["intensity"], wanted[np.arange(7) % 3])


@pytest.mark.parametrize("stream_format", ["legacy", "cbor"])
def test_tickit_devices(program, tmp_path, stream_format):
    data = package_folder("tickit_devices") / "eiger/data"
    if stream_format == "cbor":
        frame = v2_pixels(cbor2.loads((data / "stream2/image.cbor").read_bytes())["data"]["threshold_1"])
    else:
        blob = (data / "frame_sample").read_bytes()
        frame = v1_pixels({"shape": [4148, 4362], "type": "uint16", "encoding": "bs16-lz4<", "size": len(blob)}, blob)

    api, legacy, cbor = unused_ports(3)
    trigger = {"type": "tickit.devices.source.Source", "name": "source", "inputs": {}, "value": False}
    device = {"type": "tickit_devices.eiger.Eiger", "name": "eiger", "host": "127.0.0.1", "port": api}
    device |= {"inputs": {"trigger": {"component": "source", "port": "value"}}}
    device |= {"stream_host": "127.0.0.1", "stream_legacy_port": legacy, "stream_cbor_port": cbor}
    (tmp_path / "eiger.yaml").write_text(json.dumps([trigger, device]))
    source = f"tcp://127.0.0.1:{cbor if stream_format == 'cbor' else legacy}"
    with (
        sender(api, "1.8.0", "-c", TICKIT, "--log-level", "WARNING", "all", tmp_path / "eiger.yaml") as eiger,
        Service(program, "--source", source, "--no-radial", "--statistics") as service,
    ):
        eiger.put("detector", "command/initialize")
        eiger.configure(trigger_mode="ints", nimages=3)
        eiger.configure("stream", format=stream_format)
        for number in (1, 2):
            series = eiger.acquire(service)
            # Its V1 header says that the mask is not applied, and brings none.
            doubts = {"mask"} if stream_format == "legacy" else set()
            assert (series.end["series"], set(series.end["doubts"])) == (number, doubts), service.log()
            assert series.end["complete"] == (not doubts)
            total = frame[frame <= series.start["header"]["saturation"]].sum()
            assert total > 0 and series["statistics"]["total"].tolist() == [total] * 3
