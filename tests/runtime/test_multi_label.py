"""A multi-label model as a choice among sets of labels, against each label's own sigmoid."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.classifier import Classifier
from bater.models.margins import margin
from bater.runtime.description import CUSTOM, NetworkSpec
from bater.runtime.multi_label import MultiLabel

LABELS = ["a", "b", "c", "d"]
LOGITS = 2 * torch.randn(200, 4, generator=torch.Generator().manual_seed(0))


def set_logits(labels):
    spec = NetworkSpec(name=CUSTOM, classes=labels.classes(), shape=(1, 2, 2), multi_label=labels)
    return Classifier(spec, nn.Flatten())(LOGITS.view(-1, 1, 2, 2))


@pytest.mark.parametrize("protect", [[], ["d", "b"], ["c"]])
def test_the_class_is_the_labels_that_are_on_and_the_margin_the_nearest_threshold(protect):
    thresholds = torch.tensor([0.5, 0.2, 0.9, 0.6])
    logits = set_logits(labels := MultiLabel.of(LABELS, thresholds.tolist(), protect))
    matters = np.isin(LABELS, protect or LABELS)
    names = [
        "+".join(np.array(LABELS)[row & matters]) or "none" for row in (LOGITS.sigmoid() > thresholds).numpy()
    ]
    assert [labels.classes()[each] for each in logits.argmax(1)] == names
    assert_close(margin(logits), (LOGITS - thresholds.logit()).abs()[:, matters].amin(1))


def test_the_attacks_loss_is_the_binary_cross_entropy():
    logits = set_logits(MultiLabel.of(LABELS, [0.5], []))
    expected = binary_cross_entropy_with_logits(LOGITS, (LOGITS > 0).float(), reduction="sum")
    assert_close(cross_entropy(logits, logits.argmax(1), reduction="sum"), expected)


def test_many_labels_need_those_that_matter_named():
    names = [f"tag{number}" for number in range(80)]
    with pytest.raises(InputError, match=r"up to 12 labels, not 80.*--protect"):
        MultiLabel.of(names, [0.5], [])
    assert MultiLabel.of(names, [0.5], ["tag79"]).classes() == ["none", "tag79"]
