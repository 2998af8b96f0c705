"""The part of a cache key that stands for code: all that a module imports, found without importing any of it."""

import re
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from tree_assets.store import digest, file_digest, files_in

_ROOT = Path(__file__).parents[2]
# Parsing every module with `ast` would take several times as long, on every run.
_IMPORT = re.compile(
    r'(?:^ *import |import_module\(f?")([\w.]*\w)|^ *from ([\w.]+) import (\([^)]*\)|.*)', re.MULTILINE
)
# The distributions that shape what a library returns, where that is not just the one of its name.
_DISTRIBUTIONS = {
    "sklearn": ("scikit-learn", "scipy"),
    "yaml": ("pyyaml",),
    "xgboost": ("xgboost", "xgboost-cpu"),
    "pandas": ("pandas", "numpy", "pyarrow", "tzdata"),
    **dict.fromkeys(["distributed", "cloudpickle", "joblib", "threadpoolctl", "filelock"], ()),  # they only schedule
}


@cache
def code_version(module: str) -> str:
    """A digest of the module, of the package's files that it reaches, and of the versions of the libraries they use."""
    files, libraries = dependencies(module)
    versions = {
        name: _version(name) for library in sorted(libraries) for name in _DISTRIBUTIONS.get(library, [library])
    }
    return digest([file_digest(path) for path in sorted(files)], versions, sys.version_info[:2])


def dependencies(module: str) -> tuple[set[Path], set[str]]:
    """The package's files, data included, and the libraries that a module imports, directly or not."""
    reached, waiting = set[str](), {module}
    while waiting:
        reached |= waiting
        waiting = {name for importer in waiting for name in _read_module(importer)[1]} - reached
    libraries = {name.partition(".")[0] for name in reached} - {"tree_assets", *sys.stdlib_module_names}
    return {path for name in reached for path in _read_module(name)[0]}, libraries


@cache
def _read_module(name: str) -> tuple[list[Path], set[str]]:
    """A module's file and the data beside it, and the names that it imports, its own package's among them."""
    base = _ROOT.joinpath(*name.split("."))
    is_package = (base / "__init__.py").is_file()  # A package that became a module may leave its __pycache__ behind.
    path = base / "__init__.py" if is_package else base.with_suffix(".py")
    if not (name.startswith("tree_assets.") and path.is_file()):
        return [], set()
    imports = {name.rpartition(".")[0]}
    for plain, package, members in _IMPORT.findall(path.read_text(encoding="utf-8")):
        imports |= {plain or package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))}
    data = files_in(base) if is_package else []
    return [path, *(file for file in data if file.suffix != ".py" and _owner(file) == base)], imports


def _owner(file: Path) -> Path | None:
    """The innermost package that holds a data file."""
    packages = (folder for folder in file.parents if (folder / "__init__.py").exists())
    return None if "__pycache__" in file.parts else next(packages)


@cache
def _version(distribution: str) -> str | None:
    return next((found.version for found in distributions(name=distribution)), None)
