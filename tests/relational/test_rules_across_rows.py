"""Rules across rows and tables, on simulated data: found unasked, declared, and refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tree_assets import DatabaseSynthesizer, Synthesizer, TreeAssetsError
from tree_assets.generators.autoregressive.guard import RunningSummary
from tree_assets.learning.codec import Codec
from tree_assets.relational.context.attributes import plain_column
from tree_assets.relational.context.exclusions import Exclusion
from tree_assets.relational.drawing import Drawing
from tree_assets.rules.parser import parse_rule
from tree_assets.schema.declared.denial import compile_denials

QUICK = {"n_jobs": 1, "timesteps": 2, "candidates": 2}
STEPS = ["applied", "screened", "interviewed", "hired"]


def keys(**parents):
    return {"primary_key": "id", "foreign_keys": [{"columns": c, "table": table} for c, table in parents.items()]}


def children_of(counts):
    parents = np.repeat(np.arange(len(counts)), counts)
    return parents, pd.Series(parents).groupby(parents).cumcount().to_numpy()


def studio(seed=0, clubs=150):
    """Clubs whose members book shared rooms, pay in instalments, and keep a balanced ledger."""
    rng = np.random.default_rng(seed)
    club, rank = children_of(rng.integers(2, 6, clubs))
    members = pd.DataFrame({"id": np.arange(len(club)), "club_id": club, "paid_up": rng.random(len(club)) < 0.75})
    members["role"] = np.where(rank == 0, "chair", rng.choice(["player", "coach"], len(club)))
    members["dues"] = rng.integers(10, 90, len(club))
    by_club = members.groupby("club_id")
    frames = {
        "clubs": pd.DataFrame({"id": np.arange(clubs), "town": rng.choice(["a", "b", "c"], clubs)}),
        "rooms": pd.DataFrame({"id": np.arange(8)}),
        "members": members.sample(frac=1, random_state=seed),
    }
    frames["clubs"]["settled"] = by_club["paid_up"].all()
    frames["clubs"]["income"] = (members["dues"] * members["paid_up"]).groupby(club).sum()
    room = rng.integers(8, size=700)
    days = rng.integers(1, 5, 700)
    ends = pd.Series(days + rng.integers(0, 4, 700)).groupby(room).cumsum()
    end = pd.Timestamp("2023-01-01") + pd.to_timedelta(ends, unit="D")
    frames["bookings"] = pd.DataFrame(
        {"id": np.arange(700), "member_id": rng.integers(len(club), size=700), "room_id": room}
    ).assign(first_day=end - pd.to_timedelta(days, unit="D"), last_day=end, fee=rng.integers(5, 60, 700))
    spent = frames["bookings"].groupby(club[frames["bookings"]["member_id"]])["fee"].sum()
    frames["records"] = pd.DataFrame({"id": np.arange(clubs), "club_id": np.arange(clubs)})
    frames["records"]["spent"] = spent.reindex(range(clubs), fill_value=0)
    club, rank = children_of(sizes := rng.integers(2, 5, clubs))
    amount = pd.Series(rng.integers(-500, 500, len(club)) * (rank > 0))
    frames["entries"] = pd.DataFrame({"id": np.arange(sizes.sum()), "club_id": club})
    frames["entries"]["amount"] = amount.mask(rank == 0, -amount.groupby(club).transform("sum"))
    return frames


STUDIO = {
    "clubs": keys(),
    "rooms": keys() | {"public": True},
    "members": keys(club_id="clubs"),
    "bookings": keys(member_id="members", room_id="rooms"),
    "records": keys(club_id="clubs"),
    "entries": keys(club_id="clubs"),
}


def overlaps(rows, by, start="first_day", end="last_day"):
    rows = rows.sort_values([by, start])
    return int((rows[start] < rows.groupby(by)[end].shift()).sum())


@pytest.fixture(scope="module")
def studio_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("studio") / "model.zip"
    DatabaseSynthesizer("clubs", tables=STUDIO, **QUICK).fit(studio()).save(path)
    return DatabaseSynthesizer.load(path)


def test_rules_on_a_family_are_found_and_kept(studio_model):
    copy = studio_model.sample()
    members, clubs = copy["members"], copy["clubs"].set_index("id")
    assert set((members["role"] == "chair").groupby(members["club_id"]).sum()) == {1}
    assert members.groupby("club_id")["paid_up"].all().eq(clubs["settled"]).all()
    assert (members["dues"] * members["paid_up"]).groupby(members["club_id"]).sum().eq(clubs["income"]).all()
    assert set(copy["entries"].groupby("club_id")["amount"].sum()) == {0}
    assert len(members) == pytest.approx(len(studio()["members"]), rel=0.1)


def test_periods_of_different_subjects_do_not_overlap_in_a_shared_room(studio_model, monkeypatch):
    monkeypatch.setattr("tree_assets.relational.plan.CELLS_AT_ONCE", 8_000)
    assert len(list(studio_model.sample_batches())) > 1
    assert "unique [bookings.room_id] during [first_day, last_day]" in studio_model.relations_
    assert overlaps(studio_model.sample()["bookings"], "room_id") == 0


def test_a_total_that_another_table_keeps_of_grandchildren_holds(studio_model):
    copy = studio_model.sample()
    clubs = copy["bookings"]["member_id"].map(copy["members"].set_index("id")["club_id"])
    spent = copy["records"]["club_id"].map(copy["bookings"].groupby(clubs)["fee"].sum()).fillna(0)
    assert spent.eq(copy["records"]["spent"]).all()


def test_a_parent_that_loses_the_children_that_it_must_have_is_removed(monkeypatch):
    frames, rng = {name: studio()[name][["id"]] for name in ("clubs", "members")}, np.random.default_rng(0)
    frames["members"]["club_id"] = studio()["members"]["club_id"]
    frames["clubs"]["size"] = rng.integers(50, size=150)
    members = children_of(rng.integers(1, 4, len(frames["members"])))[0]
    frames["fees"] = pd.DataFrame({"id": np.arange(len(members)), "member_id": members})
    tables = {"clubs": keys(), "members": keys(club_id="clubs"), "fees": keys(member_id="members")}
    model, breaks_rules = DatabaseSynthesizer("clubs", tables=tables, **QUICK).fit(frames), Drawing._breaks_rules

    def with_a_lost_family(drawing):
        return breaks_rules(drawing) | (drawing._name == "fees" and drawing._joins.parents(drawing._model.owner) == 0)

    monkeypatch.setattr(Drawing, "_breaks_rules", with_a_lost_family)
    with pytest.warns(UserWarning, match="a row of 'fees' for each row of 'members'"):
        copy = model.sample()
    assert set(copy["members"]["id"]) == set(copy["fees"]["member_id"])


def test_each_parent_has_its_one_chair_though_the_members_are_the_subjects():
    frames = {name: studio()[name] for name in ("clubs", "members")}
    copy = DatabaseSynthesizer("members", tables={name: STUDIO[name] for name in frames}, **QUICK).fit(frames).sample()
    chairs = (copy["members"]["role"] == "chair").groupby(copy["members"]["club_id"]).sum()
    assert set(chairs.reindex(copy["clubs"]["id"])) == {1}


def league(seed=0):
    """Scorers who play for one of a match's sides, and who get only kit that their side stocks."""
    rng = np.random.default_rng(seed)
    sides = np.array([rng.choice(30, 2, replace=False) for _ in range(200)])
    players = pd.DataFrame({"id": np.arange(300), "team_id": np.arange(300) % 30})
    match = rng.integers(200, size=700)
    team = sides[match, rng.integers(2, size=700)]
    stock = np.array([rng.choice(40, 4, replace=False) for _ in range(30)])
    return {
        "teams": pd.DataFrame({"id": np.arange(30)}),
        "kit": pd.DataFrame({"id": np.arange(40)}),
        "stock": pd.DataFrame({"id": np.arange(120), "team_id": np.arange(30).repeat(4), "kit_id": stock.ravel()}),
        "matches": pd.DataFrame({"id": np.arange(200), "home": sides[:, 0], "away": sides[:, 1]}),
        "players": players,
        "goals": pd.DataFrame({"id": np.arange(700), "player_id": team + 30 * rng.integers(10, size=700)}).assign(
            match_id=match, kit_id=stock[team, rng.integers(4, size=700)]
        ),
    }


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_parent_is_among_those_that_either_key_or_a_bridge_leads_to(is_reversed):
    def turned(**parents):
        return keys(**dict(reversed(parents.items()) if is_reversed else parents.items()))

    public = {"teams": keys(), "kit": keys(), "stock": turned(team_id="teams", kit_id="kit")}
    public["matches"] = turned(home="teams", away="teams")
    tables = {name: table | {"public": True} for name, table in public.items()}
    tables |= {"players": keys(team_id="teams"), "goals": turned(player_id="players", match_id="matches", kit_id="kit")}
    copy = DatabaseSynthesizer("players", tables=tables, **QUICK).fit(league()).sample()
    goals = copy["goals"].join(copy["players"].set_index("id"), on="player_id")
    goals = goals.join(copy["matches"].set_index("id"), on="match_id")
    assert len(goals) > 600
    assert (goals["team_id"].eq(goals["home"]) | goals["team_id"].eq(goals["away"])).all()
    assert len(goals.merge(copy["stock"], on=["team_id", "kit_id"])) == len(goals)


