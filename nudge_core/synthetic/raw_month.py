"""One month of the raw bank: its rows while they are drawn, and then as the two feeds have them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nudge_core.months import shift
from nudge_core.numeric.arrays import Array
from nudge_core.synthetic import wording
from nudge_core.synthetic.bank import DAY
from nudge_core.synthetic.people import BankPlan

CURRENT, SECOND, CARD = range(3)
DEFAULTS = {
    "account": CURRENT,
    "rail": "plain",
    "merchant": "",
    "mcc": "",
    "city": "",
    "mark": "",
    "is_instalment": False,
}


@dataclass(frozen=True)
class RawMonth:
    """`truth` has the label and merchant of each row that moved money."""

    accounts: pd.DataFrame
    cards: pd.DataFrame
    truth: pd.DataFrame


class MonthRows:
    """The rows of one month while they are drawn. `step` says in which month each falls due."""

    def __init__(self, plan: BankPlan, people: pd.DataFrame, step: int) -> None:
        self.step, self.first, self.rng = step, plan.calendar[step], np.random.default_rng([plan.seed, 6, step])
        self.days, self._styles = (shift(self.first, 1) - self.first).days, people["style"].to_numpy()
        self.people = people[(people.joined <= step) & (step <= people.left)]
        self.parts: list[pd.DataFrame] = []

    def add(self, person: Any, amount: Any, label: Any, day: Any = None, **columns: Any) -> pd.DataFrame:
        """`what` names one of the bank's fixed texts. Without a `text`, the merchant's name is it."""
        person = np.asarray(person)
        day = self.rng.integers(1, self.days + 1, len(person)) if day is None else np.minimum(day, self.days)
        hour = np.clip(self.rng.normal(14.5, 3.6, len(person)), 5.5, 23.9)
        if what := columns.pop("what", None):
            columns["text"] = wording.fixed(what, self._styles[person])
        given = DEFAULTS | {"step": self.step, "text": columns.get("merchant"), "label": label} | columns
        given |= {
            "person": person,
            "amount": np.round(amount, 2),
            "second": (day - 1) * DAY + (3600 * hour).astype(int),
        }
        rows = pd.DataFrame({c: v.array if isinstance(v, pd.Series) else v for c, v in given.items()})
        self.parts.append(rows[rows.amount != 0])
        return self.parts[-1]

    def some(self, chance: Any) -> pd.DataFrame:
        return self.people[self.rng.random(len(self.people)) < chance]


def export(month: MonthRows, people: pd.DataFrame, rows: pd.DataFrame, balances: Array) -> RawMonth:
    """Moves `balances` to the month's end."""
    rng = month.rng
    rows = rows.sort_values("second", kind="stable", ignore_index=True)
    which, labels = pd.factorize(rows.label)
    label = pd.Series(labels).str.partition(".").take(which).reset_index(drop=True)
    rows = rows.assign(
        transaction_id=pd.Series((month.step + 10) * 10**9 + np.arange(len(rows))).astype("str"),
        customer_id=people.customer_id.take(rows.person).array,
        timestamp=np.datetime64(month.first, "us") + rows.second.to_numpy().astype("timedelta64[s]"),
        category=label[0],
        subcategory=label[2].replace("", None),
        amount=rows.amount.round(2),
    )
    own, card = rows[rows.account != CARD], rows[rows.account == CARD]
    opening = balances[own.person, own.account]
    accounts = {
        "id_lancamento": own.transaction_id,
        "cod_cliente": own.customer_id,
        "conta": own.customer_id + "-" + own.account.astype("str"),
        "dt_lancamento": own.timestamp,
        "historico": wording.account_lines(own, people["style"].to_numpy()[own.person]),
        "valor": own.amount,
        "saldo": (opening + own.groupby(["person", "account"]).amount.cumsum()).round(2),
    }
    np.add.at(balances, (own.person, own.account), own.amount)
    cards = pd.DataFrame(
        {
            "txn_ref": card.transaction_id,
            "holder_ref": card.customer_id,
            "card_ref": "CC" + card.customer_id,
            "auth_ts": card.timestamp,
            "descriptor": wording.card_lines(card),
            "mcc_code": card.mcc.where((card.mcc != "") & (rng.random(len(card)) < 0.7)),
            "txn_status": "posted",
            "billing_amt": -card.amount,
        }
    )
    held = cards[(card.rail == "card") & (rng.random(len(cards)) < 0.02)]
    held = held.assign(txn_ref="A" + held.txn_ref, txn_status=rng.choice(["pending", "pending", "declined"], len(held)))
    truth = rows[["transaction_id", "customer_id", "timestamp", "amount", "category", "subcategory", "is_instalment"]]
    truth = truth.assign(merchant=rows.merchant.replace("", None), is_card=rows.account == CARD)
    return RawMonth(pd.DataFrame(accounts), pd.concat([cards, held]), truth)
