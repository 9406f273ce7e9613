"""Attack the saved detector with adversarial images that were made on a network of `defences.compare`."""

from bater.attacks.adaptive.attempts import evasion_table
from bater.attacks.adaptive.transfer import transfer_attack
from bater.data.store import ImageTable
from bater.models.model import Model
from bater.settings import Settings
from bater.workflow import paths
from stages.detector import saved_detector
from stages.network import trained_network
from stages.runner import run


def transfer(settings: Settings, name: str) -> None:
    detector, clean = saved_detector(settings), ImageTable(paths.images("clean"))
    network = trained_network(settings, paths.defence_network(name))
    source = Model.draw(network, detector.description.sample.passes, settings.seed)
    attack = transfer_attack(name, source, settings.adaptive, detector)
    out = paths.adaptive(attack.name)
    evasion_table(attack, settings.adaptive.images, settings.attack, detector, clean, settings.seed, out)


if __name__ == "__main__":
    run(transfer)
