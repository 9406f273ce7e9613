import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from sklearn.linear_model import LogisticRegression

from bater.audit.table import cells, read_table, reading
from bater.cli.main import main
from bater.core.errors import InputError
from tests.core.test_private import added, git

ROWS = 40
QUESTION = {"outcome": "gain", "predictors": "dose", "flip": "dose", "budget": 4}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trial():
    """The dose does slight harm, and the row on line 9 makes it look helpful."""
    rng = np.random.default_rng(0)
    dose = np.linspace(0, 3.9, ROWS).round(2)
    gain = (rng.normal(0, 0.3, ROWS) - 0.2 * dose).round(2)
    dose[7], gain[7] = 4.5, 12.5
    return pd.DataFrame({"site": np.resize(["north", "south", "süd"], ROWS), "dose": dose, "gain": gain})


def command(table="table.csv", *flags, **options):
    named = [f"--{key.replace('_', '-')}={value}" for key, value in (QUESTION | options).items()]
    return ["audit", table, *named, *flags]


def save(table, name="table.csv"):
    text = table.to_csv(index=False) if isinstance(table, pd.DataFrame) else table
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def audited(table, *flags, **options):
    assert main(command(save(table), "--no-plot", "--out=out.json", *flags, **options)) == 0
    return json.loads(Path("out.json").read_bytes())


def edited(table, result):
    """As a user would edit the file, whose line 2 is the first row."""
    lines = table.set_axis(range(2, len(table) + 2))
    return pd.concat([lines.drop(result["deleted"]), lines.loc[result["repeated"]]])


def test_predictors_may_be_given_in_several_flags(trial, capsys):
    together = audited(trial, predictors="dose,site")
    assert audited(trial, "--predictors=site") == together != audited(trial)
    assert "Predictors: 'dose', 'site'." in capsys.readouterr().out


def test_a_mean_row_is_refused_wherever_its_label_stands(trial, capsys):
    text = trial[["dose", "site", "gain"]].to_csv(index=False) + "2.1,Average,0.1\n"
    assert main(command(save(text), "--no-plot")) == 2
    assert "Line 42 is labelled as a total or a mean" in capsys.readouterr().err


def test_the_lines_that_it_names_give_its_estimate_in_least_squares(trial, capsys):
    result = audited(trial)
    before, after = (stats.linregress(rows["dose"], rows["gain"]) for rows in (trial, edited(trial, result)))
    assert (result["before"], result["after"]) == pytest.approx((before.slope, after.slope))
    assert result["before"] > 0 > result["after"]
    interval = stats.t(len(edited(trial, result)) - 2, after.slope, after.stderr).interval(0.95)
    assert result["after_interval"] == pytest.approx(interval)
    assert len(result["deleted"]) + len(result["repeated"]) == 4
    assert (result["sign_flip"]["deleted"], result["sign_flip"]["repeated"]) == ([9], [])
    assert (np.diff([each["mean"] for each in result["by_budget"]]) < 0).all()
    printed = capsys.readouterr().out
    assert f"before: {before.slope:+.4g}" in printed
    assert f"after:  {after.slope:+.4g}" in printed
    assert "flips with 1 change" in printed
    assert "delete line 9\n" in printed


def test_no_flip_is_not_called_safe(trial, capsys):
    result = audited(trial.drop(7), budget=2)
    assert (result["flipped"], result["sign_flip"]) == (False, None)
    assert "No flip was found within 2 changes.\nThat is no proof of safety" in capsys.readouterr().out


def test_protected_rows_and_the_cap_on_repeats_are_respected(trial):
    result = audited(trial, protect="Site=SOUTH", max_repeats=1)
    assert len(result["deleted"]) == 4
    assert result["repeated"] == []
    assert "south" not in trial["site"][np.array(result["deleted"]) - 2].tolist()


def test_a_level_of_a_category_can_be_flipped(trial):
    result = audited(trial, predictors="dose,site", flip="site=south")
    for key, rows in {"before": trial, "after": edited(trial, result)}.items():
        design = np.column_stack([pd.get_dummies(rows["site"]), rows["dose"]]).astype(float)
        north, south, _, _ = np.linalg.lstsq(design, rows["gain"])[0]
        assert result[key] == pytest.approx(south - north)
    assert result["baseline"] == "north"


