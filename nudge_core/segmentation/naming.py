"""A segment's name, description and action, from what most of its members are and most other customers aren't."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import pandas as pd

from nudge_core.ingest import mcc
from nudge_core.numeric.arrays import Array
from nudge_core.taxonomy import Taxonomy

# All that a name says holds for this share of the members at once.
MOST = 0.6
# A trait tells a segment apart if it is this much commoner there than among the other customers.
MIN_CONTRAST = 0.2
CANDIDATES = 6


@dataclass(frozen=True)
class Trait:
    """A customer has it whose `column` is past `bound` in `direction`: a multiple of the median, if `is_relative`.

    `words` go before the noun, are the noun, or follow it. `fact` completes "80% ...", given the bound.
    """

    words: str
    place: Literal["before", "noun", "after"]
    fact: str
    column: str
    direction: int
    bound: float
    action: str
    is_relative: bool = False
    weight: float = 1.0

    def limit(self, measures: pd.DataFrame) -> float:
        if not self.is_relative:
            return self.bound
        limit = self.bound * measures[self.column].median()
        is_share = self.column.endswith("_share_mean") or "=" in self.column
        return max(limit, 0.05) if is_share else limit  # more than next to nothing is still little


def _category_traits(taxonomy: Taxonomy, weight: float) -> list[Trait]:
    return [
        Trait(
            f"with high {words} spending",
            "after",
            f"put over {{:.0%}} of their spending into {words.replace('unclassified', 'payments without a category')}",
            f"{category}_share_mean",
            *(1, 1.3, f"Offer help with {words} spending.", True, weight),
        )
        for category in (*taxonomy.named, "unclassified")
        for words in [category.replace("_", " and ")]
    ]


# fmt: off
PEER_TRAITS = (
    Trait("on very high incomes", "after", "receive over {:,.0f} a month", "revenue_mean", 1, 3.5,
          "Offer advice on wealth.", True, 3),
    Trait("on high incomes", "after", "receive over {:,.0f} a month", "revenue_mean", 1, 1.4,
          "Offer ways to invest.", True, 1.5),
    Trait("on above-average incomes", "after", "receive over {:,.0f} a month", "revenue_mean", 1, 1.0,
          "Offer ways to invest.", True, 0.9),
    Trait("on low incomes", "after", "receive under {:,.0f} a month", "revenue_mean", -1, 0.75,
          "Keep fees low; suggest small goals.", True, 2),
    Trait("who spend more than they earn", "after", "spend more than they receive", "result_rate", -1, 0,
          "Help to balance the month.", weight=2),
    Trait("with money left over", "after", "have over {:.0%} of their income left", "result_rate", 1, 0.05,
          "Suggest a use for what is left over."),
    Trait("savers", "noun", "invest over {:.0%} of their income", "investment_rate", 1, 0.08,
          "Recognize the habit.", weight=2),
    Trait("borrowers", "noun", "put over {:.0%} of their spending into debt", "debt_share_mean", 1, 0.08,
          "Offer cheaper credit, not more of it.", weight=2),
    Trait("young", "before", "are under {:.0f}", "age", -1, 35, "Start good habits early.", weight=1.5),
    Trait("older", "before", "are over {:.0f}", "age", 1, 55, "Keep things simple and safe."),
    Trait("who pay mostly by card", "after", "put over {:.0%} of their spending on a card", "card_rate", 1, 0.5,
          "Offer card limits and reminders.", weight=0.7),
    Trait("who hardly use a card", "after", "put under {:.0%} of their spending on a card", "card_rate", -1, 0.05,
          "Show their budget from the account alone.", weight=0.7),
    Trait("big spenders", "noun", "spend over {:,.0f} a month", "expenses_mean", 1, 1.5, "Offer a budget.", True, 0.5),
    Trait("light spenders", "noun", "spend under {:,.0f} a month", "expenses_mean", -1, 0.6,
          "Find out what is missing.", True, 0.5),
    Trait("very light spenders", "noun", "spend under {:,.0f} a month", "expenses_mean", -1, 0.25,
          "Find out what is missing.", True, 0.5),
)
LIFESTYLE_TRAITS = (
    Trait("with varied tastes", "after", "use over {:.0f} kinds of shop", "breadth", 1, 1.15,
          "Offer a summary by category.", True),
    Trait("who keep to few kinds of shop", "after", "use under {:.0f} kinds of shop", "breadth", -1, 0.8,
          "Tailor offers to their few kinds of shop.", True),
    Trait("who make large purchases", "after", "average over {:,.0f} a purchase", "purchase_size", 1, 1.3,
          "Offer purchase protection.", True),
    Trait("who make small purchases", "after", "average under {:,.0f} a purchase", "purchase_size", -1, 0.75,
          "Offer round-up saving.", True),
    Trait("frequent", "before", "made over {:,.0f} purchases", "frequency", 1, 1.2, "Reward everyday use.", True),
    Trait("occasional", "before", "made under {:,.0f} purchases", "frequency", -1, 0.7,
          "Give a reason to come back.", True),
    Trait("lapsed", "before", "have bought nothing for {:.0f} days", "recency_days", 1, 60, "Ask what changed."),
    # The largest segment holds the median, so its members are never far above it.
    Trait("who use many kinds of shop", "after", "use over {:.0f} kinds of shop", "breadth", 1, 0.8,
          "Offer a summary by category.", True, 0.3),
    Trait("regular", "before", "made over {:,.0f} purchases", "frequency", 1, 0.7, "Reward everyday use.", True, 0.2),
)
# fmt: on


def peer_traits(taxonomy: Taxonomy) -> list[Trait]:
    return [*PEER_TRAITS, *_category_traits(taxonomy, weight=0.4)]


def _habit_words(habit: str) -> tuple[str, str]:
    """For a name, and for its description. A merchant category code goes by what it sells."""
    block, _, value = habit.partition("=")
    if block in ("state", "country"):
        return f"shop in {value}", f"in {value}"
    if block != "kind":
        return f"pay by {value}", f"by {value}"
    if not value.isdecimal():
        return f"buy {value}", f"on {value}"
    kinds = [mcc.look_up([int(value)], ranges)[0] for ranges in (mcc.SUBCATEGORY_RANGES, mcc.RANGES)]
    kind = (kinds[0] or kinds[1] or "other things").replace("_", " and ")
    return f"spend on {kind}", f"under the merchant code {value} ({kind})"


def lifestyle_traits(taxonomy: Taxonomy, habits: Iterable[str]) -> list[Trait]:
    """`habits` are the columns of `commonest_shares`."""
    favourites = [
        Trait(
            f"who often {doing}",
            "after",
            f"make over {{:.0%}} of their purchases {how.replace('{', '{{').replace('}', '}}')}",
            *(habit, 1, 1.3, "Tailor offers to it.", True),
        )
        for habit in habits
        if habit.partition("=")[2] not in taxonomy.spending
        for doing, how in [_habit_words(habit)]
    ]
    return [*_category_traits(taxonomy, weight=1.3), *favourites, *LIFESTYLE_TRAITS]


def _phrase(traits: Sequence[Trait]) -> str:
    before, nouns, after = ([t.words for t in traits if t.place == place] for place in ("before", "noun", "after"))
    after.sort(key=lambda words: (words.startswith("who "), words.startswith("with ")))
    if len(after) == 2 and after[0].split()[0] == after[1].split()[0]:
        after[1] = "and " + after[1].partition(" ")[2]
    phrase = " ".join([*before, *(nouns or ["customers"]), *after])
    return phrase[0].upper() + phrase[1:]


def _names(has: pd.DataFrame, is_member: Array, traits: Sequence[Trait]) -> dict[str, list[int]]:
    """Every true name of a segment with its traits, the most telling first."""
    inside, outside = has[is_member].mean(), has[~is_member].mean()
    contrast = (inside - outside).where((inside >= MOST) & (inside - outside >= MIN_CONTRAST)).dropna()
    strength = (contrast * [traits[index].weight for index in contrast.index]).nlargest(CANDIDATES)
    choices = [
        list(choice)
        for size in (2, 1)
        for choice in combinations(strength.index, size)
        if len({traits[index].column for index in choice}) == len({traits[index].words for index in choice}) == size
        and sum(traits[index].place == "noun" for index in choice) < 2
        and has.loc[is_member, list(choice)].all(axis=1).mean() >= MOST
    ]
    choices.sort(key=lambda choice: -strength[choice].sum())
    return {_phrase([traits[index] for index in choice]): choice for choice in choices}


def describe_segments(
    measures: pd.DataFrame, segments: Array, ids: Iterable[int], traits: Sequence[Trait], earlier: Mapping[int, str]
) -> pd.DataFrame:
    """A `name`, `description` and `action` for each of the `ids`. An `earlier` name stays for as long as it is true."""
    values = measures.astype(float).reset_index(drop=True)
    limits = [trait.limit(values) for trait in traits]
    has = pd.DataFrame({n: t.direction * (values[t.column] - limits[n]) > 0 for n, t in enumerate(traits)})
    rows: list[tuple[str, str, str]] = []
    for segment in ids:
        is_member = segments == segment
        names = _names(has, is_member, traits)
        free = [name for name in names if name not in {row[0] for row in rows}] or list(names)
        if not free:
            rows.append(("Mixed customers", "Nothing sets most of them apart from the others.", "No special action."))
            continue
        name = earlier[segment] if earlier.get(segment) in free else free[0]
        facts = [
            f"{has[n][is_member].mean():.0%} {traits[n].fact.format(limits[n])}, "
            f"against {has[n][~is_member].mean():.0%} of the others."
            for n in names[name]
        ]
        rows.append((name, " ".join(facts), traits[names[name][0]].action))
    return pd.DataFrame(rows, columns=["name", "description", "action"], dtype="str")
