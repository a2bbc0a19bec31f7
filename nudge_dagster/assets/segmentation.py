"""The common space, each algorithm's labels, their comparison, and the peer groups."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from nudge_core.anomalies.interface import AnomalySettings, Study
from nudge_core.backtest.peers import excesses_found
from nudge_core.errors import MissingInputError
from nudge_core.features.series import Panel
from nudge_core.features.summary import summarize
from nudge_core.months import label
from nudge_core.numeric.arrays import Array
from nudge_core.reporting import model_plots, plots
from nudge_core.segmentation import comparison, naming, profiles, schedule, space
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, label_table, stability
from nudge_core.segmentation.schedule import Step
from nudge_dagster import checks
from nudge_dagster.assets import fitting
from nudge_dagster.assets.features import panel_needs, panel_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader

SERIES = "timeseries_kmeans"


def coordinates_of(reader: Reader) -> Array:
    return reader.frame("feature_space").drop(columns="customer_id").to_numpy()


def _feature_space(draft: Draft) -> Facts:
    settings, earlier = draft.config.segmentation, draft.earlier_model()
    features = draft.sample("features").frame("features")
    # Means over less than a year still have the season in them, and a season is not drift.
    can_drift = earlier and earlier["plan"]["window_is_full"] and draft.config.window_months >= 12
    drift, variable = schedule.measure_drift(earlier["drift"], features) if can_drift else (0.0, "")
    settles = settings.scaling != "paper"  # which gives spreads, maxima and trends their full weight
    plan = fitting.plan_side_fit(draft, earlier, None, draft.rows("features"), drift > settings.max_drift, settles)
    model = {**earlier, "plan": plan}
    if plan["step"] != Step.ASSIGN:
        model["space"] = space.fit_space(features, settings.scaling, settings.pca_variance)
        model["drift"] = schedule.fit_drift(features)
    draft.save_model(model)
    fitted = model["space"]
    draft.save_plot("components", lambda: model_plots.components(fitted), is_unchanged=plan["step"] == Step.ASSIGN)

    def make(shard: Reader) -> Tables:
        rows = shard.frame("features")
        values = space.project(fitted, space.scale(fitted, rows))
        return {"feature_space": rows[["customer_id"]].assign(**{f"pc_{i + 1}": v for i, v in enumerate(values.T)})}

    draft.save_shards(make)
    return {
        "step": plan["step"],
        "reason": plan["reason"],
        "drift": drift,
        "drift_variable": variable,
        "components": len(fitted["axes"]),
        "explained_variance": float(fitted["explained"].sum()),
    }


def _points(config: Config, features: pd.DataFrame, values: Array, series: Array | None) -> Points:
    categories = features[space.categorical_columns(config.segmentation.scaling)].fillna("").to_numpy(str)
    return Points(values, categories, series, features.customer_id.to_numpy())


def _labels(algorithm: str, draft: Draft) -> Facts:
    config, sample, earlier, asset = draft.config, draft.sample("features"), draft.earlier_model(), draft.asset
    plan, months = draft.model("feature_space")["plan"], draft.window()
    scaling, variables = config.segmentation.scaling, config.taxonomy.series
    scaler = space.fit_series(panel_of(sample, months, variables), scaling) if algorithm == SERIES else {}
    described = ", ".join(["customer_id", *space.categorical_columns(scaling)])

    def points(reader: Reader) -> Points:
        series = space.scale_series(scaler, panel_of(reader, months, variables)) if scaler else None
        return _points(config, reader.frame("features", columns=described), coordinates_of(reader), series)

    fixed = config.segmentation.parameters.get(algorithm, {})
    is_default = scaling != "paper"
    is_provisional = is_default and not plan["window_is_full"] and plan["step"] != Step.SEARCH
    # K-means's search is quick. Without it, the paper's k would cut a group that the first search joins up again.
    if is_provisional and algorithm == "kmeans" and plan["step"] == Step.REFIT and len(months) >= fitting.QUARTER:
        plan = {**plan, "step": Step.SEARCH}
    clustering = fitting.recluster(draft, plan, earlier, sample, points, algorithm, fixed, is_default, is_provisional)
    steadiness = earlier.get("stability", np.nan)
    if plan["step"] != Step.ASSIGN:
        steadiness = stability(clustering, points(sample), config.seed) if plan["window_is_full"] else np.nan
    draft.save_model({"clustering": clustering, "stability": steadiness})
    draft.save_shards(lambda shard: {asset: label_table(clustering, points(shard))})
    return {**fitting.clustering_facts(plan, clustering), "stability": None if np.isnan(steadiness) else steadiness}


def _labelled(draft: Draft) -> dict[str, Facts]:
    return {name: facts for name in draft.config.segmentation.algorithms if (facts := draft.facts_of(f"labels_{name}"))}


def _is_comparison_kept(draft: Draft) -> bool:
    is_routine = draft.facts_of("feature_space")["step"] == Step.ASSIGN
    return is_routine and draft.facts_of(draft.asset, back=1)["algorithms"] == ", ".join(_labelled(draft))


def _excesses_found(draft: Draft, algorithms: Iterable[str]) -> dict[str, float]:
    config, sample, fitted = draft.config, draft.sample("features"), draft.model("feature_space")["space"]
    panel = panel_of(sample, draft.window(), config.taxonomy.series)
    scaler = space.fit_series(panel, config.segmentation.scaling)

    def group(algorithm: str, customers: Panel) -> Array:
        features, series = summarize(customers), space.scale_series(scaler, customers) if algorithm == SERIES else None
        points = _points(config, features, space.project(fitted, space.scale(fitted, features)), series)
        return assign(draft.model(f"labels_{algorithm}")["clustering"], points).nearest

    study = Study("default", config.taxonomy, AnomalySettings(), config.seed)
    return excesses_found(panel, coordinates_of(sample), {name: partial(group, name) for name in algorithms}, study)


def _algorithm_comparison(draft: Draft) -> Facts:
    made = _labelled(draft)
    earlier, tables = draft.facts_of(draft.asset, back=1), ("algorithm_comparison", "variable_tests")
    if _is_comparison_kept(draft):
        draft.save(**{table: draft.everyone.table(table, back=1) for table in tables})
        return earlier
    if not made:
        raise MissingInputError(f"There are no labels to compare for {label(draft.month)}. Materialize those first.")
    sample = draft.sample("features")
    labels = {name: sample.frame(f"labels_{name}").segment.to_numpy() for name in made}
    tests = comparison.variable_tests(sample.frame("features"), labels)
    steadiness = {name: facts["stability"] for name, facts in made.items() if facts["stability"] is not None}
    found = _excesses_found(draft, steadiness) if steadiness else {}
    table = comparison.compare_algorithms(coordinates_of(sample), labels, tests, steadiness, found)
    draft.save(algorithm_comparison=table.assign(measured_in=draft.month), variable_tests=tests)
    return {
        "algorithms": ", ".join(made),
        "best": comparison.choose_algorithm(table),
        "measured_in": label(draft.month),
    }


def _segments(draft: Draft) -> Facts:
    settings, earlier = draft.config.segmentation, draft.earlier_model()
    algorithm = settings.peer_algorithm
    if algorithm == "auto":
        algorithm = draft.facts_of("algorithm_comparison")["best"]
    source, min_margin = f"labels_{algorithm}", settings.min_margin
    fit = draft.facts_of(source)
    is_new_fit = fit["step"] != Step.ASSIGN or earlier["algorithm"] != algorithm
    sample = draft.sample(source)
    identity = fitting.keep_ids(draft, earlier, is_new_fit, fit["clusters"], sample, lambda s: s.frame(source))
    draft.save_model({"identity": identity, "algorithm": algorithm})
    draft.save_shards(lambda s: {"segments": fitting.settled(s, "segments", s.frame(source), identity, min_margin)})
    now = sample.frame("segments")
    before = sample.segments_before("segments", now.customer_id)
    kept = (now.segment.to_numpy() == before)[before >= 0]
    return {
        "algorithm": algorithm,
        "is_new_fit": is_new_fit,
        "segments": len(fitting.segment_sizes(draft, "segments")),
        "kept_their_segment": float(kept.mean()) if len(kept) else None,
    }


def _segment_profiles(draft: Draft) -> Facts:
    sample = draft.sample("features")
    measures = profiles.peer_measures(sample.frame("features"))
    sizes = fitting.segment_sizes(draft, "segments")
    segments = sample.frame("segments").segment.to_numpy()
    profile = profiles.profile_segments(measures, segments, sizes)
    traits, earlier = naming.peer_traits(draft.config.taxonomy), fitting.earlier_names(draft, "segment_profiles")
    named = profiles.name_by_traits(profile, measures, segments, traits, earlier)
    draft.save(segment_profiles=named)
    names, title = "; ".join(named.name), "Peer groups on the first two components"
    draft.save_plot(
        "map",
        lambda: plots.segment_map(title, coordinates_of(sample)[:, :2], segments, fitting.names_of(named)),
        is_unchanged=not draft.facts_of("segments")["is_new_fit"] and draft.facts_of(draft.asset, 1)["names"] == names,
    )
    return {"names": names}


def assets(config: Config) -> list[MonthlyAsset]:
    settings = config.segmentation
    is_auto = settings.peer_algorithm == "auto"
    any_labels = [Need(f"labels_{name}", optional=True) for name in settings.algorithms]

    def labels(name: str) -> MonthlyAsset:
        needs = [Need("features"), Need("feature_space"), Need(f"labels_{name}", back=1)]
        return MonthlyAsset(
            f"labels_{name}",
            "segmentation",
            f"{ALGORITHMS[name].description}: a cluster for every customer, with the search's `trials`.",
            partial(_labels, name),
            needs + (panel_needs(config) if name == SERIES else []),
            lambda *_: settings.parameters.get(name),
            logic=[fitting.algorithm_logic(name)],
        )

    return [
        MonthlyAsset(
            "feature_space",
            "segmentation",
            "Scaled features as principal components. Also decides whether this month searches, refits or assigns.",
            _feature_space,
            [Need("features"), Need("feature_space", back=1)],
            lambda _, month: fitting.side_settings(
                config, month, settings.scaling, settings.pca_variance, settings.max_drift
            ),
            [checks.NO_DRIFT],
        ),
        *map(labels, settings.algorithms),
        MonthlyAsset(
            "algorithm_comparison",
            "segmentation",
            "The algorithms' scores in one space as of their last fit, with `variable_tests`.",
            _algorithm_comparison,
            [
                *panel_needs(config),
                Need("features"),
                Need("feature_space"),
                *any_labels,
                Need("algorithm_comparison", back=1),
            ],
        ),
        MonthlyAsset(
            "segments",
            "segmentation",
            "Each customer's peer group, under ids that outlast refits, with `segment_changes`.",
            _segments,
            [
                *(
                    [Need("algorithm_comparison"), *any_labels]
                    if is_auto
                    else [Need(f"labels_{settings.peer_algorithm}")]
                ),
                Need("segments", back=1),
            ],
            lambda *_: settings.min_margin,
            [checks.unique("segments", "customer_id")],
        ),
        MonthlyAsset(
            "segment_profiles",
            "segmentation",
            "Each peer group's size and medians in original units, and the name and action that follow from them.",
            _segment_profiles,
            [Need("features"), Need("feature_space"), Need("segments"), Need("segment_profiles", back=1)],
        ),
    ]
