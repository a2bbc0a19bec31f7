import runpy
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, PowerTransformer, StandardScaler

from nudge_core.api import cluster, compare_algorithms
from nudge_core.months import shift
from nudge_core.segmentation import comparison, profiles, schedule, space, tuning
from nudge_core.segmentation.algorithms import ALGORITHMS, gmm, hdbscan_umap
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering, label_table, stability
from nudge_core.segmentation.identity import match_segments, settle
from nudge_dagster.storage.formats import read_model, write_model

VALUES, TRUTH = make_blobs(120, 3, centers=[[0, 0, 0], [12, 0, 0], [0, 12, 0], [0, 0, 12]], random_state=0)
BLOBS = Points(
    VALUES, np.array(list("abab"))[TRUTH, None], np.repeat(VALUES[:, None], 4, 1), np.arange(120).astype(str)
)
# One embedding and few k keep the test quick; the search itself is the real one.
NARROW = {"hdbscan": {"n_neighbors": 10, "n_components": 2, "min_dist": 0.0}, "dbscan": {}}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_search_finds_four_blobs_and_its_model_survives_storage(algorithm, tmp_path):
    model = fit_clustering(BLOBS, algorithm, NARROW.get(algorithm, {"max_k": 6}), search=True)
    write_model(tmp_path / "model.npz", model)
    labels = assign(read_model(tmp_path / "model.npz"), BLOBS).labels
    assert (labels >= 0).mean() >= 0.75
    assert metrics.adjusted_rand_score(TRUTH[labels >= 0], labels[labels >= 0]) == 1
    alone = [assign(model, BLOBS.take(np.array([row]))).labels[0] for row in range(0, 120, 7)]
    assert alone == labels[::7].tolist()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "values",
    [np.zeros((0, 3)), VALUES[:1], VALUES[:12], np.ones((30, 3)), np.repeat(VALUES[:2], [29, 1], 0), VALUES[:30, :1]],
    ids=["nobody", "one", "fewer than neighbours", "constant", "mostly tied", "one column"],
)
def test_small_and_degenerate_inputs_get_labels(algorithm, values):
    points = Points(values, series=np.repeat(values[:, None], 3, 1))
    model = fit_clustering(points, algorithm, NARROW.get(algorithm, {"max_k": 3}), search=True)
    labels = assign(model, points).labels
    assert len(labels) == len(values)
    assert set(labels) <= {-1, *range(model["clusters"])}
    if len(values) < 12 or len(np.unique(values, axis=0)) == 1:
        assert "one segment" in model["note"]


