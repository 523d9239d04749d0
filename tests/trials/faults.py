"""A fault for each alert.

Each function starts a healthy service or relay and yields it. When it is resumed it causes the fault, and yields again.
"""

import os
import signal
import sys
import time

import numpy as np

from tests.beamline import panda_box
from tests.python.conftest import PACKAGE_FOLDER
from tests.support.control_unit import DROPPED, MODE, control_unit
from tests.support.data import write_poni
from tests.support.epics import Ioc, await_first_update, pva_service
from tests.support.every_kind import ceria_frames, write_calibration
from tests.support.folder import QUICK, put_frame, watching
from tests.support.ports import unused_ports
from tests.support.process import preloading
from tests.support.relay import Relay, pass_through, reader, stalled_reader
from tests.support.saving import FRAMES, SHAPE, end, image, saving_service, start, whole_series
from tests.support.service import Service
from tests.support.serving import eventually
from tests.support.station import Station
from tests.support.streams import v1_series, v2_array, v2_image, v2_series
from tests.support.two_streams import two_streams
from tests.support.zmtp import framed
from tests.system.test_relay import bulky_series, claim_too_much
from tests.system.test_relay_links import relay_on_links
from tests.system.test_relay_rescue import send_and_wait, writer_takes_and_leaves

# By name: the function, and the alerts that it must raise.
FAULTS = {}


def raises(*alerts):
    def register(function):
        FAULTS[function.__name__] = function, {f"Ringstream{alert}" for alert in alerts}
        return function

    return register


def poni_in(folder):
    return write_poni(folder / "calibration.poni", SHAPE)


@raises()
def nothing_is_wrong(program, folder, epics):
    with Relay(program) as relay, saving_service(program, folder, "--save-wait", 60, source=relay.copy) as service:
        writer = reader(relay.context, relay.writer)
        yield service, relay
        pass_through(relay, writer, whole_series(1, 20))
        assert service.collect().end["complete"]
        yield


@raises("SourceLeft")
def a_writer_reads_the_same_socket(program, folder, epics):
    with saving_service(program, folder) as service:
        yield service
        service.send(*whole_series(1, 60)[:-1:2])
        yield


@raises("SourceShared", "RelayExtraReader")
def second_readers_join_a_relay(program, folder, epics):
    with (
        Relay(program, "--copy-through", "tcp") as relay,
        saving_service(program, folder, source=relay.copy) as service,
    ):
        writer = reader(relay.context, relay.writer)
        relay.reaches("writer_connections", 1)
        yield service, relay
        with reader(relay.context, relay.copy), reader(relay.context, relay.writer):
            relay.reaches("copy_connections", 2)
            for message in whole_series(1, 100)[:-1]:
                pass_through(relay, writer, [message])
                time.sleep(0.02)
            yield


@raises("LosingFrames", "SeriesIncomplete")
def a_stream_lacks_a_frame(program, folder, epics):
    with saving_service(program, folder) as service:
        yield service
        service.reduce([start(1, 3), image(1, 0), image(1, 2), end(1)])
        yield


@raises("LosingFrames")
def a_watched_file_is_cut_short(program, folder, epics):
    (raw := folder / "raw").mkdir()
    with watching(program, raw, poni_in(folder), *QUICK) as service:
        yield service
        (raw / "scan_0001.cbf").write_bytes(put_frame(folder / "whole.cbf", 0).read_bytes()[:-500])
        yield


@raises("SourceDown")
def a_watched_folder_vanishes(program, folder, epics):
    (raw := folder / "raw").mkdir()
    with watching(program, raw, poni_in(folder)) as service:
        yield service
        raw.rmdir()
        yield


@raises("LosingFrames", "SourceDown")
def an_ioc_skips_a_frame_and_dies(program, folder, epics):
    with Ioc("pvapy", epics) as ioc, pva_service(program, epics, "--poni", poni_in(folder)) as service:
        await_first_update(service)
        yield service
        ioc.post(FRAMES[0])
        ioc.last_id += 1
        ioc.post(FRAMES[1])
        eventually(lambda: service.metric("ringstream_frames_reduced_total") == 2)
        ioc.process.kill()
        yield


