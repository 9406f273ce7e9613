"""JTLA on its authors' embeddings: the image and whole layers, each projected by NPP."""

import numpy as np
import torch

from bater.core.progress import progress_bar
from bater.data.store import ImageTable
from bater.models.model import CLASSIFIER, Model
from bater.models.tensors import to_unit_range
from bater.signals.batch import Batch
from bater.signals.sampling import Sampler
from bater.signals.signal import Summary, for_layers
from bater.studies.baselines.embeddings import block_outputs, pool_to
from bater.studies.baselines.jtla import Jtla
from bater.studies.baselines.npp import fit_npp

MOST_IMAGES = 10_000
# The time of the fit is cubic in the lesser of images and values, so a wider layer gets only so many images.
MOST_RANK = 4096
# A layer of up to so many values is read as it is.
NARROW = 20
# Only a layer of more values than this is pooled first.
_ROOM = 16384
# The name under which the image itself counts as a layer.
IMAGE = ""


def projected(batch: Batch, layer: str) -> torch.Tensor:
    """Compute a layer's mean over the passes, or take the pixels, and project it on its NPP axes if any."""
    values = pool_to(batch.images[:, None] if layer == IMAGE else batch.passes.outputs[layer], _ROOM)
    if f"{layer}/npp_axes" not in batch.projections:
        return values
    return (values - batch.projections[f"{layer}/npp_centre"]) @ batch.projections[f"{layer}/npp_axes"]


class JtlaNpp(Jtla):
    """Computes `Jtla` on the image and each block's output, with every reference behind its p-values.

    Each projection is fitted on training images that are not references, since the images that it was fitted
    on lie closer to their class than new ones do. If the references are over half of all, it takes any.
    """

    most_scored = None
    default_layers = staticmethod(block_outputs)

    def embeddings(self) -> dict[str, Summary]:
        return for_layers([IMAGE, *self.layers], "npp", projected)

    @torch.no_grad()
    def fit_projections(
        self, model: Model, train: ImageTable, references: np.ndarray
    ) -> dict[str, torch.Tensor]:
        others = ~references if references.mean() <= 0.5 else np.ones_like(references)
        others &= others.cumsum() <= MOST_IMAGES
        labels = torch.tensor(train.column("label")[others], device=model.device)
        whole = _unprojected(Sampler({CLASSIFIER: model}, [self], {}), train, others)
        del whole["/prediction"]
        projections = {}
        with progress_bar("NPP", len(whole), "layer") as bar:
            for column in list(whole):
                values = torch.cat(whole.pop(column))
                if values.shape[1] > NARROW and (values != values[0]).any():
                    projections[f"{column}_centre"] = centre = values.mean(0)
                    projections[f"{column}_axes"] = fit_npp(values - centre, labels[: len(values)])
                bar.update()
        return projections


def _unprojected(sampler: Sampler, train: ImageTable, keep: np.ndarray) -> dict[str, list[torch.Tensor]]:
    """Compute each summary of the images that `keep` marks. A wide one stops after MOST_RANK images."""
    batches: dict[str, list[torch.Tensor]] = {}
    seen = 0
    for rows in train.batches(sampler.batch_size, keep):
        sample = sampler(to_unit_range(train.pixels(rows), sampler.model.device))
        for column, values in sample.summaries.items():
            if values.shape[1] <= MOST_RANK or seen < MOST_RANK:
                batches.setdefault(column, []).append(values)
        seen += len(rows)
    return batches


SIGNAL = JtlaNpp
