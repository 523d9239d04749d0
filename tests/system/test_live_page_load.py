"""The live view during a long, fast series. Nothing here depends on how fast the machine is."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, watched_page
from tests.support.data import poisson_frames, write_poni
from tests.support.service import Service
from tests.support.streams import filtered_chunk, v1_image, v1_start

SHAPE = (24, 32)
BINS = 200
BURST, BURSTS = 1000, 32
MOST_ROWS = 1024

WATCH_FEED = """
globalThis.seen = { asked: 0, updates: 0, mostAhead: 0, bytes: {}, largest: {}, patterns: 0 };
globalThis.WebSocket = class extends WebSocket {
  constructor(address) {
    super(address);
    this.addEventListener("message", ({ data }) => {
      const header = new Uint8Array(data, 4, new DataView(data).getUint32(0, true));
      const { topic } = JSON.parse(new TextDecoder().decode(header));
      seen.bytes[topic] = (seen.bytes[topic] ?? 0) + data.byteLength;
      seen.largest[topic] = Math.max(seen.largest[topic] ?? 0, data.byteLength);
      if (topic === "progress") seen.updates++;
    });
  }
  send(request) {
    seen.mostAhead = Math.max(seen.mostAhead, ++seen.asked - seen.updates);
    super.send(request);
  }
};
const { clearRect } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...area) {
  if (this.canvas.ariaLabel === "The newest pattern") seen.patterns++;
  clearRect.apply(this, area);
};
"""


def grouped(number):
    return f"{number:,}".replace(",", "\u202f")


def held_by(page):
    """What the page holds once its garbage is collected. It draws on meanwhile, so the least reading is the truest."""
    session = page.context.new_cdp_session(page)
    readings = []
    for _ in range(4):
        session.send("HeapProfiler.collectGarbage")
        readings.append(session.send("Runtime.getHeapUsage") | session.send("Memory.getDOMCounters"))
    return min(readings, key=lambda reading: reading["usedSize"])


@pytest.fixture
def page():
    with chromium() as browser, watched_page(browser) as opened:
        opened.add_init_script(WATCH_FEED)
        yield opened


def test_the_page_s_work_follows_the_screen_and_not_the_detector(page, program, tmp_path):
    frames = poisson_frames(7, SHAPE)
    blobs = [filtered_chunk(frame) for frame in frames]
    flags = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--bins", BINS, "--cake", "20x8", "--statistics"]
    held = []
    with Service(program, *flags, "--overload", "hold") as service:
        service.subscriber.unsubscribe(b"")
        page.goto(f"http://127.0.0.1:{service.http_port}/")
        expect(page.locator("#state")).to_have_text("Waiting")
        service.send(v1_start(1))
        for end in range(BURST, BURST * BURSTS + 1, BURST):
            service.send(*(v1_image(frames[n % 7], n, 1, blobs[n % 7]) for n in range(end - BURST, end)))
            expect(page.locator("#pattern .caption")).to_contain_text(f"frame {grouped(end - 1)} ")
            if end in (BURST * BURSTS // 2, BURST * BURSTS):
                held.append(held_by(page))
        expect(page.locator("#waterfall .caption")).to_have_text(f"{grouped(1000)} rows of 32 frames each")
        expect(page.locator("#detector .caption")).to_have_text(f"frame {grouped(end - 1)}")
        expect(page.locator("#lost b")).to_have_text("0")
        seen = page.evaluate("seen")

    # Nothing can pile up between the two: one update is asked for at a time, and none comes unasked.
    assert (seen["mostAhead"], seen["updates"] <= seen["asked"]) == (1, True)
    # The few more are for the layout.
    assert BURSTS / 2 < seen["patterns"] <= seen["updates"] + 10
    # A row has the highest and the lowest of each bin, and a byte each for the frame that made them.
    head, row = 1024, 2 * (4 + 1) * BINS + 16
    assert seen["largest"]["newest/radial"] < head + 12 * BINS
    assert seen["largest"]["waterfall/radial"] < head + 8 * BINS + MOST_ROWS * row
    # The history is sent once for each halving, beside the last row of each update.
    histories = np.log2(32) + 1
    assert seen["bytes"]["waterfall/radial"] < histories * MOST_ROWS * row + seen["updates"] * (head + 8 * BINS + row)

    midway, at_last = held
    assert at_last["nodes"] <= midway["nodes"] + 20
    assert at_last["jsEventListeners"] <= midway["jsEventListeners"] + 5
    assert sum(at_last.get(key, 0) - midway.get(key, 0) for key in ("usedSize", "backingStorageSize")) < 1e6
