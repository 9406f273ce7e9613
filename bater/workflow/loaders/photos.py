"""Loading the photos of a served model, which has its own preprocessing and whose answers can be labels."""

from pathlib import Path

import numpy as np
import torch

from bater.data.prepare_photos import prepare_photos
from bater.data.readers.photos import read_photos
from bater.data.store import ImageInfo
from bater.models.devices import resolve_device
from bater.models.precision import repeatable_kernels
from bater.models.tensors import to_unit_range
from bater.settings import Settings
from bater.workflow.loaders.files import locate
from bater.workflow.loaders.served import served_model


def prepare_images(settings: Settings, name: str, train_out: Path, clean_out: Path) -> list[str]:
    """Write the tables of training and held-out photos of the data set `name`, and return lines to print."""
    path = locate(settings.data.path)
    assert path is not None  # `check` has seen to that
    source, model = read_photos(path, locate(settings.served.labels)), served_model(settings)
    classifier = model.classifier.to(resolve_device(settings.device))
    spec = classifier.spec

    @torch.no_grad()
    def predict(pixels: np.ndarray) -> np.ndarray:
        with repeatable_kernels(classifier.device):
            return classifier(to_unit_range(pixels, classifier.device)).argmax(1).cpu().numpy()

    info = ImageInfo(name, spec.classes, spec.shape, preprocessing=spec.preprocessing)
    return prepare_photos(
        source,
        info,
        model.aliases,
        model.named,
        predict,
        settings.data,
        settings.served.max_side,
        settings.seed,
        train_out,
        clean_out,
    )
