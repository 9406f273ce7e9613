"""The two kinds of witness. Each says, for every class, how well an image supports that answer."""

import hmac
import os
import secrets
from copy import copy
from typing import Self

import torch
from torch import nn

from bater.core.errors import InputError
from bater.core.seeds import step_seed
from bater.data.store import FIT, ImageTable
from bater.models.classifier import Classifier
from bater.models.copies import copy_network
from bater.models.devices import plain_attention
from bater.models.model import Model, at_size
from bater.models.tensors import to_unit_range
from bater.models.views import VIEW_DRAWS, random_views
from bater.runtime.description import Randomisation

SECRET = "BATER_SECRET"
_SHORTEST_SECRET = 16
_FITTING_IMAGES = 128


class Witness(Model):
    """A trained witness. It maps the classifier's input to the log odds of a yes for each class."""

    def __init__(self, network: Classifier) -> None:
        super().__init__([plain_attention(network)])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.logits(at_size(images, self.spec.shape))[0]

    def for_attacker(self) -> Self:
        """Return the witness as an attacker who has all its files can run it."""
        return self

    def in_bfloat16(self) -> Self:
        """Return a copy for `mixed_precision`, which would otherwise round the weights at every call."""
        rounded = copy_network(self)
        for layer in plain_attention(rounded).modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.bfloat16()
        return rounded


class RandomisedWitness(Witness):
    """The classifier itself, on a random view of the image with noise. It gives log probabilities.

    The draws follow from `key` and the pixels, so an image gets the same view in any batch. The key is never
    saved: it is new for each instance, unless the environment holds one. With no key, PyTorch's own
    generator draws.
    """

    offsets: torch.Tensor

    def __init__(self, classifier: Model, randomisation: Randomisation, key: str = "") -> None:
        Model.__init__(self, classifier.predictors[:1])
        self.randomisation = randomisation
        offsets = torch.tensor(randomisation.offsets, dtype=torch.float32, device=classifier.device)
        self.register_buffer("offsets", offsets, persistent=False)
        given = os.environ.get(SECRET, "")
        if not key and 0 < len(given) < _SHORTEST_SECRET:
            raise InputError(
                f"{SECRET} could be guessed. Give it {_SHORTEST_SECRET} or more random characters."
            )
        self.key: str | None = key or given or secrets.token_hex()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        draws, noise = self._draws(images)
        own = self.randomisation
        views = random_views(images, draws, own.sides, own.degrees) + own.noise * noise
        return (self.logits(views.clamp(0, 1))[0] - self.offsets).log_softmax(1)

    def for_attacker(self) -> Self:
        return self.with_key(None)

    def with_key(self, key: str | None) -> Self:
        """Return a copy that shares the network, and draws by another key."""
        other = copy(self)
        other.key = key
        return other

    def _draws(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the uniform numbers of each image's view, and its standard normal noise."""
        if self.key is None:
            uniform = torch.rand(len(images), VIEW_DRAWS, device=images.device)
            return uniform, torch.randn(images.shape, device=images.device)
        draws, noise = [], []
        for pixels in (images.detach() * 255).round().byte().cpu().numpy():
            digest = hmac.digest(os.fsencode(self.key), pixels.tobytes(), "sha256")
            generator = torch.Generator().manual_seed(int.from_bytes(digest[:7]))
            draws.append(torch.rand(VIEW_DRAWS, generator=generator, dtype=torch.float32, device="cpu"))
            noise.append(torch.randn(pixels.shape, generator=generator, dtype=torch.float32, device="cpu"))
        return torch.stack(draws).to(images), torch.stack(noise).to(images)


def stand_in_key(seed: int) -> str:
    """Return the key with which a run fits and judges a randomised witness, so that its metrics repeat."""
    return str(step_seed(seed, "witness/key"))


@torch.no_grad()
def fit_randomisation(classifier: Model, clean: ImageTable, key: str = "") -> Randomisation:
    """Return the usual views, with each class's mean log probability on those of some fitting images.

    Noise makes a model favour some classes whatever the image shows, and an attack would pass in those.
    """
    witness = RandomisedWitness(classifier, Randomisation(), key)
    batches = clean.batches(classifier.batch_size([]), clean.first(FIT, _FITTING_IMAGES), files=False)
    support = torch.cat([witness(to_unit_range(clean.pixels(rows), classifier.device)) for rows in batches])
    return Randomisation(offsets=support.mean(0).tolist())
