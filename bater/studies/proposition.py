"""A numerical check of Proposition 1 of the BATer paper.

It says that, to first order, noise that is symmetric about the mean weights does not shrink the distance
between a layer's outputs for an image and for its attacked copy.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy.stats import norm

from bater.core.seeds import step_seed
from bater.models.bayesian import BayesianNetwork
from bater.models.model import Model
from bater.models.tensors import to_unit_range
from bater.runtime.rates import CONFIDENCE

PAIRS = 8


@torch.no_grad()
def mirrored_draws(network: BayesianNetwork, scale: float, seed: int) -> Model:
    """Return a model whose weight draws are pairs mirrored about the means, so that even few are symmetric.

    `scale` multiplies each draw's distance from the means.
    """
    means = dict(zip(network.names, network.means(), strict=True))
    generator = torch.Generator().manual_seed(step_seed(seed, "proposition"))
    return Model(
        [
            network.fixed({name: torch.lerp(mean, drawn[name], sign * scale) for name, mean in means.items()})
            for drawn in [network.draw(generator) for _ in range(PAIRS)]
            for sign in (1, -1)
        ]
    )


@torch.no_grad()
def output_distances(
    model: Model, clean: np.ndarray, attacked: np.ndarray, layers: Sequence[str]
) -> dict[str, np.ndarray]:
    """Compute for each layer and image the mean absolute change that the attack makes to the output."""
    found: dict[str, list[torch.Tensor]] = {layer: [] for layer in layers}
    size = model.batch_size(layers)
    for start in range(0, len(clean), size):
        batches = (to_unit_range(images[start : start + size], model.device) for images in (clean, attacked))
        before, after = (model.run(model.passes, batch, layers).outputs for batch in batches)
        for layer in layers:
            found[layer].append((after[layer] - before[layer]).abs().flatten(1).mean(1))
    return {layer: torch.cat(parts).double().cpu().numpy() for layer, parts in found.items()}


def proposition_table(
    network: BayesianNetwork,
    clean: np.ndarray,
    attacked: np.ndarray,
    layers: Sequence[str],
    scale: float,
    seed: int,
) -> pd.DataFrame:
    """Measure for each layer how weight noise changes the distance between clean and attacked outputs.

    `ratio` is the mean distance with noise divided by that without, and its interval is over the images.
    `holds` is the share of images whose distance does not shrink.
    """
    noisy = output_distances(mirrored_draws(network, scale, seed), clean, attacked, layers)
    plain = output_distances(Model([network.fixed({})]), clean, attacked, layers)
    rows = []
    for layer in layers:
        size = plain[layer].mean() or np.nan
        ratio = noisy[layer].mean() / size
        error = (noisy[layer] - ratio * plain[layer]).std() / size / np.sqrt(len(clean))
        half = norm.ppf((1 + CONFIDENCE) / 2) * error
        rows.append(
            {
                "scale": scale,
                "layer": layer,
                "ratio": ratio,
                "ratio_low": ratio - half,
                "ratio_high": ratio + half,
                "holds": (noisy[layer] >= plain[layer] * (1 - 1e-5)).mean(),  # less float32's rounding
                "n": len(clean),
            }
        )
    return pd.DataFrame(rows)
