"""Build a detector as an attacker could from the source and the model, and send what evades it."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bater.attacks.adaptive.from_source import attacker_from_source, goal_table
from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.fitting.surrogate import fit_surrogate
from bater.settings import FROM_SOURCE, OTHER_ATTACKERS, Settings
from bater.workflow import paths
from stages.assembly import stored_assembly, stored_features
from stages.detector import saved_detector
from stages.runner import run


def from_source(settings: Settings) -> None:
    outs = {name: paths.attacker(name) for name in OTHER_ATTACKERS if name.startswith(FROM_SOURCE)}
    if not settings.adaptive.attacks:
        for out in outs.values():
            write_frame(out, pd.DataFrame())  # DVC needs the outputs all the same
        return
    clean, assembly = ImageTable(paths.images("clean")), stored_assembly(settings, "attacker")
    with TemporaryDirectory() as scratch:
        own, photos = fit_surrogate(stored_features(settings), assembly, clean, Path(scratch, "own.parquet"))
        attacker = attacker_from_source(own, photos, settings.adaptive)
    detector = saved_detector(settings)
    for name, out in outs.items():
        goal_table(name, attacker, detector, clean, settings, out)


if __name__ == "__main__":
    run(from_source)
