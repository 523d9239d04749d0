"""An oven's server and a bridge's client, on p4p or PyTango. It runs the calls that come pickled on standard input."""

import os
import pickle
import sys
import threading
import time

UNITS = {"temperature": "K", "pressure": "bar"}


class Epics:
    def __init__(self, *_):
        from p4p.client.thread import Context
        from p4p.nt import NTScalar
        from p4p.server import Server
        from p4p.server.thread import SharedPV

        self.pvs = {
            name: SharedPV(nt=NTScalar("d", display=True), initial={"value": 300, "display.units": unit})
            for name, unit in UNITS.items()
        }
        self.server = Server([{f"OVEN:{name}": pv for name, pv in self.pvs.items()}])
        self.context = Context("pva", nt=False)
        self.seen = []

    def set(self, name, value):
        self.pvs[name].post(value, timestamp=time.time(), severity=0)

    def invalidate(self, name):
        self.pvs[name].post({"alarm.severity": 3})

    def keep_posting(self, name):
        def post():
            while True:
                self.set(name, float(self.pvs[name].current()))
                time.sleep(0.05)

        threading.Thread(target=post, daemon=True).start()

    def stop_server(self):
        self.server.stop()

    def _get(self, path):
        return self.context.get("RS:" + ":".join(path), timeout=60)

    def get(self, *path):
        got = self._get(path)
        if got["alarm.severity"] == 3:
            return None
        return got["value.choices"][got["value.index"]] if "value.index" in got else got["value"]

    def state(self):
        return self.get("state")

    def unit(self, *path):
        return self._get(path)["display.units"]

    def missing(self, paths):
        got = self.context.get(["RS:" + ":".join(path) for path in paths], throw=False, timeout=30)
        return [path for path, each in zip(paths, got, strict=True) if isinstance(each, Exception)]

    def put(self, path, value):
        from p4p.client.thread import RemoteError

        if "value.index" in (now := self._get(path)):
            value = {"value.index": now["value.choices"].index(value)}
        try:
            self.context.put("RS:" + ":".join(path), value, timeout=60)
        except RemoteError as error:
            return str(error)
        return None

    def unset(self, *path):
        return self.put(path, float("nan"))

    def watch(self, *path):
        self.subscription = self.context.monitor("RS:" + ":".join(path), lambda got: self.seen.append(got["value"]))

    def watched(self):
        return self.seen


class Tango:
    def __init__(self, own_port, bridge_port):
        import subprocess

        import tango

        self.tango = tango
        command = [sys.executable, __file__, "oven", own_port]
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.server.stdout.readline()
        self.oven = tango.DeviceProxy(f"tango://127.0.0.1:{own_port}/test/oven/1#dbase=no")
        self.address = f"tango://127.0.0.1:{bridge_port}/test/ringstream/1#dbase=no"
        self._bridge = None
        self.seen = []

    @property
    def bridge(self):
        if self._bridge is None:
            self._bridge = self.tango.DeviceProxy(self.address)
            self._bridge.set_timeout_millis(60_000)
        return self._bridge

    def set(self, name, value):
        self.oven.write_attribute(name, value)

    def invalidate(self, name):
        self.set(name, -1)

    def keep_posting(self, name):
        """Each reading has a new time."""

    def stop_server(self):
        self.server.kill()

    def get(self, *path):
        got, config = self.bridge.read_attribute("_".join(path)), self.bridge.get_attribute_config("_".join(path))
        return config.enum_labels[got.value] if config.enum_labels and got.value is not None else got.value

    def state(self):
        return {"ON": "waiting", "RUNNING": "running", "FAULT": "unreachable"}[str(self.bridge.state())]

    def unit(self, *path):
        return self.bridge.get_attribute_config("_".join(path)).unit

    def missing(self, paths):
        names = set(self.bridge.get_attribute_list())
        return [path for path in paths if "_".join(path) not in names]

    def put(self, path, value):
        labels = list(self.bridge.get_attribute_config("_".join(path)).enum_labels)
        try:
            self.bridge.write_attribute("_".join(path), labels.index(value) if labels else value)
        except self.tango.DevFailed as error:
            return error.args[0].desc
        return None

    def unset(self, *path):
        self.bridge.Init()
        self.tango.DeviceProxy(self.bridge.adm_name()).DevRestart("test/ringstream/1")
        return self.bridge.Unset("_".join(path))

    def watch(self, *path):
        def hear(event):
            self.seen.append(None if event.err else event.attr_value.value)

        self.bridge.subscribe_event("_".join(path), self.tango.EventType.CHANGE_EVENT, hear)

    def watched(self):
        return self.seen


def serve_tango_oven(port):
    """Its temperature sends change events, and its pressure does not. It ends with its standard input."""
    from tango import AttrQuality
    from tango.server import Device, attribute

    class Oven(Device):
        def init_device(self):
            self.numbers = dict.fromkeys(UNITS, 300.0)
            self.set_change_event("temperature", True, False)

        def reading(self, name):
            quality = AttrQuality.ATTR_VALID if self.numbers[name] > 0 else AttrQuality.ATTR_INVALID
            return self.numbers[name], time.time(), quality

        @attribute(dtype=float, unit="K")
        def temperature(self):
            return self.reading("temperature")

        @temperature.write
        def temperature(self, value):
            self.numbers["temperature"] = value
            self.push_change_event("temperature", *self.reading("temperature"))

        @attribute(dtype=float, unit="bar")
        def pressure(self):
            return self.reading("pressure")

        @pressure.write
        def pressure(self, value):
            self.numbers["pressure"] = value

    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
    arguments = ["test", "-nodb", "-dlist", "test/oven/1", "-ORBendPoint", f"giop:tcp:127.0.0.1:{port}"]
    Oven.run_server(arguments, msg_stream=None, post_init_callback=lambda: print(flush=True))


def main(kind, *ports):
    if kind == "oven":
        return serve_tango_oven(*ports)
    system = {"epics": Epics, "tango": Tango}[kind](*ports)
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(system, method)(*arguments), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
