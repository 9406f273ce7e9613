"""The attacks on the classifier. Each file defines `ATTACK`, a subclass of `Attack`.

fgsm, pgd and cw always run. An entry of attack.extra names any other file under `method`.
"""

import torch

from bater.attacks.standard.attack import Attack
from bater.core.registry import Registry
from bater.settings import AttackSettings

_ATTACKS = Registry(__name__, "ATTACK")


def make_attack(name: str, settings: AttackSettings, others: torch.Tensor | None = None) -> Attack:
    """Build the attack called `name`, with the arguments of `Attack`. Bad settings raise an InputError."""
    kind = _ATTACKS.load(settings.method_of(name), f"attack.extra.{name}.method")
    return kind(name, settings, torch.empty(0) if others is None else others)
