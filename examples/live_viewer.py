"""A live view of a service's pattern and cake. It runs on any machine that has pyqtgraph, Qt and the subscriber.

python examples/live_viewer.py tcp://server:5600
"""

import argparse
from typing import Any

import numpy as np
import pyqtgraph as pg
import ringstream

REDRAW_MILLISECONDS = 33


class Viewer:
    def __init__(self, endpoint: str, curve: str, image: str) -> None:
        self.curves = ringstream.subscribe(endpoint, curve, newest=True, events=True)
        self.images = ringstream.subscribe(endpoint, image, newest=True)
        self.drawn: set[str] = set()

        self.window = pg.GraphicsLayoutWidget(title="Ringstream", size=(900, 700), show=True)
        self.state = self.window.addLabel(f"Waiting for {endpoint}", row=0, col=0)
        self.curve_plot = self.window.addPlot(row=1, col=0, title=curve, labels={"left": "intensity"})
        self.curve = self.curve_plot.plot(pen="y", connect="finite")
        self.image_plot = self.window.addPlot(row=2, col=0, title=image)
        self.image = pg.ImageItem(axisOrder="row-major", colorMap="viridis")
        self.image_plot.addItem(self.image)

    def update(self) -> None:
        event = self.curves.receive(timeout=0)
        if isinstance(event, ringstream.Patterns):
            self.draw_curve(event)
        elif isinstance(event, ringstream.SeriesEnd):
            self.state.setText(f"Series {event.series} has ended: {event.reduced} of {event.received} frames reduced")
        if (patterns := self.images.receive(timeout=0)) is not None:
            self.draw_image(patterns)

    def draw_curve(self, patterns: ringstream.Patterns) -> None:
        self.curve.setData(patterns.radial, patterns.intensity[-1])
        self.curve_plot.setLabel("bottom", patterns.unit)
        self.state.setText(f"Series {patterns.series}, frame {patterns.frame[-1]}")
        self.drawn.add("curve")

    def draw_image(self, patterns: ringstream.Patterns) -> None:
        values: Any = patterns["intensity" if "intensity" in patterns else "data"][-1]
        if not np.isfinite(values).any():
            return
        low, high = np.nanpercentile(values, [1, 99.5])
        self.image.setImage(values, levels=(low, high if high > low else low + 1))
        if "azimuth" in patterns and min(values.shape) > 1:
            x, y = patterns.radial, patterns.azimuth
            width, height = x[1] - x[0], y[1] - y[0]
            self.image.setRect(x[0] - width / 2, y[0] - height / 2, width * len(x), height * len(y))
            self.image_plot.setLabels(bottom=patterns.unit, left="azimuth (degrees)")
        self.drawn.add("image")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("endpoint", nargs="?", default="tcp://127.0.0.1:5600")
    parser.add_argument("--curve", default="radial", help="the name of a pattern")
    parser.add_argument("--image", default="cake", help="the name of a cake, or of an operator that gives images")
    parser.add_argument("--screenshot", metavar="PNG", help="save the window once both are drawn, and quit")
    arguments = parser.parse_args()

    application = pg.mkQApp("Ringstream")
    viewer = Viewer(arguments.endpoint, arguments.curve, arguments.image)

    def tick() -> None:
        if arguments.screenshot and len(viewer.drawn) == 2:
            application.exit(0 if viewer.window.grab().save(arguments.screenshot) else 1)
        viewer.update()

    timer = pg.QtCore.QTimer(timeout=tick)
    timer.start(REDRAW_MILLISECONDS)
    raise SystemExit(pg.exec())


if __name__ == "__main__":
    main()
