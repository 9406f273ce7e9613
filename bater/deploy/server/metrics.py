"""The server's Prometheus metrics, and the middleware that counts and times requests."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bater.deploy.monitor import Monitor
from bater.deploy.server.limits import Admission

_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
_CLIENT_GONE = 499  # nginx's code for it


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


class Measure:
    """Middleware that counts and times requests by route, and lets a dropped connection end quietly."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, start = 500, time.perf_counter()

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        except ClientDisconnect:
            status = _CLIENT_GONE
        finally:
            route = getattr(scope.get("endpoint"), "__name__", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
