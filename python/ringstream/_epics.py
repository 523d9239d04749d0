"""The pvAccess side of ringstream-epics."""

from __future__ import annotations

import argparse
import threading
from contextlib import ExitStack
from functools import partial
from typing import Any

from p4p.client.thread import Context
from p4p.nt import NTEnum, NTScalar
from p4p.server import Server
from p4p.server.thread import SharedPV

from ringstream._bridge import Bridge, Reading
from ringstream._bridge_points import PROBLEM, STATE, Point
from ringstream._errors import Error, InputError
from ringstream._messages import log

_CODES = {"boolean": "?", "integer": "l", "number": "d", "text": "s", "array": "ad"}
_MINOR, _MAJOR, _INVALID = 1, 2, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prefix", help="what the PVs' names begin with, such as BL7:RS:")


def _severity(point: Point, reading: Reading) -> int:
    if not reading.valid:
        return _INVALID
    if point is STATE:
        return {"unreachable": _MAJOR, "behind": _MINOR}.get(reading.value, 0)
    return _MAJOR if (point is PROBLEM and reading.value) or (point.path == ("last", "ok") and not reading.value) else 0


class _Channel:
    def __init__(self, bridge: Bridge, point: Point) -> None:
        self._bridge, self._point = bridge, point
        is_choice = point.kind == "choice"
        self._type = NTEnum.buildType() if is_choice else NTScalar.buildType(_CODES[point.kind], display=True)
        first = self._value(bridge.reading(point))
        if is_choice:
            first["value.choices"] = point.choices
        elif "display" in first:
            first["display.description"] = point.description
            if point.low is not None and point.high is not None:
                first["display.limitLow"], first["display.limitHigh"] = point.low, point.high
        self.pv = SharedPV(handler=self, initial=first)

    def show(self, reading: Reading) -> None:
        self.pv.post(self._value(reading))

    def put(self, _pv: Any, operation: Any) -> None:
        given = operation.value()
        try:
            if not given.changed("value") and not (self._point.choices and given.changed("value.index")):
                raise InputError("the put has no value")
            if self._point.choices and not 0 <= given["value.index"] < len(self._point.choices):
                raise InputError(f"the index is {given['value.index']}; expected one of {self._point.choices}")
            value = self._point.choices[given["value.index"]] if self._point.choices else given["value"]
            self._bridge.write(self._point, value)
        except Error as error:
            operation.done(error=str(error))
        else:
            operation.done()

    def _value(self, reading: Reading) -> Any:
        value = self._type()
        if self._point.choices:
            value["value.index"] = self._point.choices.index(reading.value)
        else:
            value["value"] = reading.value
        if reading.unit and "display" in value:
            value["display.units"] = reading.unit
        value["alarm.severity"] = _severity(self._point, reading)
        value["timeStamp.secondsPastEpoch"] = int(reading.time)
        value["timeStamp.nanoseconds"] = int(reading.time % 1 * 1e9)
        return value


def _pass_on(bridge: Bridge, name: str, update: Any) -> None:
    if isinstance(update, Exception):
        log.info("%s has no value until %s is connected", name, bridge.inputs[name])
        bridge.values.give(name, None)
        return
    value = update.get("value.index", update.get("value"))
    when = update.get("timeStamp.secondsPastEpoch", 0) + 1e-9 * update.get("timeStamp.nanoseconds", 0)
    is_valid = update.get("alarm.severity", 0) < _INVALID
    bridge.values.give(name, value if is_valid else None, update.get("display.units", ""), when)


def serve(bridge: Bridge, options: argparse.Namespace) -> None:
    """Until it is interrupted."""
    channels = {point: _Channel(bridge, point) for point in bridge.points}
    pvs = {options.prefix + ":".join(point.path): channel.pv for point, channel in channels.items()}
    with ExitStack() as stack:
        stack.enter_context(Server(providers=[pvs]))
        bridge.start(lambda point, reading: channels[point].show(reading))
        if bridge.inputs:
            context = stack.enter_context(Context("pva", nt=False))
            for name, pv in bridge.inputs.items():
                stack.enter_context(context.monitor(pv, partial(_pass_on, bridge, name), notify_disconnect=True))
        log.info("ready: %d PVs, such as %sstate", len(pvs), options.prefix)
        threading.Event().wait()
