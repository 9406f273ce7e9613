"""Send the saved detector examples that were made on one of defences.compare."""

from bater.attacks.adaptive.attempts import evasion_table
from bater.attacks.adaptive.transfer import transfer_attack
from bater.data.store import ImageTable
from bater.models.model import Model
from bater.settings import Settings
from stages import paths
from stages.detector import saved_detector
from stages.network import trained_network
from stages.runner import run


def transfer(settings: Settings, name: str) -> None:
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    network = trained_network(settings, paths.defence_network(name))
    source = Model.draw(network, detector.description.sample.passes, settings.seed)
    attack, images = transfer_attack(name, source, settings.adaptive, detector), settings.adaptive.images
    evasion_table(
        attack, images, settings.attack, detector, clean, settings.seed, paths.adaptive(attack.name)
    )


if __name__ == "__main__":
    run(transfer)
