"""The Bluesky device, under a real RunEngine and with a real Tiled."""

import asyncio
import time
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import tifffile
import zmq

pytest.importorskip("ophyd_async")
pytest.importorskip("bluesky_tiled_plugins")

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import bluesky.preprocessors as bpp
import event_model
from bluesky import RunEngine
from bluesky.utils import FailedStatus
from bluesky_tiled_plugins import TiledWriter
from bluesky_tiled_plugins.writing.validator import validate
from ophyd_async import core
from ophyd_async.plan_stubs import ensure_connected
from ringstream import Client, InputError, Operator, serve
from ringstream.bluesky import Ringstream, ScanError
from tiled.catalog import in_memory
from tiled.client import Context, from_context
from tiled.server.app import build_app

from tests.beamline.panda_box import Box, arming, raw_captures, scaled
from tests.beamline.rings import RING, ring_frame, ring_image, ring_poni, ring_series, ring_service
from tests.support.ports import unused_ports
from tests.support.saving import end, start
from tests.support.service import PATIENCE
from tests.support.serving import new_series
from tests.support.station import Station
from tests.support.streams import v2_series
from tests.support.two_streams import two_streams


class Camera(core.StandardReadable):
    """Each trigger or kickoff sends what `shoot` returns."""

    def __init__(self, service, shoot):
        self._service, self._shoot = service, shoot
        super().__init__("camera")

    @core.AsyncStatus.wrap
    async def trigger(self):
        messages = self._shoot()
        self._service.send(*(await messages if asyncio.iscoroutine(messages) else messages))

    kickoff = trigger


class Beamline:
    def __init__(self, service, engine, **options):
        self.service, self.engine, self.documents = service, engine, []
        self.client = Client(f"127.0.0.1:{service.http_port}")
        usual = {"read": {"centre": "ring.centre"}, "run_engine": engine, "timeout": PATIENCE, "name": "rs"}
        self.device = Ringstream(self.client, **usual | options)
        engine(ensure_connected(self.device))

    def run(self, plan, *callbacks, **metadata):
        def keep(name, document):
            event_model.schema_validators[event_model.DocumentNames[name]].validate(document)
            self.documents.append((name, document))

        self.documents = []
        return self.engine(plan, [keep, *callbacks], **metadata)[-1]

    def count(self, shoot, steps=1, prepared=None):
        plan = bp.count([Camera(self.service, shoot), self.device], steps)

        def prepare(message):
            if prepared and message.command == "open_run":
                return None, bps.prepare(self.device, prepared, wait=True)
            return None, None

        return bpp.plan_mutator(plan, prepare)

    def failure(self, plan):
        with pytest.raises(FailedStatus) as caught:
            self.run(plan)
        assert isinstance(caught.value.__cause__, ScanError)
        assert self.of("stop")[0]["exit_status"] == "fail"
        return str(caught.value.__cause__)

    def of(self, kind):
        return [document for name, document in self.documents if name == kind]

    def file(self):
        (uri,) = {resource["uri"] for resource in self.of("stream_resource")}
        return Path(uri.removeprefix("file://localhost"))


@pytest.fixture(scope="module")
def service(program, tmp_path_factory):
    with ring_service(program, tmp_path_factory.mktemp("bluesky")) as running:
        yield running


@pytest.fixture(scope="module")
def engine():
    return RunEngine(context_managers=[])


@pytest.fixture
def make(service, engine):
    made = []
    yield lambda on=service, **options: made.append(Beamline(on, engine, **options)) or made[-1]
    for beamline in made:
        beamline.device.close()


@pytest.fixture(scope="module")
def beamline(service, engine):
    made = Beamline(service, engine, streams=["radial.intensity", "ring.centre"])
    yield made
    made.device.close()


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiled")
    storage = [str(folder / "arrays"), f"sqlite:///{folder}/tables.db"]
    catalog = in_memory(writable_storage=storage, readable_storage=[str(folder.parent)])
    with Context.from_app(build_app(catalog)) as context:
        yield from_context(context)


