"""Split a folder of photos into `unlabelled` (700), `unseen` (300) and `training` (the rest, by class)."""

import argparse
import hashlib
import shutil
from pathlib import Path

_UNLABELLED, _UNSEEN, _MOST_TRAINING = 700, 300, 1500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    files = sorted(
        arguments.photos.rglob("*.jpg"), key=lambda file: hashlib.sha256(file.name.encode()).digest()
    )
    parts = ["unlabelled"] * _UNLABELLED + ["unseen"] * _UNSEEN + ["training"] * _MOST_TRAINING
    for number, (file, part) in enumerate(zip(files, parts, strict=False)):
        folder = arguments.out / part / (file.parent.name if part == "training" else "")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number:04}.jpg")


if __name__ == "__main__":
    main()
