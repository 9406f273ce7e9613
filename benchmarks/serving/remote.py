"""A small pretrained model behind a server of our own, as an attacker without gradients sees it."""

from pathlib import Path

import numpy as np
import torch

from bater.detectors.detector import Detector
from bater.models.loaders import load_served
from bater.models.model import CLASSIFIER, Model
from bater.runtime.alarms import Alarm, LogisticHead, Regression
from bater.runtime.calibration import Calibration
from bater.runtime.description import Description
from bater.settings import FeatureSettings, ModelSettings, SampleSettings, ServedSettings
from bater.signals.signal import References
from benchmarks.serving.process import Server, binary_tensor, send

MODEL = "timm/mobilenetv3_small_100.lamb_in1k"


def plain_detector(folder: Path) -> Detector:
    """Save a detector that costs one pass of MODEL. Its scores mean nothing: only the monitor is judged."""
    model = ModelSettings(name=MODEL, mode="unchanged")
    classifier = load_served(model, ServedSettings(enabled=True), None, None).classifier
    classifier.spec = classifier.spec.model_copy(update={"mode": "twin"})
    alarm = Alarm(heads=[LogisticHead(weights={"/doubt": 1.0}, bias=0.0)])
    description = Description(
        method="margin",
        network=classifier.spec,
        sample=SampleSettings(passes=1),
        features=FeatureSettings(),
        signals={"margin": []},
        regression=Regression(alarms={"margin": alarm}),
    )
    references = References(torch.zeros(1, dtype=torch.int64), {})
    models = {CLASSIFIER: Model([classifier])}
    detector = Detector(description, models, references, {}, Calibration(np.zeros(19), 0.05))
    detector.save(folder)
    return detector


class Remote:
    """Sends one image at a time, as floats, and counts the queries and the rejections."""

    def __init__(self, server: Server) -> None:
        self.connection = server.connect()
        self.queries = self.rejections = 0

    def ask(self, image: torch.Tensor) -> tuple[int, float] | None:
        """The label and the confidence for a 1 x C x H x W image, or None if it is rejected."""
        self.queries += 1
        status, answer = send(self.connection, binary_tensor(image[0].numpy()))
        if status == 200:
            return answer["label"], answer["confidence"]
        if "near duplicate" not in answer["error"]:
            raise SystemExit(f"The server answered {status}: {answer}")
        self.rejections += 1
        return None

    def close(self) -> None:
        self.connection.close()
