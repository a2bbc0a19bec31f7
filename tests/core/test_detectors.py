from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import mahalanobis
from sklearn.ensemble import IsolationForest

from nudge_core.anomalies import review
from nudge_core.anomalies.forest import fit_forest, score_forest
from nudge_core.anomalies.grades import grade_purchases
from nudge_core.anomalies.mahalanobis import CHI_SQUARED_99, fit_ellipse
from nudge_core.anomalies.modified_z import MAX_SCORE, fit_spread
from nudge_core.anomalies.outliers import type_outliers
from nudge_core.anomalies.peers import pool_segments
from nudge_core.features.entries import code_entries
from nudge_core.features.fingerprints import purchase_mix
from nudge_core.features.purchases import code_purchases
from nudge_core.numeric import dtw
from nudge_core.taxonomy import Taxonomy
from tests.core.frames import typed


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_modified_z_by_hand_and_without_spread():
    assert fit_spread(np.array([1.0, 2, 3, 4, 100])).score(np.array([100, np.nan])) == pytest.approx([0.6745 * 97, 0])
    tied = np.array([0.0, 0, 0, 0, 5])
    assert fit_spread(tied).score(tied).tolist() == [0, 0, 0, 0, MAX_SCORE]
    assert fit_spread(tied, floor=10).score(tied)[-1] == 0.5


def test_mahalanobis_agrees_with_scipy():
    values = normal(80, 4) @ normal(4, 4)
    precision = np.linalg.inv(np.cov(values.T))
    expected = [mahalanobis(row, values.mean(axis=0), precision) ** 2 for row in values]
    assert fit_ellipse(values).score(values) == pytest.approx(expected)
    assert CHI_SQUARED_99[1:] == pytest.approx(stats.chi2.ppf(0.99, [1, 2, 3, 4]))


@pytest.mark.parametrize("values", [normal(1, 4), np.ones((30, 4)), normal(30, 4) * [1, np.nan, 0, 1]])
def test_mahalanobis_flags_nobody_among_one_tied_or_incomplete_peers(values):
    ellipse = fit_ellipse(values, floor=0.04, trim=0.02)
    assert (ellipse.score(values) <= 1.5 * ellipse.threshold).all()


@pytest.mark.parametrize("rows", [2, 40, 600])
def test_the_forest_kernel_equals_scikit_learn(rows):
    values, fresh = normal(rows, 4).round(1), 2 * normal(50, 4)
    expected = -IsolationForest(random_state=3).fit(values).score_samples(fresh)
    assert score_forest(fit_forest(values, seed=3), fresh) == pytest.approx(expected)


@pytest.mark.parametrize("band", [1, 7])
def test_the_dtw_kernels_equal_tslearn(band):
    from tslearn.barycenters import dtw_barycenter_averaging_petitjean
    from tslearn.metrics import cdist_dtw

    series, limit = normal(15, 8, 2), {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": band}
    assert dtw.distances(series, series[:4], band) == pytest.approx(cdist_dtw(series, series[:4], **limit))
    expected = dtw_barycenter_averaging_petitjean(series, max_iter=3, metric_params=limit)
    assert dtw.barycenter(series, band, steps=3) == pytest.approx(expected)


def test_a_small_group_is_pooled_with_its_nearest():
    segments = np.repeat([0, 1, 2], [60, 60, 3])
    pools = pool_segments(np.array([[0.0], [10], [9]])[segments], segments, min_peers=50)
    assert [set(segments[pools[segment]]) for segment in (0, 1, 2)] == [{0}, {1}, {1, 2}]


def test_outlier_types():
    kinds = type_outliers(np.array([9, 1, 9]), np.array([1, 9, 9]), 5, 5).tolist()
    assert kinds == ["high_income_low_spending", "low_income_high_spending", "isolated"]


def test_the_queue_takes_the_strange_purchase_and_leaves_fares_abroad(con):
    rng, columns = np.random.default_rng(0), ("customer_id", "timestamp", "amount", "mcc", "country")

    def ordinary(month):
        moments = pd.Timestamp(month) + pd.to_timedelta(rng.integers(0, 27, 2000) * 24 + rng.uniform(9, 20, 2000), "h")
        return list(
            zip(
                rng.integers(0, 40, 2000),
                moments,
                -rng.lognormal(3, 0.5, 2000),
                rng.choice([5411, 5812], 2000),
                ["BR"] * 2000,
                strict=True,
            )
        )

    fares = [(1, pd.Timestamp("2025-02-10 05:00") + pd.Timedelta(minutes=5 * i), -3.0, 4111, "GB") for i in range(12)]
    strange = (2, pd.Timestamp("2025-02-11 03:00"), -900.0, 5944, "US")
    habits = purchase_mix(code_purchases(code_entries(typed(con, ordinary(date(2025, 1, 1)), columns), Taxonomy())))
    rows = code_entries(typed(con, [*ordinary(date(2025, 2, 1)), *fares, strange], columns), Taxonomy())
    graded = grade_purchases(code_purchases(rows), habits)
    queue = review.review_queue(con, rows, graded, review.fit_review(graded, 0), size=20)
    assert len(queue) == 20
    assert queue["amount"][0].as_py() == -900
    assert "large for this customer" in queue["reason"][0].as_py()
    assert "transport" not in queue["category"].to_pylist()
