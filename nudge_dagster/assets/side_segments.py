"""RFM and lifestyle segments, and the moves between segments of all three kinds."""

from collections.abc import Callable

import pandas as pd

from nudge_core import sql
from nudge_core.features.fingerprints import commonest_shares, mix_width
from nudge_core.features.rfm import rfm_scores, rfm_values
from nudge_core.numeric.arrays import Array, Model
from nudge_core.reporting import charts, plots
from nudge_core.segmentation import fading, lifestyle, naming, profiles, space, transitions
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Parameters, Points
from nudge_core.segmentation.clustering import label_table
from nudge_core.segmentation.schedule import Step
from nudge_dagster import checks
from nudge_dagster.assets import fitting
from nudge_dagster.assets.features import habits_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader

SEGMENTATIONS = {"peer": "segments", "rfm": "rfm_segments", "lifestyle": "lifestyle_segments"}
LIFESTYLE_KS = {"min_k": 3, "max_k": 7}


def _segment(
    draft: Draft,
    source: str,
    model: Model,
    values: Callable[[pd.DataFrame], Array],
    algorithm: str,
    fixed: Parameters,
    more: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows[[]],
) -> Facts:
    """Cluster the rows of `source` and save their segments. `model` is last month's, with the new plan and space."""
    sample, asset, plan = draft.sample(source), draft.asset, model["plan"]
    # No alert rests on these segments, so a new fit is shown as it is, and only the months between are steadied.
    min_margin = draft.config.segmentation.min_margin if plan["step"] == Step.ASSIGN else 0

    def points(reader: Reader) -> Points:
        return Points(values(reader.frame(source)), ids=reader.frame(source).customer_id.to_numpy())

    clustering = fitting.recluster(draft, plan, model, sample, points, algorithm, fixed)
    identity = fitting.keep_ids(
        draft,
        model,
        plan["step"] != Step.ASSIGN,
        clustering["clusters"],
        sample,
        lambda s: label_table(clustering, points(s)),
    )
    if plan["step"] != Step.ASSIGN:
        model = {**model, "plane": space.fit_pca(points(sample).values, variance=0)}
    draft.save_model({**model, "clustering": clustering, "identity": identity})

    def make(shard: Reader) -> Tables:
        labels = label_table(clustering, points(shard))
        segments = fitting.settled(shard, asset, labels, identity, min_margin)
        return {asset: pd.concat([segments, more(shard.frame(source)), labels.filter(["memberships"])], axis=1)}

    draft.save_shards(make)
    return fitting.clustering_facts(plan, clustering)


def _describe(draft: Draft, source: str, facts: Facts, named: pd.DataFrame, sample: Callable[[], Array]) -> Facts:
    """Save the profiles, and the segments on their own PCA plane."""
    draft.save(**{draft.asset.replace("segments", "profiles"): named})
    names = "; ".join(named.name)

    def draw() -> str:
        values, segments = sample(), draft.sample(source).frame(draft.asset).segment.to_numpy()
        plane = space.project(draft.model(draft.asset)["plane"], values)
        return plots.segment_map("On the first two components", plane, segments, fitting.names_of(named))

    draft.save_plot(
        "map", draw, is_unchanged=facts["step"] == Step.ASSIGN and draft.facts_of(draft.asset, 1)["names"] == names
    )
    return {**facts, "names": names}


def _plan_rfm(draft: Draft) -> Model:
    return fitting.plan_side_fit(draft, draft.earlier_model(), draft.config.rfm.window_months, draft.rows("rfm"))


def _rfm_segments(draft: Draft) -> Facts:
    settings, model, sample = draft.config.rfm, draft.earlier_model(), draft.sample("rfm")
    reference = sample.frame("rfm")
    model["plan"] = _plan_rfm(draft)
    if model["plan"]["step"] != Step.ASSIGN:
        model["space"] = space.fit_standard(rfm_values(reference))
    scaler = model["space"]
    facts = _segment(
        draft,
        "rfm",
        model,
        lambda rows: space.standardize(rfm_values(rows), scaler),
        settings.algorithm,
        settings.parameters,
        lambda rows: rfm_scores(rows, reference),
    )
    found = sample.frame("rfm_segments")
    measures = reference.drop(columns="customer_id").join(found.filter(like="_score"))
    profile = profiles.profile_segments(measures, found.segment.to_numpy(), fitting.segment_sizes(draft, draft.asset))
    named = profiles.name_by_rfm(profile)
    return _describe(draft, "rfm", facts, named, lambda: space.standardize(rfm_values(reference), scaler))


