"""Centres a sample along the beam with Bluesky, on the fitted position of a ring.

A sample that stands too near the detector gives rings that are too small. So the plan scans z, and moves to where the
ring has the q that it should have. The detector and the motor are made up, and the service runs in this process. At a
beamline, keep `centre` and the `Ringstream` device, and give that your service's address.

Needs: pip install 'ringstream[bluesky]'
Usage: python bluesky_centring.py [--save FOLDER]
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import numpy as np
import ringstream
import zmq
from bluesky.preprocessors import subs_wrapper
from bluesky.run_engine import RunEngine
from bluesky.utils import MsgGenerator
from ophyd_async.core import AsyncStatus, SignalRW, StandardReadable, init_devices, soft_signal_rw
from ringstream.bluesky import Ringstream

RING = 20.11  # CeO2's 111, in 1/nm
SIDE, PIXEL, DISTANCE, WAVELENGTH = 200, 4e-4, 0.1, 1e-10
CALIBRATION = f"""poni_version: 2.1
Detector: Detector
Detector_config: {{"pixel1": {PIXEL}, "pixel2": {PIXEL}, "max_shape": [{SIDE}, {SIDE}], "orientation": 3}}
Distance: {DISTANCE}
Poni1: {SIDE * PIXEL / 2}
Poni2: {SIDE * PIXEL / 2}
Rot1: 0
Rot2: 0
Rot3: 0
Wavelength: {WAVELENGTH}
"""


class MadeUpEiger(StandardReadable):
    """Streams one frame at each trigger. Its sample is in place when z is 1.3 mm."""

    def __init__(self, z: SignalRW[float], stream: zmq.Socket[bytes]) -> None:
        self._get_z, self._stream, self._series = z.get_value, stream, itertools.count(1)
        super().__init__()

    @AsyncStatus.wrap
    async def trigger(self) -> None:
        radius = PIXEL * np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
        angle = np.arctan2(radius, DISTANCE - (await self._get_z() - 1.3) / 1000)
        q = 4e-9 * np.pi / WAVELENGTH * np.sin(angle / 2)
        series = next(self._series)
        frame = np.random.default_rng(series).poisson(20 + 2000 * np.exp(-0.5 * ((q - RING) / 0.25) ** 2))
        layout = {"htype": "dimage_d-1.0", "shape": [SIDE, SIDE], "type": "uint16", "encoding": "<"}
        self._send({"htype": "dheader-1.0", "series": series, "header_detail": "basic"}, {"nimages": 1, "ntrigger": 1})
        self._send({"htype": "dimage-1.0", "series": series, "frame": 0}, layout, frame.astype("<u2").tobytes(), {})
        self._send({"htype": "dseries_end-1.0", "series": series})

    def _send(self, *parts: Any) -> None:
        self._stream.send_multipart([part if isinstance(part, bytes) else json.dumps(part).encode() for part in parts])


def centre(detector: Any, reducer: Ringstream, z: SignalRW[float]) -> MsgGenerator[None]:
    points = []

    def note(_kind: str, event: dict[str, Any]) -> None:
        points.append((event["data"]["reducer-ring"], event["data"][z.name]))
        print("z = {1:5.2f} mm: the ring is at {0:.4f} 1/nm".format(*points[-1]))

    yield from subs_wrapper(bp.scan([detector, reducer], z, -2, 4, num=7), {"event": note})
    rings, positions = np.transpose(points)
    found = np.polynomial.Polynomial.fit(rings, positions, deg=2)(RING)
    yield from bps.mv(z, found)
    yield from subs_wrapper(bp.count([detector, reducer, z]), {"event": note})
    print(f"The sample is centred at z = {found:.1f} mm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--save", default="scans", help="where each run's file goes (default: %(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context, context.socket(zmq.PUSH) as stream:
        poni = Path(folder, "calibration.poni")
        poni.write_text(CALIBRATION)
        source = f"tcp://127.0.0.1:{stream.bind_to_random_port('tcp://127.0.0.1')}"
        wiring: dict[str, Any] = {"publish": "tcp://127.0.0.1:*", "http": "127.0.0.1:0", "save": options.save}
        with ringstream.serve(source, poni=poni, bins=300, reductions={"ceria": {"fit": [18, 22]}}, **wiring) as server:
            engine = RunEngine()
            with init_devices():
                z = soft_signal_rw(float, units="mm")
                eiger = MadeUpEiger(z, stream)
                reducer = Ringstream(server.client, read={"ring": "ceria.centre"}, run_engine=engine)
            engine(centre(eiger, reducer, z))
            reducer.close()


if __name__ == "__main__":
    main()
