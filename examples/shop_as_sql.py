"""Print the demo's shop as a script for PostgreSQL: `python examples/shop_as_sql.py | psql DATABASE`."""

import csv
import sqlite3
import sys
from contextlib import closing

from demo_data import SHOP_SCHEMA

if __name__ == "__main__":
    print(SHOP_SCHEMA.replace(" real ", " numeric(10, 2) "))  # PostgreSQL's `real` is too coarse for money.
    with closing(sqlite3.connect("file:data/shop.sqlite?mode=ro", uri=True)) as shop:
        for table in ("products", "customers", "orders", "lines"):
            print(f"copy {table} from stdin with csv;")
            csv.writer(sys.stdout, lineterminator="\n").writerows(shop.execute(f"select * from {table}"))
            print("\\.")
