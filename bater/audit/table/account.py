"""The result of a table's audit, as text and as JSON."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bater.audit.table.cells import quote
from bater.audit.table.flip import Flips, Refit
from bater.core.storage import versioned

_METHODS = {
    "linear": "Linear regression, flat prior, refitted in closed form",
    "logistic": "Logistic regression, weak prior, refitted by Laplace's approximation",
}


def as_text(flips: Flips) -> str:
    """Describe the model, the coefficient before and after, and the rows that flip it."""
    return "\n".join(_lines(flips))


def _lines(flips: Flips) -> Iterator[str]:
    problem, sign_flip, interval_flip = flips.problem, flips.sign_flip, flips.interval_flip
    question, limits, unit = problem.question, problem.limits, problem.cells.unit
    protected = f", {(~limits.free).sum():,} of them protected" if question.protect else ""
    yield f"{_METHODS[question.model]}. {limits.rows:,} rows{protected}."
    yield f"Predictors: {', '.join(map(quote, question.predictors))}."
    yield from problem.notes
    yield f"\nThe coefficient of {quote(str(problem.term))} on {quote(question.outcome)}"
    yield f"before: {_estimate(flips.before)}"
    yield f"after:  {_estimate(flips.after)}, with {_changes(flips.after.changes)}"
    yield from _rows(flips.after, unit)
    if sign_flip is None:
        yield f"\nNo flip was found within {_changes(limits.budget)}."
        yield "That is no proof of safety: the search does not try every set of rows."
        return
    yield f"\nThe sign flips with {_changes(sign_flip.changes)}: {_estimate(sign_flip)}"
    if sign_flip is not flips.after:
        yield from _rows(sign_flip, unit)
    if interval_flip is None:
        yield "No changes were found that take the whole interval to the other side of zero."
    else:
        yield f"The whole interval is on the other side of zero with {_changes(interval_flip.changes)}."
    if (interval_flip or sign_flip).changes > 1:
        yield "Fewer may do: the search does not try every set of rows."


def _changes(count: int) -> str:
    return f"{count:,} change{'s' * (count != 1)}"


def _estimate(refit: Refit) -> str:
    return f"{refit.mean:+.4g}, 95% interval [{refit.low:.4g}, {refit.high:.4g}]"


def _rows(refit: Refit, unit: str) -> Iterator[str]:
    for verb, lines in (("delete", Counter(refit.deleted)), ("repeat", Counter(refit.repeated))):
        if lines:
            named = ", ".join(
                f"{line}" + f" ({count} extra copies)" * (count > 1) for line, count in lines.items()
            )
            text = f"{verb} {unit}{'s' * (len(lines) > 1)} {named}"
            yield textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="    ")


def as_json(flips: Flips) -> dict[str, Any]:
    """Return the audit's result as plain data, with a format version."""
    problem, question = flips.problem, flips.problem.question
    fewest = {"sign_flip": flips.sign_flip, "interval_flip": flips.interval_flip}
    return versioned(
        {
            "before": flips.before.mean,
            "before_interval": [flips.before.low, flips.before.high],
            **_changed(flips.after),
            "flipped": flips.sign_flip is not None,
            **{name: refit and _changed(refit) for name, refit in fewest.items()},
            "by_budget": [
                {"budget": budget, "mean": refit.mean, "low": refit.low, "high": refit.high}
                for budget, refit in enumerate(flips.by_budget)
            ],
            "model": question.model,
            "outcome": question.outcome,
            "predictors": list(question.predictors),
            "coefficient": str(problem.term),
            "baseline": problem.term.baseline,
            "budget": question.budget,
            "max_repeats": question.max_repeats,
            "rows": problem.limits.rows,
            "protected_rows": int((~problem.limits.free).sum()),
            "left_out": problem.left_out,
        }
    )


def is_own_result(path: Path) -> bool:
    """Return whether the file holds what `as_json` gives."""
    with suppress(ValueError, TypeError):
        return {"format_version", "by_budget"} <= set(json.loads(path.read_bytes()))
    return False


def _changed(refit: Refit) -> dict[str, Any]:
    return {
        "after": refit.mean,
        "after_interval": [refit.low, refit.high],
        "deleted": refit.deleted,
        "repeated": refit.repeated,
    }