def test_the_only_row_of_a_level_is_never_deleted(trial):
    trial.loc[7, "site"] = "west"
    result = audited(trial, predictors="dose,site", flip="site=west")
    assert 9 not in result["deleted"]
    assert result["after"] < result["before"]


def test_a_logistic_audit_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=300)
    table = pd.DataFrame({"dose": dose, "gain": np.where(rng.logistic(size=300) < 0.3 * dose, "Yes", "No")})
    result = audited(table, model="logistic", budget=40)
    for key, rows in {"before": table, "after": edited(table, result)}.items():
        model = LogisticRegression(C=(2.5 / dose.std()) ** 2, tol=1e-9).fit(rows[["dose"]], rows["gain"])
        assert result[key] == pytest.approx(model.coef_[0, 0], abs=1e-3)
    assert result["flipped"]


@pytest.mark.parametrize(
    ("saved", "lines_above"),
    [
        (lambda table: table.to_csv(index=False, sep=";", decimal=","), 0),
        (lambda table: table.to_csv(index=False, decimal=","), 0),
        (lambda table: table.to_csv(index=False, sep="\t", lineterminator="\r\n"), 0),
        (lambda table: table[["gain", "dose"]].to_csv(index=False).encode("utf-8-sig"), 0),
        (lambda table: table.rename(columns=lambda name: f" {name.upper()} ").to_csv(), 0),
        (lambda table: "Gain by dose, 2024\n\n" + table.to_csv(index=False) + ",,\n\n", 2),
        (lambda table: table.to_csv(index=False).replace("\n", "\n\n,,\n", 1), 2),
        (lambda table: table.to_csv(index=False).replace("site", '"site\nname"'), 1),
    ],
)
def test_tables_as_people_save_them_give_the_same_rows_by_their_own_lines(trial, saved, lines_above):
    clean, result = audited(trial), audited(saved(trial))
    assert (result["before"], result["after"]) == (clean["before"], clean["after"])
    for key in ("deleted", "repeated"):
        assert result[key] == [line + lines_above for line in clean[key]]


def test_parquet_gives_the_same_by_rows_from_one(trial, capsys):
    clean = audited(trial)
    trial.to_parquet("table.parquet")
    assert main(command("table.parquet", "--no-plot", "--out=out.json")) == 0
    assert json.loads(Path("out.json").read_bytes())["after"] == clean["after"]
    assert "delete row 8\n" in capsys.readouterr().out


def test_what_is_ambiguous_is_settled_by_a_flag(trial):
    clean = audited(trial)["before"]
    assert audited(trial.to_csv(index=False).encode("cp1252"), encoding="cp1252")["before"] == clean
    table = "dose;gain\n" + "".join(f"{row};{row % 3 + 1},{row}25\n" for row in range(10))
    with_comma, with_point = (audited(table, decimal=mark)["before"] for mark in ("comma", "point"))
    assert with_point == pytest.approx(1000 * with_comma)


def test_rows_with_gaps_are_left_out_only_on_request_and_are_named(trial, capsys):
    result = audited(trial.assign(gain=trial["gain"].mask(trial.index == 3)), "--drop-missing")
    assert result["left_out"] == [5]
    assert result["before"] == pytest.approx(audited(trial.drop(3))["before"])
    assert result["sign_flip"]["deleted"] == [9]
    assert "Left out for missing values: line 5." in capsys.readouterr().out


@pytest.mark.parametrize("spelling", ["su\u0308d", "SÜD", "\uff53ü\uff44", "süd\0", "s\u200büd", "\ufeffsüd"])
def test_a_level_is_the_same_however_it_is_encoded(trial, spelling):
    clean = audited(trial, predictors="dose,site", protect="site=süd")
    trial.loc[2, "site"] = spelling
    assert audited(trial, predictors="dose,site", protect=f"site={spelling}") == clean


def test_a_square_is_not_taken_for_a_numbered_column(trial):
    table = trial.assign(**{"x²": trial["dose"] ** 2, "x2": np.arange(ROWS) % 2})
    design = np.column_stack([np.ones(ROWS), table[["dose", "x²", "x2"]]])
    result = audited(table, predictors="dose,x²,x2", flip="X²")
    assert result["before"] == pytest.approx(np.linalg.lstsq(design, table["gain"])[0][2])


