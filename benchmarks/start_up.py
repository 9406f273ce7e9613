"""The cost of doing nothing: `dvc repro` on a finished project, and each stage's imports."""

import argparse

from benchmarks.timing import run_python

STAGES = (
    "check",
    "prepare",
    "train",
    "attack",
    "sample",
    "features",
    "fit",
    "adaptive",
    "evaluate",
    "report",
)
ROUNDS = 3


def least(*arguments: str) -> float:
    """The least CPU seconds of a few runs of Python with these arguments."""
    return min(run_python(arguments).cpu_seconds for _ in range(ROUNDS))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    run_python(["-m", "dvc", "repro"])  # so that there is nothing to rerun
    torch = least("-c", "import torch")
    print(f"`import torch` takes {torch:.1f} s\n\n| what | against `import torch` |\n|---|---|")
    print(f"| `dvc repro`, with nothing to do | {least('-m', 'dvc', 'repro') / torch:.2f}x |")
    for stage in STAGES:
        print(f"| start of `{stage}` | {least('-m', f'stages.{stage}', '--help') / torch:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
