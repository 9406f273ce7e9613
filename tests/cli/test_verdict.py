import json

import pytest

from bater.cli.main import main
from bater.core.storage import versioned, write_json
from bater.report.verdict import QUESTIONS
from bater.runtime.rates import rate
from tests.report.test_verdict import adaptive, corruptions, passing


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A run that an informed attacker gets past, with too few images to tell about its false alarms."""
    clean = {**rate("fpr", 50, 1000), "fpr_target": 0.05}
    metrics = passing(
        adaptive=adaptive(90), harmless=corruptions(blur=95), clean=clean, model={"accuracy": 0.9}
    )
    write_json(tmp_path / "reports/metrics.json", versioned(metrics))
    monkeypatch.chdir(tmp_path)
    # tests/project/test_gate.py has the projects in which results are stale.
    monkeypatch.setattr("bater.cli.verdict.require_current_metrics", lambda project: None)
    return tmp_path


def test_the_json_and_the_text_give_the_same_answers(project, capsys):
    assert main(["verdict", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert list(found) == ["grade", "answer", "attackers", *QUESTIONS]
    assert [found[name]["grade"] for name in QUESTIONS] == [
        "bad",
        "unknown",
        "good",
        "good",
        "good",
        "unknown",
    ]
    assert main(["verdict"]) == 0
    text = capsys.readouterr().out
    assert found["answer"] in text
    for name in QUESTIONS:
        assert list(found[name]) == ["grade", "answer", "evidence"]
        assert "[{}: {grade}]\n  {answer} {evidence}".format(name, **found[name]) in text


@pytest.mark.parametrize(
    ("required", "code"),
    [
        (["off_the_shelf=good"], 0),
        (["Off-the-shelf = Mixed", "noise=good"], 0),
        (["off_the_shelf=good", "informed=good"], 1),
        (["informed=unknown"], 1),
        (["alarms=mixed"], 1),
        (["alarms=unknown"], 0),
        (["overall=good"], 1),
    ],
)
def test_a_requirement_is_met_by_its_grade_or_a_better_one(required, code, project, capsys):
    assert main(["verdict", "--json", *(f"--require={each}" for each in required)]) == code
    printed = capsys.readouterr()
    assert json.loads(printed.out)["grade"] == "bad"
    assert ("not met" in printed.err) == bool(code)


@pytest.mark.parametrize(
    ("required", "message"), [("infomed=good", "Did you mean"), ("alarms", "alarms=GRADE")]
)
def test_a_mistyped_requirement_is_not_taken_for_a_met_or_an_unmet_one(required, message, project, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["verdict", "--require", required])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("content", [None, "", "[]", '{"format_version": 1}'])
def test_missing_or_broken_metrics_are_an_error(content, project, capsys):
    (path := project / "reports/metrics.json").unlink()
    if content is not None:
        path.write_text(content)
    assert main(["verdict"]) == 2
    assert "Traceback" not in (printed := capsys.readouterr().err)
    assert "metrics.json" in printed


@pytest.mark.parametrize(
    ("bound", "code"),
    [
        ("model.accuracy>=0.9", 0),
        ("model.accuracy > 90%", 1),
        ("clean.fpr<=1/20", 0),
        ("clean.fpr_high<=0.05", 1),
        ("clean.fpr<nan", 1),
        ("model.acuracy>=0", 2),
        ("model>=0", 2),
    ],
)
def test_any_metric_can_be_bounded(bound, code, project):
    assert main(["verdict", "--require", bound]) == code


def test_a_metric_that_was_not_measured_meets_no_bound(project, capsys):
    file = project / "reports/metrics.json"
    write_json(file, json.loads(file.read_text()) | {"model": {"accuracy": None}})
    assert main(["verdict", "--require", "model.accuracy<=1"]) == 1
    assert "is not measured" in capsys.readouterr().err
