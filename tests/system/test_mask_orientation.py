"""Masks that were made on the frame upside down, as in Dioptas, or in which 1 means good."""

import json

import h5py
import numpy as np
import pyFAI
import pytest
from PIL import Image

from tests.support.data import assert_same, empty_as_nan, poisson_frames, write_poni
from tests.support.files import run_reduce, write_frames, write_master
from tests.support.service import Service
from tests.support.streams import v2_array, v2_series

SHAPE = (90, 120)
# As Dioptas shows the frame.
DRAWN = np.zeros(SHAPE, bool)
DRAWN[5:25, 10:50] = True
SHOWN = np.where(DRAWN, 5000, poisson_frames(1, SHAPE, flagged=0)[0]).astype("u4")
DEAD = np.zeros(SHAPE, bool)
DEAD[20:24] = DEAD[70, 30:40] = True


def save(folder, name, mask):
    if name.endswith(".mask"):
        Image.fromarray(mask.astype("u1")).save(folder / name, "tiff", compression="tiff_deflate")
    else:
        np.save(folder / name, mask)
    return folder / name


@pytest.mark.parametrize(
    ("orientation", "name", "flags"),
    [
        (2, "drawn.mask", []),
        (2, "drawn.npy", ["--flip", "masks"]),
        (3, "drawn.mask", ["--flip", "ud"]),
    ],
)
def test_dioptas_files_give_what_dioptas_shows(program, tmp_path, orientation, name, flags):
    poni = write_poni(tmp_path / "saved.poni", SHAPE, orientation=orientation)
    flags = [*flags, "--poni", poni, "--mask", save(tmp_path, name, DRAWN), "--bins", 30, "--range", "1:6"]
    ours = run_reduce(program, tmp_path / "out.h5", write_frames(tmp_path / "x.h5", SHOWN[None, ::-1]), *flags)
    theirs = pyFAI.load(str(write_poni(tmp_path / "shown.poni", SHAPE))).integrate1d(
        SHOWN, 30, mask=DRAWN, radial_range=(1, 6), method=("bbox", "csr", "cython")
    )
    assert_same(ours["radial:I"][0], empty_as_nan(theirs, theirs.intensity))


@pytest.mark.parametrize(
    ("orientation", "flags", "cause"),
    [(2, ["--flip", "ud"], "turns the frame already"), (3, [], "--flip ud if it is from Dioptas before 0.7")],
)
def test_a_flip_that_is_made_twice_or_not_told_is_refused(program, tmp_path, orientation, flags, cause):
    poni = write_poni(tmp_path / "saved.poni", SHAPE, orientation=orientation)
    flags = [*flags, "--poni", poni, "--mask", save(tmp_path, "drawn.mask", DRAWN)]
    frames = write_frames(tmp_path / "x.h5", SHOWN[None])
    assert cause in run_reduce(program, tmp_path / "out.h5", frames, *flags, status=2).log


def test_a_mask_must_fit_the_models_gaps(program, tmp_path):
    config = {"max_shape": SHAPE, "module_size": [20, 120]}
    poni = write_poni(tmp_path / "a.poni", SHAPE, Detector="Pilatus300k", Detector_config=json.dumps(config))
    gaps = np.broadcast_to(np.arange(SHAPE[0])[:, None] % 37 >= 20, SHAPE)
    frames = write_frames(tmp_path / "x.h5", SHOWN[None])

    def reduce(mask, *flags, status):
        flags = ["--poni", poni, "--mask", save(tmp_path, "mask.npy", mask), "--overwrite", *flags]
        return run_reduce(program, tmp_path / "out.h5", frames, *flags, status=status).log

    assert "only the other way up" in reduce(gaps[::-1], status=2)
    assert "only the other way up" in reduce(gaps, "--flip", "masks", status=2)
    assert "--inverted-mask" in reduce(~gaps, "--flip", "none", status=2)
    reduce(gaps[::-1], "--flip", "masks", status=0)
    reduce(gaps[::-1], "--flip", "none", status=0)


@pytest.mark.parametrize("told_by", ["own mask", "first frame"])
def test_a_mask_must_fit_the_dead_pixels_of_a_file(program, tmp_path, told_by):
    if told_by == "own mask":
        path = write_master(tmp_path / "x_master.h5", SHOWN[None], 1, DEAD)
    else:
        path = write_frames(tmp_path / "x.h5", np.where(DEAD, -1, SHOWN.astype("i4"))[None])
    poni = write_poni(tmp_path / "a.poni", SHAPE)

    def reduce(mask, status):
        flags = ["--poni", poni, "--mask", save(tmp_path, "mask.npy", mask), "--overwrite"]
        return run_reduce(program, tmp_path / "out.h5", path, *flags, status=status).log

    assert f"{told_by} only the other way up" in reduce(DEAD[::-1] | DRAWN, 2)
    reduce(DEAD | DRAWN, 0)
    lower_half = np.broadcast_to(np.arange(SHAPE[0])[:, None] >= 45, SHAPE)
    reduce(lower_half, 0)


def test_live_the_series_is_reduced_and_carries_the_doubt(program, tmp_path):
    flags = ["--poni", write_poni(tmp_path / "a.poni", SHAPE), "--mask", save(tmp_path, "mask.npy", DEAD[::-1])]
    with Service(program, *flags) as service:
        turned, fitting = (
            service.reduce(v2_series(SHOWN[None], number, pixel_mask={"threshold_1": v2_array(dead.astype("u4"))}))
            for number, dead in enumerate([DEAD, DEAD[::-1]])
        )
    assert turned.end["reduced"] == 1 and "other way up" in turned["radial"]["doubts"]["mask_flip"]
    assert not fitting.end.get("doubts")


def test_a_real_dioptas_mask_in_another_format_is_told_by_the_bad_pixels(program, shared_data, tmp_path):
    folder = shared_data / "frames/ceo2_pilatus1m_dioptas"
    with h5py.File(tmp_path / "mask.h5", "w") as file:
        file["mask"] = np.array(Image.open(folder / "mask.mask"))
    flags = ["--poni", folder / "calib.poni", "--mask", tmp_path / "mask.h5"]
    assert "other way up" in run_reduce(program, tmp_path / "out.h5", folder / "frame.h5", *flags, status=2).log