@pytest.mark.parametrize("months", [1, 5])
def test_one_month_and_ragged_series(months):
    series = np.repeat(VALUES[:, None], months, 1)
    series[::9, : months // 2] = np.nan
    assert metrics.adjusted_rand_score(TRUTH, cluster(series, "timeseries_kmeans", k=4).labels) > 0.8


def test_assignment_equals_the_libraries_own():
    values = make_blobs(200, centers=4, cluster_std=2, random_state=1)[0]
    ward = AgglomerativeClustering(4).fit_predict(values)
    assert metrics.adjusted_rand_score(cluster(values, "ward", k=4).labels, ward) == 1
    reference = DBSCAN(1.0, min_samples=6).fit(values)
    labels, core = cluster(values, "dbscan", eps=1.0, min_samples=6).labels, reference.core_sample_indices_
    assert (labels == -1).tolist() == (reference.labels_ == -1).tolist()
    assert labels[core].tolist() == reference.labels_[core].tolist()
    points = Points(values, ids=np.arange(200).astype(str))
    memberships = label_table(fit_clustering(points, "gmm", {"k": 4}), points).memberships.tolist()
    assert np.array(memberships) == pytest.approx(gmm._mixture(points, 4, 0).predict_proba(values), abs=1e-5)


def test_dbcv_is_hdbscans_and_survives_float32_and_no_clusters():
    from hdbscan import HDBSCAN

    settings = {"min_cluster_size": 15, "min_samples": 3}
    expected = HDBSCAN(**settings, gen_min_span_tree=True).fit(VALUES).relative_validity_
    found = hdbscan_umap.dbcv(hdbscan_umap.cluster_embedding(VALUES.astype("float32"), settings))
    assert found == pytest.approx(expected, abs=1e-5)
    assert np.isnan(hdbscan_umap.dbcv(hdbscan_umap.cluster_embedding(VALUES[TRUTH == 0][:16], settings)))


def test_k_is_the_best_local_peak_above_two():
    ks, costs = [2, 3, 4, 5, 6, 7, 8], [100, 70, 30, 26, 23, 21, 20]
    assert tuning.choose_k(ks, [0.6, 0.4, 0.3, 0.35, 0.3, 0.32, 0.2], costs) == 5
    assert tuning.choose_k(ks, [0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0], costs) == 4


def test_stability_tells_blobs_from_noise():
    noise = Points(np.random.default_rng(0).normal(size=(120, 8)))
    assert stability(fit_clustering(BLOBS, "kmeans", {"k": 4}), BLOBS) == 1
    assert stability(fit_clustering(noise, "kmeans", {"k": 4}), noise) < 0.6


def test_comparison_scores_agree_with_scikit_learn():
    noisy, lonely = np.where(np.arange(120) < 30, -1, TRUTH), (np.arange(120) == 0).astype(int)
    labels = {"all": TRUTH, "noisy": noisy, "one": TRUTH * 0, "lonely": lonely}
    table = compare_algorithms(VALUES, labels).set_index("algorithm")
    for score in ("silhouette", "davies_bouldin", "calinski_harabasz"):
        reference = getattr(metrics, f"{score}_score")
        assert table[score]["all"] == pytest.approx(reference(VALUES, TRUTH), abs=1e-5)
        assert table[score]["noisy"] == table[f"{score}_common"]["all"]
        assert table[score]["noisy"] == pytest.approx(reference(VALUES[30:], TRUTH[30:]), abs=1e-5)
    assert (table.coverage["noisy"], table.balance["all"]) == (0.75, 1)
    assert np.isnan(table.silhouette["one"])
    assert np.isnan(table.silhouette_common["lonely"])


def test_effect_sizes_by_hand():
    values = np.column_stack([np.arange(6.0), np.ones(6), [np.nan, 1, 2, 3, 4, np.nan], np.full(6, np.nan)])
    (h, p, epsilon), constant, gappy, absent = comparison.kruskal_wallis(values, np.repeat([0, 1], 3))
    assert np.isnan([constant, absent]).all()
    assert gappy[[0, 2]] == pytest.approx([2.4, 0.8])
    assert (h, epsilon, p) == pytest.approx((27 / 7, 27 / 35, stats.chi2.sf(27 / 7, 1)))
    chi, _, v = comparison.chi_squared(pd.Series(list("aaab" * 5 + "abbb" * 5)), np.repeat([0, 1], 20))
    assert (chi, v) == pytest.approx((10, 0.5))


def test_auto_leaves_kmeans_only_for_sound_groups_that_find_clearly_more():
    table = pd.DataFrame({"algorithm": ["kmeans", "ward", "dbscan"], "silhouette_common": [0.9, 0.1, 0.9]})
    table = table.assign(coverage=[1, 1, 0.6], clusters=4, largest_share=0.4, stability=0.9)
    assert comparison.choose_algorithm(table.assign(excess_found=[0.7, 0.8, 0.9])) == "ward"
    assert comparison.choose_algorithm(table.assign(excess_found=[0.7, 0.71, 0.9])) == "kmeans"
    assert comparison.choose_algorithm(table.assign(excess_found=np.nan, stability=np.nan)) == "kmeans"


def some_features(seed=0, n=400, richer=1.0):
    rng = np.random.default_rng(seed)
    revenue = richer * rng.lognormal(8, 0.5, n)
    frame = pd.DataFrame(
        {"revenue_mean": revenue, "expenses_mean": rng.lognormal(8, 0.5, n), "result_trend": rng.normal(0, 50, n)}
    )
    return frame.assign(food_share_mean=rng.random(n), age=rng.normal(40, 9, n), gender=None, marital_status=None)


def test_the_papers_scaling_equals_scikit_learns():
    features = some_features().assign(investments_mean=0.0, education=np.nan)
    expected = np.hstack(
        [
            PowerTransformer().fit_transform(features.iloc[:, :3]),
            MinMaxScaler().fit_transform(features[["food_share_mean"]]),
            StandardScaler().fit_transform(features[["age"]]),
        ]
    )
    model = space.fit_space(features, "paper")
    assert space.scale(model, features) == pytest.approx(expected, abs=1e-6)
    assert space.project(model, expected) == pytest.approx(PCA(0.8).fit_transform(expected), abs=1e-6)


def test_gender_is_clustered_on_only_with_the_papers_scaling():
    features = some_features().assign(gender=["f", "m"] * 200)
    assert "gender=f" in space.scaled_names(space.fit_space(features, "paper"))
    assert not any("gender" in name for name in space.scaled_names(space.fit_space(features)))


def test_fits_happen_while_filling_then_yearly_or_on_drift():
    plan, steps = None, []
    for step in range(20):
        month = shift(date(2025, 1, 1), step)
        plan = schedule.plan_fit(
            plan, month, window_is_full=step >= 2, customers=99, has_drifted=step == 16, search_requested=step == 18
        )
        steps.append(plan["step"][0])
    assert "".join(steps) == "rrs" + "a" * 11 + "rarasa"


def test_a_model_that_has_settled_is_refitted_less_often_but_always_when_the_window_is_full():
    plan, steps = None, []
    for step in range(9):
        month = shift(date(2025, 1, 1), step)
        plan = schedule.plan_fit(plan, month, window_is_full=step >= 7, customers=5, filling_refit_months=3)
        steps.append(plan["step"][0])
    assert "".join(steps) == "raaraarra"


@pytest.mark.parametrize("algorithm", ["hdbscan", "timeseries_kmeans"])
def test_a_provisional_fit_finds_the_blobs_and_serves_a_longer_window(algorithm):
    fixed = {"min_cluster_size": 15} if algorithm == "hdbscan" else {"k": 4}
    model = fit_clustering(BLOBS, algorithm, fixed, is_provisional=True)
    later = Points(VALUES, series=np.repeat(VALUES[:, None], 6, 1))
    assert metrics.adjusted_rand_score(TRUTH, assign(model, later).nearest) == 1


def test_drift_is_a_shift_in_means_and_not_in_trends_or_by_chance():
    reference = schedule.fit_drift(some_features())
    assert schedule.measure_drift(reference, some_features(1).assign(result_trend=500))[0] < 0.1
    drift, column = schedule.measure_drift(reference, some_features(1, richer=1.5))
    assert (drift > 0.25, column) == (True, "revenue_mean")


def test_ids_follow_their_members_through_splits_and_merges():
    before = np.repeat([7, 7, 8, 9], [6, 4, 5, 3])
    identity, changes = match_segments(np.repeat([2, 0, 1, 1], [6, 4, 5, 3]), 3, before, next_id=10)
    assert (identity["ids"].tolist(), identity["next_id"]) == ([10, 8, 7], 11)
    assert set(changes.fillna(-1).iloc[:, :3].itertuples(index=False, name=None)) == {
        *(("split", 7, 7), ("split", 7, 10), ("merge", 8, 8), ("merge", 9, 8), ("new", -1, 10), ("retired", 9, -1))
    }


def test_a_customer_on_the_border_stays_put():
    labels = pd.DataFrame({"nearest": 0, "runner_up": 1, "margin": [0.05, 0.5, 0.05]})
    assert settle(labels, {"ids": np.array([4, 6])}, np.array([6, 6, -1]), 0.15).tolist() == [6, 4, 4]


def test_rfm_names_come_from_the_profile():
    scores = [(5, 5, 5, 5), (1, 1, 200, 1), (1, 4, 90, 4), (1, 4, 2, 4)]
    profile = pd.DataFrame(scores, columns=["recency_score", "frequency_score", "recency_days", "monetary_score"])
    names = profiles.name_by_rfm(profile.assign(monetary=1)).name.tolist()
    assert names == ["Champions", "Hibernating", "At Risk", "Loyal"]


def test_the_mall_example_gives_the_published_figures(public_data, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["compare.py", str(public_data / "mall" / "Mall_Customers.csv")])
    made = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mall" / "compare.py"))
    table = compare_algorithms(made["values"], made["labels"]).set_index("algorithm")
    scores = ["silhouette", "davies_bouldin", "calinski_harabasz"]
    assert table.loc["dbscan, published", ["clusters", "coverage", "silhouette"]].tolist() == pytest.approx(
        [4, 155 / 200, 0.5849], abs=1e-4
    )
    assert table.loc["dbscan, eps 0.3", ["coverage", "silhouette"]].tolist() == pytest.approx([0.57, 0.5997], abs=5e-3)
    assert table.loc["kmeans", scores].tolist() == pytest.approx([0.5547, 0.5722, 248.6], rel=3e-4)
    assert table.loc["ward", scores].tolist() == pytest.approx([0.5538, 0.5779, 244.4], rel=3e-4)
    assert table.silhouette["dbscan, searched"] >= table.silhouette["dbscan, published"]
    assert table.coverage["dbscan, searched"] >= 0.75