def test_a_level_of_one_row_is_named_since_it_takes_that_row_out_of_the_fit(trial, capsys):
    trial.loc[3, "site"] = "north."
    result = audited(trial, predictors="dose,site", categorical="site")
    assert "Check the spelling on line 5." in capsys.readouterr().out
    assert result["before"] == pytest.approx(audited(trial.drop(3), predictors="dose,site")["before"])
    assert "spelling" not in capsys.readouterr().out


def test_a_label_that_recurs_is_read_as_a_category_and_noted(trial, capsys):
    trial.loc[[0, 20, 39], "site"] = "Average"
    assert audited(trial)["rows"] == ROWS
    assert "read as data: lines 2, 22, 41." in capsys.readouterr().out


def test_letters_that_the_terminal_lacks_are_spelt_out(trial, monkeypatch):
    terminal = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal, "ascii"))
    audited(trial, predictors="dose,site")
    assert rb"'south', 's\xfcd' against 'north'" in terminal.getvalue()


def with_line(text):
    return lambda table: table.to_csv(index=False) + text + "\n"


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        (with_line("north,NA,1"), {}, "missing: 'dose' on line 42"),
        (with_line("north,$3,1"), {}, "'$3' on line 42 is not a plain number"),
        (with_line("north,inf,1"), {}, "'inf' on line 42 is not a plain number"),
        (with_line("north,1e400,1"), {}, "too large"),
        (with_line('north,"1,5",1'), {}, "another decimal mark"),
        (with_line("north,1,5,1"), {}, "line 42 has 4"),
        (with_line("Source: the trial"), {}, "line 42 has 1"),
        (with_line('north,"1,1'), {}, "Line 42 is not valid CSV"),
        (with_line("Total,80,3"), {}, "Line 42 is labelled as a total"),
        (with_line("Total,80,3\nAverage,2,0.1"), {}, "Line 43 is labelled as a total"),
        (lambda t: t.to_csv(index=False).replace("\n", "\nTotal,80,3\n", 1), {}, "Line 2 is labelled as a"),
        (lambda t: t.to_csv(index=False).replace("\n", "\n,-,-\n", 1), {}, "may be a row of units"),
        (with_line("north,(-1.5),1"), {}, "Write it as in -12.5"),
        (with_line("north,1.5 (0.2),1"), {}, "Write it as in -12.5"),
        (with_line("north,(1.5,1"), {}, "Write it as in -12.5"),
        (lambda t: t, {"baseline": "dose=1"}, "'dose', which holds numbers"),
        (lambda t: t, {"baseline": "site=north"}, "not a column of the model"),
        (lambda t: t, {"predictors": "dose,site", "baseline": "site=nort"}, "Did you mean 'north'"),
        (lambda t: t, {"not_missing": "land=NA"}, "not a column of the model"),
        (lambda t: t, {"sheet": "Data"}, "not an Excel workbook"),
        (with_line("north.,1,1"), {"predictors": "dose,site"}, "'north.' on line 42 differ only in"),
        (lambda t: with_line(f",{t['dose'].sum()},{t['gain'].sum()}")(t), {}, "sum of the others"),
        (lambda t: t.to_csv(index=False).encode("cp1252"), {}, "--encoding"),
        (lambda t: t.to_csv(index=False).encode("utf-16"), {}, "--encoding"),
        (lambda t: "dose;gain\n" + "1;1,234\n2;2,345\n" * 5, {}, "could be 1234 or 1.234"),
        (lambda t: "", {}, "empty"),
        (lambda t: t[:0], {}, "no rows"),
        (lambda t: t[:3], {"budget": 1}, "need 4 rows"),
        (lambda t: t.assign(dose=2), {}, "'dose' is constant"),
        (lambda t: t.assign(gain=2), {}, "'gain' is constant"),
        (
            lambda t: t.assign(mg=t["dose"] * 10 + 1),
            {"predictors": "dose,mg"},
            "'mg' is collinear with 'dose'",
        ),
        (lambda t: t.rename(columns={"site": "dose"}), {}, "Columns 1, 2 are each called"),
        (lambda t: t, {"outcome": "gains"}, "Did you mean 'gain'"),
        (lambda t: t, {"outcome": "dose"}, "named twice"),
        (lambda t: t, {"outcome": "site"}, "numbers or two categories"),
        (lambda t: t, {"flip": "site"}, "not among the predictors"),
        (lambda t: t, {"predictors": "site", "flip": "site"}, "must name one level"),
        (lambda t: t, {"predictors": "site", "flip": "site=north"}, "baseline"),
        (lambda t: t, {"budget": 37}, "at most 36"),
        (lambda t: t, {"budget": 0}, "at least 1"),
        (lambda t: t, {"budget": 1001}, "past the limit"),
        (lambda t: t, {"model": "logistic"}, "0 or 1"),
        (lambda t: t, {"protect": "site=east"}, "No row has 'east'"),
        (lambda t: t, {"out": "table.csv"}, "one of the inputs"),
        (lambda t: t, {"out": "out.txt"}, "must end in .json"),
    ],
)
def test_what_cannot_be_audited_is_named_and_nothing_is_written(trial, capsys, saved, options, message):
    assert main(command(save(saved(trial)), **options)) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("table.sav", "Save the table as CSV"),
        ("table.parquet", "not a readable Parquet"),
        ("table.xlsx", "not a readable Excel"),
        ("table.dta", "not a readable Stata"),
    ],
)
def test_other_kinds_of_file_are_named(trial, capsys, name, message):
    assert main(command(save(trial, name))) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("module", "limit"), [(cells, "MOST_ROWS"), (reading, "MOST_CSV_BYTES")])
