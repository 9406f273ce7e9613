"""The assignment of images to the splits: train, calibration, fit and evaluation."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from bater.core.errors import InputError, listing
from bater.core.seeds import step_rng
from bater.data.store import CALIBRATION, EVALUATION, FIT
from bater.settings import DataSettings

# Two to fit and two to evaluate: with fewer, no metric is defined.
FEWEST_IN_A_SPLIT = 2


@dataclass(frozen=True)
class Split:
    """The positions in the source of the training images (`train`) and of the held-out ones (`test`).

    `test_splits` names the split of each held-out image. From `split_images`, any prefix of a split holds
    the classes in their proportions.
    """

    train: np.ndarray
    test: np.ndarray
    test_splits: np.ndarray


def stratified_order(positions: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle the positions so that each class is spread evenly from the first place to the last."""
    labels = labels[positions]
    place = np.empty(len(positions))
    # Drawn class by class, so that the order does not depend on how a layout interleaves the classes.
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        place[members] = (rng.permutation(len(members)) + rng.random(len(members))) / len(members)
    return positions[np.argsort(place, kind="stable")]


def split_images(
    labels: np.ndarray, held_out: np.ndarray, classes: list[str], settings: DataSettings, seed: int
) -> Split:
    """Assign each image to a split, in a shuffled and stratified order.

    `labels` is -1 for an image to leave out. `held_out` marks the user's own test and val images.
    """
    used = labels >= 0
    if not is_users_split(held_out[used]):
        held_out = _hold_out(labels, classes, settings.holdout, step_rng(seed, "split/holdout"))
    train = stratified_order(np.flatnonzero(used & ~held_out), labels, step_rng(seed, "split/train"))
    test = stratified_order(np.flatnonzero(used & held_out), labels, step_rng(seed, "split/test"))
    require_every_class(labels[train], classes, "has no training images")
    train, test = train[: settings.train_limit or None], test[: settings.test_limit or None]
    require_every_class(labels[train], classes, "has no training images within data.train_limit")
    return Split(train, test, _held_out_splits(len(test), settings))


def split_photos(held_out: np.ndarray, data: DataSettings, seed: int) -> Split:
    """Assign photos to the splits at random, whatever their labels, for a model that is already trained.

    `held_out` marks the user's own test and val photos. With a `data.holdout` of 1 no photo is for training.
    """
    order = step_rng(seed, "split/photos").permutation(len(held_out))
    if is_users_split(held_out):
        train, test = order[~held_out[order]], order[held_out[order]]
    else:
        test, train = np.split(order, [_photos_held_out(len(order), data.holdout)])
    _require_enough_photos(len(test), held_out, data)
    train = train[:0] if data.holdout == 1 else train[: data.train_limit or None]
    test = test[: data.test_limit or None]
    return Split(train, test, _held_out_splits(len(test), data))


def is_users_split(held_out: np.ndarray) -> bool:
    """Return whether the user supplied both training images and test or val images."""
    return bool(held_out.any() and not held_out.all())


def _photos_held_out(count: int, share: float) -> int:
    return count if share == 1 else min(round(share * count), max(count - 1, 0))


def _require_enough_photos(count: int, held_out: np.ndarray, data: DataSettings) -> None:
    counts = range(1 << 60)
    needed = bisect_left(counts, FEWEST_IN_A_SPLIT, key=lambda n: min(_fit_and_evaluation_sizes(n, data)))
    purpose = (
        f"{data.calibration} to set the threshold (data.calibration), and {needed - data.calibration} to fit "
        "and evaluate the detector"
    )
    if 0 < data.test_limit < needed:
        raise InputError(
            f"data.test_limit is {data.test_limit}, and at least {needed} photos are needed: {purpose}. "
            "Raise data.test_limit, or lower data.calibration."
        )
    if count >= needed:
        return
    if is_users_split(held_out):
        found = f"There are {count} val and test photos, and at least {needed} are needed"
    elif data.holdout == 1:
        found = f"There are {count} photos, and at least {needed} are needed"
    else:
        total = bisect_left(counts, needed, key=lambda n: _photos_held_out(n, data.holdout))
        found = (
            f"There are {len(held_out)} photos, and at least {total} are needed for data.holdout = "
            f"{data.holdout:g} to hold out {needed}"
        )
    raise InputError(f"{found}: {purpose}. Add photos, or lower data.calibration.")


def _hold_out(labels: np.ndarray, classes: list[str], share: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask that holds out a random `share` of each class, with at least one image on each side."""
    held_out = np.zeros(len(labels), bool)
    for label, name in enumerate(classes):
        members = rng.permutation(np.flatnonzero(labels == label))
        if len(members) < 2:
            raise InputError(
                f"Class {name!r} has {len(members)} of the 2 images that it needs, one to train on and "
                "one to hold out. Add images, or list the classes to keep in data.classes."
            )
        held_out[members[: np.clip(round(share * len(members)), 1, len(members) - 1)]] = True
    return held_out


def require_every_class(labels: np.ndarray, classes: list[str], problem: str) -> None:
    """Raise an InputError if a class has no training label. `problem` follows its name in the message."""
    missing = [repr(classes[label]) for label in np.setdiff1d(np.arange(len(classes)), labels)]
    if missing:
        raise InputError(
            f"Class {listing(missing)} {problem}, so it would have no references. "
            "Add images, or list the classes to keep in data.classes."
        )


def _fit_and_evaluation_sizes(count: int, settings: DataSettings) -> tuple[int, int]:
    rest = max(count - settings.calibration, 0)
    fitting = round(rest * settings.fit_share)
    return fitting, rest - fitting


def _held_out_splits(count: int, settings: DataSettings) -> np.ndarray:
    """Return the name of the split for each of `count` held-out images: calibration, fit, evaluation."""
    fitting, evaluating = _fit_and_evaluation_sizes(count, settings)
    if min(fitting, evaluating) < FEWEST_IN_A_SPLIT:
        raise InputError(
            f"There are {count} held-out images, and data.calibration takes {settings.calibration}. "
            f"That leaves {fitting} to fit the detector and {evaluating} to evaluate it. "
            "Lower data.calibration, raise data.holdout or data.test_limit, or add images."
        )
    return np.repeat([CALIBRATION, FIT, EVALUATION], [settings.calibration, fitting, evaluating])
