"""`Signal`, the base class of all that a detector measures, and the types of its inputs and results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch

from bater.data.store import ImageTable
from bater.models.model import Model
from bater.settings import FeatureSettings, SampleSettings
from bater.signals.batch import Batch

# A function from a batch of N images to a float32 matrix, N x K.
Summary = Callable[[Batch], torch.Tensor]
# Added before a logarithm to keep it finite, as at a tie between two classes.
FLOOR = 1e-2


@dataclass(frozen=True)
class Options:
    """The values of `sample` and `features` that signals read. `traceable` asks for steps that ONNX has."""

    blocks: int = 128
    noise_draws: int = 32
    distance: str = "wasserstein"
    reduce: str = "min"
    traceable: bool = False

    @classmethod
    def of(cls, sample: SampleSettings, features: FeatureSettings) -> Self:
        """Take the options from these two sections of the parameters."""
        return cls(sample.blocks, sample.noise_draws, features.distance, features.reduce)


@dataclass(frozen=True)
class Sample:
    """The stored summaries of a batch of N images.

    Attributes:
        log_probabilities: The classifier's prediction, N x classes.
        summaries: Each summary by its column's name, as a float32 tensor, N x K.
        labels: A multi-label model's probabilities, N x labels, during a scan. Otherwise None.
    """

    log_probabilities: torch.Tensor
    summaries: dict[str, torch.Tensor]
    labels: torch.Tensor | None = None

    @property
    def probabilities(self) -> torch.Tensor:
        """The probability of each class, or of each label of a multi-label model."""
        return self.log_probabilities.exp() if self.labels is None else self.labels

    @property
    def predicted(self) -> torch.Tensor:
        """The predicted class of each image, int64 of shape (N,)."""
        return self.log_probabilities.argmax(1)


@dataclass(frozen=True)
class References:
    """The stored summaries of R clean training images.

    Attributes:
        labels: Their true classes, int64 of shape (R,).
        summaries: Each summary by its column's name, as a float32 tensor, R x K.
    """

    labels: torch.Tensor
    summaries: dict[str, torch.Tensor]

    def by_class(self, column: str) -> list[torch.Tensor]:
        """Return the rows of the summary `column` as one matrix for each class, in label order.

        Args:
            column: The summary's column, as `reference_summaries` declared it.
        """
        return [self.summaries[column][self.labels == label] for label in range(int(self.labels.max()) + 1)]


class Feature(NamedTuple):
    """One named number for each of N images, or one for each channel of a layer.

    Attributes:
        name: What is measured. Its column in the feature tables is `LAYER/NAME`, or `/NAME` with no layer.
        values: A float tensor of shape (N,), or N x channels. The fit regularises a channel's values more
            strongly, and `detector.rules: clean_only` leaves them out.
        layer: The layer that it was measured on, if it belongs to just one.
        option: One candidate for a value to be tuned, such as `k=20`. Cross-validation keeps the signal's
            features of one option, and those that have none. With no attack to tune on, it keeps the first.
        title: What an explanation calls it, if not the signal's `title`.
    """

    name: str
    values: torch.Tensor
    layer: str = ""
    option: str = ""
    title: str = ""


class Signal(ABC):
    """Something that a detector measures: it turns N images into named features, an N x K matrix.

    It works in two steps, so that the workflow can store what lies between them. `summaries` declares what
    to keep of the images and of the networks' passes, and `features` computes the features from that.
    Logistic heads fitted on the features give the score, so a signal chooses no threshold.

    To add one, subclass this in `bater/signals/NAME.py`, set `SIGNAL` there to the class, and add NAME to
    `detector.signals`.

    Attributes:
        title: What an explanation calls it.
        layers: The names of the layers that this instance reads.
        options: The parameters `blocks`, `noise_draws`, `distance` and `reduce`.
        layer_choice: How many of those layers the score reads under `detector.layers: auto`: `"all"`,
            `"one"`, or with `"few"` up to `detector.max_layers`. Cross-validation chooses them.
        reads_passes: Whether it reads the Bayesian passes. If not, it reads only the networks that predict,
            and a detector of such signals stores no weight draws for an unchanged network.
        reads_only_pixels: Whether it reads no network, so that the heads of `detector.traces` use it.
        needs_gradients: Whether its summaries take gradients of the classifier, which ONNX cannot.

    Example:
        ```python
        class Brightness(Signal):
            title = "brightness"

            def summaries(self):
                return {"/pixel_mean": lambda batch: batch.images.mean((1, 2, 3))[:, None]}

            def features(self, sample):
                yield Feature("brightness", sample.summaries["/pixel_mean"][:, 0])


        SIGNAL = Brightness
        ```
    """

    title: ClassVar[str]
    layer_choice: ClassVar[Literal["few", "one", "all"]] = "all"
    reads_passes: ClassVar[bool] = False
    reads_only_pixels: ClassVar[bool] = False
    needs_gradients: ClassVar[bool] = False

    def __init__(self, layers: Sequence[str] = (), options: Options = Options()) -> None:
        self.layers, self.options = list(layers), options

    @staticmethod
    def default_layers(candidates: Mapping[str, int]) -> list[str]:
        """Choose the layers to read under `detector.layers: auto`. By default, a signal reads none.

        Args:
            candidates: Each layer's name and its number of values for one image, in the order that the
                layers run, so that the logits come last.

        Returns:
            The names of some of the candidates. If there are any, a list in `detector.layers` replaces them.
        """
        return []

    def summaries(self) -> dict[str, Summary]:
        """Declare what `features` reads of each image, which the `sample` stage stores. By default, nothing.

        Returns:
            For each column, named `LAYER/WHAT` or `/WHAT`, a function from a `Batch` of N images to a float32
            tensor, N x K. Signals that declare the same column share it, so choose a name of your own.
        """
        return {}

    def reference_summaries(self) -> dict[str, Summary]:
        """Declare what `fit` reads of the references, which a saved detector stores. By default, nothing.

        Returns:
            Functions by column, as from `summaries`.
        """
        return {}

    def fit_projections(
        self, model: Model, train: ImageTable, references: np.ndarray
    ) -> dict[str, torch.Tensor]:
        """Fit whatever the summaries need before any image is sampled. By default, nothing.

        Args:
            model: The classifier.
            train: The training images, in random order.
            references: A boolean mask over `train` that marks the references.

        Returns:
            Tensors named `LAYER/WHAT` or `/WHAT`. A summary finds them in `Batch.projections`.
        """
        return {}

    def fit(self, references: References) -> None:  # noqa: B027
        """Prepare whatever `features` compares an image with. By default, nothing.

        It runs again each time that a detector is loaded, so it must give the same result each time.

        Args:
            references: The `reference_summaries` of clean training images, with their labels.
        """

    @abstractmethod
    def features(self, sample: Sample) -> Iterable[Feature]:
        """Compute the features of a batch of N images.

        An image's features must be finite and must not depend on its batch. Keep them differentiable, or the
        adaptive attacks will flatter the detector. Unless `layer_choice` is `"all"`, a layer's features must
        not depend on which other layers are in use. `detector.rules: clean_only` takes a higher value to be
        more suspect; the other rules learn the sign.

        Args:
            sample: The prediction and the `summaries` of the batch.

        Returns:
            The features, which have the same names for every batch, and not those of another signal.
        """


def for_layers(
    layers: Iterable[str], what: str, summary: Callable[[Batch, str], torch.Tensor]
) -> dict[str, Summary]:
    """Return the declaration of a summary for each layer, under the column `LAYER/WHAT`."""
    return {f"{layer}/{what}": partial(summary, layer=layer) for layer in layers}  # type: ignore[call-arg]
