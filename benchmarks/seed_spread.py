"""Run the pipeline with several seeds, and write each metric's tolerance to .ci/tolerances.json.

Another CPU rounds differently, and training magnifies that much as another seed would.
"""

import json
import statistics
import subprocess
from pathlib import Path

from dvc.utils.flatten import flatten

from bater.core.storage import write_json
from stages import paths

SEEDS = (1, 2, 3, 4, 0)  # the default comes last, so that the workspace ends as it began
DEVIATIONS = 6
# A share that is 1 under every seed can still lose a few images, and stress tests swing with the threshold.
LEAST_TOLERANCE, LEAST_UNDER_STRESS = 0.003, 0.2


def tolerance(key: str, runs: list[dict[str, float]]) -> float:
    """How far a metric may differ between machines, from its spread over the seeds.

    Five seeds can agree by chance, so it is never less than the width of the metric's own interval.
    """
    metric = key.removesuffix("_low").removesuffix("_high")
    width = max(run.get(f"{metric}_high", 0) - run.get(f"{metric}_low", 0) for run in runs)
    measured = key.startswith(("adaptive.", "harmless.")) and key not in ("adaptive.n", "adaptive.eps")
    spread = DEVIATIONS * statistics.stdev(run[key] for run in runs)
    return round(max(spread, width, LEAST_UNDER_STRESS if measured else LEAST_TOLERANCE), 4)


def main() -> None:
    runs = []
    for seed in SEEDS:
        subprocess.run(["dvc", "exp", "run", "--quiet", "--set-param", f"seed={seed}"], check=True)
        runs.append(flatten(json.loads(paths.METRICS.read_text())))
    for key in runs[0]:
        print(f"{key}: {min(run[key] for run in runs):g} to {max(run[key] for run in runs):g}")
    write_json(Path(".ci/tolerances.json"), {key: tolerance(key, runs) for key in runs[0]})


if __name__ == "__main__":
    main()
