"""The Tango side of ringstream-tango."""

from __future__ import annotations

import argparse
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import tango
from tango.server import Device, attribute, command, run

from ringstream._bridge import Bridge, Reading
from ringstream._bridge_points import PROBLEM, STATE, Point
from ringstream._errors import Error, InputError, ServiceError
from ringstream._messages import log

_TYPES = {"boolean": bool, "integer": tango.DevLong64, "number": float, "text": str, "array": (float,)}
_STATES = {"unreachable": "FAULT", "waiting": "ON", "running": "RUNNING", "behind": "ALARM"}
_LONGEST_ARRAY = 1 << 22


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("instance", help="of the server Ringstream in the database, whose devices have the class Ringstream")
    add("--device", metavar="NAME", help="do without a database, as this device, such as bl7/ringstream/1")
    add("--listen", default="127.0.0.1:8610", metavar="HOST:PORT", help="where, in that case (default: %(default)s)")
    add("--poll", type=float, default=0.1, metavar="SECONDS", help="between readings of a value (default: %(default)s)")


def _name_of(point: Point) -> str:
    return "_".join(point.path)


def _tango_text(text: str) -> str:
    """Tango's strings are Latin-1."""
    return text.encode("latin-1", "backslashreplace").decode("latin-1")


def _tango_value(point: Point, reading: Reading) -> tuple[Any, float, Any]:
    quality = tango.AttrQuality.ATTR_VALID if reading.valid else tango.AttrQuality.ATTR_INVALID
    value = point.choices.index(reading.value) if point.choices else reading.value
    return _tango_text(value) if isinstance(value, str) else value, reading.time, quality


def _state_of(bridge: Bridge) -> tuple[Any, str]:
    state, problem = bridge.reading(STATE).value, bridge.reading(PROBLEM).value
    name = "ALARM" if problem and state != "unreachable" else _STATES[state]
    return getattr(tango.DevState, name), _tango_text(f"The service is {state}" + (problem and f": {problem}"))


def _attribute(bridge: Bridge, point: Point) -> Any:
    def read(_device: Any, _attribute: Any) -> Any:
        return _tango_value(point, bridge.reading(point))

    def write(_device: Any, written: Any) -> None:
        value = written.get_write_value()
        _change(bridge, point, point.choices[value] if point.choices else value)

    keys: dict[str, Any] = {"name": _name_of(point), "doc": _tango_text(point.description), "fget": read}
    keys |= {"dtype": tango.DevEnum, "enum_labels": point.choices} if point.choices else {"dtype": _TYPES[point.kind]}
    keys |= {"max_dim_x": _LONGEST_ARRAY} if point.kind == "array" else {}
    keys |= {"unit": _tango_text(point.unit)} if point.unit else {}
    keys |= {"fset": write, "access": tango.AttrWriteType.READ_WRITE} if point.writable else {}
    return attribute(**keys)


def _change(bridge: Bridge, point: Point, value: Any) -> None:
    try:
        bridge.write(point, value)
    except Error as error:
        tango.Except.throw_exception("Refused", _tango_text(str(error)), _name_of(point))


def _device_class(bridge: Bridge, pusher: _EventPusher, stop: Callable[[], None]) -> type:
    class Ringstream(Device):  # type: ignore[misc]
        """A Ringstream service."""

        def init_device(self) -> None:
            super().init_device()
            for name in ("State", "Status"):
                self.set_change_event(name, True, False)
            self.show_state()
            with pusher.pushing:
                pusher.devices.append(self)

        def delete_device(self) -> None:
            with pusher.pushing:
                pusher.devices.remove(self)
            if tango.Util.instance().is_svr_shutting_down():
                stop()

        @command(dtype_in=str, doc_in="The attribute of a setting, which goes back to its default")  # type: ignore[untyped-decorator]
        def Unset(self, name: str) -> None:
            """Tango lets no client write NaN."""
            point = next((point for point in bridge.points if _name_of(point).lower() == name.lower()), None)
            if point is None:
                tango.Except.throw_exception("Refused", f"there is no attribute '{name}'", "Unset")
            else:
                _change(bridge, point, None)

        def initialize_dynamic_attributes(self) -> None:
            for point in bridge.points:
                if point is not STATE:
                    self.add_attribute(_attribute(bridge, point))
                    self.set_change_event(_name_of(point), True, False)

        def dev_state(self) -> Any:
            return _state_of(bridge)[0]

        def dev_status(self) -> str:
            return _state_of(bridge)[1]

        def show_state(self) -> None:
            state, status = _state_of(bridge)
            self.set_state(state)
            self.set_status(status)

    return Ringstream


