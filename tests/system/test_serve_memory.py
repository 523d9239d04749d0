"""Memory under overload, and at the limits on what the service takes."""

import json
import resource
import struct
import subprocess
import threading

import cbor2
import numpy as np
import pytest

from tests.support.data import poisson_frames, write_poni
from tests.support.process import peak_mapped_bytes, peak_resident_bytes, preloading, resident_bytes
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually, new_series
from tests.support.streams import v1_end, v1_image, v1_series, v1_start, v2_array, v2_image, v2_message

pytestmark = pytest.mark.measures_memory

BUFFER = 32 << 20
# For a link's message, a batch's results and the allocator.
SLACK = 10 << 20
GEOMETRY = {"x_pixel_size": 75e-6, "y_pixel_size": 75e-6, "beam_center_x": 2, "beam_center_y": 3}
GEOMETRY |= {"detector_distance": 0.05, "wavelength": 0.9}
FRAMES = poisson_frames(2, (8, 16))


@pytest.fixture(scope="module")
def mock_decoder(tmp_path_factory):
    return preloading("mock_decoder.cpp", tmp_path_factory.mktemp("decoder"))


def flood(frame, numbers):
    """Uncompressed V1 images. Small ones come with other messages, so that none shares a read with the next."""
    _, *rest = v1_image(frame, 0, 1, blob=frame.tobytes(), encoding="<")
    for number in numbers:
        yield [b'{"htype":"dimage-1.0","series":1,"frame":%d}' % number, *rest]
        if frame.nbytes < 8000:
            yield [bytes(7000)]


