"""The summary of a run that the report stage prints."""

from pathlib import Path

from bater.report.defences import defence_lines, hardening_lines
from bater.report.experiments import audit_lines
from bater.report.results import Results
from bater.report.smoothing import smoothing_lines
from bater.report.staffing import rate_lines
from bater.report.verdict import verdict
from bater.report.wording import headline
from bater.report.write import PRIVATE_PAGE


def console_text(results: Results, page: Path) -> str:
    """Return the main results, the paths of the pages, and last whether to deploy the detector."""
    lines = [
        headline(results.metrics, results.model_labelled),
        *rate_lines(results),
        *defence_lines(results),
        *hardening_lines(results),
        *(smoothing_lines(results.experiments["smoothing"]) if results.ran("smoothing") else []),
        *audit_lines(results),
        f"For the reasons, run `bater verdict`. For intervals, open {page}",
        f"The pictures are in {page.with_name(PRIVATE_PAGE)}, which is not for passing on.",
        "",
        verdict(results.metrics, results.calibration.fpr, results.model_labelled).summary,
    ]
    return "\n".join(lines)
