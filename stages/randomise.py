"""Fit a randomised witness: measure which classes the model favours on random views of any image."""

from bater.core.storage import versioned, write_json
from bater.data.store import ImageTable
from bater.settings import RANDOMISED, Settings
from bater.workflow import paths
from stages.runner import quick_imports, run


def randomise(settings: Settings) -> None:
    if settings.witness.name != RANDOMISED:
        write_json(paths.RANDOMISATION, versioned({}))  # DVC needs the output all the same
        return
    with quick_imports():
        from bater.models.model import Model
        from bater.models.witness import fit_randomisation, stand_in_key
        from stages.network import trained_network
    classifier = Model.draw(trained_network(settings), 1, settings.seed)
    fitted = fit_randomisation(classifier, ImageTable(paths.images("clean")), stand_in_key(settings.seed))
    write_json(paths.RANDOMISATION, versioned(fitted.model_dump()))


if __name__ == "__main__":
    run(randomise)
