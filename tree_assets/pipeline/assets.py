"""A table's graph as Dagster assets, each with its checks."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from tree_assets.config.project import key_prefix
from tree_assets.pipeline.cache import ROOT
from tree_assets.pipeline.metadata import asset_metadata, check_result
from tree_assets.pipeline.outcome import Outcome
from tree_assets.pipeline.resources import ENTRY, EXIT_CODE, asset_name, find_input, identifier, io_manager_key, run_key
from tree_assets.pipeline.run import Run
from tree_assets.pipeline.steps import Asset, beside, parents
from tree_assets.quality.checks.catalogue import CHECKS, checks_of
from tree_assets.quality.checks.verdict import Verdict, skipped
from tree_assets.store import Entry, digest

RESULTS_TAG = "results"


def table_assets(table: str, graph: list[Asset], with_checks: bool = True) -> list[dg.AssetsDefinition]:
    """Define the assets. Without `with_checks`, a failed check still stops its asset, but Dagster gets no verdict."""
    nearest = parents(graph)
    return [_definition(table, asset, nearest[asset.name], graph, with_checks) for asset in graph]


def asset_key(table: str, name: str) -> dg.AssetKey:
    return dg.AssetKey([key_prefix(table), *name.split("/")])


def partitions_of(table: str, asset: Asset) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=f"{identifier(table)}_{identifier(beside(asset.name, 'folds'))}")


def _register_partitions(instance: dg.DagsterInstance, table: str, asset: Asset, names: list[str]) -> None:
    definition = str(partitions_of(table, asset).name)
    known = instance.get_dynamic_partitions(definition)
    # Dagster lists partitions in the order in which they were added.
    for name in known if known != names[: len(known)] else ():
        instance.delete_dynamic_partition(definition, name)
    instance.add_dynamic_partitions(definition, names)


def _definition(
    table: str, asset: Asset, after: list[str], graph: list[Asset], with_checks: bool
) -> dg.AssetsDefinition:
    key, checks = asset_key(table, asset.name), asset.checks if with_checks else None

    output = dg.AssetOut(
        key=key,
        description=asset.description,
        # The UI labels an asset with the last part of its key, so only its nested group can say whose it is.
        group_name=f"{identifier(table)}_{asset.group}" + (f"/{identifier(asset.table)}" if asset.table else ""),
        code_version=digest([step.code_version for step in asset.steps]),
        io_manager_key=io_manager_key(table),
        is_required=not checks,
    )

    # Unlike `dg.asset`, this lets a job take the asset without its checks, or the checks alone.
    @dg.multi_asset(
        name=key.to_python_identifier(),
        outs={"result": output},
        can_subset=bool(checks),
        deps=[asset_key(table, name) for name in after],
        ins={"upstream": dg.AssetIn(dg.AssetKey.from_user_string(asset.upstream))} if asset.upstream else None,
        check_specs=[
            dg.AssetCheckSpec(
                check.name,
                asset=key,
                description=check.question,
                blocking=check.is_blocking(asset.thresholds.chosen(check) is not None),
            )
            for check in checks_of(checks)
        ],
        # The predictor comes late, so that it can be trained in the background meanwhile. The report follows the gate.
        op_tags={"dagster/priority": -1} if asset.group in ("prediction", "report") else None,
        partitions_def=partitions_of(table, asset) if asset.is_partitioned else None,
        required_resource_keys={run_key(table)},
    )
    def materialize(context: dg.AssetExecutionContext, **inputs: Any) -> Iterator[Any]:
        run: Run = getattr(context.resources, run_key(table))
        selected = context.job_def.asset_layer.executable_asset_keys
        run.expect(asset_name(other) for other in selected if other.path[0] == key.path[0])
        if asset.name != ROOT:
            run.start_from(lambda: _stored_source(context, run, asset_key(table, ROOT), graph[0].upstream))
        checks_only = key not in context.selected_asset_keys
        partition = context.partition_key if asset.is_partitioned else None
        outcome = run.materialize(asset, inputs.get("upstream"), checks_only, partition)
        if not (outcome.exit_code or checks_only):
            if outcome.metadata.partitions:
                _register_partitions(context.instance, table, asset, list(outcome.metadata.partitions))
            yield from _partition_events(context.instance, table, outcome.partitions)
            step = asset.rows or asset.steps[0].name
            entry = outcome.entries[0] if partition else run.restored(step) or run.result(step)
            version = dg.DataVersion(digest([entry.digest for entry in outcome.entries]))
            metadata = asset_metadata(outcome, asset.table) | {ENTRY: entry.key}
            yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=version, value=None)
        wanted = {check.name for check in context.selected_asset_check_keys}
        for verdict in (verdict for verdict in outcome.verdicts_of(asset.table) if verdict.name in wanted):
            if verdict.applies:
                yield check_result(key, verdict)
            else:  # Dagster shows a check without a result as skipped.
                run.skipped_checks.append((asset.name, verdict))
        _mark_the_run(context, run, outcome)
        run.has_failed |= bool(outcome.exit_code)
        while run.has_failed and run.skipped_checks:  # In a run that fails, it would show them as errors.
            name, verdict = run.skipped_checks.pop()
            _report_check(context.instance, asset_key(table, name), verdict)
        if outcome.exit_code:
            _report_unreached_checks(context, table, graph, outcome)
            raise _failure(outcome)

    return materialize


def _stored_source(context: dg.AssetExecutionContext, run: Run, raw: dg.AssetKey, upstream: str | None) -> Entry | None:
    """The result of `raw`, unless the user's asset that it read has been materialized again since."""
    if upstream and raw not in context.job_def.asset_layer.executable_asset_keys:
        read, latest = (
            [record.storage_id for record in context.instance.fetch_materializations(key, limit=1).records]
            for key in (raw, dg.AssetKey.from_user_string(upstream))
        )
        if read < latest:
            return None
    return find_input(context.instance, context.run.run_id, run.store, raw, ROOT)


