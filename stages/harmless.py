"""Scan clean images after benign corruptions, such as noise and JPEG, to count false alarms."""

from bater.core.tables import write_frame
from bater.data.store import ImageTable
from bater.evaluation.corrupted_scans import corruption_table
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.runner import run


def harmless(settings: Settings) -> None:
    detector, clean, attack = saved_detector(settings), ImageTable(paths.images("clean")), settings.attack
    table = corruption_table(detector, clean, attack.eps, attack.round_to_8_bits, settings.seed)
    write_frame(paths.CORRUPTIONS, table)


if __name__ == "__main__":
    run(harmless)
