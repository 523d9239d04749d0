"""The relay's metrics against the alerts and the dashboard."""

import json
import re

import yaml

from tests.support.relay import Relay
from tests.system.test_monitoring import DEPLOY, alert_rules, needs_prometheus, promtool


@needs_prometheus
def test_promtool_passes_the_metrics_and_they_are_those_that_are_named(program, tmp_path):
    with Relay(program) as relay:
        metrics = relay.request("GET", "/metrics")[1]
    promtool("check", "metrics", text=metrics)
    exported = set(re.findall(r"^ringstream_relay_(\w+)", metrics, re.MULTILINE))

    panels = json.loads((DEPLOY / "grafana/relay.json").read_text())["panels"]
    queries = [re.sub(r"\$\w+", "1m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel_{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "panels.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")

    queries += [rule["expr"] for rule in alert_rules("ringstream-relay")]
    assert set() < set(re.findall(r"ringstream_relay_(\w+)", " ".join(queries))) <= exported
