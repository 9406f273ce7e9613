"""`bater evaluate`, which measures a saved detector on the user's own clean and attacked images."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bater.cli.scan import add_detector_arguments, named_detector, with_exit_codes
from bater.core.errors import InputError
from bater.core.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    for name in ("clean", "attacked"):
        parser.add_argument(
            f"--{name}",
            type=Path,
            required=True,
            metavar="PATH",
            help=f"the {name} images: a folder, an image file or a Parquet file",
        )
    add_detector_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="FILE.json", help="also write the metrics to this file")
    parser.epilog = (
        "An attacked file pairs with the clean one of the same relative path or name, whatever the suffix. "
        "It must look like that one, and then counts only if its predicted label differs. "
        "Exit codes: 0 ran, 2 could not run."
    )


@with_exit_codes
def run(args: Namespace) -> int:
    from bater.core.outputs import require_results_file
    from bater.core.storage import versioned, write_json
    from bater.deploy.evaluation import evaluate, is_evaluation, require_separate, scan_both
    from bater.deploy.inputs import describe_skipped

    if args.out is not None:
        if args.out.suffix.lower() != ".json":
            raise InputError(f"The file for the metrics must end in .json, but it is {args.out}.")
        require_results_file(args.out, [], is_evaluation)
    skipped: list[Path] = []
    require_separate(args.clean, args.attacked, skipped)
    detector = named_detector(args, args.device)
    tables = scan_both(detector, args.clean, args.attacked)
    result = evaluate(*tables, detector.calibration, detector.task)
    if args.out is not None:
        write_json(args.out, versioned(result.metrics), private=True)
    print(*_counts(result.metrics), *result.findings, "", *_table(result.metrics), sep="\n", flush=True)
    if skipped:
        print(describe_skipped(skipped), file=sys.stderr)
    for warning in result.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return 0


def _counts(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Yield sentences that say how many images there are, and which attacked ones count as attacks."""
    attacked, paired, successes = (metrics[f"n_{name}"] for name in ("attacked", "paired", "successful"))
    yield f"{metrics['n_clean']:,} clean and {attacked:,} attacked images. Brackets hold 95% intervals."
    if paired:
        yield (
            f"{paired:,} attacked images pair with a clean one, and {successes:,} of them succeeded: "
            "their predicted label differs from their source's."
        )
    if paired < attacked:
        yield (
            f"{attacked - paired:,} attacked images do not pair with a clean one by name and look. "
            "They all count as attacks, whether or not they fooled the model."
        )
    if not metrics["n_adversarial"]:
        yield "No attack succeeded, so detection cannot be measured. Were they made against this model?"


def _table(metrics: Mapping[str, Any]) -> list[str]:
    """Return the metrics with their intervals, as aligned lines for the console."""
    from bater.report.wording import auc, target, with_interval
    from bater.runtime.rates import FPR_PERCENTS

    def share(name: str, count: str, what: str) -> str:
        return f"{with_interval(metrics, name)} of {metrics[count]:,} {what}"

    rows = {}
    if metrics["n_adversarial"]:
        unpaired = metrics["n_attacked"] - metrics["n_paired"]
        what = "attacks" if unpaired else "successful attacks"
        rows["AUC"] = "{} ({} to {})".format(*(auc(metrics[f"auc{end}"]) for end in ("", "_low", "_high")))
        rows["caught at its own threshold"] = share("flagged", "n_adversarial", what)
        if unpaired and metrics["n_successful"]:
            rows["  of those known to succeed"] = share("flagged_successful", "n_successful", what)
        for percent in FPR_PERCENTS:
            rows[f"caught at {percent}% false alarms"] = with_interval(metrics, f"tpr_at_{percent}")
    if metrics["n_paired"]:
        rows["flagged, successful or not"] = share("flagged_all", "n_attacked", "attacked images")
    rows["false alarms"] = share(
        "fpr", "n_clean", f"clean images, for a target of {target(metrics['fpr_target'])}"
    )
    return [f"{name:<{max(map(len, rows))}}  {value}" for name, value in rows.items()]
