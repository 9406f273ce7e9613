"""What `init` and `preset` both tell the user about the values that they wrote."""

from bater.data.readers.named import BUILT_IN, DOWNLOADS
from bater.project.images import Placement
from bater.settings import Settings


def notices(settings: Settings, images: Placement | None, preset: str | None) -> list[str]:
    data, model = settings.data, settings.model
    lines = []
    if images is not None and images.target is not None:
        lines.append(f"{images.path} is a link to {images.target}. Git ignores it, so a clone needs its own.")
    if not data.path and data.name in DOWNLOADS:
        lines.append(f"The first run downloads {data.name}, unless you name your copy with --data.")
    if needs_data(settings):
        lines.append(f"This preset needs your copy of {data.name}: bater preset {preset} --data PATH")
    if model.name.startswith(("timm/", "torchvision/")) and model.pretrained and not model.weights:
        lines.append(f"The first run downloads the trained weights of {model.name}.")
    return lines


def needs_data(settings: Settings) -> bool:
    return not settings.data.path and settings.data.name not in (BUILT_IN, *DOWNLOADS)