@raises("SourceDown", "RelaySourceDown")
def detectors_are_switched_off(program, folder, epics):
    with saving_service(program, folder) as service, Relay(program) as relay:
        yield service, relay
        service.detector.close(linger=0)
        relay.detector.close(linger=0)
        yield


@raises("ResultsInDoubt")
def the_wavelength_has_changed(program, folder, epics):
    with saving_service(program, folder) as service:
        yield service
        service.reduce(whole_series(1, 2, incident_wavelength=1.2))
        yield


@raises("ResultsInDoubt", "ValuesAbsent", "PandaDown")
def a_panda_box_misses_a_trigger_and_goes_away(program, folder, epics):
    with panda_box.Box() as box:
        flags = ["--values-source", box.address, "--value", f"x={panda_box.POSITION}", "--values-wait", 1]
        with saving_service(program, folder, *flags) as service:
            box.accept_idle(service)
            yield service
            box.send(panda_box.arming(panda_box.scaled(panda_box.raw_captures(4, 0))))
            service.reduce(whole_series(1, 5))
            box.__exit__()
            yield


@raises("FitsFailing")
def the_rings_vanish(program, folder, epics):
    poni = write_calibration(folder / "ceria.poni")
    [rings] = ceria_frames(poni, 1)
    with Service(program, "--poni", poni, "--bins", 200, "--set", "reductions.ceria.fit=[30, 35.5]") as service:
        assert service.reduce(v2_series([rings] * 5, 1))["ceria"]["converged"].all()
        yield service
        service.reduce(v2_series(np.random.default_rng(1).poisson(2, (20, *rings.shape)).astype(rings.dtype), 2))
        yield


@raises("DetectorDropping", "StreamOff")
def the_detector_drops_frames_and_its_stream_is_switched_off(program, folder, epics):
    with control_unit(np.zeros(SHAPE)) as unit:
        unit.values[MODE] = "enabled"
        with saving_service(program, folder, "--detector", unit.address) as service:
            yield service
            unit.values[DROPPED] += 3
            eventually(lambda: service.metric("ringstream_detector_frames_dropped_total"))
            unit.values[MODE] = "disabled"
            yield


@raises("FallingBehind")
def the_lossless_consumer_stays_away(program, folder, epics):
    flags = ["--lossless", "tcp://127.0.0.1:*", "--lossless-buffer-size", "10kB", "--buffer-size", "1MB"]
    with saving_service(program, folder, *flags, "--drain-timeout", 0) as service:
        yield service
        service.send(*whole_series(1, 2000))
        yield


@raises("DiskFailing")
def the_folder_for_results_cannot_be_made(program, folder, epics):
    with saving_service(program, folder) as service:
        yield service
        (folder / "saved").rename(folder / "away")
        (folder / "saved").touch()
        service.reduce(whole_series(1, 2))
        yield


@raises("ExportUnfinished")
def the_folder_for_text_cannot_be_made(program, folder, epics):
    with saving_service(program, folder, "--export", "dat") as service:
        yield service
        service.send(start(1, 1))
        eventually(lambda: list((folder / "saved").glob("*.h5")))
        (folder / "saved/series_000001_text").touch()
        service.reduce([image(1, 0), end(1)])
        yield


@raises("EngineFailed")
def the_engine_runs_out_of_memory(program, folder, epics):
    variables = preloading("mock_decoder.cpp", folder) | {"DECODER_FAULTS": str(folder)}
    with saving_service(program, folder, env=variables) as service:
        yield service
        (folder / "fail-once").touch()
        service.reduce([start(1, 1), v2_image({"threshold_1": v2_array(FRAMES[0], "bszstd")}, 0, 1), end(1)])
        yield


