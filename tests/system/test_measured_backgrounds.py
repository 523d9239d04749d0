"""Backgrounds from result files, raw frames and the last series."""

import json

import h5py
import numpy as np
import pytest

from tests.support.data import assert_same
from tests.support.files import run_reduce, write_frames
from tests.support.reductions import HISTOGRAM, SHAPE, Experiment
from tests.support.service import Service
from tests.support.station import Station
from tests.support.streams import v1_series

I0 = {"buffer": [1.0, 4.0, 2.0], "second": [8.0, 9.0], "sample": [2.0, 1.0, 5.0, 3.0]}
TRANSMISSION = np.array([0.9, 0.5, np.nan, 0.7])
SETTINGS = f"errors = 'counting'\nmonitor = 'i0'\nsum_frames = 'series'\ncake = '6x4'\n{HISTOGRAM}"


class Beamtime(Experiment):
    """The upper half of each frame is brighter, so that a cake's slices differ."""

    def __init__(self, program, folder):
        super().__init__(folder)
        self.program, self.frames = program, {}
        random = np.random.default_rng(1)
        rate = np.where(self.chi > 0, 30.0, 10.0)
        for name, monitor in I0.items():
            self.frames[name] = random.poisson(np.multiply.outer(monitor, rate + 7 * (name == "sample"))).astype("u2")
            with h5py.File(write_frames(folder / f"{name}.h5", self.frames[name]), "a") as file:
                file["i0"] = monitor
                if name == "sample":
                    file["trans"] = TRANSMISSION
        self.settings = self.config(SETTINGS)

    def reduce(self, output, *arguments, status=0):
        files = [self.folder / one if str(one).split("::")[0].endswith((".h5", ".nxs")) else one for one in arguments]
        return run_reduce(self.program, self.folder / output, *files, "--config", self.settings, status=status)

    def mean(self, *names, frames=slice(None)):
        """Intensity and sigma of all their frames together."""
        signal, norm, variance = self.sums(np.concatenate([self.frames[name][frames] for name in names]))
        weight = np.concatenate([np.array(I0[name])[frames] for name in names]) @ norm
        return signal.sum(0) / weight, np.sqrt(variance.sum(0)) / weight


@pytest.fixture(scope="module")
def beamtime(program, tmp_path_factory):
    return Beamtime(program, tmp_path_factory.mktemp("beamtime"))


@pytest.fixture(scope="module")
def buffer(beamtime):
    return beamtime.reduce("buffer.nxs", "buffer.h5")


@pytest.fixture(scope="module")
def from_raw(beamtime):
    return beamtime.reduce("from_raw.nxs", "sample.h5", "--background", "buffer.h5")


@pytest.fixture(scope="module")
def from_last(beamtime):
    return beamtime.reduce("from_last.nxs", "buffer.h5", "sample.h5", "second.h5", "--background", "last")


def test_raw_frames_are_normalized_by_their_own_monitor_and_subtracted_once(beamtime, buffer, from_raw):
    (sample, sigma), (background, its_sigma) = beamtime.mean("sample"), beamtime.mean("buffer")
    assert_same(from_raw["summed:unsubtracted"][0], sample)
    assert_same(from_raw["summed:unsubtracted_sigma"][0], sigma)
    assert_same(from_raw["summed:I"][0], sample - background, 1e-5)
    assert_same(from_raw["summed:I_errors"][0], np.hypot(sigma, its_sigma))
    assert_same(from_raw["radial:I"][2], beamtime.mean("sample", frames=slice(2, 3))[0] - background, 1e-5)
    slices = np.average(buffer["cake:I"], axis=0, weights=I0["buffer"])
    assert np.nanmax(slices) > 2 * np.nanmin(slices)
    np.testing.assert_allclose(from_raw["cake:I"], from_raw["cake:unsubtracted"] - slices, atol=1e-5)


def test_a_result_file_the_last_series_and_the_saved_background_give_the_same_bits(
    beamtime, buffer, from_raw, from_last
):
    (beamtime.folder / "saved.json").write_bytes(from_raw["provenance/inputs/summed/background"])
    for index, source in enumerate(
        [buffer.output, beamtime.folder / "saved.json", "from_last.nxs::1", "from_last.nxs::radial_background/2"]
    ):
        other = beamtime.reduce(f"same_{index}.nxs", "sample.h5", "--background", source)
        for array in ("radial:I", "radial:I_errors", "summed:I", "summed:I_errors"):
            np.testing.assert_array_equal(other[array], from_raw[array], err_msg=f"{source} {array}")
        if source == buffer.output:
            np.testing.assert_allclose(other["cake:I"], from_raw["cake:I"], atol=1e-5)
    for array in ("radial:I", "radial:I_errors", "cake:I"):
        np.testing.assert_array_equal(from_last[array][3:7], from_raw[array])
    np.testing.assert_array_equal(from_last["summed:I"][1], from_raw["summed:I"][0])


