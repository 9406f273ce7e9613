"""The server's Prometheus metrics. No label's value comes from a request, so their number is bounded."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bater.deploy.monitor import Monitor
from bater.deploy.server.limits import Admission

_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    """The metrics of one server, in a registry of their own."""

    def __init__(self, admission: Admission, monitor: Monitor) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("bater_requests", "Requests.", ["route", "status"], registry=registry)
        self.seconds = Histogram("bater_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.images = Counter("bater_images", "Images, by outcome.", ["outcome"], registry=registry)
        self.batch_size = Histogram(
            "bater_batch_images", "Images in a batch.", buckets=_BATCH_SIZES, registry=registry
        )
        for outcome in ("passed", "flagged", "refused"):
            self.images.labels(outcome)
        queued = Gauge("bater_queued_images", "Images that wait for a verdict.", registry=registry)
        queued.set_function(lambda: admission.queued_images)
        held = Gauge("bater_held_bytes", "Bytes of unanswered requests.", registry=registry)
        held.set_function(lambda: admission.held_bytes)
        registry.register(_MonitorCollector(monitor))
        ProcessCollector(registry=registry)


class _MonitorCollector(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor = self._monitor
        yield CounterMetricFamily("bater_near_duplicates", "Near duplicates.", monitor.near_duplicates)
        yield CounterMetricFamily("bater_drift_warnings", "Drift warnings.", monitor.drift_warnings)
        yield GaugeMetricFamily("bater_drifting", "1 while the drift warning is on.", int(monitor.drifting))
        yield GaugeMetricFamily("bater_drift_level", "A drift warning starts at 1.", monitor.drift_level)
