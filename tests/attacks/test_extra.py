"""Every attack of Foolbox, on a linear network whose nearest misclassified image is known."""

import inspect
import re

import foolbox
import numpy as np
import pytest
import torch

from bater.attacks.standard.methods import make_attack
from bater.attacks.standard.methods.foolbox import build_method, foolbox_attacks
from bater.core.errors import InputError
from bater.models.devices import seeded
from bater.settings import AttackSettings, ExtraAttackSettings, parse_settings
from tests.attacks.test_methods import DIRECTION, linear
from tests.models.small import SHAPE

GREY, ZEROS = torch.full((4, *SHAPE), 128) / 255, torch.zeros(4, dtype=torch.long)
OTHERS = torch.stack([GREY[0], 0.5 + DIRECTION / 2, (0.5 + DIRECTION / 2) * (torch.rand(SHAPE) < 0.9)])
QUICK = {
    "steps": 3,
    "binary_search_steps": 1,
    "repeats": 2,
    "directions": 2,
    "initial_gradient_eval_steps": 5,
}
KINDS = sorted({kind.__name__: kind for kind in foolbox_attacks().values()}.items())
# One takes only a network that thresholds its input, and the others need numba, which is no dependency.
KINDS = [(name, kind) for name, kind in KINDS if not re.search("BinarizationRefinement|BrendelBethge", name)]


def run(foolbox_name, log_std=-20.0, rounded=True, **own):
    extra = {"x": ExtraAttackSettings(foolbox=foolbox_name, **own)}
    attack = make_attack("x", AttackSettings(extra=extra, round_to_8_bits=rounded), OTHERS)
    network = linear(1.0, log_std)
    with seeded(0, "test"):
        attacked = attack(network, GREY, ZEROS)
    return attacked, network(attacked).argmax(1) != ZEROS


@pytest.mark.parametrize(("name", "kind"), KINDS)
def test_each_attack_returns_8_bit_images_inside_its_budget(name, kind):
    options = {key: value for key, value in QUICK.items() if key in inspect.signature(kind).parameters}
    eps = 0.1 if issubclass(kind, foolbox.attacks.base.FixedEpsilonAttack) else None
    attacked, _ = run(name, options=options, eps=eps, draws=1)
    assert attacked.shape == GREY.shape
    assert attacked.min() >= 0
    assert 0 < attacked.max() <= 1
    torch.testing.assert_close(attacked * 255, (attacked * 255).round(), atol=1e-4, rtol=0)
    if eps:
        assert (
            build_method("x", ExtraAttackSettings(foolbox=name, options=options, eps=eps))
            .distance(GREY, attacked)
            .max()
            <= eps + 1e-5
        )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("L2DeepFoolAttack", {}),
        ("BoundaryAttack", {"steps": 1500}),
        ("EADAttack", {"steps": 60, "binary_search_steps": 2, "initial_const": 1.0, "regularization": 0.001}),
    ],
)
def test_a_minimising_attack_comes_near_the_closed_form_on_a_noisy_network(name, options):
    attacked, fooled = run(name, -7.0, options=options, draws=1, hold=1.0)
    assert fooled.all()
    assert (attacked - GREY).flatten(1).norm(dim=1).max() < 1.5 / DIRECTION.norm()


def test_an_attack_that_does_not_suit_the_network_says_why():
    with pytest.raises(InputError, match=r"attack\.extra\.x: .*threshold does not match"):
        run("BinarizationRefinementAttack")


def test_numpys_draws_come_from_the_seed_too():
    first, second = (run("PointwiseAttack", draws=1)[0] for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"foolbox": "EadAtack"}, "attack.extra.x.foolbox is 'EadAtack'"),
        ({"foolbox": "eadattack"}, "Did you mean 'EADAttack'?"),
        ({"foolbox": "LinfPGD", "eps": 8}, "x.eps is 8, but pixels lie in [0, 1]"),
        ({"foolbox": "LinfPGD", "eps": 0.003}, "x.eps is 0.003"),
        ({"foolbox": "LinfPGD", "eps": 0.1, "options": {"steps": 0}}, "steps must be at least 1"),
        ({"foolbox": "LinfPGD", "eps": 0.1, "options": {"rel_stepsize": -0.3}}, "must be at least 0"),
        ({"foolbox": "LinfPGD", "eps": 0.1, "options": {"abs_stepsize": "small"}}, "must be of type float"),
        ({"foolbox": "base"}, "not in foolbox.attacks"),
        (
            {"foolbox": "EADAttack", "options": {"step": 3}},
            "x.options.step is no option of EADAttack. Did you",
        ),
        ({"foolbox": "EADAttack", "options": {"steps": 1e3}}, "x.options.steps must be of type int"),
        ({"foolbox": "EADAttack", "options": {"decision_rule": "L7"}}, "invalid decision rule"),
        ({"foolbox": "EADAttack", "eps": 0.1}, "takes no budget"),
        ({"foolbox": "L2PGD"}, "x.eps: L2PGD needs a budget"),
        ({"foolbox": "InversionAttack", "options": {"distance": "L2"}}, "It takes l0, l1, l2, linf"),
    ],
)
def test_a_mistake_is_named_by_its_key(own, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build_method("x", ExtraAttackSettings(**own))


@pytest.mark.parametrize("name", ["pgd", "clean", "a.b", "../x", "x; y", "EAD"])
def test_a_name_that_would_clash_or_leave_its_folder_is_refused(name):
    with pytest.raises(InputError, match=re.escape(f"attack.extra.{name}: ")):
        parse_settings({"attack": {"extra": {name: {"foolbox": "EADAttack"}}}})


def test_an_attack_that_needs_a_missing_library_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(foolbox.attacks.brendel_bethge, "NUMBA_IMPORT_ERROR", ImportError("no numba"))
    with pytest.raises(InputError, match=r"attack\.extra\.x.*numba"):
        build_method("x", ExtraAttackSettings(foolbox="L2BrendelBethgeAttack"))


def test_numpys_global_generator_is_left_as_it_was():
    np.random.seed(1)
    run("PointwiseAttack", draws=1)
    assert np.random.random() == np.random.RandomState(1).random()