def test_an_orders_lines_are_those_of_its_basket():
    rng = np.random.default_rng(0)
    basket, _ = children_of(sizes := rng.integers(1, 5, 200))
    products = np.concatenate([rng.choice(60, size, replace=False) for size in sizes])
    picks = pd.DataFrame({"id": np.arange(len(basket)), "basket_id": basket, "product_id": products})
    frames = {"products": pd.DataFrame({"id": range(60)}), "baskets": pd.DataFrame({"id": range(200)}), "picks": picks}
    frames["orders"] = pd.DataFrame({"id": range(200), "basket_id": range(200)})
    frames["lines"] = picks.rename(columns={"basket_id": "order_id"})
    tables = {"products": keys() | {"public": True}, "baskets": keys(), "orders": keys(basket_id="baskets")}
    unique = {"rules": [{"unique": ["order_id", "product_id"]}]}
    tables["picks"] = keys(basket_id="baskets", product_id="products")
    tables["lines"] = keys(order_id="orders", product_id="products") | unique
    copy = DatabaseSynthesizer("baskets", tables=tables, **QUICK).fit(frames).sample()
    lines = copy["lines"].join(copy["orders"].set_index("id"), on="order_id")
    ordered, picked = (set(zip(rows["basket_id"], rows["product_id"], strict=True)) for rows in (lines, copy["picks"]))
    assert ordered == picked


