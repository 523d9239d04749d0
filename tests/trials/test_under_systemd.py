"""The units under the real systemd, booted in namespaces of its own. It needs root and bubblewrap."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import zmq

from tests.deploy.loopback import DEPLOY
from tests.packaging.checks import output_of
from tests.support.data import write_poni
from tests.support.epics import CHANNEL, Ioc, epics_network
from tests.support.folder import put_frames
from tests.support.namespaces import hosts
from tests.support.relay import patient_socket, reader, take
from tests.support.saving import FRAMES, SHAPE, whole_series
from tests.support.serving import eventually

pytestmark = pytest.mark.skipif(not shutil.which("bwrap") or os.geteuid() != 0, reason="needs root and bubblewrap")
SERVICE, RELAY = "ringstream@example", "ringstream-relay@example"


@contextlib.contextmanager
def own_control_group():
    """Below ours, so that its limits still hold."""
    mount = output_of("findmnt", "--noheadings", "--first-only", "--types", "cgroup2", "--output", "TARGET").strip()
    ours = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
    group = Path(mount + ours, f"ringstream-trial-{os.getpid()}")
    group.mkdir()
    try:
        yield group
    finally:
        eventually(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)


def make_root(root):
    """A system with no units but ours, whose output goes to /var/log since there is no journal."""
    units = root / "etc/systemd/system"
    for folder in (units / "service.d", "etc/ringstream", "data/raw", "data/reduced", "var/log", "var/tmp", "srv"):
        (root / folder).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("ld.so.cache", "os-release"):
        shutil.copy(f"/etc/{name}", root / "etc")
    (root / "etc/hosts").write_text("127.0.0.1 localhost eiger\n")
    (root / "etc/machine-id").write_text(os.urandom(16).hex() + "\n")
    for name in ("sysinit", "basic", "multi-user", "shutdown"):
        (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "service.d/log.conf").write_text("[Service]\nStandardOutput=append:/var/log/%p.log\n")
    for unit in (DEPLOY / "systemd").glob("*.service"):
        shutil.copy(unit, units)
    output_of("systemd-sysusers", f"--root={root}", DEPLOY / "systemd/ringstream.sysusers")
    user = next(line for line in (root / "etc/passwd").read_text().splitlines() if line.startswith("ringstream:"))
    for folder in ("data/reduced", "srv"):
        os.chown(root / folder, int(user.split(":")[2]), -1)
    root.chmod(0o755)


class System:
    def __init__(self, root, pid, epics):
        self.root, self.pid, self.epics = root, pid, epics

    def systemctl(self, *words, status=0):
        return output_of("nsenter", "--target", self.pid, "--all", "--root", "systemctl", *words, status=status)

    def state(self, unit, key):
        return self.systemctl("show", "--value", "--property", key, unit).strip()

    def configure(self, *replacements):
        text = (DEPLOY / "systemd/example.toml").read_text()
        for old, new in [('= "cuda"', '= "cpu"'), ("# poni =", "poni ="), ("# save =", "save ="), *replacements]:
            assert old in text
            text = text.replace(old, new)
        (self.root / "etc/ringstream/example.toml").write_text("save_wait = 60\n" + text)

    def saved_patterns(self, count):
        """Waits for a series to be saved."""
        last = eventually(lambda: json.loads(get("/api/save"))["last"])
        with h5py.File(self.root / last["file"].lstrip("/")) as file:
            assert np.isfinite(file["entry/radial/data/I"][()]).any(axis=1).tolist() == [True] * count


def get(path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 8600)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200
        return response.read().decode()


@pytest.fixture
def system(program, tmp_path):
    make_root(root := tmp_path / "root")
    write_poni(root / "etc/ringstream/example.poni", SHAPE)
    shutil.copy(DEPLOY / "systemd/example.relay.toml", root / "etc/ringstream")
    # Nothing of this machine can be written: its files and its kernel's settings are read-only there.
    box = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup", "--as-pid-1", "--die-with-parent"]
    box += ["--bind", root, "/", "--ro-bind", "/usr", "/usr", "--ro-bind", "/sys", "/sys", "--dev", "/dev"]
    box += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--clearenv", "--setenv", "container", "bwrap"]
    for folder in ("/run", "/tmp", "/usr/local", "/usr/lib/systemd/system", "/usr/lib/systemd/system-generators"):
        box += ["--tmpfs", folder]
    for folder in ("bin", "lib", "share"):
        box += ["--ro-bind", Path(program).parents[1] / folder, f"/usr/local/{folder}"]
    for capability in ("BOOT", "MODULE", "RAWIO", "TIME"):
        box += ["--cap-drop", f"CAP_SYS_{capability}"]
    boot = "mount -t cgroup2 none /sys/fs/cgroup && exec /usr/lib/systemd/systemd --unit=multi-user.target"
    with hosts(1) as (host,), host.entered(), epics_network() as epics, own_control_group() as group:
        join = f'echo $$ >{group}/cgroup.procs && exec "$@"'
        with subprocess.Popen(["sh", "-c", join, "sh", "bwrap", *box, "/bin/sh", "-c", boot]) as process:
            try:
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
                pid = int(eventually(children.read_text))
                eventually(Path(f"/proc/{pid}/root/run/systemd/private").exists)
                yield System(root, pid, epics)
            finally:
                process.kill()
                print(*(log.read_text() for log in (root / "var/log").iterdir()))


def test_both_units_do_the_main_job_reload_and_stop(system):
    system.configure()
    system.systemctl("enable", "--now", RELAY, SERVICE)
    assert "Ringstream" in get("/manual/")
    with zmq.Context() as context, patient_socket(context, zmq.PUSH) as detector:
        # The example has the detector and the relay on one port, of two hosts.
        relay_settings = system.root / "etc/ringstream/example.relay.toml"
        relay_settings.write_text(relay_settings.read_text().replace("eiger:9999", "eiger:31001"))
        system.systemctl("restart", RELAY)
        detector.bind("tcp://127.0.0.1:31001")
        with reader(context, "tcp://127.0.0.1:9999") as writer:
            for message in (sent := whole_series(1, 5)):
                detector.send_multipart(message)
            assert take(writer, len(sent)) == sent
    system.saved_patterns(5)
    eventually(lambda: "5 frames reduced" in system.state(SERVICE, "StatusText"))

    system.configure(("bins = 1000", "bins = 20"))
    system.systemctl("reload", SERVICE)
    eventually(lambda: json.loads(get("/api/config"))["bins"] == 20)
    system.systemctl("stop", SERVICE, RELAY)
    for unit in (SERVICE, RELAY):
        assert [system.state(unit, key) for key in ("Result", "ExecMainStatus", "NRestarts")] == ["success", "0", "0"]


def test_a_watched_folder_works_in_the_sandbox(system):
    system.configure(('source = "tcp://127.0.0.1:9998"', 'source = "folder:/data/raw"\nseries_frames = 3'))
    system.systemctl("start", SERVICE)
    put_frames(system.root / "data/raw", "scan_{:04}.cbf", range(3))
    system.saved_patterns(3)
    assert list((system.root / "var/lib/ringstream/example/watched").iterdir())


def test_an_epics_channel_works_in_the_sandbox(system):
    with Ioc("pvapy", system.epics) as ioc:
        server = f"127.0.0.1:{system.epics['EPICS_PVAS_SERVER_PORT']}"
        source = f'source = "pva://{CHANNEL}"\npva_server = "{server}"\nseries_frames = 3'
        system.configure(('source = "tcp://127.0.0.1:9998"', source))
        system.systemctl("start", SERVICE)
        eventually(lambda: "\nringstream_parse_seconds_total 0\n" not in get("/metrics"))
        for frame in FRAMES[:3]:
            ioc.post(frame)
        system.saved_patterns(3)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["crash", "hang"])
def test_the_service_comes_back(system, fault):
    system.configure()
    system.systemctl("start", SERVICE)
    system.systemctl("kill", "--signal", fault.name, SERVICE)
    eventually(lambda: [system.state(SERVICE, key) for key in ("NRestarts", "ActiveState")] == ["1", "active"])
    get("/readyz")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [(("bins = 1000", "bins = 0"), "bins"), (("/data/reduced/example", "/srv/example"), "Read-only file system")],
    ids=["a bad setting", "a folder beyond the sandbox"],
)
def test_what_a_restart_cannot_mend_is_left_failed(system, wrong, cause):
    system.configure(wrong)
    system.systemctl("start", SERVICE, status=1)
    assert [system.state(SERVICE, key) for key in ("ActiveState", "ExecMainStatus")] == ["failed", "2"]
    assert cause in (system.root / "var/log/ringstream.log").read_text()
