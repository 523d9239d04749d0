"""Series that bring no mask, from a detector that does not mark its bad pixels."""

import contextlib
import json

import numpy as np
import pytest
import zmq

from tests.support.control_unit import CONFIG, FORMAT, MODE, PIXEL_MASK, STATE, control_unit, mask_value
from tests.support.data import write_poni
from tests.support.namespaces import hosts
from tests.support.relay import Relay
from tests.support.saving import SHAPE
from tests.support.service import Service
from tests.support.serving import eventually, new_series
from tests.support.streams import v1_series, v2_array, v2_series
from tests.system.test_hosts import send, socket_on

LEVEL = 10
ONE, OTHER = np.zeros((2, *SHAPE), "<u4")
ONE[20:23, 30:33], OTHER[30:33, 40:43] = 8, 2
UNMARKED = {"pixel_mask_enabled": False}


def frame_with(bad, value=90_000):
    return np.where(bad != 0, value, LEVEL).astype("<u4")


def assert_level(series, name="radial"):
    intensity = series[name]["intensity"]
    np.testing.assert_allclose(intensity[np.isfinite(intensity)], LEVEL, rtol=1e-5)
    assert np.isfinite(intensity).sum() > 10
    assert "mask" not in series.end["doubts"]


def assert_doubted(series):
    assert "mask" in series.end["doubts"]
    assert not series.end["complete"]


def v1_with_mask(frames, series, config, mask):
    messages = v1_series(frames, series, config)
    table = {"htype": "dpixelmask-1.0", "shape": mask.shape[::-1], "type": "uint32"}
    messages[0] += [json.dumps(table).encode(), mask.tobytes()]
    return messages


@pytest.fixture
def flags(tmp_path):
    return ["--poni", write_poni(tmp_path / "flat.poni", SHAPE, pixel=5e-4), "--bins", 20, "--no-solid-angle"]


def wait_for_fetches(service, count):
    eventually(lambda: service.log().count("fetched the detector's mask") >= count)


def test_v1_series_take_the_mask_of_the_last_that_had_one(program, flags):
    frames = [frame_with(ONE, 0)]
    config = {"nimages": 1, "detector_number": "E-1", "pixel_mask_applied": True, "mask_to_zero": True}
    with Service(program, *flags) as service:
        assert_doubted(service.reduce(v1_series(frames, 1, config)))
        assert_level(service.reduce(v1_with_mask(frames, 2, config, ONE)))
        basic = service.reduce(v1_series(frames, 3, config))
        assert_level(basic)
        assert basic.end["complete"]
        assert_level(service.reduce(v1_series(frames, 4)))
        assert_level(service.reduce(v1_series(frames, 5)[1:]))

        another = config | {"detector_number": "E-2"}
        assert_doubted(service.reduce(v1_series(frames, 6, another)))
        assert_doubted(service.reduce(v1_series(frames, 7)))
        assert service.reduce(v1_series(frames, 8, another | {"mask_to_zero": False})).end["complete"]


def test_mask_of_one_region_is_not_taken_for_another_of_the_same_shape(program, flags):
    left = {"nimages": 1, "pixel_mask_applied": False, "roi_mode": "4M-L"}
    with Service(program, *flags) as service:
        assert_level(service.reduce(v1_with_mask([frame_with(ONE)], 1, left, ONE)))
        assert_level(service.reduce(v1_series([frame_with(ONE)], 2, left)))
        assert_doubted(service.reduce(v1_series([frame_with(OTHER)], 3, left | {"roi_mode": "4M-R"})))


def test_mask_is_fetched_again_for_another_region_of_the_same_shape(program, flags):
    with control_unit(ONE) as unit:
        unit.values[CONFIG + "roi_mode"] = "4M-L"
        with Service(program, *flags, "--detector", unit.address) as service:
            wait_for_fetches(service, 1)
            unit.values |= {PIXEL_MASK: mask_value(OTHER), CONFIG + "roi_mode": "4M-R"}
            wait_for_fetches(service, 2)
            assert_level(service.reduce(v1_series([frame_with(OTHER)], 1)))