def test_the_last_series_is_the_one_before_as_it_was_measured(beamtime, from_last):
    assert np.isnan(from_last["summed:I"][0]).all() and "no series has ended yet" in from_last.log
    assert_same(from_last["summed:unsubtracted"][0], beamtime.mean("buffer")[0])
    assert_same(from_last["summed:I"][2], beamtime.mean("second")[0] - beamtime.mean("sample")[0], 1e-5)
    assert from_last["summed:background_series"].tolist() == [2**64 - 1, 1, 2]
    assert from_last["radial_background:frame_count"].tolist() == [3, 4]
    assert_same(from_last["radial_background:I"][1], beamtime.mean("sample")[0])


def test_a_rebinned_result_still_names_the_series_that_was_subtracted(program, beamtime, from_last):
    again = run_reduce(program, beamtime.folder / "rebinned.nxs", from_last.output, "--bins", 5)
    for name in ("radial", "summed"):
        assert again[f"{name}:I"].shape[1] == 5
        np.testing.assert_array_equal(again[f"{name}:background_series"], from_last[f"{name}:background_series"])


def test_several_measurements_weigh_by_their_monitor_and_a_value_scales_them(beamtime, buffer):
    flags = ["--background", buffer.output, "--background", "second.h5", "--background-scale", "trans / 2"]
    result = beamtime.reduce("several.nxs", "sample.h5", *flags)
    background, its_sigma = beamtime.mean("buffer", "second")
    assert_same(result["radial:I"], result["radial:unsubtracted"] - np.outer(TRANSMISSION / 2, background), 1e-5)
    known = np.isfinite(TRANSMISSION)
    scale = np.average(TRANSMISSION[known] / 2, weights=np.array(I0["sample"])[known])
    sample, sigma = beamtime.mean("sample", frames=known)
    assert (result["summed:frame_count"][0], result["summed:background_scale"][0]) == (3, pytest.approx(scale))
    assert_same(result["summed:I"][0], sample - scale * background, 1e-5)
    assert_same(result["summed:I_errors"][0], np.hypot(sigma, scale * its_sigma))


def test_a_subtracted_result_gives_its_own_curve(beamtime, from_raw):
    result = beamtime.reduce("cancelled.nxs", "sample.h5", "--background", from_raw.output)
    assert not result["summed:I"].any()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--background", "buffer.nxs", "--no-solid-angle"], "solid_angle is set there and not set here"),
        (["--background", "from_last.nxs"], "3 series of different samples"),
        (["--background", "buffer.nxs::nothing"], "holds no pattern"),
        (["--background", "buffer.h5", "--background", "last"], "must stand alone"),
        (["--background", "buffer.h5", "--monitor", "trans"], "trans"),
        (["--background", "buffer.h5", "--background-scale", "1 +"], "--background-scale"),
    ],
)
def test_what_would_be_wrong_is_refused(beamtime, buffer, from_last, flags, reason):
    result = beamtime.reduce("refused.nxs", "sample.h5", *flags, status=2)
    assert reason in result.log and not result.output.exists()


def test_a_list_of_the_samples_monitor_is_not_used_for_raw_frames(beamtime):
    value = f"i0={beamtime.folder}/sample.h5::/i0"
    flags = ["--background", beamtime.folder / "buffer.h5", "--value", value, "--config", beamtime.settings]
    result = run_reduce(beamtime.program, beamtime.folder / "list.nxs", beamtime.folder / "sample.h5", *flags, status=2)
    assert "fits only the sample's frames" in result.log


def test_a_buffer_loses_its_bubble_and_keeps_the_frames_that_the_sample_skips(program, tmp_path):
    experiment = Experiment(tmp_path)
    config = ["--config", experiment.config(f"{SETTINGS}reject_outliers = true\nkeep = 'i0 < 2'\n")]
    frames = np.random.default_rng(3).poisson(20, (12, *SHAPE)).astype("u2")
    frames[4] *= 2
    with h5py.File(buffer := write_frames(tmp_path / "buffer.h5", frames), "a") as file:
        file["i0"] = np.where(np.arange(12) == 7, 3.0, 1.0)
    signal, norm, _ = experiment.sums(np.delete(frames, [4, 7], axis=0)).sum(axis=1)

    last = run_reduce(program, tmp_path / "last.nxs", buffer, buffer, *config, "--background", "last")
    assert_same(last["radial_background:I"][0], signal / norm)
    for name, source in {"raw": buffer, "saved": f"{last.output}::1"}.items():
        result = run_reduce(
            program, tmp_path / f"{name}.nxs", buffer, *config, "--skip-frames", 1, "--background", source
        )
        np.testing.assert_array_equal(result["radial:I"], last["radial:I"][12:])
        np.testing.assert_allclose(result["cake:I"], last["cake:I"][12:], atol=1e-5)


