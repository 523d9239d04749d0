"""The manual's recipes. The requests and sockets are those in each program's source; no program is run."""

import contextlib
import json

import pyFAI
import pytest
import zmq

from tests.support.commanded_unit import API, STREAM, PlainClient, commanded_unit
from tests.support.data import assert_same
from tests.support.relay import Relay, patient_socket, reader, take
from tests.support.service import Service
from tests.support.serving import counts, eventually, pyfai_patterns
from tests.support.simulator import read_image, simulate

FRAMES, SERIES = 6, 4
JSON = "application/json; charset=utf-8"


def simulated(program, folder, *flags):
    """Returns the calibration, and the simulated detector's series as lists of messages."""
    poni, each = folder / "simulated.poni", FRAMES + 2
    flags += ("--model", "Pilatus100k", "--frames", FRAMES, "--series", SERIES, "--rate", "max", "--write-poni", poni)
    messages = simulate(program, SERIES * each, *flags)[0]
    return poni, [messages[first : first + each] for first in range(0, len(messages), each)]


@contextlib.contextmanager
def beamline(program, poni, series):
    with commanded_unit() as unit, Relay(program, "--api", "127.0.0.1:0", "--detector", unit.address) as relay:
        unit.send, unit.series = relay.send, [list(messages) for messages in series]
        flags = ["--poni", poni, "--bins", "50", "--detector", unit.address]
        with Service(program, *flags, source=relay.copy) as service:
            yield unit, relay, service


def assert_all_reduced(service, poni, messages):
    series = service.collect()
    assert (counts(series.end), series.end["reason"]) == ({"reduced": FRAMES}, "end")
    frames = [read_image(parts).pixels for parts in messages[1:-1]]
    assert_same(series["radial"]["intensity"], pyfai_patterns(pyFAI.load(str(poni)), frames, 50)[1], rtol=1e-5)


class AdEiger(PlainClient):
    """One of the sockets of its restApi.cpp. It takes no reply that comes in pieces, but for a file's."""

    def get(self, path):
        reply = self.ask(f"GET {path}", "Host: localhost", "Content-Length: 0", f"Accept: {JSON}")
        assert (reply.status, int(reply.headers["content-length"])) == (200, len(reply.body))
        return json.loads(reply.body)["value"]

    def begin_put(self, path, value=None):
        body = b"" if value is None else f'{{"value": {json.dumps(value)}}}'.encode()
        headers = ["Host: localhost", "Accept-Encoding: identity", f"Content-Type: {JSON}"]
        self.send(f"PUT {path}", *headers, f"Content-Length: {len(body)}", body=body)

    def put(self, path, value=None):
        self.begin_put(path, value)
        reply = self.receive()
        assert (reply.status, int(reply.headers["content-length"])) == (200, len(reply.body))
        return json.loads(reply.body)

    def blob(self, path, kind):
        return self.ask(f"GET {path}", "Host: localhost", "Content-Length: 0", f"Accept: {kind}", whole=True)


@pytest.mark.parametrize("stream", ["v1", "v2"])
def test_adeiger(program, tmp_path, stream):
    poni, series = simulated(program, tmp_path, "--stream", stream)
    with (
        beamline(program, poni, series) as (unit, relay, service),
        AdEiger(relay.api) as control,
        AdEiger(relay.api) as other,
    ):
        assert control.get("/detector/api/version") == "1.8.0"
        assert control.put(API + "config/count_time", 0.5) == ["count_time"]
        assert control.get(API + "config/count_time") == 0.5
        writer = reader(relay.context, relay.writer)
        for mode in ("disabled", "enabled"):
            control.put(STREAM + "config/mode", mode)

        for messages, aborts in zip(series, [False, True], strict=False):
            assert control.put(API + "command/arm") == {"sequence id": 1}
            control.begin_put(API + "command/trigger")
            assert take(writer, FRAMES + 1) == messages[:-1]
            assert other.get(API + "status/state") == "acquire"
            other.put(API + "command/abort") if aborts else unit.exposure_over.set()
            assert control.receive().status == 200
            control.put(API + "command/disarm")
            assert take(writer, 1) == messages[-1:]
            assert control.get(STREAM + "status/dropped") == 0
            assert_all_reduced(service, poni, messages)

        master, content = "/data/series_1_master.h5", bytes(range(256)) * 4000
        before = len(unit.asked)
        assert [control.ask(f"HEAD {master}", "Host: localhost").status for _ in range(20)] == [404] * 20
        assert len({asked.port for asked in unit.asked[before:] if asked.method == "HEAD"}) == 1
        unit.files = {master: content, "/monitor/api/1.8.0/images/monitor": content[::-1]}
        assert control.ask(f"HEAD {master}", "Host: localhost").headers["content-length"] == str(len(content))
        assert control.blob(master, "application/hdf5").body == content
        assert control.ask(f"DELETE {master}", "Host: localhost").status == 204
        assert control.blob("/monitor/api/1.8.0/images/monitor?timeout=500", "application/tiff").body == content[::-1]
        [monitor] = [asked for asked in unit.asked if "/monitor/" in asked.target]
        assert (monitor.target[-12:], monitor.headers["Accept"]) == ("?timeout=500", "application/tiff")
        assert relay.value("api_failed_requests_total") == relay.value("api_refused_requests_total") == 0