def _lifestyle_segments(draft: Draft) -> Facts:
    settings, model, sample = draft.config.lifestyle, draft.earlier_model(), draft.sample("fingerprints")
    basis, rows = draft.model("fingerprints"), sample.frame("fingerprints")
    model["plan"] = basis["plan"]  # a new SVD moves every customer, so the two are refitted together
    if model["plan"]["step"] != Step.ASSIGN:
        model["space"] = lifestyle.fit_lifestyle_space(rows, mix_width(basis["mix"]))
    scaler = model["space"]
    ks = {key: k for key, k in LIFESTYLE_KS.items() if key in ALGORITHMS[settings.algorithm].defaults}
    facts = _segment(
        draft,
        "fingerprints",
        model,
        lambda frame: lifestyle.lifestyle_values(frame, scaler),
        settings.algorithm,
        ks | settings.parameters,
    )
    measures = profiles.lifestyle_measures(rows, sample.frame("features"))
    segments = sample.frame("lifestyle_segments").segment.to_numpy()
    profile = profiles.profile_segments(measures, segments, fitting.segment_sizes(draft, draft.asset))
    habits = commonest_shares(habits_of(sample), rows.customer_id, basis["mix"])
    traits = naming.lifestyle_traits(draft.config.taxonomy, habits.columns)
    earlier = fitting.earlier_names(draft, "lifestyle_profiles")
    named = profiles.name_by_traits(profile, measures.join(habits), segments, traits, earlier)
    return _describe(draft, "fingerprints", facts, named, lambda: lifestyle.lifestyle_values(rows, scaler))


def _segment_transitions(draft: Draft) -> Facts:
    month, months, idle = draft.month, len(draft.window()), draft.config.segmentation.inactive_months
    earlier = draft.earlier_model()
    odds = earlier.get("fading", {})
    plan = fitting.plan_side_fit(draft, earlier, None, draft.rows("customers"))
    if plan["step"] != Step.ASSIGN:
        history = draft.sample("customers").window("activity", len(draft.window(fading.HISTORY_MONTHS)))
        odds = fading.fit_fading(draft.con, history.to_arrow_table(), month, draft.config.start_month)
    draft.save_model({"plan": plan, "fading": odds})

    def make(shard: Reader) -> Tables:
        union = " UNION ALL ".join(
            f"SELECT customer_id, '{kind}' AS segmentation, segment FROM {table}"
            for kind, table in SEGMENTATIONS.items()
        )
        members = sql.query(shard.con, union, **{table: shard.table(table) for table in SEGMENTATIONS.values()})
        earlier, customers = shard.earlier("segment_transitions"), shard.table("customers")
        return {
            "segment_transitions": transitions.transitions(shard.con, members, customers, earlier, month, idle),
            "momentum": fading.momentum(shard.con, shard.window("activity", months), month, odds),
        }

    draft.save_shards(make)
    matrix = transitions.transition_matrix(draft.con, draft.everyone.table("segment_transitions")).to_pandas()
    draft.save(transition_matrix=matrix)
    profiled = pd.concat(draft.everyone.frame("segment_profiles", back) for back in range(min(months, 2))[::-1])
    names = {str(segment): name for segment, name in fitting.names_of(profiled).items()}
    draft.save_plot("flow", lambda: charts.flow("Peer groups", matrix[matrix.segmentation == "peer"], names))
    return {"fading": checks.total(draft, "momentum", "count(*) FILTER (is_fading)")}


def assets(config: Config) -> list[MonthlyAsset]:
    margin = config.segmentation.min_margin
    return [
        MonthlyAsset(
            "rfm_segments",
            "segmentation",
            "Each customer's RFM segment and 1-5 scores, with named `rfm_profiles`.",
            _rfm_segments,
            [Need("rfm"), Need("rfm_segments", back=1)],
            lambda _, month: fitting.side_settings(config, month, config.rfm, margin),
            logic=[fitting.algorithm_logic(config.rfm.algorithm)],
        ),
        MonthlyAsset(
            "lifestyle_segments",
            "segmentation",
            "Customers grouped by their fingerprints, with named `lifestyle_profiles`.",
            _lifestyle_segments,
            [Need("fingerprints"), Need("features"), Need("lifestyle_segments", back=1)],
            lambda *_: (config.lifestyle, margin),
            logic=[fitting.algorithm_logic(config.lifestyle.algorithm)],
        ),
        MonthlyAsset(
            "segment_transitions",
            "segmentation",
            "Each customer's move since last month, the `transition_matrix`, and who is fading (`momentum`).",
            _segment_transitions,
            [
                *map(Need, SEGMENTATIONS.values()),
                Need("customers"),
                Need("segment_profiles", 2),
                Need("monthly_ledger", max(config.window_months, fading.HISTORY_MONTHS)),
                Need("segment_transitions", back=1),
            ],
            lambda _, month: fitting.side_settings(config, month, config.segmentation.inactive_months),
        ),
    ]
