"""The customers of a synthetic bank, and the truth about each."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from nudge_core.months import shift
from nudge_core.numeric.arrays import Array
from nudge_core.synthetic.shops import CATEGORIES, LIFESTYLES

# The paper's five groups and their sizes. The other figures are ours.
KINDS = pd.DataFrame(
    [
        ("deficit", 639, 4_200, 43, 0.90, 0.22, 0.00, 0.66),
        ("young", 837, 1_900, 25, 0.90, 0.02, 0.01, 0.34),
        ("average", 1_138, 5_200, 46, 0.80, 0.04, 0.04, 0.44),
        ("savers", 47, 9_500, 54, 0.52, 0.00, 0.36, 0.40),
        ("wealthy", 18, 42_000, 52, 0.62, 0.00, 0.12, 0.62),
    ],
    columns=["kind", "size", "income", "age", "spend_rate", "debt_rate", "invest_rate", "card_rate"],
)
TROUBLES = ("category_rise", "chronic_excess", "debt_growth", "income_drop", "card_surge")
DECOYS = ("own_transfers", "refunds", "newcomer")
TROUBLED_CATEGORIES = ("leisure", "lifestyle", "personal", "communication", "transport", "food")
TROUBLE_MONTHS = 3


@dataclass(frozen=True)
class BankPlan:
    """`noise` scales the month-to-month swings, and `variety` the differences in taste."""

    customers: int = 2_679
    months: int = 18
    start: date = date(2025, 1, 1)
    seed: int = 0
    transactions_per_month: int = 126
    trouble_share: float = 0.10
    decoy_share: float = 0.06
    fraud_share: float = 0.0
    noise: float = 1.0
    variety: float = 1.0

    @property
    def calendar(self) -> list[date]:
        return [shift(self.start, step) for step in range(self.months)]


def draw_people(plan: BankPlan) -> tuple[pd.DataFrame, Array]:
    """One row for each customer, and each one's shares of spending by category. Months are counted from zero."""
    rng, n = np.random.default_rng([plan.seed, 0]), plan.customers

    def vary(spread: float) -> Array:
        return rng.lognormal(0, spread, n)

    kind = np.searchsorted(KINDS["size"].cumsum() / KINDS["size"].sum(), (rng.permutation(n) + 0.5) / n)
    people = KINDS.drop(columns="size").iloc[kind].reset_index(drop=True)
    plain = 1 - plan.trouble_share - plan.decoy_share
    chances = [plain, *[plan.trouble_share / len(TROUBLES)] * len(TROUBLES), *[plan.decoy_share / 3] * len(DECOYS)]
    role = rng.choice(["healthy", *TROUBLES, *DECOYS], n, p=chances)
    is_plain, last = role == "healthy", plan.months - 1
    joined = np.where(is_plain & (rng.random(n) < 0.05), rng.integers(0, plan.months, n), 0)
    joined = np.where(role == "newcomer", np.maximum(last - rng.integers(0, 4, n), 0), joined)
    ends = np.where(rng.random(n) < 0.6, last, rng.integers(min(11, last), last + 1, n))
    people = people.assign(
        customer_id=np.char.zfill(np.arange(1, n + 1).astype(str), 8),
        role=role,
        income=(people.income * vary(0.28)).round(2),
        age=np.clip(people.age + rng.normal(0, np.where(people.kind == "young", 3.5, 10)), 18, 85),
        spend_rate=people.spend_rate * vary(0.06),
        debt_rate=people.debt_rate * vary(0.3) * ((people.kind == "deficit") | (rng.random(n) < 0.45)),
        invest_rate=people.invest_rate * vary(0.3) * ((people.invest_rate > 0.1) | (rng.random(n) < 0.6)),
        card_rate=np.clip(people.card_rate + rng.normal(0, 0.1, n), 0.1, 0.9),
        income_swing=np.where(rng.random(n) < 0.18, rng.uniform(0.15, 0.35, n), 0.015),
        lifestyle=rng.integers(0, LIFESTYLES, n),
        pace=vary(0.25),
        joined=joined,
        left=np.where(is_plain & (rng.random(n) < 0.03), rng.integers(joined, plan.months), last),
        starts=np.where(role == "chronic_excess", 0, ends - np.where(role == "debt_growth", 5, TROUBLE_MONTHS - 1)),
        ends=np.where(role == "chronic_excess", last, ends),
        strength=rng.random(n),
        category=rng.choice(TROUBLED_CATEGORIES, n),
        subscribes_in=rng.integers(0, 8 * plan.months, n),
        price_rises_in=rng.integers(3, 3 + 8 * plan.months, n),
    )
    tastes = CATEGORIES.share.to_numpy() * rng.lognormal(0, 0.35 * plan.variety, (n, len(CATEGORIES)))
    tastes[:, CATEGORIES.index.get_loc("education")] *= rng.random(n) < 0.4
    return people, tastes / tastes.sum(axis=1, keepdims=True)


def customer_file(people: pd.DataFrame, plan: BankPlan) -> pd.DataFrame:
    """What the bank would know of them."""
    rng, n = np.random.default_rng([plan.seed, 1]), len(people)
    start = np.datetime64(plan.start, "D")
    tenure = (rng.random(n) * np.minimum(people.age - 18, 25) * 365 + 30).astype("timedelta64[D]")
    joined = (np.datetime64(plan.start, "M") + people.joined.to_numpy()).astype("datetime64[D]")
    return pd.DataFrame(
        {
            "customer_id": people.customer_id,
            "birth_date": start - (people.age.to_numpy() * 365.25).astype("timedelta64[D]"),
            "gender": rng.choice(["female", "male"], n),
            "marital_status": np.where(rng.random(n) < np.clip((people.age - 20) / 35, 0, 0.7), "married", "single"),
            "education": np.clip(np.log(people.income / 500) + rng.normal(0, 0.9, n), 1, 5).round().astype(int),
            "income": (people.income * rng.lognormal(0, 0.1, n)).round(2),
            "income_profile": np.digitize(people.income, [2_500, 6_000, 15_000]) + 1,
            "customer_since": np.where(people.joined > 0, joined, start - np.asarray(tenure)),
            "accounts": 1 + rng.poisson(0.5, n),
        }
    )


def ground_truth(people: pd.DataFrame, plan: BankPlan, more_troubles: tuple[str, ...] = ()) -> pd.DataFrame:
    """Each customer's kind and role. A trouble runs from `starts` to `ends`, and is to be named by `ends`."""
    first, is_troubled = np.datetime64(plan.start, "M"), people.role.isin(TROUBLES + more_troubles)
    return people[["customer_id", "kind", "role", "lifestyle"]].assign(
        category=people.category.where(people.role.isin(("category_rise", "chronic_excess"))),
        **{
            c: pd.Series((first + people[c].to_numpy()).astype("datetime64[s]")).where(is_troubled)
            for c in ("starts", "ends")
        },
    )
