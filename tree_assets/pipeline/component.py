"""A config as a Dagster component."""

import dagster as dg

from tree_assets.config.project import CONFIG_FILE
from tree_assets.pipeline.build import build_definitions


class TreeAssetsComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, jobs, schedules and sensors of a `tables.yaml`, for a `defs.yaml` to name.

    Parameters
    ----------
    config : str, default="tables.yaml"
        The config, relative to the folder of `defs.yaml`.

    Examples
    --------
    In `defs.yaml`, write `type: tree_assets.TreeAssetsComponent` and `attributes: {config: tables.yaml}`.

    >>> from tree_assets import TreeAssetsComponent
    >>> TreeAssetsComponent(config="../tables.yaml").config
    '../tables.yaml'
    """

    config: str = CONFIG_FILE

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Load the config. Dagster calls this.

        Parameters
        ----------
        context : dagster.ComponentLoadContext
            It holds the folder of `defs.yaml`.

        Returns
        -------
        dagster.Definitions
            As from `build_definitions`.

        Examples
        --------
        >>> from pathlib import Path
        >>> _ = Path("tables.yaml").write_text("tables: {customers: {source: customers.csv}}")
        >>> context = dg.ComponentTree.for_test().load_context
        >>> TreeAssetsComponent().build_defs(context).resolve_job_def("refresh_customers").name
        'refresh_customers'
        """
        return build_definitions(context.path / self.config)
