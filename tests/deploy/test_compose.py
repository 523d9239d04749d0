"""The Compose file, as far as it can be tried without a container engine."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.loopback import DEPLOY, Loopback, while_running
from tests.support.service import PATIENCE

FOLDER = DEPLOY / "container"
pytestmark = pytest.mark.timeout(900)


def compose_config(tool, *files):
    command = [tool("docker-compose"), *(f"--file={file}" for file in files), "config", "--format=json"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"RINGSTREAM_TOKEN": ""})


def services_of(tool, *names):
    done = compose_config(tool, *(FOLDER / name for name in names))
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def services(tool):
    return services_of(tool, "compose.yaml")


def mounted_files(service):
    return {mount["target"]: Path(mount["source"]) for mount in service["volumes"] if mount["type"] == "bind"}


def test_compose_refuses_a_wrong_file(tool, tmp_path):
    (tmp_path / "compose.yaml").write_text((FOLDER / "compose.yaml").read_text().replace("read_only", "readonly"))
    done = compose_config(tool, tmp_path / "compose.yaml")
    assert done.returncode != 0 and "readonly" in done.stderr


def test_what_it_names_is_there_and_its_ports_stay_on_the_machine(services):
    assert services.keys() == {"simulator", "service", "prometheus", "grafana"}
    for service in services.values():
        assert all(source.is_file() for source in mounted_files(service).values())
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    build = services["service"]["build"]
    assert Path(os.path.normpath(Path(build["context"], build["dockerfile"]))) == FOLDER / "Containerfile"

    # Loopback cannot tell one host from another, so names are checked here.
    texts = [" ".join(services["service"]["command"]), *(path.read_text() for path in FOLDER.glob("*.yml"))]
    named = set(re.findall(r"\b([a-z]+):(\d{4})\b", " ".join(texts)))
    assert len(named) == 3
    for host, port in named:
        assert f"0.0.0.0:{port}" in " ".join(services[host]["command"])


def test_grafana_is_given_the_dashboard(services):
    files = mounted_files(services["grafana"])
    [provider] = yaml.safe_load(files["/etc/grafana/provisioning/dashboards/ringstream.yml"].read_text())["providers"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert str(Path(home).parent) == provider["options"]["path"]
    assert files[home] == DEPLOY / "grafana/ringstream.json"


def test_the_gpu_form_differs_only_in_its_device(tool, services):
    service = services_of(tool, "compose.yaml", "compose.gpu.yaml")["service"]
    assert service["command"] == ["cuda" if word == "cpu" else word for word in services["service"]["command"]]
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


@pytest.mark.skipif(not (shutil.which("prometheus") and shutil.which("curl")), reason="needs Prometheus and curl")
def test_its_command_lines_work_together(services, program, tmp_path):
    host = Loopback(tmp_path, "/data", "/etc/prometheus", "/prometheus")
    host.path("/data").mkdir()
    for target, source in mounted_files(services["prometheus"]).items():
        host.write(target, source.read_text().replace("scrape_interval: 5s", "scrape_interval: 500ms"))

    def is_healthy(name):
        kind, *command = services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return subprocess.run([*map(host.move, command)], stdout=subprocess.DEVNULL).returncode == 0

    def ask_prometheus(path):
        status, text = host.request(9090, f"/api/v1/{path}")
        return json.loads(text)["data"] if status == 200 else {}

    with contextlib.ExitStack() as stack:
        started = {}

        def start(name, executable):
            variables = os.environ | services[name].get("environment", {})
            started[name] = stack.enter_context(host.run(executable, services[name]["command"], env=variables))

        start("prometheus", "prometheus")
        for name in ("simulator", "service"):
            assert not is_healthy(name)
            start(name, program)
            while_running(started.values(), lambda name=name: is_healthy(name))
        query = "query?query=ringstream_frames_reduced_total>0"
        [sample] = while_running(started.values(), lambda: ask_prometheus(query).get("result"))
        assert sample["metric"]["job"] == "ringstream"
        assert "RingstreamLosingFrames" in {rule["name"] for rule in ask_prometheus("rules")["groups"][0]["rules"]}
        assert host.request(8600, "/metrics", Host="service:8600")[0] == 200
        assert host.request(8600, "/api/latest/cake", Host="localhost:8600")[0] == 200
        for name in ("service", "simulator"):
            started[name].terminate()
        assert started["service"].wait(PATIENCE) == 0
