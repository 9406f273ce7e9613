"""Run the pipeline with other seeds, thread counts and CPU kernels, and write each metric's tolerance for CI.

python -m benchmarks.seed_spread
python -m benchmarks.seed_spread A.json B.json    # from the metrics of runs that were made before
"""

import argparse
import json
import os
import runpy
import subprocess
from pathlib import Path

from dvc.utils.flatten import flatten

from bater.core.storage import write_json
from bater.workflow import paths

Run = dict[str, float]

# Any change of rounding trains another network, so other seeds stand in for the machines that we lack.
VARIANTS: list[tuple[int, dict[str, str]]] = [
    *((seed, {}) for seed in (1, 2, 3)),
    (0, {"OMP_NUM_THREADS": "1"}),
    (0, {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "AVX"}),
]
# A few runs understate the spread.
MARGIN = 1.5
HEADLINE = ("model.accuracy", "clean.fpr")
# What a metric without an interval may move in any case, since a few runs can agree by chance.
LEAST = {"accuracy": 0.02, "l2_median": 0.3, "n_attacked": 8, "robust_accuracy": 0.2}
# A CPU with bfloat16 trains another witness, and an interval of a few evasions is too narrow to cover that.
EVASION = 0.1
ROUNDING = 1e-4


def least(key: str, run: Run) -> float:
    """Return the width of the metric's own interval, or half of it for a headline. Settings get none."""
    metric = key.removesuffix("_low").removesuffix("_high")
    section, _, word = metric.rpartition(".")
    if word == "evasion":
        return EVASION
    if f"{metric}_high" in run:
        return (run[f"{metric}_high"] - run[f"{metric}_low"]) / (2 if metric in HEADLINE else 1)
    if word == "n_adversarial":
        return least(f"{section}.attack_success", run) * run[f"{section}.n_attacked"] + LEAST["n_attacked"]
    if word == "linf_max" and section not in ("detect.fgsm", "detect.pgd"):  # the others have no such budget
        return 0.2
    return LEAST.get(word, ROUNDING)


def tolerance(key: str, committed: Run, others: list[Run]) -> float:
    """Return a multiple of the farthest that a run moved the metric, or its least tolerance if more."""
    if key == "clean.fpr":  # other seeds calibrate on other images, which CI never does
        return round(least(key, committed), 4)
    farthest = max(abs(run[key] - committed[key]) for run in others if key in run)
    return round(max(MARGIN * farthest, least(key, committed)), 4)


def read(path: Path) -> Run:
    return flatten(json.loads(path.read_text()))


def rerun(seed: int, environment: dict[str, str]) -> Run:
    command = ["dvc", "exp", "run", "--quiet", "--force", "--set-param", f"seed={seed}"]
    subprocess.run(command, check=True, env=os.environ | environment)
    return read(paths.METRICS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="metrics of other runs")
    others = [*map(read, parser.parse_args().runs)] or [rerun(*variant) for variant in VARIANTS]
    committed = flatten(json.loads(subprocess.check_output(["git", "show", f"HEAD:{paths.METRICS}"])))
    skipped = runpy.run_path(".ci/check_metrics.py")["NOT_COMPARED"]
    tolerances = {key: tolerance(key, committed, others) for key in committed if not skipped.fullmatch(key)}
    for key, allowed in tolerances.items():
        print(key, committed[key], "±", allowed, "others", *(run.get(key) for run in others))
    write_json(Path(".ci/tolerances.json"), tolerances)


if __name__ == "__main__":
    main()