def written_to(tiled, beamline, plan, **metadata):
    """The run's primary stream, once Tiled has found the documents to agree with the file."""
    uid = beamline.run(plan, TiledWriter(tiled), **metadata)
    assert validate(tiled[uid], fix_errors=False, try_reading=False, raise_on_error=True)
    return tiled[uid]["primary"]


def test_a_step_scan_is_served_by_tiled_and_centres_the_sample(beamline, tiled):
    z, wrong_by = core.soft_signal_rw(float, name="z"), 1.3

    async def shoot():
        return ring_series(2, await z.get_value() - wrong_by)

    detectors = [Camera(beamline.service, shoot), beamline.device]
    before = beamline.client.saving()
    stream = written_to(tiled, beamline, bp.scan(detectors, z, -4, 4, 5), sample="ceria")

    (run,) = beamline.of("start")
    assert beamline.file().name == f"scan_{run['scan_id']:06}_{run['uid']}.h5"
    with h5py.File(beamline.file(), "r+") as file:  # That is refused until the service has closed it.
        saved = {"I": file["entry/radial/data/I"][()], "centre": file["entry/ring/data/centre"][()]}
        axis = file["entry/radial/data/radial_axis"][()]
        assert file["entry/sample/name"].asstr()[()] == "ceria"
        assert run["uid"] in file["entry/series/metadata"].asstr()[4]
    assert saved["I"].shape == (10, 60)
    np.testing.assert_array_equal(stream["rs-radial-intensity"].read(), saved["I"].reshape(5, 2, 60))
    np.testing.assert_array_equal(stream["rs-ring-centre"].read(), saved["centre"].reshape(5, 2, 1))
    np.testing.assert_array_equal(stream.metadata["configuration"]["rs"]["data"]["rs-radial-radial"], axis)
    assert beamline.of("descriptor")[0]["data_keys"]["rs-radial-intensity"]["shape"] == [2, 60]
    centres = stream["rs-centre"].read()
    np.testing.assert_allclose(centres, saved["centre"].astype(float).reshape(5, 2).mean(axis=1), 1e-12)
    assert beamline.client.saving() | {"last": None} == before | {"last": None}

    def centre():
        """Newton's steps on the live number, with the slope of the scan."""
        slope = np.polyfit(stream["z"].read(), centres, 1)[0]
        for _ in range(3):
            reading = yield from bps.trigger_and_read([*detectors, z])
            yield from bps.mv(z, reading["z"]["value"] - (reading["rs-centre"]["value"] - RING) / slope)
        found.append((yield from bps.rd(z)))

    found = []
    beamline.run(bpp.stage_wrapper(bpp.run_wrapper(centre()), detectors))
    assert found[0] == pytest.approx(wrong_by, abs=0.1)


def fly(beamline, info, rows, events=None):
    """The detector sends each of `rows` at a kickoff of its own."""
    device, camera = beamline.device, Camera(beamline.service, iter(rows).__next__)

    @bpp.stage_decorator([device])
    @bpp.run_decorator()
    def plan():
        yield from bps.prepare(device, info, wait=True)
        if events:
            yield from bps.mv(device.events_to_kickoff, events)
        yield from bps.declare_stream(device, name="primary", collect=True)
        for _ in rows:
            yield from bps.kickoff(device, wait=True)
            yield from bps.trigger(camera, wait=True)
            yield from bps.collect_while_completing([device], [device], flush_period=0.01, stream_name="primary")

    return plan()


