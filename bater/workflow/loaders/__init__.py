"""The loaders of a run's images and model. They alone differ between a served model and one to be trained."""

from typing import Any

from bater.settings import Settings


def image_loader(settings: Settings) -> str:
    """Return the name of the module whose `prepare_images` the `prepare` stage calls.

    It is imported by name, so that only a served model's run starts PyTorch there and depends on its code.
    """
    return f"{__name__}.{'photos' if settings.served.enabled else 'images'}"


def image_loader_parameters(settings: Settings) -> dict[str, Any]:
    """Return the parameters that the image loader reads beyond those that dvc.yaml lists for `prepare`."""
    return (
        {"model": settings.model.model_dump(), "device": settings.device} if settings.served.enabled else {}
    )
