"""Pairing of each attacked image with the clean image that it was made from, by name and by appearance."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from bater.data.similarity import gradients, unit_rows
from bater.deploy.thumbnails import grey_thumbnails

UNPAIRED, AMBIGUOUS, UNRELATED = -1, -2, -3
_HASH_SIDE = 16
_MOST_RIVALS, _ROWS_AT_ONCE = 1000, 4096
# Cosines between hashes. Above the first, two images are alike whatever others there are.
_ALIKE, _LEAST_ALIKE = 0.9, 0.2


def pair_names(clean: Sequence[str], attacked: Sequence[str]) -> np.ndarray:
    """Return the index of each attacked file's clean source, or UNPAIRED, or AMBIGUOUS if several fit.

    The names are relative paths. The same path fits best, then the one that shares the longest ending once
    the suffixes are dropped: pgd/cat/1.png goes with cat/1.jpg and not with dog/1.jpg.
    """
    exact = {name: index for index, name in enumerate(clean) if name}
    folders = {PurePath(name).parent.name for name in exact} - {""}
    whole: dict[tuple[str, ...], int] = {}
    partial: dict[tuple[str, ...], int] = {}
    for name, index in exact.items():
        for start, ending in enumerate(_endings(name)):
            known = partial if start else whole
            known[ending] = AMBIGUOUS if ending in known else index
    by_ending = partial | whole

    def source(name: str) -> int:
        if name in exact:
            return exact[name]
        endings = _endings(name) if name else []
        if PurePath(name).parent.name in folders:  # dog/1.png is no copy of cat/1.jpg where dog/ is a class
            endings.pop()
        return next((by_ending[ending] for ending in endings if ending in by_ending), UNPAIRED)

    return np.array([source(name) for name in attacked], int)


def _endings(name: str) -> list[tuple[str, ...]]:
    """Return every ending of a path without its suffix, as tuples of parts, the longest first."""
    parts = (*PurePath(name).parent.parts, PurePath(name).stem)
    return [parts[start:] for start in range(len(parts))]


def difference_hashes(images: np.ndarray) -> np.ndarray:
    """Hash each image, N x C x H x W in [0, 1], to the signs of the gradients of its grey thumbnail."""
    size = min(images.shape[2], _HASH_SIDE), min(images.shape[3], _HASH_SIDE)
    small = np.rint(255 * grey_thumbnails(images, *size))
    return np.sign(gradients(small)).astype(np.int8)


def without_unrelated(sources: np.ndarray, clean: np.ndarray, attacked: np.ndarray) -> np.ndarray:
    """Return the result of `pair_names` with UNRELATED where an image does not look like its named source.

    `clean` and `attacked` are `difference_hashes`. A source must be the most alike of the clean images.
    """
    named = np.flatnonzero(sources >= 0)
    if not len(named):
        return sources
    rivals = unit_rows(clean[np.linspace(0, len(clean) - 1, min(len(clean), _MOST_RIVALS)).astype(int)])
    own, best = np.empty((2, len(named)))
    for start in range(0, len(named), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        hashes, namesakes = unit_rows(attacked[named[rows]]), unit_rows(clean[sources[named[rows]]])
        # A plain image has no gradients, and so gives no evidence of its own: the other pairs decide.
        own[rows] = np.where(namesakes.any(1), (hashes * namesakes).sum(1), np.nan)
        best[rows] = (hashes @ rivals.T).max(1)
    nearest = (own >= best - 1e-5) & (own > _LEAST_ALIKE)
    # Where most names are a coincidence, so is the odd nearest image. Where they are not, a tie is no proof.
    plain = np.isnan(own)
    named_well = plain.all() or nearest[~plain].mean() > 0.5
    related = (own > _ALIKE) | ((plain | ((own > 0.9 * best) & (own > _LEAST_ALIKE))) & named_well)
    return np.where(np.isin(np.arange(len(sources)), named[~related]), UNRELATED, sources)
