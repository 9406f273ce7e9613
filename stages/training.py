"""The training that the stages `train`, `train_twin` and `train_defence` share."""

from pathlib import Path

import pandas as pd

from bater.data.store import ImageTable
from bater.models.devices import resolve_device
from bater.settings import Settings
from bater.training.collapse import require_no_collapse
from bater.training.deviations import deviation_table, log_deviations
from bater.training.distributed import join_group
from bater.training.elbo import train
from bater.training.start import starts_trained
from bater.workflow import links, paths
from bater.workflow.loaders.model import load_model
from stages.checkpoints import checkpoints_for


def train_into(
    folder: Path, settings: Settings, may_collapse: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Train a network, save it in `folder`, and return its learning curve and a table of its weight noise.

    Under torchrun, every process but the first exits here.
    """
    data = ImageTable(paths.images("train"))
    network = load_model(settings, data)
    start = log_deviations(network)
    with join_group(resolve_device(settings.device)) as (group, device):
        reads = settings.seed, settings.model, settings.served, settings.train, device.type, group.size
        weights = links.FOLDER / "weights"
        linked = [weights, *sorted(weights.glob("*")), *sorted(links.FACTORY_FILES.glob("*"))]
        checkpoints = checkpoints_for(folder, "train", settings, reads, [paths.images("train"), *linked])
        prior_at_start = starts_trained(network.spec, settings.model)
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


def without_weight_noise(settings: Settings) -> Settings:
    """Return the settings with `model.mode: twin`, which trains an ordinary, deterministic network."""
    return settings.model_copy(update={"model": settings.model.model_copy(update={"mode": "twin"})})
