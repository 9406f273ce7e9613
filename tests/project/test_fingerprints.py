"""Which changes reach which stage's fingerprint. tests/workflow shows the same with real DVC."""

from pathlib import Path

import grimp
import pytest

from bater.settings import parse_settings
from bater.workflow import packaged, presets
from bater.workflow.documents import overlay
from bater.workflow.fingerprints import Fingerprints
from bater.workflow.imports import parse

SOURCE = """
import os

class Empty:
    pass

def scale(values, factor=2):
    if values:
        return [factor * value for value in values], "# text"
    ...
"""
FROM_REFERENCES = {"check", "references", "sample", "features", "fit", "harmless", "evaluate", "report"}
WITH_THE_DETECTOR = {"adaptive-joint", *FROM_REFERENCES}
DEFAULT_RUN = FROM_REFERENCES | {
    "prepare",
    "train",
    "attack-fgsm",
    "attack-pgd",
    "attack-cw",
    "adaptive-joint",
}


def settings(**changes):
    return parse_settings(overlay(presets.values(presets.BASE), changes))


def taken(names=DEFAULT_RUN, **changes):
    fingerprints = Fingerprints(settings(**changes))
    return {name: fingerprints.of(*name.split("-")) for name in names}


def differing(before, after):
    return {name for name in before if before[name] != after[name]}


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("import os", '"""A module."""\n# Why.\nimport os  # because', True),
        ("    pass", '    """A class."""', True),
        ("=2):", '=2):\n    """A function.\n\n    With more."""', True),
        ("values, factor=2", "\n    values,\n    factor = 2,\n", True),
        ('"# text"', "'# text'", True),
        ("\n", "\r\n", True),
        ("# text", "# other text", False),
        ("factor=2", "factor=2.0", False),
        ("factor=2", "factor: int = 2", False),
        ("    ...", "    return 1", False),
        ("    ...", "        raise ValueError", False),
        ("import os", "import os, sys", False),
        ("import os", "import os +", False),
    ],
)
def test_the_digest_ignores_comments_docstrings_and_formatting_and_nothing_else(old, new, same):
    changed = SOURCE.replace(old, new)
    assert changed != SOURCE
    assert (parse(changed.encode()).digest == parse(SOURCE.encode()).digest) == same


def test_each_stage_has_every_module_that_grimp_finds(monkeypatch):
    monkeypatch.syspath_prepend(packaged.root())
    graph = grimp.build_graph("bater", "stages", exclude_type_checking_imports=True, cache_dir=None)
    graph.remove_module(Fingerprints.__module__)  # no result depends on it
    fingerprints = Fingerprints(settings(defences={"compare": {"pgd": {}}}))
    for script in packaged.scripts():
        files = fingerprints.files(script, "pgd")
        modules = {name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in files}
        imported = (graph.find_upstream_modules(name) for name in modules & graph.modules)
        assert {f"stages.{script}"}.union(*imported) <= modules, script


def test_the_library_holds_no_other_files_than_a_fingerprint_can_see():
    others = [file for file in packaged.PACKAGE.rglob("[!.]*.*") if file.suffix not in (".py", ".pyc")]
    assert {file.name for file in others if file.parent.name != "templates"} == {"py.typed", "ci.yaml"}


def test_fingerprints_do_not_depend_on_the_place_or_on_bytecode(request):
    in_checkout = taken()
    cache = request.getfixturevalue("installed") / "report/templates/__pycache__"
    cache.mkdir()
    (cache / "page.pyc").touch()
    assert taken() == in_checkout


