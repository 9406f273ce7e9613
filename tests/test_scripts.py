"""Every benchmark and example imports, with only the packages of requirements.txt."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted([*ROOT.glob("benchmarks/**/[a-z]*.py"), *ROOT.glob("examples/*.py")])


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.relative_to(ROOT).as_posix())
def test_a_script_imports_and_says_what_it_does(script):
    assert runpy.run_path(str(script))["__doc__"]
