"""Fine-tune the last block and the head of a timm model on class folders, to have a model of one's own."""

import argparse
from pathlib import Path

import timm
import torch
from safetensors.torch import save_model
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from benchmarks.photos.served import MODEL, transform_of, with_side

_TRAINED = ("layer4", "fc", "blocks.5", "conv_head", "classifier")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path, help="a safetensors file")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--side", type=int, help="of the input, if not the published one")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    photos = ImageFolder(arguments.photos)
    # In eval mode, so that so few steps leave the batch statistics alone.
    model = timm.create_model(arguments.model, pretrained=True, num_classes=len(photos.classes)).eval()
    model.to(device := "cuda" if torch.cuda.is_available() else "cpu")
    photos.transform = transform_of(with_side(model, arguments.side))
    for name, parameter in model.to(memory_format=torch.channels_last).named_parameters():
        parameter.requires_grad_(name.startswith(_TRAINED))
    batches = DataLoader(photos, 16, shuffle=True)
    optimiser = torch.optim.Adam(parameter for parameter in model.parameters() if parameter.requires_grad)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-4, arguments.epochs * len(batches))
    for epoch in range(arguments.epochs):
        correct = 0
        for images, labels in batches:
            logits = model(images.to(device)).cpu()
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimiser.step()
            schedule.step()
            correct += int((logits.argmax(1) == labels).sum())
        print(f"epoch {epoch + 1}: training accuracy {correct / len(photos):.1%}", flush=True)
    described = {"model": arguments.model, "side": str(arguments.side or "")}
    save_model(model.to(memory_format=torch.contiguous_format), str(arguments.out), described)


if __name__ == "__main__":
    main()
