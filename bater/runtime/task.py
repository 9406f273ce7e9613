"""`Task`: what a classifier decides, and which of its mistakes an attack counts as a success."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any, Self

from bater.core.errors import InputError, did_you_mean, listing


@dataclass(frozen=True)
class Task:
    """Single-label classification. A mistake matters if the true class is `protected`, or if none is.

    The methods take NumPy arrays, pandas columns or tensors, and return the same kind.
    """

    protected: tuple[int, ...] = ()

    @classmethod
    def protecting(cls, names: Sequence[str], classes: Sequence[str], key: str = "attack.protect") -> Self:
        """Return the task that protects the classes with these names, or raise an InputError about `key`."""
        return cls(tuple(sorted({_class_number(name, classes, key) for name in names})))

    @property
    def safe_answer(self) -> int | None:
        """The answer that is never a mistake that matters: the protected class, if there is just one."""
        return self.protected[0] if len(self.protected) == 1 else None

    def decide(self, logits: Any) -> Any:
        """Return the predicted class for each row of logits or log probabilities."""
        return logits.argmax(-1)

    def matters(self, labels: Any) -> Any:
        """Return whether a wrong answer matters for each image with these labels."""
        return reduce(or_, (labels == each for each in self.protected)) if self.protected else labels >= 0

    def fooled(self, predicted: Any, labels: Any) -> Any:
        """Return whether each prediction is a mistake that matters."""
        return (predicted != labels) & self.matters(labels)

    def margin(self, logits: Any, labels: Any) -> Any:
        """Compute each label's lead in a tensor of logits. It is negative where the answer is wrong."""
        places = labels[..., None]
        return logits.gather(-1, places)[..., 0] - logits.scatter(-1, places, -float("inf")).amax(-1)


def _class_number(name: str, classes: Sequence[str], key: str) -> int:
    """Return the class with this name, or else with this synonym, as in ImageNet's "tabby, tabby cat"."""
    exact = [number for number, each in enumerate(classes) if each == name]
    synonyms = [[part.strip().casefold() for part in (each, *each.split(","))] for each in classes]
    found = exact or [number for number, each in enumerate(synonyms) if name.strip().casefold() in each]
    if not found and name.isdecimal() and int(name) < len(classes):
        return int(name)
    if len(found) > 1:
        raise InputError(f"{key} names {name!r}, which the classes {listing(found)} share. Give its number.")
    if not found:
        raise InputError(
            f"{key} names {name!r}, which is no class.{did_you_mean(name, chain(*synonyms, classes))} "
            f"The classes are {listing(each.partition(',')[0] for each in classes)}."
        )
    return found[0]


SINGLE_LABEL = Task()
