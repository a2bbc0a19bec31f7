"""The steps that peer, RFM and lifestyle segments share: plan the fit, cluster, keep ids, count."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import date

import pandas as pd

from nudge_core.numeric.arrays import Model
from nudge_core.reporting.model_plots import clustering_plots
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Parameters, Points
from nudge_core.segmentation.clustering import fit_clustering, trial_table
from nudge_core.segmentation.identity import match_segments, no_changes, settle
from nudge_core.segmentation.schedule import Step, plan_fit
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.pipeline.reader import Reader

QUARTER = 3


def algorithm_logic(name: str) -> str:
    return ALGORITHMS[name].fit.__module__


def side_settings(config: Config, month: date, *own: object) -> object:
    """What the plan of any fit depends on. Asking for a search in one month leaves the months before it alone."""
    return config.segmentation.refit_months, month in config.segmentation.search_in, own


def plan_side_fit(
    draft: Draft, earlier: Model, window: int | None, customers: int, has_drifted: bool = False, settles: bool = False
) -> Model:
    """A model `settles` if it rests on means, which longer windows hardly move. Totals grow with every month."""
    config, months = draft.config, len(draft.window(window))
    return plan_fit(
        earlier.get("plan"),
        draft.month,
        window_is_full=months == (window or config.window_months),
        customers=customers,
        refit_months=config.segmentation.refit_months,
        filling_refit_months=QUARTER if settles and months > QUARTER else 1,
        has_drifted=has_drifted,
        search_requested=draft.month in config.segmentation.search_in,
    )


def recluster(
    draft: Draft,
    plan: Model,
    earlier: Model,
    sample: Reader,
    points: Callable[[Reader], Points],
    algorithm: str,
    fixed: Parameters,
    must_be_stable: bool = False,
    is_provisional: bool = False,
) -> Model:
    """Last month's clustering, or a new one as the plan says, started from last month's segments."""
    clustering = earlier.get("clustering", {})
    if plan["step"] != Step.ASSIGN:
        if plan["step"] == Step.SEARCH:
            draft.workspace.progress(f"Searching for the parameters of {draft.asset}")
        found = points(sample)
        found = replace(found, start=sample.segments_before(draft.asset, pd.Series(found.ids)))
        search = plan["step"] == Step.SEARCH
        clustering = fit_clustering(
            found,
            algorithm,
            fixed,
            search=search,
            must_be_stable=must_be_stable,
            is_provisional=is_provisional,
            earlier=clustering,
            seed=draft.config.seed,
        )
    draft.save(trials=trial_table(clustering).assign(asset=draft.asset))
    for name, draw in clustering_plots(clustering, draft.config.taxonomy.series).items():
        draft.save_plot(name, draw, is_unchanged=plan["step"] == Step.ASSIGN)
    return clustering


def clustering_facts(plan: Model, clustering: Model) -> Facts:
    parameters = {k: v for k, v in json.loads(clustering["parameters"]).items() if v is not None}
    return {
        "step": plan["step"],
        "reason": clustering.get("note", plan["reason"]),
        "clusters": clustering["clusters"],
        "parameters": json.dumps(parameters),
    }


def keep_ids(
    draft: Draft,
    earlier: Model,
    is_new_fit: bool,
    clusters: int,
    sample: Reader,
    labels: Callable[[Reader], pd.DataFrame],
) -> Model:
    """Match a new fit's clusters to last month's segment ids, and record splits and merges."""
    identity, changes = earlier.get("identity", {"next_id": 0}), no_changes()
    if is_new_fit:
        found = labels(sample)
        before = sample.segments_before(draft.asset, found.customer_id)
        identity, changes = match_segments(found.nearest.to_numpy(), max(clusters, 1), before, identity["next_id"])
    draft.save(segment_changes=changes.assign(asset=draft.asset))
    return identity


def settled(shard: Reader, table: str, labels: pd.DataFrame, identity: Model, min_margin: float) -> pd.DataFrame:
    before = shard.segments_before(table, labels.customer_id)
    return labels[["customer_id"]].assign(segment=settle(labels, identity, before, min_margin))


def names_of(profiles: pd.DataFrame) -> dict[int, str]:
    return dict(zip(profiles.segment, profiles.name, strict=True))


def earlier_names(draft: Draft, table: str) -> dict[int, str]:
    """Many traits are about equally marked, so naming afresh each month would make the names flicker."""
    return names_of(draft.everyone.frame(table, 1)) if draft.everyone.has(table, 1) else {}


def segment_sizes(draft: Draft, table: str) -> dict[int, int]:
    return dict(draft.everyone.table(table).aggregate("segment, count(*)").fetchall())
