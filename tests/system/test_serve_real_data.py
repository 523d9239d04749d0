"""Real detectors' streams and frames, from socket to socket."""

import subprocess
import sys

import fabio
import h5py
import numpy as np
import pyFAI
import pytest

from tests.support.captures import decode_capture, read_capture
from tests.support.data import assert_same, write_poni
from tests.support.service import Service
from tests.support.serving import counts, pyfai_patterns
from tests.support.streams import v1_end, v1_image, v1_start, v2_array, v2_image, v2_message

EIGER_1M = (1065, 1030)
EIGER_1M_CAPTURES = {
    "v1_eiger1m_api16_bare_lz4": {"frames": 1, "exposure": 49624125 / 50e6, "reason": "end"},
    "v1_eiger1m_api16_bslz4": {"frames": 1, "exposure": 49624621 / 50e6, "reason": "end"},
    "v1_eiger1m_full_header_no_end": {"frames": 9, "exposure": 994339020 / 1e9, "reason": "superseded"},
    "v2_eiger1m_full_series": {"frames": 10, "exposure": 49716627 / 50e6, "reason": "end"},
}
OTHER_CAPTURES = {"v1_eiger2_9m_truncated_blobs", "v2_eiger2_16m_placeholder_mask", "v2_four_channels_no_start"}


def assert_as_pyfai(published, geometry, contents, *bins, channel=0, **options):
    frames = [list(channels.values())[channel] for channels in contents.frames]
    radial, intensity = pyfai_patterns(
        geometry, frames, *bins, saturation=contents.saturation, detector_mask=contents.mask, **options
    )
    assert np.nansum(intensity) > 0
    assert_same(published["radial"], radial, what="axis")
    assert_same(published["intensity"], intensity, what="intensity")