@raises("ReloadRefused")
def the_settings_file_is_spoilt(program, folder, epics):
    (settings := folder / "setup.toml").write_text("bins = 10")
    with saving_service(program, folder, "--config", settings) as service:
        yield service
        settings.write_text("bins = [")
        service.process.send_signal(signal.SIGHUP)
        yield


FAILING_OPERATOR = """#!{python}
import sys, threading, ringstream
flags = dict(zip((flag[2:] for flag in sys.argv[2::2]), sys.argv[3::2]))
with ringstream.serve(operators=[ringstream.Operator(lambda batch: 1 / 0, "broken", integrate=True)], **flags):
    threading.Event().wait()
"""


@raises("OperatorFailing")
def a_correction_in_python_raises(program, folder, epics):
    (script := folder / "serve.py").write_text(FAILING_OPERATOR.format(python=sys.executable))
    script.chmod(0o755)
    with saving_service(script, folder, env=os.environ | {"PYTHONPATH": str(PACKAGE_FOLDER)}) as service:
        yield service
        service.reduce(whole_series(1, 2))
        yield


@raises("MergeIncomplete")
def one_of_two_detectors_is_not_triggered(program, folder, epics):
    station = Station(folder)
    with two_streams(program, station, "--detector-wait", 0.2) as service:
        yield service
        service.reduce(v2_series(station.frames["a"]))
        yield


@raises("Down", "RelayDown")
def both_are_killed(program, folder, epics):
    with Service(program) as service, Relay(program) as relay:
        yield service, relay
        service.process.kill()
        relay.process.kill()
        yield


def replacing_both(program, swapped):
    ports = unused_ports(2)
    with Service(program, http_port=ports[0]) as service, Relay(program, "--http", f"127.0.0.1:{ports[1]}") as relay:
        yield service, relay
    ports = ports[::-1] if swapped else ports
    with Service(program, http_port=ports[0]), Relay(program, "--http", f"127.0.0.1:{ports[1]}"):
        yield


@raises("Restarted", "RelayRestarted")
def both_restart(program, folder, epics):
    yield from replacing_both(program, swapped=False)


@raises("MetricsMissing", "RelayMetricsMissing")
def each_takes_the_port_of_the_other(program, folder, epics):
    yield from replacing_both(program, swapped=True)


@raises("RelayBufferFilling", "RelayPushingBack")
def the_writer_stalls(program, folder, epics):
    with Relay(program, "--buffer-size", "3MB") as relay, stalled_reader(relay.context, relay.writer):
        yield relay
        relay.send(*bulky_series(100))
        yield


@raises("RelayWriterAway", "RelayShedding")
def neither_writer_nor_service_connects(program, folder, epics):
    with Relay(program, "--copy-buffer-size", "500kB") as relay:
        yield relay
        relay.send(*bulky_series(10))
        yield


def losing_the_writer(program, folder, before):
    with Relay(program, "--rescue", folder / "rescue") as relay:
        yield relay
        before()
        writer_takes_and_leaves(relay, whole_series(1, 4)[:2])
        send_and_wait(relay, whole_series(1, 4)[2:])
        yield


@raises("RelayRescued")
def the_writer_leaves_within_a_series(program, folder, epics):
    yield from losing_the_writer(program, folder, lambda: None)


@raises("RelayRescueStuck")
def the_writer_leaves_and_the_rescue_folder_is_gone(program, folder, epics):
    yield from losing_the_writer(program, folder, lambda: (folder / "rescue").rmdir() or (folder / "rescue").touch())


@raises("RelayLateMessages", "RelaySourceError")
def one_link_is_late_and_another_announces_too_much(program, folder, epics):
    *sent, last, series_end = v1_series(FRAMES[:2])
    with relay_on_links(program, 2, "--reorder-wait", 0.05) as (relay, links), reader(relay.context, relay.writer):
        yield relay
        links[0].sendall(framed([*sent, series_end]))
        relay.reaches("received_messages_total", 3)
        links[1].sendall(framed([last]))
        claim_too_much(links[0])
        yield
