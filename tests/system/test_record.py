"""Recording a stream, and replaying recordings and HDF5 files."""

import itertools
import json
import os
import resource
import signal
import struct
import tarfile
import time
from pathlib import Path

import cbor2
import h5py
import hdf5plugin
import numpy as np
import pytest
import zmq

from tests.support import streams
from tests.support.data import poisson_frames
from tests.support.service import PATIENCE
from tests.support.simulator import (
    read_image,
    read_recording,
    running,
    simulate,
    v2_fields,
    v2_pixels,
    write_recording,
)

FIXTURE = Path(__file__).parents[1] / "fixtures/recording_version_1.rsr"
FRAMES = poisson_frames(3, (20, 30))


@pytest.fixture
def detector():
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.setsockopt(zmq.SNDTIMEO, PATIENCE * 1000)
        socket.setsockopt(zmq.LINGER, 0)
        socket.bind("tcp://127.0.0.1:*")
        yield socket


def recorder(program, detector, path, *flags, **popen):
    return running(program, "record", "--source", detector.last_endpoint.decode(), "-o", path, *flags, **popen)


def test_a_stream_is_recorded_and_replayed_byte_for_byte(program, detector, tmp_path):
    sent = [*streams.v1_series(FRAMES), [b"", b"no stream at all", b""], *streams.v2_series(FRAMES, 2)]
    with recorder(program, detector, tmp_path / "a.rsr", "--series", 2) as process:
        for message in sent:
            detector.send_multipart(message)
        assert "11 messages, 6 images, 2 ended series" in process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0
    arrivals, recorded = read_recording(tmp_path / "a.rsr")
    assert recorded == sent
    assert all(0 < earlier < later for earlier, later in itertools.pairwise(arrivals))
    assert simulate(program, len(sent), tmp_path / "a.rsr")[0] == sent


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_what_has_arrived_outlives_the_recorder(program, detector, tmp_path, how, status):
    path, sent = tmp_path / "a.rsr", streams.v1_series(FRAMES)[:-1]
    size = write_recording(tmp_path / "expected.rsr", sent).stat().st_size
    with recorder(program, detector, path) as process:
        for message in sent:
            detector.send_multipart(message)
        deadline = time.monotonic() + PATIENCE
        while not (path.exists() and path.stat().st_size == size) and time.monotonic() < deadline:
            time.sleep(0.01)
        process.send_signal(how)
        assert process.wait(PATIENCE) == status
    assert read_recording(path)[1] == sent


def test_a_busy_disk_does_not_hold_back_the_detector(program, detector, tmp_path):
    os.mkfifo(tmp_path / "disk")
    detector.sndhwm = 1
    detector.bind("tcp://127.0.0.1:*")
    # Far more than the sockets and the pipe hold.
    sent = [[bytes([number]) * 400_000] for number in range(250)] + [streams.v1_end()]
    with (
        recorder(program, detector, tmp_path / "disk", "--overwrite", "--series", 1) as process,
        (tmp_path / "disk").open("rb") as disk,
    ):
        for message in sent:
            detector.send_multipart(message)
        (tmp_path / "a.rsr").write_bytes(disk.read())
        assert process.wait(PATIENCE) == 0
    assert read_recording(tmp_path / "a.rsr")[1] == sent


def test_a_file_is_replaced_only_when_told(program, detector, tmp_path):
    path = tmp_path / "a.rsr"
    path.write_text("precious")
    with recorder(program, detector, path) as process:
        assert "--overwrite" in process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, path.read_text()) == (2, "precious")
    with running(program, "record", "--source", "nonsense", "-o", path, "--overwrite") as process:
        assert (process.wait(PATIENCE), path.read_text()) == (2, "precious")
    with recorder(program, detector, path, "--overwrite", "--seconds", 0.01) as process:
        assert process.wait(PATIENCE) == 1, "nothing was recorded"
    assert read_recording(path) == ([], [])