def test_a_fly_scan_is_described_before_the_services_first_frame(program, make, tiled, tmp_path):
    with ring_service(program, tmp_path) as fresh:
        folder = tmp_path / "saved/day 1"
        paths = core.StaticPathProvider(core.StaticFilenameProvider("map"), folder)
        beamline = make(fresh, streams=["radial.intensity", "ring.centre", "radial.value_x"], path_provider=paths)
        beamline.client.configure(bins=30)
        series = new_series()
        images = [ring_image(series, number, user_data={"x": number / 10}) for number in range(12)]
        rows = [[start(series, 12), *images[:6]], [*images[6:], end(series)]]
        info = core.TriggerInfo(number_of_events=4, collections_per_event=3, trigger=core.DetectorTrigger.EXTERNAL_EDGE)
        stream = written_to(tiled, beamline, fly(beamline, info, rows, events=2))
    assert beamline.file() == folder / "map.h5"
    assert beamline.of("stop")[0]["num_events"] == {"primary": 4}
    with h5py.File(beamline.file()) as file:
        saved = file["entry/radial/data/I"][()]
    assert saved.shape == (12, 30)
    np.testing.assert_array_equal(stream["rs-radial-intensity"][2], saved[6:9])
    np.testing.assert_array_equal(stream["rs-radial-value_x"].read(), np.arange(12).reshape(4, 3) / 10)
    np.testing.assert_allclose(stream["rs-ring-centre"].read(), RING, atol=0.02)


def steps_of_one_series(offsets):
    series = new_series()
    steps = [[ring_image(series, number, offset)] for number, offset in enumerate(offsets)]
    return iter([[start(series, len(steps)), *steps[0]], *steps[1:-1], [*steps[-1], end(series)]]).__next__


def test_one_series_may_last_for_all_steps(make, tiled):
    beamline = make(streams=["ring.converged"])
    stream = written_to(tiled, beamline, beamline.count(steps_of_one_series([-5, 0, 5]), 3, core.TriggerInfo()))
    assert stream["rs-ring-converged"].read().tolist() == [[1], [1], [1]]
    centres = [event["data"]["rs-centre"] for event in beamline.of("event")]
    np.testing.assert_allclose(centres, RING * np.array([1.05, 1, 0.95]), 3e-3)
    with h5py.File(beamline.file()) as file:
        np.testing.assert_array_equal(centres, file["entry/ring/data/centre"][:, 0])


def without(messages, *places):
    return [message for place, message in enumerate(messages) if place not in places]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda messages: without(messages, 2), "has 2 of its 3 frames (1 missing)"),
        (lambda messages: without(messages, 3), "has 2 of its 3 frames"),
        (lambda messages: without(messages, 0, 1), "lacks its first 1 frames"),
        (lambda _: ring_series(4), "has had 4 frames; expected 3"),
    ],
)
def test_a_step_that_is_not_whole_fails_the_scan(beamline, spoil, cause):
    shots = iter([ring_series(3), spoil(ring_series(3))])
    assert cause in beamline.failure(beamline.count(shots.__next__, 3))
    assert len(beamline.of("event")) == 1
    assert beamline.client.saving()["append"] is False


def test_a_loss_fails_a_fly_scan_before_its_series_has_ended(beamline):
    messages = ring_series(6)
    info = core.TriggerInfo(number_of_events=6)
    assert "1 missing" in beamline.failure(fly(beamline, info, [without(messages[:4], 2)], events=3))
    beamline.service.send(*messages[4:])
    beamline.client.close_file()
    while beamline.client.status()["state"] != "waiting":
        beamline.service.wait_for("status/")


def test_what_would_make_the_documents_wrong_fails_the_scan(beamline):
    def changing(change):
        def shots():
            yield ring_series(1)
            change()
            yield ring_series(1)

        return beamline.count(shots().__next__, 2)

    assert "several entries" in beamline.failure(changing(lambda: beamline.client.configure(polarization=0.9)))
    beamline.client.reset()
    assert "not the run's file" in beamline.failure(changing(lambda: beamline.client.saving(sample="other")))


