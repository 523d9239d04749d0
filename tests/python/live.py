"""`ringstream.serve` between a detector's socket and a subscriber that is not the package's."""

import ringstream
import zmq

from tests.support.service import PATIENCE, Series, decode


def patient(function, name=None, **options):
    return ringstream.Operator(function, name, timeout=PATIENCE, **options)


class Live:
    def __init__(self, sample, device="cpu", operators=(), **settings):
        self.context = zmq.Context()
        self.detector = self.context.socket(zmq.PUSH)
        self.detector.setsockopt(zmq.SNDTIMEO, PATIENCE * 1000)
        self.detector.bind("tcp://127.0.0.1:*")
        settings = {"poni": sample.poni, "bins": 50, "overload": "hold", "device": device} | settings
        source = self.detector.getsockopt_string(zmq.LAST_ENDPOINT)
        try:
            self.server = ringstream.serve(
                source, operators=operators, publish="tcp://127.0.0.1:*", http="127.0.0.1:0", **settings
            )
        except BaseException:
            self.context.destroy(linger=0)
            raise
        self.subscriber = self.context.socket(zmq.SUB)
        self.subscriber.setsockopt(zmq.RCVHWM, 0)
        self.subscriber.setsockopt(zmq.RCVTIMEO, PATIENCE * 1000)
        self.subscriber.subscribe(b"")
        self.subscriber.connect(self.server.publish)
        self.subscriber.recv_multipart()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop()
        self.context.destroy(linger=0)

    def send(self, messages):
        for message in messages:
            self.detector.send_multipart(message)

    def reduce(self, messages):
        self.send(messages)
        series = Series()
        # The service's status comes once a second, which makes this a bound in time.
        while series.end is None:
            assert sum(message["topic"] == "status/" for message in series.messages) < PATIENCE
            series.messages.append(decode(self.subscriber.recv_multipart()))
            if series.messages[-1]["topic"] == "series/end/":
                series.end = series.messages[-1]
        return series

    def count(self, operator, *outcomes):
        metrics = self.server.client.metrics()
        name = 'ringstream_operator_frames_total{{operator="{}",outcome="{}"}}'
        return sum(metrics[name.format(operator, outcome)] for outcome in outcomes)
