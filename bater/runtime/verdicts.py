"""The results that a detector returns: `Verdicts` for a batch, and an `Explanation` for one image."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Verdicts:
    """The results of `Detector.scan` for N images. Each field is a NumPy array with N rows, in input order.

    `len(verdicts)` is N. All but `probabilities` have the shape (N,).

    Attributes:
        label: The predicted class, as an index into `Detector.classes`. int64.
        class_name: The name of the predicted class. An object array of `str`.
        confidence: The classifier's probability for the predicted class. float32.
        score: The detector's score. Higher is more suspect. float32.
        p_value: (1 + k) / (1 + n), where k of the n clean calibration images score at least as high as this
            image. A score that is NaN or infinite gets the smallest value, 1 / (1 + n). It is not the
            probability that the image is clean. float64.
        flagged: Whether the image is flagged as adversarial, which it is where `p_value` is at most
            `Detector.fpr`. bool.
        reason: The name of the alarm that fired, such as `"photo"` or `"witness"`, or `""` if the image is
            not flagged. Of several it is the one with the highest score. An object array of `str`.
        frame: For an animation or a file of several pages, the one with the highest score, counted from 0.
            It is -1 for any other image. int64.
        probabilities: The classifier's probability for each of `Detector.outputs`: its classes, or a
            multi-label model's labels. float32.
    """

    label: np.ndarray
    class_name: np.ndarray
    confidence: np.ndarray
    score: np.ndarray
    p_value: np.ndarray
    flagged: np.ndarray
    reason: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    frame: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    probabilities: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def __len__(self) -> int:
        return len(self.label)


@dataclass(frozen=True)
class Explanation:
    """The result of `Detector.explain` for one image. `bater.save_explanation` draws it.

    Attributes:
        image: The pixels that were judged, C x H x W, as float32 in [0, 1].
        label: The predicted class, as an index into `Detector.classes`.
        class_name: The name of the predicted class.
        confidence: The classifier's probability for the predicted class.
        score: The detector's score. Higher is more suspect.
        p_value: As in `Verdicts`.
        flagged: Whether the image is flagged as adversarial.
        reason: As in `Verdicts`.
        frame: As in `Verdicts`. `image` is that frame.
        threshold: The score above which an image is flagged.
        clean_scores: The scores of the clean calibration images, in rising order.
        baseline: The score that the shares are counted from: that of the clean images' mean features.
            Without `clean_ranges`, it is the score of this image with its finest detail removed.
        shares: For each signal of the alarm with the highest score, how much it adds, the highest first.
            A signal is a group of features, such as the texture of one layer. The shares sum to `score`
            less `baseline`.
        clean_ranges: For each signal, the lowest and the highest share of the middle 95% of clean images.
            It is empty if the detector holds no clean images' features, and none were passed.
        evidence: H x W values from 0 to 1, highest where fine detail moves the score most. All are 0 if
            it moves the score nowhere, or if the score is not finite.
    """

    image: np.ndarray
    label: int
    class_name: str
    confidence: float
    score: float
    p_value: float
    flagged: bool
    reason: str
    frame: int
    threshold: float
    clean_scores: np.ndarray
    baseline: float
    shares: dict[str, float]
    clean_ranges: dict[str, tuple[float, float]]
    evidence: np.ndarray

    @property
    def peak(self) -> tuple[int, int] | None:
        """The row and the column of the strongest evidence, or None if there is none."""
        return divmod(int(self.evidence.argmax()), self.evidence.shape[1]) if self.evidence.any() else None