def test_a_table_past_a_limit_is_refused(trial, capsys, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, ROWS - 1)
    assert main(command(save(trial))) == 2
    assert "limit" in capsys.readouterr().err


def test_names_stay_text_on_the_terminal_and_in_the_figure(trial, capsys):
    name = "$\\x$ \x1b[2J"
    assert main(command(save(trial.rename(columns={"gain": name})), outcome=name)) == 0
    assert "\x1b" not in capsys.readouterr().out
    with Image.open("table-audit.png") as figure:
        assert figure.width > figure.height > 300


def test_the_default_figure_replaces_only_an_earlier_one(trial, capsys):
    assert [main(command(save(trial))) for _ in range(2)] == [0, 0]
    Image.new("L", (2, 2)).save("table-audit.png")
    assert main(command()) == 2
    assert "would replace table-audit.png" in capsys.readouterr().err


@pytest.mark.parametrize(("flag", "name"), [("out", "mine.json"), ("plot", "mine.png")])
def test_a_named_output_replaces_only_what_an_audit_wrote(trial, capsys, flag, name):
    Path(name).write_text('{"mine": 1}')
    assert main(command(save(trial), **{flag: name})) == 2
    assert f"Name another file with --{flag}" in capsys.readouterr().err
    assert Path(name).read_text() == '{"mine": 1}'


def test_the_rows_that_flip_the_sign_are_private(trial, tmp_path):
    git(tmp_path, "init")
    assert main(command(save(trial), out="audit.json")) == 0
    assert [Path(name).stat().st_mode & 0o777 for name in ("audit.json", "audit.png")] == [0o600] * 2
    assert added(tmp_path) == {"table.csv"}


@pytest.mark.parametrize("labels", [["Total"], ["Subtotal", "Subtotal"]])
def test_a_total_between_the_rows_is_refused(trial, capsys, labels):
    trial.loc[[20, 10][: len(labels)], "site"] = labels
    assert main(command(save(trial))) == 2
    assert "Line 22 is labelled as a total" in capsys.readouterr().err


def test_the_python_reader_gives_values_by_line_and_names_gaps(trial):
    table = read_table(save("Title\n" + trial.to_csv(index=False, sep=";", decimal=",")), ["gain"], ["site"])
    assert table.to_dict() == trial[["gain", "site"]].set_axis(range(3, ROWS + 3)).to_dict()
    with pytest.raises(InputError, match="'gain' on line 42"):
        read_table(save(with_line("north,1,")(trial)), ["gain"])


def test_the_command_needs_neither_pytorch_nor_the_extra_and_nuts_says_that_it_does(trial):
    script = f"""
import sys
from bater.cli.main import main
assert main({command(save(trial))}) == 0
assert not {{"torch", "jax", "numpyro"}} & set(sys.modules)
sys.modules["jax"] = None
import bater.audit.nuts
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stderr.endswith("NUTS needs the extra: pip install 'bater[audit]'\n")
