"""Run one adaptive attack, which knows the saved detector's weights, references and threshold."""

from bater.attacks.adaptive.search import adaptive_table
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def adaptive(settings: Settings, name: str) -> None:
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    adaptive_table(
        name, settings.adaptive, settings.attack, detector, clean, settings.seed, paths.adaptive(name)
    )


if __name__ == "__main__":
    run(adaptive)
