"""Geometry without a calibration: arms, orientations and NeXus chains, in files and in streams."""

import h5py
import numpy as np
import nxmx
import pytest

from tests.support.data import assert_same, empty_as_nan, poisson_frames, write_poni
from tests.support.files import DATA, nx_group, put, run_reduce, write_frames, write_master
from tests.support.poses import PIXEL, SHAPE, assert_placed, pixel_centres, turn
from tests.support.service import Service
from tests.support.streams import v1_series, v2_series

FRAMES = poisson_frames(3, SHAPE, flagged=0)
DETECTOR = "/entry/instrument/detector"
CORNER = np.array([15.5 * PIXEL, 9.25 * PIXEL, 0.1])
X, Y, Z = np.eye(3)
UPRIGHT = pixel_centres(CORNER, -X, -Y)
PIXELS = {"x_pixel_size": (PIXEL, "m"), "y_pixel_size": (PIXEL, "m")}
CENTRE = {"beam_center_x": 15.5, "beam_center_y": 9.25}


@pytest.fixture
def reduce(program, tmp_path):
    def run(*arguments, status=0):
        (tmp_path / "out.h5").unlink(missing_ok=True)
        return run_reduce(program, tmp_path / "out.h5", *arguments, "--unit", "2th_deg", "--bins", 12, status=status)

    return run


def assert_reduced_at(result, places, frame=FRAMES[0], entry="entry"):
    with h5py.File(result.output) as file:
        integrator = assert_placed(file[entry]["provenance/poni"].asstr()[()], places, result.output.parent)
        theirs = integrator.integrate1d(frame, 12, unit="2th_deg", method=("bbox", "csr", "cython"))
        assert_same(file[entry]["radial/data/radial_axis"][()], theirs.radial)
        assert_same(file[entry]["radial/data/I"][0], empty_as_nan(theirs, theirs.intensity))


def add_axis(group, name, value, unit, vector, depends_on=".", **more):
    put(group, **{name: (value, unit)})
    kind = "rotation" if unit in ("deg", "degree", "rad") else "translation"
    group[name].attrs.update(transformation_type=kind, vector=np.array(vector, float), depends_on=depends_on, **more)


def write_detector(path, **fields):
    with h5py.File(write_frames(path, FRAMES), "a") as file:
        put(nx_group(file, DETECTOR, "NXdetector"), **fields)
    return path


def write_nxmx(path, arm=(0, X), fast=-X, slow=-Y, tilt=0.0, distance=100.0):
    """A module with an offset, on a tilt stage, a slide, a distance and an arm. The beam centre is out of date."""
    axes = f"{DETECTOR}/transformations"
    with h5py.File(write_detector(path, beam_center_x=3.0, beam_center_y=4.0, depends_on=f"{axes}/tilt"), "a") as file:
        group = nx_group(file, axes, "NXtransformations")
        add_axis(group, "arm", np.atleast_1d(arm[0]).astype(float), "deg", arm[1])
        add_axis(group, "z", [distance], "mm", Z, "arm")
        add_axis(group, "x", 0.7, "cm", X, "z")
        add_axis(group, "tilt", tilt, "rad", [0.6, 0.8, 0], "x", offset=[0, 2.0, 0], offset_units="mm")
        module = nx_group(file, f"{DETECTOR}/module", "NXdetector_module")
        add_axis(module, "module_offset", 1.0, "m", [0.012, 0.009, 0], f"{axes}/tilt")
        add_axis(module, "fast_pixel_direction", PIXEL, "m", fast, "module_offset")
        add_axis(module, "slow_pixel_direction", PIXEL, "m", slow, "module_offset")
    return path


def places_by_nxmx(path, frame=0):
    with h5py.File(path) as file:
        module = nxmx.NXdetector_module(file[f"{DETECTOR}/module"])
        fast, slow = module.fast_pixel_direction, module.slow_pixel_direction
        matrix = nxmx.get_cumulative_transformation(nxmx.get_dependency_chain(fast.depends_on))[frame]
        return pixel_centres(matrix[:3, 3] / 1000, matrix[:3, :3] @ fast.vector, matrix[:3, :3] @ slow.vector)


