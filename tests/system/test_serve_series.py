"""What the service makes of series: whole, broken and changing."""

import struct
from contextlib import contextmanager

import cbor2
import hdf5plugin
import lz4.block
import numpy as np
import pyFAI.detectors
import pytest

from tests.support.data import assert_same, poisson_frames
from tests.support.service import Service
from tests.support.serving import counts, eventually, new_series, pyfai_patterns
from tests.support.streams import (
    filtered_chunk,
    v1_end,
    v1_image,
    v1_series,
    v1_start,
    v2_array,
    v2_image,
    v2_message,
    v2_series,
)

SHAPE = (61, 83)
BINS = 40
FRAMES = poisson_frames(8, SHAPE)


@pytest.fixture(scope="module")
def geometry(poni):
    return pyFAI.load(str(poni))


@pytest.fixture(scope="module")
def service(program, poni, device):
    with Service(program, "--poni", poni, "--bins", BINS, "--reorder-wait", 60, device=device) as running:
        yield running


def assert_reduced(series, geometry, numbers, frames=FRAMES, **options):
    assert series["radial"]["frame"].tolist() == list(numbers)
    wanted = pyfai_patterns(geometry, [frames[number] for number in numbers], BINS, **options)[1]
    assert_same(series["radial"]["intensity"], wanted)


def rejections(service, reason):
    return service.metric("ringstream_frames_rejected_total", reason=reason)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int32"])
def test_every_type_and_codec_within_one_series(service, geometry, dtype):
    frames, one, two = poisson_frames(5, SHAPE, dtype), new_series(), new_series()
    blocks = [filtered_chunk(frames[index], hdf5plugin.Bitshuffle(nelems=size)) for index, size in ((3, 8), (4, 4000))]
    v1 = [
        v1_image(frames[0], 0, one, appendix=b"free text"),
        v1_image(frames[1], 1, one, blob=lz4.block.compress(frames[1].tobytes(), store_size=False), encoding="lz4<"),
        v1_image(frames[2], 2, one, blob=frames[2].tobytes(), encoding="<"),
        v1_image(frames[3], 3, one, blob=blocks[0]),
        v1_image(frames[4], 4, one, blob=blocks[1]),
    ]
    assert_reduced(service.reduce([v1_start(one), *v1, v1_end(one)]), geometry, range(5), frames)
    codecs = ["bslz4", "lz4", None]
    v2 = [v2_image({"threshold_1": v2_array(frames[n], codec)}, n, two) for n, codec in enumerate(codecs)]
    assert_reduced(service.reduce([v2_message("start", two), *v2, v2_message("end", two)]), geometry, range(3), frames)


def test_whole_series_is_complete_and_timed(service, geometry):
    number = new_series()
    series = service.reduce(v2_series(FRAMES, number, user_data={"sample": "CeO2"}))
    assert (series.start["series"], series.start["expected"], series.start["joined_late"]) == (number, 8, False)
    assert series.start["header"]["user_data"] == {"sample": "CeO2"}
    assert (series.end["reason"], series.end["first_frame"], series.end["complete"]) == ("end", 0, True)
    assert series.start["run"] == series["radial"]["run"] == series.end["run"]
    assert series["radial"]["time"].tolist() == [number / 1000 for number in range(8)]
    assert series["radial"]["exposure"].tolist() == [0.001] * 8
    assert_reduced(series, geometry, range(8))


def test_old_firmware_counts_in_clock_ticks(service):
    series = service.reduce(v1_series(FRAMES[:2], new_series(), {"software_version": "1.6.6"}))
    assert series["radial"]["time"].tolist() == [0, 0.02]


def test_unknown_times_are_nan(service):
    number = new_series()
    image = v2_message("image", number, image_id=0, data={"threshold_1": v2_array(FRAMES[0])})
    radial = service.reduce([v2_message("start", number), image, v2_message("end", number)])["radial"]
    assert np.isnan(radial["time"]).all() and np.isnan(radial["exposure"]).all()


def test_headers_mask_outlasts_its_series_but_its_saturation_does_not(program, poni, geometry, device):
    dead = np.zeros(SHAPE, "uint32")
    dead[10:30, 5:40] = 4
    header = {"saturation_value": 24, "pixel_mask": {"threshold_1": v2_array(dead, None)}}
    with Service(program, "--poni", poni, "--bins", BINS, device=device) as service:
        series = service.reduce(v2_series(FRAMES[:2], 1, **header))
        assert_reduced(series, geometry, range(2), saturation=24, detector_mask=dead != 0)
        assert_reduced(service.reduce(v2_series(FRAMES[:2], 2)), geometry, range(2), detector_mask=dead != 0)