def test_a_task_is_in_a_project_of_one_of_its_authors_teams():
    rng = np.random.default_rng(0)
    members = pd.DataFrame({"id": range(200), "user_id": np.arange(200) % 150, "team_id": rng.integers(10, size=200)})
    tasks = members.sample(500, replace=True, random_state=0).assign(id=range(500))
    tasks["project_id"] = tasks.pop("team_id") + 10 * rng.integers(4, size=500)
    frames = {"users": pd.DataFrame({"id": range(150)}), "teams": pd.DataFrame({"id": range(10)}), "members": members}
    frames |= {"projects": pd.DataFrame({"id": range(40), "team_id": np.arange(40) % 10}), "tasks": tasks}
    tables = {"users": keys(), "teams": keys() | {"public": True}, "projects": keys(team_id="teams")}
    tables |= {"members": keys(user_id="users", team_id="teams"), "tasks": keys(user_id="users", project_id="projects")}
    copy = DatabaseSynthesizer("users", tables=tables, **QUICK).fit(frames).sample()
    tasks = copy["tasks"].join(copy["projects"].set_index("id"), on="project_id")
    assert len(tasks) > 400 and tasks["id"].isin(tasks.merge(copy["members"], on=["user_id", "team_id"])["id_x"]).all()


def test_of_two_tables_that_link_the_same_pairs_the_one_that_lists_each_once_is_drawn_first():
    users, _ = children_of(np.random.default_rng(0).integers(1, 8, 100))
    frames = {name: pd.DataFrame({"id": range(100)}) for name in ("users", "calendars")}
    frames["owners"] = pd.DataFrame(dict.fromkeys(["id", "user_id", "calendar_id"], range(100)))
    frames["events"] = pd.DataFrame({"id": range(len(users)), "user_id": users, "calendar_id": users})
    linking = keys(user_id="users", calendar_id="calendars")
    tables = {"users": keys(), "calendars": keys(), "owners": linking, "events": linking}
    copy = DatabaseSynthesizer("users", tables=tables, **QUICK).fit(frames).sample()
    owned = copy["events"].merge(copy["owners"], on=["user_id", "calendar_id"])
    assert len(owned) == len(copy["events"]) > 300 and copy["owners"]["calendar_id"].nunique() > 95


