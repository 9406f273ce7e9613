"""The fixed limits by which a run is graded, and the types of a grade and of a finding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bater.settings import AUTOATTACK

# The largest shares of images that may evade: in all, late in a run or nearly so, and only under AutoAttack
# or transfer attacks. One image passes the last two, however few were attacked.
MOST_EVASION = 0.2
MOST_LATE = 0.01
MOST_MISSED = 0.02
# The least value of each setting under `adaptive` at which a low evasion is believed.
LEAST_EFFORT = {
    "steps": 30,
    "restarts": 2,
    "queries": 50,
    "targets": 10,
    "long_steps": 300,
    "random_steps": 100,
}
LEAST_OUTSIDE_EFFORT = {"outside_steps": 100, "outside_queries": 5000, "outside_targets": 9}
# Where the adaptive attacks seldom fool the classifier, these must confirm that it is hard to fool.
CONFIRMING = (f"{AUTOATTACK}apgd_targeted", f"{AUTOATTACK}square")
# Gradients count as masked below this cosine with the real changes, or if the paired test is significant.
LEAST_GRADIENT_AGREEMENT = 0.8
SIGNIFICANCE = 0.05
# Shares of images: what counts as reliably, and as most of the time.
RELIABLY, MOSTLY = 0.8, 0.5
# A wider interval of the detection rate means too few successful attacks to judge.
WIDEST_INTERVAL = 0.3
# Alarms on benign images may reach this multiple of the target, and never more than the ceiling.
ALARM_ROOM, MOST_ALARMS = 2, 0.1
# A classifier is near chance if it gets less than this share of the way from chance to full accuracy.
LEAST_LEARNT = 0.1
NOISE = "noise"

Grade = Literal["good", "mixed", "bad", "unknown"]
# From the worst to the best.
GRADES: tuple[Grade, ...] = ("bad", "unknown", "mixed", "good")
Metrics = Mapping[str, Any]


def least_accuracy(classes: int) -> float:
    """Return the accuracy below which a classifier with so many classes counts as near chance."""
    return 1 / classes + LEAST_LEARNT * (1 - 1 / classes)


@dataclass(frozen=True)
class Finding:
    """The answer to one question about the detector, with its grade and the results behind it."""

    grade: Grade
    answer: str
    evidence: str