def test_lima(program, tmp_path):
    poni, series = simulated(program, tmp_path, "--header-detail", "none")
    with beamline(program, poni, series) as (unit, relay, service), contextlib.ExitStack() as stack:
        # libcurl makes its requests side by side, and sends a command with no length at all.
        clients = [stack.enter_context(PlainClient(relay.api)) for _ in range(20)]
        host, (control, other) = "Host: {}:{}".format(*relay.api), clients[:2]
        written = []

        def put(path, value=None, client=control):
            body = b"" if value is None else json.dumps({"value": value}).encode()
            typed = ["Accept: application/json", "Content-Type: application/json;charset=utf-8"]
            headers = [*typed, f"Content-Length: {len(body)}"] if body else ["Accept: */*"]
            client.send(f"PUT {path}", host, *headers, body=body)
            written.append((path, body))
            return client

        assert b"1.8.0" in control.ask("GET /detector/api/version/", host, "Accept: */*").body
        for client in clients:
            client.send(f"GET {API}config/count_time", host, "Accept: */*")
        assert [client.receive().status for client in clients] == [200] * 20
        assert put(STREAM + "config/header_detail", "none").receive().status == 200
        assert put(STREAM + "config/mode", "enabled").receive().status == 200

        for messages in series:
            # A new socket for each series, which need not be connected yet when the detector is armed.
            with reader(relay.context, relay.writer) as writer:
                assert put(API + "config/nimages", FRAMES).receive().status == 200
                assert b"sequence id" in put(API + "command/arm").receive().body
                assert take(writer, 1) == messages[:1]
                put(API + "command/trigger")
                assert take(writer, FRAMES) == messages[1:-1]
                if messages is series[1]:
                    assert put(API + "command/abort", client=other).receive().status == 200
                unit.exposure_over.set()
                assert control.receive().status == 200
                assert put(API + "command/disarm").receive().status == 200
                assert take(writer, 1) == messages[-1:]
            assert_all_reduced(service, poni, messages)

        assert any(asked.target.endswith("status/dropped") for asked in unit.asked), "the service read the API too"
        assert unit.writes() == written
        assert relay.value("withheld_messages_total") == 0


def test_odins_forwarded_stream(program, tmp_path):
    """The fan adds `acqID`, and its threads let messages overtake each other, the end among them."""
    poni, series = simulated(program, tmp_path, "--header-detail", "all")
    orders = [range(8), [1, 0, 3, 2, 5, 4, 6, 7], [2, 3, 4, 1, 0, 5, 7, 6], [0, 2, 4, 6, 1, 3, 7, 5]]
    with zmq.Context() as context, patient_socket(context, zmq.PUSH, sndhwm=100_000) as fan:
        fan.bind("tcp://127.0.0.1:*")
        flags = ["--poni", poni, "--bins", "50", "--links", "2", "--reorder-wait", "1"]
        with Service(program, *flags, source=fan.last_endpoint.decode()) as service:
            eventually(lambda: service.metric("ringstream_source_links_connected") == 2)
            for messages, order in zip(series, orders, strict=True):
                for first, *rest in (messages[index] for index in order):
                    fan.send_multipart([json.dumps(json.loads(first) | {"acqID": "scan_7"}).encode(), *rest])
                assert_all_reduced(service, poni, messages)
            assert service.metric("ringstream_source_shared") == 0
