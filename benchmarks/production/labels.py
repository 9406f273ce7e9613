"""Save six models as teams do, fit a detector for each, and compare its labels with the production code's.

    python -m benchmarks.production.labels PHOTOS WORK [KIND...]

It needs albumentations and pytorch-lightning. The fit is on 64 photos, since only the labels are judged.
"""

import argparse
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import ExifTags, Image

import bater
from benchmarks.production import pipelines

RESNET, VIT = "resnet18.a1_in1k", "google/vit-base-patch16-224"
QUICK = {"attack.cw.images": 4, "attack.cw.steps": 5, "attack.pgd.images": 12, "attack.pgd.steps": 2}
QUICK |= {"attack.extra.pgd_faint.images": 4, "attack.fgsm.images": 12}

# The flags of `bater init`, and the production code from a path to a label.
Served = tuple[list[str], Callable[[str], Any]]


def preprocess(name: str) -> list[str]:
    return ["--preprocess", f"{pipelines.__file__}:{name}"]


def running(network: torch.nn.Module, prepare: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda path: network.eval()(torch.as_tensor(prepare(path))[None]).argmax()


def onnx() -> Served:
    import onnxruntime

    network = timm.create_model(RESNET, pretrained=True).eval()
    torch.onnx.export(network, (torch.rand(1, 3, 224, 224),), "model.onnx", input_names=["x"], verbose=False)
    session = onnxruntime.InferenceSession("model.onnx")
    flags = ["--model", "model.onnx", *preprocess("opencv")]
    return flags, lambda path: np.argmax(session.run(None, {"x": pipelines.opencv(path)[None]})[0])


def pth() -> Served:
    torch.save((network := timm.create_model(RESNET, pretrained=True)).state_dict(), "model.pth")
    flags = ["--model", "timm/resnet18", "--weights", "model.pth", *preprocess("albumentations")]
    return flags, running(network, pipelines.albumentations)


def lightning() -> Served:
    import pytorch_lightning as pl

    class Module(pl.LightningModule):
        def __init__(self, folder: Path, options: argparse.Namespace) -> None:
            super().__init__()
            self.save_hyperparameters()
            self.model = timm.create_model(RESNET, pretrained=True).eval()
            self.criterion = torch.nn.CrossEntropyLoss(torch.ones(1000))

        def training_step(self, images: torch.Tensor) -> torch.Tensor:
            return self.criterion(self.model(images), torch.tensor([0, 1]))

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.Adam(self.parameters(), 1e-6)

    trainer = pl.Trainer(max_steps=1, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(module := Module(Path("data"), argparse.Namespace(lr=1e-6)), iter([torch.rand(2, 3, 64, 64)]))
    trainer.save_checkpoint("last.ckpt")
    flags = ["--model", "timm/resnet18", "--weights", "last.ckpt", *preprocess("torchvision")]
    return flags, running(module.model, pipelines.torchvision)


def timm_folder() -> Served:
    network: Any = timm.create_model(RESNET, pretrained=True)
    network.pretrained_cfg |= {"input_size": (3, 160, 160), "crop_pct": 0.9}
    timm.models._hub.save_for_hf(network, "saved", safe_serialization=True)
    network = timm.create_model("local-dir:saved", pretrained=True)
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return ["--model", "saved"], running(network, lambda path: steps(Image.open(path).convert("RGB")))


def lora() -> Served:
    import peft
    import transformers

    base = transformers.AutoModelForImageClassification.from_pretrained(VIT)
    config = peft.LoraConfig(r=8, target_modules="all-linear", modules_to_save=["classifier"])
    adapted = peft.get_peft_model(base, config).eval()
    for name, weight in adapted.named_parameters():  # untrained, but enough to change many labels
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    adapted.save_pretrained("adapter")
    processor = transformers.AutoImageProcessor.from_pretrained(VIT)
    load = transformers.image_utils.load_image
    return ["--model", "adapter"], lambda path: adapted(
        **processor(load(path), return_tensors="pt")
    ).logits.argmax()


def grey() -> Served:
    network = timm.create_model(RESNET, pretrained=True, in_chans=1)
    torch.save({"epoch": 9, "model_state_dict": network.state_dict()}, "grey.pt")
    return ["--model", "timm/resnet18", "--weights", "grey.pt", *preprocess("grey")], running(
        network, pipelines.grey
    )


KINDS = {each.__name__: each for each in (onnx, pth, lightning, timm_folder, lora, grey)}


def write_mixed(photos: list[Path], out: Path) -> None:
    """Write each photo with random sides from 90 to 1,500 pixels. A tenth lie on their side, by a tag."""
    rng = np.random.default_rng(0)
    out.mkdir(parents=True)
    for number, photo in enumerate(photos):
        size = np.exp(rng.uniform(np.log(130), np.log(1050)) + rng.uniform(-0.35, 0.35, 2)).astype(int)
        (exif := Image.Exif())[ExifTags.Base.Orientation] = 1 if number % 10 else 6
        image = Image.open(photo).resize(tuple(size)).convert("RGB" if number % 17 else "L")
        image.save(out / f"{number}.{'jpg' if number % 7 else 'png'}", exif=exif)


def fit(flags: list[str], photos: Path) -> bater.Detector:
    """Make a project in the working folder, fit its detector with few attacks, and return that."""
    subprocess.run(["bater", "init", "project", "--data", photos, "--fpr", "0.1", *flags], check=True)
    changes = [f"--set-param={key}={value}" for key, value in QUICK.items()]
    subprocess.run(["dvc", "exp", "run", "--quiet", "fit", *changes], cwd="project", check=True)
    return bater.load("project/models/detector")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    args = parser.parse_args()
    photos, work = sorted(args.photos.resolve().glob("*.jpg")), args.work.resolve()
    if not (work / "mixed").exists():
        write_mixed(photos, work / "mixed")
        (work / "few").mkdir()
        for photo in photos[:64]:
            shutil.copy(photo, work / "few")
    for kind in args.kinds:
        (work / kind).mkdir()
        os.chdir(work / kind)
        torch.manual_seed(0)
        flags, label_of = KINDS[kind]()
        detector, files = fit(flags, work / "few"), sorted((work / "mixed").iterdir())
        with torch.no_grad():
            # The detector's own classifier, without the cost of its alarms. A scan of a few confirms it.
            ours = [
                int(detector.classifier(torch.tensor(detector.read([file])) / 255).argmax()) for file in files
            ]
            assert detector.scan(detector.read(files[:16])).label.tolist() == ours[:16]
            same = sum(label == int(label_of(str(file))) for label, file in zip(ours, files, strict=True))
        print(f"{kind}: {same} of {len(files)} labels are equal, in {len(set(ours))} classes", flush=True)


if __name__ == "__main__":
    main()