def _partition_events(
    instance: dg.DagsterInstance, table: str, outcomes: dict[str, Outcome]
) -> Iterator[dg.AssetMaterialization]:
    """Record the partitions that a run without one has computed, or that this instance has not heard of."""
    known = {
        name: instance.get_materialized_partitions(asset_key(table, name))
        for name in {outcome.asset for outcome in outcomes.values()}
    }
    for partition, outcome in outcomes.items():
        if outcome.computed or partition not in known[outcome.asset]:
            metadata = asset_metadata(outcome) | {ENTRY: outcome.entries[0].key}
            yield dg.AssetMaterialization(asset_key(table, outcome.asset), metadata=metadata, partition=partition)


def _mark_the_run(context: dg.AssetExecutionContext, run: Run, outcome: Outcome) -> None:
    """Tag the run as cached until an asset is computed, since Dagster shows both kinds of step alike."""
    state = "computed" if outcome.computed else "cached"
    if not outcome.error:
        context.log.info("%s: %s", outcome.asset, state)
    for note in outcome.metadata.notes:
        context.log.warning("%s: %s", outcome.asset, note)
    if (outcome.computed and not run.has_computed) or outcome.asset == ROOT:
        run.has_computed = outcome.computed
        context.instance.add_run_tags(context.run.run_id, {RESULTS_TAG: state})


def _report_unreached_checks(context: dg.AssetExecutionContext, job: str, graph: list[Asset], outcome: Outcome) -> None:
    """Give a result to each check that the failure stops, since Dagster would show it as failed.

    A gate that blocks a database has judged each of its tables, so they get those verdicts. Other checks did not run.
    """
    layer, assets = context.job_def.asset_layer, {asset_key(job, asset.name): asset for asset in graph}
    stopped = [failed := asset_key(job, outcome.asset)]
    for key in stopped:
        stopped += set(layer.executable_asset_keys).intersection(layer.asset_graph.get(key).child_keys) - {*stopped}
    for check in sorted(layer.asset_graph.asset_check_keys, key=str):
        if not (check.asset_key in stopped and check.name in CHECKS and (asset := assets.get(check.asset_key))):
            continue
        judged = {verdict.name: verdict for verdict in outcome.verdicts_of(asset.table)}
        if check.asset_key != failed or check.name not in judged:
            verdict = judged.get(check.name) if asset.table else None
            _report_check(
                context.instance, check.asset_key, verdict or skipped(check.name, f"`{outcome.asset}` failed")
            )


def _report_check(instance: dg.DagsterInstance, key: dg.AssetKey, verdict: Verdict) -> None:
    result = check_result(key, verdict)
    fields = {name: getattr(result, name) for name in ("passed", "metadata", "severity", "description")}
    instance.report_runless_asset_event(dg.AssetCheckEvaluation(key, verdict.name, **fields))


def _failure(outcome: Outcome) -> dg.Failure:
    """An asset that fails a blocking check is not materialized, so no later run can take it as an input."""
    failed = [verdict.message for verdict in outcome.metadata.verdicts if verdict.blocks]
    failed += [outcome.in_share] * bool(outcome.in_share)
    message, code = str(outcome.error or " ".join(failed)), outcome.exit_code
    return dg.Failure(message, {EXIT_CODE: code}, allow_retries=code > 1)
