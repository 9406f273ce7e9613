import io
import sys
import warnings

from bater.core.text import set_up_console


def test_a_class_name_that_the_console_cannot_encode_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    with warnings.catch_warnings():
        set_up_console()
    print("猫", end="", flush=True)
    assert written.getvalue() == rb"\u732b"