def test_sigma_is_the_scatter_where_split_bins_are_interpolated(program, tmp_path):
    """The sample is empty, so all scatter is the background's. Its many bins stand in for repeated measurements."""
    shape, rate = (40, 700), 50
    poni = tmp_path / "line.poni"
    poni.write_text(
        "poni_version: 2\nDetector: Detector\n"
        f'Detector_config: {{"pixel1": 1e-4, "pixel2": 1e-4, "max_shape": {list(shape)}}}\n'
        "Distance: 1\nPoni1: 0.002\nPoni2: 0\nRot1: 0\nRot2: 0\nRot3: 0\nWavelength: 1e-10\n"
    )
    alike = ["--poni", poni, "--errors", "counting", "--no-solid-angle", "--unit", "r_mm", "--bins", 600]
    noise = write_frames(tmp_path / "noise.h5", np.random.default_rng(2).poisson(rate, (1, *shape)).astype("u2"))
    measured = run_reduce(program, tmp_path / "noise.nxs", noise, *alike, "--range", "5:65", "--export", "txt")
    empty = write_frames(tmp_path / "empty.h5", np.zeros((1, *shape), "u2"))
    result = run_reduce(
        program, tmp_path / "o.nxs", empty, *alike, "--range", "5.05:65.05", "--background", measured.output
    )
    assert np.nanstd((result["radial:I"] + rate) / result["radial:I_errors"]) == pytest.approx(1, abs=0.08)
    # Half-way between two bins, which the bins' correlation puts between 0.71 and 1.
    assert 0.75 < np.nanmedian(result["radial:I_errors"] / measured["radial:I_errors"]) < 0.9
    [text] = (tmp_path / "noise_text").iterdir()
    from_text = run_reduce(program, tmp_path / "t.nxs", empty, *alike, "--range", "5.05:65.05", "--background", text)
    np.testing.assert_allclose(from_text["radial:I_errors"], result["radial:I_errors"], rtol=1e-3)


def test_the_service_follows_or_holds_the_last_series(program, beamtime, tmp_path):
    config = Experiment(tmp_path).config(
        f"errors = 'counting'\nsum_frames = 'series'\nbackground = 'last'\n{HISTOGRAM}"
    )
    files = [beamtime.folder / f"{name}.h5" for name in ("buffer", "sample")]
    expected = run_reduce(program, tmp_path / "offline.nxs", *files, "--config", config)["summed:I"][1:]
    flags = ["--config", config, "--state-folder", tmp_path / "state", "--input-folder", beamtime.folder]

    def measure(name, number):
        return service.reduce(v1_series(beamtime.frames[name], number))

    def change(background, status=200):
        answer = service.request("PATCH", "/api/config", {"background": background})
        assert answer[0] == status, answer
        return json.loads(answer[1])

    with Service(program, *flags) as service:
        assert np.isnan(measure("buffer", 1)["summed"]["intensity"]).all()
        assert change("last")["settings"]["background"] == "last"
        series = measure("sample", 2)
        np.testing.assert_array_equal(series["summed"]["intensity"], expected)
        assert series["radial_background"]["background_series"].tolist() == [1]

        assert "outside the folders" in change(str(tmp_path / "offline.nxs"), 400)["error"]
        change("buffer.h5")
        np.testing.assert_array_equal(measure("sample", 3)["summed"]["intensity"], expected)

        measure("buffer", 4)
        assert change("last")["settings"]["background"].endswith("series_4.json")
        for number in (5, 6):
            np.testing.assert_array_equal(measure("sample", number)["summed"]["intensity"], expected)
    with Service(program, *flags) as service:
        np.testing.assert_array_equal(measure("sample", 1)["summed"]["intensity"], expected)


def test_each_of_several_detectors_and_their_merge_has_its_own(program, tmp_path):
    station = Station(tmp_path)
    config = station.config(
        "bins = 20\nsum_frames = 'series'\n[reductions.both]\ndetectors = ['a', 'b']\nsum_frames = 'series'\n"
    )
    twice = run_reduce(
        program, tmp_path / "twice.nxs", *station.inputs, *station.inputs, "--config", config, "--background", "last"
    )
    flags = [*station.inputs, "--config", config, "--background"]
    again = run_reduce(program, tmp_path / "again.nxs", *flags, f"{twice.output}::1")
    for name in ("both", "summed_a", "summed_b"):
        for result in (twice, again):
            assert np.nanmax(result[f"{name}:unsubtracted"]) > 0 == np.nanmax(np.abs(result[f"{name}:I"][-1])), name
    assert "those of one detector" in run_reduce(program, tmp_path / "no.nxs", *flags, tmp_path / "a.h5", status=2).log
