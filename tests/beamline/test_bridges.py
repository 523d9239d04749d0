"""ringstream-epics and ringstream-tango, between a service and real servers and clients."""

import contextlib
import pickle
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from ringstream import Client

from tests.beamline.rings import RING, ring_series, ring_service
from tests.support.epics import epics_network
from tests.support.ports import unused_ports
from tests.support.service import PATIENCE
from tests.support.serving import eventually

ROOT = Path(__file__).parents[2]


def command_of(system):
    """What the wheel installs."""
    module, main = re.search(rf'ringstream-{system} = "(.*):(.*)"', (ROOT / "pyproject.toml").read_text()).groups()
    return [sys.executable, "-c", f"import sys, {module}; sys.exit({module}.{main}())"]


class ControlSystem:
    """A process with a server of two numbers, and a client of the bridge. See control_system.py."""

    def __init__(self, system, environment):
        self.system, self.environment = system, environment
        own_port, self.bridge_port = unused_ports(2)
        command = [sys.executable, Path(__file__).with_name("control_system.py"), system, own_port, self.bridge_port]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(list(map(str, command)), env=environment, **pipes)
        self.oven = "OVEN:" if system == "epics" else f"tango://127.0.0.1:{own_port}/test/oven/1/"

    def __getattr__(self, method):
        def call(*arguments):
            pickle.dump((method, arguments), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)

        return call

    @contextlib.contextmanager
    def bridge(self, service, log, *flags):
        own = ["RS:"]
        if self.system == "tango":
            own = ["test", "--device", "test/ringstream/1", "--listen", f"127.0.0.1:{self.bridge_port}"]
        command = [*command_of(self.system), *own, "--http", f"127.0.0.1:{service.http_port}", *flags]
        with log.open("w") as output:
            process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=output)
        try:
            eventually(lambda: "ready" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.kill()
            process.wait()
        assert "Traceback" not in log.read_text(), log.read_text()

    def input(self, name):
        return self.oven + name + ("" if self.system == "epics" else "#dbase=no")


@pytest.fixture(params=["epics", "tango"])
def system(request, package_environment):
    pytest.importorskip({"epics": "p4p", "tango": "tango"}[request.param])
    with epics_network() as environment:
        environment = {name: value for name, value in environment.items() if not name.startswith("TANGO_")}
        made = ControlSystem(request.param, environment | {"PYTHONPATH": package_environment["PYTHONPATH"]})
        yield made
        made.process.kill()
        made.process.communicate()


def test_it_offers_the_service_and_gives_it_values(program, system, tmp_path):
    flags = ["--result", "centre=ring.centre", "--array", "radial.intensity", "--array", "q=radial.radial"]
    flags += ["--value", f"T={system.input('temperature')}", "--log", f"P={system.input('pressure')}"]
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(ring_service(program, tmp_path))
        bridge = stack.enter_context(system.bridge(service, tmp_path / "log", *flags))
        client = Client(f"127.0.0.1:{service.http_port}")

        def standing():
            return client._json("GET", "/api/values")

        assert system.state() == "waiting"
        assert system.get("result", "centre") is None
        system.watch("result", "centre")
        eventually(lambda: standing() == {"values": {"T": 300}, "units": {"T": "K", "P": "bar"}})
        system.set("temperature", 350.5)
        eventually(lambda: standing()["values"] == {"T": 350.5})

        def reduced_until_shown():
            radial = service.reduce(ring_series(2))["radial"]
            time.sleep(0.05)
            shown = system.get("array", "radial_intensity")
            return shown is not None and np.array_equal(shown, radial["intensity"][-1]) and radial

        radial = eventually(reduced_until_shown)
        assert list(radial["value_T"]) == [350.5, 350.5]
        np.testing.assert_array_equal(system.get("array", "q"), radial["radial"])
        centre = float(client.latest("ring").centre[0, 0])
        eventually(lambda: centre in system.watched())
        assert centre == pytest.approx(RING, abs=0.02) and "nm" in system.unit("result", "centre")

        whole = ring_series(3)
        end = service.reduce(whole[:2] + whole[3:]).end
        eventually(lambda: system.get("last", "series") == end["series"] and system.get("missing") == 1)
        eventually(lambda: system.get("last", "file") == end["file"])
        assert not system.get("last", "ok") and "2 of its 3 frames" in system.get("last", "error")
        assert system.get("reduced") == client.status()["reduced"]

        declared = client.description()["components"]["schemas"]["Settings"]["properties"]
        live = {key for key, schema in declared.items() if not schema.get("readOnly")} - {"reductions", "detectors"}
        assert len(live) > 20 and system.missing([("setting", key) for key in live]) == []
        assert (system.get("setting", "bins"), system.get("setting", "split")) == (60, "bbox")
        assert system.put(("setting", "bins"), 50) and system.put(("save", "sample"), "x")
        assert client.config_state()["revision"] == 1 and client.saving()["sample"] == ""

        system.invalidate("temperature")
        eventually(lambda: standing()["values"] == {})
        system.set("temperature", 360)
        eventually(lambda: standing()["values"] == {"T": 360})

        service.stop()
        eventually(lambda: system.state() == "unreachable")
        assert (system.get("reduced"), system.get("result", "centre")) == (None, None)
        stack.enter_context(ring_service(program, tmp_path, http_port=service.http_port))
        eventually(lambda: system.state() == "waiting" and standing()["values"] == {"T": 360})
        bridge.send_signal(signal.SIGTERM)
        assert bridge.wait(PATIENCE) == 0
        assert standing()["values"] == {}


def test_it_changes_settings_when_allowed_and_joins_a_log(program, system, tmp_path):
    (tmp_path / "token").write_text("a-token-for-this-test\n")
    token = ["--token-file", str(tmp_path / "token")]
    flags = [*token, "--allow-writes", "--setting", "reductions.ring.fit", "--log", f"P={system.input('pressure')}"]
    with (
        ring_service(program, tmp_path, *token) as service,
        system.bridge(service, tmp_path / "log", *flags, "--value", f"T={system.input('temperature')}"),
    ):
        client = Client(f"127.0.0.1:{service.http_port}")
        changes = {"bins": 50, "split": "none", "solid_angle": True, "polarization": 0.5, "cake": "20x4"}
        for key, value in changes.items():
            assert system.put(("setting", key), value) is None
            assert system.get("setting", key) in (value, "[20, 4]")
        assert system.put(("setting", "reductions", "ring", "fit"), "[5, 7]") is None
        assert system.put(("save", "sample"), "[ceria]") is None
        assert "bins" in system.put(("setting", "bins"), 0)
        assert system.put(("reduced",), 1)
        assert system.unset("setting", "polarization") is None
        config = client.config()
        assert [config[key] for key in ("bins", "split", "solid_angle")] == [50, "none", True]
        assert "polarization" not in config and config["reductions"]["ring"]["fit"] == [5, 7]
        assert client.saving()["sample"] == "[ceria]"
        assert client.outputs()["cake"].intensity.shape == (0, 4, 20)

        # The frames' timestamps are those of their arrival.
        system.set("pressure", 2.5)
        system.keep_posting("pressure")
        eventually(lambda: service.reduce(ring_series(1))["radial"].get("value_P", [0])[0] == 2.5)
        system.stop_server()
        eventually(lambda: client._json("GET", "/api/values")["values"] == {})


@pytest.mark.parametrize("system", ["epics"], indirect=True)
def test_mistakes_are_named(program, system, tmp_path):
    with ring_service(program, tmp_path) as service:
        for flags, cause in [
            (["--result", "radial.intensity"], "add the radial, as a number from 1 to 60"),
            (["--setting", "source"], "expected one that can change"),
            (["--value", "no name"], "expected NAME=WHAT"),
        ]:
            command = [*command_of(system.system), "RS:", "--http", f"127.0.0.1:{service.http_port}", *flags]
            done = subprocess.run(command, env=system.environment, capture_output=True, text=True, check=False)
            assert done.returncode == 2 and cause in done.stderr
