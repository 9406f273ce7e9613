"""Check the paper's Proposition 1 on PGD's images, at one multiple of the weight noise."""

import numpy as np

from bater.core.tables import write_frame
from bater.core.text import number
from bater.data.store import ImageTable
from bater.models.layers import resolve_layers
from bater.settings import Settings
from bater.studies.proposition import proposition_table
from bater.workflow import paths
from stages.network import trained_network
from stages.runner import run

_IMAGES = 200


def proposition(settings: Settings, scale: str) -> None:
    network, attacked = trained_network(settings), ImageTable(paths.images("pgd"))
    rows = next(attacked.batches(_IMAGES))
    sources = rows["source"].to_pylist()
    by_source = ImageTable(paths.images("clean")).with_sources(sources)
    clean, layers = np.stack([by_source[each] for each in sources]), resolve_layers(network.classifier, [])
    table = proposition_table(network, clean, attacked.pixels(rows), layers, number(scale), settings.seed)
    write_frame(paths.experiment("noise_scales", scale), table)


if __name__ == "__main__":
    run(proposition)
