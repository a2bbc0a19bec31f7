"""RFM and lifestyle segments, and the moves between segments of all three kinds."""

from collections.abc import Callable

import pandas as pd

from nudge_core import sql
from nudge_core.arrays import Array, Model
from nudge_core.features.fingerprints import commonest_shares, mix_width
from nudge_core.features.rfm import rfm_scores, rfm_values
from nudge_core.reporting import plots
from nudge_core.segmentation import lifestyle, profiles, space, transitions
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Parameters, Points
from nudge_core.segmentation.clustering import label_table
from nudge_dagster import checks
from nudge_dagster.assets import fitting
from nudge_dagster.assets.features import habits_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import ANY, Facts, MonthlyAsset, Need, main_if
from nudge_dagster.pipeline.build import Build, Tables
from nudge_dagster.pipeline.scope import Scope

SEGMENTATIONS = {"peer": "segments", "rfm": "rfm_segments", "lifestyle": "lifestyle_segments"}
LIFESTYLE_KS = {"min_k": 3, "max_k": 7}


def _segment(
    build: Build,
    source: str,
    model: Model,
    values: Callable[[pd.DataFrame], Array],
    algorithm: str,
    fixed: Parameters,
    more: Callable[[pd.DataFrame], pd.DataFrame] = lambda rows: rows[[]],
) -> Facts:
    """Cluster the rows of `source` and save their segments. `model` is last month's, with the new plan and space."""
    sample, asset, plan = build.sample(source), build.asset, model["plan"]
    # No alert rests on these segments, so a new fit is shown as it is, and only the months between are steadied.
    min_margin = build.config.segmentation.min_margin if plan["step"] == "assign" else 0

    def points(scope: Scope) -> Points:
        return Points(values(scope.frame(source)), ids=scope.frame(source).customer_id.to_numpy())

    clustering = fitting.recluster(build, plan, model, sample, points, algorithm, fixed)
    identity = fitting.keep_ids(
        build,
        model,
        plan["step"] != "assign",
        clustering["clusters"],
        sample,
        lambda s: label_table(clustering, points(s)),
    )
    if plan["step"] != "assign":
        model = {**model, "plane": space.fit_pca(points(sample).values, variance=0)}
    build.save_model({**model, "clustering": clustering, "identity": identity})

    def make(shard: Scope) -> Tables:
        labels = label_table(clustering, points(shard))
        segments = fitting.settled(shard, asset, labels, identity, min_margin)
        return {asset: pd.concat([segments, more(shard.frame(source)), labels.filter(["memberships"])], axis=1)}

    build.save_shards(make)
    return fitting.clustering_facts(plan, clustering)


def _describe(build: Build, source: str, facts: Facts, named: pd.DataFrame, sample: Callable[[], Array]) -> Facts:
    """Save the profiles, and the segments on their own PCA plane."""
    build.save(**{build.asset.replace("segments", "profiles"): named})
    names = "; ".join(named.name)

    def draw() -> str:
        values, segments = sample(), build.sample(source).frame(build.asset).segment.to_numpy()
        plane = space.project(build.model(build.asset)["plane"], values)
        return plots.segment_map("On the first two components", plane, segments, fitting.names_of(named))

    build.save_plot(
        "map", draw, is_unchanged=facts["step"] == "assign" and build.facts_of(build.asset, 1)["names"] == names
    )
    return {**facts, "names": names}


def _plan_rfm(build: Build) -> Model:
    return fitting.plan_side_fit(build, build.earlier_model(), build.config.rfm.window_months, build.rows("rfm"))


def _rfm_segments(build: Build) -> Facts:
    settings, model, sample = build.config.rfm, build.earlier_model(), build.sample("rfm")
    reference = sample.frame("rfm")
    model["plan"] = _plan_rfm(build)
    if model["plan"]["step"] != "assign":
        model["space"] = space.fit_standard(rfm_values(reference))
    scaler = model["space"]
    facts = _segment(
        build,
        "rfm",
        model,
        lambda rows: space.standardize(rfm_values(rows), scaler),
        settings.algorithm,
        settings.parameters,
        lambda rows: rfm_scores(rows, reference),
    )
    found = sample.frame("rfm_segments")
    measures = reference.drop(columns="customer_id").join(found.filter(like="_score"))
    profile = profiles.profile_segments(measures, found.segment.to_numpy(), fitting.segment_sizes(build, build.asset))
    named = profiles.name_by_rfm(profile)
    return _describe(build, "rfm", facts, named, lambda: space.standardize(rfm_values(reference), scaler))