def test_each_run_of_one_staging_has_its_file(beamline):
    detectors = [Camera(beamline.service, lambda: ring_series(1)), beamline.device]

    def two_runs():
        for _ in range(2):
            yield from bpp.run_wrapper(bps.trigger_and_read(detectors))

    beamline.run(bpp.stage_wrapper(two_runs(), detectors))
    assert {(each["run_start"], each["uri"][-39:-3]) for each in beamline.of("stream_resource")} == {
        (run["uid"], run["uid"]) for run in beamline.of("start")
    }
    assert {datum["indices"]["stop"] for datum in beamline.of("stream_datum")} == {1}


def test_results_that_are_named_like_parts_of_the_file_are_found(make):
    beamline = make(streams=["radial"])
    beamline.run(beamline.count(lambda: ring_series(1)))
    with h5py.File(beamline.file()) as file:
        taken = set(file["entry"]) - {"radial", "ring", "gsas_ii"}
    beamline.client.configure(reductions={name: {"bins": 7} for name in taken})
    try:
        beamline = make(streams=sorted(f"{name}.intensity" for name in taken))
        beamline.run(beamline.count(lambda: ring_series(1)))
    finally:
        beamline.client.reset()
    with h5py.File(beamline.file()) as file:
        shapes = [file[resource["parameters"]["dataset"]].shape for resource in beamline.of("stream_resource")]
    assert len(taken) > 5 and shapes == [(1, 7)] * len(taken)


def test_mistakes_are_named(make, engine):
    silent = make(timeout=0.5, run_engine=None)
    assert "no series has begun" in silent.failure(silent.count(list))
    unknown = make(read={"centre": "rings.centre"})
    assert "nothing as 'rings'" in unknown.failure(unknown.count(lambda: ring_series(1)))
    for options in [{"read": {"centre": "ring.center"}}, {"streams": ["ring.center"]}]:
        with pytest.raises(FailedStatus) as caught:
            (misspelt := make(**options)).run(misspelt.count(list))
        assert "expected one of centre" in str(caught.value.__cause__) and misspelt.documents == []
    with pytest.raises(InputError, match="identifier"):
        Ringstream(read={"trigger": "ring.centre"})
    with pytest.raises(core.NotConnectedError, match="cannot reach"):
        engine(ensure_connected(Ringstream(f"127.0.0.1:{unused_ports(1)[0]}", name="absent")))


def test_a_service_that_does_not_save_gives_numbers_until_it_stops(program, make, tmp_path):
    with ring_service(program, tmp_path, save=False) as unsaved:
        beamline = make(unsaved, streams=[])
        beamline.run(beamline.count(lambda: ring_series(1)))
        assert beamline.of("event")[0]["data"] == {"rs-centre": pytest.approx(RING, abs=0.02)}
        with pytest.raises(FailedStatus) as caught:
            (needy := make(unsaved)).run(needy.count(list))
        assert "without --save" in str(caught.value.__cause__)

        async def stop_midway():
            unsaved.send(*ring_series(3)[:2])
            await asyncio.to_thread(lambda: [unsaved.wait_for("series/start/") for _ in range(2)] and unsaved.stop())
            return []

        assert "has 1 of its 3 frames" in beamline.failure(beamline.count(stop_midway))


