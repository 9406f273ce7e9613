"""The witness's loss, its batches, and its checkpoints."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import save_model

from bater.core.errors import InputError
from bater.data.store import TRAIN, ImageInfo, ImageTable, pixel_column, write_images
from bater.settings import parse_settings
from bater.training import witness as training
from bater.training.checkpoints import Checkpoints
from bater.training.witness import batch_loss, new_witness, starting_witness
from tests.detectors import tiny

INFO = ImageInfo("bars", tiny.CLASSES, tiny.SHAPE)


def settings(protect=(), eps=0.1, **witness):
    own = {"name": "lenet", "width": 0.2, "eps": 0.1, "epochs": 2, "batch_size": 12, "steps": 2} | witness
    return parse_settings({"device": "cpu", "witness": own, "attack": {"eps": eps, "protect": list(protect)}})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path, numbers = tmp_path_factory.mktemp("witness") / "train.parquet", np.arange(60)
    columns = {"source": numbers, "side": [TRAIN] * 60, "label": numbers % 3}
    write_images(path, [pa.table(columns | {"pixels": pixel_column(tiny.pictures(60))})], INFO)
    return ImageTable(path)


@pytest.fixture
def batches(monkeypatch):
    """The labels and the budget of each step."""
    seen = []

    def recording(witness, images, labels, eps, *others):
        seen.append((labels.tolist(), eps))
        return batch_loss(witness, images, labels, eps, *others)

    monkeypatch.setattr(training, "batch_loss", recording)
    return seen


def test_the_loss_wants_a_yes_for_the_own_class_and_for_no_other_and_the_attack_raises_it():
    witness = starting_witness(settings().witness, INFO, None)
    images, labels = tiny.floats(tiny.pictures(6)), torch.arange(6) % 3
    losses = []
    for odds, label in zip(witness(images).exp().tolist(), labels, strict=True):
        own = odds.pop(label)
        losses.append(-np.log(own / (1 + own)) - np.log(1 / (1 + sum(odds))))
    unattacked = batch_loss(witness, images, labels, 0.0, 2, True).item()
    assert unattacked == pytest.approx(np.mean(losses), abs=0.01)
    assert batch_loss(witness, images, labels, 0.3, 2, True).item() > unattacked


def test_only_protected_images_are_attacked_and_all_are_seen_clean(data, batches):
    new_witness(settings(protect=["bottom"]), data, [TRAIN], None, 0)
    labels = np.array([each for each, _ in batches])
    assert labels.shape == (10, 12)
    assert (labels[:, 6:] == 2).all()
    assert np.bincount(labels[:, :6].ravel()).tolist() == [20, 20, 20]


@pytest.mark.parametrize(("attacks", "budget"), [(0.05, 0.1), (0.2, 0.2)])
def test_the_budget_grows_to_cover_the_attacks(attacks, budget, data, batches):
    new_witness(settings(eps=attacks), data, [TRAIN], None, 0)
    assert [eps for _, eps in batches] == pytest.approx([budget / 2, *[budget] * 9])


def test_an_interrupted_training_resumes_and_ends_with_the_same_weights(data, tmp_path, batches):
    whole = new_witness(settings(), data, [TRAIN], None, 0).state_dict()

    class Interrupting(Checkpoints):
        def offer(self, step, *state):
            super().offer(step, *state)
            if step == 7:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        new_witness(settings(), data, [TRAIN], None, 0, Interrupting(tmp_path / "file", "same", 0))
    batches.clear()
    resumed = new_witness(settings(), data, [TRAIN], None, 0, Checkpoints(tmp_path / "file", "same"))
    assert len(batches) == 3
    torch.testing.assert_close(resumed.state_dict(), whole)


def test_it_starts_from_the_users_weights_with_a_head_for_these_classes(tmp_path):
    theirs = starting_witness(settings().witness, ImageInfo("", list("abcde"), tiny.SHAPE), None).body
    save_model(theirs.to(memory_format=torch.contiguous_format), tmp_path / "robust.safetensors")
    ours = starting_witness(settings(weights="robust").witness, INFO, tmp_path / "robust.safetensors").body
    assert torch.equal(ours.conv2.weight, theirs.conv2.weight)
    assert ours.logits.out_features == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "randomized"}, "witness.name is 'randomized'. Did you mean"),
        ({"name": "net.py:build"}, "It takes none, randomised, lenet"),
        ({"side": 8}, "witness.side is 8 x 8"),
        ({"lr": 1e-9, "epochs": 10}, "collapsed: the witness"),
    ],
)
def test_a_witness_that_cannot_work_is_refused_by_its_parameter(changes, message, data):
    with pytest.raises(InputError, match=message):
        new_witness(settings(**changes), data, [TRAIN], None, 0)
