import pytest
import torch
from torch import nn
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.classifier import read_logits
from bater.models.layers import resolve_layers
from bater.models.probe import probe_network
from tests.models.small import Residual, assert_same, snapshot, wrap

LOGITS, FEATURES = torch.arange(6.0).view(2, 3), torch.ones(2, 5)


def test_the_probe_leaves_the_network_and_the_random_stream_alone():
    classifier = wrap(Residual()).classifier
    nn.init.zeros_(classifier.body.head.weight)
    weights, stream = snapshot(classifier), torch.get_rng_state()
    probe_network(classifier, [], Residual)
    assert_same(snapshot(classifier), weights)
    assert torch.equal(torch.get_rng_state(), stream)
    assert not any(layer.training for layer in classifier.modules())
    assert not any(weight.requires_grad for weight in classifier.parameters())


@pytest.mark.parametrize(
    "output",
    [
        LOGITS[:, :, None, None],
        LOGITS.half(),
        {"out": LOGITS},
        {"loss": torch.tensor(1.0), "embedding": FEATURES, "scores": LOGITS},
        (LOGITS, LOGITS + 1, None),
        [torch.ones(2, 4, 3, 3), LOGITS],
    ],
)
def test_logits_are_found_in_what_the_network_returns(output):
    assert_close(read_logits(output, 2, 3), LOGITS)


@pytest.mark.parametrize("output", [None, {}, (FEATURES, torch.ones(2, 7)), LOGITS.T, LOGITS.numpy()])
def test_an_output_without_clear_logits_is_refused(output):
    with pytest.raises(InputError, match="one tensor of logits"):
        read_logits(output, 2, 3)


@pytest.mark.parametrize(("stride", "layout"), [(1, torch.channels_last), (2, torch.contiguous_format)])
def test_a_stem_that_pytorch_cannot_train_in_channels_last_keeps_its_layout(stride, layout):
    body = nn.Sequential(nn.Conv2d(3, 8, 1, stride), nn.Conv2d(8, 3, 2))
    assert wrap(body, name="timm/fastvit_t8").classifier.body[1].weight.is_contiguous(memory_format=layout)


def test_a_layer_that_only_happens_to_have_a_row_an_image_is_no_candidate():
    class Biased(Residual):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(2, 3)

        def forward(self, images):
            return super().forward(images) + self.table(torch.arange(2)).sum(0)

    assert "table" not in resolve_layers(wrap(Biased()).classifier, [])
