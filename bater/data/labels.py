"""Matching a user's labels to a served model's classes, and checking them against its answers."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bater.core.errors import InputError, did_you_mean, listing
from bater.data.classes import require_no_missing_value, require_own_names
from bater.data.readers.source import Source

# The share of the way from chance to 100% below which an accuracy casts doubt on the labels.
_NEAR_CHANCE = 0.15
_COUNT_FROM_0 = "The model's classes count from 0, so subtract 1 from each label."


@dataclass(frozen=True)
class Labels:
    """Each photo's class number, or None where the model's answers must stand in, and the class names.

    `note` says why the answers stand in, or that the labels named the classes. It is otherwise empty.
    `by_number` says that every label was a class number. `labels_file` is the name of the CSV that the labels
    are from, or "" if they are the data's own, such as the names of its folders.
    """

    numbers: np.ndarray | None
    classes: list[str]
    note: str = ""
    by_number: bool = False
    labels_file: str = ""


def match_labels(
    source: Source, classes: Sequence[str], aliases: Sequence[Sequence[str]], named: bool
) -> Labels:
    """The source's labels as classes of the model. `class_numbers` describes the arguments."""
    given, file = [label for part in source.parts for label in part.labels], source.labels_file
    labels = class_numbers(given, classes, aliases, named, file is not None, source.classes)
    return replace(labels, labels_file=file.name if file else "")


def confirm_labels(labels: Labels, positions: np.ndarray, answers: np.ndarray) -> tuple[Labels, list[str]]:
    """The labels to go on with, given the model's answers at `positions`, and lines for the console.

    Folders called 1, 2, 3 are often batches. So numbers that the model does not bear out are not used.
    """
    lines: list[str] = []
    if labels.numbers is not None:
        lines = check_labels(labels, positions, answers)
        accuracy = np.mean(answers == labels.numbers[positions])
        if labels.labels_file or not labels.by_number or accuracy >= _plausible_accuracy(labels):
            origin = labels.labels_file or "the data's classes"
            return labels, [f"Labels: from {origin}. {labels.note}".strip(), *lines]
        note = "the data's classes are numbers that the model does not bear out"
        labels = Labels(None, labels.classes, note)
    return labels, [f"Labels: the model's own answers stand in, since {labels.note}.", *lines]


def class_numbers(
    labels: Sequence[str],
    classes: Sequence[str],
    aliases: Sequence[Sequence[str]],
    named: bool,
    from_file: bool = False,
    declared: Sequence[str] = (),
) -> Labels:
    """Match each photo's label to one of the model's classes, or raise an InputError.

    A label matches by name, else ignoring case and with `_` as a space, else by an alias, else by number.

    Args:
        labels: Each photo's label, or "" for each if there are none.
        classes: The model's class names, in the order of its outputs.
        aliases: Other names for each class. It may be empty.
        named: False if `classes` are only numbers. As many distinct names as classes then name them.
        from_file: Whether the labels are from a CSV. If not, and under half of the distinct ones match, they
            are taken for folders that have nothing to do with the model's classes.
        declared: The data set's own class order, for a model that is not `named`. The default is to sort.
    """
    distinct, classes = sorted(set(labels)), list(classes)
    if not any(distinct):
        return Labels(None, classes, "the photos have no labels")
    require_own_names(declared, distinct)
    is_number = [_number(label) is not None for label in distinct]
    numeric = all(is_number)
    # In a CSV of numbers, a word such as "n/a" is a mistake. Folders may well be 0 to 9 and a to z.
    if not named and not (any(is_number) if from_file else numeric):
        order = list(declared) if len(declared) == len(classes) else distinct
        if len(order) == len(classes):
            require_no_missing_value(distinct, "name all the classes in served.class_names")
            number = {name: place for place, name in enumerate(order)}
            note = f"The model has no class names, so they are taken to be, in order: {listing(order)}."
            return Labels(np.array([number[label] for label in labels], np.int64), order, note)

    fits = _fitting_classes(distinct, classes, aliases)
    unknown = [label for label in distinct if not fits[label]]
    if numeric and unknown and _count_from_1(distinct, len(classes)):
        raise InputError(
            f"The labels count from 1: none is 0, and the highest is {len(classes)}. {_COUNT_FROM_0}"
        )
    if not from_file and 2 * len(unknown) > len(distinct):
        return Labels(None, classes, f"the folder names ({listing(distinct, 5)}) are not the model's classes")
    if unknown:
        raise InputError(_unknown_labels(unknown, len(distinct), classes, named))
    if several := [f"{label!r} (classes {listing(fit)})" for label, fit in fits.items() if len(fit) > 1]:
        raise InputError(
            f"Some labels fit several of the model's classes: {listing(several, 5)}. "
            "Label those photos by class number."
        )
    numbers = np.array([fits[label][0] for label in labels], np.int64)
    return Labels(numbers, classes, by_number=all(fits[label] == [_number(label)] for label in distinct))


