"""A synthetic retail bank of households, with known troubles and harmless look-alikes.

Each household has a type, its own tastes, a salary or irregular earnings, steady bills and noisy daily shopping.
Spending follows pay loosely, peaks with the Brazilian calendar and includes one-off purchases. Part of the surplus is
invested, and the card is paid the next month. Troubles last until the final month; truth.parquet says who has which.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

SPENDING = "food home transport health education communication personal leisure lifestyle fees_taxes debt unclassified"
CATEGORIES = np.array([*SPENDING.split(), "income", "investment", "transfer", "card_payment"])
FOOD, HOME, TRANSPORT, HEALTH, EDUCATION, PHONE, PERSONAL, LEISURE, LIFESTYLE, FEES, DEBT, OTHER = range(12)
INCOME, INVESTMENT, TRANSFER, CARD_PAYMENT = range(12, 16)
ROWS = np.array([30, 4, 14, 2.5, 0.3, 1.5, 7, 7, 3, 2, 0.6, 9])
VOLATILITY = np.array([0.14, 0.1, 0.22, 0.5, 0.06, 0.08, 0.4, 0.42, 0.55, 0.3, 0.1, 0.4])
CARD_AFFINITY = np.array([1.1, 0.35, 1.1, 1.0, 0.3, 0.7, 1.4, 1.3, 1.4, 0, 0, 0.5])
# Share of customers, median income, mean age, spending over income, card share, share of the surplus invested.
KINDS = {
    "credit_reliant": (0.24, 3_800, 41, 1.05, 0.62, 0.05),
    "young_low_income": (0.31, 2_000, 26, 0.94, 0.34, 0.15),
    "average": (0.41, 5_500, 44, 0.86, 0.46, 0.40),
    "saver": (0.03, 10_000, 52, 0.56, 0.42, 0.90),
    "very_high_income": (0.01, 42_000, 50, 0.66, 0.62, 0.70),
}
BUDGETS = np.array(  # One row per kind, one column per spending category.
    [
        [21, 19, 10, 5, 3, 4, 6, 5, 3, 4, 15, 9],
        [28, 16, 12, 3, 6, 5, 8, 8, 3, 2, 5, 12],
        [22, 23, 11, 7, 6, 3, 6, 6, 3, 4, 7, 10],
        [19, 22, 10, 10, 6, 3, 6, 9, 4, 6, 2, 8],
        [12, 22, 8, 7, 9, 1.5, 7, 13, 8, 9, 3, 8],
    ]
)
TROUBLES = ["category_rise", "chronic_excess", "debt_growth", "income_drop", "card_surge"]
ROLES = {"healthy": 0.79, **dict.fromkeys(TROUBLES, 0.03), "own_transfers": 0.02, "refunds": 0.02, "newcomer": 0.02}


def write_household_bank(folder: Path, seed: int, n: int = 2_679, months: int = 14) -> None:
    """Write transactions/YYYY-MM.parquet from 2025-01, customers.parquet and truth.parquet under `folder`."""
    rng = np.random.default_rng(seed)

    def noise(sigma: float | np.ndarray, *shape: int) -> np.ndarray:
        return rng.lognormal(-np.square(sigma) / 2, sigma, shape)

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (n, 1))

    starts = pd.date_range("2025-01-01", periods=months, freq="MS")
    calendar, t, everyone, grid = starts.month.to_numpy(), np.arange(months), np.arange(n), (n, months)
    ids = np.char.zfill((everyone + 1).astype(str), 7)
    traits = np.array(list(KINDS.values()))
    kind = rng.choice(len(KINDS), n, p=traits[:, 0])
    _, median_income, mean_age, spend_rate, card_rate, invest_rate = traits[kind].T[:, :, None]
    role = rng.permutation(np.array(list(ROLES))[np.cumsum(list(ROLES.values())).searchsorted((everyone + 0.5) / n)])
    has = {name: (role == name)[:, None] for name in ROLES}
    target = rng.choice([FOOD, HOME, TRANSPORT, PHONE, PERSONAL, LEISURE, LIFESTYLE], n)
    onset = months - rng.choice([3, 4, 5, 6], (n, 1), p=[0.45, 0.25, 0.2, 0.1])
    troubled = t >= onset

    salary = median_income * noise(0.38, n, 1)
    irregular = each(0, 1) < np.where(kind == 1, 0.3, 0.17)[:, None]
    pay = salary * (1 + each(0, 0.1) * (t >= each(0, 12)))
    income = pay * noise(np.where(irregular, each(0.15, 0.42), 0.025), *grid)
    income *= 1 + 0.45 * (~irregular & (each(0, 1) < 0.7) & (calendar >= 11))  # The thirteenth salary, in two halves.
    kept = 1 - has["income_drop"] * troubled * each(0.25, 0.65)
    means = pay * (income / pay) ** 0.25 * kept**0.3  # Spending adjusts to income only in part.
    income *= kept

    taste = BUDGETS[kind] * noise(0.33, n, 12)
    taste[:, EDUCATION] *= rng.random(n) < 0.45
    taste[:, DEBT] *= rng.random(n) < np.where(kind == 0, 0.95, 0.55)
    taste[:, OTHER] *= np.where(rng.random(n) < 0.08, rng.uniform(3, 10, n), 1)
    taste /= taste.sum(axis=1, keepdims=True)
    peers = (BUDGETS / BUDGETS.sum(axis=1, keepdims=True))[kind, target]
    excess = np.minimum(peers * rng.uniform(2.2, 3.2, n) + rng.uniform(0.08, 0.14, n), 0.65)
    chronic = np.flatnonzero(has["chronic_excess"])
    taste[chronic] *= ((1 - excess) / (1 - taste[everyone, target]))[chronic, None]
    taste[chronic, target[chronic]] = excess[chronic]
    season = np.ones((13, 12))
    season[12, [FOOD, PERSONAL, LEISURE, LIFESTYLE]] = 1.2, 1.6, 1.35, 1.5
    season[11, [PERSONAL, LIFESTYLE]] = 1.3
    season[1, [FEES, EDUCATION, LEISURE]] = 2.2, 1.4, 1.35
    season[2, [FEES, EDUCATION, LEISURE]] = 1.4, 1.2, 1.15
    season[7, LEISURE] = 1.35
    spend = (means * spend_rate * noise(0.09, n, 1) * noise(0.06, *grid))[..., None] * taste[:, None]
    spend *= season[calendar] ** each(0.3, 1.5)[..., None] * noise(VOLATILITY, *grid, 12)
    spend *= np.exp(rng.normal(0, 0.025, spend.shape).cumsum(axis=1))

    card_use = np.where(has["card_surge"] | (each(0, 1) < 0.92), card_rate * noise(0.25, n, 1), 0)
    card_share = np.minimum(card_use * CARD_AFFINITY, 0.95)[:, None]
    spend[everyone, :, target] += has["category_rise"] * (t >= months - 3) * pay * each(0.12, 0.3) * noise(0.08, *grid)
    ramp = np.clip((t - onset + 3) / (months - onset + 2), 0, 1)
    spend[..., DEBT] += has["debt_growth"] * ramp * pay * each(0.14, 0.35)
    card, account = spend * card_share, spend * (1 - card_share)
    surge = card * (has["card_surge"] * troubled * each(0.7, 1.8))[..., None]
    card, account = card + surge, account - np.minimum(0.25 * surge, 0.5 * account)  # Some of it replaces debit use.
    activity = np.clip((salary / 4_000) ** 0.15 * noise(0.14, n, 1), 0.75, 1.3)[..., None]
    frequency = ROWS * activity * np.sqrt((card + account) / (salary * spend_rate * BUDGETS[kind] / 100)[:, None])
    joined = has["newcomer"] * (months - rng.integers(1, 5, (n, 1)))
    parts = []

    def post(amount: np.ndarray, category: int | np.ndarray, on_card: bool, day: np.ndarray, k: ArrayLike = 1) -> None:
        """Split each customer's monthly amount into `k` rows; `day` is NaN for rows spread over the month."""
        counts = np.where((np.abs(amount) >= 1) & (t >= joined), np.maximum(k, 1), 0)
        cell = np.repeat(np.arange(n * months), counts.ravel())
        weight = noise(0.85, len(cell))
        value = amount.ravel()[cell] * weight / np.bincount(cell, weight)[cell]
        days, codes = (np.broadcast_to(column, grid).ravel()[cell] for column in (day, category))
        parts.append((cell, value.round(2), codes, np.full(len(cell), on_card), days))

    any_day, payday = np.array(np.nan), rng.choice([0, 4, 5, 14, 19], (n, 1))
    for c in range(12):
        day = payday + rng.integers(1, 8, (n, 1)) if c in (EDUCATION, PHONE, DEBT) else any_day
        post(-card[..., c], c, True, day, rng.poisson(frequency[..., c] * card_share[..., c]))
        post(-account[..., c], c, False, day, rng.poisson(frequency[..., c] * (1 - card_share[..., c])))
    post(income, INCOME, False, np.where(irregular, np.nan, payday), 1 + irregular * rng.poisson(3, grid))
    windfall = (rng.random(grid) < 0.025) * salary * noise(0.6, *grid) * 0.4
    post(windfall * (kept == 1), INCOME, False, any_day)
    one_off = (rng.random(grid) < 0.08) * salary * noise(0.7, *grid) * 0.35
    bought = rng.choice([HOME, TRANSPORT, HEALTH, PERSONAL, LEISURE, LIFESTYLE], grid)
    charged = (rng.random(grid) < 0.65) & (card_use > 0)
    post(-one_off * charged, bought, True, any_day)
    post(-one_off * ~charged, bought, False, any_day)
    episode = (rng.random(grid) < 0.15) | (t == months - rng.integers(1, 4, (n, 1)))
    returned = np.where(has["refunds"] & episode, rng.uniform(0.5, 1.8, grid), 0.03 * (rng.random(grid) < 0.1))
    returned = returned * salary * (t >= joined)
    item, day = rng.choice([HOME, PERSONAL, LEISURE, LIFESTYLE], grid), rng.integers(0, 16, grid)
    for on_card in (True, False):
        amount = returned * ((card_use > 0) == on_card)
        post(-amount, item, on_card, day)
        post(amount, item, on_card, day + rng.integers(2, 13, grid))
    moved = np.where(has["own_transfers"] & episode, rng.uniform(1, 5, grid), 0.2 * (rng.random(grid) < 0.12))
    post(-moved * salary * noise(0.3, *grid), TRANSFER, False, day)
    post(moved * salary * noise(0.3, *grid) * (rng.random(grid) < 0.7), TRANSFER, False, any_day)
    bill = (card.sum(axis=2) + one_off * charged) * (t >= joined)
    post(-bill[:, np.maximum(t - 1, 0)], CARD_PAYMENT, False, payday + 5)
    surplus = income - (card + account).sum(axis=2) - one_off
    invested = surplus * np.minimum(invest_rate * noise(0.4, *grid), 1) * (each(0, 1) < invest_rate + 0.3)
    post(-invested * (rng.random(grid) < 0.8), INVESTMENT, False, payday + 7)

    cell, amount, category, on_card, day = map(np.concatenate, zip(*parts, strict=True))
    (folder / "transactions").mkdir(parents=True, exist_ok=True)
    customer, month = np.divmod(cell, months)
    for m, start in enumerate(starts):
        rows = np.flatnonzero((month == m) & (amount != 0))
        days = np.where(np.isnan(day[rows]), rng.integers(0, start.days_in_month, len(rows)), day[rows])
        seconds = (days * 86_400 + rng.triangular(6, 14, 24, len(rows)) * 3_600).astype("int64")
        frame = pd.DataFrame({"customer_id": ids[customer[rows]], "timestamp": start + pd.to_timedelta(seconds, "s")})
        frame["amount"], frame["category"] = amount[rows], CATEGORIES[category[rows]]
        frame["instrument"] = np.where(on_card[rows], "credit_card", "account")
        path = folder / "transactions" / f"{start:%Y-%m}.parquet"
        frame.sort_values("timestamp", kind="stable").to_parquet(path, index=False)

    age = np.clip(mean_age[:, 0] * noise(0.22, n), 18, 85).astype(int)
    partnered = rng.random(n) < np.clip((age - 19) / 30, 0.03, 0.65)
    alone = np.where(rng.random(n) < (age - 28) / 50, "divorced", "single")
    customers = pd.DataFrame({"customer_id": ids, "age": age, "gender": rng.choice(["F", "M"], n)})
    customers["marital_status"] = np.where(partnered, "married", alone)
    customers["education"] = np.clip(rng.normal(3.3 + 0.7 * np.log(salary[:, 0] / 4_000), 0.8), 1, 5).astype(int)
    customers["income"] = (salary[:, 0] * noise(0.12, n)).round(-1)  # Declared, so a little off from what is paid in.
    customers.to_parquet(folder / "customers.parquet", index=False)
    truth = pd.DataFrame({"customer_id": ids, "kind": np.array(list(KINDS))[kind], "role": role, "ends": starts[-1]})
    truth.insert(3, "category", np.where(np.isin(role, TROUBLES[:2]), CATEGORIES[target], None))
    truth.to_parquet(folder / "truth.parquet", index=False)
