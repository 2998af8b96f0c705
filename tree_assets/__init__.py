"""A synthetic copy of a table and predictions for its target, as estimators and as Dagster assets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tree_assets.core.errors import TreeAssetsError
    from tree_assets.ensemble.estimators import DoubleEnsembleClassifier, DoubleEnsembleRegressor
    from tree_assets.io.read import read_table
    from tree_assets.pipeline.build import build_definitions
    from tree_assets.pipeline.component import TreeAssetsComponent
    from tree_assets.synthesis.database import DatabaseSynthesizer
    from tree_assets.synthesis.synthesizer import Synthesizer

__all__ = [
    "DatabaseSynthesizer",
    "DoubleEnsembleClassifier",
    "DoubleEnsembleRegressor",
    "Synthesizer",
    "TreeAssetsComponent",
    "TreeAssetsError",
    "build_definitions",
    "read_table",
]

# Importing every model library takes seconds, so each name is imported on first use.
_HOMES = {
    "DatabaseSynthesizer": "synthesis.database",
    "DoubleEnsembleClassifier": "ensemble.estimators",
    "DoubleEnsembleRegressor": "ensemble.estimators",
    "Synthesizer": "synthesis.synthesizer",
    "TreeAssetsComponent": "pipeline.component",
    "TreeAssetsError": "core.errors",
    "build_definitions": "pipeline.build",
    "read_table": "io.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
