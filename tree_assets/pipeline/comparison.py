"""Which predictor a retrained one is compared with. That depends on earlier runs, so it is no part of the graph."""

from tree_assets.pipeline.cache import Cache
from tree_assets.pipeline.results import read_metadata
from tree_assets.pipeline.steps import Step, beside
from tree_assets.quality.checks.verdict import Verdict, inapplicable
from tree_assets.store import Entry, Store

PUBLISHED = "published_predictor"  # the name under which the store keeps it, and the one that it replaced


def remember_published(
    store: Store, step: str, predictor: Entry, replaced: Entry | None, comparison: Entry | None = None
) -> None:
    """Keep the published predictor of the table that `step` belongs to."""
    entries = {"predictor": predictor, "replaced": replaced, "comparison": comparison}
    store.remember(beside(step, PUBLISHED), {name: [entry] for name, entry in entries.items() if entry})


def published_before(store: Store, step: str, predictor: Entry) -> Entry | None:
    """The published predictor or, if that is this one, the one that it replaced, so that a rerun repeats a warning."""
    published = store.recall(name := beside(step, PUBLISHED), "predictor")
    return store.recall(name, "replaced") if published and published.digest == predictor.digest else published


def compare_with_published(cache: Cache, step: Step) -> Verdict:
    if not (published := published_before(cache.store, step.name, cache.result(beside(step.name, "predictor"))[0])):
        return inapplicable("published_model", "no other predictor has been published")
    cache.results[beside(step.name, "published")] = [published]
    cache.ensure(step, lambda _: None)
    return read_metadata(cache.results[step.name]).verdicts[0]
