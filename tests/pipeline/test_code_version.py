"""What a cache key knows of the code behind a step."""

import shutil
from pathlib import Path

import grimp
import pytest

from tree_assets.pipeline import code_version as versions

PACKAGE = Path(versions.__file__).parents[1]
OPS = [f"tree_assets.pipeline.ops.{path.stem}" for path in sorted(PACKAGE.glob("pipeline/ops/[a-z]*.py"))]


def all_versions():
    versions.code_version.cache_clear()
    versions._read_module.cache_clear()
    return {module.rpartition(".")[2]: versions.code_version(module) for module in OPS}


@pytest.fixture
def changed(monkeypatch):
    """A function that names the modules of `ops` whose version has changed since the test began."""
    before = all_versions()
    yield lambda: {name for name, version in all_versions().items() if version != before[name]}
    monkeypatch.undo()
    all_versions()


def test_it_reaches_all_that_a_parser_of_imports_does_and_finds_each_librarys_version():
    graph = grimp.build_graph("tree_assets", include_external_packages=True, cache_dir=None)
    for module in OPS:
        files, libraries = versions.dependencies(module)
        ours = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in files}
        found = {name.removesuffix(".__init__") for name in ours} | libraries | versions.sys.stdlib_module_names
        assert graph.find_upstream_modules(module) <= found
        for library in libraries:
            names = versions._DISTRIBUTIONS.get(library, [library])
            assert not names or any(map(versions._version, names)), library


@pytest.mark.parametrize(
    ("path", "affected", "unaffected"),
    [
        ("ensemble/kernels.py", "prediction", "synthesis"),
        ("pipeline/ops/source.py", "synthesis", None),
        ("quality/report/templates/style.css", "results", "synthesis"),
    ],
)
def test_an_edit_changes_the_steps_that_reach_it(changed, tmp_path, monkeypatch, path, affected, unaffected):
    copy = shutil.copytree(PACKAGE, tmp_path / "tree_assets", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(versions, "_ROOT", tmp_path)
    assert not changed()
    (copy / path).write_text((copy / path).read_text() + "\n")
    assert affected in changed() and unaffected not in changed()


@pytest.mark.parametrize(
    ("library", "affected", "unaffected"),
    [("xgboost", "synthesis", "prediction"), ("lightgbm", "prediction", "synthesis"), ("faker", "source", None)],
)
def test_an_upgrade_changes_the_steps_that_use_the_library(changed, monkeypatch, library, affected, unaffected):
    installed = versions._version
    monkeypatch.setattr(versions, "_version", lambda name: "99" if name == library else installed(name))
    assert affected in changed() and unaffected not in changed()
