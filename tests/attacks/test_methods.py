"""The attacks against closed forms on linear networks, and each trap of Foolbox 3.3.4."""

import foolbox
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from bater.attacks.ball import usable_budget
from bater.attacks.standard.attack import AttackTarget
from bater.attacks.standard.methods import make_attack
from bater.attacks.standard.stretch import stretch_to_hold
from bater.models.architectures import ARCHITECTURES
from bater.models.model import Model
from bater.runtime.task import SINGLE_LABEL
from bater.settings import AttackSettings
from tests.models.small import SHAPE, Residual, assert_same, snapshot, wrap

ATTACKS = ["fgsm", "pgd", "cw"]
DIRECTION = torch.tensor([1.0, -1.0]).repeat(16).view(SHAPE)
ZEROS = torch.zeros(16, dtype=torch.long)


def attack(name, **options):
    quick = {"pgd": {"steps": 4}, "cw": {"steps": 10, "searches": 1, "hold": 0}}
    return make_attack(name, AttackSettings.model_validate(quick | options))


def linear(margin, log_std=-20.0, mode="bayesian", **spec):
    """Class 0 leads by `margin` on a flat image, and loses 1 for each unit of x . DIRECTION."""
    layer = nn.Linear(32, 2)
    weight = torch.stack([torch.zeros(32), DIRECTION.flatten()])
    layer.load_state_dict({"weight": weight, "bias": torch.tensor([margin, 0.0])})
    return wrap(nn.Sequential(nn.Flatten(), layer), log_std, mode, classes=["a", "b"], **spec)


@pytest.fixture
def grey():
    return torch.full((16, *SHAPE), 128) / 255


@pytest.fixture
def images():
    return torch.randint(256, (16, *SHAPE)) / 255


@pytest.mark.parametrize(
    ("eps", "steps"), [(0.01, 2), (0.03, 7), (0.3, 76), (0.03137, 8), (0.2, 51), (0.003, 0)]
)
def test_the_budget_shrinks_to_whole_8_bit_steps(eps, steps):
    assert usable_budget(eps, True) == steps / 255
    assert usable_budget(eps, False) == eps


@pytest.mark.parametrize("name", ["fgsm", "pgd"])
@pytest.mark.parametrize(("rounded", "used"), [(True, 2 / 255), (False, 0.01)])
def test_bounded_attacks_reach_the_worst_corner_of_the_usable_budget(name, rounded, used, images):
    images[0], images[1] = 0, 1
    attacked = attack(name, eps=0.01, round_to_8_bits=rounded, pgd={"steps": 8})(linear(1.0), images, ZEROS)
    assert_close(attacked, (images + used * DIRECTION).clamp(0, 1), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["fgsm", "pgd"])
def test_rounding_stays_inside_the_budget_on_a_noisy_network(name, images):
    attacked = attack(name, eps=0.01)(wrap(Residual(), -1.0), images, ZEROS)
    assert_same(attacked, (attacked * 255).round() / 255)
    assert (attacked - images).abs().max() == pytest.approx(2 / 255, abs=1e-6)


@pytest.mark.parametrize("name", ["fgsm", "pgd"])
@pytest.mark.parametrize(("eps", "rounded"), [(0.0, True), (0.0, False), (0.003, True)])
def test_no_budget_changes_nothing(name, eps, rounded, images):
    assert_same(attack(name, eps=eps, round_to_8_bits=rounded)(wrap(Residual()), images, ZEROS), images)


@pytest.mark.parametrize(("own", "step"), [({}, 0.1), ({"relative_step": 0.1}, 0.03)])
def test_pgd_takes_the_step_it_is_told_from_a_random_start(own, step, grey):
    network, visited = linear(1.0), []
    network.classifier.register_forward_pre_hook(lambda _, inputs: visited.append(inputs[0].detach()))
    attack("pgd", eps=0.3, round_to_8_bits=False, pgd={"steps": 3, "draws": 1} | own)(network, grey, ZEROS)
    start, second, _ = visited
    assert (second - start).abs().max() == pytest.approx(step, rel=1e-3)
    assert (start - grey).std() == pytest.approx(0.3 / 3**0.5, rel=0.1)


@pytest.mark.parametrize("name", ATTACKS)
def test_foolboxs_verdict_is_never_asked_for(name, grey):
    """Its verdict is one more call of the network, after those that the search needs."""
    network, calls = linear(1.0), []
    network.register_forward_hook(lambda *_: calls.append(None))
    attacked = attack(name)(network, grey, ZEROS)
    assert attacked.shape == grey.shape
    assert len(calls) == {"fgsm": 8, "pgd": 4 * 4, "cw": 10 * 2}[name]


def test_where_cw_finds_nothing_the_source_comes_back_not_a_black_image(grey):
    network, method = linear(1000.0), attack("cw")
    labels = torch.arange(16) % 2  # the second class is lost already, so those searches succeed
    raw = method.method.run(foolbox.PyTorchModel(network, (0, 1), "cpu"), grey, labels)
    assert (raw.flatten(1).amax(1) > 0).tolist() == labels.bool().tolist()
    assert_same(method(network, grey, labels), grey)


@pytest.mark.parametrize("confidence", [0.0, 2.0])
@pytest.mark.parametrize("rounded", [True, False])
def test_cw_lands_near_the_closest_point_and_still_fools_after_rounding(confidence, rounded, grey):
    network, images = linear(1.0, mode="twin"), grey + torch.randint(-4, 5, grey.shape) / 255
    own = {"steps": 60, "searches": 1, "step_size": 0.01, "confidence": confidence}
    attacked = attack("cw", cw=own, round_to_8_bits=rounded)(network, images, ZEROS)
    assert (network(attacked).diff() > confidence - 1e-5).all()
    closest = (confidence - network(images).diff()[:, 0]) / DIRECTION.norm()
    assert_close((attacked - images).flatten(1).norm(dim=1), closest, rtol=0, atol=0.03)


