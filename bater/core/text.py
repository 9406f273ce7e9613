"""File and class names are untrusted text."""

import re
import unicodedata

_SURROGATE = re.compile("[\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def storable(text: str) -> str:
    """Valid Unicode: a byte of a file name that is not UTF-8 is spelt out, as in \\xff."""
    return _SURROGATE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def printable(text: str) -> str:
    """With escapes for whatever could move the cursor, start a line or reverse the text."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in storable(text)
    )


def inert(text: str) -> str:
    """With the apostrophe that stops a spreadsheet from running a cell."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
