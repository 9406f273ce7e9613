from collections import Counter

import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.splits import split_images, stratified_order
from bater.settings import DataSettings

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [600, 300, 100]))


def split(labels=LABELS, held_out=False, seed=0, **settings):
    classes = [f"c{label}" for label in range(max(labels) + 1)]
    held_out = np.broadcast_to(held_out, len(labels))
    return split_images(
        np.array(labels), held_out, classes, DataSettings(**{"calibration": 100, **settings}), seed
    )


@pytest.mark.parametrize("held_out", [False, True])
def test_made_splits_are_disjoint_sized_and_stratified(held_out):
    made = split(held_out=held_out)
    assert sorted([*made.train, *made.test]) == list(range(1000))
    assert np.bincount(LABELS[made.train]).tolist() == [360, 180, 60]
    for name, size in {"calibration": 100, "fit": 60, "evaluation": 240}.items():
        counts = np.bincount(LABELS[made.test[made.test_splits == name]])
        assert counts.sum() == size
        np.testing.assert_allclose(counts, size * np.array([0.6, 0.3, 0.1]), atol=2)


def test_the_seed_alone_decides():
    first, again, other = split(), split(), split(seed=1)
    assert (first.train.tolist(), first.test.tolist()) == (again.train.tolist(), again.test.tolist())
    assert set(first.test) != set(other.test)


def test_the_users_own_split_is_kept_and_left_out_images_stay_out():
    labels = np.where(LABELS == 2, -1, LABELS)
    held_out = np.arange(1000) >= 750
    made = split(labels, held_out)
    assert set(made.test) == set(np.flatnonzero(held_out & (LABELS < 2)))
    assert set(made.train) == set(np.flatnonzero(~held_out & (LABELS < 2)))


def test_limits_take_a_prefix():
    whole, limited = split(), split(train_limit=50, test_limit=150)
    assert limited.train.tolist() == whole.train[:50].tolist()
    assert limited.test.tolist() == whole.test[:150].tolist()
    assert Counter(limited.test_splits) == {"calibration": 100, "fit": 10, "evaluation": 40}


def test_every_prefix_holds_the_classes_in_proportion():
    order = stratified_order(np.arange(1000), LABELS, np.random.default_rng(0))
    counts = np.eye(3)[LABELS[order]].cumsum(0)
    np.testing.assert_allclose(counts, np.outer(np.arange(1, 1001), [0.6, 0.3, 0.1]), atol=2)


def test_classes_of_one_size_do_not_take_fixed_turns():
    labels = np.arange(1000) % 10
    order = stratified_order(np.arange(1000), labels, np.random.default_rng(0))
    assert set(labels[order[::10]]) == set(range(10))


@pytest.mark.parametrize("holdout", [0.01, 0.99])
def test_a_class_of_two_images_is_both_trained_on_and_held_out(holdout):
    labels = np.repeat([0, 1], [2000, 2])
    made = split(labels, holdout=holdout, calibration=5)
    assert (labels[made.train].sum(), labels[made.test].sum()) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"labels": [*LABELS, 3]}, "'c3' has 1 of the 2 images"),
        ({"labels": [*LABELS, 4, 4]}, "'c3' has 0 of the 2 images"),
        ({"held_out": LABELS == 1}, "'c1' has no training images"),
        ({"train_limit": 1}, "'c.' has no training images within data.train_limit"),
        ({"calibration": 398}, "400 held-out images, and data.calibration takes 398"),
        ({"calibration": 500}, "Lower data.calibration"),
    ],
)
def test_too_few_images_name_the_class_or_the_setting(arguments, cause):
    with pytest.raises(InputError, match=cause):
        split(**arguments)
