"""What is said about segments: their names, whether they are real, and who is fading."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from nudge_core.features.fingerprints import CYCLES
from nudge_core.months import month_range
from nudge_core.numeric import arrays
from nudge_core.segmentation import space
from nudge_core.segmentation.algorithms.interface import Points
from nudge_core.segmentation.clustering import assign, fit_clustering, stability
from nudge_core.segmentation.comparison import compare_algorithms
from nudge_core.segmentation.fading import fit_fading, momentum
from nudge_core.segmentation.lifestyle import fit_lifestyle_space, lifestyle_values
from nudge_core.segmentation.naming import PEER_TRAITS, describe_segments, lifestyle_traits
from nudge_core.taxonomy import Taxonomy

TRAITS = [trait for trait in PEER_TRAITS if trait.column in ("age", "revenue_mean", "debt_share_mean")]


def described(*groups, earlier=None):
    rows = pd.DataFrame([row for group in groups for row in group], columns=["age", "revenue_mean", "debt_share_mean"])
    segments = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return describe_segments(rows, segments, range(len(groups)), TRAITS, earlier or {})


def test_a_name_holds_for_most_members_and_tells_them_from_the_rest():
    young = [(25, 1000, 0)] * 8 + [(50, 4000, 0)] * 2
    # A trait of each half would do for the median member, and be true of nobody together.
    mixed = [(25, 4000, 0)] * 5 + [(45, 1000, 0)] * 5
    found = described(young, [(45, 4000, 0.2)] * 10, mixed)
    assert found.name.tolist() == ["Young customers on low incomes", "Borrowers", "Mixed customers"]
    assert found.description[0] == (
        "80% receive under 3,000 a month, against 25% of the others. 80% are under 35, against 25% of the others."
    )


def test_a_name_is_kept_only_while_it_is_true():
    groups = [(25, 1000, 0)] * 5, [(45, 4000, 0.2)] * 6
    found = described(*groups, earlier={0: "Young customers", 1: "Older borrowers"})
    assert found.name.tolist() == ["Young customers", "Borrowers"]


def test_a_majority_and_a_favourite_kind_of_shop_are_named_in_plain_words():
    habits = ["kind=4121", "kind=4111"]
    traits = [t for t in lifestyle_traits(Taxonomy(), habits) if t.column in ("breadth", *habits)]
    rows = pd.DataFrame([(30, 0, 0)] * 12 + [(10, 0, 0)] * 3 + [(20, 0.3, 0.3)] * 3, columns=["breadth", *habits])
    found = describe_segments(rows, np.repeat([0, 1, 2], [12, 3, 3]), range(3), traits, {})
    assert found.name.tolist() == [
        "Customers who use many kinds of shop",
        "Customers who keep to few kinds of shop",
        "Customers who often spend on fares and keep to few kinds of shop",
    ]


def test_one_odd_customer_is_no_lifestyle():
    rng = np.random.default_rng(0)
    kind = np.arange(600) % 3
    rows = pd.DataFrame(rng.normal(0, 0.01, (600, len(CYCLES))), columns=CYCLES).assign(
        breadth=20, concentration=0.1, recency_days=1, frequency=500, monetary=9000, amount_mean=-18
    )
    mix = 0.1 * np.eye(3)[kind] + rng.normal(0, 0.01, (600, 3))
    mix[0] = -3
    rows["mix"] = arrays.to_lists(mix)
    values = lifestyle_values(rows, fit_lifestyle_space(rows, 3))
    assert adjusted_rand_score(kind, KMeans(3, n_init=5, random_state=0).fit_predict(values)) > 0.95


def test_cuts_through_one_cloud_are_called_arbitrary():
    cloud = np.random.default_rng(0).normal(size=(600, 3)) * [3, 1, 1]
    halves = (cloud[:, 0] > 0).astype(int)
    labels = {"cut": halves, "shaky": halves, "one": 0 * halves, "speck": (cloud[:, 0] > 6).astype(int)}
    assert compare_algorithms(cloud, labels, stability={"shaky": 0.3}).verdict.tolist() == [
        "arbitrary",
        "unstable",
        "one_group",
        "one_group",
    ]
    assert compare_algorithms(cloud + 8 * halves[:, None], {"apart": halves}).verdict.tolist() == ["distinct"]


def test_the_space_shrinks_a_direction_in_which_every_kind_varies():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 5, 500)
    values = np.column_stack([rng.normal(0, 1.6, 500), 3.2 * np.eye(5)[kind] + rng.normal(0, 0.4, (500, 5))])

    def between_share(model):
        found = space.project(model, values)
        return pd.DataFrame(found).groupby(kind).transform("mean").var().sum() / found.var(axis=0, ddof=1).sum()

    assert between_share(space.fit_pca(values, 0.8)) < 0.75 < 0.85 < between_share(space.fit_contrast(values, 0.8))


def test_the_search_passes_over_a_better_score_whose_clusters_do_not_come_back():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 3, 600)
    angle = rng.uniform(0, 2 * np.pi, 600)  # rings, which a mixture fits better the more pieces it may cut anywhere
    points = Points(3 * np.eye(3)[kind][:, :2] + np.column_stack([np.cos(angle), np.sin(angle)]))
    plain, steady = (fit_clustering(points, "gmm", {"max_k": 8}, search=True, must_be_stable=s) for s in (False, True))
    assert stability(plain, points) < 0.8 < stability(steady, points)
    assert adjusted_rand_score(kind, assign(steady, points).labels) > 0.7


MONTHS = month_range(date(2025, 1, 1), date(2025, 12, 1))


def activity(rows):
    frame = pd.DataFrame(rows, columns=["customer_id", "month", "frequency", "breadth"])
    return frame.assign(purchased=10.0, last_purchase=[datetime(m.year, m.month, 15) for m in frame.month])


def test_the_chance_of_going_quiet_is_the_true_one(con):
    """Someone who buys in a month with chance p is quiet for three with chance (1 - p) cubed."""
    rng, rates = np.random.default_rng(0), {"seldom": 0.25, "always": 0.95}
    rows = [
        (f"{kind}{n}", m, 1, 1) for kind, p in rates.items() for n in range(400) for m in MONTHS if rng.random() < p
    ]
    model = fit_fading(con, activity(rows), MONTHS[-1], MONTHS[0])
    found = momentum(con, activity(rows), MONTHS[-1], model).to_pandas()
    assert found.groupby(found.customer_id.str[:6]).quiet_chance.mean().tolist() == pytest.approx(
        [0, 0.75**3], abs=0.06
    )


def test_without_anyone_to_learn_from_fading_is_fewer_and_narrower_purchases(con):
    lately = {"fading": (4, 2), "fewer": (4, 5), "steady": (10, 5)}
    rows = activity([(who, m, *(now if m.month > 3 else (10, 5))) for who, now in lately.items() for m in MONTHS[:6]])
    found = momentum(con, rows, MONTHS[5], fit_fading(con, rows, MONTHS[5], MONTHS[0])).to_pylist()
    assert [tuple(row.values()) for row in found if row["is_fading"]] == [("fading", 0.4, 0.4, True, None)]
