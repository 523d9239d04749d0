"""Who may change what, and which files a change may read."""

import contextlib
import os
import socket
import subprocess

import h5py
import numpy as np
import pytest

from tests.support.control import patch, refusal, state
from tests.support.saving import SHAPE, call, saving_service
from tests.support.service import PATIENCE
from tests.support.serving import eventually

TOKEN = "only-for-this-test"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Changes may read in `inputs`, and not in `inputs_private`."""
    folder = tmp_path_factory.mktemp("access")
    inputs, private = folder / "inputs", folder / "inputs_private"
    for place in (inputs, private):
        place.mkdir()
        np.save(place / "image.npy", np.eye(*SHAPE))
        with h5py.File(place / f"{place.name}.h5", "w") as file:
            file["image"] = np.eye(*SHAPE)
    (inputs / "near.npy").symlink_to(inputs / "image.npy")
    (inputs / "far.npy").symlink_to(private / "image.npy")
    (inputs / "door").symlink_to(private)
    os.mkfifo(inputs / "pipe.npy")
    with h5py.File(inputs / "links.h5", "w") as file:
        file["near"] = h5py.ExternalLink("inputs.h5", "image")
        file["far"] = h5py.ExternalLink(private / "inputs_private.h5", "image")
        layout = h5py.VirtualLayout(SHAPE, "f8")
        layout[...] = h5py.VirtualSource(private / "inputs_private.h5", "image", SHAPE)
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", SHAPE, "u1", external=[(str(private / "image.npy"), 0, np.prod(SHAPE))])
    return folder


@pytest.fixture(scope="module")
def service(program, folder):
    flags = ["--input-folder", folder / "inputs", "--allow-host", "Reduce.test"]
    with saving_service(program, folder, *flags) as running:
        yield running


def changing_routes(service):
    routes = [route.replace("*", "mask").split() for route in call(service, "GET", "/api")["routes"]]
    changing = [route for route in routes if route[0] != "GET"]
    assert len(changing) >= 9
    return changing


@pytest.mark.parametrize("location", ["image.npy", "near.npy", "links.h5::near"])
def test_files_in_an_input_folder_can_be_named(service, folder, location):
    assert patch(service, mask=location)["settings"]["mask"] == f"{folder}/inputs/{location}"


@pytest.mark.parametrize(
    ("location", "reason"),
    [
        ("{}/inputs_private/image.npy", "outside the folders"),
        ("{}/inputs_private/absent.npy", "outside the folders"),
        ("../inputs_private/inputs_private.h5::image", "outside the folders"),
        ("far.npy", "outside the folders"),
        ("door/image.npy", "outside the folders"),
        ("door/../calibration.poni", "outside the folders"),
        ("links.h5::far", "leads outside"),
        ("links.h5::virtual", "leads outside"),
        ("links.h5::raw", "raw files"),
        ("pipe.npy", "there is no file"),
        ("far.npy\0/../image.npy", "NUL"),
    ],
    ids=repr,
)
def test_files_elsewhere_cannot(service, folder, location, reason):
    answer = refusal(service, "PATCH", "/api/config", {"mask": ["image.npy", location.format(folder)]})
    assert (answer["field"], reason in answer["error"]) == ("mask", True), answer


def test_every_key_that_names_a_file_is_confined(service):
    top = [({key: "far.npy"}, key) for key in ("poni", "mask", "inverted_mask", "flat", "dark", "background")]
    inner = [
        ({"reductions": {"a": {k: "far.npy"}}}, f"reductions.a.{k}") for k in ("flat", "dark", "background", "labels")
    ]
    for changes, field in [*top, *inner, ({"inverted-mask": "far.npy"}, "inverted_mask")]:
        answer = refusal(service, "PATCH", "/api/config", changes)
        assert (answer["field"], "outside the folders" in answer["error"]) == (field, True)


def test_an_upload_cannot_link_its_way_out(service, folder):
    contents = (folder / "inputs/links.h5").read_bytes()
    assert "leads outside" in refusal(service, "PUT", "/api/uploads/mask?dataset=far", contents)["error"]
    assert service.request("PUT", "/api/uploads/token_file", b"0123456789abcdef")[0] == 404


def test_another_site_s_page_changes_nothing(service):
    before, port = state(service), service.http_port
    foreign = [{"Origin": origin} for origin in ("http://other.test", "null", f"http://127.0.0.1:{port + 1}")]
    rebound = {"Host": f"other.test:{port}", "Origin": f"http://other.test:{port}"}
    for method, path in changing_routes(service):
        for headers in [*foreign, rebound]:
            assert service.request(method, path, {"bins": 5}, headers)[0] == 403, (path, headers)
    assert state(service) == before

    status, text = service.request("GET", "/api/status", headers=rebound)
    assert (status, "--allow-host other.test" in text) == (403, True)
    for probed in ("/metrics", "/healthz", "/livez", "/readyz"):
        assert service.request("GET", probed, headers=rebound)[0] == 200, probed
    for host in (f"localhost:{port}", f"reduce.test:{port}", socket.gethostname(), f"[::1]:{port}"):
        assert service.request("PATCH", "/api/config", {}, {"Host": host, "Origin": f"http://{host}"})[0] == 200


def test_web_sockets_are_for_our_own_page_and_leave_threads_for_the_rest(service):
    def handshake(stack, host="localhost", origin="http://localhost"):
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", service.http_port), PATIENCE))
        upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
        head = f"GET /api/live HTTP/1.1\r\nHost: {host}\r\nOrigin: {origin}\r\n{upgrade}{key}\r\n"
        connection.sendall(head.encode())
        return int(connection.recv(4096).split()[1])

    with contextlib.ExitStack() as stack:
        assert handshake(stack, origin="http://other.test") == 403
        assert handshake(stack, "other.test", "http://other.test") == 403
        assert [handshake(stack) for _ in range(33)] == [101] * 32 + [503]
        assert patch(service, bins=5)["settings"]["bins"] == 5
    with contextlib.ExitStack() as stack:
        eventually(lambda: handshake(stack) == 101)


def test_bodies_and_uploads_are_limited(service):
    assert service.request("PATCH", "/api/config", b"{}".ljust(1 << 20))[0] == 200
    assert service.request("PATCH", "/api/config", b"{}".ljust((1 << 20) + 1))[0] == 413
    announced = {"Content-Length": str((256 << 20) + 1), "Expect": "100-continue"}
    assert service.request("PUT", "/api/uploads/mask", b"", announced) == (413, '{"error":"the body is over 256 MiB"}')
    assert "not a known image" in refusal(service, "PUT", "/api/uploads/mask", b"x" * (3 << 20))["error"]


def test_an_upload_that_is_cut_short_is_not_applied(service, folder):
    before, poni = state(service), (folder / "calibration.poni").read_bytes()
    with socket.create_connection(("127.0.0.1", service.http_port), PATIENCE) as connection:
        head = f"PUT /api/uploads/poni HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(poni) + 1}\r\n\r\n"
        connection.sendall(head.encode() + poni)
        connection.shutdown(socket.SHUT_WR)
        assert b"cut short" in connection.makefile("rb").read()
    assert state(service) == before


@pytest.mark.parametrize("given_by", ["file", "variable"])
def test_every_change_needs_the_token_once_there_is_one(program, tmp_path, given_by):
    (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode())
    flags = ["--token-file", str(tmp_path / "token")] if given_by == "file" else []
    environment = os.environ | ({} if flags else {"RINGSTREAM_TOKEN": TOKEN})
    with saving_service(program, tmp_path, *flags, env=environment) as service:
        wrong = [{"Authorization": text} for text in ("Bearer ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN * 2}", TOKEN)]
        for method, path in changing_routes(service):
            for headers in [{}, *wrong]:
                assert service.request(method, path, {"bins": 5}, headers)[0] == 401, (path, headers)
        assert (state(service)["revision"], state(service)["access"]) == (1, "token")

        ctl = [program, "ctl", "--http", f"127.0.0.1:{service.http_port}", "set", "bins=5"]
        without = subprocess.run(ctl, capture_output=True, text=True, timeout=PATIENCE)
        assert (without.returncode, "needs a token" in without.stderr) == (1, True)
        subprocess.run([*ctl, *flags], env=environment, check=True, timeout=PATIENCE)
        assert state(service)["settings"]["bins"] == 5
        assert TOKEN not in str(state(service)) + service.log()
