"""PGD on a served ResNet-18's photos of mixed sizes: one at a time, and batched by size."""

import argparse
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import torchvision

from bater.attacks.standard.run import attack_table
from bater.data.originals import file_column, preprocess_photos
from bater.data.store import FILE, FIT, ImageInfo, ImageTable, pixel_column, write_images
from bater.models.bayesian import BayesianNetwork
from bater.models.classifier import Classifier
from bater.models.devices import resolve_device
from bater.runtime.description import NetworkSpec
from bater.settings import AttackSettings, Preprocessing
from stages.runner import keep_freed_memory

SIZES = [(375, 500), (500, 375), (333, 500)]
STEPS = Preprocessing(resize=[256], crop=[224, 224], interpolation="bilinear")
INFO = ImageInfo("photos", ["a", "b"], (3, 224, 224), preprocessing=STEPS)


def photo_table(path: Path, count: int) -> ImageTable:
    """Write photos of noise, whose sizes take turns. The time does not depend on what they show."""
    rng = np.random.default_rng(0)
    photos = [rng.integers(256, size=(3, *size), dtype=np.uint8) for size in islice(cycle(SIZES), count)]
    columns = {"source": range(count), "side": [FIT] * count, "label": [0] * count}
    images = {FILE: file_column(photos), "pixels": pixel_column(preprocess_photos(photos, STEPS))}
    write_images(path, [pa.table(columns | images)], INFO)
    return ImageTable(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=24)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    keep_freed_memory()
    device = resolve_device(arguments.device)
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    spec = NetworkSpec(
        name="torchvision/resnet18",
        mode="unchanged",
        classes=INFO.classes,
        shape=INFO.shape,
        preprocessing=STEPS,
    )
    network = BayesianNetwork(Classifier(spec, torchvision.models.resnet18(num_classes=2)), {})
    network.to(device).eval().requires_grad_(False)
    with tempfile.TemporaryDirectory() as folder:
        clean, seconds = photo_table(Path(folder, "clean"), arguments.images), {}
        for size, steps in (8, 1), (1, arguments.steps), (8, arguments.steps):  # the first warms up
            settings = AttackSettings.model_validate(
                {"eps": 4 / 255, "batch_size": size, "pgd": {"steps": steps}}
            )
            start = clock()
            attack_table("pgd", settings, network, clean, 0, Path(folder, "attacked"))
            seconds[size] = clock() - start
    print(f"On {device}, batches by size are {seconds[1] / seconds[8]:.2f}x as fast as single photos.")


if __name__ == "__main__":
    main()
