"""Write the API pages from the signatures and the Google-style docstrings of the public Python names."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import bater.audit

DOCS = Path(__file__).resolve().parents[1] / "docs"
COMMAND = "python .ci/api_reference.py"

# Each page's file, with its title and its sections of public names.
PAGES = {
    "api.md": (
        "API reference",
        {
            "Detecting adversarial images": [f"bater.{name}" for name in bater.__all__],
            "Monitoring a stream": ["bater.deploy.monitor.Monitor", "bater.deploy.monitor.Alerts"],
            "Adding a signal": [
                *(f"bater.signals.signal.{name}" for name in ("Signal", "Feature", "Sample", "References")),
                "bater.signals.batch.Batch",
            ],
        },
    ),
    "audit-api.md": (
        "API reference of the audit",
        {
            "Auditing for poisoning": [
                *(f"bater.audit.{name}" for name in sorted(bater.audit.__all__, key=str.lower)),
                "bater.audit.nuts.NumPyroPosterior",
                "bater.audit.table.read_table",
            ],
        },
    ),
}
# Only the library calls these. Users get a detector from `bater.load`, and a signal is given its batch.
INTERNAL = {
    *(f"bater.ExportedDetector.{name}" for name in ("__init__", "features", "replace_calibration")),
    *(f"bater.Detector.{name}" for name in ("__init__", "observe", "scorer", "replace_calibration")),
    *(f"bater.Detector.{name}" for name in ("alarm_scores", "witness", "with_witness", "with_models")),
    "bater.signals.batch.Batch.__init__",
}

_LISTS = ("Args", "Attributes", "Raises")
_HEADING = re.compile(r"^(Args|Attributes|Raises|Returns|Yields|Examples?|Notes?):\n", re.MULTILINE)


def resolve(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def entries(name: str) -> Iterator[tuple[str, Any]]:
    """Yield a public name with its object, and then each public method and property if it is a class."""
    target = resolve(name)
    yield name, target
    if not inspect.isclass(target):
        return
    own_classes = [each for each in target.__mro__ if each.__module__.startswith("bater.")]
    for member in dict.fromkeys(key for each in own_classes for key in vars(each)):
        value = getattr(target, member, None)
        # A constructor is described by its class, unless it has a docstring of its own.
        special = member == "__call__" or (member == "__init__" and _has_constructor_docstring(target))
        if (member.startswith("_") and not special) or f"{name}.{member}" in INTERNAL:
            continue
        if inspect.isroutine(value) or isinstance(value, property | cached_property):
            yield f"{name}.{member}", value


def _has_constructor_docstring(cls: Any) -> bool:
    return inspect.isfunction(cls.__init__) and bool(cls.__init__.__doc__)


def signature(name: str, target: Any) -> inspect.Signature | None:
    """The signature that a user calls, without `self`. It is None if the entry has none of its own."""
    if isinstance(target, property | cached_property):
        return None
    if inspect.isclass(target):
        if not inspect.isfunction(target.__init__) or _has_constructor_docstring(target):
            return None
        if f"{name}.__init__" in INTERNAL:
            return None
        return inspect.signature(target).replace(return_annotation=inspect.Signature.empty)
    found = inspect.signature(target)
    return found.replace(parameters=[each for each in found.parameters.values() if each.name != "self"])


def sections(docstring: str) -> list[tuple[str, str]]:
    """Split a docstring into (heading, dedented text) pairs. Plain text has the heading ""."""
    introduction, *rest = _HEADING.split(docstring)
    found = [("", introduction.strip())]
    for heading, text in zip(rest[::2], rest[1::2], strict=True):
        body, *after = re.split(r"\n(?=\S)", text, maxsplit=1)
        found += [(heading, textwrap.dedent(body).strip()), *(("", each.strip()) for each in after)]
    return found


def items(text: str) -> list[tuple[str, str]]:
    """Split the text of a section such as Args into (name, description) pairs."""
    pairs = (item.partition(":") for item in re.split(r"\n(?=\S)", text))
    return [(name, " ".join(description.split())) for name, _, description in pairs]


def _declaration(name: str, found: inspect.Signature) -> str:
    """The call with its defaults. Annotations are left out: their text varies with library versions."""
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return f"```python\n{name}{inspect.Signature(bare)}\n```"


def _escaped(text: str) -> str:
    """Escape the characters that Markdown would take for emphasis or HTML, outside code spans."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"(\*|<(?=\w))", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def _markdown(heading: str, text: str) -> str:
    if heading in _LISTS:
        bullets = "\n".join(f"- `{name}`: {_escaped(description)}" for name, description in items(text))
        return f"**{heading}**\n\n{bullets}"
    if heading.startswith("Example"):
        return f"**{heading}**\n\n" + (text if "```" in text else f"```pycon\n{text}\n```")
    return f"**{heading}:** {_escaped(text)}" if heading else _escaped(text)


def _title(name: str) -> str:
    """The heading of a public name. The kind keeps the anchors of `Influence` and `influence` apart."""
    return f"{'class' if inspect.isclass(resolve(name)) else 'function'} `{name}`"


def _link(name: str) -> str:
    anchor = re.sub(r"[`.]", "", _title(name)).replace(" ", "-").lower()
    return f"[`{name.rpartition('.')[2]}`](#{anchor})"


def _blocks(heading: str, listed: dict[str, list[str]]) -> Iterator[str]:
    yield f"# {heading}"
    yield f"`{COMMAND}` writes this page from the docstrings, so make changes there."
    for title, names in listed.items():
        yield f"**{title}:** {', '.join(map(_link, names))}"
    for title, names in listed.items():
        yield f"## {title}"
        for public in names:
            for name, target in entries(public):
                short = name.removeprefix(public.rpartition(".")[0] + ".")
                yield f"### {_title(name)}" if name == public else f"#### `{short}`"
                if (found := signature(name, target)) is not None:
                    yield _declaration(short, found)
                yield from (_markdown(*section) for section in sections(inspect.getdoc(target) or ""))


def page(file: str) -> str:
    return "\n\n".join(_blocks(*PAGES[file])) + "\n"


if __name__ == "__main__":
    for file in PAGES:
        (DOCS / file).write_text(page(file), encoding="utf-8")