def test_v2_series_take_the_last_mask_of_their_channel_and_shape(program, flags):
    def reduce(channels, late=False, shape=SHAPE, **masks):
        size = {"image_size_y": shape[0], "image_size_x": shape[1]}
        tables = {"pixel_mask": {name: v2_array(mask) for name, mask in masks.items()}} if masks else {}
        return service.reduce(v2_series([channels], new_series(), **UNMARKED, **size, **tables)[late:])

    first, second = {"threshold_1": frame_with(ONE)}, {"threshold_2": frame_with(OTHER)}
    with Service(program, *flags) as service:
        assert_level(reduce(first, threshold_1=ONE))
        assert_doubted(reduce(second))
        assert_level(reduce(second, threshold_2=OTHER))
        assert_level(reduce(first))
        assert_level(reduce(second, late=True))

        reduce({"threshold_1": frame_with(OTHER)[:24]}, shape=(24, SHAPE[1]), threshold_1=OTHER[:24])
        assert_doubted(reduce(first, late=True))
        assert_level(reduce(first))

        difference = {"difference": frame_with(ONE | OTHER)}
        assert_level(reduce(difference))
        moved = np.roll(ONE, 5)
        assert_level(reduce({"difference": frame_with(moved | OTHER)}, threshold_1=moved, threshold_2=OTHER))


def test_the_api_gives_each_channel_its_mask_and_a_difference_those_of_its_thresholds(program, flags):
    with control_unit(np.roll(ONE, 5)) as unit:
        modes = {f"threshold/{name}/mode": "enabled" for name in (1, 2, 3, "difference")}
        subtracted = {"threshold/difference/lower_threshold": 2, "threshold/difference/upper_threshold": 3}
        masks = {"threshold/2/pixel_mask": mask_value(ONE), "threshold/3/pixel_mask": mask_value(OTHER)}
        unit.values |= {CONFIG + name: value for name, value in (modes | subtracted | masks).items()}
        with Service(program, *flags, "--detector", unit.address) as service:
            wait_for_fetches(service, 1)
            difference = frame_with(ONE | OTHER)
            assert_level(service.reduce(v2_series([{"difference": difference}], 1, **UNMARKED)[1:]))
            assert_level(service.reduce(v2_series([{"difference": difference}], 2, **UNMARKED)))
            assert_level(service.reduce(v2_series([{"threshold_3": frame_with(OTHER)}], 3, **UNMARKED)))
            assert_level(service.reduce(v1_series([difference], 4)))


def test_frames_that_come_before_the_mask_make_their_series_incomplete(program, flags):
    with control_unit(ONE) as unit:
        unit.values |= {CONFIG + "pixel_mask_applied": True, CONFIG + "mask_to_zero": True}
        unit.mask_released.clear()
        with Service(program, *flags, "--detector", unit.address) as service:
            eventually(lambda: PIXEL_MASK in unit.reads)
            # Stream V2 does not say that bad pixels read 0.
            assert_doubted(service.reduce(v2_series([frame_with(ONE, 0)], 1, pixel_mask_enabled=True)))
            unit.mask_released.set()
            wait_for_fetches(service, 1)
            series = service.reduce(v2_series([frame_with(ONE, 0)], 2, pixel_mask_enabled=True))
            assert_level(series)
            assert series.end["complete"]


