"""Each layer's channel axis, in networks whose widths are known, also where a side is as long."""

import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close
from torchvision.models import DenseNet, SwinTransformer
from torchvision.models.convnext import CNBlockConfig, ConvNeXt

from bater.models.layers import record_channel_axes
from bater.models.model import CLASSIFIER, Model
from bater.signals.batch import Batch
from bater.signals.channel_statistics import moments
from tests.models.small import wrap


def convnext():
    return ConvNeXt([CNBlockConfig(8, None, 2)], num_classes=3)


def swin():
    return SwinTransformer([4, 4], 8, [1, 1], [2, 2], [2, 2], num_classes=3)


def timm_swin():
    sizes = {"embed_dim": 8, "depths": (1,), "num_heads": (2,), "window_size": 2}
    return timm.models.SwinTransformer(img_size=32, num_classes=3, **sizes)


def densenet():
    return DenseNet(8, (2,), 4, num_classes=3)


def sequence():
    return nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 5, 64, 64), nn.ReLU(), nn.Flatten(), nn.Linear(80, 3))


def recorded(build, side=32):
    network = wrap(build(), mode="twin", shape=(3, side, side))
    record_channel_axes(network.classifier)
    return Model([network.classifier])


# At 32 pixels, most of these maps are 8 x 8 x 8.
@pytest.mark.parametrize(
    ("build", "axes"),
    [
        (convnext, {"features.0.1": 1, "features.1.0": 1, "features.1.0.stochastic_depth": 1}),
        (convnext, {f"features.1.0.block.{n}": axis for n, axis in enumerate([1, 3, 3, 3, 3, 3, 1])}),
        (swin, {"features.0.0": 1, "features.0.1": 3, "features.1.0.attn": 3, "features.1": 3, "permute": 1}),
        (swin, {"features.2.norm": 3, "features.2": 3, "features.3.0.mlp.1": 3}),
        (timm_swin, {"patch_embed.proj": 1, "patch_embed": 3, "layers.0.blocks.0.mlp": 2, "layers.0": 3}),
        (densenet, {"features.pool0": 1, "features.denseblock1": 1, "features.norm5": 1}),
        (sequence, {"0": 1, "1": 1, "2": 1}),
    ],
)
def test_a_layers_means_are_taken_by_channel(build, axes):
    model, images = recorded(build), torch.rand(2, 3, 32, 32)
    batch = Batch(images, {CLASSIFIER: model}, list(axes))
    for layer, outputs in model.run(model.passes, images, list(axes)).outputs.items():
        by_channel = outputs[:, 0].movedim(axes[layer], 1).flatten(2)
        assert_close(moments(batch, layer).chunk(2, 1)[0], by_channel.mean(2), msg=layer)


def test_a_detector_that_recorded_no_axes_is_read_as_it_was_fitted():
    model, layer = Model.draw(wrap(convnext(), shape=(3, 16, 16)), 1, 0), "features.1.0.block.2"
    batch = Batch(torch.rand(2, 3, 16, 16), {CLASSIFIER: model}, [layer])
    assert moments(batch, layer).shape == (2, 2 * 4)
