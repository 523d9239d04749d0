"""The service as a process: settings, overload, subscribers, HTTP, metrics and shutdown."""

import json
import shutil
import signal
import socket
import subprocess
import time
from collections import defaultdict

import numpy as np
import pytest

from tests.support.data import poisson_frames, write_poni
from tests.support.process import overridden
from tests.support.prometheus import running_prometheus
from tests.support.service import PATIENCE, Service
from tests.support.serving import counts, eventually, new_series
from tests.support.streams import filtered_chunk, v1_end, v1_image, v1_series, v1_start, v2_image, v2_message, v2_series

SHAPE = (61, 83)
FRAMES = poisson_frames(8, SHAPE)
CHUNKS = [filtered_chunk(frame) for frame in FRAMES]


def images(numbers, series=1):
    return [v1_image(FRAMES[0], number, series, blob=CHUNKS[number % 8]) for number in numbers]


def burst(length, series=1):
    return [v1_start(series, {"nimages": length, "ntrigger": 1}), *images(range(length), series), v1_end(series)]


@pytest.fixture(scope="module")
def service(program, poni):
    with Service(program, "--poni", poni, "--bins", 50, "--cake", "20x30", "--live-rate", 2) as running:
        yield running


def serve(program, *flags):
    """For runs that end by themselves. The source is a port of ours that never answers."""
    with socket.create_server(("127.0.0.1", 0)) as source:
        wiring = ["--source", f"tcp://127.0.0.1:{source.getsockname()[1]}"]
        wiring += ["--publish", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
        return subprocess.run(
            [program, "serve", *overridden(wiring, flags)], capture_output=True, text=True, timeout=60
        )


@pytest.fixture(scope="module")
def long_burst(service):
    """What is published of it, and the next status."""
    return service.reduce(burst(5000, new_series())), service.wait_for("status/")


def test_reading_subscriber_gets_all_of_a_burst_with_unbroken_seq(long_burst):
    series, status = long_burst
    assert series.end["complete"]
    assert series["radial"]["frame"].tolist() == series["cake"]["frame"].tolist() == list(range(5000))
    # However the frames were batched, equal frames give equal bits.
    np.testing.assert_array_equal(series["cake"]["intensity"][8:], series["cake"]["intensity"][:-8])

    seqs = defaultdict(list)
    for message in series.messages:
        seqs[message["topic"]].append(message["seq"])
    for topic, seq in seqs.items():
        assert seq == list(range(seq[0], seq[0] + len(seq))), topic
    assert len({message["instance"] for message in series.messages}) == 1

    assert (status["state"], status["last_end"]["run"]) == ("waiting", series.end["run"])
    assert status["topics"]["pattern/cake/"] == seqs["pattern/cake/"][-1]
    assert status["received"] == status["reduced"] >= 5000


def test_live_is_thinned_and_ends_with_the_last_frame(long_burst):
    series, _ = long_burst
    live = [message for message in series.messages if message["topic"] == "live/cake/"]
    assert 0 < len(live) < sum(message["topic"] == "pattern/cake/" for message in series.messages)
    assert all(len(message["frame"]) == 1 for message in live)
    assert live[-1]["frame"].tolist() == [4999]
    np.testing.assert_array_equal(live[-1]["intensity"][0], series["cake"]["intensity"][-1])


def test_live_catches_up_when_the_frames_pause(service):
    number = new_series()
    service.send(v1_start(number), *images(range(20), number))
    while service.wait_for("live/radial/")["frame"].tolist() != [19]:
        continue
    assert service.wait_for("status/")["state"] == "running"
    service.reduce([v1_end(number)])


def test_http_answers(service):
    series = service.reduce(v2_series(FRAMES, new_series()))
    assert service.request("GET", "/healthz") == (200, "ok\n")
    assert service.request("GET", "/readyz") == (200, "ready\n")

    status = json.loads(service.request("GET", "/api/status")[1])
    assert (status["device"], status["links_connected"], status["instance"]) == ("cpu", 1, series.end["instance"])
    assert status["last_end"] == {key: series.end[key] for key in status["last_end"]}

    cake = json.loads(service.request("GET", "/api/latest/cake")[1])
    assert (cake["run"], cake["frame"], cake["unit"]) == (series.end["run"], [7], "q_nm^-1")
    assert cake["radial"] == series["cake"]["radial"].tolist()
    assert np.isnan(series["cake"]["intensity"][-1]).any()
    np.testing.assert_array_equal(np.array(cake["intensity"], "f4"), series["cake"]["intensity"][-1:])


def test_http_refusals_say_why(service):
    service.reduce(v2_series(FRAMES[:1], new_series()))
    status, text = service.request("GET", "/api/latest/rings")
    assert (status, json.loads(text)["error"]) == (404, "there is no result 'rings'; expected one of cake, radial")
    assert service.request("GET", "/CMakeLists.txt")[0] == 404
    assert service.request("POST", "/api/status", {})[0] == 405


def test_metrics_exist_from_the_start_and_add_up(program, poni):
    kinds = ["received", "reduced", "rejected", "dropped", "missing"]
    with Service(program, "--poni", poni) as service:
        assert [service.metric(f"ringstream_frames_{kind}_total") for kind in kinds] == [0] * 5
        assert service.metric("ringstream_frame_latency_seconds_count") == 0
        assert service.metric("ringstream_plan_build_seconds_count") == 1
        messages = [v1_start(), *images([0, 1, 1, 4]), v1_end()]
        service.reduce(messages)
        assert [service.metric(f"ringstream_frames_{kind}_total") for kind in kinds] == [4, 3, 1, 0, 2]
        assert service.metric("ringstream_frame_latency_seconds_count") == 3
        assert service.metric("ringstream_received_bytes_total") == sum(len(p) for parts in messages for p in parts)


@pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")
def test_prometheus_scrapes_the_service(service, tmp_path):
    service.reduce(v2_series(FRAMES, new_series()))
    page = service.request("GET", "/metrics")[1]
    check = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True, text=True)
    assert check.returncode == 0, check.stderr

    job = {"job_name": "ringstream", "static_configs": [{"targets": [f"127.0.0.1:{service.http_port}"]}]}
    with running_prometheus({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}, tmp_path) as prometheus:
        scraped = prometheus.time_of_scrape_with("up", 1)
        reduced = service.metric("ringstream_frames_reduced_total")
        assert prometheus.values("ringstream_frames_reduced_total", time=scraped) == [reduced]
        median_latency = "histogram_quantile(0.5, ringstream_frame_latency_seconds_bucket)"
        assert prometheus.values(median_latency, time=scraped)[0] > 0


