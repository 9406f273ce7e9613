"""The examples, run on made-up tables with one planted row, since the real ones are not ours to ship."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("numpyro")

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, table, *flags):
        table.to_csv(tmp_path / "table.csv", index=False, sep=";", decimal=",")
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "table.csv"), "--draws=300", *flags])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def means(printed):
    return [float(number) for number in re.findall(r"(?:before|after): +(\S+)", printed)]


def test_radon_deletes_the_house_that_raises_lake_county_but_none_within_it(run):
    rng = np.random.default_rng(0)
    county = np.repeat(["Lake", "Oak", "Elm", "Ash"], 8)
    houses = pd.DataFrame(
        {"county": county, "floor": np.arange(32) % 2, "Uppm": np.repeat([1, 1, 0.5, 2], 8)}
    )
    houses["log_radon"] = rng.normal(1, 0.3, 32)
    houses.loc[[0, 10], "log_radon"] = 4.0
    printed = run("radon.py", houses, "--budget=1")
    before, after = means(printed)
    assert after < before
    assert re.findall(r"^(\d+) .* (\w+)$", printed, re.MULTILINE) == [("12", "Oak")]


def test_microcredit_deletes_the_household_that_hides_the_effect(run):
    treatment = np.arange(60) % 2
    profit = np.random.default_rng(0).normal(10 * treatment, 5)
    profit[7] = -600
    printed = run("microcredit.py", pd.DataFrame({"treatment": treatment, "profit": profit}), "--budgets=1")
    before, _, after = means(printed)
    assert before < 0
    assert after == pytest.approx(np.polyfit(np.delete(treatment, 7), np.delete(profit, 7), 1)[0], abs=0.3)
    assert printed.endswith("delete lines [9]\nrepeat lines []\n")


@pytest.mark.parametrize("name", ["radon.py", "microcredit.py"])
def test_another_table_is_refused_by_a_missing_column(run, name):
    with pytest.raises(SystemExit, match="There is no column"):
        run(name, pd.DataFrame({"a": [1], "b": [2]}))