def test_a_watched_folder_whose_series_announce_no_length(program, make, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    with ring_service(program, tmp_path, "--series-pause", 0.3, source=f"folder:{folder}") as watching:
        beamline, steps = make(watching, streams=["radial"]), iter([-5, 5])

        def shoot():
            offset = next(steps)
            for number in (1, 2):
                tifffile.imwrite(folder / f"at{offset}mm_{number:04}.tif", ring_frame(offset, number))
            return []

        beamline.run(beamline.count(shoot, 2))
    centres = [event["data"]["rs-centre"] for event in beamline.of("event")]
    np.testing.assert_allclose(centres, RING * np.array([1.05, 0.95]), 3e-3)
    with h5py.File(beamline.file()) as file:
        assert file["entry/radial/data/I"].shape == (4, 60)


def test_several_detectors(program, make, tmp_path):
    station = Station(tmp_path)
    with two_streams(program, station, "--save", tmp_path / "saved") as both:
        beamline = make(both, read={"bin": "both.20"})

        def shoot(lost=()):
            series = new_series()
            both.send_b(*without(v2_series(station.frames["b"][:3], series), *lost))
            return v2_series(station.frames["a"][:3], series)

        beamline.run(beamline.count(shoot, 2))
        datasets = {resource["data_key"]: resource["parameters"] for resource in beamline.of("stream_resource")}
        assert {"rs-both-intensity", "rs-radial_a-intensity", "rs-radial_b-sigma"} <= set(datasets)
        with h5py.File(beamline.file()) as file:
            for parameters in datasets.values():
                dataset = file[parameters["dataset"]]
                assert (dataset.shape, dataset.chunks[:1]) == ((6, 50), parameters["chunk_shape"])
            mean = file["entry/both/data/I"][3:, 19].astype(float).mean()
        assert beamline.of("event")[1]["data"]["rs-bin"] == pytest.approx(mean, 1e-12)
        assert "2 of its 3 frames" in beamline.failure(beamline.count(lambda: shoot([2])))


def test_a_step_with_a_capture_too_many_fails_the_scan(program, make, tmp_path):
    with Box() as box, ring_service(program, tmp_path, "--values-source", box.address, "--values-wait", 30) as service:
        box.accept_idle(service)
        beamline, counts = make(service), iter([3, 4])

        def shoot():
            box.send(arming(scaled(raw_captures(next(counts), seed=0))))
            return ring_series(3)

        assert "4 captures for 3 frames" in beamline.failure(beamline.count(shoot, 2))
    assert len(beamline.of("event")) == 1


@pytest.fixture(scope="module")
def with_operator(tmp_path_factory):
    """`doubled` lags behind `radial`, and raises in the calls that `fails` says."""
    folder, fails = tmp_path_factory.mktemp("operator"), []

    def doubled(batch):
        time.sleep(0.1)
        if fails and fails.pop(0):
            raise ValueError("on purpose")
        return 2 * batch.data

    with zmq.Context() as context, context.socket(zmq.PUSH) as stream:
        source = f"tcp://127.0.0.1:{stream.bind_to_random_port('tcp://127.0.0.1')}"
        wiring = {"publish": "tcp://127.0.0.1:*", "http": "127.0.0.1:0", "save": folder, "device": "cpu"}
        operators = [Operator(doubled, input="radial", timeout=PATIENCE)]
        with serve(source, poni=ring_poni(folder), bins=8, operators=operators, **wiring) as server:
            yield SimpleNamespace(
                http_port=server.http.rsplit(":")[-1],
                send=lambda *messages: [stream.send_multipart(message) for message in messages],
                fails=fails,
            )


def operator_steps(beamline, in_one_series):
    if in_one_series:
        return beamline.count(steps_of_one_series([-5, 0, 5]), 3, core.TriggerInfo())
    return beamline.count(lambda: ring_series(1), 3)


@pytest.mark.parametrize(("in_one_series", "streams"), [(False, None), (True, ["radial", "doubled"])])
def test_an_operators_results_are_streamed(with_operator, make, tiled, in_one_series, streams):
    beamline = make(with_operator, read={}, streams=streams)
    stream = written_to(tiled, beamline, operator_steps(beamline, in_one_series))
    doubled = stream["rs-doubled-data"].read()
    assert doubled.shape == (3, 1, 8) and doubled.min() > 0
    np.testing.assert_array_equal(doubled, 2 * stream["rs-radial-intensity"].read())


@pytest.mark.parametrize(("in_one_series", "step", "streams"), [(False, 0, None), (True, 2, ["doubled"])])
def test_an_operator_that_gives_nothing_fails_the_scan(with_operator, make, in_one_series, step, streams):
    beamline = make(with_operator, read={}, streams=streams)
    with_operator.fails[:] = [False] * step + [True]
    assert "'doubled' has given nothing for 1 frames" in beamline.failure(operator_steps(beamline, in_one_series))
    assert len(beamline.of("event")) == step
