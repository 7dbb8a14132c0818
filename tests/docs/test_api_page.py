"""docs/api.md has a line for each public name and for no other, with the true signature."""

import importlib
import inspect
import re

import pytest
from page_commands import ROOT

import flemme_pc

MODULES = [name for name in dir(flemme_pc) if inspect.ismodule(getattr(flemme_pc, name))]
_, *PARTS = re.split(r"(?m)^## `(\S+)`$", (ROOT / "docs/api.md").read_text(encoding="utf-8"))
SECTIONS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))


def parameters_of(value):
    """As the page writes them: without annotations, and with a class for a default by its name."""
    signature = inspect.signature(value)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(inspect.Signature(bare)).replace("'", '"')
    return re.sub(r'<class ".*\.(\w+)">', r"\1", text).replace("e-0", "e-")


def test_every_public_module_has_a_section():
    assert set(SECTIONS) == {"flemme_pc", *(f"flemme_pc.{name}" for name in MODULES)}


@pytest.mark.parametrize("name", SECTIONS)
def test_a_section_lists_the_public_names_with_their_parameters(name):
    module = importlib.import_module(name)
    rows = re.findall(r"(?m)^\| `(\w+)(\(.*?\))?` \| \S", SECTIONS[name])
    assert sorted(listed for listed, _ in rows) == sorted(module.__all__)
    for listed, parameters in rows:
        value = getattr(module, listed)
        if parameters or inspect.isfunction(value):
            assert parameters == parameters_of(value), listed
