"""Attack the deterministic baseline, the network trained without weight noise, with PGD."""

from bater.attacks.standard.run import attack_table
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run


def attack_twin(settings: Settings) -> None:
    baseline, clean = trained_network(settings, paths.BASELINE), ImageTable(paths.images("clean"))
    attack_table("pgd", settings.attack, baseline, clean, settings.seed, paths.BASELINE_ATTACKED)


if __name__ == "__main__":
    run(attack_twin)
