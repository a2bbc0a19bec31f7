"""A second synthetic bank that shares no code or shape with the demo's, so that a result isn't one generator's.

It has few and lumpy purchases, Dirichlet tastes, tenants and owners, moods that last for months, fortnightly pay,
pay rises, and troubles of varying length.
"""

from pathlib import Path

import numpy as np
import pandas as pd

CATEGORIES = ["food", "home", "transport", "health", "education", "communication", "fees_taxes"]
CATEGORIES += ["personal", "leisure", "lifestyle", "unclassified"]
PURCHASES = np.array([16, 3, 7, 1.5, 0.7, 2, 1, 3, 3, 1.5, 2])
# Share of customers, income, age, spending, debt and investment over income, card share, and taste.
KINDS = {
    "deficit": (0.24, 3_600, 40, 0.85, 0.27, 0.0, 0.7, [24, 12, 13, 6, 3, 6, 4, 10, 8, 6, 8]),
    "young": (0.31, 1_700, 26, 0.85, 0.03, 0.0, 0.4, [27, 8, 14, 3, 6, 7, 2, 10, 12, 5, 6]),
    "average": (0.42, 4_800, 45, 0.72, 0.05, 0.05, 0.45, [25, 15, 13, 8, 5, 5, 4, 8, 7, 4, 6]),
    "savers": (0.02, 8_000, 55, 0.45, 0.0, 0.4, 0.3, [25, 17, 11, 11, 3, 5, 6, 7, 7, 3, 5]),
    "wealthy": (0.01, 35_000, 50, 0.55, 0.01, 0.2, 0.6, [16, 17, 10, 8, 8, 2, 7, 9, 12, 8, 3]),
}
ROLES = {
    "healthy": 0.79,
    **dict.fromkeys(["category_rise", "chronic_excess", "debt_growth", "income_drop", "card_surge"], 0.03),
    **dict.fromkeys(["own_transfers", "refunds", "newcomer"], 0.02),
}


def write_rough_bank(folder: Path, seed: int, n: int = 2_679, months: int = 14) -> None:
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(KINDS), n, p=[spec[0] for spec in KINDS.values()])
    _, income, age, spend, debt, invest, card, taste = (np.array(v) for v in zip(*map(KINDS.get, kind), strict=True))
    ids, role = np.array([f"r{i}" for i in range(n)]), rng.choice(list(ROLES), n, p=list(ROLES.values()))
    income = income * rng.lognormal(0, 0.35, n)
    debt = debt * rng.gamma(6, 1 / 6, n) * (rng.random(n) < np.where(kind == "deficit", 1, 0.4))
    card = rng.beta(10 * card, 10 * (1 - card))
    taste = rng.gamma(0.6 * taste)
    budget = (income * spend * rng.normal(1, 0.08, n))[:, None] * taste / taste.sum(axis=1, keepdims=True)
    rent = 0.15 * income * (rng.random(n) < 0.35)
    pay = rng.choice(["monthly", "fortnightly", "irregular"], n, p=[0.6, 0.15, 0.25])
    target, strength = rng.choice([2, 5, 7, 8, 9], n), rng.random(n)
    length = np.where(role == "category_rise", 3, rng.integers(3, 6, n))
    joined = np.where(role == "newcomer", months - rng.integers(1, 6, n), 0)
    mood = np.zeros(budget.shape)
    (folder / "transactions").mkdir(parents=True)

    for step, month in enumerate(pd.date_range("2025-01", periods=months, freq="MS")):
        into = np.maximum(step - (months - length) + 1, 0)
        size = {name: (role == name) & (into > 0) for name in ROLES}
        mood = 0.4 * mood + rng.normal(0, 0.12, budget.shape)
        means = budget * np.exp(mood) * (1 + 0.08 * np.cos(2 * np.pi * month.month / 12))
        means[:, 7:10] *= {12: 1.7, 7: 1.25, 1: 0.85}.get(month.month, 1)
        extra = size["category_rise"] * (0.12 + 0.18 * strength) + (role == "chronic_excess") * (0.17 + 0.15 * strength)
        cell = np.repeat(np.arange(means.size), rng.poisson(PURCHASES, means.shape).ravel())
        who, what = np.divmod(cell, len(CATEGORIES))
        amount = means.ravel()[cell] / PURCHASES[what] * rng.gamma(4, 1 / 4, len(cell))
        on_card = rng.random(len(cell)) < card[who]
        amount *= 1 + on_card * (size["card_surge"] * (0.7 + 1.1 * strength))[who]
        earned = income * np.select(
            [pay == "irregular", pay == "fortnightly"],
            [rng.gamma(12, 1 / 12, n), np.where((step + np.arange(n)) % 6 == 0, 3, 2) * 6 / 13],
            1 + 0.8 * (month.month == 12),
        )
        earned *= (1.05 if month.year > 2025 else 1) * (1 - size["income_drop"] * (0.25 + 0.4 * strength))
        everyone, names, returned = np.arange(n), np.array(CATEGORIES), (role == "refunds") * 0.6 * income
        parts = [
            (who, -amount, names[what], on_card),
            *[(everyone, -extra * income / 4, names[target], rng.random(n) < card) for _ in range(4)],
            (everyone, earned, "income", False),
            (everyone, -rent, "home", False),
            (everyone, -income * (debt + size["debt_growth"] * into * (0.03 + 0.03 * strength)), "debt", False),
            (everyone, -income * invest * rng.gamma(3, 1 / 3, n), "investment", False),
            (everyone, -income * (rng.random(n) < 0.08) * rng.uniform(0.3, 2, n), rng.choice(names, n), True),
            (everyone, -3 * income * size["own_transfers"], "transfer", False),
            # Bought in one month and refunded in the next.
            (everyone, returned * {months - 3: -1, months - 2: 1, months - 1: -1}.get(step, 0), "personal", True),
        ]
        columns = ("who", "amount", "category", "card")
        rows = pd.concat(pd.DataFrame(dict(zip(columns, part, strict=True))) for part in parts)
        rows = rows[(rows.amount.abs() > 0.01) & (joined[rows.who] <= step)]
        pd.DataFrame(
            {
                "customer_id": ids[rows.who],
                "timestamp": month + pd.to_timedelta(rng.integers(0, 28 * 86_400, len(rows)), "s"),
                "amount": rows.amount.to_numpy().round(2),
                "category": rows.category.to_numpy(),
                "instrument": np.where(rows.card, "credit_card", "account"),
            }
        ).to_parquet(folder / "transactions" / f"{month:%Y-%m}.parquet")

    people = {"age": np.clip(age + rng.normal(0, 8, n), 18, 90).round(), "education": rng.integers(1, 5, n)}
    people |= {"gender": rng.choice(["f", "m"], n), "marital_status": rng.choice(["single", "married", "other"], n)}
    pd.DataFrame({"customer_id": ids, "income": income.round(), **people}).to_parquet(folder / "customers.parquet")
    truth = {"customer_id": ids, "kind": kind, "role": role, "category": names[target], "ends": month}
    pd.DataFrame(truth).to_parquet(folder / "truth.parquet")
