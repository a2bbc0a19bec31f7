"""The monthly assets as Dagster sees them.

They share one op, which goes through the months oldest first and through the assets within each. With an op for
each asset, a bad month would fail a whole step and hold back the good months before it; and every step would cost
a new process under Dagster's default executor.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import dagster as dg

from nudge_core.errors import NudgeError
from nudge_core.months import describe, label, parse_month, shift
from nudge_dagster.assets import monthly_assets
from nudge_dagster.config import Project, load_project
from nudge_dagster.metadata import materialization_metadata
from nudge_dagster.pipeline.asset import Check, MonthlyAsset, Need
from nudge_dagster.pipeline.runner import Outcome, make_months
from nudge_dagster.pipeline.workspace import Progress, open_workspace

RANGE_START = "dagster/asset_partition_range_start"
RANGE_END = "dagster/asset_partition_range_end"
# Months before this tag's are made only where they are missing or out of date. Without it, all are made again.
FORCE_FROM = "nudge/force_from"
NEVER = "9999-12"


def range_tags(first: date, last: date, force_from: date | None = None) -> dict[str, str]:
    return {RANGE_START: str(first), RANGE_END: str(last), FORCE_FROM: label(force_from) if force_from else NEVER}


def _partitions(project: Project) -> dg.MonthlyPartitionsDefinition:
    config = project.config
    end = str(shift(config.end_month, 1)) if config.end_month else None
    return dg.MonthlyPartitionsDefinition(str(config.start_month), end, timezone=config.timezone or "UTC")


def _dependency(key: dg.AssetKey, need: Need, assets: Sequence[MonthlyAsset]) -> dg.AssetDep:
    """An op may map each upstream asset's months in one way only, so that is its own past, else its widest window."""
    reads = [other for asset in assets for other in asset.needs if other.asset == need.asset]
    shown = max(reads, key=lambda other: (other.back, other.months))
    if (need.months, need.back) == (1, 0) or need.back != shown.back:
        return dg.AssetDep(key)
    mapping = dg.TimeWindowPartitionMapping(start_offset=1 - shown.months - shown.back, end_offset=-shown.back)
    return dg.AssetDep(key, partition_mapping=mapping)


def build_assets(project: Project, prefix: Sequence[str], progress: Progress | None) -> dg.AssetsDefinition:
    assets = monthly_assets(project.config)
    keys = {asset.name: dg.AssetKey([*prefix, asset.name]) for asset in assets}
    specs = [
        dg.AssetSpec(
            keys[asset.name],
            deps=[_dependency(keys[need.asset], need, assets) for need in asset.needs],
            description=asset.description,
            group_name=asset.group,
            kinds={"duckdb"},
            skippable=True,
        )
        for asset in assets
    ]
    check_specs = [
        dg.AssetCheckSpec(check.name, asset=keys[asset.name], description=check.description)
        for asset in assets
        for check in asset.checks
    ]

    @dg.multi_asset(
        name="_".join([*prefix, "make_months"]),
        specs=specs,
        check_specs=check_specs,
        partitions_def=_partitions(project),
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def make(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from _execute(context, project.path, keys, progress or context.log.info)

    return make


def _execute(
    context: dg.AssetExecutionContext, path: Path, keys: dict[str, dg.AssetKey], progress: Progress
) -> Iterator[Any]:
    # A check is part of making a month. Asked for alone, it has its asset's latest month made again.
    wanted = {*context.selected_asset_keys, *(check.asset_key for check in context.selected_asset_check_keys)}
    selected = {name for name, key in keys.items() if key in wanted}
    is_partitioned = context.has_partition_key or context.has_partition_key_range
    force_from = parse_month(context.run.tags[FORCE_FROM]) if FORCE_FROM in context.run.tags else date.min
    findings: dict[tuple[MonthlyAsset, Check], dict[date, str | None]] = {}
    failures: list[Outcome] = []
    try:
        project = load_project(path)
        with open_workspace(project, progress) as workspace:
            months = (
                list(map(parse_month, context.partition_keys)) if is_partitioned else workspace.warehouse.months()[-1:]
            )
            for outcome in make_months(workspace, monthly_assets(project.config), selected, months, force_from):
                for check, finding in outcome.findings.items():
                    findings.setdefault((outcome.asset, check), {})[outcome.month] = finding
                if outcome.entry is None:
                    failures.append(outcome)
                if outcome.entry is None or keys[outcome.asset.name] not in context.selected_asset_keys:
                    continue
                # An event for each month, as it is published, because one output for the whole range would give
                # every month the same metadata and none at all after a later month fails.
                yield dg.AssetMaterialization(
                    keys[outcome.asset.name],
                    partition=str(outcome.month),
                    metadata=materialization_metadata(workspace.warehouse, outcome),
                    tags={"dagster/data_version": outcome.entry.stamp},
                )
                if outcome.month == months[-1]:  # its checks are complete, and can be recorded while others work
                    done = [(outcome.asset, check) for check in outcome.findings]
                    yield from _check_results(context, keys, {each: findings.pop(each) for each in done})
    except NudgeError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    yield from _check_results(context, keys, findings)
    _raise_failures(sorted(failures, key=lambda outcome: (outcome.month, outcome.asset.name)))


def _check_results(
    context: dg.AssetExecutionContext,
    keys: dict[str, dg.AssetKey],
    findings: dict[tuple[MonthlyAsset, Check], dict[date, str | None]],
) -> Iterator[dg.AssetCheckResult]:
    for (asset, check), by_month in findings.items():
        if dg.AssetCheckKey(keys[asset.name], check.name) in context.selected_asset_check_keys:
            found = list(dict.fromkeys(finding for finding in by_month.values() if finding))
            yield dg.AssetCheckResult(
                passed=not found,
                asset_key=keys[asset.name],
                check_name=check.name,
                severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
                description=found[-1] if found else None,
                metadata={"months": describe(list(by_month))},
            )


def _raise_failures(failures: list[Outcome]) -> None:
    """A user's mistake is its sentence alone. Any other error keeps its traceback, as the cause."""
    if not failures:
        return
    faults = [outcome for outcome in failures if not isinstance(outcome.error, NudgeError)]
    lines = [
        f"{o.asset.name} failed for {label(o.month)}: {type(o.error).__name__}: {o.error}"
        if o in faults
        else str(o.error)
        for o in failures
    ]
    raise dg.Failure("\n".join(dict.fromkeys(lines)), allow_retries=False) from (faults[0].error if faults else None)