@pytest.mark.parametrize("overload", ["shed", "hold"])
def test_overload(program, poni, device, overload):
    # The buffer holds one frame, and a fine cake takes far longer than receiving the next.
    flags = ["--poni", poni, "--cake", "200x180", "--buffer-size", "1B", "--overload", overload]
    with Service(program, *flags, device=device) as service:
        eventually(lambda: service.metric("ringstream_source_links_connected") == 1)
        service.process.send_signal(signal.SIGSTOP)
        service.send(*burst(300))
        service.process.send_signal(signal.SIGCONT)
        series = service.collect()
        assert service.metric("ringstream_frames_dropped_total", reason="overload") == series.end["dropped"]
    frames = series["radial"]["frame"].tolist()
    assert frames == sorted(set(frames)) and len(frames) == series.end["reduced"]
    assert series.end["reduced"] + series.end["dropped"] == 300
    assert (series.end["dropped"] > 0, series.end["complete"]) == (overload == "shed", overload == "hold")


def test_all_of_a_waiting_message_counts_against_the_buffer(program, poni):
    # Frames wait for the missing frame 0 until they hold a quarter of the buffer, which only their padding does.
    with Service(program, "--poni", poni, "--buffer-size", "4MB", "--reorder-wait", 60) as service:
        service.send(v2_message("start"), *(v2_image(FRAMES[0], n, padding=bytes(600_000)) for n in (1, 2)))
        next(message for message in service.published() if message["topic"] == "status/" and message["reduced"] == 2)
        assert service.metric("ringstream_frame_latency_seconds_sum") < 60


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
def test_shutdown_drains_and_ends_the_series(program, poni, device, how):
    with Service(program, "--poni", poni, "--cake", "100x90", "--drain-timeout", 60, device=device) as service:
        service.send(*burst(1000)[:301])
        eventually(lambda: service.metric("ringstream_frames_received_total") == 300)
        assert service.stop(how) == 0
        series = service.collect()
    assert (series.end["reason"], series.end["complete"], counts(series.end)) == ("shutdown", False, {"reduced": 300})
    assert series["cake"]["frame"].tolist() == list(range(300))


