"""Several hosts on one machine: network namespaces joined by a switch, with no way out to the real network."""

import contextlib
import ctypes
import os
import secrets
import shutil
import subprocess
from dataclasses import dataclass

import pytest

_CLONE_NEWNET = 0x40000000


def _ip(*arguments):
    program = shutil.which("ip", path=os.environ["PATH"] + ":/usr/sbin:/sbin") or "ip"
    subprocess.run([program, *arguments], check=True, capture_output=True, text=True, timeout=60)


def _join(namespace_file):
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns failed")


@dataclass(frozen=True)
class Host:
    address: str
    namespace: str
    switch: str
    switch_port: str

    @contextlib.contextmanager
    def entered(self):
        """Sockets, threads and processes that this thread makes meanwhile are on the host, and stay there.

        ZeroMQ connects on its context's thread, so make the context and its sockets inside.
        """
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as there:
            _join(there)
            try:
                yield self
            finally:
                _join(home)

    def cut(self):
        """From now on packets to and from the host vanish, and nobody is told."""
        _ip("-n", self.switch, "link", "set", self.switch_port, "nomaster")

    def restore(self):
        _ip("-n", self.switch, "link", "set", self.switch_port, "master", "switch")


@contextlib.contextmanager
def hosts(count):
    """Use as `with hosts(2) as (server, client):`. Skips the test where namespaces cannot be made."""
    prefix = f"ringstream-{secrets.token_hex(4)}"
    switch = f"{prefix}-switch"
    made = [Host(f"192.0.2.{n}", f"{prefix}-{n}", switch, f"port{n}") for n in range(1, count + 1)]
    with contextlib.ExitStack() as cleanup:

        def add_namespace(name):
            _ip("netns", "add", name)
            cleanup.callback(_ip, "netns", "delete", name)

        try:
            add_namespace(switch)
            _ip("-n", switch, "link", "add", "switch", "up", "type", "bridge")
            for host in made:
                add_namespace(host.namespace)
                peer = ("peer", "name", "eth0", "netns", host.namespace)
                _ip("-n", switch, "link", "add", host.switch_port, "up", "type", "veth", *peer)
        except FileNotFoundError:
            pytest.skip("network namespaces need iproute2")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for host in made:
            _ip("-n", host.namespace, "address", "add", f"{host.address}/24", "dev", "eth0")
            _ip("-n", host.namespace, "link", "set", "eth0", "up")
            _ip("-n", host.namespace, "link", "set", "lo", "up")
            host.restore()
        yield made
