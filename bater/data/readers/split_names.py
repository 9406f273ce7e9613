"""Rules that tell from the name of a file, a folder or an array which split it holds."""

import re
from collections.abc import Iterable, Mapping

from bater.core.errors import InputError, listing

_TRAIN = r"train(?:ing)?(?:val(?:id(?:ation)?)?)?"
_HELD_OUT = r"val(?:id(?:ate|ation)?)?|dev|test(?:ing)?|t10k|eval(?:uation)?|holdout|heldout"
_SPLIT = re.compile(rf"(?:{_TRAIN}|(?P<held_out>{_HELD_OUT}))(?:(?:data|set|dataset|image|img|split)s?)?\d*")
# Pairs of words that name one split.
_JOINED = re.compile(r"\b(?:(train|training) (?:and )?(?=val)|(hold|held) (?=out\b))")


def _words(name: str) -> list[str]:
    spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return _JOINED.sub(r"\1\2", spaced).split()


def is_split_name(name: str) -> bool:
    """Return whether the whole name is that of a split, such as "val", "training_set" or "Test2017"."""
    return _SPLIT.fullmatch("".join(_words(name))) is not None


def split_in(name: str) -> str:
    """Return the last word of the name that names a split, as "train" does in "cars_train", or else ""."""
    return next((word for word in reversed(_words(name)) if _SPLIT.fullmatch(word)), "")


def is_held_out(name: str) -> bool:
    """Return whether the name, such as "test" or "val", marks images that are not for training."""
    match = _SPLIT.fullmatch(split_in(name))
    return match is not None and match["held_out"] is not None


def are_splits(names: Iterable[str]) -> bool:
    """Return whether folders with these names are splits. One word, as in "freight_train", is not enough."""
    names = set(names)
    if all(map(is_split_name, names)):
        return bool(names)
    return all(map(split_in, names)) and len(set(map(is_held_out, names))) == 2


def require_known_splits(splits: Mapping[str, str]) -> None:
    """Raise an InputError for files of an unknown split beside training files, or beside other such shards.

    `splits` maps each file's name to the result of `split_in`.
    """
    unknown = [name for name, split in splits.items() if not split]
    training = [name for name, split in splits.items() if split and not is_held_out(split)]
    # Hugging Face names a shard SPLIT-00000-of-00003.
    shards = {found[1] for name in unknown if (found := re.search(r"([^/\\]+)-\d{5}-of-\d{5}", name))}
    if unknown and (training or len(shards) > 1):
        beside = f", beside {listing(training, 2)}," if training else ""
        raise InputError(
            f"{listing(unknown, 3)}{beside} may hold training images or held-out ones. Put train, val or "
            "test in each file's name, or move it out of data.path."
        )