def test_a_row_has_the_values_of_its_parent_in_the_same_table():
    rng, rows = np.random.default_rng(0), []
    for row in range(500):
        parent = rows[rng.integers(row)] if row and rng.random() < 0.8 else None
        shared = parent[2:4] if parent else (rng.choice(list("abcde")), rng.integers(100_000))
        rows.append((row, parent and parent[0], *shared, rng.integers(99)))
    real = pd.DataFrame(rows, columns=["id", "parent_id", "forum", "budget", "votes"]).astype({"parent_id": "Int64"})
    copy = (
        DatabaseSynthesizer(tables={"posts": keys(parent_id="posts")}, **QUICK).fit({"posts": real}).sample()["posts"]
    )
    pairs = copy.merge(copy, left_on="parent_id", right_on="id")
    assert len(pairs) > 300
    assert pairs["forum_x"].eq(pairs["forum_y"]).all() and pairs["budget_x"].eq(pairs["budget_y"]).all()


def hiring(seed=0):
    rng, rows = np.random.default_rng(seed), []
    for candidate in range(220):
        steps = [[step, *["note"] * rng.integers(3)] for step in STEPS[: rng.integers(1, 5)]]
        events = [event for step in steps for event in step]
        rows += zip([candidate] * len(events), rng.integers(1, 9, len(events)).cumsum(), events, strict=True)
    frame = pd.DataFrame(rows, columns=["candidate_id", "day", "event"])
    return frame.assign(notes=(frame["event"] == "note").groupby(frame["candidate_id"]).transform("sum"))


def test_states_come_once_and_in_order_and_a_history_counts_its_rows_unless_that_is_ignored():
    model = Synthesizer(entity="candidate_id", order_by="day", **QUICK).fit(hiring())
    copy = model.sample(entities=600)
    paths = copy[copy["event"] != "note"].groupby("candidate_id")["event"].agg(list)
    assert all(path == STEPS[: len(path)] for path in paths)
    assert copy["notes"].eq((copy["event"] == "note").groupby(copy["candidate_id"]).transform("sum")).all()
    assert set(model.sample(entities=30, given={"notes": 2})["notes"]) == {2}
    found = [rule.text for rule in model.fitted_.model.relations]
    ignoring = Synthesizer(entity="candidate_id", order_by="day", rules=[{"ignore": found[-1]}], **QUICK).fit(hiring())
    assert [rule.text for rule in ignoring.fitted_.model.relations] == found[:-1]


def test_no_rule_is_found_among_unrelated_columns():
    rng, (person, day) = np.random.default_rng(0), children_of(np.full(150, 6))
    rows = pd.DataFrame({"person_id": person, "day": day, "group": rng.integers(8, size=150)[person].astype(str)})
    rows = rows.assign(**{f"c{n}": rng.choice(list("abcdefg"), 900, p=np.arange(1, 8) / 28) for n in range(4)})
    assert not Synthesizer(entity="person_id", order_by="day", **QUICK).fit(rows).fitted_.model.relations


def small_studio():
    return {name: studio(clubs=60)[name] for name in ("clubs", "members")}


def declaring(*rules, of_members=(), **options):
    """An estimator that finds nothing by itself."""
    tables = {"clubs": keys() | {"rules": [{"ignore": "*"}]}}
    tables["members"] = keys(club_id="clubs") | {"rules": [{"ignore": "*"}, *of_members]} | options
    return DatabaseSynthesizer("clubs", tables=tables, rules=list(rules), **QUICK)


