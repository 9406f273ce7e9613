"""The adaptive attacks. Each file defines `ATTACK`, a subclass of `Attack`.

The file's name is the value to list in `adaptive.attacks`.
"""

from bater.attacks.adaptive.attack import Attack
from bater.core.registry import Registry

ATTACKS = Registry(__name__, "ATTACK")


def attack_named(name: str) -> type[Attack]:
    return ATTACKS.load(name, "adaptive.attacks")
