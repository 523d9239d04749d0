"""From a calibrant's frame to a saved set-up, with nothing but the page."""

import zipfile

import h5py
import numpy as np
import pytest
from playwright.sync_api import expect
from pyFAI.detectors import Detector

from tests.support import calibrant_frames as made
from tests.support.browser import show
from tests.support.files import put, run_reduce, write_frames
from tests.support.page_answers import fit_peak, make_map, numbers_in
from tests.support.page_history import expect_frame
from tests.support.page_mask import apply_mask, close_mask_tools, draw_circle, open_mask_tools, save_setup
from tests.support.page_pixels import accept_calibration, find_rings, middle_of
from tests.support.service import Service
from tests.support.streams import v2_image, v2_message, v2_series

SHAPE, KEV, GRID = (240, 280), 20.5, (3, 5)
TRUE = made.geometry_of(Detector(2e-4, 2e-4, max_shape=SHAPE), 12.39842e-10 / KEV, 0.07, (100.3, 120.8), 0.2, 1)
Q = TRUE.center_array(SHAPE, unit="q_nm^-1")
CENTRES = 20 + 0.02 * np.arange(np.prod(GRID)).reshape(GRID)
ROWS, COLUMNS = np.indices(SHAPE)
# On the flank of the sample's ring, where it would pull the fit aside.
HOT_ROW = 100
HOT_COLUMN = 121 + int(np.argmin(np.abs(Q[HOT_ROW, 121:] - 20.8)))


def exposed(mean, seed):
    hot = np.hypot(ROWS - HOT_ROW, COLUMNS - HOT_COLUMN) < 2
    return np.random.default_rng(seed).poisson(10 + mean + 30_000 * hot).astype("uint16")


def scan(frames, positions):
    images = [
        v2_image(frame, number, 3, user_data={name: float(values[number]) for name, values in positions.items()})
        for number, frame in enumerate(frames)
    ]
    return [
        v2_message("start", 3, channels=["threshold_1"], number_of_images=len(frames)),
        *images,
        v2_message("end", 3),
    ]


def test_calibration_mask_fit_and_map_end_in_a_set_up_that_reduce_repeats(page, program, tmp_path):
    calibrant = exposed(1000 * made.ring_pattern(TRUE, SHAPE, *made.reflections("LaB6"), 2), 0)
    frames = np.array([exposed(800 * np.exp(-0.5 * ((Q - q) / 0.5) ** 2), 1 + i) for i, q in enumerate(CENTRES.flat)])
    positions = dict(zip("yx", np.indices(GRID).reshape(2, -1) / 10, strict=True))
    with Service(program, "--bins", 200) as service:
        show(page, service)
        service.reduce(v2_series([calibrant]))
        expect(page.locator("#calibration")).to_be_visible()
        notices = page.locator("#notices")
        expect(notices).to_contain_text("use Calibrate, or upload a PONI file in Settings")
        find_rings(page, "LaB6", kev=KEV, micrometres=200)
        accept_calibration(page)
        expect(notices).to_be_empty()

        service.reduce(v2_series(frames[:1], series=2))
        expect_frame(page, 0)
        expect(notices).to_contain_text("set Polarization in Settings")
        open_mask_tools(page)
        draw_circle(page, (HOT_COLUMN + 0.5, HOT_ROW + 0.5), 4)
        apply_mask(page)
        close_mask_tools(page)

        fit_peak(page, 17.5, 23, shape="gaussian")
        assert len(numbers_in(page, "fit1", "centre")) == 1
        make_map(page, "fit1 · peak 1 centre", "x", "y")
        live = service.reduce(scan(frames, positions))
        expect(page.locator("#scan .caption")).to_have_text(f"{len(frames)} frames")

        page.mouse.click(*middle_of(page, "scan"))
        expect_frame(page, len(frames) // 2)
        with zipfile.ZipFile(save_setup(page, tmp_path)) as archive:
            archive.extractall(tmp_path / "laptop")

    (name,) = live.names() - {"radial", "fit1"}
    mapped = [message for message in live.messages if message["topic"] == f"pattern/{name}/"][-1]["mean"]
    assert mapped == pytest.approx(CENTRES, abs=0.01)

    raw = write_frames(tmp_path / "scan.h5", frames)
    with h5py.File(raw, "a") as file:
        put(file.create_group("entry/measurement"), **positions)
    saved = run_reduce(program, tmp_path / "again.h5", raw, "--config", tmp_path / "laptop/setup.toml")
    np.testing.assert_array_equal(saved["radial:I"], live["radial"]["intensity"])
    np.testing.assert_array_equal(saved["fit1:centre"], live["fit1"]["centre"])
    np.testing.assert_array_equal(saved[f"{name}:mean"].squeeze(), mapped)


def test_captions_are_whole_on_a_laptop(page, program, tmp_path):
    TRUE.save(tmp_path / "a.poni")
    page.set_viewport_size({"width": 1366, "height": 768})
    flags = ["--poni", tmp_path / "a.poni", "--set", "reductions.spots.spots=true"]
    with Service(program, *flags) as service:
        show(page, service)
        service.reduce(v2_series([exposed(0, 0)]))
        expect(page.locator("#detector .caption")).to_contain_text("spot")
        for prepare in (lambda page: None, open_mask_tools):
            prepare(page)
            for panel in ("#detector", "#pattern"):
                assert page.locator(f"{panel} .caption").evaluate("text => text.scrollWidth <= text.clientWidth"), panel
