"""Fail unless the metrics just made agree with the committed ones, within .ci/tolerances.json."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from dvc.utils.flatten import flatten

METRICS = "reports/metrics.json"
# How the adaptive attacks share their successes swings with the trained networks, and the attack on the
# survivors may have no images at all. Only each attacker's total is compared.
ONE_ATTACK = r"(?!chosen_class|from_source)\w+"
NOT_COMPARED = re.compile(
    r"adaptive\.(late|improving|gradient_agreement|only_\w+|multi_targeted\.\w+|joint\.robust_accuracy"
    rf"|{ONE_ATTACK}\.(late|evasion\w*))"
)


def agree(old: float | None, new: float | None, tolerance: float) -> bool:
    if old is None or new is None:
        return old == new
    return abs(new - old) <= tolerance


def least_evasion(run: dict) -> float:
    """Return the share of images that the single attacks' own figures prove to have evaded."""
    shares = [
        share
        for key, share in run.items()
        if re.fullmatch(rf"adaptive\.(?!multi_targeted){ONE_ATTACK}\.evasion", key) and share is not None
    ]
    if "adaptive.n" in run:  # an image that did not reach the last attack had evaded before
        left = run.get("adaptive.multi_targeted.n", 0) * (1 - run.get("adaptive.multi_targeted.evasion", 1))
        shares.append(1 - left / run["adaptive.n"])
    return max(shares, default=0)


def differences(committed: dict, made: dict, tolerances: dict[str, float]) -> Iterator[str]:
    for key in sorted(key for key in committed.keys() | made.keys() if not NOT_COMPARED.fullmatch(key)):
        if key not in committed or key not in made or key not in tolerances:
            yield f"{key} is missing from the committed metrics, the new ones or the tolerances"
        elif not agree(old := committed[key], new := made[key], tolerances[key]):
            yield f"{key} is {new}, and {old} was committed (tolerance {tolerances[key]})"
        elif key == "adaptive.evasion" and new < (least := least_evasion(made)) - 1e-4:
            yield f"{key} is {new}, and the single attacks' figures show at least {least:.2f}"


if __name__ == "__main__":
    committed = flatten(json.loads(subprocess.check_output(["git", "show", f"HEAD:{METRICS}"])))
    made = flatten(json.loads(Path(METRICS).read_text()))
    tolerances = json.loads(Path(".ci/tolerances.json").read_text())
    if found := list(differences(committed, made, tolerances)):
        sys.exit("\n".join(["The pipeline does not reproduce its committed metrics.", *found]))
    print(f"All {len(tolerances)} compared metrics are reproduced.")
