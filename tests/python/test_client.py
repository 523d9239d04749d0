"""The HTTP client, against the service."""

import socket

import numpy as np
import pytest
import ringstream

from tests.python.live import Live
from tests.support.saving import SHAPE, saving_service, whole_series

TOKEN = "a-token-for-the-client"


@pytest.fixture
def service(program, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    with saving_service(program, tmp_path, "--bins", 30, "--token-file", tmp_path / "token") as running:
        yield running


@pytest.fixture
def client(service):
    return ringstream.Client(f"127.0.0.1:{service.http_port}", token=TOKEN)


def test_changes_holds_uploads_and_resets(service, client, tmp_path):
    assert client.configure(bins=20, cake=(10, 4), range=(5, 100))["revision"] == 2
    assert client.config()["range"] == [5, 100]
    assert client.hold(unit="2th_deg")["held"] == {"unit": "2th_deg"}
    assert client.cancel_held()["held"] is None
    np.save(tmp_path / "all but one.npy", np.arange(np.prod(SHAPE)).reshape(SHAPE))
    assert "mask" in client.upload("mask", tmp_path / "all but one.npy", hold=True)["held"]
    service.reduce(whole_series(1, 1))
    assert client.latest("cake").intensity.shape == (1, 4, 10)
    assert 0 < np.isfinite(client.latest().intensity).sum() <= 2

    assert client.reset("bins")["sources"]["bins"] == "flag"
    assert client.reset()["changes"] == {}
    assert client.reload()["revision"] == client.config_state()["revision"] == 6


def test_refusals_name_the_field_and_the_token_is_needed(service, client, monkeypatch):
    with pytest.raises(ringstream.RefusedError, match=r"status 400: reductions\.fine\.bins is '0'") as refusal:
        client.configure(bins=10, reductions={"fine": {"bins": 0}})
    assert refusal.value.field == "reductions.fine.bins"

    address = f"127.0.0.1:{service.http_port}"
    monkeypatch.delenv("RINGSTREAM_TOKEN", raising=False)
    with pytest.raises(ringstream.ServiceError, match="status 401"):
        ringstream.Client(address).configure(bins=10)
    with pytest.raises(ringstream.InputError, match="token is unusable"):
        ringstream.Client(address, token=f"“{TOKEN}”")
    assert client.config()["bins"] == 30
    monkeypatch.setenv("RINGSTREAM_TOKEN", TOKEN)
    assert ringstream.Client(address).configure(bins=10)["settings"]["bins"] == 10


@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_a_server_s_own_client_has_its_token(sample, tmp_path, encoding):
    (tmp_path / "token").write_text(f"{TOKEN}\n", encoding)
    with Live(sample, token_file=tmp_path / "token") as live:
        assert live.server.client.configure(bins=10)["access"] == "token"


def test_steers_saving_and_sends_values(service, client):
    assert client.saving(name="scan", append=True)["append"]
    assert client.send_values({"x": np.array([1.5, 2.5])}, series=1, frame=0)["received"] == 2
    assert service.reduce(whole_series(1, 2))["radial"]["value_x"].tolist() == [1.5, 2.5]
    assert client.saving()["file"].endswith("scan.h5")
    assert client.close_file()["name"] == "scan"


def test_an_absent_service_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ringstream.ServiceError, match=f"cannot reach a service at {address}"):
            ringstream.Client(address).status()
