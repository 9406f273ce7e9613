"""Downloads from the Hugging Face hub, where NAME@REVISION names one commit of a repository."""

from pathlib import Path

from bater.core.errors import InputError


def hub_folder(repository: str, files: list[str]) -> Path:
    """Download the files of ORG/NAME[@REVISION] that match the patterns into a folder named by its commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    name, _, revision = repository.partition("@")
    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision or None, allow_patterns=files))
    except Exception as error:
        raise download_error(repository, error) from None


def download_error(name: str, error: BaseException) -> InputError:
    """Return the error for a failed download. It quotes the first cause, which the hub's client wraps."""
    while error.__cause__ is not None and not hasattr(error, "response"):
        error = error.__cause__
    status = getattr(getattr(error, "response", None), "status_code", None)
    remedy = (
        "Check the name and the revision. A private or gated model needs `hf auth login`."
        if status in (401, 403, 404)
        else "Check the connection, or try again later."
    )
    return InputError(f"{name} could not be downloaded. {remedy} {type(error).__name__}: {error}")
