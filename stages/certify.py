"""Certify a smoothed detector against L2 attacks, and attack it."""

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.detectors.smoothed import SmoothedDetector
from bater.evaluation.smoothing import smoothing_table
from bater.report.smoothing import smoothing_lines
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def certify(settings: Settings, noise: str) -> None:
    detector = saved_detector(settings, paths.smoothed(noise))
    assert isinstance(detector, SmoothedDetector)
    table = smoothing_table(detector, ImageTable(paths.images("clean")), settings.certify, settings.seed)
    write_frame(paths.experiment("smoothing", noise), table)
    print(*smoothing_lines(table), sep="\n")


if __name__ == "__main__":
    run(certify)
