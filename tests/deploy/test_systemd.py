"""The units: before systemd's checks, and their command lines under a notification socket of the test's."""

import contextlib
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import time
import uuid

import numpy as np
import pytest
import zmq

from tests.deploy.loopback import DEPLOY, Loopback, while_running
from tests.support.data import write_poni
from tests.support.process import preloading
from tests.support.saving import FRAMES, SHAPE, start, whole_series
from tests.support.service import PATIENCE
from tests.support.streams import v2_array, v2_image

FOLDER = DEPLOY / "systemd"
SERVICE, RELAY = "ringstream@.service", "ringstream-relay@.service"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def directive(unit, key):
    [value] = re.findall(rf"^{key}=(.*)", (FOLDER / unit).read_text().replace("\\\n", ""), re.MULTILINE)
    return value.replace("%i", "example").replace("%S", "/var/lib")


def analyze(unit, program, folder, *words, edit=("", "")):
    """Of the unit as it is, but for the program's place."""
    text = (FOLDER / unit).read_text().replace("ExecStart=ringstream ", f"ExecStart={program} ")
    (folder / unit).write_text(text.replace(*edit))
    command = ["systemd-analyze", *words, folder / unit.replace("@", "@example")]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@needs_systemd
@pytest.mark.parametrize("unit", [SERVICE, RELAY])
def test_systemd_verifies_the_unit(unit, program, tmp_path):
    verify = ["verify", "--man=no", "--recursive-errors=no"]
    assert analyze(unit, program, tmp_path, *verify) == (0, "")
    assert "WatchdogSecs" in analyze(unit, program, tmp_path, *verify, edit=("WatchdogSec", "WatchdogSecs"))[1]


@needs_systemd
@pytest.mark.parametrize("unit", [SERVICE, RELAY])
def test_systemd_rates_the_exposure_at_two_of_ten_at_most(unit, program, tmp_path):
    security = ["security", "--offline=true", "--threshold=20"]
    status, report = analyze(unit, program, tmp_path, *security)
    assert status == 0, report
    assert analyze(unit, program, tmp_path, *security, edit=("CapabilityBoundingSet=", ""))[0] != 0


