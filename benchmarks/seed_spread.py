"""Run the pipeline with several seeds, and write each metric's tolerance to .ci/tolerances.json.

Another CPU rounds differently, and training magnifies that much as another seed would.
"""

import json
import statistics
import subprocess
from pathlib import Path

from dvc.utils.flatten import flatten

from bater.storage import write_json
from stages import paths

SEEDS = (1, 2, 3, 4, 0)  # the default comes last, so that the workspace ends as it began
DEVIATIONS = 4
# A share that is 1 under every seed can still lose a few images.
LEAST_TOLERANCE = 0.003


def main() -> None:
    runs = []
    for seed in SEEDS:
        subprocess.run(["dvc", "exp", "run", "--quiet", "--set-param", f"seed={seed}"], check=True)
        runs.append(flatten(json.loads(paths.METRICS.read_text())))
    tolerances = {}
    for key in runs[0]:
        values = [run[key] for run in runs]
        tolerances[key] = round(max(DEVIATIONS * statistics.stdev(values), LEAST_TOLERANCE), 4)
        print(f"{key}: {min(values):g} to {max(values):g}")
    write_json(Path(".ci/tolerances.json"), tolerances)


if __name__ == "__main__":
    main()
