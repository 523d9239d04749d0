"""Finding, reading and recording the files that a calibration names."""

import hashlib
import json
import shutil

import h5py
import numpy as np
import pyFAI
import pyFAI.detectors
import pytest

from tests.support.control import refusal
from tests.support.data import assert_same, empty_as_nan, poisson_frames
from tests.support.distortions import PIXEL, SHAPE, modular_detector, poni_for, write_detector, write_spline
from tests.support.files import run_reduce, write_frames, write_master
from tests.support.live import Feed, ask_picture
from tests.support.saving import call
from tests.support.service import Service
from tests.support.streams import v1_series

FRAME = poisson_frames(1, SHAPE, mean=200, flagged=0)[0]


def by_pyfai(poni, frame=FRAME, split="bbox", **options):
    result = pyFAI.load(str(poni)).integrate1d(frame, 40, method=(split, "csr", "cython"), **options)
    return empty_as_nan(result, result.intensity)


@pytest.fixture
def reduce(program, tmp_path):
    def run(poni, *flags, frame=FRAME, status=0):
        (tmp_path / "frames.h5").unlink(missing_ok=True)
        frames = write_frames(tmp_path / "frames.h5", frame[None])
        flags = [frames, "--poni", poni, "--bins", 40, "--overwrite", *flags]
        return run_reduce(program, tmp_path / "out.h5", *flags, status=status)

    return run


def test_a_spline_is_found_beside_the_calibration_and_saved_with_the_result(reduce, tmp_path):
    spline = write_spline(tmp_path / "a.spline")
    expected = by_pyfai(poni_for(tmp_path / "there.poni", "FReLoN", {"splineFile": spline}))
    spline.write_bytes(spline.read_text().lower().replace("\n", " \r\n").encode("utf-16"))
    ours = reduce(poni_for(tmp_path / "a.poni", "Frelon", SplineFile=r"C:\id11\a.spline"), "--export", "dat")
    assert_same(ours["radial:I"][0], expected)
    assert 0 < ours["provenance/applied_mask"].mean() < 0.2, "the pixels that leave the valid region"
    checksum = hashlib.sha256(spline.read_bytes()).hexdigest()
    assert ours["provenance/spline/file_name"].decode() == str(spline)
    assert ours["provenance/spline/checksum"].decode() == checksum
    assert checksum in next(tmp_path.rglob("*.dat")).read_text()

    spline.write_bytes(ours["provenance/spline/data"])
    assert_same(by_pyfai(tmp_path / "there.poni"), expected)
    # With a pixel size, version 1 means a plain detector, which has no mask.
    poni = poni_for(tmp_path / "a.poni", "Frelon", SplineFile=spline, PixelSize1=PIXEL, PixelSize2=PIXEL)
    assert_same(reduce(poni)["radial:I"][0], by_pyfai(poni))


def test_a_detector_file_brings_its_mask_flat_and_dark(reduce, tmp_path):
    random, detector = np.random.default_rng(1), modular_detector(bend=0.3)
    detector.mask = random.random(SHAPE) < 0.1
    detector.flatfield = random.uniform(0.5, 1.5, SHAPE).astype("float32")
    detector.darkcurrent = random.uniform(0, 9, SHAPE).astype("float32")
    detector.get_pixel_corners()[5, 7, 2, 1] = np.nan
    # Saving again adds an entry, and the newest counts.
    path = write_detector(tmp_path / "detector.h5", modular_detector())
    with h5py.File(path, "a") as file:
        (entry,) = file.values()
        entry["start_time"][()] = "2019-01-01T00:00:00+01:00"
    poni = poni_for(tmp_path / "a.poni", write_detector(path, detector))

    ours = reduce(poni)
    assert_same(ours["radial:I"][0], by_pyfai(poni))
    assert ours["provenance/detector_file/checksum"].decode() == hashlib.sha256(path.read_bytes()).hexdigest()
    assert_same(ours["provenance/inputs/radial/flat"], detector.flatfield)
    # A mask of the user's does not bring back the pixel that has no place.
    np.save(tmp_path / "mask.npy", np.zeros(SHAPE, bool))
    ours = reduce(poni, "--mask", tmp_path / "mask.npy", "--no-poni-settings", "--split", "full", "--cake", "9x8")
    assert np.array_equal(ours["provenance/applied_mask"], pyFAI.load(str(poni)).detector.mask)
    with pytest.raises(KeyError):
        ours["provenance/inputs/radial/flat"]


def test_binned_pixels_have_the_outer_corners(reduce, tmp_path):
    detector = modular_detector(bend=0.3)
    path = write_detector(tmp_path / "whole.h5", detector)
    detector.binning = (2, 3)
    binned = pyFAI.detectors.Detector(2 * PIXEL, 3 * PIXEL, max_shape=detector.shape)
    binned.set_pixel_corners(detector.get_pixel_corners(correct_binning=True))
    frame = FRAME[:24, :20]
    expected = by_pyfai(poni_for(tmp_path / "b.poni", write_detector(tmp_path / "binned.h5", binned)), frame)
    for config in (
        {"filename": path, "pixel1": 2 * PIXEL, "pixel2": 3 * PIXEL},
        {"filename": write_detector(tmp_path / "saved_binned.h5", detector)},
    ):
        assert_same(
            reduce(poni_for(tmp_path / "a.poni", "NexusDetector", config), frame=frame)["radial:I"][0], expected
        )


