"""Simulated tables of people, with canaries planted at random."""

import datetime
import json
import random
from dataclasses import dataclass, field

from tests.canaries.values import TEXT_KINDS, canary, ordinary

PLANS = ["free", "basic", "pro", "team"]
JOBS = ["Nurse", "Teacher", "Driver", "Engineer", "Clerk"]
FIELDS = ["Sales", "Data", "Field", "Safety", "Account", "Network", "Kitchen", "Research", "Fleet", "Payroll"]
PROSE = "the order was late and customer asked for a refund please call back about parcel left at door thanks"
SENTENCES = ["{}", "{}", "{}", "ask for {} first", "Moved, see {}.", "ref:{};checked"]
MISLEADING_NAMES = ["status", "type", "code", "value", "group", "amount", "country", "email", "name", "col_7", "date"]
PERSONAL = ["name", "email", "phone", "street", "token"]
# Each kind of column, with the names that it usually has.
NAMES = {
    "category": ["plan", "tier"],
    "enum": ["level", "stage"],
    "label": ["job_title", "employer"],
    "text": ["notes", "comment"],
    "key": ["reference", "ticket_no"],
    "integer": ["points", "visits"],
    "amount": ["balance", "price"],
    "date": ["signed_on", "due"],
    "json": ["settings", "payload"],
    "list": ["tags", "contacts"],
    "bytes": ["attachment", "blob"],
    "contact": ["handled_by", "agent"],
    "name": ["full_name", "contact_name"],
    "email": ["email", "login"],
    "phone": ["phone", "mobile"],
    "street": ["address", "line1"],
    "token": ["api_key", "session"],
}
# Each structure, with the kinds of canary that it may hold, and how it holds one.
STRUCTURES = {
    "profile": (TEXT_KINDS, lambda rng, text: json.dumps({"size": rng.randrange(50), "who": {"is": text}})),
    "flags": (TEXT_KINDS, lambda rng, text: json.dumps({"beta": rng.random() < 0.5, text: 1})),
    "blocks": (TEXT_KINDS, lambda rng, text: json.dumps([{"type": "quote", "value": text}] * rng.randrange(6))),
    "variants": (["word"], lambda rng, text: json.dumps({"type": text, "value": rng.randrange(9)})),
    "revision": (TEXT_KINDS, lambda rng, text: json.dumps({"body": json.dumps([rng.choice(PLANS), text])})),
    "aliases": (TEXT_KINDS, lambda rng, text: f'{{{rng.choice(PLANS)},"{text}"}}'),
    "homepage": (["word", "token"], lambda rng, text: f"https://{text}.test/{text}/{rng.randrange(10**6)}?u={text}"),
    "upload": (
        ["word", "name"],
        lambda rng, text: f"uploads/{text}/{rng.randrange(10**6)}.{rng.choice([text, 'pdf'])}",
    ),
}


@dataclass
class Column:
    name: str
    kind: str
    cells: list
    planted: list = field(default_factory=list)  # pairs of a canary and the cell that holds it


@dataclass
class Table:
    name: str
    owners: list  # the person whom each row is about
    columns: list = field(default_factory=list)
    primary_key: str | None = None
    foreign_keys: dict = field(default_factory=dict)  # the table that each column refers to

    def add(self, name, kind, cells):
        self.columns.append(Column(name, kind, list(cells)))
        return self.columns[-1]


