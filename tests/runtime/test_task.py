"""Which mistakes matter, and how a protected class is named."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch

from bater.core.errors import InputError
from bater.runtime.task import Task

CLASSES = ["tabby, tabby cat", "crane", "Crane, bird", "7", "rose"]


@pytest.mark.parametrize("kind", [np.array, pd.Series, torch.tensor])
@pytest.mark.parametrize("protected", [(), (1,), (0, 2)])
def test_fooled_is_another_answer_for_a_protected_class(kind, protected):
    predicted, labels = zip(*itertools.product(range(3), repeat=2), strict=True)
    expected = [p != y and (y in protected or not protected) for p, y in zip(predicted, labels, strict=True)]
    assert Task(protected).fooled(kind(predicted), kind(labels)).tolist() == expected


@pytest.mark.parametrize("protected", [(), (1,), (0, 2)])
def test_the_safe_answer_is_the_one_that_fools_for_no_label(protected):
    task, labels = Task(protected), np.arange(3)
    safe = [answer for answer in range(3) if not task.fooled(answer, labels).any()]
    assert safe == ([] if task.safe_answer is None else [task.safe_answer])


@pytest.mark.parametrize(
    ("name", "number"),
    [("rose", 4), (" Rose ", 4), ("tabby cat", 0), ("tabby, tabby cat", 0), ("crane", 1), ("7", 3), ("2", 2)],
)
def test_a_class_is_named_exactly_by_a_synonym_or_by_its_number(name, number):
    assert Task.protecting([name], CLASSES).protected == (number,)


@pytest.mark.parametrize(
    ("name", "message"), [("roses", "no class. Did you mean"), ("CRANE", "1, 2 share"), ("5", "no class")]
)
def test_an_unknown_or_shared_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        Task.protecting([name], CLASSES)
