"""Missing values, baselines, brackets, and Excel and Stata files, for `bater audit` and `read_table`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bater.audit.table import read_table
from bater.cli.main import main
from bater.core.errors import InputError

SAVERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trial():
    rng = np.random.default_rng(1)
    dose, site = rng.uniform(0, 2, 80).round(3), np.resize(["1", "2", "3"], 80)
    return pd.DataFrame({"dose": dose, "site": site, "effect": (dose / 2 + rng.normal(size=80)).round(3)})


def saved(table, kind="csv"):
    SAVERS[kind](table, f"trial.{kind}")
    return f"trial.{kind}"


def run(path, *flags):
    question = ["--outcome=effect", "--predictors=dose,site", "--flip=dose", "--budget=1"]
    return main(["audit", path, *question, "--no-plot", "--out=out.json", *flags])


def audited(path, *flags):
    assert run(path, *flags) == 0
    return json.loads(Path("out.json").read_bytes())


def least_squares(table):
    design = pd.get_dummies(table[["dose", "site"]], prefix="", prefix_sep="").astype(float)
    return dict(zip(design, np.linalg.lstsq(design, table["effect"])[0], strict=True))


def with_gaps(table, text):
    return table.assign(site=table["site"].mask(table.index % 8 == 0, text))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *(("NA", kind) for kind in SAVERS),
        *((text, "csv") for text in ["", " n/a ", "NaN", "<NA>", "NULL", "\\N", ".a", "#DIV/0!", "\u2014"]),
        ("#N/A", "xlsx"),
    ],
)
def test_a_missing_value_is_no_category(trial, text, kind):
    result = audited(saved(with_gaps(trial, text), kind), "--categorical=site", "--drop-missing")
    assert (result["rows"], len(result["left_out"])) == (70, 10)
    assert result["before"] == pytest.approx(least_squares(trial[trial.index % 8 > 0])["dose"])


def test_namibia_is_named_as_the_other_reading_and_has_a_way_through(trial, capsys):
    table = with_gaps(trial.replace({"site": {"1": "ZA", "2": "BW", "3": "AO"}}), "NA")
    path = saved(table)
    assert run(path) == 2
    error = capsys.readouterr().err
    assert "--drop-missing" in error
    assert "If it is a category, give --not-missing 'site=NA'." in error
    assert audited(path, "--drop-missing")["rows"] == 70
    assert "--not-missing 'site=NA'" in capsys.readouterr().out
    result = audited(path, "--not-missing=Site=NA", "--drop-missing")
    assert (result["rows"], result["before"]) == (80, pytest.approx(least_squares(table)["dose"]))
    with pytest.raises(InputError, match=r"not_missing=\[\('site', 'NA'\)\]"):
        read_table(path, ["dose"], ["site"])
    assert list(read_table(path, [], ["site"], not_missing=[("site", "NA")])["site"]) == list(table["site"])


def test_a_word_that_may_mean_missing_is_kept_and_pointed_out(trial, capsys):
    assert audited(saved(with_gaps(trial, "None")), "--categorical=site", "--drop-missing")["rows"] == 80
    assert "'None' in 'site' is read as a category" in capsys.readouterr().out


@pytest.mark.parametrize(("baseline", "level"), [("2", "1"), ("3", "1"), ("3.0", "2"), ("1", "3")])
def test_a_level_stands_against_the_chosen_baseline(trial, baseline, level):
    flags = "--categorical=site", f"--baseline=SITE={baseline}", f"--flip=site={level}"
    result, means = audited(saved(trial), *flags), least_squares(trial)
    assert result["baseline"] == baseline[0]
    assert result["before"] == pytest.approx(means[level] - means[baseline[0]])


def test_the_baseline_of_an_outcome_turns_the_sign(trial):
    path = saved(trial.assign(effect=np.where(trial["effect"] > 0.5, "died", "survived")))
    assert audited(path, "--baseline=effect=survived")["before"] == pytest.approx(-audited(path)["before"])


@pytest.mark.parametrize(
    ("text", "value"),
    [("(12.5)", -12.5), ("(12,5)", -12.5), ("(1,234.5)", -1234.5), ("( 7 )", -7), ("(.5)", -0.5)],
)
def test_a_number_in_brackets_is_negative(text, value):
    Path("accounts.csv").write_text(f"year;profit\n1;3\n2;{text}\n")
    assert read_table("accounts.csv", ["profit"])["profit"].tolist() == [3, value]


@pytest.mark.parametrize(("kind", "first"), [("xlsx", 2), ("dta", 1)])
def test_excel_and_stata_give_the_values_by_the_rows_that_they_show(trial, kind, first):
    table = read_table(saved(trial, kind), ["dose", "effect"], ["site"])
    assert table.to_dict() == trial.set_axis(range(first, first + 80)).to_dict()
    assert table.index.name == "row"


@pytest.mark.parametrize("kind", SAVERS)
def test_a_table_with_no_rows_is_named(trial, kind):
    with pytest.raises(InputError, match="a header and no rows"):
        read_table(saved(trial[["dose"]][:0], kind), ["dose"])


def test_the_sheet_and_its_header_are_found_and_two_that_fit_are_refused(trial, capsys):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame({"About": ["A trial of doses"]}).to_excel(book, sheet_name="Notes")
        trial.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        book.sheets["Data"]["A2"] = "A title"
    assert read_table("book.xlsx", ["dose"])["dose"].to_dict() == dict(enumerate(trial["dose"], 5))
    with pd.ExcelWriter("book.xlsx", mode="a") as book:
        trial[:20].to_excel(book, sheet_name="Pilot")
    assert run("book.xlsx") == 2
    assert "'Data', 'Pilot' each hold these columns. Name one with --sheet" in capsys.readouterr().err
    assert audited("book.xlsx", "--sheet=pilot")["rows"] == 20


@pytest.mark.parametrize(("text", "value"), [("2,5", 2.5), ("2.5", 2.5), ("(3)", -3)])
def test_a_number_that_excel_holds_as_text_is_read_beside_real_ones(text, value):
    path = saved(pd.DataFrame({"dose": [1.234, text]}), "xlsx")
    assert read_table(path, ["dose"])["dose"].tolist() == [1.234, value]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (["Total", 3], "Row 4 is labelled as a total"),
        (["b", pd.Timestamp("2024-01-02")], "on row 4 is not a plain number"),
        (["b", "1,234"], "could be 1234 or 1.234"),
    ],
)
def test_a_sheet_gets_the_checks_of_a_csv_file(last, message):
    path = saved(pd.DataFrame([["a", 1], ["a", 2], last], columns=["site", "dose"]), "xlsx")
    with pytest.raises(InputError, match=message):
        read_table(path, ["dose"])


def test_statas_labels_are_categories_in_the_order_of_their_values(trial):
    numbers = trial.assign(
        site=trial["site"].astype(float).mask(trial.index == 4), effect=trial.index % 4 // 3
    )
    labels = {"site": {1: "under 18", 2: "18 to 64", 3: "65 or more"}, "effect": {0: "survived", 1: "died"}}
    numbers.to_stata("trial.dta", write_index=False, value_labels=labels)
    result = audited("trial.dta", "--drop-missing", "--flip=site=65 or more")
    means = least_squares(trial.assign(effect=numbers["effect"]).drop(4))
    assert (result["baseline"], result["left_out"]) == ("under 18", [5])
    assert result["before"] == pytest.approx(means["3"] - means["1"])
    assert read_table("trial.dta", ["effect"])["effect"].tolist() == numbers["effect"].tolist()


@pytest.mark.parametrize("labels", [{0: "none"}, dict(enumerate(["poor", "fair", "good", "fine"]))])
def test_a_labelled_scale_or_a_partly_labelled_outcome_is_read_as_numbers(trial, labels):
    table = trial.assign(effect=trial.index % 4)
    table.to_stata("trial.dta", write_index=False, value_labels={"effect": labels})
    result = audited("trial.dta", "--categorical=site")
    assert result["before"] == pytest.approx(least_squares(table)["dose"])


@pytest.mark.parametrize(
    ("content", "advice", "option"),
    [
        (b"x;y\n1,234;a\n", 'decimal=","', {"decimal": ","}),
        ("x;y\n1,234e0;\xfc\n1,2;a\n".encode("cp1252"), 'encoding="cp1252"', {"encoding": "cp1252"}),
        (b"x;y\n$3;a\n", "name it in texts", None),
        (b"x;y\n;a\n", "remove those rows", None),
    ],
)
def test_python_callers_are_advised_arguments_and_not_flags(content, advice, option):
    Path("table.csv").write_bytes(content)
    with pytest.raises(InputError, match=advice) as failure:
        read_table("table.csv", ["x"])
    assert "--" not in str(failure.value)
    if option:
        assert read_table("table.csv", ["x"], **option)["x"].iloc[0] == 1.234


def run_on(table, kind="csv"):
    """Audit the first column's effect on noise, beside the other columns."""
    path = saved(table.assign(effect=np.random.default_rng(2).normal(size=len(table))), kind)
    question = ["--outcome=effect", f"--predictors={','.join(table)}", f"--flip={table.columns[0]}"]
    return main(["audit", path, *question, "--budget=1", "--no-plot", "--out=out.json"])


