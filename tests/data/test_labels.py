import numpy as np
import pytest

from bater.core.errors import InputError
from bater.data.labels import check_labels, class_numbers, confirm_labels

CLASSES = ["Cardigan", "cardigan", "red fox", "daisy", "crane", "crane"]
ALIASES = [
    ["n01", "corgi"],
    ["n02"],
    ["n03", "Vulpes vulpes", "animal"],
    ["corgi x", "Red Fox"],
    ["animal"],
    [],
]
NUMBERED = ["0", "1", "2"]


def matched(labels, **options):
    return class_numbers(labels, CLASSES, ALIASES, True, **options)


def test_labels_match_by_name_then_loosely_then_by_alias_then_by_number():
    expected = {"cardigan": 1, "Cardigan": 0, "RED_FOX": 2, "n02": 1, "vulpes_vulpes": 2, "5": 5, "003": 3}
    assert matched(list(expected)).numbers.tolist() == list(expected.values())


def test_a_class_that_is_named_by_a_number_wins_over_that_number():
    labels = class_numbers(["1", "2", "3"], ["1", "2", "3"], [], True)
    assert (labels.numbers.tolist(), labels.by_number) == ([0, 1, 2], False)


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (["", ""], "no labels"),
        (["daisy"] * 9 + ["roses", "tulips"], "daisy, roses, tulips"),
        (["2024"], "2024"),
    ],
)
def test_the_model_stands_in_where_labels_are_not_its_classes(labels, reason):
    found = matched(labels)
    assert found.numbers is None
    assert reason in found.note


@pytest.mark.parametrize(
    ("labels", "from_file", "cause"),
    [
        (["daisy", "red fx"], False, "'red fx'. Did you mean 'red fox'"),
        (["roses", "tulips"], True, "'roses', 'tulips'"),
        (["0", "6"], True, "'6'.* from 0 to 5"),
        (["0", "-1"], True, "'-1'"),
        (["1", "6"], True, "count from 1"),
        (["crane"], False, r"'crane' \(classes 4, 5\)"),
        (["CARDIGAN"], True, r"classes 0, 1"),
        (["animal"], True, r"classes 2, 4"),
    ],
)
def test_unknown_and_ambiguous_labels_are_refused_by_name(labels, from_file, cause):
    with pytest.raises(InputError, match=cause):
        matched(labels, from_file=from_file)


def test_labels_name_the_classes_of_a_model_that_has_none():
    labels = ["bee", "ant", "Cow", "bee"]
    found = class_numbers(labels, NUMBERED, [], False)
    assert (found.classes, found.numbers.tolist()) == (["Cow", "ant", "bee"], [2, 1, 0, 2])
    found = class_numbers(labels, NUMBERED, [], False, declared=["bee", "Cow", "ant"])
    assert (found.classes, found.numbers.tolist()) == (["bee", "Cow", "ant"], [0, 2, 1, 0])


@pytest.mark.parametrize("labels", [["ant", "bee", "cow", "doe"], ["0", "1", "n/a"]])
def test_other_words_in_a_file_do_not_name_the_classes(labels):
    with pytest.raises(InputError, match=r"served\.class_names"):
        class_numbers(labels, NUMBERED, [], False, from_file=True)


def checked(given, answers):
    labels = class_numbers([str(label) for label in given], [f"c{i}" for i in range(100)], [], True)
    return check_labels(labels, np.arange(len(given)), answers)


def test_the_models_answers_expose_wrong_labels():
    truth = np.arange(1, 51)
    answers = np.where(truth <= 40, truth, 0)
    assert checked(truth, answers) == ["The model agrees with 80% of the 50 labels that were checked."]
    with pytest.raises(InputError, match=r"agrees with 0% .* near chance"):
        checked(truth + 7, answers)
    with pytest.raises(InputError, match=r"count from 1.* 0% .* 80%"):
        checked(truth + 1, answers)


def confirmed(labels, answers, classes=CLASSES, aliases=(), named=True):
    found = class_numbers(labels, classes, aliases, named)
    return confirm_labels(found, np.arange(len(labels)), np.array(answers))[0]


def test_numbered_folders_are_batches_however_often_the_model_answers_the_largest():
    assert confirmed(["1"] * 90 + ["2"] * 10, [1] * 100).numbers is None
    assert confirmed(["1"] * 100, [1] * 60 + [3] * 40).numbers is None
    assert confirmed(["1"] * 90 + ["2"] * 10, [1] * 90 + [2] * 10).numbers is not None


def test_a_number_for_every_class_is_no_batch_and_is_refused_at_chance():
    with pytest.raises(InputError, match="near chance"):
        confirmed(NUMBERED * 30, [0] * 90, NUMBERED, named=False)


def test_photos_of_one_class_or_of_nearly_one_are_not_at_chance():
    assert confirmed(["daisy"] * 100, [3] * 45 + [2] * 55).numbers is not None
    assert confirmed(["daisy"] * 99 + ["red fox"], [3] * 100).numbers is not None


def test_the_published_names_return_to_own_weights_if_the_labels_bear_them_out():
    aliases = [["tench", "n01"], ["daisy", "n02"], ["bee", "n03"]]
    found = confirmed(["n03", "n01"] * 20, [2, 0] * 20, NUMBERED, aliases, named=False)
    assert found.classes == ["tench", "daisy", "bee"]
