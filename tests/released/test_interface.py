"""The Python names, signatures, commands and flags that the user docs of a release showed still work.

Add to the interface freely, but do not edit these lists or format1/signatures.json to make a test pass.
"""

import inspect
import json
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import bater
from bater.cli.main import main

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).parent / "format1"
# "NAME" or "NAME:MEMBER" -> its parameters, or null for a property or a class attribute.
SIGNATURES = json.loads((STORED / "signatures.json").read_text())

EXPORTED = {
    "bater": "Detector InputError Verdicts fit load",
    "bater.audit": (
        "ISCD MMD SGD Adam Certificate ConjugateRegression Contrast Decision Draws Estimate ExactKL Finding "
        "ForwardKL Influence LaplaceLogistic Limits Moments Newton NormalInverseGamma OneStep "
        "WeightedPosterior audit confirm feature_kernel gaussian_kernel influence"
    ),
}
# What README.md, docs/ and examples/ import or name.
SHOWN = {
    "bater": "InputError load",
    "bater.audit": (
        "ISCD MMD SGD Adam ConjugateRegression Contrast Decision Draws ExactKL ForwardKL LaplaceLogistic "
        "Limits Moments Newton OneStep WeightedPosterior audit confirm feature_kernel gaussian_kernel "
        "influence"
    ),
    "bater.audit.nuts": "NumPyroPosterior",
    "bater.audit.table": "read_table",
    "bater.signals.signal": "Feature Signal",
}
DETECTOR_MEMBERS = "read scan score judge classifier classes shape fpr recalibrate save"
FLAGS = {
    "init": "--data --preset --upgrade",
    "preset": "--data",
    "scan": "--detector --network --device --out",
    "recalibrate": "--detector --network --device --out --fpr",
    "audit": (
        "--outcome --predictors --flip --budget --out --model --max-repeats --protect --categorical "
        "--drop-missing --decimal --encoding --plot --no-plot"
    ),
    "stage": "",
}


def skip_without_extra(name):
    if name.startswith("bater.audit.nuts"):
        pytest.importorskip("numpyro")


@pytest.mark.parametrize("module", EXPORTED)
def test_each_exported_name_is_still_exported(module):
    package = import_module(module)
    assert set(EXPORTED[module].split()) <= set(package.__all__)
    assert [name for name in package.__all__ if not hasattr(package, name)] == []


@pytest.mark.parametrize("module", SHOWN)
def test_each_name_that_the_docs_showed_can_be_imported(module):
    skip_without_extra(module)
    imported = import_module(module)
    assert [name for name in SHOWN[module].split() if not hasattr(imported, name)] == []


def test_a_loaded_detector_has_the_members_that_the_docs_showed():
    detector = bater.load(STORED / "bater", device="cpu")
    assert isinstance(detector, bater.Detector)
    assert [name for name in DETECTOR_MEMBERS.split() if not hasattr(detector, name)] == []


def test_an_input_error_is_still_a_value_error():
    assert issubclass(bater.InputError, ValueError)


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_released_parameters_keep_their_order_kinds_and_defaults(name):
    skip_without_extra(name)
    owner, _, member = name.partition(":")
    target, released = resolve_name(owner), SIGNATURES[name]
    if member:
        target = getattr(target, member)
    if released is None:
        assert not inspect.isfunction(target), "It was read as an attribute, and is now a method."
        return
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(target).parameters.values()
    ]
    count = len(re.findall(r"(?:\(|, )\w", released))
    assert str(inspect.Signature(parameters[:count])) == released
    inspect.Signature(parameters[count:]).bind()  # raises if a new parameter is required


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_still_takes_its_flags(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([command, "--help"])
    assert stopped.value.code == 0
    usage = capsys.readouterr().out.partition("\n\n")[0]
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[\w-]+", usage))


def test_the_version_flag_still_works(capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["--version"])
    assert stopped.value.code == 0
    assert capsys.readouterr().out.startswith("bater ")


@pytest.mark.parametrize(
    "path", ["bater/__main__.py", "stages/audit.py", "examples/microcredit.py", "examples/radon.py"]
)
def test_the_other_files_that_the_docs_ran_still_exist(path):
    assert (ROOT / path).is_file()
