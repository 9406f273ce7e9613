import sys

import pytest

from bater.core.errors import InputError
from bater.models.factory import call_factory, split_factory

SOURCE = """
from torch import nn
from factory_neighbour import INPUTS

def sized(num_classes):
    return nn.Linear(INPUTS, num_classes)

class Fixed(nn.Linear):
    def __init__(self):
        super().__init__(INPUTS, 9)

def weights():
    return {}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "factory_neighbour.py").write_text("INPUTS = 5\n")
    return tmp_path


@pytest.mark.parametrize(("function", "outputs"), [("sized", 3), ("Fixed", 9)])
def test_a_factory_gets_the_number_of_classes_if_it_asks(function, outputs, folder):
    assert call_factory(*split_factory(f"{folder}/mine.py:{function}"), 3).weight.shape == (outputs, 5)
    assert str(folder.resolve()) not in sys.path


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py", r"FILE\.py:FUNCTION"),
        ("mine:sized", r"FILE\.py:FUNCTION"),
        ("other.py:sized", "does not exist"),
        ("mine.py:absent", "no function or class called 'absent'"),
        ("mine.py:weights", "not a dict"),
    ],
)
def test_a_bad_factory_is_explained(name, message, folder):
    with pytest.raises(InputError, match=message):
        call_factory(*split_factory(f"{folder}/{name}"), 3)


def test_a_tilde_is_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    assert call_factory(*split_factory("~/mine.py:sized"), 3).out_features == 3
