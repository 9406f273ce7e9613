"""A wrapper that runs any attack of Foolbox, chosen by its class name."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

import foolbox
import numpy as np
import torch
from foolbox import attacks
from foolbox.attacks.base import FixedEpsilonAttack
from foolbox.attacks.brendel_bethge import BrendelBethgeAttack

from bater.attacks.ball import to_8_bits, usable_budget
from bater.attacks.gradients import per_image
from bater.attacks.preprocessing import behind_preprocessing, resized_like
from bater.attacks.standard.attack import Attack, AttackTarget, keep_source_if_black
from bater.attacks.standard.stretch import stretch_to_hold
from bater.core.errors import InputError, did_you_mean, listing
from bater.models.bayesian import BayesianNetwork
from bater.models.model import Model
from bater.settings import AttackSettings, ExtraAttackSettings

# These walk along the decision boundary from a misclassified image, so the boundary must stay where it is.
_DECISION_BASED = (
    attacks.BoundaryAttack,
    attacks.HopSkipJumpAttack,
    attacks.PointwiseAttack,
    attacks.BinarizationRefinementAttack,
    attacks.DatasetAttack,
    BrendelBethgeAttack,
)
_DISTANCES = {name: getattr(foolbox.distances, name) for name in ("l0", "l1", "l2", "linf")}


def foolbox_attacks() -> dict[str, Any]:
    return {
        name: kind
        for name, kind in vars(attacks).items()
        if isinstance(kind, type) and issubclass(kind, foolbox.Attack) and not inspect.isabstract(kind)
    }


def build_method(name: str, own: ExtraAttackSettings, round_to_8_bits: bool = True) -> Any:
    """Build Foolbox's attack object, or raise an InputError that names the parameter at fault."""
    key, known = f"attack.extra.{name}", foolbox_attacks()
    if own.foolbox not in known:
        raise InputError(
            f"{key}.foolbox is {own.foolbox!r}, which is not in foolbox.attacks."
            f"{did_you_mean(own.foolbox, known)}"
        )
    kind = known[own.foolbox]
    taken = inspect.signature(kind).parameters
    for option, value in own.options.items():
        if option not in taken:
            raise InputError(
                f"{key}.options.{option} is no option of {own.foolbox}.{did_you_mean(option, taken)} "
                f"It takes {listing(taken, 20) or 'none'}."
            )
        _require_like(f"{key}.options.{option}", value, taken[option].annotation)
    if issubclass(kind, FixedEpsilonAttack) != (own.eps is not None):
        advice = "needs a budget" if own.eps is None else "seeks the smallest change, and takes no budget"
        raise InputError(f"{key}.eps: {own.foolbox} {advice}.")

    options: dict[str, Any] = dict(own.options)
    if "abort_early" in taken:  # it takes one noisy rise of the batch's loss for convergence
        options.setdefault("abort_early", False)
    if "distance" in taken:
        if (distance := options.get("distance", "l2")) not in _DISTANCES:
            raise InputError(f"{key}.options.distance is {distance!r}. It takes {listing(_DISTANCES)}.")
        options["distance"] = _DISTANCES[distance]
    try:
        method = kind(**options)
    except (AssertionError, ImportError, NotImplementedError, TypeError, ValueError) as error:
        raise InputError(f"{key}: Foolbox refuses to make this {own.foolbox}: {error!r}") from None
    bounded = own.eps is not None and method.distance is foolbox.distances.linf
    if bounded and not 0 < usable_budget(own.eps or 0, round_to_8_bits) <= 1:
        raise InputError(
            f"{key}.eps is {own.eps:g}, but pixels lie in [0, 1], and an 8-bit one moves by at least "
            "1/255. For 8/255, write 0.0314."
        )
    return method


def _require_like(key: str, value: object, annotation: object) -> None:
    """Raise an InputError for an option of the wrong type or sign. Foolbox would only fail once it runs."""
    allowed: dict[object, tuple[type, ...]] = {int: (int,), float: (int, float), bool: (bool,)}
    kinds = allowed.get(next(iter(get_args(annotation)), annotation))  # Optional[float] counts as float
    if kinds and type(value) not in kinds:
        raise InputError(f"{key} must be of type {kinds[-1].__name__}, but it is {value!r}.")
    # With no steps an attack returns its random start, which would pass for an attack that is easy to catch.
    least = 1 if key.endswith("steps") else 0
    if isinstance(value, int | float) and value < least:
        raise InputError(f"{key} must be at least {least}, but it is {value}.")


