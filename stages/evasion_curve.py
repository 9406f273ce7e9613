"""Measure evasion at every false-alarm rate up to the given one."""

from bater.core.tables import StoredTable, write_frame
from bater.core.text import number
from bater.data.store import ImageTable
from bater.evaluation.evasion import read_attempts
from bater.evaluation.evasion_curve import evasion_by_fpr
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def evasion_curve(settings: Settings, strictest: str) -> None:
    earlier = read_attempts({name: paths.adaptive(name) for name in settings.adaptive.names})
    clean, scores = ImageTable(paths.images("clean")), StoredTable(paths.SCORES).read().to_pandas()
    curve = evasion_by_fpr(saved_detector(settings), clean, earlier, scores, settings, number(strictest))
    write_frame(paths.experiment("evasion_curve", strictest), curve)


if __name__ == "__main__":
    run(evasion_curve)
