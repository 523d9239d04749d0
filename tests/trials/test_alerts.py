"""The real Prometheus, with the rules as they are, watches real processes under each fault. Takes four minutes."""

import contextlib
import time
from collections import defaultdict

import pytest

from tests.support.epics import epics_network
from tests.support.prometheus import running_prometheus
from tests.support.relay import Relay
from tests.support.serving import eventually
from tests.system.test_monitoring import alert_rules, needs_prometheus, scraping
from tests.trials.faults import FAULTS

pytestmark = [needs_prometheus, pytest.mark.timeout(1200)]


def firing(prometheus):
    """Pairs of a fault and an alert."""
    labels = [sample["metric"] for sample in prometheus.samples('ALERTS{alertstate="firing"}')]
    return {(each.get("fault"), each["alertname"]) for each in labels}


@pytest.fixture(scope="module")
def fired(request, program, tmp_path_factory):
    """The alerts of each fault that `-k` has left. All go on at once, since the rules wait for minutes."""
    chosen = {item.callspec.params.get("fault") for item in request.session.items if hasattr(item, "callspec")}
    faults = {name: FAULTS[name] for name in FAULTS if name in {*chosen, "nothing_is_wrong"}}
    with epics_network() as epics, contextlib.ExitStack() as stack:
        targets, runs = {"ringstream": [], "ringstream_relay": []}, []
        for name, (fault, _) in faults.items():
            runs.append(stack.enter_context(contextlib.closing(fault(program, tmp_path_factory.mktemp(name), epics))))
            started = next(runs[-1])
            for process in started if isinstance(started, tuple) else [started]:
                job = "ringstream_relay" if isinstance(process, Relay) else "ringstream"
                targets[job].append({"targets": [f"127.0.0.1:{process.http_port}"], "labels": {"fault": name}})

        prometheus = stack.enter_context(running_prometheus(scraping(**targets), tmp_path_factory.mktemp("prometheus")))
        count = sum(map(len, targets.values()))
        eventually(lambda: time.sleep(1) or prometheus.values("count(sum_over_time(up[1m]) > 4)") == [count])
        assert firing(prometheus) == set()

        for run in runs:
            next(run)
        awaited = {(name, alert) for name, (_, alerts) in faults.items() for alert in alerts}
        seen, deadline = set(), time.monotonic() + 240
        while not awaited <= seen and time.monotonic() < deadline:
            time.sleep(2)
            seen |= firing(prometheus)
    by_fault = defaultdict(set)
    for name, alert in seen:
        by_fault[name].add(alert)
    return by_fault


def test_every_alert_has_a_fault():
    assert set().union(*(alerts for _, alerts in FAULTS.values())) == {rule["alert"] for rule in alert_rules()}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_fault_raises_its_alerts(fired, fault):
    print("fired:", *sorted(fired[fault]))
    assert fired[fault] >= FAULTS[fault][1]


def test_no_alert_fires_where_nothing_is_wrong(fired):
    assert fired["nothing_is_wrong"] == fired[None] == set()
