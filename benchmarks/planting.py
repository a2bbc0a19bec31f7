"""Troubles planted in a real bank's transactions."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.projects import results
from nudge_core.synthetic.people import TROUBLES

MIN_SPENDING_MONTHS = 7


def plant_troubles(source: Path, folder: Path, seed: int, share: float = 0.2) -> None:
    """Copy a finished project's transactions, with troubles in its last months for `share` of the steady customers.

    A trouble is planted only where it can happen: an income drop needs an income, and a card surge a card.
    """
    rng = np.random.default_rng(seed)
    rows = results(source).sql("FROM transactions ORDER BY ALL").df()
    months = sorted(rows.month.unique())[-12:]
    window = rows[rows.month >= months[0]]
    active = window.groupby("customer_id").month.nunique()
    recent = window[window.month >= months[-3]].groupby("customer_id").month.nunique()
    spending = window[window.amount < 0].groupby("customer_id").month.nunique().reindex(active.index)
    steady = active.index[(spending >= MIN_SPENDING_MONTHS) & (recent.reindex(active.index) == 3)]
    is_income = window.category == "income"
    basis = window[is_income] if is_income.any() else window.assign(amount=-window.amount)
    scale = basis.groupby("customer_id").amount.sum() / active
    steady = steady[scale.reindex(steady) > 0]
    impossible = {"income_drop": not is_income.any(), "card_surge": not (rows.instrument == "credit_card").any()}
    truth = pd.DataFrame({"customer_id": active.index, "role": "untouched", "category": None, "ends": months[-1]})
    truth = truth.set_index("customer_id")
    shares = window[~is_income & (window.amount < 0)].category.value_counts(normalize=True)
    categories = [c for c in shares.index if c not in ("unclassified", "debt", "fees_taxes", "health", "education")]

    added = []
    for customer in rng.choice(steady, round(share * len(steady)), replace=False):
        role, strength = rng.choice([t for t in TROUBLES if not impossible.get(t)]), rng.random()
        category = "debt" if role == "debt_growth" else rng.choice(categories)
        truth.loc[customer, ["role", "category"]] = role, category
        own = rows.customer_id == customer
        lately = own & (rows.month >= months[-3])
        extra = {}
        if role == "income_drop":
            rows.loc[lately & (rows.category == "income"), "amount"] *= 0.75 - 0.4 * strength
        elif role == "card_surge":
            rows.loc[lately & (rows.instrument == "credit_card"), "amount"] *= 1.7 + 1.1 * strength
        elif role == "category_rise":
            extra = dict.fromkeys(months[-3:], 0.12 + 0.18 * strength)
        elif role == "debt_growth":
            extra = {month: (step + 1) * (0.02 + 0.025 * strength) for step, month in enumerate(months[-6:])}
        else:
            extra = dict.fromkeys(rows.month[own].unique(), 0.3 + 0.4 * strength)
        added += [(customer, month, -size * scale[customer], category) for month, size in extra.items()]

    planted = pd.DataFrame(added, columns=["customer_id", "timestamp", "amount", "category"])
    (folder / "transactions").mkdir(parents=True)
    pd.concat([rows.drop(columns="month"), planted]).to_parquet(folder / "transactions" / "all.parquet")
    truth.reset_index().to_parquet(folder / "truth.parquet")
    results(source).sql("SELECT DISTINCT customer_id, birth_date, gender FROM customers").df().to_parquet(
        folder / "customers.parquet"
    )
