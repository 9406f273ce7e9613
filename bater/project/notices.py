"""What `init` and `preset` both tell the user about the values that they wrote."""

from collections.abc import Sequence
from importlib.util import find_spec

from bater.data.readers.named import BUILT_IN, DOWNLOADS
from bater.project.placement import Placement
from bater.settings import Settings


def notices(settings: Settings, placements: Sequence[Placement], preset: str | None) -> list[str]:
    data, model = settings.data, settings.model
    lines = [
        f"{each.path} is a link to {each.target}. Git ignores it, so a clone needs its own."
        for each in placements
        if each.target is not None
    ]
    if not data.path and data.name in DOWNLOADS:
        lines.append(f"The first run downloads {data.name}, unless you name your copy with --data.")
    if needs_data(settings):
        lines.append(f"This preset needs your copy of {data.name}: bater preset {preset} --data PATH")
    published = model.name.startswith(("timm/", "torchvision/")) and model.pretrained and not model.weights
    if published and not (settings.served.enabled and preset is None):  # `init --model` has just said so
        from bater.networks.catalogue import published_licence  # late, since it imports PyTorch

        lines.append(
            f"The run downloads the trained weights of {model.name}, and the detector holds a copy. "
            f"Their licence: {published_licence(model.name)}."
        )
    if settings.adaptive.outside and find_spec("torchattacks") is None:
        lines.append("The run needs AutoAttack: pip install --no-deps torchattacks==3.5.1")
    return lines


def needs_data(settings: Settings) -> bool:
    return not settings.data.path and settings.data.name not in (BUILT_IN, *DOWNLOADS)
