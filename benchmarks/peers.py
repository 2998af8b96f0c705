"""Throwaway environments for other people's libraries, none of which is a dependency of this project."""

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import ONE_THREAD, Measured, measure_command

ENVIRONMENTS = Path(tempfile.gettempdir(), "tree-assets-peers")
_ROOT = Path(__file__).parent.parent
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}

_PIP_COMMANDS = {
    # The tabular model uses neither torchvision nor torchaudio, and they do not import beside a CPU build of torch.
    "argn": ["install torch==2.13.0 mostlyai-engine==2.7.3", "uninstall -y torchvision torchaudio"],
    "sdv": ["install torch==2.13.0 sdv==2.0.0 pyarrow"],
    "miceforest": ["install miceforest==6.0.5 pandas==2.2.3 lightgbm==4.6.0 pyarrow==17.0.0"],
    "smote": ["install imbalanced-learn==0.14.0 scikit-learn==1.7.2 pandas==2.2.3 pyarrow==17.0.0"],
    # arfpy predates NumPy 2 and pandas 3.
    "arf": ["install arfpy==0.1.1 numpy==1.26.4 pandas==2.2.3 scikit-learn==1.5.2 pyarrow==17.0.0"],
    "aim": ["install opendp[mbi]==0.16.0 pandas pyarrow"],
    # Woodwork, which types Featuretools' columns, predates pandas 3 and still imports pkg_resources.
    "featuretools": ["install featuretools==1.31.0 catboost==1.2.10 pandas==2.2.3 setuptools==79.0.1 pyarrow psutil"],
    "autogluon": ["install autogluon.tabular[lightgbm,catboost,xgboost]==1.6.3"],
    "qlib": ["install pyqlib==0.9.7 lightgbm==4.7.0"],
    "tpchgen": ["install tpchgen-cli==4.0.0"],
}


def run_module(module: str, *args: object, peer: str | None, environments: Path, limit: float) -> Measured:
    """Run one of our modules on one thread: in a peer's environment, made on first use, or else in this one."""
    python = python_of(peer, environments) if peer else sys.executable
    command = [python, "-m", module, *map(str, args)]
    return measure_command(command, limit=limit, env=ONE_THREAD | _NO_TELEMETRY, cwd=_ROOT)


def transform(module: str, peer: str, rows: pd.DataFrame, environments: Path) -> tuple[pd.DataFrame, float]:
    """The table that a peer makes of these rows, and the CPU seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(Path(folder, "rows.parquet"))
        cost = run_module(module, peer, folder, peer=peer, environments=environments, limit=math.inf)
        if cost.exit_code:
            sys.exit(cost.result)
        return pd.read_parquet(Path(folder, "rows.parquet")), float(Path(folder, "seconds").read_text())


def python_of(peer: str, environments: Path) -> Path:
    """The interpreter of a peer's environment, which is made on first use."""
    folder = environments.resolve() / peer
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for command in _PIP_COMMANDS[peer]:
            subprocess.run([python, "-m", "pip", "--quiet", *command.split()], check=True, stdout=sys.stderr)
        ready.touch()
    return python
