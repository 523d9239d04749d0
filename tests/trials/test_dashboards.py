"""The dashboards against the types that Grafana's makers generate from its schema. Their SDK reads JSON leniently, so
each key and value is compared here with what those types declare."""

import enum
import json
import re
import typing
from pathlib import Path

import pytest

pytest.importorskip("grafana_foundation_sdk", reason="pip install 'grafana-foundation-sdk==1769699379!11.6.0'")
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import dashboard, prometheus, stat, timeseries

FOLDER = Path(__file__).parents[2] / "deploy/grafana"
PANEL_OPTIONS = {"stat": stat.Options, "timeseries": timeseries.Options}


def members(model):
    """By their keys in JSON."""

    def key(name):
        return re.sub("_(.)", lambda match: match[1].upper(), name.removesuffix("_val"))

    return {key(name): kind for name, kind in typing.get_type_hints(model).items()}


def faults(value, kind, place):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        return min((faults(value, each, place) for each in arguments), key=len)
    if origin is list and isinstance(value, list):
        return [fault for at, each in enumerate(value) for fault in faults(each, arguments[0], f"{place}[{at}]")]
    if origin is dict and isinstance(value, dict):
        return [fault for key, each in value.items() for fault in faults(each, arguments[1], f"{place}.{key}")]
    if (isinstance(value, dict) and hasattr(kind, "from_json")) or kind is Dataquery:
        declared = members(prometheus.Dataquery if kind is Dataquery else kind)
        if kind is dashboard.Panel:
            declared["options"] = PANEL_OPTIONS[value["type"]]
        return [fault for key in value for fault in faults(value[key], declared.get(key), f"{place}.{key}")]
    if origin is typing.Literal:
        fits = value in arguments
    elif isinstance(kind, enum.EnumType):
        fits = value in [each.value for each in kind]
    else:
        fits = kind is object or type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else [place]


@pytest.mark.parametrize("name", ["ringstream", "relay"])
def test_the_dashboard_fits_grafana_s_schema(name):
    assert faults(json.loads((FOLDER / f"{name}.json").read_text()), dashboard.Dashboard, name) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"legendFormat"', '"legend"'), ('"absolute"', '"absolut"'), ('"w": 3', '"w": "3"'), ('"graphMode"', '"graph"')],
)
def test_a_mistake_would_show(right, wrong):
    assert faults(json.loads((FOLDER / "ringstream.json").read_text().replace(right, wrong)), dashboard.Dashboard, "")
