"""Class names: the user's file of them, and the other names that a class goes by."""

import re
from pathlib import Path

from bater.core.errors import InputError


def read_class_names(path: Path) -> list[str]:
    """The names in a text file with one name a line, in the order of the network's outputs."""
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"served.class_names is {path}, which cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(
            f"served.class_names is {path}, which is not UTF-8 text. Save it as UTF-8."
        ) from None
    names = [line.strip() for line in text.strip().splitlines()] or [""]
    if "" in names:
        raise InputError(
            f"served.class_names is {path}, in which name {names.index('') + 1} is blank. "
            "Write one name a line, in the order of the network's outputs."
        )
    return names


def imagenet_classes(count: int) -> tuple[list[str], list[str]]:
    """The names and the WordNet ids of the ImageNet subset with this many classes, or two empty lists."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": count})
    if subset is None:
        return [], []
    info = ImageNetInfo(subset)
    return list(info.label_descriptions()), list(info.label_names())


def aliases_of(names: list[str], ids: list[str]) -> list[list[str]]:
    """For each class, its identifier and its synonyms. ImageNet's classes get WordNet's in any library."""
    known = [[*ids[index : index + 1], *_synonyms(name)] for index, name in enumerate(names)]
    imagenet = [
        [id_, name, *_synonyms(name)] for name, id_ in zip(*imagenet_classes(len(names)), strict=True)
    ]
    shared = sum(bool(set(own) & set(other)) for own, other in zip(known, imagenet, strict=False))
    if shared >= 0.9 * len(names):  # libraries reword a few, such as "crane bird"
        known = [own + other for own, other in zip(known, imagenet, strict=True)]
    return [
        [alias for alias in dict.fromkeys(aliases) if alias != name]
        for name, aliases in zip(names, known, strict=True)
    ]


def _synonyms(name: str) -> list[str]:
    """The parts of a name such as "n01440764 tench, Tinca tinca"."""
    return [part.strip() for part in re.split(r",|(?<=^n\d{8})\s", name) if part.strip()]
