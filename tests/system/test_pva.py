"""`serve --source pva://`, against p4p's and pvapy's servers and our simulator."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import h5py
import hdf5plugin
import lz4.block
import numpy as np
import pyFAI
import pytest

from tests.support.data import assert_same, poisson_frames
from tests.support.epics import CHANNEL, Ioc, await_first_update, epics_network, pva_service
from tests.support.files import run_reduce, write_frames
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually, pyfai_patterns
from tests.support.simulator import running
from tests.support.streams import filtered_chunk

# Several blocks of bitshuffle, and a tail that it stores as it is.
SHAPE = (67, 83)
FRAMES = poisson_frames(4, SHAPE)
HOUR_AGO = time.time_ns() - 3600 * 10**9

ENCODINGS = {
    "raw": lambda frame: {},
    "bslz4": lambda frame: {"codec": "bslz4", "chunk": filtered_chunk(frame)[12:]},
    "bslz4 with a header": lambda frame: {"codec": "bslz4", "chunk": filtered_chunk(frame, hdf5plugin.Bitshuffle(512))},
    "lz4": lambda frame: {"codec": "lz4", "chunk": lz4.block.compress(frame.tobytes(), store_size=False)},
    "lz4 from a file": lambda frame: {"codec": "lz4", "chunk": filtered_chunk(frame, hdf5plugin.LZ4())},
    "lz4hdf5": lambda frame: {"codec": "lz4hdf5", "chunk": filtered_chunk(frame, hdf5plugin.LZ4(4096))},
}


@pytest.fixture
def environment():
    with epics_network() as variables:
        yield variables


@contextlib.contextmanager
def beamline_of(kind, program, poni, folder, device="cpu"):
    """Every four frames are a series. p4p's channel holds a frame from before the service's start."""
    flags = ["--poni", poni, "--bins", 40, "--series-frames", 4, "--series-pause", 0, "--save", folder]
    flags += ["--save-wait", 60]
    with epics_network() as variables, Ioc(kind, variables) as ioc:
        if kind == "p4p":
            ioc.post(FRAMES[0], stamp=HOUR_AGO)
        with pva_service(program, variables, *flags, device=device) as service:
            await_first_update(service)
            assert service.metric("ringstream_frames_received_total") == 0
            yield SimpleNamespace(ioc=ioc, service=service)
        assert service.process.returncode == 0, service.log()


def acquire(beamline, frames, encoding="raw", **options):
    for frame in frames:
        beamline.ioc.post(frame, **(ENCODINGS[encoding](frame) | options))
    return beamline.service.collect()


@pytest.fixture(scope="module")
def expected(program, poni, tmp_path_factory):
    """What `reduce` makes of `FRAMES`."""
    folder = tmp_path_factory.mktemp("expected")
    frames = write_frames(folder / "frames.h5", FRAMES)
    patterns = run_reduce(program, folder / "out.h5", frames, "--poni", poni, "--bins", 40)["radial:I"]
    assert_same(patterns, pyfai_patterns(pyFAI.load(str(poni)), FRAMES, 40)[1], rtol=1e-5)
    return patterns


@pytest.fixture(scope="class", params=["p4p", "pvapy"])
def beamline(request, program, poni, device, tmp_path_factory):
    with beamline_of(request.param, program, poni, tmp_path_factory.mktemp("saved"), device) as made:
        yield made


class TestWithEachServer:
    @pytest.mark.parametrize("encoding", ENCODINGS)
    def test_every_encoding_gives_the_bits_of_a_file(self, beamline, expected, encoding):
        series = acquire(beamline, FRAMES, encoding)
        np.testing.assert_array_equal(series["radial"]["intensity"], expected)
        assert series["radial"]["frame"].tolist() == [0, 1, 2, 3]
        assert series.end["complete"]
        assert (beamline.service.metric("ringstream_compression_ratio") > 1) == (encoding != "raw")

    @pytest.mark.parametrize("encoding", ["raw", "bslz4"])
    def test_every_pixel_type_gives_them_too(self, beamline, expected, encoding):
        for dtype in ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", "float32", "float64"):
            flag = {"i": -1, "f": np.nan}.get(np.dtype(dtype).kind) or np.iinfo(dtype).max
            frames = FRAMES.astype(dtype)
            frames[FRAMES == 65535] = flag
            series = acquire(beamline, frames, encoding)
            assert counts(series.end) == {"reduced": 4}, dtype
            assert_same(series["radial"]["intensity"], expected, what=dtype)

    def test_attributes_and_stamps_are_published_and_saved(self, beamline):
        began, first_id = time.time(), beamline.ioc.last_id + 1
        for number, frame in enumerate(FRAMES):
            attributes = {"ring current": 400.5 - number, "AcquireTime": 0.25, "Sample": "Ceria µ"}
            beamline.ioc.post(frame, attributes=attributes)
        series = beamline.service.collect()
        radial = series["radial"]
        assert radial["value_ring_current"].tolist() == [400.5, 399.5, 398.5, 397.5]
        assert radial["value_uniqueId"].tolist() == list(range(first_id, first_id + 4))
        assert radial["exposure"].tolist() == [0.25] * 4
        stamps = radial["value_timeStamp"]
        assert began - 1e-3 <= stamps[0] < stamps[-1] <= time.time()
        np.testing.assert_allclose(radial["time"], stamps - stamps[0], atol=1e-6, rtol=0)
        assert series.start["header"]["user_data"] == {"Sample": "Ceria µ"}
        with h5py.File(series.end["file"]) as file:
            np.testing.assert_array_equal(file["entry/values/ring_current"], radial["value_ring_current"])
            np.testing.assert_array_equal(file["entry/radial/data/I"], radial["intensity"])

    def test_a_count_that_begins_anew_without_its_first_frames_is_not_complete(self, beamline):
        assert acquire(beamline, FRAMES).end["complete"]
        beamline.ioc.last_id = 1
        end = acquire(beamline, FRAMES).end
        assert (counts(end), end["complete"]) == ({"reduced": 4}, False)
        assert "begun before uniqueId 2" in beamline.service.log()
        beamline.ioc.last_id = 0
        assert acquire(beamline, FRAMES).end["complete"]

    def test_no_thread_takes_real_time_priority(self, beamline):
        threads = Path(f"/proc/{beamline.service.process.pid}/task").iterdir()
        policies = {os.sched_getscheduler(int(thread.name)) for thread in threads}
        assert not policies & {os.SCHED_FIFO, os.SCHED_RR}

    def test_a_skipped_id_is_missing_and_a_damaged_frame_costs_only_itself(self, beamline, expected):
        before = beamline.service.metric("ringstream_frames_missing_total")
        beamline.ioc.post(FRAMES[0])
        beamline.ioc.last_id += 1
        beamline.ioc.post(FRAMES[2], codec="bslz4", chunk=filtered_chunk(FRAMES[2])[12:-50])
        series = acquire(beamline, FRAMES[3:])
        assert counts(series.end) == {"reduced": 2, "rejected": 1, "missing": 1}
        assert not series.end["complete"]
        assert series["radial"]["frame"].tolist() == [0, 3]
        np.testing.assert_array_equal(series["radial"]["intensity"], expected[[0, 3]])
        assert beamline.service.metric("ringstream_frames_missing_total") == before + 1


def test_what_cannot_be_used_is_refused_with_the_cure(program, poni, expected, tmp_path):
    with beamline_of("p4p", program, poni, tmp_path) as beamline:
        service, ioc = beamline.service, beamline.ioc
        cases = [
            (
                FRAMES,
                {"codec": "blosc", "chunk": b"\2\1blosc"},
                "'blosc'; set the Compressor of NDPluginCodec to BSLZ4",
            ),
            (FRAMES, {"codec": "jpeg", "chunk": b"\xff\xd8"}, "'jpeg'; set the Compressor"),
            (np.zeros((4, *SHAPE, 3), "u1"), {}, "colour image; set the detector's ColorMode to Mono"),
        ]
        for frames, options, cure in cases:
            series = acquire(beamline, frames, **options)
            assert counts(series.end) == {"rejected": 4}
            assert cure in series.end["error"]
            status, text = service.request("GET", "/healthz")
            assert status == 503 and cure in text
        series = acquire(beamline, np.full((4, *SHAPE), 2**40))
        assert counts(series.end) == {"rejected": 4}
        assert "64-bit counts" in series.end["error"]

        ioc.call("raise_alarm")
        np.testing.assert_array_equal(acquire(beamline, FRAMES)["radial"]["intensity"], expected)
        assert service.metric("ringstream_frames_received_total") == 20
        assert service.request("GET", "/healthz")[0] == 200

        ioc.call("become_a_number")
        eventually(lambda: "is not an NTNDArray" in service.request("GET", "/healthz")[1])


@pytest.mark.parametrize("direct", [False, True], ids=["search", "named server"])
def test_it_waits_for_the_ioc_and_goes_on_after_its_restart(program, poni, expected, environment, direct):
    flags = ["--poni", poni, "--bins", 40, "--series-pause", 0.05]
    if direct:
        flags += ["--pva-server", f"127.0.0.1:{environment['EPICS_PVAS_SERVER_PORT']}"]
    ours = environment | {"EPICS_PVA_ADDR_LIST": "127.0.0.1:9"} if direct else environment
    with pva_service(program, ours, *flags) as service:
        for number in (0, 1):
            eventually(lambda: service.request("GET", "/readyz?require=source")[0] == 503)
            with Ioc("p4p", environment) as ioc:
                # The connection's first update, and a real frame.
                ioc.post(FRAMES[number])
                series = service.collect()
                assert service.request("GET", "/readyz?require=source")[0] == 200
            np.testing.assert_array_equal(series["radial"]["intensity"], expected[[number]])
            assert (series.end["series"], series.end["reason"]) == (number + 1, "end")
        assert service.metric("ringstream_frames_received_total") == 2
        assert json.loads(service.request("GET", "/api/status")[1])["source"] == f"pva://{CHANNEL}"


def test_the_simulator_plays_a_file_and_holds_back_for_a_small_buffer(program, poni, expected, environment, tmp_path):
    frames = write_frames(tmp_path / "frames.h5", np.tile(FRAMES, (50, 1, 1)))
    simulate = [program, "simulate", frames, "--to", f"pva://{CHANNEL}", "--rate", "max", "--series", 2]
    flags = ["--poni", poni, "--bins", 40, "--series-frames", 200, "--overload", "hold", "--buffer-size", "1MiB"]
    with (
        pva_service(program, environment, *flags, "--series-pause", 0) as service,
        running(*simulate, "--drop-every", 150, env=environment) as simulator,
    ):
        assert simulator.stdout.readline() == f"sending on pva://{CHANNEL}\n"
        for _ in range(2):
            series = service.collect()
            assert counts(series.end) == {"reduced": 199, "missing": 1}
            np.testing.assert_array_equal(series["radial"]["intensity"], expected[series["radial"]["frame"] % 4])
        assert simulator.wait(PATIENCE) == 0


READ_WITH_PVAPY = """
import queue, sys, numpy, pvaccess
from pvapy.utility.adImageUtility import AdImageUtility
images = queue.Queue()
channel = pvaccess.Channel(sys.argv[1])
keep = lambda array: images.put(numpy.array(AdImageUtility.reshapeNtNdArray(array)[1]))
channel.monitor(keep, "record[queueSize=8]field()")
numpy.save(sys.argv[2], [images.get(timeout=90) for _ in range(5)][1:])
channel.stopMonitor()
"""


def test_pvapy_reads_the_simulator(program, environment, tmp_path):
    frames = write_frames(tmp_path / "frames.h5", FRAMES)
    with running(
        program, "simulate", frames, "--to", f"pva://{CHANNEL}", "--codec", "lz4", env=environment
    ) as simulator:
        assert simulator.stdout.readline()
        subprocess.run([sys.executable, "-c", READ_WITH_PVAPY, CHANNEL, tmp_path / "read"], env=environment, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "read.npy"), FRAMES)


def test_the_benchmark_sets_the_service_against_a_monitor_whatever_the_environment(program, environment, device):
    flags = ["--model", "Pilatus100k", "--workload", "sparse", "--seconds", "0.02", "--repeats", "1", "--json", "-"]
    useless = environment | {"EPICS_PVAS_INTF_ADDR_LIST": "no such interface", "EPICS_PVA_ADDR_LIST": "127.0.0.1:9"}
    command = [program, "bench", "--measure", "pva", "--device", device, *flags]
    done = subprocess.run(command, capture_output=True, text=True, env=useless, check=False)
    assert (done.returncode, "no such" in done.stderr) == (0, False), done.stderr
    figures = {figure["name"]: figure for figure in json.loads(done.stdout)["figures"]}
    assert figures["pvAccess: pattern"]["against"] == "pvAccess: receive and discard"


def test_epics_is_loaded_only_for_a_channel(program, poni, environment, tmp_path):
    with Service(program, "--poni", poni, env=environment) as service:
        assert not re.search("pvxs|libCom", Path(f"/proc/{service.process.pid}/maps").read_text())
    (tmp_path / "bin").mkdir()
    command = [shutil.copy(program, tmp_path / "bin"), "simulate", "--to", "pva://A"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert done.returncode == 2
    assert f"pva:// needs {tmp_path}/lib/ringstream/ringstream-pva.so" in done.stderr


def test_a_wrong_address_is_named(program, poni, environment):
    command = [program, "serve", "--poni", poni, "--source", "pva://two words"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=PATIENCE, check=False)
    assert done.returncode == 2
    assert "no space" in done.stderr
    with pva_service(program, environment, "--poni", poni, "--pva-server", "[::1") as service:
        eventually(lambda: re.search(r"cannot reach pva://.*\[::1", service.log()))
