"""The API pages are up to date, and the docstrings that they are written from are complete and true."""

import doctest
import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("numpyro")

reference = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / ".ci" / "api_reference.py")))
PUBLIC = [name for _, listed in reference.PAGES.values() for names in listed.values() for name in names]


@pytest.mark.parametrize("file", reference.PAGES)
def test_the_page_is_what_the_script_writes(file):
    up_to_date = (reference.DOCS / file).read_text(encoding="utf-8") == reference.page(file)
    assert up_to_date, f"docs/{file} is out of date. Run: {reference.COMMAND}"


@pytest.mark.parametrize("public", PUBLIC)
def test_each_docstring_names_each_argument_and_no_other(public):
    for name, target in reference.entries(public):
        # A class must not pass with its base's docstring, or with the signature that a dataclass gets as one.
        docstring = vars(target)["__doc__"] if inspect.isclass(target) else inspect.getdoc(target)
        assert docstring, f"{name} has no docstring."
        assert not docstring.startswith(f"{name.rpartition('.')[2]}("), f"{name} has no docstring."
        if (signature := reference.signature(name, target)) is None:
            continue
        sections = dict(reference.sections(inspect.getdoc(target)))
        arguments, attributes = (
            {item for item, text in reference.items(sections.get(heading, "")) if text}
            for heading in ("Args", "Attributes")
        )
        wanted = set(signature.parameters)
        assert not wanted - arguments - attributes, f"The docstring of {name} leaves out arguments."
        assert not arguments - wanted, f"The docstring of {name} names arguments that it does not take."


@pytest.mark.parametrize(
    "name", [name for name in PUBLIC if ">>>" in (reference.resolve(name).__doc__ or "")]
)
def test_an_interactive_example_prints_what_it_shows(name):
    example = doctest.DocTestParser().get_doctest(reference.resolve(name).__doc__, {}, name, None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(example).failed
