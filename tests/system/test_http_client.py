"""`ringstream ctl` against servers that are no Ringstream service."""

import os
import select
import socket
import subprocess

import pytest

from tests.support.service import PATIENCE

TOKEN = "a-token-for-this-test"


@pytest.fixture
def bystander():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert not select.select([listener], [], [], 0)[0], "another server was asked"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("HTTP/1.1 307 Moved\r\nLocation: {bystander}/\r\nContent-Length: 0\r\n\r\n", "answered with status 307"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{{}}", "its answer was cut short"),
        ("SSH-2.0\r\n", "it gave no HTTP answer"),
    ],
    ids=["redirect", "cut short", "other protocol"],
)
def test_the_token_goes_to_the_named_server_alone(program, bystander, answer, cause):
    proxies = dict.fromkeys(["http_proxy", "all_proxy"], bystander) | {"no_proxy": "", "NO_PROXY": ""}
    environment = os.environ | proxies | {"RINGSTREAM_TOKEN": TOKEN}
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        command = [program, "ctl", "--http", f"127.0.0.1:{server.getsockname()[1]}", "reload"]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
            with server.accept()[0] as connection, connection.makefile() as request:
                head = list(iter(lambda: request.readline().strip(), ""))
                connection.sendall(answer.format(bystander=bystander).encode())
            log = process.communicate(timeout=PATIENCE)[1]
    assert head[0] == "POST /api/config/reload HTTP/1.1" and f"Authorization: Bearer {TOKEN}" in head
    assert process.returncode == 1 and cause in log
