"""The description of the HTTP API, held against the service."""

import json
import re

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.support.saving import call, saving_service, whole_series


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("openapi")


@pytest.fixture(scope="module")
def service(program, folder):
    with saving_service(program, folder, "--bins", 20) as running:
        yield running


@pytest.fixture(scope="module")
def description(service):
    return call(service, "GET", "/api/openapi.json")


def operations(description):
    return {f"{method.upper()} {path}" for path, methods in description["paths"].items() for method in methods}


def test_it_is_valid_and_has_exactly_the_real_routes(service, description):
    validate(description)
    described = {re.sub(r"\{\w+\}", "*", operation) for operation in operations(description)}
    # Those below /api/live/ are the page's own.
    assert described == {route for route in call(service, "GET", "/api")["routes"] if " /api/live/" not in route}


def test_the_described_defaults_and_ranges_are_those_that_hold(service, description):
    schemas = description["components"]["schemas"]
    settings = schemas["Settings"]["properties"]
    state = call(service, "GET", "/api/config/state")
    assert {key for key, schema in settings.items() if schema.get("readOnly")} == set(state["fixed"])
    assert {key: settings["links"][key] for key in ("default", "minimum", "maximum")} == {
        "default": 1,
        "minimum": 1,
        "maximum": 64,
    }

    used = state["reductions"]["radial"]
    defaults = {key: schemas["Reduction"]["properties"][key].get("default") for key in used}
    compared = {key for key in used if defaults[key] is not None} - {"bins"}
    assert {"unit", "split", "solid_angle", "normalization"} <= compared
    assert {key: used[key] for key in compared} == {key: defaults[key] for key in compared}

    bounded = {key: schema for key, schema in settings.items() if "maximum" in schema and not schema.get("readOnly")}
    assert {"bins", "polarization"} <= set(bounded)
    for key in ("bins", "polarization", "normalization"):
        status, answer = service.request(
            "PATCH", "/api/config", {"errors": "none", key: 2 * int(bounded[key]["maximum"])}
        )
        assert (status, json.loads(answer)["field"]) == (400, key)


def test_requests_and_answers_are_as_described(service, description, folder):
    tried = set()

    def check(document, schema):
        jsonschema.validate(document, schema | {"components": description["components"]})
        if "$ref" in schema:
            schema = description["components"]["schemas"][schema["$ref"].split("/")[-1]]
        if "properties" in schema and "additionalProperties" not in schema:
            assert set(document) <= set(schema["properties"]), "a key is not described"

    def ask(method, path, status, body=None, part="", query=""):
        tried.add(f"{method} {path}")
        operation = description["paths"][path][method.lower()]
        if isinstance(body, dict):
            check(body, next(iter(operation["requestBody"]["content"].values()))["schema"])
        answer = service.request(method, re.sub(r"\{\w+\}", part, path) + query, body)
        assert answer[0] == status, (path, answer)
        response = operation["responses"][str(status)]
        if "$ref" in response:
            response = description["components"]["responses"][response["$ref"].split("/")[-1]]
        if "application/json" in response["content"]:
            check(json.loads(answer[1]), response["content"]["application/json"]["schema"])
        return answer[1]

    ask("GET", "/api/status", 200)
    ask("GET", "/api/latest/{name}", 404, part="radial")
    ask("POST", "/api/values", 200, {"values": {"temperature": 295.1}})
    ask("POST", "/api/values", 200, {"series": "next", "frame": 0, "values": {"x": [0, 0.1]}})
    ask("PATCH", "/api/save", 200, {"sample": "CeO2", "metadata": {"scan": 12}, "name": None})
    ask("PATCH", "/api/save", 400, {"folder": ".."})
    service.reduce(whole_series(1, 2))
    ask("GET", "/api/latest/{name}", 200, part="radial")
    ask("POST", "/api/calibrate", 422, {"calibrant": "CeO2", "energy": 20, "apply": True})
    ask("POST", "/api/save/close", 200)
    ask("PATCH", "/api/config", 200, {"bins": 10})
    ask("PATCH", "/api/config", 202, {"bins": 12}, query="?when=next_series")
    ask("PATCH", "/api/config", 400, {"range": [5, 1]})
    with pytest.raises(jsonschema.ValidationError, match="minimum"):
        ask("PATCH", "/api/config", 400, {"bins": 0})
    ask("PUT", "/api/uploads/{key}", 200, (folder / "calibration.poni").read_bytes(), part="poni")
    ask("DELETE", "/api/config/held", 200)
    ask("DELETE", "/api/config/changes/{path}", 200, part="bins")
    ask("DELETE", "/api/config/changes/{path}", 404, part="bins")
    ask("DELETE", "/api/config/changes", 200)
    ask("POST", "/api/config/reload", 200)
    ask("POST", "/api/setup", 200)
    ask("GET", "/api/live", 426)
    ask("GET", "/page/{file}", 200, part=re.search(r"page/([\w.-]+\.js)", ask("GET", "/", 200))[1])
    ask("GET", "/manual", 302)
    ask("GET", "/manual/{file}", 404, part="nothing.html")
    for path in ["/metrics", "/healthz", "/livez", "/readyz", "/api", "/api/openapi.json"]:
        ask("GET", path, 200)
    for name in ["status", "config", "config/state", "outputs", "save", "values", "setup", "setup/notes"]:
        ask("GET", f"/api/{name}", 200)
    assert tried == operations(description)
