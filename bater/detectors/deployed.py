"""The detector that users run."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import nn

from bater.core.devices import resolve_device
from bater.core.errors import InputError
from bater.data.arrays import Images, check_layout, to_unit_range
from bater.data.decode import prepare_image
from bater.detectors.calibration import Calibration
from bater.detectors.defended import DefendedClassifier, Verdicts
from bater.detectors.folder import Description, DetectorFolder, write_detector
from bater.detectors.methods import method_named
from bater.detectors.weights import ensemble_parts, read_ensemble
from bater.features.sampler import References, Sampler
from bater.features.summaries import Projections
from bater.networks.catalogue import CUSTOM, NetworkSpec
from bater.networks.ensemble import Ensemble
from bater.settings import require_resolvable

__all__ = ["Detector", "Verdicts", "load", "require_custom"]


class Detector(DefendedClassifier):
    """A classifier with its alarm. `bater.load` opens one.

    Images are N x C x H x W, as a tensor or an array, of floats in [0, 1] or of uint8.
    """

    def __init__(
        self,
        description: Description,
        classifier: Ensemble,
        references: References,
        projections: Projections,
        calibration: Calibration,
    ) -> None:
        self.description = description
        self.classifier = classifier
        self.calibration = calibration
        method, layers = method_named(description.method), description.layers
        summaries = method.summaries(layers, description.sample)
        used = {name: value for name, value in projections.items() if name.rpartition("/")[0] in layers}
        self._references = references
        self._sampler = Sampler(classifier, summaries, used)
        self._method = method(references, layers, description.features)

    @property
    def classes(self) -> list[str]:
        return self.description.network.classes

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, height and width."""
        return self.description.network.shape

    @property
    def device(self) -> torch.device:
        return self.classifier.device

    @property
    def fpr(self) -> float:
        return self.calibration.fpr

    def read(self, files: Iterable[str | PathLike[str] | bytes | Image.Image]) -> np.ndarray:
        """Image files, their bytes or Pillow images as a uint8 batch, prepared as in training."""
        images = []
        for number, file in enumerate(
            [files] if isinstance(files, str | PathLike | bytes | Image.Image) else files
        ):
            picture = Path(file) if isinstance(file, str | PathLike) else file
            try:
                images.append(prepare_image(picture, self.shape))
            except InputError as error:
                raise InputError(
                    f"{picture if isinstance(picture, Path) else f'Image {number}'}: {error}"
                ) from None
        return np.array(images, np.uint8).reshape(-1, *self.shape)

    def judge(self, images: Images) -> tuple[torch.Tensor, torch.Tensor]:
        """What `classifier` and `score` return, for the cost of one. Both are differentiable."""
        log_probabilities, scores = zip(*self._batches(images), strict=True)
        return torch.cat(log_probabilities), torch.cat(scores)

    def observe(self, images: torch.Tensor) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        return self.classifier.observe(images, self.description.layers)

    def _batches(self, images: Images) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Log probabilities and scores, a bounded number of images at a time."""
        check_layout(images, self.shape)
        device, size = self.device, self._sampler.batch_size
        if not len(images):
            yield torch.empty(0, len(self.classes), device=device), torch.empty(0, device=device)
        for start in range(0, len(images), size):
            # The threshold was set in float32, and a caller's mixed precision would move the scores.
            with torch.autocast(device.type, enabled=False):
                sample = self._sampler(to_unit_range(images[start : start + size], device))
                scores = self.description.regression(self._method.features(sample))
            yield sample.log_probabilities, scores

    def recalibrate(self, images: Images, fpr: float | None = None) -> Self:
        """Set the threshold from these clean images, which nothing may have been trained or fitted on."""
        check_layout(images, self.shape)
        fpr = self.fpr if fpr is None else fpr
        require_resolvable(fpr, len(images), "fpr")
        self.calibration = Calibration(self.scan(images).score, fpr)
        return self

    def save(self, folder: str | PathLike[str]) -> None:
        parts = {
            **ensemble_parts(self.classifier),
            "references": {"labels": self._references.labels, **self._references.summaries},
            "projections": self._sampler.projections,
        }
        write_detector(Path(folder), self.description, self.calibration, parts)


def load(
    folder: str | PathLike[str], network: nn.Module | None = None, device: str | torch.device = "auto"
) -> Detector:
    """Open a saved detector. No code is run from its files.

    A detector for a custom network needs an instance as `network`. It is copied, and the copy gets the
    saved weights.
    """
    stored = DetectorFolder(Path(folder))
    target = resolve_device(device)
    if network is not None:
        require_custom(stored.description.network)
    ensemble = read_ensemble(stored, network).to(target)
    summaries = {name: values.to(target) for name, values in stored.tensors("references").items()}
    try:
        references = References(summaries.pop("labels"), summaries)
        return Detector(
            stored.description, ensemble, references, stored.tensors("projections"), stored.calibration()
        )
    except KeyError as error:
        raise InputError(f"The files in {folder} do not belong together: {error} is missing.") from None


def require_custom(spec: NetworkSpec) -> None:
    """Ignoring the caller's network would let them believe that it gives the labels."""
    if spec.name != CUSTOM:
        raise InputError(f"This detector holds its own network, {spec.name!r}. Do not pass one in.")
