"""Attack a folder of photos with torchattacks and Foolbox, and save each attack's files in a folder."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import foolbox
import torch
import torchattacks
from PIL import Image
from torch import nn

from benchmarks.photos import realistic
from benchmarks.photos.realistic import Attack
from benchmarks.photos.served import MODEL, Served, as_file, load_model, read_photo
from stages.runner import keep_freed_memory

LEVEL = 1 / 255
STEPS = 10
# The networks that one attack averages with. The first is the detector's own second network.
OTHERS = ("mobilenetv3_small_100.lamb_in1k", "resnet18.tv_in1k")
_BATCH = 10
# The kinds that `bater init --model` fits on, and six that it does not.
FITTED = ("fgsm_4", "pgd_4", "pgd_2", "pgd_1", "cw")
UNSEEN = ("momentum", "translations", "mirrors_and_sizes", "networks", "pgd_l2", "ddn")
_PATCHES = 5


class MirrorsAndSizes(nn.Module):
    """The mean logits of the photo and of a mirrored copy at a random size."""

    def __init__(self, served: Served) -> None:
        super().__init__()
        self.served = served

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        share = 0.7 + 0.3 * float(torch.rand(()))
        smaller = nn.functional.interpolate(
            photos.flip(3), scale_factor=share, mode="bilinear", antialias=True
        )
        return (self.served(photos) + self.served(smaller)) / 2


class Networks(nn.Module):
    """The mean log probabilities of several networks."""

    def __init__(self, networks: list[Served]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, photos: torch.Tensor) -> torch.Tensor:
        return torch.stack([network(photos).log_softmax(1) for network in self.networks]).mean(0)


def pgd(model: nn.Module, levels: float) -> Attack:
    return torchattacks.PGD(model.eval(), levels * LEVEL, levels * LEVEL / 4, STEPS)


def attacks(served: Served, others: list[Served]) -> dict[str, Attack]:
    wrapped = foolbox.PyTorchModel(served, (0, 1))
    carlini_wagner = foolbox.attacks.L2CarliniWagnerAttack(2, 30, 0.002, initial_const=0.3, abort_early=False)

    def smallest(method: foolbox.attacks.base.MinimizationAttack) -> Attack:
        def attack(photos: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            found = method.run(wrapped, photos, labels)
            # Foolbox returns black where it finds nothing.
            return found.where(found.flatten(1).any(1).view(-1, 1, 1, 1), photos)

        return attack

    return {
        "fgsm_4": torchattacks.FGSM(served, 4 * LEVEL),
        **{f"pgd_{levels}": pgd(served, levels) for levels in (4, 2, 1)},
        "cw": smallest(carlini_wagner),
        "momentum": torchattacks.MIFGSM(served, 4 * LEVEL, LEVEL, STEPS),
        "translations": torchattacks.TIFGSM(served, 4 * LEVEL, LEVEL, STEPS, len_kernel=7, diversity_prob=0),
        "mirrors_and_sizes": pgd(MirrorsAndSizes(served), 4),
        "networks": pgd(Networks([served, *others]), 4),
        "pgd_4_jpeg": pgd(served, 4),
        "smooth_8": realistic.smooth_field(served, 8 * LEVEL),
        "transfer_16_jpeg": torchattacks.DIFGSM(others[-1], 16 * LEVEL, 2 * LEVEL, STEPS, decay=1.0),
        "pgd_l2": torchattacks.PGDL2(served, 2.0, 0.5, STEPS),
        "ddn": smallest(foolbox.attacks.DDNAttack(init_epsilon=1.0, steps=20, gamma=0.1)),
    }


def batches(files: list[Path]) -> Iterator[list[Path]]:
    """A few files of one size at a time."""
    by_size = defaultdict(list)
    for file in files:
        by_size[Image.open(file).size].append(file)
    for same in by_size.values():
        yield from (same[start : start + _BATCH] for start in range(0, len(same), _BATCH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of clean photos")
    parser.add_argument("out", type=Path, help="gets a folder for each attack")
    parser.add_argument("--weights", type=Path, help="of the model, if it is fine-tuned")
    parser.add_argument(
        "--others",
        nargs="+",
        default=OTHERS,
        help="timm models, as NAME or NAME=WEIGHTS. Transfer is from the last",
    )
    parser.add_argument(
        "--attacks",
        nargs="+",
        default=[*FITTED, *UNSEEN],
        help="also pgd_4_jpeg, smooth_8, patch, transfer_16_jpeg and published_patches. A name that ends "
        "in _jpeg is saved as JPEG, at quality 75",
    )
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--patches", type=Path, help="ImageNet-Patch's files, as PNG")
    parser.add_argument("--patch-steps", type=int, default=150)
    arguments = parser.parse_args()
    keep_freed_memory()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    served = Served(load_model(MODEL, arguments.weights)).to(device)
    named = (other.partition("=") for other in arguments.others)
    known = attacks(
        served, [Served(load_model(name, Path(file) if file else None)).to(device) for name, _, file in named]
    )
    files = sorted(arguments.photos.glob("*.jpg"))[: arguments.images]
    if arguments.patches:
        known["published_patches"] = realistic.published_patches(arguments.patches, served)
    if "patch" in arguments.attacks:
        torch.manual_seed(0)
        seen = [read_photo(file).to(device) for file in files]
        targets = torch.randperm(served.model.num_classes)[:_PATCHES].tolist()  # type: ignore[call-overload]
        patches = [realistic.universal_patch(served, seen, each, arguments.patch_steps) for each in targets]
        known["patch"] = realistic.with_patches(patches)
    for name in arguments.attacks:
        (folder := arguments.out / name).mkdir(parents=True, exist_ok=True)
        start, sizes, suffix = time.process_time(), [], "jpg" if name.endswith("_jpeg") else "png"
        for number, batch in enumerate(batches(files)):
            outs = [folder / f"{file.stem}.{suffix}" for file in batch]
            if all(out.exists() for out in outs):
                continue
            torch.manual_seed(number)
            photos = torch.stack([read_photo(file) for file in batch]).to(device)
            labels = served(photos).argmax(1)
            for attacked, out in zip(known[name](photos, labels), outs, strict=True):
                as_file(attacked).save(out, compress_level=1, quality=75)
            saved = torch.stack([read_photo(out) for out in outs]).to(device)
            sizes += (saved - photos)[served(saved).argmax(1) != labels].flatten(1).norm(dim=1).tolist()
        median = torch.tensor(sizes or [torch.nan]).median()
        print(
            f"{name}: {len(sizes)} successes, median L2 {median:.2f}, {time.process_time() - start:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
