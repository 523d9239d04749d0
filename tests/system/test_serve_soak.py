"""A million small frames, with faults mixed in."""

import socket
import struct
from collections import Counter

import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, poisson_frames, write_poni
from tests.support.process import descriptors, resident_bytes, threads
from tests.support.service import Service
from tests.support.serving import counts, eventually, pyfai_patterns
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_start, v2_array, v2_image, v2_message

SHAPE, BINS = (8, 16), 4
FRAMES = poisson_frames(8, SHAPE)
CHUNKS = [filtered_chunk(frame) for frame in FRAMES]
ROUNDS, LENGTH = 100, 10_050
FAULTS = ["never", "twice", "overtaken", "truncated", "corrupt", "wrong_shape", "junk", "leftover"]
PLACEHOLDER = 0x7A7B7C7D


class Encoder:
    """Encodes each image once, and then only puts in its number."""

    def __init__(self, series, v1):
        self.series, self.v1 = series, v1
        self.start = (
            v1_start(series, {"nimages": LENGTH, "ntrigger": 1})
            if v1
            else v2_message("start", series, number_of_images=LENGTH)
        )
        self.end = v1_end(series) if v1 else v2_message("end", series)
        mark = b"%d" % PLACEHOLDER if v1 else struct.pack(">I", PLACEHOLDER)
        whole = [self.odd_image(PLACEHOLDER, chunk) for chunk in CHUNKS]
        self._pieces = [(*first.split(mark), rest) for first, *rest in whole]

    def odd_image(self, number, chunk, like=FRAMES[0]):
        if self.v1:
            return v1_image(like, number, self.series, blob=chunk)
        return v2_image({"threshold_1": v2_array(like, blob=chunk)}, number, self.series)

    def image(self, number):
        before, after, rest = self._pieces[number % 8]
        return [before + (b"%d" % number if self.v1 else number.to_bytes(4, "big")) + after, *rest]


def faulty_images(encoder, earlier, random):
    """Returns the messages, the numbers to be reduced, and how often each fault is among them."""
    places = (random.choice(LENGTH // 4 - 1, 5 * len(FAULTS), replace=False) * 4 + 2).tolist()
    faults = dict(zip(places, FAULTS * 5, strict=True))
    slots = [[encoder.image(number)] for number in range(LENGTH)]
    for number, fault in faults.items():
        chunk = CHUNKS[number % 8]
        if fault == "overtaken":
            slots[number], slots[number + 1] = slots[number + 1], slots[number]
            continue
        slots[number] = {
            "never": [],
            "twice": slots[number] * 2,
            "truncated": [encoder.odd_image(number, chunk[:-20])],
            "corrupt": [encoder.odd_image(number, chunk[:16] + b"\xff" * (len(chunk) - 16))],
            "wrong_shape": [encoder.odd_image(number, chunk, FRAMES[0].T)],
            "junk": [[b"\0" + random.bytes(99)], *slots[number]],
            "leftover": [earlier.image(number), *slots[number]],
        }[fault]
    lost = [number for number, fault in faults.items() if fault in ("never", "truncated", "corrupt", "wrong_shape")]
    return [message for slot in slots for message in slot], np.delete(np.arange(LENGTH), lost), Counter(faults.values())


def come_and_go(service):
    """Peers that connect and leave."""
    for port in (service.http_port, int(service.publish.rsplit(":", 1)[1])):
        socket.create_connection(("127.0.0.1", port)).close()
    assert service.request("GET", "/api/latest/radial")[0] == 200


@pytest.mark.soak
@pytest.mark.measures_memory
@pytest.mark.timeout(1200)
def test_soak(program, tmp_path, device):
    poni = write_poni(tmp_path / "calib.poni", SHAPE)
    patterns = pyfai_patterns(pyFAI.load(str(poni)), FRAMES, BINS)[1]
    flags = ["--poni", poni, "--bins", BINS, "--overload", "hold", "--buffer-size", "4MB", "--reorder-wait", 60]
    flags += ["--save", tmp_path / "saved", "--save-wait", 60, "--history-size", "4MB"]
    random, faults, totals, memory = np.random.default_rng(0), Counter(), Counter(), []
    with Service(program, *flags, device=device) as service:
        earlier = Encoder(1000, v1=True)
        service.reduce([earlier.start, earlier.image(0), earlier.end])
        totals["reduced"] = 1
        at_rest = None
        for index in range(ROUNDS):
            # The detector restarts every twenty series, and counts anew.
            if index % 20 == 0:
                service.restart_detector()
            encoder = Encoder(index % 20 + 1, v1=index % 10 == 0)
            messages, reduced, made = faulty_images(encoder, earlier, random)
            loses_its_end, empty = index % 3 == 0, Encoder(500 + index, v1=True)
            service.send(encoder.start, *messages, *([] if loses_its_end else [encoder.end]), empty.start, empty.end)

            series = service.collect()
            rejected = made["twice"] + made["truncated"] + made["corrupt"] + made["wrong_shape"]
            assert counts(series.end) == {"reduced": len(reduced), "rejected": rejected, "missing": made["never"]}
            assert (series.end["reason"], series.end["file_error"]) == ("superseded" if loses_its_end else "end", None)
            radial = series["radial"]
            np.testing.assert_array_equal(radial["frame"], reduced)
            assert_same(radial["intensity"], patterns[reduced % 8])
            assert counts(service.collect().end) == {}
            for path in (tmp_path / "saved").iterdir():
                path.unlink()

            faults += made
            totals += Counter(counts(series.end))
            earlier = encoder
            at_rest = at_rest or (threads(service.process), descriptors(service.process))
            come_and_go(service)
            memory.append(resident_bytes(service.process))

        assert totals["reduced"] > 10**6
        assert (
            service.metric("ringstream_frames_received_total")
            == totals["reduced"] + totals["rejected"] + faults["leftover"]
        )
        for kind in ("reduced", "dropped", "missing"):
            assert service.metric(f"ringstream_frames_{kind}_total") == totals[kind], kind
        for reason, fault in {"duplicate": "twice", "stale": "leftover"}.items():
            assert service.metric("ringstream_frames_rejected_total", reason=reason) == faults[fault], reason
        for reason in ("truncated", "corrupt", "wrong_shape"):
            assert service.metric("ringstream_frames_rejected_total", reason=reason) == faults[reason], reason
        assert service.metric("ringstream_messages_ignored_total") == faults["junk"]
        assert service.metric("ringstream_source_shared") == service.metric("ringstream_buffer_used_bytes") == 0

        assert threads(service.process) == at_rest[0]
        eventually(lambda: descriptors(service.process) <= at_rest[1])
        print("resident MB by round:", [round(size / 1e6, 1) for size in memory[4::5]])
        # A leak of 8 bytes a frame would be 4 MB over the second half.
        assert max(memory[ROUNDS // 2 :]) - max(memory[: ROUNDS // 2]) < 4e6
        assert service.stop() == 0