CHAINS = {
    "translated": {},
    "arm upwards": {"arm": (30, -X)},
    "arm sideways, tilted": {"arm": (-40, Y), "tilt": 0.2},
    "straight above": {"arm": (90, -X)},
    "backwards": {"arm": (125, Y)},
    "on its side": {"fast": -Y, "slow": X, "arm": (20, X)},
    "rows mirrored": {"slow": Y, "tilt": -0.1},
    "columns mirrored": {"fast": X},
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_places_every_pixel_where_nxmx_does(reduce, tmp_path, name):
    path = write_nxmx(tmp_path / "x.nxs", **CHAINS[name])
    assert_reduced_at(reduce(path), places_by_nxmx(path))


def test_a_distance_with_the_wrong_sign_is_still_downstream(reduce, tmp_path):
    result = reduce(write_nxmx(tmp_path / "x.nxs", distance=-100.0))
    assert_reduced_at(result, places_by_nxmx(write_nxmx(tmp_path / "y.nxs")))
    assert "its beam centre is 3.0, 4.0" in result.log


def test_each_position_of_a_scanned_arm_has_its_own_geometry(reduce, tmp_path):
    path = write_nxmx(tmp_path / "x.nxs", arm=([10, 10, 25], Y))
    result = reduce(path)
    assert result["radial:frame"].tolist() == [0, 1]
    assert_reduced_at(result, places_by_nxmx(path, 0))
    assert_reduced_at(result, places_by_nxmx(path, 2), FRAMES[2], "entry_2")

    poni = tmp_path / "first.poni"
    poni.write_bytes(result["provenance/poni"])
    assert len(reduce(path, "--poni", poni, "--frames", ":2")["radial:I"]) == 2
    assert "the detector moves from frame to frame" in reduce(path, "--poni", poni, status=2).log
    assert len(reduce(path, "--poni", poni, "--trust", "calibration")["radial:I"]) == 3


def write_2024_master(path, two_theta):
    """As DECTRIS documents it: a virtual dataset of channels in the format of HDF5 1.14, and P = R P' + t."""
    layout = h5py.VirtualLayout((3, 2, *SHAPE), FRAMES.dtype)
    source = write_frames(path.with_name("x_data_000001.h5"), np.stack([FRAMES, FRAMES // 3], 1))
    for channel in range(2):
        layout[:, channel] = h5py.VirtualSource(source.name, DATA, layout.shape)[:, channel]
    with h5py.File(path, "w", libver=("v114", "v114")) as file:
        file.create_virtual_dataset(DATA, layout)
        file["entry/data/channel"] = ["threshold_1", "threshold_2"]
        detector = nx_group(file, DETECTOR, "NXdetector")
        put(detector, **PIXELS, **CENTRE, distance=(0.1, "m"), depends_on=f"{DETECTOR}/geometry/orientation")
        geometry, length = nx_group(detector, "geometry", "NXtransformations"), np.linalg.norm(CORNER)
        arm = f"{DETECTOR}/transformations/two_theta" if two_theta else "."
        add_axis(geometry, "orientation", np.pi, "rad", Z, f"{DETECTOR}/geometry/translation")
        add_axis(geometry, "translation", length, "m", CORNER / length, arm)
        add_axis(detector.create_group("transformations"), "two_theta", np.full(3, float(two_theta)), "degree", -X)
        module = nx_group(detector, "module", "NXdetector_module")
        add_axis(module, "fast_pixel_direction", PIXEL, "m", -X, offset=CORNER)
        add_axis(module, "slow_pixel_direction", PIXEL, "m", -Y, offset=CORNER)
    return path


@pytest.mark.parametrize("two_theta", [0, 30])
def test_the_newest_dectris_master_opens_and_has_its_geometry(reduce, tmp_path, two_theta):
    result = reduce(write_2024_master(tmp_path / "x_master.h5", two_theta))
    assert len(result["radial:I"]) == 3
    assert_reduced_at(result, UPRIGHT @ turn(-X, two_theta).T)


def test_an_old_master_has_its_orientation_and_its_arm_beside_the_beam_centre(reduce, tmp_path):
    master = write_master(tmp_path / "x_master.h5", FRAMES, 3, **PIXELS, **CENTRE, detector_distance=(0.1, "m"))
    corner = [-9.25 * PIXEL, 15.5 * PIXEL, 0.1]
    with h5py.File(master, "a") as file:
        file[f"{DETECTOR}/geometry/orientation/value"] = [*-Y, *X]
        file[f"{DETECTOR}/geometry/translation/distances"] = np.multiply(corner, [1, 1, -1])
        put(file[DETECTOR].create_group("goniometer"), two_theta=(np.full(3, 30.0), "degree"))
    assert "about which axis" in reduce(master, status=2).log
    with h5py.File(master, "a") as file:
        file[f"{DETECTOR}/goniometer/two_theta"].attrs["vector"] = Y
    assert_reduced_at(reduce(master), pixel_centres(corner, -Y, X) @ turn(Y, 30).T)

    poni = write_poni(tmp_path / "square.poni", SHAPE, PIXEL, Distance=0.1)
    assert "--trust calibration" in reduce(master, "--poni", poni, status=2).log


def test_a_chain_without_a_module_carries_the_beam_centre(reduce, tmp_path):
    path = write_detector(tmp_path / "x.nxs", **PIXELS, **CENTRE, depends_on="axes/z")
    with h5py.File(path, "a") as file:
        add_axis(file[DETECTOR].create_group("axes"), "z", 100.0, "mm", Z, "../../arm")
        add_axis(file["entry/instrument"], "arm", 15.0, "deg", X)
    assert_reduced_at(reduce(path), UPRIGHT @ turn(X, 15).T)


def add_second_module(file, rows_apart):
    file.copy(f"{DETECTOR}/module", f"{DETECTOR}/module_2")
    file[f"{DETECTOR}/module_2/data_origin"], file[f"{DETECTOR}/module/data_origin"] = [12, 0], [0, 0]
    file[f"{DETECTOR}/module_2/module_offset"].attrs["vector"] = [0.012, 0.009 - rows_apart * PIXEL, 0]


def test_modules_on_one_grid_are_one_detector(reduce, tmp_path):
    with h5py.File(path := write_nxmx(tmp_path / "x.nxs", arm=(10, X)), "a") as file:
        add_second_module(file, 12)
    assert_reduced_at(reduce(path), places_by_nxmx(path))


FAULTS = {
    "one grid": lambda file: add_second_module(file, 15),
    "which cannot be read": lambda file: file.pop(f"{DETECTOR}/transformations/arm"),
    "in a circle": lambda file: file[f"{DETECTOR}/transformations/arm"].attrs.update(depends_on="z"),
    "no value with a known unit": lambda file: file[f"{DETECTOR}/transformations/arm"].attrs.pop("units"),
    "right angles": lambda file: file[f"{DETECTOR}/module/slow_pixel_direction"].attrs.update(vector=[0.1, -1, 0]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_chain_that_cannot_be_followed_asks_for_a_calibration(reduce, tmp_path, cause):
    with h5py.File(path := write_nxmx(tmp_path / "x.nxs", arm=(10, X)), "a") as file:
        FAULTS[cause](file)
    log = reduce(path, status=2).log
    assert cause in log
    assert "--poni" in log


@pytest.mark.parametrize(("pixel", "distance"), [(1e-3, 0.1), (1.0, 100.0), (1000.0, 100.0), (1.0, 0.1)])
def test_lengths_without_units_take_the_only_unit_that_fits(reduce, tmp_path, pixel, distance):
    path = write_detector(tmp_path / "x.h5", **CENTRE, x_pixel_size=pixel, y_pixel_size=pixel, distance=distance)
    assert_reduced_at(reduce(path), UPRIGHT)


def test_a_distance_that_fits_two_units_is_not_guessed(reduce, tmp_path):
    path = write_detector(tmp_path / "x.h5", **CENTRE, x_pixel_size=1.0, y_pixel_size=1.0, distance=20.0)
    assert "20 fits more than one" in reduce(path, status=2).log


def test_streams_place_the_detector_or_say_why_they_cannot(program, tmp_path):
    v1 = CENTRE | {"x_pixel_size": PIXEL, "y_pixel_size": PIXEL, "detector_distance": 0.1}
    v2 = CENTRE | {"pixel_size_x": PIXEL, "pixel_size_y": PIXEL, "detector_translation": [*CORNER * [1, 1, -1]]}
    fast, slow = turn(Y, 20) @ -X, -Y
    corner = 0.1 * Z - PIXEL * (15.5 * fast + 9.25 * slow)
    tilted = {"detector_orientation": [*fast, *slow], "detector_translation": [*corner]}
    placed = [
        (v1 | tilted, pixel_centres(corner, fast, slow)),
        (v1 | tilted | {"beam_center_x": 0, "beam_center_y": 0}, pixel_centres(corner, fast, slow)),
        (v1 | {"two_theta_start": 30, "two_theta_axis": [-1, 0, 0]}, UPRIGHT @ turn(-X, 30).T),
        (v2 | {"goniometer": {"two_theta": {"start": 0.0, "increment": 0.0}, "chi": {"start": 30.0}}}, UPRIGHT),
        (v2 | {"detector_translation": [*turn(Z, 90) @ CORNER]}, UPRIGHT @ turn(Z, 90).T),
    ]
    refused = [
        (v1 | {"two_theta_start": 30}, "about which axis"),
        (v1 | {"two_theta_increment": 0.5, "two_theta_axis": [1, 0, 0]}, "0.5 degrees with each frame"),
        (v2 | {"goniometer": {"two_theta": {"start": 30.0, "increment": 0.0}}}, "two-theta of 30 degrees"),
        (v2 | {"detector_translation": [0.03, 0.00925, 0.1]}, "does not fit its beam centre"),
    ]
    with Service(
        program, "--unit", "2th_deg", "--bins", 12, "--save-wait", 60, "--save", tmp_path / "saved"
    ) as service:
        for number, (fields, outcome) in enumerate(placed + refused, start=1):
            is_v2 = "pixel_size_x" in fields
            series = service.reduce(v2_series(FRAMES, number, **fields) if is_v2 else v1_series(FRAMES, number, fields))
            if isinstance(outcome, str):
                assert outcome in series.end["error"]
                assert series.end["reduced"] == 0
            else:
                with h5py.File(series.end["file"]) as file:
                    assert_placed(file["entry/provenance/poni"].asstr()[()], outcome, tmp_path)
