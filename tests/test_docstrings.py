"""`help()` is enough for each exported name, and its examples run."""

import doctest
import inspect
import re
import sys

import pytest

import tree_assets
from tests.workspace import customers


def documented():
    """Each exported name, and each public method that this package defines for it."""
    for name in tree_assets.__all__:
        yield pytest.param(exported := getattr(tree_assets, name), id=name)
        for method, member in inspect.getmembers(exported, inspect.isroutine):
            ours = (getattr(member, "__module__", None) or "").startswith("tree_assets")
            if ours and not method.startswith("_"):
                yield pytest.param(member, id=f"{name}.{method}")


@pytest.mark.parametrize("item", list(documented()))
def test_the_docstring_has_each_parameter_and_an_example_that_runs(item, tmp_path, monkeypatch):
    text = inspect.getdoc(item)
    described = re.findall(r"\w+", " ".join(re.findall(r"^([\w, *]+) : ", text, re.MULTILINE)))
    if item is not tree_assets.TreeAssetsError:
        assert inspect.signature(item).parameters.keys() - {"self", "unknown"} <= set(described)  # those are refused

    monkeypatch.chdir(tmp_path)
    customers().to_csv("customers.csv", index=False)
    example = doctest.DocTestParser().get_doctest(text, vars(sys.modules[item.__module__]), item.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted and not failed
