"""Split a folder of photos into `unlabelled`, `unseen` and `training`, which is sorted by class."""

import argparse
import hashlib
import shutil
from pathlib import Path

_SIZES = {"unlabelled": 700, "unseen": 300, "training": 1500}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    for part, size in _SIZES.items():
        parser.add_argument(f"--{part}", type=int, default=size)
    arguments = parser.parse_args()
    files = sorted(
        arguments.photos.rglob("*.jpg"), key=lambda file: hashlib.sha256(file.name.encode()).digest()
    )
    parts = [part for part in _SIZES for _ in range(vars(arguments)[part])]
    for number, (file, part) in enumerate(zip(files, parts, strict=False)):
        folder = arguments.out / part / (file.parent.name if part == "training" else "")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number:04}.jpg")


if __name__ == "__main__":
    main()
