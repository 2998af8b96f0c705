"""A seed's project: a simulated source with canaries in it, and the config that copies it."""

import datetime
import random
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.canaries.sources import write_csv, write_duckdb, write_parquet, write_sqlite
from tests.canaries.tables import Population, Table

SMALLEST = {"timesteps": 2, "candidates": 1, "components": 1, "n_jobs": 1, "xgboost_params": {"n_estimators": 2}}
FILE_WRITERS = {"csv": write_csv, "parquet": write_parquet}
LAYOUTS = [
    ("people", "csv"),
    ("database", "sqlite"),
    ("keyless", "parquet"),
    ("database", "duckdb"),
    ("history", "csv"),
    ("people", "parquet"),
    ("database", "csv"),
    ("keyed", "sqlite"),
    ("database", "sqlite"),
    ("keyless", "csv"),
    ("history", "parquet"),
    ("database", "duckdb"),
    ("keyed", "parquet"),
    ("database", "parquet"),
    ("keyed", "csv"),
]


@dataclass
class Project:
    config: Path
    environment: dict
    canaries: list
    share: Path
    destination: Path | None


def create_project(seed, folder):
    rng = random.Random(seed)
    shape, source_format = LAYOUTS[seed % len(LAYOUTS)]
    population = Population(rng, loosely_typed=source_format in ("csv", "sqlite"))
    if shape == "database":
        section, job = "databases", _database(population, source_format, folder)
        formats, to = ["sqlite", "duckdb", "parquet", "csv", "xlsx"], {"url_env": "STAGING_URL"}
    else:
        section, job = "tables", _lone_table(population, shape, source_format, folder)
        formats, to = ["parquet", "csv", "xlsx"], {"url_env": "STAGING_URL", "table": "people"}
    job["synthesize"] = SMALLEST | ({"format": rng.choice(formats)} if rng.random() < 0.4 else {})
    destination = folder / "staging.sqlite" if rng.random() < 0.35 else None
    if destination:
        job["synthesize"]["to"] = to
    if rng.random() < 0.5:  # Every canary is then in the training rows, and the run is spared its refits.
        job["synthesize"]["holdout"] = 0
    config = folder / "tables.yaml"
    config.write_text(yaml.safe_dump({section: {"crm": job}}))
    urls = {"SOURCE_URL": f"sqlite:///{folder}/crm.sqlite", "STAGING_URL": f"sqlite:///{folder}/staging.sqlite"}
    return Project(config, urls, list(population.canaries.values()), folder / "output/crm/share", destination)


def _keys(population, kind):
    """Each person's key. A marked person's is a canary."""
    if kind == "email":
        return [population.canary(person, "email").value for person in population.people]
    keys = [person + 1 if kind == "integer" else f"C{person + 1:05}" for person in population.people]
    if population.rng.random() < 0.5:
        person = population.marked[0]
        keys[person] = population.canary(person, "integer" if kind == "integer" else "word").value
    return keys


def _lone_table(population, shape, source_format, folder):
    """One row a person, or several: with no key, with a key that is inferred, or as a declared history."""
    rng, job = population.rng, {}
    table = Table("people", list(population.people) if shape == "people" else population.repeated(least=2))
    if shape == "keyless":
        population.add_traits(table)
    elif shape != "people" or rng.random() < 0.5:
        key_kind = rng.choice(["integer", "key", "email"])
        keys = _keys(population, key_kind)
        table.add("customer_id", key_kind, (keys[person] for person in table.owners))
    if shape == "history":
        start = datetime.date(2022, 1, 1)
        table.add("seen_on", "date", (start + datetime.timedelta(rng.randrange(700)) for _ in table.owners))
        job = {"entity": "customer_id", "order_by": "seen_on"}
    population.add_columns(table, rng.randint(3, 5))
    if source_format == "sqlite":
        write_sqlite([table], folder / "crm.sqlite")
        return job | {"source": {"sql": "SELECT * FROM people", "url_env": "SOURCE_URL"}}
    FILE_WRITERS[source_format](table, folder / f"people.{source_format}")
    return job | {"source": f"people.{source_format}"}


def _database(population, source_format, folder):
    tables = _related_tables(population)
    job = {"subject": "customers"} if population.rng.random() < 0.5 else {}
    if source_format in ("sqlite", "duckdb"):
        write = write_sqlite if source_format == "sqlite" else write_duckdb
        write(tables, folder / f"crm.{source_format}", population)
        return job | {"source": f"crm.{source_format}"}
    (folder / "crm").mkdir()
    declared = {}
    for table in tables:
        FILE_WRITERS[source_format](table, folder / "crm" / f"{table.name}.{source_format}")
        keys = [{"columns": column, "table": parent} for column, parent in table.foreign_keys.items()]
        declared[table.name] = {"foreign_keys": keys} | ({"primary_key": "id"} if table.primary_key else {})
    return job | {"source": "crm", "tables": declared}


def _related_tables(population):
    """Customers and one or two other tables, parents first."""
    rng, people = population.rng, list(population.people)
    key_kind = rng.choice(["integer", "integer", "key", "email"])
    keys = _keys(population, key_kind)
    customers = Table("customers", people, primary_key="id")
    customers.add("id", key_kind, keys)
    population.add_columns(customers, rng.randint(2, 3))
    others = rng.sample(["orders", "addresses", "staff", "events"], rng.choice([1, 1, 2]))
    tables = [customers]
    if "addresses" in others:  # The subject refers to this table.
        addresses = _numbered("addresses", people)
        population.add_columns(addresses, 1, kinds=["street"])
        customers.add("address_id", "integer", (person + 1 for person in people))
        customers.foreign_keys["address_id"] = "addresses"
        tables.insert(0, addresses)
    if "staff" in others:  # This table is too small to learn from.
        staff = _numbered("staff", sorted({*population.marked, *people[:3]}))
        population.add_columns(staff, 3)
        customers.add("staff_id", "integer", (rng.randint(1, len(staff.owners)) for _ in people))
        customers.foreign_keys["staff_id"] = "staff"
        tables.insert(0, staff)
    if "orders" in others:
        orders = _numbered("orders", population.repeated(least=0))
        orders.add("customer_id", key_kind, (keys[person] for person in orders.owners))
        orders.foreign_keys["customer_id"] = "customers"
        population.add_columns(orders, rng.randint(2, 3))
        tables.append(orders)
    if "events" in others:  # This table declares no key.
        events = Table("events", population.repeated(least=1))
        events.add("customer_id", key_kind, (keys[person] for person in events.owners))
        population.add_columns(events, 2)
        tables.append(events)
    return tables


def _numbered(name, owners):
    table = Table(name, owners, primary_key="id")
    table.add("id", "integer", range(1, len(owners) + 1))
    return table
