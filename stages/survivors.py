"""Try every likely target, and then a long run, on the images that have not evaded."""

import pandas as pd

from bater.attacks.adaptive.multi_targeted import survivors_table
from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.settings import MULTI_TARGETED, Settings
from stages import paths
from stages.detector import saved_detector
from stages.runner import run


def survivors(settings: Settings) -> None:
    adaptive, out = settings.adaptive, paths.adaptive(MULTI_TARGETED)
    if not adaptive.attacks_survivors:
        write_frame(out, pd.DataFrame())  # DVC needs the output all the same
        return
    earlier = {name: paths.adaptive(name) for name in adaptive.attacks}
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    survivors_table(earlier, adaptive, settings.attack, detector, clean, settings.seed, out)


if __name__ == "__main__":
    run(survivors)
