"""Attack the clean images. Every result is kept: whether it fooled the model is decided after `sample`."""

from bater.attacks.standard.run import attack_table
from bater.data.store import ImageTable
from bater.settings import Settings
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run


def attack(settings: Settings, name: str) -> None:
    clean = ImageTable(paths.images("clean"))
    attack_table(name, settings.attack, trained_network(settings), clean, settings.seed, paths.images(name))


if __name__ == "__main__":
    run(attack)
