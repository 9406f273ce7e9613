"""Repeat the adaptive attacks with another budget, against the same detector."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bater.attacks.adaptive.multi_targeted import survivors_table
from bater.attacks.adaptive.search import adaptive_table
from bater.attacks.ball import usable_budget
from bater.core.tables import StoredTable, write_frame
from bater.core.text import number
from bater.data.store import ImageTable
from bater.evaluation.evasion import evasion_metrics, read_attempts
from bater.settings import MULTI_TARGETED, Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def evasion(settings: Settings, eps: str) -> None:
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    attack = settings.attack.model_copy(update={"eps": number(eps)})
    with TemporaryDirectory() as scratch:
        tables = {name: Path(scratch, name) for name in settings.adaptive.attacks}
        for name, path in tables.items():
            adaptive_table(name, settings.adaptive, attack, detector, clean, settings.seed, path)
        if settings.adaptive.attacks_survivors:
            last = Path(scratch, MULTI_TARGETED)
            survivors_table(tables, settings.adaptive, attack, detector, clean, settings.seed, last)
            tables[MULTI_TARGETED] = last
        attempts = read_attempts({str(name): path for name, path in tables.items()})
    scores = StoredTable(paths.SCORES).read().to_pandas()
    budget = usable_budget(attack.eps, attack.round_to_8_bits)
    results = evasion_metrics(attempts, scores, budget, settings.evaluate.resamples, settings.seed)
    write_frame(paths.experiment("evasion_eps", eps), pd.json_normalize(results))


if __name__ == "__main__":
    run(evasion)
