"""The adaptive attacks, one a file, which defines `ATTACK`, a subclass of `Attack`.

The file's name is the value to list in `adaptive.attacks`.
"""

from bater.attacks.adaptive.attack import Attack
from bater.core.registry import Registry

_ATTACKS = Registry(__name__, "ATTACK")


def attack_names() -> list[str]:
    return _ATTACKS.names()


def attack_named(name: str) -> type[Attack]:
    return _ATTACKS.load(name, "adaptive.attacks")
