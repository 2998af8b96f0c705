"""A seed's random schema, over the types, keys and constraints of one dialect, with simulated rows that obey it."""

from dataclasses import dataclass, field

from tests.canaries.column_types import DIALECTS, TYPES
from tests.canaries.values import canary

SHAPES = ["child", "detail", "link", "numbered", "lookup", "keyless", "empty", "tree", "cycle"]
_PLANTED = {"email": "email", "note": "word"}


@dataclass
class RandomTable:
    name: str
    size: int
    types: dict = field(default_factory=dict)
    clauses: dict = field(default_factory=dict)  # what follows each column's type
    cells: dict = field(default_factory=dict)
    constraints: list = field(default_factory=list)
    key: list = field(default_factory=list)
    later: list = field(default_factory=list)  # statements that come after all the rows


class RandomSchema:
    """Customers, and a few other tables of random shapes."""

    def __init__(self, rng, dialect, width=6):
        self.rng, self.dialect, self.width, self.tables, self.canaries = rng, dialect, width, [], []
        self.moved = None  # the table that lies in a second schema
        self.shapes = rng.sample(SHAPES, 2)
        customers = self._table("customers", 70)
        self._add_key(customers)
        for shape in self.shapes:
            getattr(self, f"_{shape}")(customers)
        self.tables.insert(self.shapes.count("lookup"), self.tables.pop(0))
        for table in self.tables:
            self._add_columns(table)

    def statements(self, with_rows=True):
        for table in self.tables:
            columns = [f"{name} {kind} {table.clauses[name]}" for name, kind in table.types.items()]
            yield f"create table {table.name} (\n  " + ",\n  ".join(columns + table.constraints) + "\n)"
            rows = (", ".join(map(self._literal, row)) for row in zip(*table.cells.values(), strict=True))
            head = f"insert into {table.name} ({', '.join(table.cells)}) values "
            if with_rows and table.size and self.dialect == "duckdb" and "tree" in self.shapes:
                yield from (f"{head}({row})" for row in rows)  # It looks for a parent only in earlier statements.
            elif with_rows and table.size:
                yield head + ", ".join(f"({row})" for row in rows)
        yield from (statement for table in self.tables for statement in table.later)

    def _child(self, customers):
        self._add_key(orders := self._table("orders", 130))
        self._refer(orders, customers, is_optional=self.rng.random() < 0.3)
        if self.rng.random() < 0.4:
            self._refer(orders, customers, "payer", is_optional=True)

    def _detail(self, customers):
        profiles = self._table("profiles", 50)
        self._set_key(profiles, self._refer(profiles, customers, rows=self.rng.sample(range(customers.size), 50)))

    def _link(self, customers):
        self._add_key(teams := self._table("teams", self.rng.choice([6, 40])))
        pairs = self.rng.sample([(a, b) for a in range(customers.size) for b in range(teams.size)], 120)
        members = self._table("members", len(pairs))
        parents = zip((customers, teams), zip(*pairs, strict=True), strict=True)
        self._set_key(members, [name for parent, rows in parents for name in self._refer(members, parent, rows=rows)])

    def _numbered(self, customers):
        pairs = [(row, line) for row in range(customers.size) for line in range(self.rng.randrange(4))]
        lines = self._table("items", len(pairs))
        key = self._refer(lines, customers, rows=[row for row, _ in pairs])
        self._add(lines, "position", "integer", [line + 1 for _, line in pairs], "not null")
        self._set_key(lines, [*key, "position"])
        self._refer(self._table("refunds", 60), lines)

    def _lookup(self, customers):
        regions = RandomTable("regions", self.rng.choice([3, 25]))
        self.tables.insert(1, regions)
        self._add_key(regions)
        self._refer(customers, regions)

    def _keyless(self, _):
        self._table("events", self.rng.choice([1, 8, 60]))

    def _empty(self, customers):
        self._add_key(drafts := self._table("drafts", 0))
        self._refer(drafts, customers)

    def _tree(self, customers):
        rows = [self.rng.randrange(row) if row else None for row in range(customers.size)]
        self._refer(customers, customers, "referrer", rows, is_optional=True)

    def _cycle(self, customers):
        self._add_key(cards := self._table("cards", customers.size))
        self._refer(cards, customers, rows=range(customers.size))
        self._refer(customers, cards, "main", range(customers.size), is_optional=True)
        if self.dialect != "sqlite":
            key = customers.constraints.pop()
            customers.later += [f"alter table customers add {key}"] * (self.dialect != "duckdb")

    def _table(self, name, size):
        self.tables.append(RandomTable(name, size))
        return self.tables[-1]

    def _add(self, table, name, kind, cells, clause=""):
        table.types[name], table.cells[name], table.clauses[name] = kind, cells, clause

    def _add_random(self, table, sort, name, is_optional):
        rng, described = self.rng, TYPES[sort]
        cells = [described.cell(rng, row) for row in range(table.size)]
        if sort in _PLANTED and cells:
            self.canaries.append(planted := canary(rng, _PLANTED[sort]))
            cells[rng.randrange(len(cells))] = planted.value.lower()[-30:]
        share = rng.choice([0, 0.2, 0.2, 0.95, 1]) * is_optional
        cells = [None if rng.random() < share else cell for cell in cells]
        kind = rng.choice(described.spellings[DIALECTS.index(self.dialect)].split("|"))
        checks = [check.removeprefix(f"{self.dialect}: ") for check in described.checks]
        if (checks := [check for check in checks if not check.startswith(DIALECTS)]) and rng.random() < 0.5:
            table.constraints.append(f"check ({rng.choice(checks).replace('{}', name)})")
        self._add(table, name, kind, cells, "null" if is_optional else "not null")

    def _sorts(self):
        return [sort for sort, described in TYPES.items() if described.spellings[DIALECTS.index(self.dialect)]]

    def _add_key(self, table):
        sorts = [sort for sort in self._sorts() if TYPES[sort].is_key]
        names = ["id", "part"][: self.rng.choice([1, 1, 1, 2])]
        for name in names:
            self._add_random(table, self.rng.choice(sorts), name, is_optional=False)
        self._set_key(table, names)

    def _set_key(self, table, names):
        table.key = names
        table.constraints.append(f"primary key ({', '.join(names)})")

    def _refer(self, child, parent, role=None, rows=None, is_optional=False):
        rng = self.rng
        rows = rows or [rng.randrange(parent.size) for _ in range(child.size)]
        rows = [None if is_optional and rng.random() < 0.3 else row for row in rows]
        names = [f"{role or parent.name[:-1]}_{name}" for name in parent.key]
        for name, referenced in zip(names, parent.key, strict=True):
            cells = [None if row is None else parent.cells[referenced][row] for row in rows]
            self._add(child, name, parent.types[referenced], cells, "null" if is_optional else "not null")
        action = rng.choice(["", " on delete cascade"]) * (self.dialect != "duckdb")
        child.constraints.append(
            f"foreign key ({', '.join(names)}) references {parent.name} ({', '.join(parent.key)}){action}"
        )
        return names

    def _add_columns(self, table):
        rng, unique = self.rng, []
        for sort in rng.sample(self._sorts(), rng.randint(1, self.width)):
            self._add_random(table, sort, name := f"the_{sort}", is_optional=rng.random() < 0.4)
            unique += [name] * (TYPES[sort].is_key and rng.random() < 0.6)
        for name in unique:
            other = rng.choice(
                [None, None, *(column for column in table.cells if column.endswith(("_id", "plan", "flag")))]
            )
            if self.dialect in ("postgresql", "sqlite") and rng.random() < 0.3:
                part = f"lower({name})" if name in ("the_email", "the_reference") else name
                where = f" where {other} is not null" * bool(other)
                table.later.append(f"create unique index {table.name}_{name} on {table.name} ({part}){where}")
            else:
                table.constraints.append(f"unique ({', '.join(filter(None, [other, name]))})")
        if rng.random() < 0.4:
            lows = [rng.randrange(50) for _ in range(table.size)]
            self._add(table, "low", "integer", lows, "default 0 not null")
            self._add(table, "high", "integer", [low + rng.randrange(1, 20) for low in lows], "not null")
            table.constraints.append(rng.choice(["check (low < high)", "check (coalesce(high, 0) - low > 0)"]))
            table.types["span"] = "integer"
            table.clauses["span"] = "generated always as (high - low) " + (
                "virtual" if self.dialect == "duckdb" else "stored"
            )

    def _literal(self, cell):
        if isinstance(cell, bytes):
            spellings = {"postgresql": r"'\x{}'", "duckdb": "unhex('{}')"}
            return spellings.get(self.dialect, "x'{}'").format(cell.hex())
        if cell is None or isinstance(cell, int | float):
            return "null" if cell is None else str(cell)
        return "'" + str(cell).replace("'", "''") + "'"
