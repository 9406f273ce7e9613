"""Attack the detector, knowing all of it, towards a class that is drawn at random for each image."""

import pandas as pd

from bater.attacks.adaptive.from_source import goal_table
from bater.attacks.adaptive.search import attacker_of
from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.settings import CHOSEN_CLASS, Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def chosen_class(settings: Settings) -> None:
    out = paths.attacker(CHOSEN_CLASS)
    if not settings.adaptive.attacks:
        write_frame(out, pd.DataFrame())  # DVC needs the output all the same
        return
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    goal_table(CHOSEN_CLASS, attacker_of(detector, clean, settings.adaptive), detector, clean, settings, out)


if __name__ == "__main__":
    run(chosen_class)