def test_signal_that_comes_twice_at_once_still_shuts_down_cleanly(program, poni):
    with Service(program, "--poni", poni) as service:
        service.send(*burst(10)[:3])
        service.wait_for("pattern/radial/")
        # As `timeout` does. Signals merge while they are pending, so several are sent.
        for _ in range(5):
            service.process.send_signal(signal.SIGTERM)
            time.sleep(0.001)
        assert service.process.wait(PATIENCE) == 0
        assert service.collect().end["reason"] == "shutdown"


def test_service_reconnects_to_a_restarted_detector(program, poni):
    with Service(program, "--poni", poni) as service:
        service.send(*v1_series(FRAMES, 7)[:3])
        eventually(lambda: service.metric("ringstream_frames_reduced_total") == 2)
        service.restart_detector()
        assert service.reduce(v1_series(FRAMES, 1)).end["reason"] == "superseded"
        assert counts(service.collect().end) == {"reduced": 8}


def test_toml_file_configures_and_a_flag_wins(program, tmp_path):
    write_poni(tmp_path / "calib.poni", SHAPE)
    config = tmp_path / "beamline.toml"
    config.write_text(
        'poni = "calib.poni"\nbins = 10\nlinks = 2\nreorder_wait = 20\nbuffer_size = "1.5 MiB"\n'
        '[reductions.angle]\nunit = "2th_deg"\nbins = 25\n'
    )
    with Service(program, "--config", config, "--bins", 30) as service:
        eventually(lambda: service.metric("ringstream_source_links_connected") == 2)
        assert service.metric("ringstream_buffer_capacity_bytes") == 1.5 * 2**20
        series = service.reduce(v2_series(FRAMES))
    assert (series["radial"]["intensity"].shape, series["angle"]["intensity"].shape) == ((8, 30), (8, 25))
    assert series["angle"]["unit"] == "2th_deg"


@pytest.mark.parametrize(
    ("flag", "value", "expected"),
    [
        ("--source", "127.0.0.1:9999", "tcp://HOST:PORT"),
        ("--source", "tcp://127.0.0.1:99999", "tcp://HOST:PORT"),
        ("--publish", "5600", "tcp://ADDRESS:PORT"),
        ("--http", "8600", "HOST:PORT"),
        ("--links", "0", "from 1 to 64"),
        ("--overload", "block", "shed, hold"),
        ("--on-engine-failure", "stop", "cpu, exit"),
        ("--buffer-size", "4096", "with its unit"),
        ("--reorder-wait", "nan", "a number"),
        ("--device", "gpu", "auto, cpu, cuda or cuda:N"),
        ("--device", "cuda:0,cpu", "of a kind"),
        ("--device", "cpu,1", "of a kind"),
        ("--device", "cuda:0,", "of a kind"),
    ],
)
def test_bad_setting_is_refused_by_name(program, flag, value, expected):
    run = serve(program, flag, value)
    assert run.returncode == 2
    assert f"{flag} is '{value}'" in run.stderr and expected in run.stderr


def test_mask_that_does_not_fit_the_calibration_is_refused_at_the_start(program, poni, tmp_path):
    np.save(tmp_path / "mask.npy", np.zeros((5, 7), "u1"))
    run = serve(program, "--poni", poni, "--mask", tmp_path / "mask.npy")
    assert run.returncode == 2 and "mask.npy" in run.stderr


@pytest.mark.parametrize(("flag", "scheme"), [("--publish", "tcp://"), ("--http", "")])
def test_port_in_use_is_a_clear_error(program, flag, scheme):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"{scheme}127.0.0.1:{taken.getsockname()[1]}"
        run = serve(program, flag, address)
    assert run.returncode == 1
    assert f"{address}: the port is in use" in run.stderr and flag in run.stderr


def test_auto_says_which_device_and_why(program, gpu_present):
    with Service(program, device="auto") as service:
        assert service.wait_for("status/")["device"] == ("cuda:0" if gpu_present else "cpu")
    assert any("reducing on" in line and "because" in line for line in service.log().splitlines())


def test_missing_gpu_is_an_error(program):
    run = serve(program, "--device", "cuda:99")
    assert run.returncode == 1 and "cuda:99" in run.stderr
