"""Training, for the network and for its deterministic baseline."""

import hashlib
from pathlib import Path

import pandas as pd
import torch

from bater.data.store import ImageTable
from bater.models.devices import resolve_device, seeded
from bater.models.loaders.second import served_network
from bater.settings import ModelSettings, Settings
from bater.training.checkpoints import Checkpoints
from bater.training.collapse import require_no_collapse
from bater.training.deviations import deviation_table, log_deviations
from bater.training.distributed import ProcessGroup, join_group
from bater.training.elbo import train
from bater.training.start import starting_network, starts_trained
from bater.workflow import links
from stages import paths
from stages.inputs import fingerprints, locate
from stages.network import factory_of
from stages.served import served_model


def train_into(
    folder: Path, settings: Settings, model: ModelSettings, may_collapse: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train and save a network, and return its curve and deviations. Under torchrun one process returns."""
    data = ImageTable(paths.images("train"))
    with seeded(settings.seed, "initialise"):
        weights = locate(model.weights)
        if settings.served.enabled:
            network = served_network(served_model(settings).classifier, settings, data)
        else:
            info = data.info
            network = starting_network(model, info.classes, info.shape, weights, factory_of(model.name))
    # A scan must read images as `prepare` did.
    network.spec = network.classifier.spec = network.spec.model_copy(
        update={"white_level": data.info.white_level}
    )
    start = log_deviations(network)
    with join_group(resolve_device(settings.device)) as (group, device):
        # Beside the folder, since DVC removes a stage's outputs before it runs.
        checkpoints = Checkpoints(
            folder.with_name(f".{folder.name}.checkpoint"), _identity(settings, model, device, group)
        )
        prior_at_start = starts_trained(network.spec, model)
        curve = train(
            network.to(device), data, settings.train, settings.seed, prior_at_start, checkpoints, group
        )
    if not group.leads:
        raise SystemExit
    if not may_collapse:
        require_no_collapse(network, data, curve, settings.train, settings.seed)
    network.save(folder)
    checkpoints.discard()
    return curve, deviation_table(start, log_deviations(network))


def _identity(settings: Settings, model: ModelSettings, device: torch.device, group: ProcessGroup) -> str:
    """A digest of the parameters, the inputs and the code that shape the training."""
    code = fingerprints(settings).of("train")
    digest = hashlib.sha256(
        repr((settings.seed, device.type, group.size, model, settings.served, settings.train, code)).encode()
    )
    weights = links.FOLDER / "weights"
    linked = [weights, *sorted(weights.glob("*")), *sorted(links.FACTORY_FILES.glob("*"))]
    for path in filter(Path.is_file, [paths.images("train"), *linked]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
