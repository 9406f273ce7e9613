"""Attack the saved detector with one part of AutoAttack."""

from bater.attacks.adaptive.attack import as_attacked
from bater.attacks.adaptive.attempts import evasion_table
from bater.attacks.adaptive.autoattack import autoattack_part
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def outside(settings: Settings, name: str) -> None:
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    attack = autoattack_part(name, settings.adaptive, as_attacked(detector, clean))
    out = paths.adaptive(attack.name)
    evasion_table(attack, settings.adaptive.images, settings.attack, detector, clean, settings.seed, out)


if __name__ == "__main__":
    run(outside)
