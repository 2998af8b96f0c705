"""A simulated shop, as a database that has every shape of key."""

import numpy as np
import pandas as pd


def key(columns, table, **more):
    return {"columns": columns, "table": table, **more}


SHOP = {
    "subject": "customers",
    "tables": {
        "products": {"public": True, "primary_key": "sku"},
        "stores": {"primary_key": "id", "foreign_keys": [key("manager_id", "staff")]},  # tiny, and on a cycle
        "staff": {"primary_key": "id", "foreign_keys": [key("store_id", "stores"), key("boss_id", "staff")]},
        "customers": {
            "primary_key": "id",
            "foreign_keys": [key("store_id", "stores"), key("referrer_id", "customers"), key("favourite_id", "orders")],
        },
        "cards": {"primary_key": "customer_id", "foreign_keys": [key("customer_id", "customers")]},  # one to one
        "orders": {  # with empty keys and orphans
            "primary_key": "id",
            "foreign_keys": [key("customer_id", "customers"), key("clerk_id", "staff")],
            "order_by": "placed_on",
        },
        "lines": {
            "primary_key": ["order_id", "line"],
            "foreign_keys": [key("order_id", "orders"), key("sku", "products")],
        },
        "returns": {"foreign_keys": [key(["order_id", "line"], "lines"), key("customer_id", "customers")]},
        "wishes": {  # many to many
            "primary_key": ["customer_id", "sku"],
            "foreign_keys": [key("customer_id", "customers"), key("sku", "products")],
        },
        "gifts": {"primary_key": "id", "foreign_keys": [key("giver_id", "customers"), key("taker_id", "customers")]},
        "disputes": {"primary_key": "id", "foreign_keys": [key("order_id", "orders")]},  # empty
    },
}


def shop(customers=200, seed=0):
    """The frames of `SHOP`."""
    rng = np.random.default_rng(seed)
    frames = _catalogue(rng)
    frames["customers"] = people = _customers(customers, rng)
    frames["orders"], frames["lines"] = orders, lines = _sales(people, frames["products"], rng)
    owned = orders[orders["customer_id"].isin(people["id"])]
    people["favourite_id"] = (
        people["id"].map(owned.sample(frac=0.4, random_state=seed).groupby("customer_id")["id"].first()).astype("Int64")
    )
    people["spent"] = people["id"].map(owned.groupby("customer_id")["total"].sum()).fillna(0).round(2)
    holders = people[rng.random(customers) < np.where(people["plan"] == "pro", 0.9, 0.3)]
    frames["cards"] = pd.DataFrame(
        {"customer_id": holders["id"], "points": rng.poisson(np.where(holders["plan"] == "pro", 300, 40))}
    )
    returned = lines.merge(owned, left_on="order_id", right_on="id").sample(frac=0.12, random_state=seed)
    frames["returns"] = returned[["order_id", "line", "customer_id"]].assign(
        returned_on=returned["placed_on"] + pd.to_timedelta(rng.integers(1, 15, len(returned)), "D")
    )
    wishes = {
        "customer_id": rng.choice(people["id"], 2 * customers),
        "sku": rng.choice(frames["products"]["sku"][:12], 2 * customers),
    }
    frames["wishes"] = pd.DataFrame(wishes).drop_duplicates()
    givers = rng.integers(customers, size=customers)
    takers = (givers + rng.integers(1, customers, customers)) % customers
    frames["gifts"] = pd.DataFrame(
        {
            "id": np.arange(customers) + 1,
            "giver_id": givers + 1,
            "taker_id": takers + 1,
            "amount": rng.choice([10, 25, 50], customers),
        }
    )
    frames["disputes"] = pd.DataFrame({"id": [0], "order_id": [0], "reason": ["late"]}).head(0)
    return {name: frames[name].reset_index(drop=True) for name in SHOP["tables"]}


def _catalogue(rng):
    prices = rng.integers(2, 60, 40) + 0.99
    products = {
        "sku": [f"P{n:03}" for n in range(40)],
        "aisle": ["food", "toys", "tools", "books"] * 10,
        "price": prices,
    }
    staff = {
        "id": range(1, 9),
        "name": ["Ada Lind", "Bo Marsh", "Cy Okafor", "Di Pereira", "Ed Quist", "Flo Ruiz", "Gus Sato", "Hal Toms"],
        "salary": [91_250, 64_100, 38_730, 41_220, 39_980, 36_540, 44_010, 37_370],
        "store_id": [1, 2] * 4,
        "boss_id": pd.array([None, 1, 1, 2, 1, 2, 1, 2], "Int64"),
    }
    stores = {"id": [1, 2], "town": ["Aldby", "Brenwick"], "manager_id": [1, 2]}
    return {"products": pd.DataFrame(products), "stores": pd.DataFrame(stores), "staff": pd.DataFrame(staff)}


