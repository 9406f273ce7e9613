"""Parsing of the numbers that users type, and escaping of text for consoles, tables and spreadsheets."""

import io
import re
import sys
import unicodedata
import warnings

_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def storable(text: str) -> str:
    """Return the text as valid Unicode. A file name's byte that is not UTF-8 becomes an escape, as \\xff."""
    return _SURROGATE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def printable(text: str) -> str:
    """Escape every character that could move a terminal's cursor, start a line or reverse the text."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in storable(text)
    )


def inert(text: str) -> str:
    """Prefix the text with an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def number(text: str) -> float:
    """Parse a number or a fraction such as "8/255". Anything else raises a ValueError."""
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is neither a number nor a fraction such as 8/255") from None


def set_up_console() -> None:
    """Make standard output escape what it cannot encode, and hide Pillow's warnings, which name no file."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