def test_regions_and_the_page_see_the_pixels_where_they_are(program, tmp_path):
    poni = poni_for(tmp_path / "a.poni", write_detector(tmp_path / "a.h5", modular_detector(bend=0.5)), Poni2=0.007)
    (tmp_path / "a.toml").write_text("[reductions.roi.regions.band]\nring = [10, 14]\n")
    with Service(program, "--poni", poni, "--config", tmp_path / "a.toml") as service, Feed(service, "preview") as feed:
        regions = service.reduce(v1_series([FRAME]))["roi"]
        preview = feed.until("preview")
        rows, columns = np.arange(SHAPE[1]) % SHAPE[0], np.arange(SHAPE[1])
        pixels = [ask_picture(service, "pixel", preview, row=r, column=c) for r, c in zip(rows, columns, strict=True)]
    x, y, z = np.transpose([pixel["point"] for pixel in pixels])
    integrator = pyFAI.load(str(poni))
    q = integrator.center_array(unit="q_nm^-1")
    assert regions["sum"][0, 0] == FRAME[(q >= 10) & (q < 14)].sum() > 0
    assert_same(np.arctan2(np.hypot(x, y), z), integrator.center_array(unit="2th_rad")[rows, columns])
    row, column = (np.array([preview["beam"][axis] - 0.5]) for axis in ("row", "column"))
    assert integrator.tth(row, column)[0] < 1e-6


def test_a_change_reads_only_allowed_files_and_sees_them_replaced(program, tmp_path):
    allowed, outside = tmp_path / "allowed", tmp_path / "outside"
    allowed.mkdir(), outside.mkdir()
    spline, stored = write_spline(outside / "a.spline"), write_detector(outside / "a.h5", modular_detector())
    (allowed / "link.spline").symlink_to(spline)
    with h5py.File(shutil.copy(stored, allowed / "link.h5"), "a") as file:
        group = pyFAI.detector_factory(str(stored)).aliases[1]
        del file[group]["pixel_corners"]
        file[group]["pixel_corners"] = h5py.ExternalLink(stored, f"{group}/pixel_corners")
    text = write_spline(tmp_path / "whole.spline").read_text()
    (allowed / "cut.spline").write_text(text.rstrip()[:-3])
    (allowed / "short.spline").write_text(text.rstrip().rpartition("\n")[0] + "\n")
    (allowed / "comma.spline").write_text(text.replace(".", ","))
    write_frames(allowed / "frames.h5", FRAME[None])
    refused = [
        ("outside the folders", "Detector", {"splineFile": spline}),
        ("outside the folders", "Detector", {"splineFile": outside / "absent.spline"}),
        ("outside the folders", "Detector", {"splineFile": allowed / "../outside/a.spline"}),
        ("outside the folders", "Detector", {"splineFile": allowed / "link.spline"}),
        ("outside the folders", stored, None),
        ("outside the folders", "Pilatus100k", {"x_offset_file": spline, "y_offset_file": spline}),
        ("pixel_corners", "NexusDetector", {"filename": allowed / "link.h5"}),
        ("may be cut short", "Detector", {"splineFile": allowed / "cut.spline"}),
        ("seems cut short", "Detector", {"splineFile": allowed / "short.spline"}),
        ("line 4 has '0,0", "Detector", {"splineFile": allowed / "comma.spline"}),
        ("no NXdetector", allowed / "frames.h5", None),
        ("come in pairs", "Pilatus100k", {"x_offset_file": spline}),
    ]
    # Whoever starts the service may name any file.
    first = poni_for(outside / "first.poni", stored)
    flags = ["--poni", first, "--bins", 40, "--input-folder", allowed, "--state-folder", tmp_path / "state"]
    with Service(program, *flags) as service:
        for cause, detector, config in refused:
            body = poni_for(tmp_path / "sent.poni", detector, config).read_bytes()
            answer = refusal(service, "PUT", "/api/uploads/poni", body)
            assert answer["field"] == "poni" and cause in json.dumps(answer), answer
        poni = poni_for(tmp_path / "sent.poni", write_detector(allowed / "b.h5", modular_detector(bend=0.2)))
        call(service, "PUT", "/api/uploads/poni", poni.read_bytes())
        assert_same(service.reduce(v1_series([FRAME], series=1))["radial"]["intensity"][0], by_pyfai(poni))
        poni = poni_for(tmp_path / "sent.poni", "Detector", {"splineFile": allowed / "b.spline"})
        for series in (2, 3):
            write_spline(allowed / "b.spline", seed=series)
            call(service, "PUT", "/api/uploads/poni", poni.read_bytes())
            assert_same(service.reduce(v1_series([FRAME], series=series))["radial"]["intensity"][0], by_pyfai(poni))
    with Service(program, *flags) as service:
        assert_same(service.reduce(v1_series([FRAME]))["radial"]["intensity"][0], by_pyfai(poni))


def test_a_file_that_is_nowhere_is_named(reduce, tmp_path):
    log = reduce(poni_for(tmp_path / "a.poni", "Detector", {"splineFile": "/data/a.spline"}), status=2).log
    assert f"'/data/a.spline', which is neither there nor beside the calibration, as {tmp_path}/a.spline" in log


@pytest.mark.parametrize(("distance", "status"), [(0.03, 0), (0.02, 0), (0.025, 2)])
def test_a_header_may_state_the_distance_of_a_curved_detectors_middle(program, tmp_path, distance, status):
    """The sample is 30 mm from the plane at the first column, and 20 mm from the middle."""
    config = {"max_shape": SHAPE, "pixel2": 1.05e-3, "pixel1": PIXEL, "radius": 0.01}
    poni = poni_for(tmp_path / "a.poni", "Rapid", config, Distance=0.03, Poni2=0.0173)
    master = write_master(tmp_path / "a_master.h5", FRAME[None], 1, detector_distance=distance)
    ours = run_reduce(program, tmp_path / "out.h5", master, "--poni", poni, status=status)
    assert ("the header's distance" in ours.log) == (status == 2)