def test_declared_rules_on_a_family_hold():
    model = declaring(
        'count(members where members.role == "chair") >= 1',
        "if clubs.settled == true then count(members where members.paid_up == false) == 0",
        "clubs.income == sum(members.dues where members.paid_up == true)",
        of_members=[{"unique": "club_id", "where": 'role == "chair"'}, "sum(siblings.dues) <= 380"],
    )
    copy = model.fit(small_studio()).sample(scale=5)
    members, clubs = copy["members"], copy["clubs"].set_index("id")
    assert set((members["role"] == "chair").groupby(members["club_id"]).sum().reindex(clubs.index)) == {1}
    assert members.groupby("club_id")["paid_up"].all()[clubs["settled"]].all()
    assert (members["dues"] * members["paid_up"]).groupby(members["club_id"]).sum().eq(clubs["income"]).all()
    assert members.groupby("club_id")["dues"].sum().max() <= 380
    assert len(clubs) >= 295


def test_an_assert_holds_and_large_families_stay():
    frames = small_studio()
    frames["members"]["dues"] += frames["members"]["dues"] % 3 == 0
    query = "select club_id from members group by 1 having count(*) filter (role = 'chair') <> 1"
    model = declaring(
        {"assert": query},
        {"assert": "select m.id as bad from members m join clubs c on c.id = m.club_id where dues % 3 = 0"},
    )
    members = model.fit(frames).sample(scale=4)["members"]
    assert set((members["role"] == "chair").groupby(members["club_id"]).sum()) == {1}
    assert (members["dues"] % 3 != 0).all()
    assert (members.groupby("club_id").size() == 5).mean() > 0.12


def test_an_assert_on_a_lone_table_keeps_the_rows_asked_for_and_the_steering():
    rng = np.random.default_rng(0)
    real = pd.DataFrame({"id": np.arange(300), "plan": rng.choice(["a", "b"], 300), "seats": rng.integers(1, 400, 300)})
    real["seats"] += real["seats"] % 7 == 0
    model = Synthesizer(rules=[{"assert": "select seats from accounts where seats % 7 = 0"}], **QUICK).fit(real)
    copy = model.sample(400, balance="plan")
    assert (copy["seats"] % 7 != 0).all() and copy["id"].is_unique
    assert copy["plan"].value_counts().tolist() == [200, 200]
    with pytest.raises(TreeAssetsError, match=r"obeys `assert: select seats"):
        model.sample(20, given={"seats": 14})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"assert": "select * from members where role = 'coach'"}, r"`assert: select .* fails in \d+ rows"),
        ({"assert": "select * from member"}, "Did you mean 'members'"),
        ({"assert": "delete from members"}, "must be one `select`"),
        ({"assert": "select 1 from members; select 2"}, "must be one `select`"),
        ({"assert": "select * from members, read_csv('members.csv')"}, "disabled"),
        ({"assert": "select count(*) from members where dues < 0"}, "always returns a row"),
        ({"assert": "select * form members"}, "cannot be read as DuckDB's SQL near"),
        ({"ignore": "dues"}, "goes under that table's"),
        ({"asert": "select 1"}, "Did you mean 'assert'"),
        ('count(members where members.role == "coach") <= 1', "fails in"),
        ("members.dues >= previous(members.dues)", "Set `order_by`"),
        ("clubs.income >= previous(clubs.income)", "these rows have none"),
    ],
)
def test_a_rule_that_cannot_be_kept_is_refused_before_the_fit(rule, message):
    with pytest.raises(TreeAssetsError, match=message):
        declaring(rule).fit(small_studio())


def test_a_total_is_ignored_by_its_text_and_a_misspelt_value_is_noted():
    total = 'clubs.income == sum(members.dues where members.paid_up == "true")'
    rules = [{"ignore": total}, {"unique": "club_id", "where": 'role == "Chair"'}]
    tables = {"clubs": keys(), "members": keys(club_id="clubs") | {"rules": rules}}
    with pytest.warns(UserWarning, match='No row has `role == "Chair"`'):
        found = DatabaseSynthesizer("clubs", tables=tables, **QUICK).fit(small_studio()).relations_
    assert total not in found and any("count(members where members.paid_up" in text for text in found)


def test_a_flat_export_keeps_the_totals_that_a_database_would():
    rng = np.random.default_rng(0)
    lines = pd.DataFrame({"order_id": np.repeat(np.arange(200), rng.integers(1, 6, 200))})
    lines["line"] = lines.groupby("order_id").cumcount() + 1
    lines["price"], lines["discount"] = rng.integers(1, 40, len(lines)) * 20, rng.choice([0, 0.1, 0.25], len(lines))

    def totals(frame):
        orders = frame.assign(net=frame["price"] * (1 - frame["discount"])).groupby("order_id")
        return pd.DataFrame(
            {"due": orders["net"].transform("sum").round(), "dearest": orders["price"].transform("max")}
        )

    copy = Synthesizer(entity="order_id", order_by="line", **QUICK).fit(lines.join(totals(lines))).sample()
    assert np.allclose(copy[["due", "dearest"]], totals(copy), atol=1, rtol=0)


