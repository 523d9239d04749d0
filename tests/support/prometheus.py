"""The real Prometheus as a process."""

import contextlib
import json
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from tests.support.ports import unused_ports
from tests.support.service import PATIENCE
from tests.support.serving import eventually
from tests.support.simulator import running


class Prometheus:
    def __init__(self, address):
        self.address = address

    def values(self, query, **options):
        return [float(sample["value"][1]) for sample in self.samples(query, **options)]

    def samples(self, query, **options):
        """Empty while it is starting."""
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': query} | options)}"
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE) as response:
                return json.load(response)["data"]["result"]
        except OSError as error:
            if getattr(error, "code", None) == 400:
                pytest.fail(f"Prometheus cannot parse {query}")
            return []

    def time_of_scrape_with(self, metric, value):
        """Waits for one. Ask for that time, since a later scrape that times out makes every series stale."""
        [scraped] = eventually(lambda: self.values(f"timestamp({metric}) and {metric} == {value}"))
        return scraped


@contextlib.contextmanager
def running_prometheus(config, folder):
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{unused_ports(1)[0]}"
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with running("prometheus", *flags, f"--web.listen-address={address}", stderr=subprocess.DEVNULL):
        yield Prometheus(address)
