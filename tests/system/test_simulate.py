"""The simulated detector, judged by other people's decoders and by pyFAI."""

import json
import signal
import subprocess

import numpy as np
import pyFAI
import pytest
from pyFAI.calibrant import get_calibrant

from tests.support.data import flagged_as_nan
from tests.support.service import PATIENCE
from tests.support.simulator import read_image, simulate, simulator, v2_fields, v2_pixels

SMALL = ("--model", "Eiger2_500K", "--rate", "max")


@pytest.fixture(scope="module")
def plain_frame(program):
    return read_image(simulate(program, 3, *SMALL, "--frames", 1, "--codec", "raw")[0][1]).pixels


@pytest.mark.parametrize(
    ("stream", "codec", "dtype"),
    [
        ("v1", "bslz4", "uint8"),
        ("v1", "bslz4", "int32"),
        ("v1", "lz4", "uint32"),
        ("v2", "bslz4", "uint16"),
        ("v2", "bszstd", "uint32"),
        ("v2", "lz4", "float32"),
        ("v2", "raw", "int32"),
    ],
)
def test_every_encoding_holds_the_same_counts(program, plain_frame, stream, codec, dtype):
    messages, _ = simulate(program, 3, *SMALL, "--frames", 1, "--stream", stream, "--codec", codec, "--dtype", dtype)
    pixels = read_image(messages[1]).pixels
    assert pixels.dtype == dtype
    np.testing.assert_array_equal(flagged_as_nan(pixels), flagged_as_nan(plain_frame))
    np.testing.assert_array_equal(np.isnan(flagged_as_nan(pixels)), pyFAI.detector_factory("Eiger2_500k").mask != 0)


@pytest.mark.parametrize(
    ("workload", "mean", "size"), [("sparse", 0.01, 0.23), ("medium", 1, 1.55), ("dense", 30, 3.65)]
)
def test_workloads_have_their_mean_and_compressed_size(program, workload, mean, size):
    messages, _ = simulate(program, 3, "--frames", 1, "--workload", workload)
    pixels = read_image(messages[1]).pixels
    assert pixels.shape == (2162, 2068)
    assert pixels[pixels != 65535].mean() == pytest.approx(mean, rel=0.02)
    assert len(messages[1][2]) / 1e6 == pytest.approx(size, rel=0.03)


def test_the_noise_is_poisson(program):
    flags = (*SMALL, "--frames", 1, "--workload", "dense", "--seed")
    first, second = (flagged_as_nan(read_image(simulate(program, 3, *flags, seed)[0][1]).pixels) for seed in (1, 2))
    assert np.nanmean((first - second) ** 2 / np.maximum(first + second, 1)) == pytest.approx(1, rel=0.01)


def test_rings_lie_where_pyfai_puts_ceria_and_move_with_the_heat(program, tmp_path):
    poni = tmp_path / "simulated.poni"
    messages, _ = simulate(program, 7, *SMALL, "--frames", 5, "--cycle", 3, "--workload", "dense", "--write-poni", poni)
    integrator = pyFAI.load(str(poni))
    rings = 20 * np.pi / np.array(get_calibrant("CeO2").dspacing[:4])
    for parts, expansion in zip(messages[1:-1], (0, 0.005, 0.01, 0.005, 0), strict=True):
        frame = flagged_as_nan(read_image(parts).pixels)
        q, intensity = integrator.integrate1d(frame, 600, radial_range=(15, 45), method=("no", "histogram", "cython"))
        for ring in rings / (1 + expansion):
            near = (abs(q - ring) < 1) & (intensity > 0)
            excess = np.maximum(intensity[near] - intensity[near].max() / 2, 0)
            assert np.average(q[near], weights=excess) == pytest.approx(ring, rel=1e-3)

    config = json.loads(messages[0][1])
    fit2d = integrator.getFit2D()
    assert (config["beam_center_x"], config["beam_center_y"]) == pytest.approx((fit2d["centerX"], fit2d["centerY"]))
    assert (config["detector_distance"], config["wavelength"]) == pytest.approx((integrator.dist, 0.2843))