def test_a_table_that_cannot_have_most_of_its_rows_is_an_error():
    frames = small_studio()
    frames["members"]["dues"] = np.arange(size := len(frames["members"]))
    model = declaring(columns={"dues": {"kind": "number", "unique": True, "min": 0, "max": size}}).fit(frames)
    with pytest.raises(TreeAssetsError, match=r"Table 'members': Only \d+ of its"):
        model.sample(scale=12)


def test_a_time_in_milliseconds_is_not_taken_for_the_mean_of_nearby_ones():
    frames, rng = small_studio(), np.random.default_rng(0)
    frames["clubs"]["opened"] = opened = 1_700_000_000_000 + rng.integers(10**9, size=60)
    frames["members"]["joined"] = opened[frames["members"]["club_id"]] + rng.integers(5, 900, len(frames["members"]))
    model = DatabaseSynthesizer("clubs", tables={name: STUDIO[name] for name in frames}, **QUICK).fit(frames)
    assert not any(text.startswith("clubs.opened ==") for text in model.relations_)


def test_rows_that_an_assert_returns_may_be_dropped():
    with pytest.warns(UserWarning, match="Dropped"):
        model = declaring({"assert": "from {{ ref('members') }} where dues > 85"}, max_bad_rows=0.2).fit(small_studio())
    assert model.sample()["members"]["dues"].max() <= 85


NUMBERS = {name: plain_column(name, pd.Series([0, 1]), "number") for name in "xy"}
SUMMARIES = ["previous(x)", "previous(x where y > 1)", "repeats(x)", "count(later)", "count(earlier where y > 1)"]
SUMMARIES += [
    f"{name}({scope}.x)" for name in ("count", "sum", "mean", "min", "max") for scope in ("earlier", "siblings")
]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.integers(0, 99))
def test_a_summary_that_is_built_row_by_row_brackets_the_true_one(lengths, seed):
    (families, ranks), rng = children_of(lengths), np.random.default_rng(seed)
    values = {name: rng.choice([np.nan, 0, 1, 2, 3], len(families)) for name in "xy"}
    for text in SUMMARIES:
        [summary] = compile_denials(parse_rule(f"{text} >= 0"), NUMBERS)[0].summaries
        assert str(summary.tree) == text
        running = RunningSummary(summary, len(lengths), Codec(None, [], [], [], [], [], []))
        for rank in range(max(lengths)):
            rows = np.flatnonzero(ranks == rank)
            row, left = {name: values[name][rows] for name in "xy"}, np.array(lengths)[families[rows]] - 1.0 - rank
            ends, true = running.interval(families[rows], row, left), summary.evaluate(values, families)[rows]
            assert not ((true < ends[0]) | (true > ends[-1])).any()
            np.testing.assert_array_equal(ends[0][left == 0], true[left == 0])
            running.add(families[rows], row)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20), st.integers(0, 6)), min_size=1, max_size=25),
    st.booleans(),
)
def test_periods_are_moved_apart_and_keep_their_lengths(rows, is_inclusive):
    frame = pd.DataFrame(rows, columns=["room", "x", "y"]).assign(y=lambda frame: frame["x"] + frame["y"])
    rule = Exclusion("", ["room"], period=list(NUMBERS.values()), is_inclusive=is_inclusive)

    def has_overlap(frame):
        pairs = frame.reset_index().merge(frame.reset_index(), on="room").query("index_x != index_y")
        return (pairs[["x_x", "x_y"]].max(axis=1) < pairs[["y_x", "y_y"]].min(axis=1) + is_inclusive).any()

    assert rule.clashes(frame).any() == has_overlap(frame)
    moved = rule.separated(frame, {})
    assert not has_overlap(moved)
    assert (moved["y"] - moved["x"]).equals(frame["y"] - frame["x"])
    assert has_overlap(frame) or moved.equals(frame)
