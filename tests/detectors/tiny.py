"""Detectors that take a moment to build: three classes, told apart by where a bright bar lies."""

import copy
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import nn

from bater.detectors.detector import Detector
from bater.models.architectures import lenet
from bater.models.bayesian import BayesianNetwork, gaussian_parameters
from bater.models.classifier import Classifier
from bater.models.model import CLASSIFIER, Model
from bater.runtime.alarms import Alarm, LogisticHead, Regression
from bater.runtime.calibration import Calibration
from bater.runtime.description import CUSTOM, Description, NetworkSpec
from bater.settings import FeatureSettings, SampleSettings
from bater.signals import signal_class
from bater.signals.quantiles import by_pass
from bater.signals.recipes import recipe_named
from bater.signals.sampling import Sampler, make_signals
from bater.signals.signal import Options, References

SHAPE = (1, 16, 16)
CLASSES = ["top", "=middle", "bottom"]
LAYERS = ["conv1", "logits"]
SIZES = {"conv1": 576, "logits": 3}
WIDTH = 0.2


class Own(nn.Module):
    """A user's network, with batch norm, dropout and an in-place ReLU."""

    def __init__(self, num_classes=3):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, 3, stride=2)
        self.norm = nn.BatchNorm2d(4)
        self.relu = nn.ReLU(inplace=True)
        self.drop = nn.Dropout(0.2)
        self.logits = nn.Linear(4 * 7 * 7, num_classes)

    def forward(self, images):
        return self.logits(self.drop(self.relu(self.norm(self.conv1(images))).flatten(1)))


def pictures(count, seed=0):
    """Clean uint8 images. Image i is of class i % 3."""
    images = np.random.default_rng(seed).integers(0, 80, (count, *SHAPE), np.uint8)
    for label in range(3):
        images[label::3, :, 2 + 4 * label : 6 + 4 * label] += 160
    return images


def noise(count, seed=0):
    """Images unlike any class, which the detectors flag."""
    return np.random.default_rng(seed).integers(0, 2, (count, *SHAPE), np.uint8) * 255


def write_pngs(folder, images):
    """Write the images into a new folder, and return its path as a command's argument."""
    folder.mkdir()
    for number, pixels in enumerate(images):
        Image.fromarray(pixels[0]).save(folder / f"{number}.png")
    return str(folder)


def floats(images):
    return torch.from_numpy(images) / 255


@cache
def _trained(custom):
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(0)
        body = Own() if custom else lenet(SHAPE, 3, WIDTH)
        images, labels = floats(pictures(30, seed=100)), torch.arange(30) % 3
        for _ in range(40):  # by hand, because importing an optimiser takes longer than all the rest
            loss = nn.functional.cross_entropy(body(images), labels)
            weights = list(body.parameters())
            for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                weight.data -= 0.2 * gradient
    return body.eval()


def trained_body(custom):
    return copy.deepcopy(_trained(custom))


@torch.no_grad()
def build_detector(mode="bayesian", custom=False, pca=0, distance="wasserstein", method="bater"):
    body = trained_body(custom)
    spec = NetworkSpec(
        name=CUSTOM if custom else "lenet", width=WIDTH, mode=mode, classes=CLASSES, shape=SHAPE
    )
    log_stds = {} if mode == "twin" else dict.fromkeys(gaussian_parameters(body), torch.tensor(-4.0))
    weights = {"conv1/distance": 50.0, "logits/distance": 1.0}
    if method == "channels":
        weights |= {"conv1/own": 1.0, "logits/rival": 1.0, "/margin": 0.1, "/log_margin": -1.0}
    if method == "combined":
        weights = {"conv1/log_distance": 1.0, "logits/mean[1]": 0.1, "conv1/roughness[0]": 1.0, "/doubt": 0.1}
        weights |= {"/contrast_movement": 1.0, "/shrink_doubt": 0.1, "/smooth_change": 1.0}
    signals = {
        name: LAYERS if signal_class(name).default_layers(SIZES) else []
        for name in recipe_named(method).signals
    }
    description = Description(
        method=method,
        network=spec,
        sample=SampleSettings(passes=3, blocks=16, pca=pca),
        features=FeatureSettings(distance=distance),
        signals=signals,
        regression=regression_of(LogisticHead(weights=weights, bias=-1.0)),
    )
    model = Model.draw(BayesianNetwork(Classifier(spec, body), log_stds), 3, seed=0)
    train = floats(pictures(60, seed=101))
    projections = {}
    for layer, outputs in model.run(model.passes, train, LAYERS if pca else []).outputs.items():
        values = by_pass(outputs).mean(1)
        projections[f"{layer}/centre"] = values.mean(0)
        projections[f"{layer}/axes"] = torch.linalg.svd(values - values.mean(0), False).Vh[:pca].T
    models = {CLASSIFIER: model}
    sampler = Sampler(
        models, make_signals(signals, Options(blocks=16)).values(), projections, of_references=True
    )
    references = References(torch.arange(60) % 3, sampler(train).summaries)
    detector = Detector(description, models, references, projections, Calibration(np.zeros(19), 0.05))
    return detector.recalibrate(pictures(199, seed=102))


def regression_of(*heads):
    """A regression of one alarm with these heads."""
    return Regression(alarms={"only": Alarm(heads=list(heads))})
