"""`bater verdict`: grade a run's detector from its metrics, and fail if a required grade is not met."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from bater.cli.scan import with_exit_codes
from bater.core.errors import InputError, did_you_mean, listing
from bater.core.storage import parse_versioned
from bater.report.criteria import GRADES
from bater.report.verdict import QUESTIONS, Verdict, verdict
from bater.workflow import params
from bater.workflow.gate import require_current_metrics
from bater.workflow.provenance import METRICS
from bater.workflow.staleness import changes_since

EXIT_MET, EXIT_NOT_MET = 0, 1
_OVERALL = ("overall", "grade")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the answers as JSON")
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        type=_requirement,
        metavar="QUESTION=GRADE",
        help=f"fail below this grade; the questions are {', '.join(QUESTIONS)} and overall, and the grades, "
        "from the best, good, mixed, unknown and bad",
    )
    parser.add_argument("--metrics", type=Path, metavar="FILE", help=f"a run's metrics (default: {METRICS})")
    parser.epilog = "Exit codes: 0 every requirement is met, 1 one is not, 2 could not run."


def _requirement(text: str) -> tuple[str, str]:
    question, _, grade = (part.strip().lower() for part in text.partition("="))
    question = question.replace("-", "_")
    if question not in (*QUESTIONS, *_OVERALL):
        known = [*QUESTIONS, _OVERALL[0]]
        raise ArgumentTypeError(
            f"{question!r} is no question.{did_you_mean(question, known)} They are {listing(known)}."
        )
    if grade not in GRADES:
        raise ArgumentTypeError(f"write {question}=GRADE, with one of {listing(GRADES)}.")
    return question, grade


@with_exit_codes
def run(args: Namespace) -> int:
    path = args.metrics or METRICS
    judged = _read(path)
    # As given first, since reports/ may be a link to another disk.
    places = (each for each in (path.absolute(), path.resolve()) if each.parts[-2:] == METRICS.parts)
    project = next((each.parents[1] for each in places), None)
    if args.require:
        if project is None:
            raise InputError(
                f"{path} lies in no project, so nothing ties it to a detector. With --require, name a "
                f"project's {METRICS}."
            )
        require_current_metrics(project)
    elif project and (changed := changes_since(METRICS.as_posix(), project)):
        print(
            f"warning: The results are older than the change to {listing(changed)}. Run `dvc repro`.",
            file=sys.stderr,
        )
    print(json.dumps(judged.as_json(), indent=2) if args.json else judged.as_text())
    grades = {name: found.grade for name, found in judged.findings.items()}
    grades |= dict.fromkeys(_OVERALL, judged.grade)
    unmet = [
        (name, least) for name, least in args.require if GRADES.index(grades[name]) < GRADES.index(least)
    ]
    for name, least in unmet:
        print(f"not met: {name} is {grades[name]}, and {least} is required.", file=sys.stderr)
    return EXIT_NOT_MET if unmet else EXIT_MET


def _read(path: Path) -> Verdict:
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Run `dvc repro` first, and this command in the project's folder."
        )
    metrics = parse_versioned(path.read_bytes(), path)
    try:
        # Metrics from before the target was among them.
        fpr = (
            metrics["clean"].get("fpr_target")
            or (params.read_values(Path(params.FILE)) or {})["detector"]["fpr"]
        )
        return verdict(metrics, fpr, model_labelled=metrics["model"]["accuracy"] is None)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not hold the metrics of a finished run ({error!r}).") from None