@pytest.mark.parametrize("overload", ["shed", "hold"])
@pytest.mark.parametrize(
    ("shape", "length", "gap"),
    [((250, 200), 1500, 0), ((128, 140), 3000, 0), ((8, 16), 40_000, 0), ((250, 200), 1500, 1), ((8, 16), 50_000, 1)],
    ids=["large", "middling", "tiny", "large behind a gap", "tiny behind a gap"],
)
def test_memory_stays_under_the_limit(program, tmp_path, mock_decoder, overload, shape, length, gap):
    frame = poisson_frames(1, shape)[0]
    flags = ["--poni", write_poni(tmp_path / "calib.poni", shape), "--bins", 4, "--threads", 1, "--reorder-wait", 60]
    flags += ["--buffer-size", f"{BUFFER}B", "--overload", overload, "--hang-timeout", 0, "--history-size", "1MB"]
    with Service(program, *flags, env=mock_decoder | {"DECODER_FAULTS": str(tmp_path)}) as service:
        service.reduce(v1_series([frame], 2))
        before = resident_bytes(service.process)
        # The engine stands still at this frame, as if it could not keep up at all.
        (tmp_path / "hang-once").touch()
        first = {"type": "image", "series_id": 1, "image_id": 0, "data": {"": v2_array(frame, "bszstd")}}
        service.send(v1_start(1), [cbor2.dumps(first)])
        numbers = [number for number in range(1, length) if not (gap and number % (length // 10) == 1)]
        sender = threading.Thread(target=service.send, args=[*flood(frame, numbers), v1_end(1)], daemon=True)
        sender.start()
        eventually(lambda: service.metric("ringstream_buffer_used_bytes") > 0.99 * BUFFER)
        if overload == "shed":
            eventually(lambda: service.metric("ringstream_frames_received_total") == 2 + len(numbers))
        else:
            assert [service.wait_for("status/") for _ in range(2)][-1]["dropped"] == 0
            assert service.metric("ringstream_frames_received_total") < len(numbers)
        assert service.metric("ringstream_buffer_used_bytes") <= BUFFER
        (tmp_path / "resume").touch()
        series = service.collect()
        sender.join()
        growth = peak_resident_bytes(service.process) - before
    assert growth < BUFFER + gap * BUFFER // 4 + SLACK
    assert (series.end["received"], series.end["missing"]) == (1 + len(numbers), 10 * gap)
    assert (series.end["rejected"], series.end["dropped"] > 0) == (0, overload == "shed")
    assert len(series["radial"]["frame"]) == series.end["reduced"]


def test_memory_goes_back_to_the_system_after_a_backlog(program, tmp_path):
    frame = poisson_frames(1, (250, 200))[0]
    flags = ["--poni", write_poni(tmp_path / "calib.poni", frame.shape), "--bins", 4, "--reorder-wait", 60]
    # The direct receiver would put so few frames into the memory that its link keeps.
    with Service(program, *flags, "--threads", 1, "--receiver", "libzmq", "--share-source") as service:
        service.reduce(v1_series([frame], 2))
        before = resident_bytes(service.process)
        # All of them wait for the first.
        service.send(v1_start(1), *flood(frame, range(1, 1000)))
        eventually(lambda: resident_bytes(service.process) > before + 999 * frame.nbytes * 0.9)
        assert service.reduce([v1_image(frame, 0), v1_end(1)]).end["reduced"] == 1000
        eventually(lambda: resident_bytes(service.process) < before + (70 << 20))


def test_results_that_wait_for_a_stalled_consumer_are_bounded(program, tmp_path):
    frame = poisson_frames(1, (200, 200))[0]
    flags = ["--poni", write_poni(tmp_path / "calib.poni", frame.shape), "--cake", "1000x360", "--errors", "poisson"]
    flags += ["--threads", 2, "--lossless", "tcp://127.0.0.1:*", "--lossless-buffer-size", "1MB"]
    with Service(program, *flags) as service:
        service.subscriber.close()
        before = resident_bytes(service.process)
        service.send(v1_start(1), *flood(frame, range(300)))
        eventually(lambda: service.metric("ringstream_lossless_wait_seconds_total") > 2)
        eventually(lambda: service.metric("ringstream_frames_received_total") == 300)
        # Four batches of eight frames, and one frame in the consumer's backlog.
        assert json.loads(service.request("GET", "/api/status")[1])["buffered_frames"] >= 300 - 33
        assert peak_resident_bytes(service.process) - before < 640 << 20


@pytest.fixture(scope="module")
def service(program):
    """Without a calibration, so that the stream alone says how large frames are."""
    with Service(program, "--bins", 10, "--threads", 1) as running:
        assert counts(running.reduce(v1_series(FRAMES, new_series(), GEOMETRY)).end) == {"reduced": 2}
        yield running


def claiming(shape, series, **changes):
    identity, layout, *rest = v1_image(FRAMES[0], 0, series)
    return [identity, json.dumps(json.loads(layout) | {"shape": shape} | changes).encode(), *rest]


def one_block_of_zeros(shape, codec):
    """Soundly framed. As zstd it is whole too: each of its inner blocks repeats one byte 2^17 times."""
    size = shape[0] * shape[1] * 4
    runs = [struct.pack("<I", 2**17 << 3 | 2 | (left == 1))[:3] + b"\0" for left in range(size >> 17, 0, -1)]
    block = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", size) + b"".join(runs)
    chunk = struct.pack(">QII", size, size, len(block)) + block
    return {"threshold_1": v2_array(np.broadcast_to(np.uint32(0), shape), codec, chunk)}


def raw_image(series, key, value):
    """A V2 image with one more field, given as CBOR."""
    whole = cbor2.dumps({"type": "image", "series_id": series, "image_id": 0, key: None})
    return [whole[:-1] + value]


EXCESSES = {
    "pixels": (lambda n: claiming([2**14, 2**13 + 1], n), "too_large", "over the limit of 134217728 pixels"),
    "pixels that overflow": (lambda n: claiming([2**32, 2**32], n), "too_large", "over the limit"),
    "pixels that the chunk lacks": (lambda n: claiming([2**13, 2**13], n), "wrong_size", "does not fit"),
    "bare LZ4": (lambda n: claiming([2**13, 2**13], n, encoding="lz4<"), "corrupt", "corrupt"),
    "size field": (lambda n: claiming([16, 8], n, size=2**40), "truncated", "size says 1099511627776"),
    "tiny LZ4 chunk": (lambda n: v2_image(one_block_of_zeros((8192, 8192), "bslz4"), 0, n), "corrupt", "corrupt"),
    "tiny zstd chunk": (lambda n: v2_image(one_block_of_zeros((8192, 8192), "bszstd"), 0, n), "too_large", "claims"),
    "JSON part": (lambda n: claiming([16, 8], n, note="x" * 2**20), "too_large", "1048576"),
    "JSON nesting": (lambda n: claiming([16, 8], n, note=json.loads("[" * 99 + "]" * 99)), "too_large", "64"),
    "CBOR nesting": (lambda n: raw_image(n, "note", b"\x9f" * 100_000), "too_large", "over 4096 deep"),
    "CBOR keys": (lambda n: v2_image(FRAMES[0], 0, n, **{f"key{k}": k for k in range(1024)}), "too_large", "1024"),
    "CBOR string": (lambda n: raw_image(n, "note", b"\x5b" + struct.pack(">Q", 2**31)), "truncated", "ends"),
    "CBOR array": (lambda n: raw_image(n, "note", b"\x9b" + struct.pack(">Q", 2**31)), "too_large", "2147483648"),
}


@pytest.mark.parametrize("excess", EXCESSES)
def test_image_past_a_limit_is_refused_without_the_allocation(program, excess):
    make, reason, cause = EXCESSES[excess]
    # A service of its own, since the log thins repeated warnings.
    with Service(program, "--bins", 10, "--threads", 1) as service:
        service.reduce(v1_series(FRAMES, 1, GEOMETRY))
        mapped, resident = peak_mapped_bytes(service.process), peak_resident_bytes(service.process)
        series = service.reduce(
            [v1_start(2, GEOMETRY), without_unique_id(make(2)), v1_image(FRAMES[1], 1, 2), v1_end(2)]
        )
        assert counts(series.end) == {"reduced": 1, "rejected": 1}
        assert service.metric("ringstream_frames_rejected_total", reason=reason) == 1
        assert any(f"({reason})" in line and cause in line for line in service.log().splitlines()), service.log()
        assert peak_resident_bytes(service.process) - resident < SLACK
        # A thread's first allocation maps a heap of 128 MiB.
        assert peak_mapped_bytes(service.process) - mapped < 200 << 20


def without_unique_id(message):
    return [part.replace(b"series_unique_id", b"series_ignore_id") for part in message]


def test_header_that_claims_a_huge_frame_allocates_nothing(service):
    resident = peak_resident_bytes(service.process)
    huge = {"x_pixels_in_detector": 2**13, "y_pixels_in_detector": 2**14}
    assert counts(service.reduce(v1_series(FRAMES, new_series(), GEOMETRY | huge)).end) == {"reduced": 2}
    assert peak_resident_bytes(service.process) - resident < SLACK


def test_header_whose_tiny_mask_claims_a_huge_frame_allocates_nothing(service):
    resident, number = peak_resident_bytes(service.process), new_series()
    mask = one_block_of_zeros((8192, 8192), "bszstd")
    service.reduce([v2_message("start", number, channels=["threshold_1"], pixel_mask=mask), v2_message("end", number)])
    assert any(f"warning: series {number}" in line and "mask" in line for line in service.log().splitlines())
    assert peak_resident_bytes(service.process) - resident < SLACK


@pytest.mark.parametrize(("key", "value", "limit"), [("bins", 10**6 + 1, 10**6), ("cake", "4096x4096", 2**22)])
def test_too_many_bins_are_refused_at_the_start_and_in_a_change(program, service, tmp_path, key, value, limit):
    resident = peak_resident_bytes(service.process)
    status, text = service.request("PATCH", "/api/config", {key: value})
    assert status == 400 and str(limit) in text
    assert peak_resident_bytes(service.process) - resident < SLACK
    assert service.reduce(v1_series(FRAMES, new_series(), GEOMETRY))["radial"]["intensity"].shape == (2, 10)

    wiring = ["--source", service.source, "--publish", f"ipc://{tmp_path}/patterns", "--http", "127.0.0.1:0"]
    run = subprocess.run(
        [program, "serve", *wiring, f"--{key}={value}"], capture_output=True, text=True, timeout=PATIENCE
    )
    assert run.returncode == 2 and str(limit) in run.stderr


def within_four_gibibytes():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def test_default_buffer_follows_the_processs_limit(program, monkeypatch):
    # Each of glibc's arenas reserves address space.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")
    with Service(program, "--no-radial", "--statistics", "--threads", 1, preexec_fn=within_four_gibibytes) as service:
        assert 0 < service.metric("ringstream_buffer_capacity_bytes") <= 1 << 30


@pytest.mark.parametrize(
    "flags",
    [["--buffer-size", "4GiB"], ["--subscriber-buffer-size", "2500MiB", "--buffer-size", "1500MiB"]],
    ids=["alone", "together"],
)
def test_buffers_that_cannot_fit_are_refused(program, flags):
    command = [program, "serve", "--source", "tcp://127.0.0.1:*", "--source-bind", "--statistics", *flags]
    command += ["--publish", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=20, preexec_fn=within_four_gibibytes)
    assert done.returncode == 2 and flags[0] in done.stderr and "this process may use" in done.stderr
