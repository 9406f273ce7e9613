"""Train a witness: the detector's on the training images, or an attacker's own on other images."""

from bater.core.storage import replacing, versioned, write_json
from bater.data.store import CALIBRATION, FIT, TRAIN, ImageTable
from bater.settings import Settings
from bater.workflow import paths
from bater.workflow.loaders.files import locate
from stages.runner import quick_imports, run


def witness(settings: Settings, owner: str) -> None:
    folder, of_attacker = paths.witness(owner), owner == "attacker"
    if not settings.witness.is_trained or (of_attacker and not settings.adaptive.attacks):
        with replacing(folder) as partial:  # DVC needs the output all the same
            write_json(partial / "untrained.json", versioned({}))
        return
    with quick_imports():
        from bater.core.seeds import step_seed
        from bater.models.bayesian import BayesianNetwork
        from bater.training.witness import new_witness
        from stages.checkpoints import checkpoints_for
    # The attacker's must not know the images that are attacked, as the detector's does not.
    source, splits = (
        (paths.images("clean"), [CALIBRATION, FIT]) if of_attacker else (paths.images("train"), [TRAIN])
    )
    data, weights = ImageTable(source), locate(settings.witness.weights)
    seed = step_seed(settings.seed, owner) if of_attacker else settings.seed
    reads = seed, settings.device, settings.witness, settings.attack.protect
    checkpoints = checkpoints_for(folder, "witness", settings, reads, [source, *filter(None, [weights])])
    BayesianNetwork(new_witness(settings, data, splits, weights, seed, checkpoints), {}).save(folder)
    checkpoints.discard()


if __name__ == "__main__":
    run(witness)
