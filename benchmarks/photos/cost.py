"""What a scan costs, against one plain pass of the model on inputs that are already prepared."""

import argparse
from functools import partial
from pathlib import Path

import torch
from PIL import Image

import bater
from benchmarks.photos.served import load_model, transform_of
from benchmarks.timing import in_turns
from stages.runner import keep_freed_memory


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("detectors", type=Path, nargs="+")
    arguments = parser.parse_args()
    keep_freed_memory()
    model, detectors = (
        load_model(),
        {each.description.method: each for each in map(bater.load, arguments.detectors)},
    )
    for size, rounds in ((32, 9), (1, 41)):
        files = sorted(arguments.photos.glob("*.jpg"))[:size]
        inputs = torch.stack([transform_of(model)(Image.open(file).convert("RGB")) for file in files])
        works = {"model": partial(model, inputs.contiguous(memory_format=torch.channels_last))}
        works |= {name: partial(each.scan, each.read(files)) for name, each in detectors.items()}
        times = in_turns(works, rounds)
        print(
            f"{size} at once:", ", ".join(f"{name} {times[name] / times['model']:.2f}x" for name in detectors)
        )


if __name__ == "__main__":
    main()
