"""`InputError`, the error that users can act on, and helpers that build its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A parameter, file or array that the caller gave cannot be used. The message names the cause.

    It is a subclass of `ValueError`.

    Example:
        ```python
        try:
            images = detector.read([uploaded_bytes])
        except bater.InputError as error:
            print(f"Rejected: {error}")
        ```
    """


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a sentence, after a space, that suggests the closest known name, or "" if none is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), list(by_lower_case), n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items with commas, and add a count of the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def what_went_wrong(error: BaseException) -> str:
    """Return a sentence that quotes an exception's type and message, to show in place of a traceback."""
    return f"It raised {type(error).__name__}: {error}"


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error is a GPU's lack of memory. It checks the name, so as not to import PyTorch."""
    return type(error).__name__ == "OutOfMemoryError"