def shares(rng):
    return pd.DataFrame(rng.dirichlet([1, 1, 1], 300), columns=["farm", "factory", "office"])


def costs(rng):
    parts = pd.DataFrame({"rent": rng.lognormal(9, 1, 300), "tips": rng.lognormal(2, 1, 300)})
    return parts.assign(all=parts.sum(axis=1))


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (shares, "dta"),
        (lambda rng: shares(rng).astype("float32"), "dta"),
        (lambda rng: shares(rng).astype("float32"), "parquet"),
        (lambda rng: shares(rng).astype("float32").astype(float), "csv"),
        (lambda rng: shares(rng).astype("float32").astype(float), "xlsx"),
        (lambda rng: shares(rng).round(2), "csv"),
        (lambda rng: shares(rng).round(4), "csv"),
        (lambda rng: (100 * shares(rng)).round(), "csv"),
        (lambda rng: shares(rng).map("{:g}".format), "csv"),
        (lambda rng: costs(rng).astype("float32"), "dta"),
        (lambda rng: costs(rng).round({"rent": 2, "tips": 2, "all": 0}), "csv"),
    ],
)
def test_columns_that_are_collinear_but_for_rounding_are_refused(capsys, make, kind):
    table = make(np.random.default_rng(0))
    assert run_on(table, kind) == 2
    assert "'{2}' is collinear with '{0}', '{1}'".format(*table) in capsys.readouterr().err


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: {"year": (x := rng.integers(1900, 2021, 300)), "square": x**2},
        lambda rng: {"year": (x := rng.integers(1980, 2021, 300)), "square": x**2, "cube": x**3},
        lambda rng: {"height": (x := rng.normal(170, 10, 300).round()), "square": x**2},
        lambda rng: {
            "dose": (x := rng.normal(size=300).round(2)),
            "trend": x * rng.integers(2000, 2021, 300),
        },
        lambda rng: {"offered": (x := rng.integers(2, size=300)), "taken": np.append(1 - x[:1], x[1:])},
        lambda rng: {"first": (x := rng.normal(size=300)), "second": x + 1e-6 * rng.normal(size=300)},
        lambda rng: shares(rng).astype("float32").drop(columns="office"),
    ],
)
def test_columns_that_are_only_alike_give_the_least_squares_estimate(make):
    assert run_on(pd.DataFrame(make(np.random.default_rng(0)))) == 0
    table = pd.read_csv("trial.csv")
    effect, scaled = table.pop("effect"), (table - table.mean()) / table.std()
    expected = np.linalg.lstsq(scaled, effect)[0][0] / table.iloc[:, 0].std()
    assert json.loads(Path("out.json").read_bytes())["before"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", SAVERS)
@pytest.mark.parametrize("column", ["dose", "effect"])
def test_a_code_for_a_missing_value_is_refused_until_told(trial, capsys, column, kind):
    table = trial.copy()
    table.loc[[3, 40], column] = -999
    path, levels = saved(table, kind), "--categorical=site"
    for flags in ([], ["--drop-missing"]):
        assert run(path, levels, *flags) == 2
        assert f"give --missing '{column}=-999' --drop-missing" in capsys.readouterr().err
    result = audited(path, levels, f"--missing={column}=-999", "--drop-missing")
    assert result["before"] == pytest.approx(least_squares(trial.drop([3, 40]))["dose"])
    result = audited(path, levels, f"--not-missing={column}=-999")
    assert result["before"] == pytest.approx(least_squares(table)["dose"])
    with pytest.raises(InputError, match=rf"not_missing=\[\('{column}', '-999'\)\]"):
        read_table(path, [column])
    assert read_table(path, [column], not_missing=[(column, "-999")])[column].min() == -999


def test_a_labelled_code_in_a_scale_is_refused_until_told(trial, capsys):
    table = trial.assign(effect=np.where(trial.index % 10, trial.index % 3 + 1, 9))
    labels = {1: "poor", 2: "fair", 3: "good", 9: "no answer"}
    table.to_stata("trial.dta", write_index=False, value_labels={"effect": labels})
    assert run("trial.dta", "--categorical=site") == 2
    assert "--missing 'effect=9'" in capsys.readouterr().err
    result = audited("trial.dta", "--categorical=site", "--missing=effect=9", "--drop-missing")
    assert result["before"] == pytest.approx(least_squares(table.query("effect < 9"))["dose"])


AGES, SCALE, PROFITS = [*range(18, 86)], [1, 2, 3, 4, 5] * 9, [*range(-5000, 5000, 170)]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AGES, [999]),
        (AGES, [-99]),
        (AGES, [99] * 5),
        (AGES, [-1] * 5),
        (SCALE, [9] * 3),
        (SCALE, [98, 99]),
        (SCALE, [-7, -8, -9] * 3),
        ([0, 120, 30_000, 250_000], [-999]),
        ([0, 120, 30_000, 250_000], [9_999_999]),
        ([-3.5, 0.2, 11.0], [-999.9]),
        (PROFITS, [-999] * 5),
    ],
)
def test_the_usual_codes_are_found(values, codes):
    with pytest.raises(InputError, match=f"{min(codes)} on lines? .* looks like a code"):
        read_table(saved(pd.DataFrame({"x": [*values, *codes]})), ["x"])


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 99],
        [*range(101)] * 4,
        [-1, 0, 1] * 9,
        [-1, 1] * 9,
        [0, 0, 1, 1, 2, 3, 9],
        [*PROFITS, -999, 999],
        [199, 499, 799, 999] * 9,
        [4.99, 7.99, 9.99] * 9,
        [*range(-9, 30)] * 3,
        [*range(-1, 12)] * 3,
        [7, 8, 9] * 9,
    ],
)
def test_honest_numbers_that_resemble_codes_are_read(values):
    assert read_table(saved(pd.DataFrame({"x": values})), ["x"])["x"].tolist() == values
