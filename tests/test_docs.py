"""The documentation's links, paths and quoted messages are real, and it names every parameter."""

import ast
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pytest
from dvc.utils.serialize import load_yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page: Path) -> str:
    """The page's text without its fenced code, where `#` starts no heading."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings. It numbers those that repeat."""
    headings = re.findall(r"(?m)^#{1,6} +(.+?) *$", prose(page))
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def broken_links(page: Path) -> Iterator[str]:
    """The relative links and images of the page whose file or heading does not exist."""
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        has_headings = target.suffix == ".md"
        if not target.exists() or (url.fragment and has_headings and url.fragment not in anchors(target)):
            yield link


def dotted_keys(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """The full name of each value. An empty mapping, such as `attack.extra`, is a value."""
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from dotted_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_every_relative_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `key`'s use\n```\n# comment\n[code](ignored.md)\n```\n"
        "[a](#the-keys-use) [b](page.md#the-keys-use) [c](https://example.org)\n"
        "[`d`](gone.md) [e](page.md#comment) ![f](gone.png)\n"
    )
    assert list(broken_links(page)) == ["gone.md", "page.md#comment", "gone.png"]


def test_every_key_of_params_yaml_is_documented():
    documented = set(re.findall(r"`([\w.]+)`", prose(ROOT / "docs/parameters.md")))
    assert set(dotted_keys(load_yaml(ROOT / "params.yaml"))) - documented == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_source_file_and_benchmark_that_a_page_names_exists(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(r"`((?:bater|stages|tests|examples|\.ci)/[a-z_/.-]*)`", text)
    paths += [name.replace(".", "/") + ".py" for name in re.findall(r"-m (benchmarks\.[\w.]+)", text)]
    # The layout page's example is for the reader to write.
    assert {path for path in paths if not (ROOT / path).exists()} <= {"bater/signals/negative.py"}


def test_the_messages_that_troubleshooting_quotes_are_in_the_code():
    strings = [
        node.value
        for file in (ROOT / "bater").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    quoted = re.findall(r'(?m)^\| "([^"]+?)(?: \.\.\.)?" \|', prose(ROOT / "docs/troubleshooting.md"))
    assert quoted
    assert [words for words in quoted if not any(words in string for string in strings)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_bater_is_installed_from_a_path_and_never_by_a_name_that_a_stranger_may_own(page):
    assert not re.search(r"""(?i)pip install (--\S+ )*["']?bater\b""", page.read_text(encoding="utf-8"))


def test_no_pillow_heif_with_the_unsafe_libheif_is_admitted():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (heif,) = (each for each in map(Requirement, declared) if each.name == "pillow-heif")
    assert "1.8.9" not in heif.specifier
    assert version("pillow-heif") in heif.specifier
