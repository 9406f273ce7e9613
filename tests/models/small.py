"""Small networks and tables that the network, training and attack tests share."""

import pyarrow as pa
import torch
from torch import nn

from bater.data.store import TRAIN, ImageInfo, ImageTable, pixel_column, write_images
from bater.models.bayesian import BayesianNetwork, gaussian_parameters
from bater.models.classifier import Classifier
from bater.models.model import CLASSIFIER
from bater.runtime.description import CUSTOM, NetworkSpec
from bater.signals.batch import Batch

CPU = torch.device("cpu")
CLASSES = ["a", "b", "c"]
SHAPE = (2, 4, 4)


class Residual(nn.Module):
    """Overwrites its layers' outputs in place, and calls one ReLU three times, at two shapes."""

    def __init__(self, classes=3):
        super().__init__()
        self.first = nn.Conv2d(2, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.second = nn.Conv2d(4, 4, 3, padding=1)
        self.relu = nn.ReLU(inplace=True)
        self.dense = nn.Linear(64, 6)
        self.drop = nn.Dropout(0.2)
        self.head = nn.Linear(6, classes)
        nn.init.normal_(self.norm.running_mean, std=0.1)

    def forward(self, images):
        skip = self.relu(self.norm(self.first(images)))
        out = self.second(skip)
        out += skip
        return self.head(self.drop(self.relu(self.dense(self.relu(out).view(len(out), -1)))))


def wrap(body, log_std=-3.0, mode="bayesian", shape=SHAPE, **spec):
    """`body` as a frozen Bayesian network with one deviation throughout."""
    spec = NetworkSpec(**{"name": CUSTOM, "classes": CLASSES, **spec}, mode=mode, shape=shape)
    log_stds = {} if mode == "twin" else dict.fromkeys(gaussian_parameters(body), torch.tensor(log_std))
    return BayesianNetwork(Classifier(spec, body), log_stds).eval().requires_grad_(False)


def image_table(path, pixels, labels, splits=None):
    columns = {
        "source": [100 + row for row in range(len(pixels))],
        "side": splits or [TRAIN] * len(pixels),
        "label": pa.array(labels.numpy()),
        "pixels": pixel_column(pixels.numpy()),
    }
    write_images(path, [pa.table(columns)], ImageInfo("small", CLASSES, tuple(pixels.shape[1:])))
    return ImageTable(path)


def observe(model, images, layers):
    """The prediction and the passes' layer outputs, as a signal gets them."""
    batch = Batch(images, {CLASSIFIER: model}, layers)
    return batch.log_probabilities, batch.passes.outputs


def snapshot(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
