"""What each segment is like, in original units, and a name and an action that follow from that."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.segmentation.naming import Trait, describe_segments


def peer_measures(features: pd.DataFrame) -> pd.DataFrame:
    shares = [column for column in features if column.endswith("_share_mean")]
    amounts = ["revenue_mean", "expenses_mean", "result_mean", "investments_mean", "card_expenses_mean"]
    return features[["age", "income", *amounts, *shares]].assign(
        result_rate=arrays.ratio(features.result_mean, features.revenue_mean, np.nan),
        investment_rate=arrays.ratio(features.investments_mean, features.revenue_mean, np.nan),
        card_rate=arrays.ratio(features.card_expenses_mean, features.expenses_mean, np.nan),
    )


def lifestyle_measures(fingerprints: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    shares = features.set_index("customer_id").filter(like="_share_mean")
    own = fingerprints[["customer_id", "breadth", "concentration", "recency_days", "frequency", "monetary"]]
    return (
        own.assign(purchase_size=-fingerprints.amount_mean).join(shares, on="customer_id").drop(columns="customer_id")
    )


def profile_segments(measures: pd.DataFrame, segments: Array, sizes: dict[int, int]) -> pd.DataFrame:
    """One row for each segment in `sizes`: its size, and the median of each measure among the customers given."""
    ids = pd.Index(sorted(sizes), name="segment", dtype="int32")
    profile = measures.astype(float).groupby(segments).median().reindex(ids)
    profile.insert(0, "customers", np.array([sizes[segment] for segment in ids], dtype=int))
    return profile.reset_index()


def name_by_traits(
    profile: pd.DataFrame,
    measures: pd.DataFrame,
    segments: Array,
    traits: Sequence[Trait],
    earlier: Mapping[int, str] | None = None,
) -> pd.DataFrame:
    found = describe_segments(measures, segments, profile.segment, traits, earlier or {})
    return _named(profile, found.name.tolist(), found.action.tolist()).assign(description=found.description)


# The first line that fits a segment: whether it has lapsed, and its least mean of the frequency and monetary scores.
RFM_NAMES = (
    (False, 4.5, "Champions", "Reward them, and ask them first about what is new."),
    (False, 3.0, "Loyal", "Keep them: recognize their custom and widen what they use."),
    (False, 0.0, "Promising", "Give them reasons to use you more."),
    (True, 3.0, "At Risk", "Reach out personally before they are gone."),
    (True, 0.0, "Hibernating", "Try one cheap reminder, then leave them be."),
)
# Among people who pay by card every day, two days without is the lowest recency score, and no lapse.
MIN_LAPSE_DAYS = 30


def name_by_rfm(profile: pd.DataFrame) -> pd.DataFrame:
    """Name each segment by its median scores."""
    has_lapsed = (profile.recency_score < 2.5) & (profile.recency_days >= MIN_LAPSE_DAYS)
    worth = (profile.frequency_score + profile.monetary_score).fillna(0) / 2
    lines = [
        next(line for line in RFM_NAMES if line[0] == lapsed and score >= line[1])
        for lapsed, score in zip(has_lapsed, worth, strict=True)
    ]
    return _named(profile, [line[2] for line in lines], [line[3] for line in lines])


def _named(profile: pd.DataFrame, names: list[str], actions: list[str]) -> pd.DataFrame:
    """Namesakes are told apart by what they typically spend."""
    spending = profile["monetary" if "monetary" in profile else "expenses_mean"].fillna(0)
    places = spending.groupby(np.array(names)).rank(method="first", ascending=False).astype(int)
    distinct = [
        {1: name, 2: f"{name} ({'higher' if place == 1 else 'lower'} spend)"}.get(
            names.count(name), f"{name} (spend tier {place})"
        )
        for name, place in zip(names, places, strict=True)
    ]
    named = profile.copy()
    named.insert(1, "name", pd.array(distinct, dtype="str"))
    named.insert(2, "action", pd.array(actions, dtype="str"))
    return named
