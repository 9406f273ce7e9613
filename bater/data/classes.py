"""Checks of a data set's classes, and descriptions of its classes and splits for the console."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from bater.core.errors import InputError, did_you_mean, listing
from bater.core.text import printable
from bater.data.readers.source import Source

# How pandas, NumPy, R and spreadsheets write a missing value. "none" is left out, as a usual class.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_MOST_LISTED = 20


def chosen_classes(present: list[str], wanted: list[str]) -> list[str]:
    """Check and return the classes to train on: those `wanted` in data.classes, or else all `present`."""
    if missing := [name for name in wanted if name not in present]:
        raise InputError(
            f"data.classes names {listing(map(repr, missing))}, which the data does not have."
            f"{did_you_mean(missing[0], present)} It has {listing(present)}."
        )
    if repeated := [name for name, count in Counter(wanted).items() if count > 1]:
        raise InputError(f"The class {listing(map(repr, repeated))} is listed twice in data.classes.")
    classes = wanted or present
    require_own_names(present, classes)
    if not wanted:
        require_no_missing_value(classes, "list all the classes in data.classes")
    if len(classes) < 2:
        raise InputError(f"A classifier needs two classes or more. Found: {listing(classes) or 'none'}.")
    return classes


def label_numbers(source: Source, classes: list[str]) -> np.ndarray:
    """Return the index in `classes` of each image's class, or -1 if it is not there."""
    number = {name: label for label, name in enumerate(classes)}
    return np.array([number.get(label, -1) for part in source.parts for label in part.labels], np.int64)


def require_own_names(declared: Sequence[str], used: Collection[str]) -> None:
    """Raise an InputError if the data set gives the name of a class in use to several labels."""
    counts = Counter(declared)
    if name := next((name for name in used if counts[name] > 1), None):
        labels = [label for label, each in enumerate(declared) if each == name]
        raise InputError(
            f"The data gives the same name, {name!r}, to the labels {listing(labels)}, so their images "
            "cannot be told apart. Give each label a name of its own where the data declares them."
        )


def require_no_missing_value(names: Sequence[str], mend: str) -> None:
    """Raise an InputError for a class named like a missing value, as "n/a". `mend` says how to keep it."""
    if found := [name for name in names if name.strip().lower() in _MISSING]:
        raise InputError(
            f"The label {found[0]!r} may be a missing value or a class. If it is missing, leave those images "
            f"out. If it is a class, {mend}."
        )


def describe_classes(classes: list[str]) -> list[str]:
    """Return lines for the console that list the classes, in the order of the network's outputs."""
    lines = [f"Classes ({len(classes):,}): {printable(listing(classes, _MOST_LISTED))}."]
    if all(name.isdecimal() for name in classes) and classes != sorted(classes, key=int):
        lines.append(
            "These numbers are names, and the outputs follow the order shown; torchvision also sorts folders "
            "as text. If your network has them in numeric order, list them so in data.classes."
        )
    return lines


def describe_splits(source: Source) -> list[str]:
    """Return lines for the console on the splits that the data came with, and any notes of its reader."""
    sizes = Counter[tuple[bool, str]]()
    for part in source.parts:
        sizes[part.held_out, part.split or "no name"] += len(part.labels)
    if len({held_out for (held_out, _), size in sizes.items() if size}) < 2:
        found = [name for _, name in sizes if name != "no name"]
        text = f"{'only ' + listing(found) if found else 'none'}, so data.holdout says how much is held out"
    else:
        uses = {False: "for training", True: "held out"}
        text = ", ".join(f"{name} ({size:,}, {uses[held]})" for (held, name), size in sizes.items())
    return list(map(printable, [f"Splits in the data: {text}.", *source.notes]))