@pytest.mark.parametrize("mask", [b"junk", v2_array(np.ones((3, 3), "uint32"), None)], ids=["junk", "other shape"])
def test_unusable_mask_does_not_lose_the_series(service, geometry, mask):
    number = new_series()
    series = service.reduce(v2_series(FRAMES[:2], number, pixel_mask={"threshold_1": mask}))
    assert_reduced(series, geometry, range(2))
    assert any(f"warning: series {number}" in line and "mask" in line for line in service.log().splitlines())


def test_plan_is_reused_by_an_unchanged_series(service):
    service.reduce(v2_series(FRAMES[:1], new_series()))
    builds = service.metric("ringstream_plan_build_seconds_count")
    service.reduce(v1_series(FRAMES[:1].astype("uint32"), new_series()))
    assert service.metric("ringstream_plan_build_seconds_count") == builds


def test_late_join(service, geometry):
    series = service.reduce(v2_series(FRAMES, new_series())[4:])
    assert (series.start["joined_late"], series.start["expected"]) == (True, None)
    assert (series.end["first_frame"], series.end["complete"], counts(series.end)) == (3, False, {"reduced": 5})
    assert series["radial"]["time"][0] == 0
    assert_reduced(series, geometry, range(3, 8))


@pytest.mark.parametrize("with_start", [True, False])
def test_lost_end(service, with_start):
    service.send(*v2_series(FRAMES, new_series())[:-1], *v2_series(FRAMES, new_series())[0 if with_start else 1 :])
    first, second = service.collect(), service.collect()
    assert (first.end["reason"], first.end["complete"]) == ("superseded", True)
    assert (second.start["joined_late"], counts(second.end)) == (not with_start, {"reduced": 8})


def test_stragglers_never_close_the_running_series(service, geometry):
    old, new = v1_series(FRAMES, new_series()), v1_series(FRAMES, new_series())
    before = rejections(service, "stale")
    service.reduce([*old[:3], old[-1]])
    series = service.reduce([*new[:4], old[5], old[-1], *new[4:]])
    assert (series.end["reason"], counts(series.end)) == ("end", {"reduced": 8})
    assert rejections(service, "stale") == before + 1
    assert_reduced(series, geometry, range(8))


def test_repeated_series_number_is_a_new_run(service):
    messages = v1_series(FRAMES[:2], new_series())
    first, second = service.reduce(messages), service.reduce(messages)
    assert first.end["run"] != second.end["run"]
    assert counts(first.end) == counts(second.end) == {"reduced": 2}


def test_frames_that_come_twice_out_of_order_or_never(service, geometry):
    start, *images, end = v2_series(FRAMES, new_series())
    before = service.metric("ringstream_frames_missing_total")
    series = service.reduce([start, *(images[number] for number in (0, 0, 2, 1, 5, 6)), end])
    assert (counts(series.end), series.end["complete"]) == ({"reduced": 5, "rejected": 1, "missing": 2}, False)
    assert service.metric("ringstream_frames_missing_total") == before + 2
    assert_reduced(series, geometry, [0, 1, 2, 5, 6])


def test_missing_frame_delays_the_others_only_briefly(program, poni):
    start, *images, end = v2_series(FRAMES[:3])
    with Service(program, "--poni", poni, "--reorder-wait", 0.05) as service:
        service.send(start, images[0], images[2])
        while service.wait_for("pattern/radial/")["frame"][-1] != 2:
            continue
        assert counts(service.reduce([images[1], end]).end) == {"reduced": 2, "rejected": 1}
        assert rejections(service, "late") == 1


def test_empty_series(service):
    number = new_series()
    series = service.reduce([v1_start(number, {"nimages": 5, "ntrigger": 2}), v1_end(number)])
    assert (series.end["expected"], series.end["first_frame"], series.end["complete"]) == (10, None, False)
    assert counts(series.end) == {}


