"""`bater verdict`: grade a run's detector from its metrics, and fail if a requirement is not met."""

import json
import operator
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any, NamedTuple

from bater.cli.scan import with_exit_codes
from bater.core.errors import InputError, did_you_mean, listing
from bater.core.storage import parse_versioned
from bater.core.text import number
from bater.report.changes import changes_for_the_worse
from bater.report.criteria import GRADES
from bater.report.verdict import QUESTIONS, Verdict, verdict
from bater.report.wording import headline
from bater.workflow import params
from bater.workflow.documents import flatten
from bater.workflow.gate import metrics_at, require_current_metrics
from bater.workflow.paths import METRICS
from bater.workflow.staleness import changes_since

EXIT_MET, EXIT_NOT_MET = 0, 1
_OVERALL = ("overall", "grade")
_SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the answers as JSON")
    parser.add_argument(
        "--require",
        action="append",
        default=[],
        type=_requirement,
        metavar="QUESTION=GRADE|METRIC>=X",
        help=f"fail below this grade; the questions are {', '.join(QUESTIONS)} and overall, and the grades, "
        "from the best, good, mixed, unknown and bad. Or bound any metric, as in 'adaptive.evasion<=0.2'",
    )
    parser.add_argument(
        "--against",
        metavar="REVISION",
        help="fail if a result is worse than at this commit, beyond the noise",
    )
    parser.add_argument("--metrics", type=Path, metavar="FILE", help=f"a run's metrics (default: {METRICS})")
    parser.add_argument(
        "--detector", type=Path, metavar="DIR", help="judge this recalibrated copy of the project's detector"
    )
    parser.epilog = "Exit codes: 0 every requirement is met, 1 one is not, 2 could not run."


class _Bound(NamedTuple):
    metric: str
    sign: str
    limit: float

    def unmet(self, values: dict[str, Any]) -> list[str]:
        """Return why the bound is not met, if it is not. A metric that was not measured meets none."""
        if self.metric not in values:
            raise InputError(f"{self.metric!r} is no metric of this run.{did_you_mean(self.metric, values)}")
        if (value := values[self.metric]) is not None and _SIGNS[self.sign](value, self.limit):
            return []
        found = "not measured" if value is None else f"{value:g}"
        return [f"{self.metric} is {found}, and {self.sign} {self.limit:g} is required."]


def _requirement(text: str) -> tuple[str, str] | _Bound:
    if bound := re.fullmatch(r"\s*([^<>\s]+)\s*([<>]=?)([^%]*)(%?)\s*", text):
        metric, sign, limit, percent = bound.groups()
        try:
            return _Bound(metric, sign, round(number(limit) / (100 if percent else 1), 12))
        except ValueError as error:
            raise ArgumentTypeError(f"{error}.") from None
    question, _, grade = (part.strip().lower() for part in text.partition("="))
    question = question.replace("-", "_")
    if question not in (*QUESTIONS, *_OVERALL):
        known = [*QUESTIONS, _OVERALL[0]]
        raise ArgumentTypeError(
            f"{question!r} is no question.{did_you_mean(question, known)} They are {listing(known)}. "
            "Put a bound on a metric in quotes, as in 'clean.fpr<=0.06'."
        )
    if grade not in GRADES:
        raise ArgumentTypeError(f"write {question}=GRADE, with one of {listing(GRADES)}.")
    return question, grade


@with_exit_codes
def run(args: Namespace) -> int:
    path = args.metrics or METRICS
    judged, values = _judge(metrics := _read(path), path)
    # As given first, since reports/ may be a link to another disk.
    places = (each for each in (path.absolute(), path.resolve()) if each.parts[-2:] == METRICS.parts)
    project = next((each.parents[1] for each in places), None)
    unmet = []
    if args.require or args.against is not None or args.detector:
        if project is None:
            raise InputError(
                f"{path} lies in no project, so nothing ties it to a detector. For a gate, name a "
                f"project's {METRICS}."
            )
        require_current_metrics(project)
        if args.detector:
            from bater.workflow.recalibrated import recalibrated_metrics  # late, since it imports PyTorch

            judged, values = _judge(metrics := recalibrated_metrics(args.detector, project, metrics), path)
            if not args.json:
                print(headline(metrics, metrics["model"]["accuracy"] is None), end="\n\n")
        if args.against is not None:
            unmet = changes_for_the_worse(flatten(metrics_at(args.against, project)), values)
    elif project and (changed := changes_since(METRICS.as_posix(), project)):
        print(
            f"warning: The results are older than the change to {listing(changed)}. Run `dvc repro`.",
            file=sys.stderr,
        )
    grades = {name: found.grade for name, found in judged.findings.items()}
    grades |= dict.fromkeys(_OVERALL, judged.grade)
    for required in args.require:
        if isinstance(required, _Bound):
            unmet += required.unmet(values)
        elif GRADES.index(grade := grades[required[0]]) < GRADES.index(required[1]):
            unmet.append(f"{required[0]} is {grade}, and {required[1]} is required.")
    print(json.dumps(judged.as_json(), indent=2) if args.json else judged.as_text())
    for reason in unmet:
        print(f"not met: {reason}", file=sys.stderr)
    return EXIT_NOT_MET if unmet else EXIT_MET


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            f"There is no {path}. Run `dvc repro` first, and this command in the project's folder."
        )
    return parse_versioned(path.read_bytes(), path)


def _judge(metrics: dict[str, Any], path: Path) -> tuple[Verdict, dict[str, Any]]:
    """Return the verdict on the metrics that `path` holds, and those metrics by their dotted keys."""
    try:
        # Metrics from before the target was among them.
        fpr = (
            metrics["clean"].get("fpr_target")
            or (params.read_values(Path(params.FILE)) or {})["detector"]["fpr"]
        )
        return verdict(metrics, fpr, model_labelled=metrics["model"]["accuracy"] is None), flatten(metrics)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not hold the metrics of a finished run ({error!r}).") from None