def test_conformance_tool_passes(program, shared_data, device):
    tool = shared_data.parent / "tools/conformance.py"
    if not tool.exists():
        pytest.skip("no conformance tool beside the real detector data")
    run = subprocess.run([sys.executable, tool, program, "--device", device], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "series agree with pyFAI" in run.stdout


def test_every_capture_has_a_test(shared_data):
    names = {path.name.removesuffix(".tar.xz") for path in (shared_data / "streams").iterdir()}
    assert names == set(EIGER_1M_CAPTURES) | OTHER_CAPTURES


@pytest.fixture(scope="module")
def eiger_1m(program, device, tmp_path_factory):
    poni = write_poni(tmp_path_factory.mktemp("eiger") / "calib.poni", EIGER_1M, Distance=0.15)
    with Service(program, "--poni", poni, "--bins", 300, device=device) as service:
        yield service, pyFAI.load(str(poni))


@pytest.mark.parametrize("name", EIGER_1M_CAPTURES)
def test_eiger_1m_capture_equals_pyfai(shared_data, eiger_1m, name):
    service, geometry = eiger_1m
    known = EIGER_1M_CAPTURES[name]
    messages = read_capture(shared_data, name)
    service.send(*messages, v1_start(999), v1_end(999))
    series = service.collect()
    service.collect()

    assert counts(series.end) == {"reduced": known["frames"]}
    assert (series.end["reason"], series.end["complete"]) == (known["reason"], known["reason"] == "end")
    assert series["radial"]["frame"].tolist() == list(range(known["frames"]))
    assert series["radial"]["exposure"][0] == pytest.approx(known["exposure"], rel=1e-12)
    assert series["radial"]["time"] == pytest.approx(np.arange(known["frames"]), abs=1e-3)
    assert_as_pyfai(series["radial"], geometry, decode_capture(messages), 300)


@pytest.mark.large
def test_16m_capture_is_reduced_despite_its_placeholder_mask(program, shared_data, device, tmp_path):
    poni = write_poni(tmp_path / "calib.poni", (4362, 4148), Distance=0.3)
    messages = read_capture(shared_data, "v2_eiger2_16m_placeholder_mask")
    with Service(program, "--poni", poni, "--bins", 200, "--split", "none", device=device) as service:
        series = service.reduce(messages)
    assert series.end["complete"]
    assert any("warning" in line and "pixel_mask" in line for line in service.log().splitlines())
    method = ("no", "histogram", "cython")
    assert_as_pyfai(series["radial"], pyFAI.load(str(poni)), decode_capture(messages), 200, method=method)


def test_four_channel_capture_is_joined_late(program, shared_data, device, tmp_path):
    poni = write_poni(tmp_path / "calib.poni", (532, 515))
    messages = read_capture(shared_data, "v2_four_channels_no_start")
    contents = decode_capture(messages)
    channels = [flag for name in contents.frames[0] for flag in ("--channel", name)]
    with Service(program, "--poni", poni, "--bins", 150, *channels, device=device) as service:
        service.send(*messages, v1_start(999))
        series = service.collect()
    assert series.start["joined_late"] and counts(series.end) == {"reduced": 1}
    geometry = pyFAI.load(str(poni))
    for index, name in enumerate(["radial", "radial_threshold_2", "radial_threshold_3", "radial_threshold_4"]):
        assert_as_pyfai(series[name], geometry, contents, 150, channel=index)


def test_truncated_capture_yields_only_rejections(program, shared_data, device):
    with Service(program, "--no-radial", "--statistics", device=device) as service:
        series = service.reduce(read_capture(shared_data, "v1_eiger2_9m_truncated_blobs"))
        assert service.metric("ringstream_frames_rejected_total", reason="truncated") == 3
    assert counts(series.end) == {"rejected": 3}
    assert not series.names() and not series.end["complete"]


def stream_stored_frame(program, device, path, *flags):
    """Sends the file's own chunk, untouched, as Stream V1 and then as V2. Returns the pixels and both series."""
    with h5py.File(path) as file:
        frame, (_, chunk) = file["entry/data/data"][0], file["entry/data/data"].id.read_direct_chunk((0, 0, 0))
    with Service(program, *flags, device=device) as service:
        v1 = service.reduce([v1_start(1), v1_image(frame, 0, blob=chunk), v1_end(1)])
        image = v2_image({"threshold_1": v2_array(frame, blob=chunk)}, 0, 2)
        v2 = service.reduce([v2_message("start", 2), image, v2_message("end", 2)])
    return frame, [v1, v2]


def stream_crystal(program, device, shared_data, folder):
    poni = write_poni(folder / "calib.poni", (2167, 2070), Distance=0.14)
    flags = ["--poni", poni, "--bins", 500, "--cake", "500x36"]
    return poni, *stream_stored_frame(program, device, shared_data / "frames/eiger4m_crystal.h5", *flags)


def stream_behenate(program, device, shared_data, _folder=None):
    sample = shared_data / "frames/agbh_pilatus1m"
    flags = ["--poni", sample / "calib.poni", "--mask", sample / "mask.edf", "--cake", "200x36"]
    return sample / "calib.poni", *stream_stored_frame(program, device, sample / "frame.h5", *flags)


@pytest.mark.large
def test_crystal_equals_pyfai(program, shared_data, device, tmp_path):
    poni, frame, both = stream_crystal(program, device, shared_data, tmp_path)
    geometry = pyFAI.load(str(poni))
    for name, bins in (("radial", (500,)), ("cake", (500, 36))):
        radial, intensity = pyfai_patterns(geometry, [frame], *bins)
        for series in both:
            assert_same(series[name]["radial"], radial, what=f"{name} axis")
            assert_same(series[name]["intensity"], intensity, what=name)


def test_behenate_equals_pyfai_and_has_its_rings_at_their_known_q(program, shared_data, device):
    poni, frame, both = stream_behenate(program, device, shared_data)
    geometry = pyFAI.load(str(poni))
    mask = fabio.open(poni.with_name("mask.edf")).data
    gaps = geometry.detector.mask != 0
    for name, bins in (("radial", (1000,)), ("cake", (200, 36))):
        radial, intensity = pyfai_patterns(geometry, [frame], *bins, mask=mask, detector_mask=gaps)
        for series in both:
            assert_same(series[name]["radial"], radial, what=f"{name} axis")
            assert_same(series[name]["intensity"], intensity, what=name)

    q, intensity = both[0]["radial"]["radial"], both[0]["radial"]["intensity"][0]
    rings = np.arange(1.076, q[-1] - 0.08, 1.076)
    assert len(rings) >= 2
    for ring in rings:
        near = np.abs(q - ring) < 0.08
        above_half = np.clip(intensity[near] - (intensity[near].max() + intensity[near].min()) / 2, 0, None)
        assert np.average(q[near], weights=above_half) == pytest.approx(ring, rel=3e-3)


@pytest.mark.parametrize("stream", [stream_crystal, stream_behenate])
def test_gpu_gives_the_cpus_results(program, shared_data, gpu_present, tmp_path, stream):
    if not gpu_present:
        pytest.skip("no NVIDIA GPU")
    on_cpu, on_gpu = (stream(program, device, shared_data, tmp_path)[2][0] for device in ("cpu", "cuda"))
    for name in ("radial", "cake"):
        assert_same(on_gpu[name]["intensity"], on_cpu[name]["intensity"], rtol=2 * np.finfo("f4").eps, what=name)
