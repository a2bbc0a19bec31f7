"""The common space, each algorithm's labels, their comparison, and the peer groups."""

from functools import partial

import numpy as np

from nudge_core import arrays
from nudge_core.arrays import Array
from nudge_core.errors import MissingInputError
from nudge_core.months import label
from nudge_core.reporting import model_plots, plots
from nudge_core.segmentation import comparison, profiles, schedule, space
from nudge_core.segmentation.algorithms import ALGORITHMS
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import label_table, stability
from nudge_dagster import checks
from nudge_dagster.assets import fitting
from nudge_dagster.assets.features import panel_needs, panel_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import ANY, EITHER, Facts, Lane, MonthlyAsset, Need, main_if
from nudge_dagster.pipeline.build import Build, Tables
from nudge_dagster.pipeline.scope import Scope

SERIES = "timeseries_kmeans"
SLOWEST = "hdbscan"


def coordinates_of(scope: Scope) -> Array:
    return scope.frame("feature_space").drop(columns="customer_id").to_numpy()


def _feature_space(build: Build) -> Facts:
    settings, earlier = build.config.segmentation, build.earlier_model()
    features = build.sample("features").frame("features")
    # Means over less than a year still have the season in them, and a season is not drift.
    can_drift = earlier and earlier["plan"]["window_is_full"] and build.config.window_months >= 12
    drift, variable = schedule.measure_drift(earlier["drift"], features) if can_drift else (0.0, "")
    plan = fitting.plan_side_fit(build, earlier, None, build.rows("features"), drift > settings.max_drift)
    model = {**earlier, "plan": plan}
    if plan["step"] != "assign":
        model["space"] = space.fit_space(features, settings.scaling, settings.pca_variance)
        model["drift"] = schedule.fit_drift(features)
    build.save_model(model)
    fitted = model["space"]
    build.save_plot("components", lambda: model_plots.components(fitted), is_unchanged=plan["step"] == "assign")

    def make(shard: Scope) -> Tables:
        rows = shard.frame("features")
        values = space.project(fitted, space.scale(fitted, rows))
        return {"feature_space": rows[["customer_id"]].assign(**{f"pc_{i + 1}": v for i, v in enumerate(values.T)})}

    build.save_shards(make)
    return {
        "step": plan["step"],
        "reason": plan["reason"],
        "drift": drift,
        "drift_variable": variable,
        "components": len(fitted["axes"]),
        "explained_variance": float(fitted["explained"].sum()),
    }


def _label_lanes(algorithm: str, build: Build) -> Lane:
    """Only the slowest is worth starting a process for. Others may then use it, unless they compile in each process."""
    if build.facts_of("feature_space")["step"] == "assign":
        return EITHER if algorithm == SERIES else ANY
    if algorithm == SLOWEST:
        return Lane.SIDE
    return main_if(algorithm == SERIES or SLOWEST not in build.config.segmentation.algorithms)


def _labels(algorithm: str, build: Build) -> Facts:
    config, sample, earlier, asset = build.config, build.sample("features"), build.earlier_model(), build.asset
    plan, months = build.model("feature_space")["plan"], build.window()
    # What everyone does in a month is taken out, so that stored barycenters still fit when the window has moved on.
    season = (
        arrays.mean(space.shapes(panel_of(sample, months, config.taxonomy.series)), 0) if algorithm == SERIES else 0
    )

    def points(scope: Scope) -> Points:
        features = scope.frame("features")
        return Points(
            coordinates_of(scope),
            features[space.categorical_columns(config.segmentation.scaling)].fillna("").to_numpy(str),
            space.shapes(panel_of(scope, months, config.taxonomy.series)) - season if algorithm == SERIES else None,
            features.customer_id.to_numpy(),
        )

    fixed = config.segmentation.parameters.get(algorithm, {})
    clustering = fitting.recluster(build, plan, earlier, sample, points, algorithm, fixed)
    steadiness = earlier.get("stability", np.nan)
    if plan["step"] != "assign":
        refit = partial(stability, clustering, points(sample), config.seed)
        steadiness = fitting.fitted(build, refit) if plan["window_is_full"] else np.nan
    build.save_model({"clustering": clustering, "stability": steadiness})
    build.save_shards(lambda shard: {asset: label_table(clustering, points(shard))})
    return {**fitting.clustering_facts(plan, clustering), "stability": None if np.isnan(steadiness) else steadiness}


def _labelled(build: Build) -> dict[str, Facts]:
    return {name: facts for name in build.config.segmentation.algorithms if (facts := build.facts_of(f"labels_{name}"))}


