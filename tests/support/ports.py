"""Loopback ports for the processes that tests start."""

import random
import socket

_port_claims = []


def _unused_port():
    """The kernel gives ports this low to nobody by itself, and the claim keeps other test processes off."""
    for port in random.SystemRandom().sample(range(20000, 30000), 100):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0ringstream-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        if len(_port_claims) > 32:
            _port_claims.pop(0).close()
        return port
    raise AssertionError("no port is free")


def unused_ports(count):
    return [_unused_port() for _ in range(count)]
