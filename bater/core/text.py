"""Escaping file and class names, which are untrusted text, for storage, terminals and spreadsheets."""

import re
import unicodedata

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