def damaged_images(series):
    """Frame 1, by the reason for which it must be rejected."""
    frame, chunk = FRAMES[1], filtered_chunk(FRAMES[1])
    first_block = struct.unpack(">I", chunk[12:16])[0]
    blobs = {
        "truncated": chunk[: len(chunk) // 2],
        "wrong_size": struct.pack(">Q", frame.nbytes * 2) + chunk[8:],
        "bad_block_size": chunk[:8] + struct.pack(">I", 8191) + chunk[12:],
        "corrupt": chunk[:16] + b"\xff" * first_block + chunk[16 + first_block :],
    }
    whole = v1_image(frame, 1, series)
    return {reason: v1_image(frame, 1, series, blob=blob) for reason, blob in blobs.items()} | {
        "wrong_shape": v1_image(np.ascontiguousarray(frame.T), 1, series),
        "unsupported": v1_image(frame, 1, series, encoding="jpeg"),
        "malformed": [whole[0], b"{not json", *whole[2:]],
    }


@pytest.mark.parametrize("reason", damaged_images(0))
def test_bad_frame_is_rejected_alone(service, geometry, reason):
    number, before = new_series(), rejections(service, reason)
    messages = v1_series(FRAMES[:4], number)
    messages[2] = damaged_images(number)[reason]
    series = service.reduce(messages)
    assert counts(series.end) == {"reduced": 3, "rejected": 1}
    assert rejections(service, reason) == before + 1
    assert_reduced(series, geometry, [0, 2, 3])


def test_image_cut_off_before_its_unique_id_is_rejected_alone(service, geometry):
    number = new_series()
    messages = v2_series(FRAMES[:4], number)
    messages[2] = [cbor2.dumps({"type": "image", "series_id": number, "image_id": 1, "data": bytes(99)})[:-9]]
    series = service.reduce(messages)
    assert (series.end["reason"], counts(series.end)) == ("end", {"reduced": 3, "rejected": 1})
    assert_reduced(series, geometry, [0, 2, 3])


@pytest.mark.parametrize("absent", [["series_unique_id"], ["series_id"], ["series_id", "series_unique_id"]], ids=str)
def test_images_and_ends_may_leave_out_their_series_ids(service, absent):
    start, *rest = v2_series(FRAMES[:3], new_series())
    rest = [[cbor2.dumps({k: v for k, v in cbor2.loads(part).items() if k not in absent})] for (part,) in rest]
    series = service.reduce([start, *rest])
    assert (series.end["reason"], series.end["complete"]) == ("end", True)


def test_rejections_do_not_flood_the_log(service):
    number, before = new_series(), len(service.log().splitlines())
    blobs = [damaged_images(number)[reason][2] for reason in ("truncated", "corrupt")]
    images = [v1_image(FRAMES[0], index, number, blob=blobs[index % 2]) for index in range(500)]
    assert counts(service.reduce([v1_start(number), *images, v1_end(number)]).end) == {"rejected": 500}
    assert len(service.log().splitlines()) - before < 15


def test_junk_is_counted_and_harms_nothing(service, geometry):
    start, *rest = v2_series(FRAMES[:2], new_series())
    before = service.metric("ringstream_messages_ignored_total")
    series = service.reduce([start, [b""], [b"\xff" * 99, b"more"], [b'{"htype": "dnews-1.0"}'], *rest])
    assert series.end["complete"]
    assert service.metric("ringstream_messages_ignored_total") == before + 3


def test_series_of_the_wrong_shape_is_rejected_with_its_cause(service, geometry):
    number = new_series()
    end = service.reduce(v2_series(poisson_frames(6, (20, 30)), number)).end
    assert counts(end) == {"rejected": 6}
    assert all(str(length) in end["error"] for length in (20, 30, *SHAPE))
    assert service.log().count(f"error: series {number}") == 1
    assert_reduced(service.reduce(v2_series(FRAMES, new_series())), geometry, range(8))


def test_first_channel_is_the_default(service, geometry):
    frames = [{"threshold_2": FRAMES[0], "threshold_1": FRAMES[1]}]
    assert_reduced(service.reduce(v2_series(frames, new_series())), geometry, [0])


def test_the_start_says_which_channel_is_first(service, geometry):
    frames = [{"difference": FRAMES[1], "threshold_1": FRAMES[0]}]
    messages = v2_series(frames, new_series(), channels=["threshold_1", "difference"])
    assert_reduced(service.reduce(messages), geometry, [0])


def test_no_other_channel_stands_in_for_the_first(service, geometry):
    both = {"threshold_1": FRAMES[0], "threshold_2": FRAMES[1]}
    series = service.reduce(v2_series([both, {"threshold_2": FRAMES[1]}], new_series()))
    assert counts(series.end) == {"reduced": 1, "rejected": 1}
    assert_reduced(series, geometry, [0])


def test_channel_is_chosen_by_name(program, poni, geometry, device):
    both = [{"threshold_1": FRAMES[1], "threshold_2": FRAMES[0]}]
    with Service(program, "--poni", poni, "--bins", BINS, "--channel", "threshold_2", device=device) as service:
        assert_reduced(service.reduce(v2_series(both, 1)), geometry, [0])
        for messages in (v2_series(FRAMES[:2], 2), v2_series(FRAMES[:2], 3)[1:]):
            end = service.reduce(messages).end
            assert counts(end) == {"rejected": 2}
            assert "threshold_2" in end["error"] and "threshold_1" in end["error"]


def test_header_geometry_lets_the_shape_change(program, device):
    def header(shape):
        return {
            "x_pixels_in_detector": shape[1],
            "y_pixels_in_detector": shape[0],
            "x_pixel_size": 75e-6,
            "y_pixel_size": 75e-6,
            "beam_center_x": 20.5,
            "beam_center_y": 11.25,
            "detector_distance": 0.05,
            "wavelength": 0.9,
        }

    with Service(program, "--bins", BINS, device=device) as service:
        end = service.reduce(v1_series(FRAMES, 1, header(SHAPE) | {"detector_distance": 0})).end
        assert counts(end) == {"rejected": 8} and "--poni" in end["error"]
        assert rejections(service, "no_plan") == 8

        for number, (shape, dtype) in enumerate([(SHAPE, "uint16"), ((40, 120), "uint8"), (SHAPE, "uint32")], 2):
            frames = poisson_frames(2, shape, dtype)
            detector = pyFAI.detectors.Detector(75e-6, 75e-6, max_shape=shape)
            geometry = pyFAI.load(
                {"detector": detector, "dist": 0.05, "poni1": 11.25 * 75e-6, "poni2": 20.5 * 75e-6, "wavelength": 9e-11}
            )
            assert_reduced(service.reduce(v1_series(frames, number, header(shape))), geometry, range(2), frames)


@contextmanager
def linked_service(program, poni, links, *flags, device="cpu"):
    with Service(program, "--poni", poni, "--bins", BINS, "--links", links, *flags, device=device) as service:
        eventually(lambda: service.metric("ringstream_source_links_connected") == links)
        yield service


@pytest.mark.parametrize("flags", [[], ["--overload", "hold", "--buffer-size", "100kB"]], ids=["roomy", "held back"])
def test_links_keep_series_whole_and_in_order(program, poni, geometry, device, flags):
    lengths = [400, 1, 1, 3, 1, 50]
    chunks = [{"threshold_1": v2_array(frame)} for frame in FRAMES]
    wanted = pyfai_patterns(geometry, FRAMES, BINS)[1]
    messages = [m for n, size in enumerate(lengths, 1) for m in v2_series([chunks[i % 8] for i in range(size)], n)]
    with linked_service(program, poni, 4, "--reorder-wait", 20, *flags, device=device) as service:
        service.send(*messages)
        for number, length in enumerate(lengths, 1):
            series = service.collect()
            assert (series.end["series"], series.end["reason"], series.end["complete"]) == (number, "end", True)
            assert series["radial"]["frame"].tolist() == list(range(length))
            assert_same(series["radial"]["intensity"], wanted[np.arange(length) % 8])


def test_end_and_images_may_overtake_their_start_on_several_links(program, poni, geometry):
    with linked_service(program, poni, 2, "--reorder-wait", 20) as service:
        series = service.reduce(v2_series(FRAMES)[::-1])
    assert series.end["complete"] and not series.start["joined_late"]
    assert_reduced(series, geometry, range(8))


def test_late_join_and_lost_end_on_several_links(program, poni):
    with linked_service(program, poni, 3, "--reorder-wait", 1) as service:
        service.send(*v2_series(FRAMES, 1)[3:-1])
        assert service.wait_for("series/start/")["joined_late"]
        end = service.reduce(v2_series(FRAMES, 2)).end
        assert (end["reason"], end["first_frame"], counts(end)) == ("superseded", 2, {"reduced": 6})
        assert service.collect().end["complete"]