def test_a_full_disk_is_an_error_and_leaves_a_usable_file(program, detector, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    with recorder(program, detector, tmp_path / "a.rsr", preexec_fn=limit_file_size) as process:
        detector.send_multipart(streams.v1_start())
        detector.send(bytes(2000))
        assert "cannot write" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert simulate(program, 1, tmp_path / "a.rsr", status=1)[0] == [streams.v1_start()]


@pytest.mark.parametrize(
    ("tail", "cause"),
    [(b"\1\2\3", "cut short"), (bytes(4096), "damaged"), (struct.pack("<IIq", 0, 2**32 - 1, 0), "cut short")],
    ids=["cut", "zeros", "absurd"],
)
def test_a_damaged_recording_plays_up_to_the_damage(program, tmp_path, tail, cause):
    sent = streams.v2_series(FRAMES)
    path = write_recording(tmp_path / "a.rsr", sent)
    whole = path.read_bytes()
    path.write_bytes(whole + tail)
    messages, log = simulate(program, len(sent), path, status=1)
    assert messages == sent
    assert f"{cause} in the message that starts at byte {len(whole)}" in log


def test_a_later_version_is_refused(program, tmp_path):
    (tmp_path / "a.rsr").write_bytes(FIXTURE.read_bytes()[:8] + b"\2" + FIXTURE.read_bytes()[9:])
    with running(program, "simulate", "--bind", "tcp://127.0.0.1:*", tmp_path / "a.rsr") as process:
        assert "version 2" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 2


def test_version_1_stays_readable(program):
    """The fixture holds a V1 series of two frames of 4 x 6 pixels that count up from 0."""
    messages, _ = simulate(program, 4, FIXTURE, "--rate", "max")
    np.testing.assert_array_equal([read_image(parts).pixels for parts in messages[1:3]], np.arange(48).reshape(2, 4, 6))


def test_a_replay_is_never_ahead_of_its_recording_unless_told(program, tmp_path):
    sent = streams.v1_series(FRAMES)
    began = time.monotonic()
    simulate(program, 5, write_recording(tmp_path / "a.rsr", sent, interval_ns=10**8))
    assert time.monotonic() - began >= 0.4
    years_long = write_recording(tmp_path / "b.rsr", sent, interval_ns=10**17)
    *head, end = simulate(program, 4, years_long, "--rate", 1000, "--frames", 2)[0]
    assert (head, json.loads(end[0])) == (sent[:3], json.loads(sent[4][0]))


def test_conversion_keeps_user_data_and_reports_what_it_cannot_convert(program, tmp_path):
    sent = [
        streams.v1_start(5, {"nimages": 2}, b'{"sample": "ceria"}'),
        streams.v1_image(FRAMES[0], 0, 5, blob=b"junk", encoding="lz4<"),
        streams.v1_image(FRAMES[1], 1, 5, appendix=b"free text"),
        streams.v1_end(5),
    ]
    messages, log = simulate(program, 3, write_recording(tmp_path / "a.rsr", sent), "--stream", "v2", status=1)
    assert "message 1 of" in log
    start, image, end = map(v2_fields, messages)
    assert (start["user_data"], image["user_data"], image["image_id"]) == ({"sample": "ceria"}, "free text", 1)
    assert start["series_unique_id"] == image["series_unique_id"] == end["series_unique_id"] != ""

    back, _ = simulate(program, 3, write_recording(tmp_path / "b.rsr", messages), "--stream", "v1")
    assert (json.loads(back[0][-1]), back[1][4]) == ({"sample": "ceria"}, b"free text")
    np.testing.assert_array_equal(read_image(back[1]).pixels, FRAMES[1])


def captured(shared_data, name):
    with tarfile.open(shared_data / f"streams/{name}.tar.xz") as archive:
        parts = sorted((Path(item.name).name, archive.extractfile(item).read()) for item in archive if item.isfile())
    return [[part for _, part in group] for _, group in itertools.groupby(parts, lambda part: part[0][:4])]


def test_a_real_v1_capture_becomes_v2(program, shared_data, tmp_path):
    sent = captured(shared_data, "v1_eiger1m_api16_bare_lz4")[:2]
    start, image = simulate(program, 2, write_recording(tmp_path / "a.rsr", sent), "--stream", "v2")[0]
    np.testing.assert_array_equal(read_image(image).pixels, read_image(sent[1]).pixels)
    assert read_image(image).exposure == 49624125 / 50e6
    assert v2_fields(start)["incident_wavelength"] == pytest.approx(json.loads(sent[0][1])["wavelength"], rel=1e-15)


def test_a_real_v2_capture_becomes_v1(program, shared_data, tmp_path):
    sent = captured(shared_data, "v2_eiger1m_full_series")
    messages, _ = simulate(program, len(sent), write_recording(tmp_path / "a.rsr", sent), "--stream", "v1")
    original = cbor2.loads(sent[0][0].removeprefix(b"\xd9\xd9\xf7"))
    mask = v2_pixels(original["pixel_mask"]["threshold_1"])
    np.testing.assert_array_equal(np.frombuffer(messages[0][5], "<u4") != 0, mask.ravel() != 0)
    assert json.loads(messages[0][1])["countrate_correction_count_cutoff"] == original["saturation_value"]
    assert json.loads(messages[0][8]) == json.loads(original["user_data"])
    ours, theirs = read_image(messages[10]), read_image(sent[10])
    assert (ours.frame, ours.start, ours.exposure) == pytest.approx((9, theirs.start, theirs.exposure), rel=1e-12)
    np.testing.assert_array_equal(ours.pixels, theirs.pixels)


def test_all_channels_of_a_real_image_are_encoded_anew(program, shared_data, tmp_path):
    sent = captured(shared_data, "v2_four_channels_no_start")
    [image], _ = simulate(program, 1, write_recording(tmp_path / "a.rsr", sent), "--stream", "v2", "--codec", "lz4")
    ours, theirs = v2_fields(image)["data"], v2_fields(sent[0])["data"]
    assert list(ours) == list(theirs)
    for channel, array in theirs.items():
        assert ours[channel].value[1].value.value[0] == "lz4"
        np.testing.assert_array_equal(v2_pixels(ours[channel]), v2_pixels(array))


@pytest.mark.parametrize("stream", ["v1", "v2"])
@pytest.mark.parametrize(
    "storage",
    [hdf5plugin.Bitshuffle(), hdf5plugin.Bitshuffle(cname="zstd"), {"compression": "gzip"}],
    ids=["bslz4", "bszstd", "gzip"],
)
def test_an_hdf5_file_is_sent_as_a_series_and_a_lost_frame_leaves_a_gap(program, tmp_path, stream, storage):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("entry/data/data", FRAMES.shape, FRAMES.dtype, chunks=(1, 20, 30), **storage)
        data[0], data[2] = FRAMES[0], FRAMES[2]
    messages, log = simulate(program, 4, tmp_path / "a.h5", "--stream", stream, "--rate", 1000, status=1)
    assert "frame 1 of" in log
    images = [read_image(parts) for parts in messages[1:3]]
    assert [(image.frame, image.start) for image in images] == [(0, 0), (2, 0.002)]
    np.testing.assert_array_equal([image.pixels for image in images], FRAMES[::2])
