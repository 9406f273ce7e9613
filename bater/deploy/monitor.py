"""`Monitor`, which watches a stream of images for drift and for query attacks."""

import secrets
import threading
from dataclasses import dataclass

import numpy as np

from bater.core.errors import InputError
from bater.deploy.drift import DriftTest
from bater.deploy.duplicates import (
    COLOUR_DISTANCE,
    EARLIER_MATCHES,
    GREY_DISTANCE,
    RecentHashes,
    SimHash,
)
from bater.runtime.arrays import Tensor, as_floats, check_layout
from bater.runtime.guard import Guard
from bater.runtime.verdicts import Verdicts

HISTORY = 20_000


@dataclass(frozen=True)
class Alerts:
    """The results of `Monitor.observe` for N images. Each field is a NumPy array of N bools, in input order.

    Attributes:
        near_duplicate: Whether the image is nearly equal to at least two earlier ones.
        drifting: Whether the drift warning was on after this image.
    """

    near_duplicate: np.ndarray
    drifting: np.ndarray


class Monitor:
    """Watches a stream of images for drift and for query attacks, in fixed memory. Threads can share one.

    Drift is an excess of high or of low p-values among the last 200. If the images are independent and come
    from the source of the calibration images, at most 1% of streams of 10,000 get a warning, on average over
    calibration sets. A query attack shows as a run of near duplicates.

    Args:
        detector: The detector whose verdicts will be observed. After `recalibrate`, call `follow`.
        history: How many images' perceptual hashes are remembered, at 64 bytes each.
        distance: The largest share of bits in which the hashes of near duplicates differ. Unrelated
            images differ in about 0.5. By default 0.25 for colour images, and 0.1 for grey ones.
        salt: The secret that the hashes depend on. By default it is random, and is stored nowhere.

    Attributes:
        images: How many images have been observed.
        near_duplicates: How many of them were near duplicates.
        drift_warnings: How many times the drift warning has come on.
        first_drift: The number of the image, counted from 1, at which it first came on, or None.

    Raises:
        InputError: `history` or `distance` is out of range.

    Example:
        ```python
        from bater.deploy.monitor import Monitor

        monitor = Monitor(detector)
        alerts = monitor.observe(images, detector.scan(images))
        print(alerts.near_duplicate, monitor.drifting)
        ```
    """

    def __init__(
        self,
        detector: Guard,
        history: int = HISTORY,
        distance: float | None = None,
        salt: bytes | None = None,
    ) -> None:
        if distance is None:
            distance = GREY_DISTANCE if detector.shape[0] == 1 else COLOUR_DISTANCE
        if not 0 <= distance < 0.5:
            raise InputError(f"The distance of near duplicates must be from 0 to below 0.5, not {distance}.")
        if history < EARLIER_MATCHES:
            raise InputError(f"The history must hold at least {EARLIER_MATCHES} images, not {history}.")
        self.images = self.near_duplicates = self.drift_warnings = 0
        self.first_drift: int | None = None
        self._shape, self._distance = detector.shape, distance
        self._simhash = SimHash(secrets.token_bytes(32) if salt is None else salt)
        self._recent = RecentHashes(history)
        self._drift = DriftTest(detector.calibration.scores, np.random.default_rng(0))
        self._lock = threading.Lock()

    def follow(self, detector: Guard) -> None:
        """Test the drift anew, against another detector's calibration. The hashes and the counts stay.

        Args:
            detector: The recalibrated or new detector, which takes images of the same shape.
        """
        drift = DriftTest(detector.calibration.scores, np.random.default_rng(0))
        with self._lock:
            self._drift = drift

    @property
    def drifting(self) -> bool:
        """Whether the drift warning is on. It clears after 200 images in a row within the limits."""
        return self._drift.drifting

    @property
    def drift_level(self) -> float:
        """The drift of the last 200 p-values, scaled so that the warning turns on at 1."""
        return self._drift.level

    def observe(self, images: Tensor | np.ndarray, verdicts: Verdicts) -> Alerts:
        """Add images to the stream, in their order of arrival. How they are batched makes no difference.

        Args:
            images: A tensor or NumPy array, N x C x H x W, of uint8 or of floats in [0, 1].
            verdicts: What `Detector.scan` returned for them.

        Returns:
            For each image, whether it is a near duplicate, and whether the stream was drifting.

        Raises:
            InputError: `Detector.scan` would refuse the images, or there are not as many as verdicts.
        """
        check_layout(images, self._shape)
        if len(images) != len(verdicts):
            raise InputError(f"There are {len(images)} images and {len(verdicts)} verdicts.")
        hashes = self._simhash(as_floats(images).reshape(-1, *self._shape))
        with self._lock:
            near = np.array([self._recent.add(each) for each in hashes]) <= self._distance
            states = np.append(self.drifting, self._drift.update(verdicts.score))
            starts = np.flatnonzero(states[1:] & ~states[:-1])
            if len(starts) and self.first_drift is None:
                self.first_drift = self.images + int(starts[0]) + 1
            self.images += len(images)
            self.near_duplicates += int(near.sum())
            self.drift_warnings += len(starts)
        return Alerts(near, states[1:])
