"""The README's table says what the committed metrics of each preset's run say."""

import json
import re
from pathlib import Path

import pytest

from bater.report.wording import auc, headline, in_255ths, percent
from bater.settings import parse_settings
from bater.workflow import presets

ROOT = Path(__file__).parents[1]
RUNS = {path.stem: json.loads(path.read_text()) for path in (ROOT / "docs/results/metrics").glob("*.json")}
ROWS = re.findall(
    r"(?m)^\| \[`([\w-]+)`\]\(docs/results/metrics/\1\.json\) (\|.*)$", (ROOT / "README.md").read_text()
)


def row(preset):
    metrics = RUNS[preset]
    attacks = (metrics["detect"][name] for name in ("fgsm", "pgd", "cw", "sparse_l1"))
    cells = [
        f"`{presets.values(preset)['detector']['name']}`",
        percent(metrics["model"]["accuracy"]),
        percent(metrics["clean"]["fpr"]),
        *(f"{auc(each['auc'])}, {percent(each['flagged'])}" for each in attacks),
        f"**{percent(metrics['adaptive']['evasion'])}** at {in_255ths(metrics['adaptive']['eps'])}",
    ]
    return f"| {' | '.join(cells)} |"


def test_every_row_of_the_table_has_its_run():
    section = (ROOT / "README.md").read_text().partition("## How good it is")[2].partition("\n## ")[0]
    assert len(re.findall(r"(?m)^\| ", section)) - 1 == len(ROWS) == len(RUNS) > 0


@pytest.mark.parametrize(("preset", "cells"), ROWS)
def test_a_row_is_that_of_its_run(preset, cells):
    assert cells == row(preset)


@pytest.mark.parametrize("preset", RUNS)
def test_the_run_had_its_presets_settings(preset):
    metrics, settings = RUNS[preset], parse_settings(presets.values(preset))
    assert list(metrics["detect"]) == [*settings.attack.names, *settings.attack.sparse_names]
    assert (metrics["adaptive"]["n"], metrics["clean"]["fpr_target"]) == (
        settings.adaptive.images,
        settings.detector.fpr,
    )
    effort = {name: value for name, value in metrics["effort"].items() if name != "classes"}
    assert effort.pop("witness", 0) == settings.witness.enabled
    assert effort == {name: getattr(settings.adaptive, name) for name in effort}


def test_the_first_screen_shows_what_the_committed_run_prints():
    printed = headline(json.loads((ROOT / "reports/metrics.json").read_text()))
    assert "BATer" in printed
    assert printed in (ROOT / "README.md").read_text()
