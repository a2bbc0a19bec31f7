"""The transactions of a synthetic bank, one month and one block of customers at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core.months import shift
from nudge_core.numeric import arrays
from nudge_core.numeric.arrays import Array
from nudge_core.synthetic import shops
from nudge_core.synthetic.people import BankPlan, customer_file, draw_people, ground_truth
from nudge_core.synthetic.shops import CATEGORIES, CODES, CODES_PER_CATEGORY, SHOPS_PER_CODE, STATES

BLOCK = 10_000
DAY = 86_400
NONE = -1
OTHER_ROWS = 7  # income, debt, savings, the card bill and subscriptions, in a typical month
LABELS = {
    "category": [*CATEGORIES.index, "debt", "income", "investment", "transfer", "card_payment"],
    "instrument": ["account", "credit_card"],
    "merchant": [f"Shop {code}-{shop:02d}" for code in CODES for shop in range(SHOPS_PER_CODE)]
    + ["Phone plan", "Video streaming", "Fitness club"],
    "mcc": CODES,
    "channel": ["in_store", "online"],
    "entry_mode": ["chip", "contactless", "ecommerce", "swipe", "keyed"],
    "state": list(STATES),
    "country": ["BR", "US", "GB", "PT"],
    "planted": ["duplicate", "travel", "fraud_takeover", "fraud_card_testing", "fraud_cloned", "fraud_quiet"],
}
SUBSCRIPTIONS = (("Phone plan", "4814", 49.9), ("Video streaming", "4899", 29.9), ("Fitness club", "7997", 59.0))


def _code(column: str, label: str) -> int:
    return LABELS[column].index(label)


def trouble(people: pd.DataFrame, role: str, step: int, low: float, high: float) -> Array:
    """How strong each one's trouble of this kind is in the month, or 0."""
    is_on = (people.role == role) & (people.starts <= step) & (step <= people.ends)
    return np.where(is_on, low + (high - low) * people.strength, 0.0)


@dataclass
class _Rows:
    """Columns of integer codes, gathered in parts."""

    rng: np.random.Generator
    days: int
    parts: list[dict[str, Array]] = field(default_factory=list)

    def add(
        self, person: Array, amount: Array | float, second: Array | None = None, **codes: Array | int | str
    ) -> None:
        if second is None:
            hour = np.clip(self.rng.normal(14.5, 3.6, len(person)), 5.5, 23.9)
            second = self.rng.integers(0, self.days, len(person)) * DAY + (3600 * hour).astype(int)
        columns = {"person": person, "amount": amount, "second": np.minimum(second, self.days * DAY - 1)}
        for column in LABELS:
            value = codes.get(column, 0 if column == "instrument" else NONE)
            columns[column] = _code(column, value) if isinstance(value, str) else value
        self.parts.append({column: np.broadcast_to(value, len(person)) for column, value in columns.items()})

    def buy(
        self, person: Array, amount: Array, code: Array, second: Array | None = None, **codes: Array | int | str
    ) -> None:
        """Purchases, by default in a shop near home that the customer favours."""
        online = self.rng.random(len(person)) < 0.15
        shop = (person * 7 + self.rng.geometric(0.6, len(person))) % SHOPS_PER_CODE
        usual: dict[str, Array | int | str] = {
            "category": code // CODES_PER_CATEGORY,
            "mcc": code,
            "merchant": code * SHOPS_PER_CODE + shop,
            "channel": online.astype(int),
            "entry_mode": np.where(online, 2, self.rng.integers(0, 2, len(person))),
            "state": np.where(online, NONE, person % len(STATES)),
            "country": 0,
        }
        self.add(person, -amount, second, **{**usual, **codes})


