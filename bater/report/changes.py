"""Finding the metrics that are worse than an earlier run's by more than their intervals allow."""

import math
from fnmatch import fnmatchcase
from statistics import NormalDist
from typing import Any

from bater.report.criteria import NOISE

# The compared metrics, each with the sign of a change for the worse.
_WORSE = {
    "model.accuracy": -1,
    "clean.fpr": 1,
    "detect.*.flagged": -1,
    "harmless.*.fpr": 1,
    "adaptive.evasion": 1,
    "adaptive.chosen_class.evasion": 1,
    "adaptive.from_source.*evasion": 1,
}
# The chance that two samples of one detector's results differ so much in any metric.
_LEVEL = 0.01


def changes_for_the_worse(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return a sentence for each metric that got worse, is missing, or was measured on an easier test.

    Both arguments have dotted keys. A difference gets its interval from the two runs' own, by Newcombe's
    method, widened by Bonferroni's correction.
    """
    signs = {
        name: sign
        for name, value in old.items()
        for pattern, sign in _WORSE.items()
        # A detector may flag noise as strong as an attack.
        if fnmatchcase(name, pattern) and value is not None and name != f"harmless.{NOISE}.fpr"
    }
    widening = NormalDist().inv_cdf(1 - _LEVEL / max(len(signs), 1)) / NormalDist().inv_cdf(0.975)
    found = []
    for name, sign in signs.items():
        if new.get(name) is None:
            found.append(f"{name} was {old[name]:.4g}, and is no longer measured.")
            continue
        # Each interval counts on the side that faces the other run.
        of_old, of_new = ("_high", "_low") if sign > 0 else ("_low", "_high")
        noise = math.hypot(old[name + of_old] - old[name], new[name + of_new] - new[name])
        if sign * (new[name] - old[name]) > widening * noise:
            found.append(f"{name} went from {old[name]:.4g} to {new[name]:.4g}, beyond the noise.")
    for name, sign in {"clean.fpr_target": 1, "adaptive.eps": -1}.items():
        if None not in (old.get(name), new.get(name)) and sign * (new[name] - old[name]) > 0:
            found.append(f"{name} went from {old[name]:.4g} to {new[name]:.4g}, which is an easier test.")
    return found