@needs_systemd
def test_the_units_user_is_made(tmp_path):
    command = ["systemd-sysusers", f"--root={tmp_path}", "--dry-run", FOLDER / "ringstream.sysusers"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert {directive(unit, "User") for unit in (SERVICE, RELAY)} == set(re.findall(r"Creating user '?(\w+)", said))


def test_the_unit_makes_every_device_file_that_cuda_opens(tmp_path):
    """With -u, nvidia-modprobe makes the files of unified memory and no others. Minor 255 is nvidiactl."""
    host = Loopback(tmp_path, "/proc/driver")
    for card, minor in enumerate((0, 2)):
        host.write(f"/proc/driver/nvidia/gpus/{card}/information", f"Model: \t\t H100\nDevice Minor: \t {minor}\n")
    helper = tmp_path / "nvidia-modprobe"
    helper.write_text('#!/bin/sh\necho "$@"\n')
    helper.chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    lines = re.findall(r"^ExecStartPre=-\+(.*)", (FOLDER / SERVICE).read_text(), re.MULTILINE)
    calls = "".join(subprocess.check_output(shlex.split(host.move(line)), env=variables, text=True) for line in lines)
    assert calls.splitlines() == ["-c 255", "-c 0", "-c 2", "-u -c 0"]
    assert directive(SERVICE, "DeviceAllow").endswith(" rwm")


@pytest.mark.parametrize("unit", [SERVICE, RELAY])
def test_raw_messages_are_kept_where_the_sandbox_lets_them_last(unit):
    words = shlex.split(directive(unit, "ExecStart"))
    assert words[words.index("--rescue") + 1].startswith(f"/var/lib/{directive(unit, 'StateDirectory')}")


class Manager:
    """Stands where systemd would."""

    def __init__(self, program, folder, stack):
        self.program, self.stack = program, stack
        self.host = Loopback(folder, "/etc/ringstream", "/var/lib", "/data")
        self.socket = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.socket.setblocking(False)
        context = zmq.Context()
        stack.callback(context.destroy, linger=0)
        self.source = context.socket(zmq.PUSH)
        self.source.sndtimeo = PATIENCE * 1000

    def configure(self, text):
        self.host.write("/etc/ringstream/example.toml", text)

    def start(self, unit, *flags, address=None, **variables):
        address = address or f"@ringstream-{uuid.uuid4()}"
        self.socket.bind(re.sub("^@", "\0", address))
        variables = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"} | variables
        self.host.path(f"/var/lib/{directive(unit, 'StateDirectory')}").mkdir(parents=True)
        name, *arguments = shlex.split(directive(unit, "ExecStart"))
        assert name == "ringstream"
        self.process = self.stack.enter_context(self.host.run(self.program, [*arguments, *flags], env=variables))

    def receive(self):
        deadline = time.monotonic() + PATIENCE
        while True:
            alive = self.process.poll() is None
            if select.select([self.socket], [], [], 0.2)[0]:
                break
            assert alive and time.monotonic() < deadline, "no notification came"
        return dict(line.split("=", 1) for line in self.socket.recv(4096).decode().split("\n"))

    def wait_for(self, key, text=""):
        deadline = time.monotonic() + PATIENCE
        while key not in (message := self.receive()) or text not in message[key]:
            assert time.monotonic() < deadline, f"the last message was {message}"
        return message

    def send(self, messages):
        if not self.source.last_endpoint:
            self.source.bind(self.host.move("tcp://relay:9998"))
        for message in messages:
            self.source.send_multipart(message)

    def reload(self):
        subprocess.run(
            shlex.split(directive(SERVICE, "ExecReload").replace("${MAINPID}", str(self.process.pid))), check=True
        )
        assert abs(int(self.wait_for("RELOADING")["MONOTONIC_USEC"]) / 1e6 - time.monotonic()) < PATIENCE
        self.wait_for("READY")

    def stop(self):
        """The seconds that the process asks for."""
        self.process.send_signal(signal.SIGTERM)
        seconds = int(self.wait_for("STOPPING")["EXTEND_TIMEOUT_USEC"]) / 1e6
        assert self.process.wait(PATIENCE) == 0
        return seconds


@pytest.fixture
def manager(program, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Manager(program, tmp_path, stack)


def example(device="cpu"):
    return (FOLDER / "example.toml").read_text().replace('device = "cuda"', f'device = "{device}"')


def calibrated_example(manager, device="cpu"):
    manager.configure("")
    write_poni(manager.host.path("/etc/ringstream/example.poni"), SHAPE)
    return example(device).replace("# poni = ", "poni = ")


def test_the_service_reports_readiness_progress_reloads_and_its_stop(manager, device):
    settings = calibrated_example(manager, device)
    manager.configure(settings)
    manager.start(SERVICE)
    assert manager.receive() == {"READY": "1"}
    assert manager.host.request(8600, "/readyz")[0] == 200
    for _ in range(3):
        assert f"waiting on {device}" in manager.wait_for("WATCHDOG", "1")["STATUS"]
    manager.send(whole_series(1, 5))
    assert "WATCHDOG" in manager.wait_for("STATUS", "5 frames reduced")

    for bins in ("20", "0"):
        manager.configure(settings.replace("bins = 1000", f"bins = {bins}"))
        manager.reload()
        assert json.loads(manager.host.request(8600, "/api/config")[1])["bins"] == 20
    assert "WATCHDOG" in manager.wait_for("STATUS", "the last reload was refused")
    manager.configure(settings)
    manager.reload()
    while "refused" in manager.wait_for("STATUS")["STATUS"]:
        pass
    assert 5 < manager.stop() <= int(directive(SERVICE, "TimeoutStopSec"))


def test_every_commented_key_of_the_example_works(manager):
    settings = re.sub(r"^# (\w+ = )", r"\1", calibrated_example(manager), flags=re.MULTILINE)
    manager.configure("drain_timeout = 100\n" + settings.replace('"eiger"', '"eiger:8080"'))
    manager.host.write("/etc/ringstream/example.token", "0123456789abcdef")
    manager.host.path("/data/calibrations").mkdir(parents=True)
    np.save(manager.host.path("/etc/ringstream/beamstop.npy"), np.eye(*SHAPE))
    manager.start(SERVICE)
    manager.wait_for("READY")
    manager.send(whole_series(1, 2))
    manager.wait_for("STATUS", "2 frames reduced")
    assert manager.stop() > 100
    assert len(list(manager.host.path(directive(SERVICE, "ReadWritePaths").lstrip("-")).glob("*/*.h5"))) == 1


def test_without_a_watchdog_it_only_reports(manager, tmp_path_factory):
    manager.configure(example())
    manager.start(SERVICE, address=str(tmp_path_factory.mktemp("n") / "notify"), WATCHDOG_PID="1")
    assert [manager.receive().keys() for _ in range(2)] == [{"READY"}, {"STATUS"}]


def test_the_watchdog_is_not_fed_while_frames_are_stuck(manager, tmp_path):
    """The service would end itself, and is kept from it."""
    manager.configure("hang_timeout = 0.5\n" + calibrated_example(manager))
    variables = preloading("mock_decoder.cpp", tmp_path) | {"DECODER_FAULTS": str(tmp_path)}
    variables["LD_PRELOAD"] += ":" + preloading("mock_exit.c", tmp_path)["LD_PRELOAD"]
    manager.start(SERVICE, "--on-engine-failure", "cpu", **variables)
    manager.wait_for("WATCHDOG")
    (tmp_path / "hang").touch()
    manager.send([start(1, 1), v2_image({"threshold_1": v2_array(FRAMES[0], "bszstd")}, 0, 1)])
    messages = [manager.wait_for("STATUS", "stalled: "), *(manager.receive() for _ in range(5))]
    assert all(message.keys() == {"STATUS"} for message in messages)
    (tmp_path / "resume").touch()
    manager.wait_for("WATCHDOG")


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [('device = "cuda"', 1, "CUDA|GPU|NVIDIA"), ('device = "auto"', 2, "device"), ("", 2, "device")],
)
def test_it_never_starts_on_the_cpu_unasked(manager, line, status, cause):
    manager.configure(example().replace('device = "cpu"', line))
    manager.start(SERVICE, CUDA_VISIBLE_DEVICES="")
    assert manager.process.wait(PATIENCE) == status
    assert re.search(cause, manager.process.log())
    assert (str(status) == directive(SERVICE, "RestartPreventExitStatus")) == (line != 'device = "cuda"')
    with pytest.raises(BlockingIOError):
        manager.socket.recv(4096)


def test_a_supervisor_that_is_gone_stops_nothing(manager):
    manager.configure(calibrated_example(manager))
    manager.start(SERVICE)
    manager.wait_for("READY")
    manager.socket.close()
    while_running([manager.process], lambda: "cannot notify the supervisor" in manager.process.log())
    manager.send(whole_series(1, 1))
    while_running([manager.process], lambda: manager.host.request(8600, "/api/latest/radial")[0] == 200)


def test_the_relay_reports_readiness_and_its_stop(manager):
    settings = (FOLDER / "example.relay.toml").read_text().replace("eiger:9999", "eiger:31001")
    manager.host.write("/etc/ringstream/example.relay.toml", settings)
    manager.start(RELAY)
    assert manager.receive() == {"READY": "1"}
    assert manager.host.request(8601, "/readyz")[0] == 200
    for _ in range(3):
        manager.wait_for("WATCHDOG", "1")
    assert 30 < manager.stop() <= int(directive(RELAY, "TimeoutStopSec"))
