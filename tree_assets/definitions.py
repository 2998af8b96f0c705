"""What Dagster loads: the tables of `tables.yaml` in the current folder, or of the file in `TREE_ASSETS_CONFIG`."""

import os

from tree_assets.config.project import CONFIG_FILE
from tree_assets.pipeline.build import standalone_definitions
from tree_assets.pipeline.serve import CONFIG_VARIABLE

defs = standalone_definitions(os.environ.get(CONFIG_VARIABLE, CONFIG_FILE))
