"""Setting up the console of a process that is bater's own. A host program's is left alone."""

import io
import sys
import warnings


def set_up_console() -> None:
    """Escape what the console cannot encode, and drop Pillow's warnings of odd tags, which name no file."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
