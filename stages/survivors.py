"""Attack again the images that have not evaded the detector: towards each likely class, then at length."""

import pandas as pd

from bater.attacks.adaptive.survivors import find_survivors
from bater.core.tables import write_frame
from bater.data.store import ImageTable, write_images
from bater.settings import MULTI_TARGETED, Settings
from bater.workflow import paths
from stages.runner import quick_imports, run


def survivors(settings: Settings) -> None:
    adaptive, out = settings.adaptive, paths.adaptive(MULTI_TARGETED)
    if not adaptive.attacks_survivors:
        write_frame(out, pd.DataFrame())  # DVC needs the output all the same
        return
    earlier = {name: paths.adaptive(name) for name in adaptive.attacks}
    clean = ImageTable(paths.images("clean"))
    tables = {name: ImageTable(path) for name, path in earlier.items()}
    if not find_survivors(tables, clean).any():
        first = tables[adaptive.attacks[0]]
        write_images(out, iter([first.file.schema_arrow.empty_table()]), first.info)
        return
    with quick_imports():
        from bater.attacks.adaptive.multi_targeted import survivors_table
        from stages.detector import saved_detector
    survivors_table(earlier, adaptive, settings.attack, saved_detector(settings), clean, settings.seed, out)


if __name__ == "__main__":
    run(survivors)
