"""Installed outside the checkout, from a wheel and from a git URL. The dependencies are this environment's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def pip(*arguments):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *options], check=True)


def from_wheel(folder):
    pip("wheel", CHECKOUT, "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def from_git(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{CHECKOUT.as_uri()}"


# Either change needs the report's templates. Only one draws a copy, since that compiles the kernels afresh. The other
# finds the copy in the store only if every installed file that drawing uses is the checkout's.
@pytest.mark.parametrize(
    ("package", "change", "rows"),
    [(from_wheel, {"synthesize": {"rows": 99}}, 99), (from_git, {"checks": {"max_shape_error": 0.9}}, None)],
    ids=["from_wheel", "from_git"],
)
def test_it_runs_its_main_job(done, package, change, rows):
    site = done.folder / "site"
    pip("install", package(done.folder), "--target", site)
    options = {"env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = subprocess.check_output(
        [sys.executable, "-c", "import tree_assets; print(tree_assets.__file__)"], **options
    )
    assert Path(where.strip()).is_relative_to(site)

    rows = rows or len(done.copy())
    shutil.rmtree(done.configure(**change).output)
    subprocess.run([site / "bin" / "tree-assets", "run"], check=True, **options)
    assert len(done.copy()) == rows


def test_kernels_compile_where_nothing_can_be_cached():
    # With only this locator and no folder for it, Numba is as in a read-only install with no home.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    program = "from tree_assets import DoubleEnsembleRegressor, Synthesizer; print(Synthesizer().random_state)"
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "0\n"
