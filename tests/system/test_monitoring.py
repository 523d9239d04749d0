"""The files of deploy/, with the real Prometheus and promtool."""

import json
import math
import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
import yaml
import zmq

from tests.support.every_kind import EVERY_KIND, ceria_frames, write_calibration, write_settings
from tests.support.prometheus import running_prometheus
from tests.support.relay import Relay
from tests.support.saving import FRAMES, saving_service, whole_series
from tests.support.service import Service
from tests.support.serving import eventually, new_series
from tests.support.streams import filtered_chunk, v2_series
from tests.system.test_relay_rescue import send_and_wait

DEPLOY = Path(__file__).parents[2] / "deploy"
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


@pytest.fixture(scope="module")
def service(program, tmp_path_factory, device):
    with saving_service(program, tmp_path_factory.mktemp("monitoring"), "--bins", 20, device=device) as started:
        yield started


def promtool(*words, text=None):
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True, cwd=DEPLOY / "prometheus")
    assert done.returncode == 0, done.stdout + done.stderr


def dashboard_queries(name, instance):
    """Of its panels, and that from which its menu of instances is filled."""
    dashboard = json.loads((DEPLOY / f"grafana/{name}.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += re.findall(r"label_values\((\w+), instance\)", json.dumps(dashboard["templating"]))
    return [re.sub(r"\$__\w+", "1m", query).replace("$instance", instance) for query in queries]


def scraping(**targets):
    """The configuration of deploy/, with these static targets of each job."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    for job in config["scrape_configs"]:
        job["static_configs"] = targets[job["job_name"].replace("-", "_")]
    return config


def alert_rules(group=None):
    groups = yaml.safe_load((DEPLOY / "prometheus/ringstream.rules.yml").read_text())["groups"]
    return [rule for each in groups if group in (None, each["name"]) for rule in each["rules"]]


@needs_prometheus
def test_promtool_passes_the_configuration_and_the_alerts():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "ringstream.rules.test.yml")
    tests = yaml.safe_load((DEPLOY / "prometheus/ringstream.rules.test.yml").read_text())["tests"]
    fired = {check["alertname"] for test in tests for check in test["alert_rule_test"] if check["exp_alerts"]}
    assert fired == {rule["alert"] for rule in alert_rules()}


@needs_prometheus
def test_promtool_passes_the_metrics_and_they_have_all_that_the_alerts_name(service):
    metrics = service.request("GET", "/metrics")[1]
    promtool("check", "metrics", text=metrics)
    named = {name for rule in alert_rules("ringstream") for name in re.findall(r"ringstream_\w+", rule["expr"])}
    assert named <= set(re.findall(r"^ringstream_\w+", metrics, re.MULTILINE))


def test_each_kind_of_doubt_is_counted_from_zero(service):
    """An alert on a counter's increase misses the count with which it first appears."""
    for kind in ("wavelength", "distance", "mask", "mask_flip", "captures", "conversion"):
        assert service.metric("ringstream_series_doubted_total", kind=kind) == 0


def test_answers_are_counted_by_reduction(program, tmp_path):
    poni = write_calibration(tmp_path / "ceria.poni")
    frames = ceria_frames(poni, 3)
    frames[1] = 0
    reductions = {name: EVERY_KIND[name] for name in ("cake", "fit", "strain", "lattice", "guinier")}
    settings = write_settings(
        tmp_path / "setup.toml", poni=str(poni), bins=200, errors="poisson", reductions=reductions
    )
    with Service(program, "--config", settings) as service:
        series = service.reduce(v2_series(frames))
        failed = {name: series[name]["converged"] == 0 for name in ("fit", "strain", "lattice")}
        for name, flags in (failed | {"guinier": series["guinier"]["failure"] != 0}).items():
            assert flags[1].all() and not flags.all(), name
            assert service.metric("ringstream_answers_total", reduction=name) == flags.size
            assert service.metric("ringstream_answers_failed_total", reduction=name) == flags.sum()
        assert 'reduction="cake"' not in service.request("GET", "/metrics")[1]


@needs_prometheus
def test_every_query_of_both_dashboards_returns_data(program, service, tmp_path):
    with Relay(program) as relay:
        ours, relays = (f"127.0.0.1:{each.http_port}" for each in (service, relay))
        config = scraping(ringstream=[{"targets": [ours]}], ringstream_relay=[{"targets": [relays]}])
        for job in config["scrape_configs"]:
            job["scrape_interval"] = "200ms"
        with running_prometheus(config, tmp_path) as prometheus:
            for name, instance, process, count, send in [
                ("ringstream", ours, service, "ringstream_frames_reduced_total", service.reduce),
                ("relay", relays, relay, "ringstream_relay_received_messages_total", partial(send_and_wait, relay)),
            ]:
                eventually(lambda count=count: time.sleep(0.2) or prometheus.values(count))
                send(whole_series(new_series(), 50))
                scraped = prometheus.time_of_scrape_with(count, process.metric(count))
                queries = dashboard_queries(name, instance)
                assert len(queries) > 10
                answers = {query: prometheus.values(query, time=scraped) for query in queries}
                assert [query for query in queries if not any(map(math.isfinite, answers[query]))] == []


def test_the_dashboard_s_panels_fill_its_grid_once():
    panels = json.loads((DEPLOY / "grafana/ringstream.json").read_text())["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    places = [panel["gridPos"] for panel in panels]
    cells = sorted((p["y"] + y, p["x"] + x) for p in places for y in range(p["h"]) for x in range(p["w"]))
    assert cells == [(y, x) for y in range(cells[-1][0] + 1) for x in range(24)]


def test_gauges_follow_what_happens(service, device):
    service.reduce(whole_series(new_series(), 1))
    assert service.metric("ringstream_compression_ratio") == pytest.approx(
        FRAMES[0].nbytes / len(filtered_chunk(FRAMES[0]))
    )
    assert service.metric("ringstream_batch_wait_seconds_count") == service.metric("ringstream_batch_frames_count")
    used, capacity = (service.metric(f"ringstream_gpu_memory_{kind}_bytes") for kind in ("used", "capacity"))
    assert 0 < used < capacity if device == "cuda" else used == capacity == 0

    with service.context.socket(zmq.SUB) as second:
        second.connect(service.publish)
        eventually(lambda: service.metric("ringstream_subscribers") == 2)
    eventually(lambda: service.metric("ringstream_subscribers") == 1)


def test_readiness_tells_of_the_source(program, tmp_path):
    with saving_service(program, tmp_path) as service:
        eventually(lambda: service.request("GET", "/readyz?require=source") == (200, "ready\n"))
        service.detector.close(linger=0)
        eventually(lambda: service.request("GET", "/readyz?require=source")[0] == 503)
        assert service.request("GET", "/readyz") == (200, "waiting for the source: 0 of 1 links are up\n")
