"""`Batch`, which gives the signals a batch of images and runs each network on it at most once."""

from collections.abc import Mapping, Sequence

import torch

from bater.models.model import CLASSIFIER, Model, Run, log_predictive


class Batch:
    """N images, and what the models make of them. A network runs when a signal first asks for its results.

    Attributes:
        images: A float32 tensor in [0, 1], N x C x H x W.
        models: The detector's models by name: `"classifier"`, and `"second"` and `"witness"` if it has
            them. The first two map images to log probabilities.
        model: The classifier.
        projections: What the signals' `fit_projections` returned, and the PCA of `sample.pca`.
    """

    def __init__(
        self,
        images: torch.Tensor,
        models: Mapping[str, Model],
        layers: Sequence[str] = (),
        projections: Mapping[str, torch.Tensor] | None = None,
    ) -> None:
        self.images, self.models, self.model = images, models, models[CLASSIFIER]
        self.projections = projections or {}
        self._layers = layers
        self._runs: dict[bool, Run] = {}

    @property
    def prediction(self) -> Run:
        """The `logits`, networks x N x classes, and layer `outputs` of the networks that predict.

        `outputs` maps each layer that a signal reads to a tensor, N x networks x the layer's own shape.
        """
        return self._run(of_passes=False)

    @property
    def passes(self) -> Run:
        """The `logits` and layer `outputs` of the Bayesian passes, shaped as in `prediction`.

        The two differ only under `model.mode: unchanged`, where the user's own network predicts alone.
        """
        return self._run(of_passes=self.model.original is not None)

    @property
    def log_probabilities(self) -> torch.Tensor:
        """The classifier's prediction, N x classes."""
        return log_predictive(self.prediction.logits)

    def by_channel(self, run: Run, layer: str) -> torch.Tensor:
        """Return a layer's outputs in `run`, channels last: N x networks x positions... x channels.

        Args:
            run: `prediction` or `passes`.
            layer: One of the signal's layers.
        """
        outputs, axis = run.outputs[layer], self.model.spec.channel_axes.get(layer)
        if outputs.ndim == 2:
            return outputs[..., None]
        return outputs.movedim(2, -1) if axis == 1 or (axis is None and outputs.ndim == 5) else outputs

    def _run(self, of_passes: bool) -> Run:
        if of_passes not in self._runs:
            networks = self.model.passes if of_passes else self.model.predictors
            self._runs[of_passes] = self.model.run(networks, self.images, self._layers)
        return self._runs[of_passes]