def test_v1_series_are_announced_numbered_timed_and_ended(program):
    flags = ("--model", "Eiger_1M", "--frames", 2, "--series", 2, "--rate", 50, "--header-detail", "all")
    messages, _ = simulate(program, 8, *flags)
    for series, (start, *images, end) in enumerate((messages[:4], messages[4:]), 1):
        assert json.loads(start[0]) == {"htype": "dheader-1.0", "series": series, "header_detail": "all"}
        assert json.loads(start[1])["nimages"] == 2
        assert len(start) == 8
        assert json.loads(start[4]) == {"htype": "dpixelmask-1.0", "shape": [1030, 1065], "type": "uint32"}
        np.testing.assert_array_equal(np.frombuffer(start[5], "<u4"), pyFAI.detector_factory("Eiger1M").mask.ravel())
        seen = [(image.series, image.frame, image.start, image.exposure) for image in map(read_image, images)]
        assert seen == [(series, 0, 0, 0.02), (series, 1, 0.02, 0.02)]
        assert [json.loads(part) for part in end] == [{"htype": "dseries_end-1.0", "series": series}]


def test_v2_messages_stay_whole_while_their_memory_is_reused_over_several_links(program):
    """300 frames pass the sizes at which CBOR's integers, and with them the reused heads, grow."""
    flags = (*SMALL, "--stream", "v2", "--frames", 300, "--cycle", 2, "--links", 2, "--header-detail", "all")
    with simulator(program, *flags, links=2) as (process, *sockets):
        by_link = [[], []]
        while sum(map(len, by_link)) < 302:
            for socket, messages in zip(sockets, by_link, strict=True):
                while socket.poll(10):
                    messages.append(v2_fields(socket.recv_multipart()))
        assert process.wait(PATIENCE) == 0
    assert all(by_link)
    messages = by_link[0] + by_link[1]
    assert len({message["series_unique_id"] for message in messages}) == 1
    [start] = [message for message in messages if message["type"] == "start"]
    assert (start["number_of_images"], start["image_size_y"], start["image_size_x"]) == (300, 512, 1028)
    assert v2_pixels(start["pixel_mask"]["threshold_1"]).shape == (512, 1028)
    chunks = {m["image_id"]: m["data"]["threshold_1"].value[1].value.value[2] for m in messages if m["type"] == "image"}
    assert chunks[0] != chunks[1]
    assert all(chunks[frame] == chunks[frame % 2] for frame in range(300))


def test_an_interrupt_ends_the_series(program):
    with simulator(program, "--model", "Eiger2_500K", "--cycle", 1, "--rate", 1, "--series", 0) as (process, socket):
        socket.recv_multipart()
        process.send_signal(signal.SIGINT)
        while json.loads(socket.recv_multipart()[0])["htype"] != "dseries_end-1.0":
            pass
        assert process.wait(PATIENCE) == 0


def test_an_interrupt_ends_the_wait_for_a_reader(program):
    with simulator(program, *SMALL, "--cycle", 1, links=0) as (process,):
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--model", "Eiger7"], "Eiger7"),
        (["--workload", "heavy"], "sparse, medium or dense"),
        (["--codec", "bszstd"], "Stream V1"),
        (["--rate=-1"], "--rate"),
        (["--bind", "9999"], "9999"),
        (["absent.h5"], "absent.h5"),
        (["absent.h5", "--seed", "2"], "--seed"),
        ([*SMALL, "--cycle", "1", "--write-poni", "real.poni"], "--overwrite"),
    ],
)
def test_wrong_usage_is_named(program, tmp_path, flags, named):
    (tmp_path / "real.poni").write_text("Distance: 1\n")
    bind = [] if "--bind" in flags else ["--bind", "tcp://127.0.0.1:*"]
    done = subprocess.run(
        [program, "simulate", *bind, *flags],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert (done.returncode, named in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "real.poni").read_text() == "Distance: 1\n"
