"""Text as users type it and as a console shows it."""

import io
import re
import sys
import unicodedata
import warnings

_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def storable(text: str) -> str:
    """The text as valid Unicode: a byte of a file name that is not UTF-8 is spelt out, as in \\xff."""
    return _SURROGATE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def printable(text: str) -> str:
    """The text with escapes for any character that could move the cursor, start a line or reverse text."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in storable(text)
    )


def inert(text: str) -> str:
    """The text behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def number(text: str) -> float:
    """The value of a number or of a fraction such as "8/255". Anything else raises ValueError."""
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is neither a number nor a fraction such as 8/255") from None


def set_up_console() -> None:
    """Escape what the console cannot encode, and drop Pillow's warnings of odd tags, which name no file."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
