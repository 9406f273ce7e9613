"""Export twenty architectures to ONNX, and take each from `bater init` through `fit` to a scan.

    python -m benchmarks.production.architectures PHOTOS WORK [NAME...]

The networks are untrained and take 64 pixels, since only the route is judged. They alternate between
PyTorch's two exporters. The stages run in this process, to save their starts.
"""

import argparse
import contextlib
import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from PIL import Image

import bater
from bater.cli.main import main as command
from bater.workflow import documents
from benchmarks.production.labels import QUICK

SIDE = 64
OF_TIMM = "resnet18 resnext26ts seresnet18 densenet121 mobilenetv2_100 mobilenetv3_large_100 efficientnet_b0 "
OF_TIMM += (
    "tf_efficientnet_lite0 regnety_002 convnext_atto vit_tiny_patch16_224 deit_tiny_distilled_patch16_224 "
)
OF_TIMM += "swin_tiny_patch4_window7_224 mobilevit_xxs ghostnet_050 poolformer_s12 levit_128s"
NAMES = [*OF_TIMM.split(), "shufflenet_v2_x0_5", "squeezenet1_1", "googlenet"]


def varied_network(name: str, photos: torch.Tensor) -> torch.nn.Module:
    """Build an untrained network whose batch norms spread the photos over five classes."""
    if name in OF_TIMM.split():
        size: dict[str, Any] = {"img_size": SIDE} if timm.get_pretrained_cfg(name).fixed_input_size else {}  # type: ignore[union-attr]
        network = timm.create_model(name, num_classes=5, **size)
    else:
        options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        network = torchvision.models.get_model(name, num_classes=5, **options)
    network = torch.nn.Sequential(network, torch.nn.BatchNorm1d(5, eps=1e-30)).eval().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.train().momentum = 1.0
    network(photos)
    return network.eval()


def try_one(name: str, photos: Path, new_exporter: bool) -> str:
    files = sorted(photos.iterdir())
    pixels = torch.tensor(np.array([Image.open(each) for each in files])).permute(0, 3, 1, 2) / 255
    network = varied_network(name, pixels)
    torch.onnx.export(network, (pixels[:1],), "model.onnx", dynamo=new_exporter, verbose=False)
    steps = ["--resize", f"{SIDE}x{SIDE}", "--interpolation", "cv2-linear", "--mean", "0", "--std", "1"]
    if command(["init", "project", "--data", str(photos), "--model", "model.onnx", "--fpr", "0.1", *steps]):
        return "refused"
    os.chdir("project")
    params = documents.read(Path("params.yaml").read_text())
    for key, value in [*QUICK.items(), ("detector.corruptions", list[str]())]:
        if "extra" in key and not params["attack"]["extra"]:  # a model without gradients has none
            continue
        change: Any = value
        for part in reversed(key.split(".")):
            change = {part: change}
        documents.overlay(params, change)
    Path("params.yaml").write_text(documents.render(params))
    sets = ["clean", "fgsm", "pgd", "cw", *params["attack"]["extra"]]
    stages = [
        "check",
        "prepare",
        "train",
        "randomise",
        "references",
        *(f"attack {each}" for each in sets[1:]),
    ]
    for stage in [*stages, *(f"{step} {each}" for step in ("sample", "features") for each in sets), "fit"]:
        command(["stage", *stage.split()])
    detector = bater.load("models/detector")
    same = (detector.scan(detector.read(files)).label == network(pixels).argmax(1).numpy()).sum()
    gradients = detector.description.network.no_gradient or "With gradients."
    return f"{same} of {len(files)} labels equal. {gradients}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    args = parser.parse_args()
    (small := (work := args.work.resolve()) / "photos").mkdir(parents=True)
    for photo in sorted(args.photos.glob("*.jpg"))[:84]:
        Image.open(photo).resize((SIDE, SIDE)).save(small / f"{photo.stem}.png")
    for name in args.names:
        (work / name).mkdir()
        torch.manual_seed(0)
        try:
            with contextlib.chdir(work / name), contextlib.redirect_stdout(io.StringIO()):
                result = try_one(name, small, NAMES.index(name) % 2 == 0)
        except SystemExit as error:
            result = str(error)
        print(f"{name}: {result}", flush=True)
        shutil.rmtree(work / name)


if __name__ == "__main__":
    main()
