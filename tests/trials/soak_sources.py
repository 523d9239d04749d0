"""The detectors of the soak. Each `play` gives its service one series with faults, and says what must come of it."""

import itertools
import json
import shutil
import struct
from dataclasses import dataclass

import h5py
import numpy as np

from tests.support.epics import CHANNEL
from tests.support.files import BITSHUFFLE, DATA
from tests.support.folder import image_bytes
from tests.support.relay import reader
from tests.support.service import PATIENCE
from tests.support.serving import eventually
from tests.support.simulator import running
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_start, v2_array, v2_image, v2_message
from tests.support.streams import jungfraujoch_series as jungfraujoch

# These stand for the numbers of frame and series in messages that are encoded only once.
FRAME_MARK, SERIES_MARK = 0x7A7B7C7D, 0x6A6B6C6D


@dataclass
class Expected:
    reduced: np.ndarray
    rejected: int = 0
    missing: int = 0


def fault_places(length, random, count):
    """Apart from each other and from both ends."""
    return (random.choice(length // 4 - 1, count, replace=False) * 4 + 2).tolist()


def put_number(template, mark, number):
    return template.replace(b"%d" % mark, b"%d" % number).replace(struct.pack(">I", mark), struct.pack(">I", number))


class Dialect:
    """A kind of stream. Frame n of a series is `frames[n % len(frames)]`, and a further image is cut short."""

    def __init__(self, name, frames):
        self.name, self.frames = name, frames
        chunks = [filtered_chunk(frame) for frame in frames]
        self._images = [self._image(chunk) for chunk in (*chunks, chunks[0][:-20])]

    def _image(self, chunk):
        like = self.frames[0]
        if self.name == "v1":
            return v1_image(like, FRAME_MARK, SERIES_MARK, blob=chunk)
        if self.name == "maxiv":
            head = {"htype": "image", "msg_number": SERIES_MARK, "frame": FRAME_MARK, "shape": like.shape}
            return [json.dumps(head | {"type": like.dtype.name, "compression": "bslz4"}).encode(), chunk]
        channel = "default" if self.name == "jungfraujoch" else "threshold_1"
        return v2_image({channel: v2_array(like, blob=chunk)}, FRAME_MARK, SERIES_MARK)

    def start_and_end(self, series, length):
        if self.name == "v1":
            return v1_start(series, {"nimages": length, "ntrigger": 1}), v1_end(series)
        if self.name == "maxiv":
            head = {"htype": "header", "msg_number": series, "filename": f"scan_{series}.h5"}
            return [json.dumps(head).encode()], [b'{"htype": "series_end", "msg_number": %d}' % (series + length + 1)]
        if self.name == "jungfraujoch":
            start, *_, end = jungfraujoch(self.frames[:1], series, number_of_images=length)
            return start, end
        return v2_message("start", series, number_of_images=length), v2_message("end", series)

    def images(self, series, length):
        """As `image` for each number, in a fifth of the time."""
        if self.name == "maxiv":
            mark, numbers = b"%d" % SERIES_MARK, zip(range(series + 1, series + 1 + length), range(length), strict=True)
            heads = [first.replace(mark, b"%d").replace(b"%d" % FRAME_MARK, b"%d") for first, _ in self._images[:-1]]
            cycle = itertools.cycle(zip(heads, (chunk for _, chunk in self._images), strict=False))
            return [[head % pair, chunk] for pair, (head, chunk) in zip(numbers, cycle, strict=False)]
        encode = b"%d".__mod__ if self.name == "v1" else struct.Struct(">I").pack
        cycle = itertools.cycle(
            (put_number(first, SERIES_MARK, series).split(encode(FRAME_MARK)), rest)
            for first, *rest in self._images[:-1]
        )
        numbers = map(encode, range(length))
        return [[number.join(pieces), *rest] for number, (pieces, rest) in zip(numbers, cycle, strict=False)]

    def image(self, series, number, whole=True):
        first, *rest = self._images[number % len(self.frames) if whole else -1]
        # MAX IV's stream counts its messages in place of its series.
        identity = series + 1 + number if self.name == "maxiv" else series
        return [put_number(put_number(first, SERIES_MARK, identity), FRAME_MARK, number), *rest]


class Stream:
    """Loses, repeats, swaps and cuts images, sends junk, and now and then restarts."""

    def __init__(self, sender, dialect):
        self.sender, self.dialect = sender, dialect
        self.series, self.turns = 10**9, itertools.count(1)

    def messages(self, length, random):
        start, end = self.dialect.start_and_end(self.series, length)
        slots = [[image] for image in self.dialect.images(self.series, length)]
        never, twice, overtaken, cut, junk = fault_places(length, random, 5)
        slots[never] = []
        # In MAX IV's stream, a number that does not rise means that the sender counts anew.
        in_order = self.dialect.name == "maxiv"
        if not in_order:
            slots[twice] *= 2
            slots[overtaken], slots[overtaken + 1] = slots[overtaken + 1], slots[overtaken]
        slots[cut] = [self.dialect.image(self.series, cut, whole=False)]
        slots[junk].insert(0, [b"\0" + random.bytes(99)])
        self.series += length + 2 if in_order else 1
        expected = Expected(np.delete(np.arange(length), [never, cut]), rejected=1 if in_order else 2, missing=1)
        return [start, *itertools.chain.from_iterable(slots), end], expected

    def play(self, length, random, midway):
        if next(self.turns) % 7 == 0:
            self.sender.restart_detector()
        messages, expected = self.messages(length, random)
        self.sender.send(*messages[: length // 2])
        midway()
        self.sender.send(*messages[length // 2 :])
        return expected


class RelayedStream(Stream):
    """The file writer must get every message as it was sent, and is a new one now and then."""

    def __init__(self, relay, dialect):
        super().__init__(relay, dialect)
        self.writer = reader(relay.context, relay.writer, rcvhwm=0)

    def play(self, length, random, midway):
        relay = self.sender
        if next(self.turns) % 7 == 0:
            self.writer.close()
            relay.reaches("writer_connections", 0)
            self.writer = reader(relay.context, relay.writer, rcvhwm=0)
        messages, expected = self.messages(length, random)
        relay.send(*messages[: length // 2])
        midway()
        relay.send(*messages[length // 2 :])
        assert all(self.writer.recv_multipart() == message for message in messages), "the writer got other messages"
        return expected


def cycle_file(folder, chunks, like, length):
    """An HDF5 file of that many frames, which is written only once."""
    path = folder / f"cycle{length}.h5"
    if path.exists():
        return path
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(DATA, (length, *like.shape), like.dtype, chunks=(1, *like.shape), **BITSHUFFLE)
        for number in range(length):
            dataset.id.write_direct_chunk((number, 0, 0), chunks[number % len(chunks)])
    return path


class Folder:
    """HDF5 files with a damaged chunk, or a file for each frame, of which one is never written."""

    def __init__(self, folder, frames, extension):
        self.folder, self.like, self.extension, self.turns = folder, frames[0], extension, itertools.count()
        self.contents = [
            image_bytes(each, extension) if extension != ".h5" else filtered_chunk(each) for each in frames
        ]

    def play(self, length, random, midway):
        for earlier in self.folder.iterdir():
            earlier.unlink()
        name, [fault] = f"scan{next(self.turns)}", fault_places(length, random, 1)
        reduced = np.delete(np.arange(length), fault)
        if self.extension == ".h5":
            draft = self.folder / ".draft"
            shutil.copyfile(cycle_file(self.folder.parent, self.contents, self.like, length), draft)
            with h5py.File(draft, "r+") as file:
                file[DATA].id.write_direct_chunk((fault, 0, 0), self.contents[fault % len(self.contents)][:-20])
            draft.rename(self.folder / f"{name}.h5")
            midway()
            return Expected(reduced, rejected=1)
        for number in reduced:
            draft = self.folder / ".draft"
            draft.write_bytes(self.contents[number % len(self.contents)])
            draft.rename(self.folder / f"{name}_{number:06}{self.extension}")
        midway()
        return Expected(reduced, missing=1)


class Channel:
    """The simulator serves each series, so to the service the IOC restarts for each."""

    def __init__(self, program, service, environment, folder, frames):
        self.program, self.service, self.environment = program, service, environment
        self.folder, self.like, self.chunks = folder, frames[0], [filtered_chunk(each) for each in frames]

    def play(self, length, random, midway):
        file = cycle_file(self.folder, self.chunks, self.like, length)
        [fault] = fault_places(length // 2 - 4, random, 1)
        fault += length // 2
        flags = ["--to", f"pva://{CHANNEL}", "--rate", "max", "--drop-every", fault + 1]
        with running(self.program, "simulate", file, *flags, env=self.environment) as simulator:
            log = simulator.communicate(timeout=5 * PATIENCE)[1]
            assert simulator.returncode == 0, log
        midway()
        eventually(lambda: self.service.metric("ringstream_source_links_connected") == 0)
        return Expected(np.delete(np.arange(length), fault), missing=1)