def _is_comparison_kept(build: Build) -> bool:
    is_routine = build.facts_of("feature_space")["step"] == "assign"
    return is_routine and build.facts_of(build.asset, back=1)["algorithms"] == ", ".join(_labelled(build))


def _comparison_lanes(build: Build) -> Lane:
    return ANY if _is_comparison_kept(build) else main_if(SLOWEST not in build.config.segmentation.algorithms)


def _algorithm_comparison(build: Build) -> Facts:
    made = _labelled(build)
    earlier, tables = build.facts_of(build.asset, back=1), ("algorithm_comparison", "variable_tests")
    if _is_comparison_kept(build):
        build.save(**{table: build.everyone.table(table, back=1) for table in tables})
        return earlier
    if not made:
        raise MissingInputError(f"There are no labels to compare for {label(build.month)}. Materialize those first.")
    sample = build.sample("features")
    labels = {name: sample.frame(f"labels_{name}").segment.to_numpy() for name in made}
    tests = fitting.fitted(build, partial(comparison.variable_tests, sample.frame("features"), labels))
    steadiness = {name: facts["stability"] for name, facts in made.items() if facts["stability"] is not None}
    compare = partial(comparison.compare_algorithms, coordinates_of(sample), labels, tests, steadiness)
    table = fitting.fitted(build, compare)
    build.save(algorithm_comparison=table.assign(measured_in=build.month), variable_tests=tests)
    return {
        "algorithms": ", ".join(made),
        "best": comparison.choose_algorithm(table),
        "measured_in": label(build.month),
    }


def _segments(build: Build) -> Facts:
    settings, earlier = build.config.segmentation, build.earlier_model()
    algorithm = settings.peer_algorithm
    if algorithm == "auto":
        algorithm = build.facts_of("algorithm_comparison")["best"]
    source, min_margin = f"labels_{algorithm}", settings.min_margin
    fit = build.facts_of(source)
    is_new_fit = fit["step"] != "assign" or earlier["algorithm"] != algorithm
    sample = build.sample(source)
    identity = fitting.keep_ids(build, earlier, is_new_fit, fit["clusters"], sample, lambda scope: scope.frame(source))
    build.save_model({"identity": identity, "algorithm": algorithm})
    build.save_shards(lambda s: {"segments": fitting.settled(s, "segments", s.frame(source), identity, min_margin)})
    now = sample.frame("segments")
    before = sample.segments_before("segments", now.customer_id)
    kept = (now.segment.to_numpy() == before)[before >= 0]
    return {
        "algorithm": algorithm,
        "is_new_fit": is_new_fit,
        "segments": len(fitting.segment_sizes(build, "segments")),
        "kept_their_segment": float(kept.mean()) if len(kept) else None,
    }


def _segment_profiles(build: Build) -> Facts:
    sample = build.sample("features")
    measures = profiles.peer_measures(sample.frame("features"))
    sizes = fitting.segment_sizes(build, "segments")
    segments = sample.frame("segments").segment.to_numpy()
    profile = profiles.profile_segments(measures, segments, sizes)
    named = profiles.name_by_traits(profile, measures, segments, profiles.peer_traits(build.config.taxonomy))
    build.save(segment_profiles=named)
    names, title = "; ".join(named.name), "Peer groups on the first two components"
    build.save_plot(
        "map",
        lambda: plots.segment_map(title, coordinates_of(sample)[:, :2], segments, fitting.names_of(named)),
        is_unchanged=not build.facts_of("segments")["is_new_fit"] and build.facts_of(build.asset, 1)["names"] == names,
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
            lanes=partial(_label_lanes, name),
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
            lambda _: Lane.MAIN,
        ),
        *map(labels, settings.algorithms),
        MonthlyAsset(
            "algorithm_comparison",
            "segmentation",
            "The algorithms' scores in one space as of their last fit, with `variable_tests`.",
            _algorithm_comparison,
            [Need("features"), Need("feature_space"), *any_labels, Need("algorithm_comparison", back=1)],
            lanes=_comparison_lanes,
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
            lambda _: Lane.MAIN,
        ),
        MonthlyAsset(
            "segment_profiles",
            "segmentation",
            "Each peer group's size and medians in original units, and the name and action that follow from them.",
            _segment_profiles,
            [Need("features"), Need("feature_space"), Need("segments"), Need("segment_profiles", back=1)],
            lanes=lambda _: ANY,
        ),
    ]