def test_an_initialize_is_left_alone_and_the_mask_is_fetched_after_it_and_after_a_change(program, flags):
    with control_unit(ONE) as unit, Service(program, *flags, "--detector", unit.address, "--enable-stream") as service:
        wait_for_fetches(service, 1)
        unit.values[STATE] = "initialize"
        eventually(lambda: "is being initialized" in service.log())
        unit.values |= {MODE: "disabled", PIXEL_MASK: mask_value(OTHER), CONFIG + "pixel_mask_applied": False}
        unit.reads.clear()
        unit.writes.clear()
        eventually(lambda: unit.reads)
        unit.values[STATE], asked = "idle", (set(unit.reads), list(unit.writes))
        assert asked == ({STATE}, [])
        wait_for_fetches(service, 2)
        assert unit.writes == [(MODE, "enabled")]
        messages = v1_series([frame_with(OTHER)] * 2, 1, {"nimages": 2})
        service.send(*messages[:2])
        np.testing.assert_allclose(np.nanmax(service.wait_for("pattern/radial/")["intensity"]), LEVEL, rtol=1e-5)

        unit.values |= {PIXEL_MASK: mask_value(ONE | OTHER), CONFIG + "number_of_excluded_pixels": 18}
        wait_for_fetches(service, 3)
        assert_doubted(service.reduce(messages[2:]))
        assert_level(service.reduce(v1_series([frame_with(ONE | OTHER)], 2)))


@contextlib.contextmanager
def detector_on(host, address, port):
    """Its API and its stream's socket, where a real one has them."""
    source = f"tcp://{address}:{port}"
    with host.entered(), control_unit(ONE, address, 80) as unit, socket_on(host, zmq.PUSH, source) as stream:
        unit.values |= {MODE: "enabled", FORMAT: "legacy", CONFIG + "pixel_mask_applied": False}
        yield source, unit, stream


@pytest.mark.parametrize("behind_relay", [False, True], ids=["directly", "behind a relay"])
def test_without_a_flag_the_api_of_the_source_s_detector_is_read(program, flags, behind_relay):
    with hosts(2) as (eiger, node), contextlib.ExitStack() as stack:
        source, unit, stream = stack.enter_context(detector_on(eiger, eiger.address, 9999))
        stack.enter_context(node.entered())
        if behind_relay:
            source = stack.enter_context(Relay(program, source=source)).copy
        service = stack.enter_context(Service(program, *flags, source=source))
        wait_for_fetches(service, 1)
        send(stream, v1_series([frame_with(ONE)]))
        assert_level(service.collect())
        assert service.metric("ringstream_detector_stream_enabled") == 1
        assert unit.writes == []


def test_a_stream_on_the_other_port_is_reported_and_left_there(program, flags):
    with (
        hosts(1) as [node],
        detector_on(node, node.address, 31001) as (source, unit, _),
        Service(program, *flags, source=source) as service,
    ):
        wait_for_fetches(service, 1)
        assert "another format than cbor, and so is on port 9999" in service.log()
        assert [service.metric(f"ringstream_detector_{name}") for name in ("configured", "stream_enabled")] == [1, 0]
        assert unit.writes == []


def test_asked_to_it_switches_the_stream_on_in_the_format_of_its_port(program, flags):
    with hosts(1) as [node], detector_on(node, node.address, 31001) as (source, unit, _):
        unit.values[MODE] = "disabled"
        with Service(program, *flags, "--enable-stream", source=source) as service:
            eventually(lambda: service.metric("ringstream_detector_stream_enabled") == 1)
        assert unit.writes == [(FORMAT, "cbor"), (MODE, "enabled")]


@pytest.mark.parametrize(
    ("address", "port", "more"),
    [("192.0.2.1", 9999, ["--detector", "none"]), ("192.0.2.1", 9009, []), ("127.0.0.1", 9999, [])],
    ids=["turned off", "a forwarder", "a simulator"],
)
def test_no_other_source_has_its_host_asked(program, flags, address, port, more):
    with (
        hosts(1) as [node],
        detector_on(node, address, port) as (source, unit, stream),
        Service(program, *flags, *more, source=source) as service,
    ):
        send(stream, v1_series([frame_with(ONE)]))
        service.collect()
        assert unit.reads == []
