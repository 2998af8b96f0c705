"""Which predictor a retrained one is compared with. That depends on earlier runs, so it is no part of the graph."""

from tree_assets.config.table import Table
from tree_assets.pipeline.cache import Cache
from tree_assets.pipeline.results import read_metadata
from tree_assets.pipeline.steps import Step
from tree_assets.quality.checks.verdict import Verdict, inapplicable
from tree_assets.store import Entry, Store

PUBLISHED = "published_predictor"  # the name under which the store keeps it, and the one that it replaced


def remember_published(store: Store, predictor: Entry, replaced: Entry | None, comparison: Entry | None = None) -> None:
    entries = {"predictor": predictor, "replaced": replaced, "comparison": comparison}
    store.remember(PUBLISHED, {step: [entry] for step, entry in entries.items() if entry})


def published_before(store: Store, predictor: Entry) -> Entry | None:
    """The published predictor or, if that is this one, the one that it replaced, so that a rerun repeats a warning."""
    published = store.recall(PUBLISHED, "predictor")
    return store.recall(PUBLISHED, "replaced") if published and published.digest == predictor.digest else published


def compare_with_published(cache: Cache, table: Table) -> Verdict:
    assert table.predict
    if not (published := published_before(cache.store, cache.result("predictor")[0])):
        return inapplicable("published_model", "no other predictor has been published")
    options = {"horizon": table.predict.horizon, "seed": table.predict.random_state, "thresholds": table.checks}
    step = Step("comparison", "prediction.comparison", ("validated", "splits", "ensemble", "published"), options)
    cache.results["published"] = [published]
    cache.ensure(step, lambda _: None)
    return read_metadata(cache.results[step.name]).verdicts[0]