class _EventPusher:
    """Pushing takes the device's lock, which a write holds while it waits for the bridge. So it has its own thread."""

    def __init__(self) -> None:
        self.devices: list[Any] = []
        # A device must not be deleted meanwhile.
        self.pushing = threading.Lock()
        self._waiting: dict[Point, Reading] = {}
        self._units: dict[Point, str] = {}
        self._news = threading.Condition()

    def show(self, point: Point, reading: Reading) -> None:
        with self._news:
            self._waiting[point] = reading
            self._news.notify()

    def run(self, closed: threading.Event) -> None:
        with tango.EnsureOmniThread():
            while not closed.is_set():
                with self._news:
                    self._news.wait_for(lambda: self._waiting, 0.1)
                    waiting, self._waiting = self._waiting, {}
                for point, reading in waiting.items():
                    try:
                        with self.pushing:
                            self._push(point, reading)
                    except tango.DevFailed as error:
                        log.warning("no event for %s: %s", _name_of(point), error.args[0].desc)

    def _push(self, point: Point, reading: Reading) -> None:
        for device in self.devices:
            if point in (STATE, PROBLEM):
                device.show_state()
                device.push_change_event("State")
                device.push_change_event("Status")
            if point is STATE:
                continue
            if reading.unit and reading.unit != self._units.get(point, point.unit):
                own = device.get_device_attr().get_attr_by_name(_name_of(point))
                properties = own.get_properties()
                properties.unit = _tango_text(reading.unit)
                own.set_properties(properties)
            device.push_change_event(_name_of(point), *_tango_value(point, reading))
        self._units[point] = reading.unit or self._units.get(point, point.unit)


class _Input:
    """An attribute that is read again and again. Where it sends change events, those bring news sooner."""

    def __init__(self, bridge: Bridge, name: str) -> None:
        self._bridge, self._name, self._address = bridge, name, bridge.inputs[name]
        self._unit = ""
        self._newest = 0.0
        self._lock = threading.Lock()

    def run(self, closed: threading.Event, period: float) -> None:
        said = None
        with tango.EnsureOmniThread():
            while not closed.is_set():
                try:
                    self._follow(closed, period)
                except tango.DevFailed as error:
                    if said != error.args[0].reason:
                        log.warning("%s has no value: %s: %s", self._name, self._address, error.args[0].desc.strip())
                    said = error.args[0].reason
                    with self._lock:
                        self._newest = 0
                        self._bridge.values.give(self._name, None)
                    closed.wait(1)

    def _follow(self, closed: threading.Event, period: float) -> None:
        proxy = tango.AttributeProxy(self._address)
        unit = proxy.get_config().unit
        self._unit = "" if unit == "No unit" else unit
        self._take(proxy.read())
        subscription = None
        with suppress(tango.DevFailed):
            subscription = proxy.subscribe_event(tango.EventType.CHANGE_EVENT, self._hear)
        try:
            while not closed.wait(period):
                self._take(proxy.read())
        finally:
            if subscription is not None:
                proxy.unsubscribe_event(subscription)

    def _hear(self, event: Any) -> None:
        if not event.err:
            self._take(event.attr_value)

    def _take(self, reading: Any) -> None:
        when = reading.time.totime()
        with self._lock:
            # A reading may be overtaken by an event. One that is much older shows that the clock was set back.
            if self._newest - 10 < when < self._newest:
                return
            self._newest = when
            self._bridge.values.give(self._name, reading.value, self._unit, when)


def serve(bridge: Bridge, options: argparse.Namespace) -> None:
    """Until it is interrupted."""
    if not options.poll > 0:
        raise InputError(f"--poll is {options.poll}; expected seconds above 0")
    arguments = ["Ringstream", options.instance]
    if options.device:
        arguments += ["-nodb", "-dlist", options.device, "-ORBendPoint", f"giop:tcp:{options.listen}"]
    closed = threading.Event()
    pusher = _EventPusher()
    threads = [threading.Thread(target=pusher.run, args=[closed], daemon=True)]
    for name in bridge.inputs:
        threads.append(threading.Thread(target=_Input(bridge, name).run, args=[closed, options.poll], daemon=True))

    def begin() -> None:
        bridge.start(pusher.show)
        for thread in threads:
            thread.start()
        log.info(
            "ready: %s", ", ".join(device.get_name() for device in pusher.devices) or "no device is in the database"
        )

    def stop() -> None:
        """Tango takes itself down before `run` returns, and these threads must be out of it by then."""
        closed.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()

    try:
        classes = [_device_class(bridge, pusher, stop)]
        run(classes, args=arguments, msg_stream=None, post_init_callback=begin, raises=True)
    except tango.DevFailed as error:
        raise ServiceError(f"Tango has failed: {error.args[0].desc.strip()}") from None
