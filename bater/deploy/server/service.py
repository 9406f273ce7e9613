"""`Service`, which turns a request's pictures into rows of results by the same code as `bater scan`."""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
from starlette.requests import ClientDisconnect

from bater.core.errors import InputError
from bater.deploy.inputs import Found
from bater.deploy.monitor import Monitor
from bater.deploy.results import COLUMNS, Rows
from bater.deploy.server.batching import Batcher
from bater.deploy.server.decoding import Decoder
from bater.deploy.server.limits import Admission
from bater.deploy.server.metrics import Metrics
from bater.deploy.server.options import Options
from bater.deploy.server.protocol import PROBABILITIES
from bater.deploy.stream import NEAR_DUPLICATE, Batch, mark_duplicates, result_rows
from bater.runtime.decode import MAX_FRAMES
from bater.runtime.guard import Guard
from bater.runtime.readings import readings_in

_FLAG_ONLY_COLUMNS = ["source", "flagged", "error"]
_SECONDS_BETWEEN_LOGS = 60

_log = logging.getLogger(__name__)


class Service:
    """A detector behind a queue and a monitor. Its rows have only `columns`, so no route can reveal more."""

    def __init__(self, detector: Guard, options: Options) -> None:
        self.detector, self.options = detector, options
        self.columns = _FLAG_ONLY_COLUMNS if options.flag_only else [*COLUMNS, PROBABILITIES]
        self.monitor = Monitor(detector, distance=options.duplicate_distance)
        self.admission = Admission(options, detector.shape)
        self.metrics = Metrics(self.admission, self.monitor)
        self._stopping = self._broken = False
        self._decoder = Decoder(detector.description.network, options.max_pixels, options.workers)
        self._threads = ThreadPoolExecutor(options.workers, "scan")
        self._batcher = Batcher(self._scan, options.max_batch, self._threads, options.workers)
        self._logged_duplicates_at = -math.inf
        self._grey = np.full((1, *detector.shape), 128, np.uint8)
        detector.scan(self._grey)  # the first call is slow, or may fail
        self._retest: Future[None] | None = None

    def is_ready(self) -> bool:
        """Return whether requests should be sent here, without waiting for the detector."""
        # A load balancer sends an unready server no requests, so its probes must find out when it recovers.
        if self._broken and (self._retest is None or self._retest.done()):
            self._retest = self._threads.submit(self._test_detector)
        return not (self._broken or self._stopping)

    def replace_detector(self, detector: Guard) -> None:
        """Scan with this detector from now on, or raise an InputError if it takes or gives other things."""
        old, new = (
            (each.shape, each.preprocessing, each.description.network.white_level, len(each.outputs))
            for each in (self.detector, detector)
        )
        if new != old:
            raise InputError("It has another preprocessing or number of classes, which needs a restart.")
        detector.scan(self._grey)
        self.monitor.follow(detector)
        self.detector = detector

    def stop(self) -> None:
        """Make the readiness check fail from now on. Requests are still answered."""
        self._stopping = True

    async def scan(self, pictures: list[Found], abandoned: Callable[[], Awaitable[bool]]) -> Rows:
        """Return a row for each picture. Raise ClientDisconnect if `abandoned` turns true before the scan."""
        with ExitStack() as held:
            held.enter_context(self.admission.places(images := len(pictures)))
            parts: list[Batch] = []
            for found in pictures:  # one at a time, so that a large request takes turns with the others
                if parts and await abandoned():
                    raise ClientDisconnect
                parts.append(await self._decoder.decode(found))
                if later := sum(len(set(file.frames)) - 1 for file in readings_in(parts[-1].images)):
                    held.enter_context(self.admission.places(later, images))
                    if (images := images + later) - len(pictures) >= MAX_FRAMES:
                        raise InputError(
                            f"The files have over {MAX_FRAMES} frames in all. Send fewer at once."
                        )
            return await self._batcher.submit(parts, abandoned)

    def _test_detector(self) -> None:
        """Record whether the detector works on a grey image, so that no client's image decides readiness."""
        try:
            self.detector.scan(self._grey)
        except Exception:
            self._broken = True
        else:
            self._broken = False

    def _scan(self, batch: Batch) -> Rows:
        try:
            verdicts = self.detector.scan(batch.images)
        except Exception:
            self._test_detector()
            raise
        self._broken &= not len(verdicts)
        duplicates, drift_warnings = self.monitor.near_duplicates, self.monitor.drift_warnings
        watched = mark_duplicates(batch, verdicts, self.monitor)
        self._log_alerts(
            self.monitor.near_duplicates > duplicates, self.monitor.drift_warnings > drift_warnings
        )
        # The monitor's warnings stay out of the rows: they would tell an attacker what it notices.
        rows = result_rows(batch, verdicts)
        of_readable = iter(verdicts.probabilities)
        for row in rows:
            row[PROBABILITIES] = next(of_readable) if row["error"] is None else None
        if self.options.reject_duplicates:
            marks = zip(rows, watched.warnings, strict=True)
            rows = [_rejection(row) if NEAR_DUPLICATE in (warning or "") else row for row, warning in marks]
        self.metrics.batch_size.observe(len(rows))
        for row in rows:
            outcome = "refused" if row["error"] is not None else "flagged" if row["flagged"] else "passed"
            self.metrics.images.labels(outcome).inc()
        return [{name: row[name] for name in self.columns} for row in rows]

    def _log_alerts(self, duplicates: bool, drift: bool) -> None:
        if drift:
            _log.warning("Drift: recent scores do not look like those of the calibration images.")
        if duplicates and time.monotonic() - self._logged_duplicates_at >= _SECONDS_BETWEEN_LOGS:
            self._logged_duplicates_at = time.monotonic()
            _log.warning("Near duplicates, as in a query attack: %d so far.", self.monitor.near_duplicates)


def _rejection(row: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(row) | {"source": row["source"], "flagged": True, "error": NEAR_DUPLICATE}
