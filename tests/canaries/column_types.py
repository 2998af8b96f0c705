"""Each dialect's types, with simulated values and CHECK constraints for them."""

import datetime
import json
import uuid
from dataclasses import dataclass
from decimal import Decimal

from tests.canaries.tables import PLANS, PROSE
from tests.canaries.values import ordinary

DIALECTS = ("postgresql", "sqlite", "mariadb", "duckdb")
POSTGRES_TYPES = """create extension citext; create extension hstore; create extension ltree;
    create type plan as enum ('free', 'basic', 'pro', 'team'); create type pair as (a int, b text);
    create domain positive as integer check (value > 0); create domain mail as varchar(60) check (value like '%@%');"""
_ENUM = "enum('free', 'basic', 'pro', 'team')"


@dataclass(frozen=True)
class ColumnType:
    spellings: tuple  # for each of DIALECTS, the names that it may have, joined by |
    cell: object  # a function of the generator and the row's number
    checks: tuple = ()  # in which {} stands for the column. Those after "postgresql: " are of that dialect alone.
    is_key: bool = False  # whether each row gets another value


def _day(rng):
    return datetime.date(2021, 1, 1) + datetime.timedelta(rng.randrange(900))


def _moment(rng):
    return f"{_day(rng)} {rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"


def _word(number):
    return "".join(chr(97 + number // 26**place % 26) for place in range(3))


def _prose(rng, _):
    return " ".join(rng.choices(PROSE.split(), k=rng.randint(3, 12)))


def _same(names):
    return (names,) * len(DIALECTS)


def _postgres(name, cell):
    return ColumnType((name, "", "", ""), lambda rng, _: cell(rng))


TYPES = {
    "number": ColumnType(
        ("smallint|bigint|positive|numeric", "integer", "smallint|int unsigned|bigint unsigned", "usmallint|hugeint"),
        lambda _, row: row + 1,
        ("{} > 0",),
        is_key=True,
    ),
    "large": ColumnType(_same("integer"), lambda _, row: 2**31 - 1 - 3 * row, is_key=True),
    "wide": ColumnType(
        ("numeric(20)", "", "bigint unsigned|decimal(25)", "ubigint|hugeint"),
        lambda _, row: 2**63 + 7 * row,
        is_key=True,
    ),
    "code": ColumnType(
        ("char(3)|char(5)|varchar(3)|citext", "text collate nocase|char(3)", "char(3)|varchar(3) binary", "varchar"),
        lambda _, row: _word(row * 211),
        ("length({}) = 3", "{} = lower({})", "{} <> ''"),
        is_key=True,
    ),
    "reference": ColumnType(
        _same("varchar(9)"),
        lambda _, row: f"INV-{row * 13:05}",
        ("{} like 'INV-%'", "postgresql: {} ~ '^INV-[0-9]+$'", "sqlite: {} glob 'INV-[0-9]*'"),
        is_key=True,
    ),
    "email": ColumnType(
        ("citext|mail|varchar(30)", "text collate nocase", "varchar(30)", "varchar"),
        lambda rng, row: f"{row}{ordinary(rng, 'email')}",
        ("{} like '%@%'", "{} = lower({})"),
        is_key=True,
    ),
    "uuid": ColumnType(
        ("uuid", "char(36)", "char(36)", "uuid"), lambda rng, _: uuid.UUID(int=rng.getrandbits(128)), is_key=True
    ),
    "digest": ColumnType(
        ("bytea", "blob", "binary(16)|varbinary(20)", "blob"), lambda rng, _: rng.randbytes(16), is_key=True
    ),
    "day": ColumnType(
        _same("date"), lambda _, row: datetime.date(2020, 1, 1) + datetime.timedelta(2 * row), is_key=True
    ),
    "count": ColumnType(
        ("smallint|positive", "integer|tinyint", "tinyint|tinyint unsigned|bit(7)", "tinyint"),
        lambda rng, _: min(int(rng.expovariate(0.02)) + 1, 127),
        ("{} between 1 and 127", "{} <> 0", "abs({}) < 128"),
    ),
    "step": ColumnType(
        _same("integer"), lambda rng, _: 5 * rng.randrange(40), ("{} % 5 = 0", "{} in (0, 5) or {} > 9")
    ),
    "odd": ColumnType(
        _same("integer"), lambda rng, _: rng.choice([1, 2, 3, 4]) + 5 * rng.randrange(90), ("{} % 5 <> 0",)
    ),
    "price": ColumnType(
        ("numeric(5, 2)|numeric|money", "decimal(5, 2)|real", "decimal(5, 2)", "decimal(5, 2)"),
        lambda rng, _: Decimal(min(int(rng.expovariate(0.00003)), 99999)) / 100,
    ),
    "ratio": ColumnType(
        ("real|float8", "real", "float|double", "float|double"), lambda rng, _: rng.random(), ("{} >= 0",)
    ),
    "measure": ColumnType(
        ("float8|numeric", "", "", "double"), lambda rng, _: rng.choice([round(rng.gauss(9, 2), 2)] * 4 + ["NaN"])
    ),
    "flag": ColumnType(_same("boolean"), lambda rng, _: rng.random() < 0.3),
    "plan": ColumnType(
        ("plan|varchar(5)|char(6)", "text|", f"{_ENUM}|char(5)", _ENUM),
        lambda rng, _: rng.choices(PLANS, [60, 30, 9, 1])[0],
        ("{} in ('free', 'basic', 'pro', 'team')",),
    ),
    "name": ColumnType(_same("varchar(14)"), lambda rng, _: ordinary(rng, "name")[:14], ("length(trim({})) > 0",)),
    "phone": ColumnType(_same("varchar(12)"), lambda rng, _: ordinary(rng, "phone"), ("length({}) >= 10",)),
    "note": ColumnType(
        ("text", "text", "text|tinytext|varchar(99) charset latin1", "text"), _prose, ("length({}) < 99",)
    ),
    "blank": ColumnType(_same("varchar(9)"), lambda rng, _: rng.choice(["", "", " ", "NULL", "12", "7"])),
    "due": ColumnType(_same("date"), lambda rng, _: _day(rng), ("{} >= '2021-01-01'",)),
    "until": ColumnType(
        ("date|timestamptz", "", "", "date|timestamp"), lambda rng, _: rng.choice([_day(rng)] * 3 + ["infinity"])
    ),
    "closed": ColumnType(("", "", "date|datetime", ""), lambda rng, _: rng.choice([_day(rng), "0000-00-00"])),
    "seen": ColumnType(
        ("timestamp|timestamptz(0)", "datetime", "datetime(6)|timestamp", "timestamp_ns|timestamptz|timestamp_s"),
        lambda rng, _: _moment(rng),
    ),
    "clock": ColumnType(("time|timetz|interval", "time", "time", "time|interval"), lambda rng, _: _moment(rng)[11:]),
    "term": ColumnType(("interval", "", "", "interval"), lambda rng, _: f"{rng.randrange(30)} months"),
    "year": ColumnType(("", "", "year", ""), lambda rng, _: rng.randrange(1990, 2025)),
    "days": ColumnType(("", "", "set('mon', 'tue', 'wed')", ""), lambda rng, _: rng.choice(["", "mon", "mon,wed"])),
    "settings": ColumnType(
        ("json|jsonb", "json", "json", "json"),
        lambda rng, _: json.dumps({"size": rng.randrange(99), "plan": rng.choice(PLANS)}),
        ("sqlite: json_valid({}) or {} is null", "postgresql: ({}::jsonb) ? 'size'"),
    ),
    "photo": ColumnType(("bytea", "blob", "blob|mediumblob", "blob"), lambda rng, _: rng.randbytes(rng.randrange(40))),
    "tags": ColumnType(("text[]|plan[]", "", "", ""), lambda rng, _: "{" + ",".join(rng.sample(PLANS, 2)) + "}"),
    "sizes": ColumnType(("", "", "", "integer[]|integer[2]"), lambda rng, _: str(rng.sample(range(99), 2))),
    "point": ColumnType(("", "", "", "struct(x int, y int)"), lambda rng, _: f"{{'x': {rng.randrange(99)}, 'y': 1}}"),
    "lookup": ColumnType(("", "", "", "map(text, int)"), lambda rng, _: f"{{a={rng.randrange(99)}}}"),
    "bits": ColumnType(("bit(8)|varbit", "", "", "bit"), lambda rng, _: f"{rng.randrange(256):08b}"),
    "host": _postgres("inet|cidr", lambda rng: f"10.{rng.randrange(99)}.{rng.randrange(99)}.0/24"),
    "device": _postgres("macaddr", lambda rng: rng.randbytes(6).hex(":")),
    "stay": _postgres("daterange|tsrange", lambda rng: f"[{(day := _day(rng))},{day + datetime.timedelta(3)})"),
    "place": _postgres("point|pair", lambda rng: f"({rng.randrange(99)},{rng.randrange(99)})"),
    "area": _postgres("box|lseg|polygon", lambda rng: f"((0,0),({rng.randrange(1, 99)},1))"),
    "words": _postgres("tsvector|ltree", lambda rng: _word(rng.randrange(999))),
    "page": _postgres("xml", lambda rng: f"<a>{rng.randrange(999)}</a>"),
    "labels": _postgres("hstore", lambda rng: f"a=>{rng.randrange(999)}"),
}
