"""Detector, relay, service and subscriber on hosts of their own, between which links fail without notice."""

import contextlib

import zmq

from tests.support.data import poisson_frames
from tests.support.namespaces import hosts
from tests.support.relay import Relay, lossless_endpoint, patient_socket, reader, take, take_series
from tests.support.service import Service
from tests.support.serving import counts, eventually
from tests.support.streams import v1_series, v2_series

SHAPE = (61, 83)
FRAMES = poisson_frames(30, SHAPE)


@contextlib.contextmanager
def socket_on(host, kind, bind=None, **options):
    with host.entered():
        context = zmq.Context()
        socket = patient_socket(context, kind, **options)
        if bind:
            socket.bind(bind)
    try:
        yield socket
    finally:
        context.destroy(linger=0)


def send(socket, messages):
    for message in messages:
        socket.send_multipart(message)


def test_detector_that_vanishes_without_closing_is_noticed_and_met_again(program, poni):
    with hosts(2) as (eiger, node), node.entered():
        source = f"tcp://{eiger.address}:9999"
        with Service(program, "--poni", poni, "--source-timeout", 4, source=source) as service:
            with socket_on(eiger, zmq.PUSH, source) as detector:
                send(detector, v1_series(FRAMES)[:11])
                eventually(lambda: service.metric("ringstream_frames_reduced_total") == 10)
                eiger.cut()
                eventually(lambda: service.metric("ringstream_source_links_connected") == 0)
                assert f"lost {source}; reconnecting" in service.log()
                assert service.request("GET", "/readyz?require=source")[0] == 503
            with socket_on(eiger, zmq.PUSH, source) as detector:
                eiger.restore()
                send(detector, v1_series(FRAMES))
                aborted, whole = service.collect().end, service.collect().end
            assert (aborted["reason"], aborted["complete"], counts(aborted)) == ("superseded", False, {"reduced": 10})
            assert (whole["reason"], counts(whole)) == ("end", {"reduced": 30})
            assert service.metric("ringstream_messages_ignored_total") == 0


def test_relay_service_and_subscriber_outlive_a_cut_link(program, poni):
    sent = v2_series(FRAMES)
    with hosts(3) as (front, node, desk), contextlib.ExitStack() as stack:
        with front.entered():
            relay = stack.enter_context(Relay(program, host=front.address))
            writer = reader(relay.context, relay.writer)
        with node.entered():
            flags = ["--poni", poni, "--source-timeout", 4, "--lossless", f"tcp://{node.address}:*"]
            service = stack.enter_context(Service(program, *flags, source=relay.copy, publish_host=node.address))
        subscriber = stack.enter_context(socket_on(desk, zmq.SUB, subscribe=b""))
        subscriber.connect(service.publish)
        subscriber.recv_multipart()
        consumer = stack.enter_context(socket_on(desk, zmq.PULL))
        consumer.connect(lossless_endpoint(service))

        relay.send(*sent[:11])
        with front.entered():
            relay.reaches("copy_delivered_messages_total", 11)
        front.cut()
        relay.send(*sent[11:21])
        assert take(writer, 21) == sent[:21], "the writer is on the relay's side of the cut"
        with node.entered():
            eventually(lambda: service.metric("ringstream_source_links_connected") == 0)
        with front.entered():
            relay.reaches("copy_connections", 0)
        front.restore()
        with node.entered():
            eventually(lambda: service.metric("ringstream_frames_reduced_total") == 20)
        desk.cut()
        relay.send(*sent[21:])
        service.wait_for("series/end/")
        desk.restore()

        # The start came twice, but there is one series, and it is whole.
        with node.entered():
            assert service.metric("ringstream_received_bytes_total") == sum(len(parts[0]) for parts in [sent[0], *sent])
        for series in (take_series(subscriber), take_series(consumer)):
            assert [message["topic"] for message in series.messages].count("series/start/") == 1
            assert series["radial"]["frame"].tolist() == list(range(30))
            assert (series.end["reason"], series.end["complete"]) == ("end", True)
        assert take(writer, 11) == sent[21:]


def test_writer_whose_machine_vanishes_is_succeeded_without_loss(program):
    sent = v2_series(FRAMES)
    with hosts(2) as (front, store), front.entered(), Relay(program, host=front.address) as relay:
        with socket_on(store, zmq.PULL) as writer:
            writer.connect(relay.writer)
            relay.send(*sent[:5])
            assert take(writer, 5) == sent[:5]
            relay.reaches("writer_delivered_messages_total", 5)
            store.cut()
            relay.send(*sent[5:])
            assert take(reader(relay.context, relay.writer), len(sent) - 5) == sent[5:]
        assert "its machine does not answer" in relay.log()