def _lifestyle_segments(build: Build) -> Facts:
    settings, model, sample = build.config.lifestyle, build.earlier_model(), build.sample("fingerprints")
    basis, rows = build.model("fingerprints"), sample.frame("fingerprints")
    model["plan"] = basis["plan"]  # a new SVD moves every customer, so the two are refitted together
    if model["plan"]["step"] != "assign":
        model["space"] = lifestyle.fit_lifestyle_space(rows, mix_width(basis["mix"]))
    scaler = model["space"]
    ks = {key: k for key, k in LIFESTYLE_KS.items() if key in ALGORITHMS[settings.algorithm].defaults}
    facts = _segment(
        build,
        "fingerprints",
        model,
        lambda frame: lifestyle.lifestyle_values(frame, scaler),
        settings.algorithm,
        ks | settings.parameters,
    )
    measures = profiles.lifestyle_measures(rows, sample.frame("features"))
    segments = sample.frame("lifestyle_segments").segment.to_numpy()
    profile = profiles.profile_segments(measures, segments, fitting.segment_sizes(build, build.asset))
    names = build.everyone.frame("lifestyle_profiles", 1) if facts["step"] == "assign" else None
    if names is not None and profile.segment.isin(names.segment).all():
        # Many habits are about equally marked, so naming afresh each month would make the names flicker.
        named = names[["segment", "name", "action"]].merge(profile)
    else:
        habits = commonest_shares(habits_of(sample), rows.customer_id, basis["mix"])
        traits = profiles.lifestyle_traits(build.config.taxonomy, habits.columns)
        named = profiles.name_by_traits(profile, measures.join(habits), segments, traits)
    return _describe(build, "fingerprints", facts, named, lambda: lifestyle.lifestyle_values(rows, scaler))


def _segment_transitions(build: Build) -> Facts:
    month, months, idle = build.month, len(build.window()), build.config.segmentation.inactive_months

    def make(shard: Scope) -> Tables:
        union = " UNION ALL ".join(
            f"SELECT customer_id, '{kind}' AS segmentation, segment FROM {table}"
            for kind, table in SEGMENTATIONS.items()
        )
        members = sql.query(shard.con, union, **{table: shard.table(table) for table in SEGMENTATIONS.values()})
        earlier, customers = shard.earlier("segment_transitions"), shard.table("customers")
        return {
            "segment_transitions": transitions.transitions(shard.con, members, customers, earlier, month, idle),
            "momentum": transitions.momentum(shard.con, shard.window("activity", months), month),
        }

    build.save_shards(make)
    matrix = transitions.transition_matrix(build.con, build.everyone.table("segment_transitions")).to_pandas()
    build.save(transition_matrix=matrix)
    profiled = pd.concat(build.everyone.frame("segment_profiles", back) for back in range(min(months, 2))[::-1])
    names = {str(segment): name for segment, name in fitting.names_of(profiled).items()}
    build.save_plot("flow", lambda: plots.flow("Peer groups", matrix[matrix.segmentation == "peer"], names))
    return {"fading": checks.total(build, "momentum", "count(*) FILTER (is_fading)")}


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
            lanes=lambda build: main_if(_plan_rfm(build)["step"] != "assign", ANY),
        ),
        MonthlyAsset(
            "lifestyle_segments",
            "segmentation",
            "Customers grouped by their fingerprints, with named `lifestyle_profiles`.",
            _lifestyle_segments,
            [Need("fingerprints"), Need("features"), Need("lifestyle_segments", back=1)],
            lambda *_: (config.lifestyle, margin),
            lanes=lambda build: main_if(build.facts_of("fingerprints")["step"] != "assign", ANY),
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
                Need("monthly_ledger", config.window_months),
                Need("segment_transitions", back=1),
            ],
            lambda *_: config.segmentation.inactive_months,
            lanes=lambda _: ANY,
        ),
    ]
