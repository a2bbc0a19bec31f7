"""The customers of the raw bank: those of the clean one, with names, paydays, bills and two more troubles."""

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array
from nudge_core.synthetic import people as clean
from nudge_core.synthetic.high_street import full_names, invented, pick
from nudge_core.synthetic.shops import CATEGORIES
from nudge_core.synthetic.wording import STYLES

RAW_TROUBLES = ("gambling_rise", "card_revolving")
NEVER = 10_000
# Merchant, label, code, price, share of customers, and its text on a card.
PLANS = pd.DataFrame(
    [
        ("NETFLIX", "leisure.streaming", "4899", 44.9, 0.45, "NETFLIX.COM"),
        ("SPOTIFY", "leisure.streaming", "5815", 21.9, 0.35, "EBN*SPOTIFY "),
        ("CINEBOXE", "leisure.streaming", "5815", 27.9, 0.15, "CINEBOXE*"),
        ("SMART FIT", "health.gym", "7997", 119.9, 0.15, "SMARTFIT "),
        ("NUVEMAX", "lifestyle", "5734", 14.9, 0.15, "PG *NUVEMAX "),
        ("CLUBE DO GRAO", "food.groceries", "5499", 69.0, 0.06, "VINDI*CLUBEDOGRAO"),
    ],
    columns=["merchant", "label", "mcc", "price", "share", "text"],
)


def draw_households(plan: clean.BankPlan) -> tuple[pd.DataFrame, Array]:
    """`cushion` is the lowest balance that each aims for in a month, as a share of income."""
    (people, tastes), n = clean.draw_people(plan), plan.customers
    rng = np.random.default_rng([plan.seed, 3])
    is_plain = (people.role == "healthy") & (people.joined == 0) & (people.left == plan.months - 1)
    is_troubled = is_plain & (rng.random(n) < plan.trouble_share * len(RAW_TROUBLES) / len(clean.TROUBLES))
    role = people.role.where(~is_troubled, rng.choice(RAW_TROUBLES, n))
    is_retired = (people.age > 63) & (people.income_swing < 0.1)
    is_tight = rng.random(n) < np.where(people.kind.isin(("deficit", "young")), 0.15, 0.03)
    return people.assign(
        role=role,
        category=people.category.replace("communication", "leisure"),  # which is one fixed bill here
        name=full_names(rng, n),
        style=rng.integers(0, STYLES, n),
        pay=np.select(
            [people.income_swing > 0.1, is_retired, rng.random(n) < 0.35], ["fees", "pension", "twice"], "once"
        ),
        payday=rng.choice([1, 5, 5, 5, 7, 28], n),
        employer=invented(rng, n) + " " + pick(rng, "LTDA SA SERVICOS LOGISTICA", n),
        has_card=(rng.random(n) < 0.8) | role.isin(("card_surge", "card_revolving", "refunds")),
        has_second_account=(rng.random(n) < 0.2) | ((role == "own_transfers") & (rng.random(n) < 0.5)),
        gambles=rng.random(n) < 0.08,
        bill_day=rng.choice([8, 10, 12, 15], n),
        cushion=np.where(is_tight, rng.uniform(-0.2, -0.03, n), rng.uniform(0.35, 1.2, n)),
    ), tastes


def draw_subscriptions(people: pd.DataFrame, plan: clean.BankPlan) -> pd.DataFrame:
    """A row for each plan that a cardholder ever has. It `starts` at step 0 if they always had it."""
    rng, parts = np.random.default_rng([plan.seed, 4]), []
    for offer in PLANS.itertuples(index=False):
        person = people.index[people.has_card & (rng.random(len(people)) < offer.share)].to_numpy()
        count = len(person)
        starts = np.where(rng.random(count) < 0.2, rng.integers(0, plan.months, count), 0)
        rises = np.where(rng.random(count) < 0.15, starts + rng.integers(4, 4 + plan.months, count), NEVER)
        held = {"person": person, "day": rng.integers(1, 29, count), "starts": starts, "rises": rises}
        parts.append(pd.DataFrame(held | offer._asdict()).drop(columns="share"))
    return pd.concat(parts, ignore_index=True)


def draw_bills(people: pd.DataFrame, tastes: Array, plan: clean.BankPlan) -> pd.DataFrame:
    """What each pays from their account on a fixed day, `every` so many months. `swing` is how much it varies."""
    rng, n = np.random.default_rng([plan.seed, 5]), len(people)
    budget = pd.DataFrame(tastes, columns=CATEGORIES.index).mul(people.income * people.spend_rate, axis=0)
    owner = rng.random(n) < 0.25
    landlord = full_names(rng, n).where(owner, "IMOBILIARIA " + invented(rng, n))
    bills = [
        ("home.rent", landlord, np.where(owner, "pix_out", "boleto"), 0.65 * budget.home, 1, 0, 1),
        ("home.utilities", pick(rng, "ENEL CEMIG COPEL ELETROVALE", n), "auto", 0.12 * budget.home, 1, 0.12, 1),
        ("home.utilities", pick(rng, "SABESP COPASA HIDROSERRA", n), "auto", 0.05 * budget.home, 1, 0.1, 1),
        ("home.insurance", invented(rng, n) + " SEGUROS", "boleto", 0.12 * budget.home, 0.25, 0, 3),
        ("communication", pick(rng, "VIVO CLARO TIM LIGANET", n), "auto", 0.8 * budget.communication, 1, 0, 1),
        ("education", "COLEGIO " + invented(rng, n), "boleto", 0.8 * budget.education, 1, 0, 1),
        ("unclassified.card_bill", "NU PAGAMENTOS SA", "boleto", 0.04 * people.income, 0.15, 0.25, 1),
        ("unclassified.giving", "IGREJA " + invented(rng, n), "pix_out", 0.03 * people.income, 0.08, 0, 1),
    ]
    parts = [
        pd.DataFrame({"person": people.index, "label": label, "merchant": merchant, "rail": rail, "price": price})
        .assign(day=rng.integers(6, 26, n), swing=swing, every=every, phase=rng.integers(0, every, n))
        .loc[(rng.random(n) < share) & (price > 1)]
        for label, merchant, rail, price, share, swing, every in bills
    ]
    return pd.concat(parts, ignore_index=True)
