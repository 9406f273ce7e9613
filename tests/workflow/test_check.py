import contextlib
import re

import pytest

from bater.core.errors import InputError
from bater.settings import parse_settings
from stages.check import check
from tests.workflow.project import Project


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"detector": {"layers": ["conv3"]}}, "detector.layers names 'conv3'"),
        ({"detector": {"fpr": 0.001}}, "detector.fpr = 0.001 needs at least 999"),
        ({"detector": {"name": "batr"}}, "detector.name is 'batr'"),
        ({"experiments": {"detectors": ["kde"]}}, "experiments.detectors is 'kde'. Did you mean 'kd'?"),
        ({"experiments": {"passes": [2, 2]}}, "experiments.passes: list each value once"),
        ({"experiments": {"networks": ["twin"]}, "model": {"mode": "twin"}}, "need weight noise"),
        ({"attack": {"extra": {"x": {"foolbox": "PDG"}}}}, "attack.extra.x.foolbox is 'PDG'"),
        ({"attack": {"extra": {"x": {"eps": 0.1}}}}, "attack.extra.x: name either a class of Foolbox"),
        ({"attack": {"extra": {"x": {"method": "mine"}}}}, "attack.extra.x.method is 'mine'"),
        ({"attack": {"extra": {"x": {"method": "pgd"}}}}, "pgd always runs"),
        ({"detector": {"evaluation_only": ["pdg"]}}, "detector.evaluation_only names 'pdg'"),
        ({"adaptive": {"attacks": ["square"]}}, "adaptive.attacks is 'square'"),
        ({"detector": {"evaluation_only": "pdg"}}, "Did you mean 'pgd'?"),
        ({"detector": {"evaluation_only": ["fgsm", "pgd", "cw"]}}, "leaves no attack to fit on"),
        ({"attack": {"extra": {"x": "EADAttack"}}}, "attack.extra.x: write an attack as {foolbox: CLASS}"),
        ({"attack": {"extra": {"x": {"foolbox": "EADAttack", "steps": 3}}}}, "arguments go under options"),
        ({"adaptive": {"attacks": ["late"]}}, "adaptive.attacks.0: that name is taken"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "device is cuda:99"),
        ({"data": {"name": "cifar10"}}, "Set data.path"),
        ({"data": {"path": "absent"}}, "data.path is absent"),
        ({"data": {"path": "."}}, "data.path is ."),
        ({"data": {"size": 8}}, "data.size is 8 x 8"),
        ({"model": {"name": "vgg"}}, "model.name is 'vgg'"),
        ({"model": {"name": "absent.py:build"}}, "absent.py does not exist"),
        ({"model": {"weights": "absent.safetensors"}}, "model.weights is absent"),
        ({"model": {"mode": "unchanged"}}, "model.weights must name"),
    ],
)
def test_check_names_the_parameter(values, message, tmp_path):
    with contextlib.chdir(tmp_path), pytest.raises(InputError, match=re.escape(message)):
        check(parse_settings(values))
    assert not (tmp_path / "data/checked.json").exists()


@pytest.mark.workflow
@pytest.mark.parametrize("change", ["sample.passes=0", "attack.eps=-0.1", "detector.layers=conv3"])
def test_under_dvc_a_bad_value_stops_the_run_before_any_work(change, tmp_path):
    output = Project.create(tmp_path).run("dvc", "exp", "run", "-S", change, succeeds=False)
    assert f"error: {change.partition('=')[0]}" in output
    assert set(re.findall(r"Running stage '(.+)'", output)) <= {"fingerprint", "check"}
    assert "Traceback" not in output
