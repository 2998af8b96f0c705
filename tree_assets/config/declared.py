"""A database's description: the keys that its source declares, and over them what the config says."""

from tree_assets.config.database import DatabaseConfig
from tree_assets.relational.databases.options import DatabaseOptions, ForeignKeyOptions, RelatedTableOptions
from tree_assets.tables.io.databases.catalog import Catalog, SqlTable
from tree_assets.tables.options import ColumnOptions


def declared_options(config: DatabaseConfig, catalog: Catalog) -> DatabaseOptions:
    """The options of every table. A key that the source declares to a table outside the copy is passed over."""
    kept = [name for name in catalog.tables if config.tables.get(name) is not False]
    tables = {
        name: _merged(config.tables.get(name) or RelatedTableOptions(), catalog.tables[name], kept) for name in kept
    }
    return DatabaseOptions(subject=config.subject, tables=config.tables | tables, rules=config.rules)


def _merged(own: RelatedTableOptions, table: SqlTable, kept: list[str]) -> RelatedTableOptions:
    is_cleared = "foreign_keys" in own.model_fields_set and not own.foreign_keys
    overridden = [set(key.columns) for key in own.foreign_keys]
    declared = [key for key in table.foreign_keys if set(key.columns) not in overridden and not is_cleared]
    inside = [
        ForeignKeyOptions(columns=key.columns, table=key.table, references=key.references)
        for key in declared
        if key.table in kept
    ]
    primary_key = own.primary_key if "primary_key" in own.model_fields_set else table.primary_key
    keys = [primary_key, *table.unique, *(key.columns for key in inside + own.foreign_keys)]
    outside = {name for key in declared for name in key.columns}.difference(*keys)
    # A key to a row that is not copied can only be left empty, or made up.
    columns = {
        column.name: ColumnOptions(kind="drop" if column.nullable else "id")
        for column in table.columns
        if column.name in outside
    }
    update = {"primary_key": primary_key, "foreign_keys": inside + own.foreign_keys, "columns": columns | own.columns}
    return own.model_copy(update=update)
