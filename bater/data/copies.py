"""Groups of duplicate and near-duplicate images, and the rule that keeps each group in one split."""

from dataclasses import dataclass

import numpy as np

from bater.core.errors import InputError, listing
from bater.core.text import printable
from bater.data.readers.source import Source
from bater.data.similarity import join_near_copies
from bater.data.splits import FEWEST_IN_A_SPLIT, Split
from bater.data.store import CALIBRATION, EVALUATION, FIT
from bater.settings import DataSettings

_EXAMPLES, _SMALL_CLASS = 3, 5


@dataclass(frozen=True)
class Copies:
    """The groups of exact and near copies among a source's images.

    `originals` holds, for each image in the source, the position of the first in its group of copies.
    `uniform` counts the images that were left out of such groups because most of their class looks alike.
    """

    originals: np.ndarray
    uniform: int

    @classmethod
    def find(
        cls, digests: np.ndarray, thumbnails: np.ndarray, positions: np.ndarray, labels: np.ndarray
    ) -> "Copies":
        """Group the images at `positions` by digest and thumbnail. `labels` is for the whole source."""
        order, originals = np.argsort(positions), np.arange(len(labels))
        positions = positions[order]
        exact = _firsts(digests[order])
        near = _firsts(join_near_copies(thumbnails[order], exact))
        # A class must lie in several splits, so a likeness that most of it shares is the class's own.
        classes = _firsts(labels[positions])
        shared = _sizes(_firsts(near * len(near) + classes))
        uniform = np.isin(near, near[shared > np.maximum(_sizes(classes) / 2, _SMALL_CLASS)])
        originals[positions] = positions[np.where(uniform, exact, near)]
        return cls(originals, int((uniform & (exact != near)).sum()))

    def regroup(self, split: Split, users_split: bool, settings: DataSettings) -> Split:
        """Return a split in which each duplicate image is in the same part as its original.

        A split without copies is unchanged. If the user made the split (`users_split`), the training images
        stay as they are, and their held-out copies are left out.
        """
        if (self.originals == np.arange(len(self.originals))).all():
            return split
        if users_split:
            train = split.train
            test = split.test[~np.isin(self.originals[split.test], self.originals[train])]
        else:
            # Merged by relative place, so that any prefix still holds the classes in their proportions.
            places = np.concatenate([np.linspace(0, 1, len(each)) for each in (split.train, split.test)])
            both = np.concatenate([split.train, split.test])[np.argsort(places, kind="stable")]
            trains = np.isin(self.originals[both], split.train)
            train, test = both[trains][: settings.train_limit or None], both[~trains]
        return Split(train, *self._assign_held_out(test[: settings.test_limit or None], settings))

    def _assign_held_out(self, test: np.ndarray, settings: DataSettings) -> tuple[np.ndarray, np.ndarray]:
        """Return the held-out images, sorted by split, and their splits. Whole groups fill each in turn."""
        by_position = np.argsort(test)
        groups, first, sizes = np.unique(
            self.originals[test[by_position]], return_index=True, return_counts=True
        )
        # By the place of one fixed member. The earliest place of any would send large groups to calibration.
        turns = np.argsort(by_position[first])
        starts = np.empty_like(sizes)
        starts[turns] = sizes[turns].cumsum() - sizes[turns]
        calibration = sizes[starts < settings.calibration].sum()
        fit_end = calibration + round((len(test) - calibration) * settings.fit_share)
        sides = np.searchsorted([calibration, fit_end], starts, side="right")
        if np.bincount(sides, minlength=3)[1:].min() < FEWEST_IN_A_SPLIT:
            raise InputError(
                f"Only {len(groups)} held-out images are no copies of each other or of training images. "
                f"That is too few to fit and evaluate the detector beside data.calibration = "
                f"{settings.calibration}. Add other images, or lower data.calibration."
            )
        sides = sides[np.searchsorted(groups, self.originals[test])]
        order = np.argsort(sides, kind="stable")
        return test[order], np.array([CALIBRATION, FIT, EVALUATION])[sides[order]]

    def warnings(self, source: Source, before: Split, users_split: bool) -> list[str]:
        """Return warnings, with examples, about the copies in `before`, the split that `regroup` is given."""
        concerned = before.test if users_split else np.concatenate([before.train, before.test])
        copies = np.sort(concerned[self.originals[concerned] != concerned])
        left_out = np.isin(self.originals[copies], self.originals[before.train]) & users_split
        outcomes = {
            "held-out images are copies or near copies of training images, and are left out": left_out,
            "images are copies or near copies of others. Each stays in one split with its original, and "
            "those that are held out make the metrics look more certain than they are": ~left_out,
        }
        alike = (
            f"warning: {self.uniform:,} images look like most of their class, and lie in several splits. If "
            "they are frames of one scene, the metrics hold only for that scene."
        )
        return [alike] * bool(self.uniform) + [
            f"warning: {found.sum():,} {outcome}. For example: {self._examples(source, copies[found])}."
            for outcome, found in outcomes.items()
            if found.any()
        ]

    def _examples(self, source: Source, copies: np.ndarray) -> str:
        pairs = [(int(copy), int(self.originals[copy])) for copy in copies[:_EXAMPLES]]
        names = {position: name for position, name, _ in source.pictures_at({*np.ravel(pairs).tolist()})}
        return printable(listing(f"{names[copy]} = {names[original]}" for copy, original in pairs))


def _firsts(values: np.ndarray) -> np.ndarray:
    """Return, for each value, the index at which it first occurs."""
    _, first, group = np.unique(values, return_index=True, return_inverse=True)
    return first[group]


def _sizes(groups: np.ndarray) -> np.ndarray:
    """Return, for each element, the number of elements in its group."""
    return np.bincount(groups)[groups]
