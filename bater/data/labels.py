"""Matching of a user's labels to a model's classes, and checks of those labels against its predictions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bater.core.errors import InputError, did_you_mean, listing
from bater.data.classes import require_no_missing_value, require_own_names
from bater.data.readers.source import Source

# The share of the way from chance to 100% below which an accuracy is taken for chance.
_NEAR_CHANCE = 0.15
# The share of answers that may fall on outputs which a fine-tuning is taken to have left unused.
_MOST_SPARE_ANSWERS = 0.02
_NAME_THE_OUTPUTS = "Name all outputs in order, one a line, in a file for --class-names (served.class_names)."
_COUNT_FROM_0 = "The model's classes count from 0, so subtract 1 from each label."


@dataclass(frozen=True)
class Labels:
    """Each photo's class number and the class names. `numbers` is None if the model's answers stand in.

    `note` says why the answers stand in, or that the labels named the classes. It is otherwise empty.
    `by_number` says that every label was a class number. `labels_file` is the name of the CSV that the labels
    are from, or "" if they are the data's own, such as the names of its folders. `spare_outputs` says that
    the labels named only the first classes, as they do after a fine-tuning that keeps a larger head.
    """

    numbers: np.ndarray | None
    classes: list[str]
    note: str = ""
    by_number: bool = False
    labels_file: str = ""
    spare_outputs: bool = False


def match_labels(
    source: Source, classes: Sequence[str], aliases: Sequence[Sequence[str]], named: bool
) -> Labels:
    """Match a source's labels to the model's classes. `class_numbers` describes the arguments."""
    given, file = [label for part in source.parts for label in part.labels], source.labels_file
    labels = class_numbers(given, classes, aliases, named, file is not None, source.classes)
    return replace(labels, labels_file=file.name if file else "")


def confirm_labels(labels: Labels, positions: np.ndarray, answers: np.ndarray) -> tuple[Labels, list[str]]:
    """Check labels against the model's answers at `positions`. Return the labels to use, and console lines.

    Labels that the model disagrees with raise an InputError. But if they may be the numbers of batch folders,
    they are dropped, and the model's answers stand in.
    """
    if labels.numbers is not None and _are_batches(labels, labels.numbers[positions], answers):
        labels = Labels(
            None, labels.classes, "the data's classes are numbers that the model does not bear out"
        )
    if labels.numbers is None:
        return labels, [f"Labels: the model's own answers stand in, since {labels.note}."]
    origin = labels.labels_file or "the data's classes"
    return labels, [
        f"Labels: from {origin}. {labels.note}".strip(),
        *check_labels(labels, positions, answers),
    ]


def _are_batches(labels: Labels, given: np.ndarray, answers: np.ndarray) -> bool:
    """Return whether the labels are folders such as 1, 2, 3 that only happen to be class numbers."""
    assert labels.numbers is not None
    if labels.labels_file or not labels.by_number or len(np.unique(labels.numbers)) == len(labels.classes):
        return False
    _require_numbering(labels, given, answers)
    # By folder, or one large batch could pass for the class that the model answers most.
    recalls = [np.mean(answers[given == number] == number) for number in np.unique(given)]
    return len(recalls) < 2 or bool(
        np.mean(recalls) < plausible_accuracy(len(labels.classes), given, answers)
    )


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
        named: False if `classes` are only numbers. The labels then name them, or the first of them. Or they
            all match aliases, and then each class is named by its first alias.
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
    fits = _fitting_classes(distinct, classes, aliases)
    unknown = [label for label in distinct if not fits[label]]
    # In a CSV of numbers, a word such as "n/a" is a mistake. Folders may well be 0 to 9 and a to z.
    if not named and not (any(is_number) if from_file else numeric):
        order = list(declared) if set(distinct) <= set(declared) else distinct
        if not unknown and aliases and all(aliases):
            return class_numbers(labels, [names[0] for names in aliases], aliases, True, from_file, declared)
        if len(order) <= len(classes):
            require_no_missing_value(distinct, "name all the classes in served.class_names")
            number = {name: place for place, name in enumerate(order)}
            note = f"The model has no class names, so they are taken to be, in order: {listing(order)}."
            numbers = np.array([number[label] for label in labels], np.int64)
            return Labels(
                numbers, order + classes[len(order) :], note, spare_outputs=len(order) < len(classes)
            )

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


def check_labels(
    labels: Labels, positions: np.ndarray, answers: np.ndarray, reorder: str = _NAME_THE_OUTPUTS
) -> list[str]:
    """Compare the labels at `positions` with the model's answers, and return lines for the console.

    Labels that the model agrees with no more than by chance raise an InputError. `reorder` is its advice
    for classes that are in another order.
    """
    assert labels.numbers is not None
    given = labels.numbers[positions]
    if labels.by_number:
        _require_numbering(labels, given, answers)
    accuracy = np.mean(answers == given)
    found = f"The model agrees with {accuracy:.0%} of the {len(given)} labels that were checked"
    if labels.spare_outputs and (others := np.mean(answers > labels.numbers.max())) > _MOST_SPARE_ANSWERS:
        raise InputError(
            f"The model has {len(labels.classes):,} outputs without names, and the photos have only the "
            f"classes {listing(labels.classes[: labels.numbers.max() + 1], 5)}. Those are not its first "
            f"outputs, since {others:.0%} of its answers lie beyond them. Which output is which? "
            f"{_NAME_THE_OUTPUTS}"
        )
    if accuracy < plausible_accuracy(len(labels.classes), given, answers):
        raise InputError(
            f"{found}, which is near chance. {labels.note or 'Check the labels.'} Check the weights and the "
            f"preprocessing. Is the order of the classes another? {reorder} If the photos' folders are "
            "no classes, put the photos in one folder."
        )
    return [f"{found}."]


def plausible_accuracy(classes: int, given: np.ndarray, answers: np.ndarray) -> float:
    """Return the least accuracy that is clearly above chance, even if the model uses only these classes."""
    used = np.unique(given)
    chance = max(1 / classes, np.isin(answers, used).mean() / len(used) if len(used) > 1 else 0)
    return chance + _NEAR_CHANCE * (1 - chance)


def _require_numbering(labels: Labels, given: np.ndarray, answers: np.ndarray) -> None:
    """Raise an InputError if the answers show that labels count from 1, or were sorted as 0, 1, 10, 2."""
    assert labels.numbers is not None
    accuracy, shifted = np.mean(answers == given), np.mean(answers == given - 1)
    as_text = sorted(np.unique(labels.numbers).tolist(), key=str)
    places = np.array([as_text.index(number) for number in given.tolist()])
    reordered = np.mean(answers == places)
    if as_text != sorted(as_text) and reordered > max(
        2 * accuracy, plausible_accuracy(len(labels.classes), places, answers)
    ):
        raise InputError(
            f"The labels may be class numbers, and then the model agrees with {accuracy:.0%}. Or they are "
            f"names sorted as text ({listing(as_text, 4)}), and then it agrees with {reordered:.0%}. Number "
            "them in the order of the model's outputs, or list them so in --class-names (served.class_names)."
        )
    if labels.numbers.min() > 0 and shifted > max(
        2 * accuracy, plausible_accuracy(len(labels.classes), given - 1, answers)
    ):
        raise InputError(
            f"The labels count from 1: the model agrees with {accuracy:.0%} of them as they are, and with "
            f"{shifted:.0%} when 1 is subtracted. {_COUNT_FROM_0}"
        )


def _fitting_classes(
    labels: list[str], classes: list[str], aliases: Sequence[Sequence[str]]
) -> dict[str, list[int]]:
    """Return the classes that each label matches: by exact name, else loose name, else alias, else number."""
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
    """Return the error message for labels that match no class of the model."""
    problem = f"Some labels are no class of the model: {listing(map(repr, unknown))}."
    numbers = f"numbers from 0 to {len(classes) - 1}"
    if named:
        return (
            f"{problem}{did_you_mean(unknown[0], classes)} Use its class names ({listing(classes, 3)}), "
            f"or {numbers}."
        )
    return (
        f"{problem} It has {len(classes)} classes without names, and there are {distinct} distinct labels. "
        f"Use {numbers}, or name the classes in --class-names (served.class_names)."
    )
