"""Factories as users write them, for images of 3 x 16 x 16."""

import threading
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune
from torchvision.ops import Permute, stochastic_depth


class Small(nn.Module):
    """A convolution and a head. `middle` is given the pooled features, and `end` the logits."""

    def __init__(self, num_classes, middle=None, end=None):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 6, 4, 4), nn.Tanh())
        self.middle, self.end = middle or nn.Identity(), end or nn.Identity()
        self.head = nn.Linear(6, num_classes)

    def forward(self, images):
        return self.end(self.head(self.middle(self.stem(images).mean((2, 3)))))


def with_middle(middle):
    return lambda num_classes: Small(num_classes, middle)


def with_end(end):
    return lambda num_classes: Small(num_classes, end=end)


def changed(change):
    def build(num_classes):
        change(network := Small(num_classes))
        return network

    return build


def batch_statistics(num_classes):
    network = Small(num_classes)
    network.stem.insert(1, nn.BatchNorm2d(6, track_running_stats=False))
    return network


def attention_across_images(num_classes):
    network = Small(num_classes)
    network.middle = nn.TransformerEncoderLayer(6, 2, 4)
    return network


scaled_by_the_batch = with_middle(lambda x: x / x.abs().max())
centred_on_the_batch = with_middle(lambda x: x - x.mean(0))
fails_alone = with_middle(lambda x: x.squeeze().flatten(1))

dropout_left_on = with_middle(lambda x: functional.dropout(x, 0.5))
noise_left_on = with_middle(lambda x: x + 0.01 * torch.randn_like(x))
rarely_skips = with_middle(lambda x: x + stochastic_depth(x, 0.15, "row"))


class Counting(Small):
    calls = 0

    def forward(self, images):
        self.calls += 1
        return super().forward(images) * self.calls


class FrozenStem(Small):
    def forward(self, images):
        with torch.no_grad():
            pooled = self.stem(images).mean((2, 3))
        return self.head(pooled)


detached = with_middle(torch.Tensor.detach)
rounded = with_middle(lambda x: (16 * x).round())
through_numpy = with_middle(lambda x: torch.from_numpy(x.numpy()))
overwrites_for_backward = with_middle(lambda x: x.exp().mul_(2))

softmax = with_end(lambda x: x.softmax(1))
sigmoid = with_end(torch.sigmoid)
percentages = with_end(lambda x: (100 * x.sigmoid()).clamp(min=1e-3))
sigmoid_by_hand = with_end(lambda x: 1 / (1 + (-x).exp()))
a_sigmoid_for_each_head = with_end(lambda x: torch.stack([each.sigmoid() for each in x.unbind(1)], 1))
gated = with_end(lambda x: x * x.sigmoid())
labels = with_end(lambda x: x.argmax(1))
not_a_number = with_end(lambda x: x / 0 * 0)


class FailsInTraining(Small):
    def forward(self, images, targets=None):
        logits = super().forward(images)
        return functional.cross_entropy(logits, targets) if self.training else logits


class LossInTraining(Small):
    def forward(self, images):
        logits = super().forward(images)
        return logits.logsumexp(1) if self.training else logits


def traced(num_classes):
    return torch.jit.trace(Small(num_classes), torch.zeros(1, 3, 16, 16))


traced_stem = changed(lambda it: setattr(it, "stem", torch.jit.trace(it.stem, torch.zeros(1, 3, 16, 16))))
locked = changed(lambda it: setattr(it, "lock", threading.Lock()))


def unregistered_layer(num_classes):
    layers = [nn.Linear(6, 6)]
    return Small(num_classes, lambda x: layers[0](x))


class ExtraState(Small):
    def get_extra_state(self):
        return {"epoch": 3}


def misspelt(num_classes):
    return nn.Linaer(3, num_classes)


dictionary = with_end(lambda x: {"features": x[:, :2], "logits": x})
attribute = with_end(lambda x: SimpleNamespace(logits=x))
with_features = with_end(lambda x: (x.repeat(1, 2), x))
squeezed = with_middle(lambda x: x.squeeze())
weight_norm = changed(lambda it: nn.utils.weight_norm(it.head))
parametrised = changed(lambda it: parametrizations.spectral_norm(it.head))
pruned = changed(lambda it: prune.l1_unstructured(it.head, "weight", 0.3))
half = changed(nn.Module.half)
bfloat16 = changed(nn.Module.bfloat16)
double = changed(nn.Module.double)
zero_head = changed(lambda it: nn.init.zeros_(it.head.weight))
lazy = changed(lambda it: setattr(it, "head", nn.LazyLinear(it.head.out_features)))


def compiled(num_classes):
    return torch.compile(Small(num_classes))


def one_logit():
    return Small(1, end=torch.squeeze)


def channels_last(num_classes):
    return nn.Sequential(
        nn.Conv2d(3, 12, 4, 4),
        Permute([0, 2, 3, 1]),
        nn.Linear(12, 12),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(192, num_classes),
    )