@contextmanager
def _numpy_seeded() -> Iterator[None]:
    """Seed NumPy's global generator, which some attacks draw from, and restore it after."""
    state = np.random.get_state()
    np.random.seed(int(torch.randint(2**31, ())))
    try:
        yield
    finally:
        np.random.set_state(state)


class FoolboxAttack(Attack):
    """Runs the attack of `foolbox.attacks` that an entry of attack.extra names."""

    def __init__(self, name: str, settings: AttackSettings, others: torch.Tensor) -> None:
        super().__init__(name, settings, others)
        own = settings.extra[name]
        self.method = build_method(name, own, self.round_to_8_bits)
        self.minimises = own.eps is None
        self.steps = self.method.steps if isinstance(self.method, attacks.LinfPGD) else 0
        self.hold = own.hold
        self.eps = own.eps
        if own.eps is not None and self.method.distance is foolbox.distances.linf:
            self.eps = usable_budget(own.eps, self.round_to_8_bits)

    def __call__(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        search = self._walk if isinstance(self.method, _DECISION_BASED) else super().__call__
        try:
            with _numpy_seeded():
                attacked = search(network, images, labels)
        except (AssertionError, ValueError) as error:
            raise InputError(f"attack.extra.{self.name}: Foolbox stopped with {error!r}") from error
        if not self.minimises or not self.hold:
            return attacked
        predictor = AttackTarget(network, 1).predictor
        return stretch_to_hold(
            predictor, network.task, images, attacked, labels, self.hold, self.round_to_8_bits
        )

    def perturb(self, model: foolbox.Model, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        criterion: foolbox.Criterion = foolbox.Misclassification(labels)
        if isinstance(self.method, attacks.GenAttack):  # it must be given a target: the likeliest wrong class
            wrong = model(images).scatter(1, labels[:, None], -torch.inf).argmax(1)
            criterion = foolbox.TargetedMisclassification(wrong)
        if self.eps is None:
            return keep_source_if_black(images, self.method.run(model, images, criterion))
        attacked = self.method.run(model, images, criterion, epsilon=self.eps).detach()
        attacked = attacked.where(attacked.isfinite(), images)  # some divide by a gradient that is zero
        attacked = self.method.distance.clip_perturbation(images, attacked, self.eps).clamp(0, 1)
        if not self.round_to_8_bits:
            return attacked
        # Where the nearest 8-bit image lies outside the budget, round toward the source.
        nearest, inward = to_8_bits(attacked), images + ((attacked - images) * 255).trunc() / 255
        outside = self.method.distance(images, nearest) > self.eps + 1e-6
        return torch.where(per_image(outside), inward, nearest)

    def _walk(self, network: BayesianNetwork, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Run a decision-based attack on fixed weight draws, from the nearest image of another class."""
        drawn = Model.draw(network, self.draws, int(torch.randint(2**31, ())))
        fixed, task = behind_preprocessing(drawn, network.spec.preprocessing), network.task
        model = foolbox.PyTorchModel(fixed, bounds=(0, 1), device=network.device)
        # A batch at a time, since all of them at the size of a large photo would not fit in memory.
        answers = [fixed(resized_like(part, images)) for part in self.others.split(len(images))]
        usable = task.fooled(task.decide(torch.cat(answers)), labels[:, None])
        able = usable.any(1) & ~task.fooled(task.decide(fixed(images)), labels)
        attacked = images.clone()
        if not able.any():
            return attacked
        distances = torch.cdist(resized_like(images, self.others).flatten(1), self.others.flatten(1))
        nearest = distances.where(usable, torch.inf).argmin(1)[able]
        attacked[able] = starts = resized_like(self.others[nearest], images)
        if not isinstance(self.method, attacks.DatasetAttack):  # whose result is the start itself
            attacked[able] = self.method.run(model, images[able], labels[able], starting_points=starts)
        attacked = attacked.detach().clamp(0, 1)
        return to_8_bits(attacked) if self.round_to_8_bits else attacked


ATTACK = FoolboxAttack