def _customers(count, rng):
    ids = np.arange(count) + 1
    referrers = pd.Series((rng.random(count) * (ids - 1)).astype(int) + 1, dtype="Int64")
    return pd.DataFrame(
        {
            "id": ids,
            "email": [f"customer{n}@mail.test" for n in ids],
            "plan": rng.choice(["free", "pro"], count, p=[0.6, 0.4]),
            "city": rng.choice(["Oslo", "Lyon", "Graz"], count),
            "joined_on": pd.Timestamp("2022-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 700, count)), "D"),
            "store_id": rng.choice([1, 2], count, p=[0.7, 0.3]),
            "referrer_id": referrers.where((rng.random(count) < 0.3) & (ids > 1)),
        }
    )


def _sales(people, products, rng):
    buyers = people.loc[people.index.repeat(rng.poisson(np.where(people["plan"] == "pro", 5, 1.5)))]
    count = len(buyers)
    waits = pd.Series(rng.integers(1, 60, count), buyers.index).groupby(level=0).cumsum()
    chance, ids = rng.random(count), np.arange(count) + 1001
    orders = pd.DataFrame(
        {
            "id": ids,
            "customer_id": pd.array(np.where(chance < 0.03, 5 * len(people) + ids, buyers["id"]), "Int64"),
            "clerk_id": buyers["store_id"].to_numpy() + 2 * rng.integers(4, size=count),
            "placed_on": (buyers["joined_on"] + pd.to_timedelta(waits, "D")).to_numpy(),
            "city": buyers["city"].array,
        }
    )
    orders.loc[chance > 0.92, "customer_id"] = None
    sizes = 1 + rng.poisson(1.2, count)
    bought = products.sample(sizes.sum(), replace=True, weights=1 / np.arange(3, 43), random_state=rng)
    quantities = 1 + rng.poisson(np.where(buyers["plan"] == "pro", 4, 0.3).repeat(sizes))
    lines = pd.DataFrame(
        {
            "order_id": ids.repeat(sizes),
            "sku": bought["sku"].array,
            "price": bought["price"].array,
            "quantity": quantities,
        }
    )
    lines.insert(1, "line", lines.groupby("order_id").cumcount() + 1)
    orders["total"] = (lines["price"] * lines["quantity"]).groupby(lines["order_id"]).sum().round(2).to_numpy()
    return orders, lines


_TYPES = {"i": "integer", "f": "numeric(10, 2)", "M": "date"}
_EXTRAS = {"customers": ["unique (email)", "check (plan in ('free', 'pro'))"], "lines": ["check (quantity >= 1)"]}


def as_list(columns):
    return [columns] if isinstance(columns, str) else columns


def create_shop(database, frames, with_rows=True):
    """The shop in a served database, with its keys, some constraints, an index and a view."""
    later = []
    for name, frame in frames.items():
        own = SHOP["tables"][name]
        parts = [f"{column} {_TYPES.get(cells.dtype.kind, 'varchar(60)')}" for column, cells in frame.items()]
        parts += [f"primary key ({', '.join(as_list(own['primary_key']))})"] if "primary_key" in own else []
        keys = [
            f"foreign key ({', '.join(as_list(one['columns']))}) references {one['table']}"
            for one in own.get("foreign_keys", [])
        ]
        if database.is_postgres:  # Its orphans stay, but it refuses new ones.
            later, keys = later + [f"alter table {name} add {one} not valid;" for one in keys], []
        database.execute(f"create table {name} ({', '.join(parts + _EXTRAS.get(name, []) + keys)});")
        if with_rows and len(frame):
            rows = (f"({', '.join(map(_literal, row))})" for row in frame.astype(object).itertuples(index=False))
            database.execute(f"insert into {name} values {', '.join(rows)};")
    return database.execute(
        f"""{" ".join(later)}
        create index by_customer on orders (customer_id);
        create view sales as select plan, sum(price * quantity) as amount
            from lines join orders on orders.id = order_id join customers on customers.id = customer_id group by plan;
        """
    )


def _literal(value):
    return "null" if pd.isna(value) else f"'{value.date() if isinstance(value, pd.Timestamp) else value}'"