class Population:
    """People, a few of whom have canaries, and the tables about them."""

    def __init__(self, rng, loosely_typed):
        self.rng = rng
        self.loosely_typed = loosely_typed  # whether the format lets a word stand among numbers
        self.people = range(rng.randint(60, 120))
        # There are several, so that some are in the training rows whichever are held out.
        self.marked = rng.sample(self.people, 3)
        self.canaries = {}

    def canary(self, person, kind):
        if (person, kind) not in self.canaries:
            self.canaries[person, kind] = canary(self.rng, kind)
        return self.canaries[person, kind]

    def repeated(self, least):
        """The owners of a table with several rows a person. A marked one has enough to make a value common."""
        counts = [self.rng.randint(*((6, 12) if person in self.marked else (least, 4))) for person in self.people]
        return [person for person, count in zip(self.people, counts, strict=True) for _ in range(count)]

    def add_traits(self, table):
        """Add what tells people apart in a table that has no key."""
        rng = self.rng
        born = [datetime.date(1950, 1, 1) + datetime.timedelta(rng.randrange(18_000)) for _ in self.people]
        salary = [round(rng.lognormvariate(10.5, 0.4)) for _ in self.people]
        height = [rng.randint(150, 200) for _ in self.people]
        for name, kind, values in [("born", "date", born), ("salary", "integer", salary), ("cm", "integer", height)]:
            table.add(name, kind, (values[person] for person in table.owners))

    def add_columns(self, table, count, kinds=()):
        """Add columns of these kinds and of random ones, and plant canaries in them."""
        rng = self.rng
        for kind in [*kinds, *rng.sample(sorted(set(NAMES) - set(kinds)), count)]:
            unused = sorted(set(MISLEADING_NAMES) - {column.name for column in table.columns})
            name = rng.choice(unused if rng.random() < 0.25 else NAMES[kind])
            column = table.add(name, kind, self._background(kind, table.owners))
            for person in self.marked:
                if person in table.owners and rng.random() < 0.8:
                    self._plant(column, person, table.owners)
        self._add_structured(table)

    def _add_structured(self, table):
        """Add values with canaries inside. They have a random stream of their own, so that no seed's columns change."""
        others, self.rng = self.rng, random.Random(str(table.columns[-1].cells))
        for name in self.rng.sample(sorted(STRUCTURES), 1 + (table.name == "people")):
            cells, kind = {}, self.rng.choice(STRUCTURES[name][0])
            for person in sorted(set(table.owners)):
                usual = ordinary(self.rng, kind) if kind in PERSONAL else self.rng.choice(PLANS)
                cells[person] = self.canary(f"{person} inside", kind).value if person in self.marked else usual
            table.add(name, "structured", (STRUCTURES[name][1](self.rng, cells[person]) for person in table.owners))
        self.rng = others

    def _background(self, kind, owners):
        rng = self.rng
        if kind in PERSONAL:
            everyone_marked = rng.random() < 0.5
            values = {
                person: self.canary(person, kind).value if everyone_marked else ordinary(rng, kind)
                for person in sorted(set(owners))
            }
            cells = [values[person] for person in owners]
        else:
            draw = self._agents() if kind == "contact" else lambda: _ordinary_cell(rng, kind)
            cells = [draw() for _ in owners]
            if rng.random() < 0.3:  # The value belongs to the person, and not to the row.
                cells = [cells[owners.index(person)] for person in owners]
        empty = rng.choice([0, 0, 0, 0.1, 0.6])
        return [None if rng.random() < empty else cell for cell in cells]

    def _agents(self):
        """Draws from a few agents' emails or phone numbers, each of which many people share."""
        kind, sentence = self.rng.choice(["email", "phone"]), self.rng.choice(SENTENCES)
        cells = [sentence.format(self.canary(f"agent {number}", kind).value) for number in range(3)]
        cells += self.rng.choice([[], ["nobody", "front desk"]])
        return lambda: self.rng.choice(cells)

    def _plant(self, column, person, owners):
        rng = self.rng
        if column.kind in ("integer", "amount", "date"):
            stray_word = self.loosely_typed and rng.random() < 0.15
            planted = self.canary(person, rng.choice(TEXT_KINDS) if stray_word else column.kind)
            cell = planted.value
        elif column.kind in PERSONAL and rng.random() < 0.8:
            planted = self.canary(person, column.kind)
            cell = planted.value
        else:
            planted = self.canary(person, rng.choice([*TEXT_KINDS, "integer"]))
            cell = _holding(rng, column.kind, rng.choice(SENTENCES).format(planted.value))
        rows = [row for row, owner in enumerate(owners) if owner == person]
        for row in rows if rng.random() < 0.75 else [rng.choice(rows)]:
            column.cells[row] = cell
        column.planted.append((planted, cell))


def _ordinary_cell(rng, kind):
    plan = rng.choice(PLANS)
    return {
        "category": plan,
        "enum": plan,
        "label": rng.choice(JOBS) if rng.random() < 0.7 else f"{rng.choice(FIELDS)} {rng.choice(JOBS)}",
        "text": " ".join(rng.choices(PROSE.split(), k=rng.randint(3, 12))).capitalize(),
        "key": f"T-{rng.randrange(10**6):06}",
        "integer": int(rng.expovariate(0.02)),
        "amount": round(rng.lognormvariate(4, 1), 2),
        "date": datetime.date(2021, 1, 1) + datetime.timedelta(rng.randrange(1000)),
        "json": json.dumps({"theme": rng.choice(["dark", "light"])}),
        "list": rng.choice([["new"], ["new", "vip"], []]),
        "bytes": rng.choice([b"\x89PNG\x00", b"none"]),
    }[kind]


def _holding(rng, kind, text):
    """A cell of a column of this kind that holds the text."""
    return {
        "text": f"{_ordinary_cell(rng, 'text')} {text}",
        "json": json.dumps(rng.choice([{"theme": "dark", "owner": text}, {text: True}])),
        "list": ["new", text],
        "bytes": text.encode(),
    }.get(kind, text)