class Bank:
    """The same plan always gives the same bank, and a month doesn't depend on which others are asked for."""

    def __init__(self, plan: BankPlan) -> None:
        self.plan = plan
        self._people, self._tastes = draw_people(plan)
        self.customers = customer_file(self._people, plan)
        self.truth = ground_truth(self._people, plan)

    def transactions(self, step: int) -> Iterator[pa.Table]:
        """Month `step`, in blocks. `planted` marks duplicates, travel and fraud; it is truth, not an input column."""
        month = self.plan.calendar[step]
        for first in range(0, self.plan.customers, BLOCK):
            people = self._people.iloc[first : first + BLOCK]
            people = people[(people.joined <= step) & (step <= people.left)]
            rows = _Rows(np.random.default_rng([self.plan.seed, 2, step, first]), (shift(month, 1) - month).days)
            self._spend(rows, people, step)
            self._earn_and_move(rows, people, step)
            self._subscribe(rows, people, step)
            self._travel(rows, people)
            self._defraud(rows, people)
            yield self._table(rows, step, first)

    def _spend(self, rows: _Rows, people: pd.DataFrame, step: int) -> None:
        rng, plan, n = rows.rng, self.plan, len(people)
        income, index = people.income.to_numpy(), people.index.to_numpy()
        budget = (income * people.spend_rate.to_numpy() * rng.lognormal(0, 0.05 * plan.noise, n))[:, None]
        budget = budget * self._tastes[index] * shops.season(plan.calendar[step].month)
        budget *= rng.lognormal(0, CATEGORIES.swing.to_numpy() * plan.noise, budget.shape)
        extra = trouble(people, "category_rise", step, 0.12, 0.30)
        extra += trouble(people, "chronic_excess", step, 0.18, 0.35) * np.where(people.category == "food", 2, 1)
        budget[np.arange(n), CATEGORIES.index.get_indexer(people.category)] += extra * income * rng.lognormal(0, 0.1, n)

        mean_count = max(plan.transactions_per_month - OTHER_ROWS, 1) * CATEGORIES.purchase_share.to_numpy()
        counts = np.maximum(rng.poisson(people.pace.to_numpy()[:, None] * mean_count / 1.03), 1) * (budget > 0)
        cell = np.repeat(np.arange(budget.size), counts.ravel())
        who, category = np.divmod(cell, len(CATEGORIES))
        weight = rng.lognormal(0, 0.7, len(cell))
        amount = budget.ravel()[cell] * weight / np.bincount(cell, weight)[cell]
        on_card = (rng.random(len(cell)) < people.card_rate.to_numpy()[who] * 1.08) & (
            category != _code("category", "home")
        )
        amount *= 1 + on_card * trouble(people, "card_surge", step, 0.7, 1.8)[who]
        favourite = (people.lifestyle.to_numpy()[who] + rng.geometric(0.55, len(cell)) - 1) % CODES_PER_CATEGORY
        rows.buy(index[who], amount, category * CODES_PER_CATEGORY + favourite, instrument=on_card.astype(int))
        rows.add(index, -np.bincount(who, amount * on_card, n), category="card_payment")

        twice = np.flatnonzero((rng.random(len(cell)) < 0.0001) & (amount > 0.005 * income[who]))
        copy = {column: values[twice] for column, values in rows.parts[-2].items()}
        rows.parts.append(
            {**copy, "second": copy["second"] + 40, "planted": np.full(len(twice), _code("planted", "duplicate"))}
        )

        splurges = np.flatnonzero(rng.random(n) < 0.05 * plan.noise)
        codes = rng.choice([CODES.index(code) for code in ("5712", "7011", "5732", "7538", "8021")], len(splurges))
        price = income[splurges] * rng.uniform(0.2, 1.2, len(splurges))
        rows.buy(index[splurges], price, codes, instrument=rng.integers(0, 2, len(splurges)))

        refunded = np.flatnonzero((people.role == "refunds") & (step >= people.starts))
        price, code = (
            income[refunded] * rng.uniform(0.3, 0.8, len(refunded)),
            np.full(len(refunded), CODES.index("5732")),
        )
        for sign, day in ((1, 3), (-1, 20)):
            second = np.full(len(refunded), day * DAY + DAY // 2)
            rows.buy(index[refunded], sign * price, code, second, instrument=1, merchant=code * SHOPS_PER_CODE)

    def _earn_and_move(self, rows: _Rows, people: pd.DataFrame, step: int) -> None:
        rng, n = rows.rng, len(people)
        income, index = people.income.to_numpy(), people.index.to_numpy()
        swing = people.income_swing.to_numpy() * self.plan.noise
        bonus = np.where(people.income_swing < 0.1, shops.BONUS.get(self.plan.calendar[step].month, 1.0), 1.0)
        earned = income * bonus * rng.lognormal(-(swing**2) / 2, swing)
        earned *= 1 - trouble(people, "income_drop", step, 0.25, 0.65)
        climb = trouble(people, "debt_growth", step, 0.02, 0.045) * (step - people.starts.to_numpy() + 1)
        moved = np.where((people.role == "own_transfers") & (step >= people.starts), rng.uniform(1, 5, n), 0.0)
        for category, amount in (
            ("income", 0.6 * earned),
            ("income", 0.4 * earned),
            ("debt", -income * (people.debt_rate.to_numpy() + climb) * rng.lognormal(0, 0.06 * self.plan.noise, n)),
            ("investment", -income * people.invest_rate.to_numpy() * rng.lognormal(0, 0.3, n)),
            ("transfer", -income * moved),
            ("transfer", income * moved * (step % 2)),
        ):
            rows.add(index[amount != 0], amount[amount != 0], category=category)

    def _subscribe(self, rows: _Rows, people: pd.DataFrame, step: int) -> None:
        index = people.index.to_numpy()
        holders = (index % 5 > 0, index % 2 == 0, people.subscribes_in.to_numpy() <= step)
        for (merchant, code, price), holds in zip(SUBSCRIPTIONS, holders, strict=True):
            has_risen = (people.price_rises_in.to_numpy() <= step) & (merchant == "Phone plan")
            rows.buy(
                index[holds],
                np.where(has_risen, price + 10, price)[holds],
                np.full(holds.sum(), CODES.index(code)),
                index[holds] % 28 * DAY + 9 * 3600,
                merchant=merchant,
                instrument=1,
                channel="online",
                entry_mode="ecommerce",
                state=NONE,
            )

    def _travel(self, rows: _Rows, people: pd.DataFrame) -> None:
        """A few days abroad, with a run of equal transit fares."""
        away = people[rows.rng.random(len(people)) < 0.015]
        person, ride = np.repeat(away.index.to_numpy(), 14), np.tile(np.arange(14), len(away))
        second = (person % 20 + ride // 4) * DAY + 9 * 3600 + ride % 4 * 1500
        abroad: dict[str, Array | int | str] = {"channel": 0, "entry_mode": 1, "state": NONE, "country": "GB"}
        code = np.full(len(person), CODES.index("4111"))
        rows.buy(person, np.full(len(person), 9.8), code, second, instrument=1, planted="travel", **abroad)

    def _defraud(self, rows: _Rows, people: pd.DataFrame) -> None:
        """Four kinds, in equal numbers of rows. The quiet kind differs from honest spending only a little."""
        rng = rows.rng
        each = self.plan.fraud_share * sum(len(part["person"]) for part in rows.parts) / 4
        online: dict[str, Array | int | str] = {"channel": 1, "state": NONE}
        kinds: list[tuple[str, int, int, float, dict[str, Array | int | str]]] = [
            ("fraud_takeover", 3, 1800, 9.0, {**online, "entry_mode": "ecommerce"}),
            ("fraud_card_testing", 6, 90, 0.08, {**online, "entry_mode": "keyed"}),
            ("fraud_cloned", 4, 3600, 3.0, {"channel": 0, "entry_mode": "swipe", "state": NONE, "country": "US"}),
            ("fraud_quiet", 1, 0, 1.8, {}),
        ]
        for planted, run, gap, size, codes in kinds:
            victims = rng.integers(0, max(len(people), 1), round(each / run))
            who, nth = np.repeat(victims, run), np.tile(np.arange(run), len(victims))
            second = np.repeat(rng.integers(0, (rows.days - 1) * DAY, len(victims)), run) + nth * gap
            typical = arrays.ratio(0.5 * people.income.to_numpy()[who], self.plan.transactions_per_month)
            amount, code = size * typical * rng.lognormal(0, 0.6, len(who)), rng.integers(0, len(CODES), len(who))
            rows.buy(people.index.to_numpy()[who], amount, code, second, instrument=1, planted=planted, **codes)

    def _table(self, rows: _Rows, step: int, first: int) -> pa.Table:
        columns = {column: np.concatenate([part[column] for part in rows.parts]) for column in rows.parts[0]}
        order = np.argsort(columns["second"], kind="stable")
        order = order[np.abs(columns["amount"][order]) >= 0.005]
        serial = (step * 10**4 + first // BLOCK) * 10**8 + 10**14 + np.arange(len(order))
        start = np.datetime64(self.plan.calendar[step], "us")
        return pa.table(
            {
                "transaction_id": pa.array(serial).cast(pa.string()),
                "customer_id": pa.array(self._people.customer_id, pa.string()).take(columns["person"][order]),
                "timestamp": start + columns["second"][order].astype("timedelta64[s]"),
                "amount": columns["amount"][order].round(2),
                **{
                    column: pa.array(labels).take(pa.array(columns[column][order], mask=columns[column][order] == NONE))
                    for column, labels in LABELS.items()
                },
            }
        )
