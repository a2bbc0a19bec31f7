"""The monthly assets as Dagster sees them: a step for each, with its checks, for one month to a run.

Only same-month dependencies are declared. Dagster widens a backfill through any other mapping, and splits it into a run
for each asset. So a step makes any earlier month that it lacks, and its description names the months that it reads.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg

from nudge_core.errors import MissingInputError, NudgeError
from nudge_core.months import label, parse_month, shift
from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import Project
from nudge_dagster.metadata import materialization_metadata
from nudge_dagster.pipeline.asset import Check, MonthlyAsset
from nudge_dagster.pipeline.making import Maker, Outcome
from nudge_dagster.pipeline.plan import with_dependants
from nudge_dagster.resources import MonthTables, Session
from nudge_dagster.run_order import BATCH, wait_for_earlier_months

# In a run with this tag, a month that is up to date is checked and reported, not made again.
REUSE = "nudge/reuse"
# On a run that failed for a cause which the user must mend, so that trying again is no use.
NEEDS_MENDING = "nudge/needs_mending"


def _partitions(project: Project) -> dg.MonthlyPartitionsDefinition:
    config = project.config
    end = str(shift(config.end_month, 1)) if config.end_month else None
    return dg.MonthlyPartitionsDefinition(str(config.start_month), end, timezone=config.timezone or "UTC")


def _description(asset: MonthlyAsset) -> str:
    reach = {need.asset: need.months - 1 + need.back for need in sorted(asset.needs, key=lambda n: n.months + n.back)}
    read = [f"`{name}` ({months})" for name, months in reach.items() if months]
    return asset.description + (f"\n\nEarlier months that it reads: {', '.join(read)}." if read else "")


def build_assets(
    project: Project, prefix: Sequence[str], upstream: Sequence[Any], session: dg.ResourceDefinition
) -> list[dg.AssetsDefinition]:
    assets, partitions = monthly_assets(project.config), _partitions(project)
    keys = {asset.name: dg.AssetKey([*prefix, asset.name]) for asset in assets}
    session_key, tables_key = ("_".join([*prefix, "nudge", own]) for own in ("session", "tables"))
    tables = dg.IOManagerDefinition.hardcoded_io_manager(MonthTables(project.warehouse), MonthTables.__doc__)
    resources = {session_key: session, tables_key: tables}
    steps = {name: "__".join(key.path) for name, key in keys.items()}

    def define(asset: MonthlyAsset) -> dg.AssetsDefinition:
        above = {need.asset for need in asset.needs} & set(list(keys)[: assets.index(asset)])
        spec = dg.AssetSpec(
            keys[asset.name],
            deps=[*(keys[name] for name in sorted(above)), *(upstream if asset.group == "ingest" else ())],
            description=_description(asset),
            group_name=asset.group,
            kinds={"duckdb"},
            code_version=asset.version,
            partitions_def=partitions,
            skippable=True,
        )
        with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # results by month; tests hold it
            checks = [
                dg.AssetCheckSpec(
                    c.name, asset=spec.key, description=c.description, blocking=c.blocking, partitions_def=partitions
                )
                for c in asset.checks
            ]

        def step(context: dg.AssetExecutionContext) -> Iterator[Any]:
            own: Session = getattr(context.resources, session_key)
            yield from _step(context, own, asset.name, keys)
            if {node.name for node in context.job_def.nodes} - set(steps.values()):
                own.maker.workspace.publish_views()  # for the user's steps; otherwise the end of the run will do

        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            return dg.multi_asset(
                name=steps[asset.name],
                specs=[spec.with_io_manager_key(tables_key)],
                check_specs=checks,
                can_subset=True,
                resource_defs=resources,
            )(step)

    return list(map(define, assets))


def _step(
    context: dg.AssetExecutionContext, session: Session, name: str, keys: Mapping[str, dg.AssetKey]
) -> Iterator[Any]:
    """A user's mistake is its sentence alone. Any other error keeps its traceback."""
    try:
        if not session.is_open:
            wait_for_earlier_months(context)
        maker = session.open(context.log.info)
        month = _month(context, maker)
        if keys[name] in context.selected_asset_keys:
            yield from _materialize(context, maker, maker.asset(name), month, keys)
        else:
            yield from _check_results(context, maker.check(maker.asset(name), month), keys[name])
    except NudgeError as error:
        context.instance.add_run_tags(context.run.run_id, {NEEDS_MENDING: "true"})
        raise dg.Failure(str(error), allow_retries=False) from None


def _month(context: dg.AssetExecutionContext, maker: Maker) -> date:
    """Checks may be run without a month, and then take the latest."""
    if context.has_partition_key or context.has_partition_key_range:
        return parse_month(context.partition_keys[-1])
    return max(maker.warehouse.months(), default=maker.workspace.config.start_month)


def _materialize(
    context: dg.AssetExecutionContext, maker: Maker, asset: MonthlyAsset, month: date, keys: Mapping[str, dg.AssetKey]
) -> Iterator[Any]:
    warehouse = maker.warehouse
    try:
        for earlier in maker.catch_up(asset, month):
            _report_earlier(context, maker, earlier, keys[earlier.asset.name])
        is_kept = REUSE in context.run.tags and maker.freshness.current(asset.name, month)
        outcome = maker.check(asset, month) if is_kept else maker.make(asset, month)
    except Exception as error:
        if isinstance(error, MissingInputError) and BATCH in context.run.tags:
            context.log.warning(f"Skipped. {error}")  # the month that is at fault is the one to show red
            return
        warehouse.mark_failed(month, with_dependants(maker.freshness, [asset.name]))
        raise
    if outcome.entry:
        metadata, version = materialization_metadata(warehouse, outcome), dg.DataVersion(outcome.entry.stamp)
        yield dg.MaterializeResult(asset_key=keys[asset.name], metadata=metadata, data_version=version)
        warehouse.clear_failed(month, asset.name)
    else:
        warehouse.mark_failed(month, with_dependants(maker.freshness, [asset.name]))
    yield from _check_results(context, outcome, keys[asset.name])
    outcome.require_published()


def _verdict(check: Check, finding: str | None, key: dg.AssetKey) -> dict[str, Any]:
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return {
        "asset_key": key,
        "check_name": check.name,
        "passed": not finding,
        "severity": severity,
        "description": finding,
    }


def _check_results(context: dg.AssetExecutionContext, outcome: Outcome, key: dg.AssetKey) -> Iterator[Any]:
    for check, finding in outcome.findings.items():
        if dg.AssetCheckKey(key, check.name) in context.selected_asset_check_keys:
            yield dg.AssetCheckResult(**_verdict(check, finding, key))


def _report_earlier(context: dg.AssetExecutionContext, maker: Maker, outcome: Outcome, key: dg.AssetKey) -> None:
    """Outside this run, whose events Dagster takes to be about its own month."""
    report, partition = context.instance.report_runless_asset_event, str(outcome.month)
    if outcome.entry:
        context.log.info(f"Made {outcome.asset.name} for {label(outcome.month)}, which this month needs.")
        versions = {"dagster/data_version": outcome.entry.stamp, "dagster/code_version": outcome.asset.version}
        metadata = materialization_metadata(maker.warehouse, outcome)
        report(dg.AssetMaterialization(key, partition=partition, metadata=metadata, tags=versions))
        maker.warehouse.clear_failed(outcome.month, outcome.asset.name)
    for check, finding in outcome.findings.items():
        report(dg.AssetCheckEvaluation(**_verdict(check, finding, key), blocking=check.blocking, partition=partition))
