"""A client of the live view's feed, as server/live/topics.hpp describes it."""

import json
import time
import urllib.parse
import urllib.request

import numpy as np
from websockets.sync.client import connect

from tests.support.service import PATIENCE


def decode_feed(data):
    length = int.from_bytes(data[:4], "little")
    message = json.loads(data[4 : 4 + length])
    end = 4 + length
    for item in message["arrays"]:
        start = -(-end // 8) * 8
        array = np.frombuffer(data, item["dtype"], int(np.prod(item["shape"])), start).reshape(item["shape"])
        message[item["name"]] = array
        end = start + array.nbytes
    assert 0 <= len(data) - end < 8
    return message


def ask_picture(service, what, preview, **parameters):
    """A window, a pixel or the edition of the frame of a `preview` message."""
    query = urllib.parse.urlencode({"picture": preview["picture"]} | parameters)
    address = f"http://127.0.0.1:{service.http_port}/api/live/picture/{what}?{query}"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=PATIENCE) as response:
        return decode_feed(response.read())


class Feed:
    """Use as `with Feed(service, "newest/radial") as feed:`."""

    def __init__(self, service, *topics, query=""):
        self.topics = list(topics)
        self.last = {}
        self._connecting = connect(
            f"ws://127.0.0.1:{service.http_port}/api/live?{query}",
            proxy=None,
            max_size=None,
            ping_interval=None,
            open_timeout=PATIENCE,
            close_timeout=1,
        )

    def __enter__(self):
        self.socket = self._connecting.__enter__()
        return self

    def __exit__(self, *exception):
        self._connecting.__exit__(*exception)

    def ask(self):
        self.socket.send(json.dumps({"topics": self.topics}))

    def receive(self):
        """One update's messages, by topic."""
        update = {}
        while "progress" not in update and "error" not in update:
            message = decode_feed(self.socket.recv(PATIENCE))
            update[message["topic"]] = message
        self.last |= update
        return update

    def update(self):
        self.ask()
        return self.receive()

    def until(self, topic, condition=lambda message: True):
        deadline = time.monotonic() + PATIENCE
        while not (topic in self.last and condition(self.last[topic])):
            assert time.monotonic() < deadline, f"the awaited {topic} did not come"
            self.update()
        return self.last[topic]
