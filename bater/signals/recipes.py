"""The recipes: for each value of `detector.name`, the signals that its alarm reads and how it is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from bater.core.errors import InputError, did_you_mean, listing
from bater.settings import DetectorSettings
from bater.signals import signal_names


@dataclass(frozen=True)
class Recipe:
    """The signals of one alarm, and what its fit adds to the clean and attacked images.

    Attributes:
        signals: The names of the signals.
        corruptions: The benign corruptions that join the negatives under `detector.corruptions: auto`.
        invariance: The weight, beside a head's mean log loss, of the variance of its score among the clean
            and corrupted copies of one image.
        for_the_rate: Whether a false alarm weighs more in a head's loss as the alarm's rate falls.
        fits_on_jsma: Whether the fit also sees a quick sparse attack.
    """

    signals: tuple[str, ...]
    corruptions: tuple[str, ...] = ()
    invariance: float = 0.0
    for_the_rate: bool = False
    fits_on_jsma: bool = False


# With both, a linear head can suspect a tiny margin, as C&W leaves, and a huge one, as PGD does.
_MARGINS = ("margin", "log_margin")
_COMBINED = (*_MARGINS, "entropy", "mutual_information", "transforms", "log_wasserstein", "textures")
_OF_LOGITS_AND_PIXELS = (*_MARGINS, "logit_spread", "wavelets", "residuals", "patches")
# Corrupted negatives alone are not enough: a head stops learning once they score below the attacks, and the
# threshold lies far lower. Hence the penalty of Heinze-Deml and Meinshausen (arXiv 1710.11469).
_INVARIANT = Recipe((), ("noise", "jpeg", "blur", "sharpen", "contrast"), invariance=0.025, fits_on_jsma=True)
_PHOTO = Recipe((), invariance=0.025, for_the_rate=True)

RECIPES = {
    "bater": Recipe(("wasserstein",)),
    "channels": Recipe(("wasserstein", "channel_statistics")),
    "combined": Recipe(_COMBINED),
    "invariant": replace(_INVARIANT, signals=(*_COMBINED, "impulses")),
    "invariant_fast": replace(
        _INVARIANT, signals=(*_MARGINS, "entropy", "transforms", "textures", "impulses")
    ),
    "photo": replace(_PHOTO, signals=(*_OF_LOGITS_AND_PIXELS, "second_network", "noisy_passes")),
    "photo_fast": replace(_PHOTO, signals=(*_OF_LOGITS_AND_PIXELS, "second_network")),
    # For a model without gradients. Its attacks are made on the second network, which is then no fair judge.
    "photo_logits": replace(_PHOTO, signals=(*_OF_LOGITS_AND_PIXELS, "noisy_passes")),
}


def recipe_named(name: str) -> Recipe:
    """Return the recipe with this name. Any other name stands for the signal of that name alone."""
    return RECIPES.get(name, Recipe((name,)))


def alarm_recipes(settings: DetectorSettings) -> dict[str, Recipe]:
    """Return each alarm's recipe by its name. The first, `detector.name`, also reads `detector.signals`."""
    first = recipe_named(settings.name)
    first = replace(first, signals=tuple(dict.fromkeys([*first.signals, *settings.signals])))
    return {settings.name: first} | {
        name: recipe_named(name) for name in settings.alarms if name != settings.name
    }


def signals_in_use(settings: DetectorSettings) -> list[str]:
    """Return the names of the signals that any alarm reads."""
    return list(dict.fromkeys(name for each in alarm_recipes(settings).values() for name in each.signals))


def require_detectors(names: Iterable[str], key: str) -> None:
    """Raise an InputError about the parameter `key` unless each name is that of a recipe or of a signal."""
    known = [*RECIPES, *signal_names()]
    for name in names:
        if name not in known:
            raise InputError(f"{key} is {name!r}.{did_you_mean(name, known)} It takes {listing(known, 50)}.")
