"""What each segment is like, in original units, and a name and an action that follow from that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nudge_core.ingest import mcc
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import Taxonomy

# How far a segment's median must be from everyone's, in standard deviations, to be worth naming.
NOTABLE = 0.45


@dataclass(frozen=True)
class Trait:
    """Holds when the segment's median of `column` stands out in `direction`, and is past `bound` if there is one.

    `bound` is a multiple of everyone's median where `is_relative`. Of a column's traits, the first that holds serves.
    """

    words: str
    column: str
    direction: int
    action: str
    bound: float | None = None
    is_relative: bool = False
    weight: float = 1.0


def _category_traits(taxonomy: Taxonomy, weight: float) -> list[Trait]:
    return [
        Trait(f"{words}-heavy", f"{category}_share_mean", 1, f"Offer help with {words} spending.", weight=weight)
        for category in taxonomy.spending
        for words in [category.replace("_", " and ")]
    ]


def peer_traits(taxonomy: Taxonomy) -> list[Trait]:
    return [
        Trait("very high income", "revenue_mean", 1, "Offer advice on wealth.", 3.5, is_relative=True, weight=3),
        Trait("high income", "revenue_mean", 1, "Offer ways to invest.", 1.4, is_relative=True, weight=1.5),
        Trait("low income", "revenue_mean", -1, "Keep fees low; suggest small goals.", 0.7, is_relative=True, weight=2),
        Trait("in deficit", "result_rate", -1, "Help to balance the month.", 0, weight=2),
        Trait("in surplus", "result_rate", 1, "Suggest a use for what is left over.", 0.1),
        Trait("savers", "investment_rate", 1, "Recognize the habit.", 0.05, weight=2),
        Trait("leaning on credit", "debt_share_mean", 1, "Offer cheaper credit, not more of it.", 0.08, weight=1.5),
        Trait("young", "age", -1, "Start good habits early.", 35, weight=1.5),
        Trait("older", "age", 1, "Keep things simple and safe.", 55),
        Trait("card-heavy", "card_rate", 1, "Offer card limits and reminders.", 0.4, weight=0.7),
        Trait("high spending", "expenses_mean", 1, "Offer a budget.", 1.5, is_relative=True, weight=0.5),
        Trait("low spending", "expenses_mean", -1, "Find out what is missing.", 0.6, is_relative=True, weight=0.5),
        *_category_traits(taxonomy, weight=0.4),
    ]


def _in_words(value: str) -> str:
    """A merchant category code by what it sells."""
    if not value.isdecimal():
        return value
    kinds = [mcc.look_up([int(value)], ranges)[0] for ranges in (mcc.SUBCATEGORY_RANGES, mcc.RANGES)]
    return f"{(kinds[0] or kinds[1] or 'shops').replace('_', ' ')} (code {value})"


def lifestyle_traits(taxonomy: Taxonomy, habits: Iterable[str]) -> list[Trait]:
    """`habits` are the columns of `commonest_shares`."""
    favourites = [
        Trait(f"often {_in_words(value)}", habit, 1, "Tailor offers to it.", 1.3, True)
        for habit in habits
        if (value := habit.partition("=")[2]) not in taxonomy.spending
    ]
    return [
        *_category_traits(taxonomy, weight=1.3),
        *favourites,
        Trait("wide-ranging", "breadth", 1, "Offer a summary by category."),
        Trait("few kinds of shop", "concentration", 1, "Tailor offers to their few kinds of shop."),
        Trait("large purchases", "purchase_size", 1, "Offer purchase protection."),
        Trait("small purchases", "purchase_size", -1, "Offer round-up saving."),
        Trait("frequent", "frequency", 1, "Reward everyday use."),
        Trait("occasional", "frequency", -1, "Give a reason to come back."),
        Trait("lapsed", "recency_days", 1, "Ask what changed.", 60),
    ]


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
    profile: pd.DataFrame, measures: pd.DataFrame, segments: Array, traits: Sequence[Trait]
) -> pd.DataFrame:
    """Name each segment by its two most marked traits, and by three where two names would be the same."""
    everyone = measures.astype(float)
    medians = everyone.groupby(segments).median().reindex(profile.segment)
    found = [_traits_of(row, everyone, traits) for _, row in medians.iterrows()]
    names = [_words(held[:2]) for held in found]
    names = [_words(held[:3]) if names.count(name) > 1 else name for name, held in zip(names, found, strict=True)]
    actions = [held[0].action if held else "No special action." for held in found]
    return _named(profile, names, actions)


def _traits_of(segment: pd.Series, everyone: pd.DataFrame, traits: Sequence[Trait]) -> list[Trait]:
    """Measured in ranks, so that one very rich customer doesn't make every other difference look small."""
    strengths: dict[str, tuple[float, Trait]] = {}
    for trait in traits:
        values, own = everyone[trait.column].dropna().to_numpy(), segment[trait.column]
        if trait.column in strengths or not len(values) or np.isnan(own):
            continue
        rank = ((values < own).mean() + (values <= own).mean()) / 2
        strength = trait.direction * (rank - 0.5) * 12**0.5  # in standard deviations of a uniform rank
        bound = None if trait.bound is None else trait.bound * (np.median(values) if trait.is_relative else 1)
        if strength >= NOTABLE and (bound is None or trait.direction * (own - bound) > 0):
            strengths[trait.column] = (strength * trait.weight, trait)
    return [trait for _, trait in sorted(strengths.values(), key=lambda pair: -pair[0])]


def _words(traits: Sequence[Trait]) -> str:
    words = ", ".join(trait.words for trait in traits) or "average"
    return words[0].upper() + words[1:]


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