def test_cw_keeps_lucky_draws_that_fail_when_deployed_unless_they_are_stretched_to_hold(grey):
    network = linear(2.0, log_std=-1.5)
    deployed = Model.draw(network, 64, 0)

    def run(**options):
        own = {"steps": 60, "searches": 1, "step_size": 0.02, "hold": 0} | options
        attacked = attack("cw", cw=own)(network, grey, ZEROS)
        assert (attacked != grey).flatten(1).any(1).all()  # by its own draws, every search succeeded
        assert_close(attacked * 255, (attacked * 255).round())
        return deployed(attacked).argmax(1).float().mean()

    assert run() < 0.5
    assert run(confidence=4.0) == 1
    assert run(hold=0.75) == 1


def test_stretching_stops_at_the_first_factor_that_holds_and_keeps_what_never_does(grey):
    network, images = linear(1.0), grey[:3]
    needed = -network(images).diff().view(3, 1, 1, 1) * DIRECTION / 32
    attacked = images + needed / torch.tensor([0.9, 1.5, 4.0]).view(3, 1, 1, 1)
    stretched = stretch_to_hold(
        network, SINGLE_LABEL, images, attacked, ZEROS[:3], 0.75, round_to_8_bits=False
    )
    factors = ((stretched - images) / (attacked - images)).flatten(1).mean(1)
    assert_close(factors, torch.tensor([1.0, 1.04**11, 1.0]))


def test_the_target_and_its_gradient_average_probabilities_over_fresh_draws(images):
    network = wrap(Residual(), -1.0)
    images.requires_grad_()
    torch.manual_seed(1)
    target = AttackTarget(network, 3)
    first, second = target(images), target(images)
    torch.manual_seed(1)
    logits = torch.stack([network(images) for _ in range(3)])
    expected = logits.softmax(-1).mean(0).log()
    assert_close(first, expected)
    assert_close(*(torch.autograd.grad(cross_entropy(out, ZEROS), images) for out in (first, expected)))
    assert not torch.allclose(first, logits.mean(0).log_softmax(-1), atol=0.1)
    assert not torch.allclose(first, second, atol=0.1)


def test_the_budget_is_in_pixels_and_the_gradient_passes_through_the_normalisation(images):
    body = Residual().eval()
    network = wrap(body, mode="twin", mean=[0.4, 0.6], std=[0.1, 0.3])
    pixels = images.clone().requires_grad_()
    normalised = torch.stack([(pixels[:, 0] - 0.4) / 0.1, (pixels[:, 1] - 0.6) / 0.3], 1)
    (gradient,) = torch.autograd.grad(cross_entropy(body(normalised), ZEROS), pixels)
    assert_close(
        attack("fgsm", eps=0.2)(network, images, ZEROS), (images + 0.2 * gradient.sign()).clamp(0, 1)
    )


@pytest.mark.parametrize("name", ATTACKS)
@pytest.mark.parametrize("mode", ["bayesian", "twin", "unchanged"])
def test_a_network_left_in_training_mode_is_attacked_in_eval_mode(name, mode, images):
    network = wrap(Residual(), mode=mode)
    before, results = snapshot(network), []
    for training in (False, True):
        torch.manual_seed(1)
        results.append(attack(name)(network.train(training), images, ZEROS))
    assert_same(*results)
    assert_same(snapshot(network), before)


@pytest.mark.parametrize("name", ATTACKS)
def test_in_unchanged_mode_attacks_aim_at_the_network_without_noise(name, images):
    body, results = Residual().eval(), {}
    labels = body(images).argmax(1)
    for mode in ("unchanged", "twin", "bayesian"):
        torch.manual_seed(1)
        results[mode] = attack(name)(wrap(body, 0.0, mode), images, labels)
    assert_same(results["unchanged"], results["twin"])
    assert not torch.equal(results["unchanged"], results["bayesian"])


def test_a_draw_keeps_the_layout_of_a_filter_over_one_channel():
    network = wrap(ARCHITECTURES["lenet"]((1, 28, 28), 3, 0.25), shape=(1, 28, 28), name="lenet")
    outputs = torch.conv2d(torch.rand(2, 1, 28, 28), network.draw()["conv1.weight"])
    assert outputs.is_contiguous(memory_format=torch.channels_last)


def test_pgd_leaves_an_image_where_it_was_finished_and_goes_on_with_the_others():
    network, sizes = linear(3.0, mode="twin"), []
    network.classifier.register_forward_hook(lambda _, given, __: sizes.append(len(given[0])))
    # The first eight start at the boundary, and the others too far from it for the budget.
    images = 0.5 + torch.tensor([3 / 32] * 8 + [-0.25] * 8).view(-1, 1, 1, 1) * DIRECTION
    options = {"steps": 30, "relative_step": 0.1, "stop_below": 0.1}
    attacked = attack("pgd", eps=0.2, round_to_8_bits=False, pgd=options)(network, images, ZEROS)
    assert (sizes[0], sizes[-1]) == (16, 8)
    assert_close(attacked[8:], (images[8:] + 0.2 * DIRECTION).expand(8, *SHAPE))
    # A step lowers the label's log odds by at most 32 x 0.02.
    own = network(attacked[:8]).softmax(1)[:, 0]
    assert ((own < 0.1) & (own.logit() > torch.tensor(0.1).logit() - 0.65)).all()
    assert attack("pgd", pgd=options)(linear(-99.0), images, ZEROS).isfinite().all()
