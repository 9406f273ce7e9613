"""`bater.fit` on real digits, judged on unseen ones and on attacks that Foolbox makes."""

import random

import foolbox
import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

import bater
from tests.fitting.digits import digits, trained, untrained

QUICK = {
    "attack.eps": 0.2,
    "attack.extra": {},
    "attack.fgsm": {"images": 100, "draws": 1},
    "attack.pgd": {"images": 100, "draws": 1, "steps": 5},
    "attack.cw": {"images": 30, "draws": 1, "steps": 10, "searches": 1},
    "references.per_class": 10,
    "sample.passes": 2,
}


def fit(model, images, labels=None, preset="photos", classes=None, **params):
    changes = QUICK | {"detector": params}
    return bater.fit(model, images, labels, classes=classes, preset=preset, params=changes, device="cpu")


def successful_attacks(model):
    """Unseen digits that the model classifies correctly, after a PGD attack that changes that."""
    images, labels = (torch.from_numpy(each[:150]) for each in digits("unseen"))
    right = model(images / 255).argmax(1) == labels
    target, attack = (
        foolbox.PyTorchModel(model, (0, 1), "cpu"),
        foolbox.attacks.LinfPGD(steps=10, rel_stepsize=0.2),
    )
    _, crafted, fooled = attack(target, images[right] / 255, labels[right], epsilons=0.2)
    assert fooled.sum() > 50
    return (crafted[fooled] * 255).round().byte()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "name", "labelled"),
    [("photos", "photo", False), ("mnist-5k", "invariant_fast", True), ("mnist-5k", "bater", False)],
)
def test_it_catches_anothers_attack_at_the_stated_rate_also_once_saved(preset, name, labelled, tmp_path):
    model, (images, labels), (unseen, _) = trained(), digits("fit"), digits("unseen")
    detector = fit(model, images, labels if labelled else None, preset, name=name, fpr=0.1)
    attacked = successful_attacks(model)
    clean, caught = detector.scan(unseen), detector.scan(attacked)
    np.testing.assert_array_equal(clean.label, model(torch.from_numpy(unseen) / 255).argmax(1))
    assert 0.05 < clean.flagged.mean() < 0.16  # 3 deviations, with 320 images to calibrate on
    assert caught.flagged.mean() > 0.9
    assert roc_auc_score([0] * len(clean) + [1] * len(caught), [*clean.score, *caught.score]) > 0.95
    detector.save(tmp_path / "saved")
    for network in (model, untrained()):
        loaded = bater.load(tmp_path / "saved", network, "cpu")
        np.testing.assert_allclose(loaded.scan(attacked).score, caught.score, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_the_callers_model_generators_and_modes_neither_change_nor_matter():
    model, images = trained().train(), digits("fit")[0][:200]
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    expected = fit(model, images).calibration.scores
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert all(layer.training and not layer._forward_hooks for layer in model.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in model.parameters())
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (np.random.get_state()[1].tolist(), random.getstate()) == (states[1].tolist(), states[2])
    torch.manual_seed(1)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        again = fit(model, torch.from_numpy(images) / 255)
    np.testing.assert_array_equal(again.calibration.scores, expected)


@pytest.mark.slow
def test_a_model_with_one_logit_has_two_classes(tmp_path):
    model, (images, labels) = trained(outputs=1), digits("fit")
    fit(model, images[:400], labels[:400] % 2, classes=["even", "odd"]).save(tmp_path / "saved")
    detector = bater.load(tmp_path / "saved", model, "cpu")
    unseen = (torch.from_numpy(digits("unseen")[0][:200]) / 255).requires_grad_()
    logits = model(unseen)[:, 0]
    assert detector.scan(unseen).class_name.tolist() == np.where(logits > 0, "odd", "even").tolist()
    attacked = (unseen - 0.2 * torch.autograd.grad(logits.abs().sum(), unseen)[0].sign()).clamp(0, 1)
    assert detector.scan(unseen).flagged.mean() < 0.15
    assert detector.scan(attacked).flagged.mean() > 0.9


def test_a_duplicate_counts_once():
    images = digits("fit")[0][:100]
    detector = fit(trained(), np.concatenate([images] * 3), name="margin", rules="clean_only")
    assert len(set(detector.calibration.scores)) == len(detector.calibration.scores) == 40


BAD = {
    "a model's name": (lambda x, y: {"model": "timm/resnet18"}, "must be a torch.nn.Module"),
    "a class": (lambda x, y: {"model": nn.Linear}, "must be a torch.nn.Module"),
    "another size": (lambda x, y: {"images": x[..., :20]}, "size of the images"),
    "a list": (lambda x, y: {"images": list(x)}, "one tensor or array"),
    "channels last": (lambda x, y: {"images": x.transpose(0, 2, 3, 1)}, "N x C x H x W"),
    "no images": (lambda x, y: {"images": x[:0]}, "N x C x H x W"),
    "floats to 255": (lambda x, y: {"images": x.astype(float)}, "0-255"),
    "normalised": (lambda x, y: {"images": (x / 255 - 0.13) / 0.31}, "normalised"),
    "few images": (lambda x, y: {"images": x[:30]}, "30 distinct images are too few"),
    "all alike": (lambda x, y: {"images": x[[0] * 99]}, "1 distinct images are too few"),
    "few labels": (lambda x, y: {"labels": y[1:]}, "100 whole numbers from 0 to 9"),
    "labels from 1": (lambda x, y: {"labels": y + 1}, "from 0 to 9"),
    "negative labels": (lambda x, y: {"labels": y - 1}, "from 0 to 9"),
    "labels as text": (lambda x, y: {"labels": y.astype(str)}, "whole numbers"),
    "shuffled labels": (lambda x, y: {"labels": y[::-1]}, "as it would by chance"),
    "few names": (lambda x, y: {"classes": ["a", "b"]}, "10 distinct class names"),
    "equal names": (lambda x, y: {"classes": ["a"] * 10}, "10 distinct class names"),
    "a preset": (lambda x, y: {"preset": "foto"}, "foto"),
    "a section": (lambda x, y: {"params": {"train.epochs": 1}}, "takes no train.epochs"),
    "a key": (lambda x, y: {"params": {"detector.fp": 0.1}}, "detector.fp"),
    "a rate": (lambda x, y: {"params": {"detector.fpr": 0.001}}, "needs 999 to calibrate on"),
    "a detector": (lambda x, y: {"params": {"detector.name": "batr"}}, "detector.name is 'batr'"),
    "an alarm": (lambda x, y: {"params": {"detector.alarms": ["x"]}}, "detector.alarms is 'x'"),
    "a signal": (lambda x, y: {"params": {"detector.signals": ["x"]}}, "detector.signals is 'x'"),
    "a layer": (lambda x, y: {"params": {"detector.layers": ["conv9"]}}, "conv9"),
    "a device": (lambda x, y: {"device": "tpu"}, "tpu"),
    "an absent class": (
        lambda x, y: {"images": x[y != 3], "labels": y[y != 3], "preset": "mnist-5k"},
        "references of every class",
    ),
    "no success": (
        lambda x, y: {"params": QUICK | {"attack.eps": 0, "detector.evaluation_only": ["cw"]}},
        "nothing to fit a detector on",
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused_with_its_cause(case):
    (change, cause), (images, labels) = BAD[case], (each[:100] for each in digits("fit"))
    with pytest.raises(bater.InputError, match=cause):
        bater.fit(**{"model": trained(), "images": images, "params": QUICK} | change(images, labels))
