"""The examples in docstrings, found by import so that an installed package can be tested."""

import doctest
import importlib
import pkgutil

import pytest

import flemme_pc

MODULES = [
    module.name
    for module in pkgutil.walk_packages(flemme_pc.__path__, "flemme_pc.")
    if not module.name.endswith(".__main__")
]


@pytest.mark.parametrize("name", ["flemme_pc", *MODULES])
def test_examples_print_what_they_say(name):
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        missing = error.__cause__ or error
        if not isinstance(missing, ModuleNotFoundError) or missing.name.startswith("flemme_pc"):
            raise
        pytest.skip(f"needs {missing.name}")
    assert doctest.testmod(module, optionflags=doctest.ELLIPSIS, verbose=False).failed == 0