def check_labels(labels: Labels, positions: np.ndarray, answers: np.ndarray) -> list[str]:
    """Compare the labels at `positions` with the model's answers, and return lines for the console.

    Numbers that count from 1 raise an InputError. An accuracy near chance gets a warning.
    """
    assert labels.numbers is not None
    given = labels.numbers[positions]
    accuracy, shifted = np.mean(answers == given), np.mean(answers == given - 1)
    chance, plausible = 1 / len(labels.classes), _plausible_accuracy(labels)
    if labels.by_number:
        _require_numeric_order(labels, given, answers)
    if labels.by_number and labels.numbers.min() > 0 and shifted > max(2 * accuracy, plausible):
        raise InputError(
            f"The labels count from 1: the model agrees with {accuracy:.0%} of them as they are, and with "
            f"{shifted:.0%} when 1 is subtracted. {_COUNT_FROM_0}"
        )
    found = f"The model agrees with {accuracy:.0%} of the {len(given)} labels that were checked"
    if accuracy >= plausible:
        return [f"{found}."]
    return [
        f"warning: {found}, and chance gives {chance:.1%}. Check the labels, the order of the classes and "
        "the preprocessing. If the photos' folders are no classes, put the photos in one folder."
    ]


def _plausible_accuracy(labels: Labels) -> float:
    chance = 1 / len(labels.classes)
    return chance + _NEAR_CHANCE * (1 - chance)


def _require_numeric_order(labels: Labels, given: np.ndarray, answers: np.ndarray) -> None:
    """Refuse numbers that the model learnt as folder names, which torchvision sorts as 0, 1, 10, 2."""
    assert labels.numbers is not None
    as_text = sorted(np.unique(labels.numbers).tolist(), key=str)
    if as_text == sorted(as_text):
        return
    accuracy = np.mean(answers == given)
    reordered = np.mean(answers == [as_text.index(number) for number in given.tolist()])
    if reordered > max(2 * accuracy, _plausible_accuracy(labels)):
        raise InputError(
            f"The labels may be class numbers, and then the model agrees with {accuracy:.0%}. Or they "
            f"are names sorted as text ({listing(as_text, 4)}), and then it agrees with {reordered:.0%}. "
            "Number them in the order of the model's outputs, or list them so in served.class_names."
        )


def _fitting_classes(
    labels: list[str], classes: list[str], aliases: Sequence[Sequence[str]]
) -> dict[str, list[int]]:
    """For each label, the classes that it fits by the first kind of match that gives any."""
    exact, plain, alias = (defaultdict[str, set[int]](set) for _ in range(3))
    for number, name in enumerate(classes):
        exact[name].add(number)
        plain[_plain(name)].add(number)
    for number, names in enumerate(aliases):
        for name in names:
            alias[_plain(name)].add(number)

    def fitting(label: str) -> list[int]:
        number = _number(label)
        by_number = [number] if number is not None and number < len(classes) else []
        return sorted(exact[label] or plain[_plain(label)] or alias[_plain(label)] or by_number)

    return {label: fitting(label) for label in labels}


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def _number(label: str) -> int | None:
    return int(label) if re.fullmatch(r"[0-9]{1,18}", label) else None


def _count_from_1(labels: list[str], classes: int) -> bool:
    numbers = [int(label) for label in labels]
    return min(numbers) > 0 and max(numbers) == classes


def _unknown_labels(unknown: list[str], distinct: int, classes: list[str], named: bool) -> str:
    problem = f"Some labels are no class of the model: {listing(map(repr, unknown))}."
    numbers = f"numbers from 0 to {len(classes) - 1}"
    if named:
        return (
            f"{problem}{did_you_mean(unknown[0], classes)} Use its class names ({listing(classes, 3)}), "
            f"or {numbers}."
        )
    return (
        f"{problem} It has {len(classes)} classes without names, and there are {distinct} distinct labels. "
        f"Use {numbers}, or name the classes in served.class_names."
    )
