"""Cross-fitting a simulated database, in which one table is about only a few of the subjects."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from tree_assets.quality.assess import assess_table
from tree_assets.quality.checks.copy import check_copy
from tree_assets.quality.checks.thresholds import Thresholds
from tree_assets.quality.databases.assess import assess_database
from tree_assets.quality.measures import CopyQuality, Scan
from tree_assets.quality.privacy.cross_fitting import cross_fit
from tree_assets.quality.records import Records
from tree_assets.relational.source.description import describe
from tree_assets.relational.source.holdout import is_held_out
from tree_assets.relational.source.join_index import JoinIndex
from tree_assets.relational.source.options import DatabaseOptions
from tree_assets.relational.source.schemas import table_schema

TABLES = {"users": {"primary_key": "id"}, "claims": {"foreign_keys": [{"columns": "user_id", "table": "users"}]}}
DATABASE = describe(DatabaseOptions.parse({"subject": "users", "tables": TABLES}), TABLES)


def insured(seed, first=1):
    """1,500 users, of whom 24 have a claim."""
    rng, ids = np.random.default_rng(seed), first + np.arange(1500)
    claims = pd.DataFrame(rng.normal(size=(24, 4))).add_prefix("x").assign(user_id=ids[:24])
    return {"users": pd.DataFrame({"id": ids, "score": rng.normal(size=len(ids))}), "claims": claims}


def judged(leaks):
    """The verdicts, and the tables that were refitted. If it `leaks`, a copy has the members' claims under noise."""
    real, refitted = JoinIndex(DATABASE, insured(0)), set()
    schemas = {name: table_schema(DATABASE, name, frame) for name, frame in real.frames.items()}

    def refit(names, held_out, fit):
        refitted.update(held_out)
        frames, members = insured(1 + fit, first=5001), real.frames["claims"][~held_out["claims"]]
        if leaks:
            frames["claims"] = (members + 0.001).assign(user_id=members["user_id"] + 5000)
        return [frames]

    (frames,) = refit(TABLES, {"claims": is_held_out(real, "claims", 0.2, 0)}, 0)
    copy = SimpleNamespace(
        shared=[], batches=lambda name, columns=None: iter([frames[name]]), joined=lambda names: iter([frames])
    )
    records = {name: Records.of(name, real, schemas[name], 0.2, 0) for name in TABLES}
    tables = {name: assess_table(records[name], copy) for name in TABLES}
    quality = CopyQuality(tables, assess_database(real, copy, schemas, [], 0.2, 1, 0), Scan(1, 0, []))
    quality = cross_fit(quality, records, refit, Thresholds(), 0.2)
    return {verdict.name: verdict for verdict in check_copy(quality, Thresholds())}, refitted


def test_a_harmless_small_table_is_shown_to_be_safe_by_fitting_it_alone_again():
    verdicts, refitted = judged(leaks=False)
    attacks = ("subject_membership", "membership", "exact_values", "exact_copies")
    assert all(verdicts[name].status == "passed" for name in attacks) and refitted == {"claims"}


def test_a_small_table_that_leaks_is_blocked_though_the_subjects_as_a_whole_pass():
    verdicts, _ = judged(leaks=True)
    assert verdicts["subject_membership"].status == "passed"
    assert verdicts["membership"].blocks and "In 'claims'" in verdicts["membership"].summary