@pytest.mark.parametrize(
    ("file", "changes", "reached"),
    [
        ("studies/baselines/lid.py", {}, set()),
        ("studies/baselines/neighbours.py", {}, set()),
        ("studies/baselines/lid.py", {"detector": {"name": "lid"}}, WITH_THE_DETECTOR),
        ("studies/baselines/lid.py", {"detector": {"alarms": ["lid"]}}, WITH_THE_DETECTOR),
        ("studies/baselines/lid.py", {"experiments": {"detectors": ["lid"]}}, {"check"}),
        ("signals/cpr.py", {}, set()),
        ("signals/cpr.py", {"detector": {"signals": ["cpr"]}}, WITH_THE_DETECTOR),
        ("signals/impulses.py", {}, WITH_THE_DETECTOR),
        ("signals/wasserstein.py", {}, {"references", "sample", "features", "fit", "evaluate"}),
        ("workflow/chosen.py", {}, set()),
        ("training/elbo.py", {}, {"train"}),
        ("training/threat_models/kinds/many_step.py", {}, set()),
        (
            "training/threat_models/kinds/many_step.py",
            {"train": {"channel": {"kind": "mixture", "parts": [{"kind": "many_step"}]}}},
            {"train"},
        ),
        ("attacks/standard/methods/cw.py", {}, {"attack-cw"}),
        ("attacks/adaptive/methods/joint.py", {}, {"check", "adaptive-joint"}),
        ("report/templates/page.css", {}, {"report"}),
        ("cli/main.py", {}, set()),
        ("core/seeds.py", {}, DEFAULT_RUN),
    ],
)
def test_a_change_reaches_the_stages_that_run_it(installed, file, changes, reached):
    before = taken(**changes)
    append(installed / file, "\nCHANGED = 1\n")
    assert differing(before, taken(**changes)) == reached


def test_the_choice_of_a_detector_and_its_recipes_reach_neither_training_nor_the_attacks(installed):
    before = taken()
    append(installed / "signals/recipes.py", "\nCHANGED = 1\n")
    assert differing(before, taken(detector={"name": "kd", "signals": ["cpr"]})) == WITH_THE_DETECTOR


def test_a_registry_that_nothing_is_known_about_counts_whole(installed):
    (installed / "core/extras").mkdir()
    (installed / "core/extras/__init__.py").write_text("from bater.core.registry import Registry\n")
    (installed / "core/extras/one.py").touch()
    append(installed / "training/elbo.py", "import bater.core.extras\n")
    assert "bater/core/extras/one.py" in taken(names=["train"])["train"]


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("nets/mine.py", True),
        ("nets/beside.py", True),
        ("shared/__init__.py", True),
        ("shared/blocks.py", True),
        ("nets/unused.py", False),
    ],
)
def test_the_users_network_counts_with_all_that_it_imports(file, counts):
    sources = {
        "nets/mine.py": "import torch\nfrom beside import Block\n",
        "nets/beside.py": "def late():\n    import shared\n",
        "nets/unused.py": "",
        "shared/__init__.py": "from . import blocks\n",
        "shared/blocks.py": "",
    }
    for name, source in sources.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)
    model, names = {"name": "nets/mine.py:build"}, ["prepare", "train", "attack-cw", "features"]
    before = taken(names, model=model)
    append(Path(file), "# A comment.\n")
    assert taken(names, model=model) == before
    append(Path(file), "WIDTH = 3\n")
    assert differing(before, taken(names, model=model)) == ({"train", "attack-cw"} if counts else set())


@pytest.mark.parametrize(
    ("channel", "retrains"),
    [
        ({}, False),
        ({"kind": "gaussian", "noise": 0.1}, False),
        ({"kind": "many_step", "eps": 0.3}, False),
        ({"kind": "many_step"}, True),
        ({"kind": "mixture", "parts": [{}, {"kind": "one_step"}]}, True),
    ],
)
def test_attack_eps_retrains_only_a_threat_model_that_follows_it(channel, retrains):
    names = ["prepare", "train", "train_twin", "train_defence-same", "train_defence-own"]
    compare = {"same": {"twin": True}, "own": {"train": {"channel": {"kind": "one_step"}}}}
    before, after = (
        taken(names=names, train={"channel": channel}, defences={"compare": compare}, attack={"eps": eps})
        for eps in (0.3, 0.1)
    )
    assert differing(before, after) == set(names[1:] if retrains else ["train_defence-own"])
