"""How much fraud the review queue puts in its top 5%, beside a plain Isolation Forest on the raw columns.

python -m benchmarks.review [--data PUBLIC_DATA]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest

from nudge_core import sql
from nudge_core.anomalies import review
from nudge_core.anomalies.grades import grade_purchases
from nudge_core.features.entries import code_entries
from nudge_core.features.fingerprints import purchase_mix
from nudge_core.features.purchases import code_purchases
from nudge_core.ingest.mapping import TransactionSource
from nudge_core.ingest.transactions import type_transactions
from nudge_core.synthetic.bank import Bank
from nudge_core.synthetic.people import BankPlan
from nudge_core.taxonomy import Taxonomy

TOP = 0.05
TAXONOMY = Taxonomy()


def our_scores(rows: pd.DataFrame, months: list[pd.Period]) -> pd.Series:
    """Each month is graded on the twelve before it, and the forest is refitted every twelve."""
    con, scores = sql.connect(), []
    source = con.from_df(rows.drop(columns="planted").assign(source_row=0))
    typed = type_transactions(con, source, TransactionSource(path=""), TAXONOMY).rows.run(con)
    month = typed["timestamp"].to_pandas().dt.to_period("M").array
    for step, now in enumerate(months):
        habits = purchase_mix(code_purchases(code_entries(typed.filter((month < now) & (month >= now - 12)), TAXONOMY)))
        own = code_entries(typed.filter(month == now), TAXONOMY)
        graded = grade_purchases(code_purchases(own), habits)
        if step % 12 == 0:
            forest = review.fit_review(graded, seed=0)
        scores.append(review.review_queue(con, own, graded, forest, len(graded.row)).to_pandas())
    return pd.concat(scores).set_index("transaction_id").score


def compare(rows: pd.DataFrame, months: list[pd.Period]) -> pd.DataFrame:
    """The share of each planted kind that is among the top purchases."""
    is_purchase = (rows.amount < 0) & rows.mcc.notna()
    judged = rows[is_purchase & rows.timestamp.dt.to_period("M").isin(months)].set_index("transaction_id")
    codes = judged[["mcc", "entry_mode", "state"]].astype(str).apply(lambda column: column.factorize()[0])
    raw = np.column_stack([judged.amount, judged.timestamp.dt.hour, judged.timestamp.dt.day_of_week, codes])
    scores = {
        "queue": our_scores(rows, months).reindex(judged.index, fill_value=0),
        "plain forest": pd.Series(-IsolationForest(random_state=0).fit(raw).score_samples(raw), judged.index),
    }
    # Shuffled, so that ties don't go by date or kind.
    top = pd.DataFrame(
        {k: s.sample(frac=1, random_state=0).rank(method="first", pct=True) > 1 - TOP for k, s in scores.items()}
    )
    found = top.groupby(judged.planted).mean().assign(rows=judged.planted.value_counts())
    is_fraud = judged.planted.str.startswith("fraud").fillna(False).reindex(top.index)
    found.loc["all fraud"] = [*top[is_fraud].mean(), is_fraud.sum()]
    return found.round(3)


def simulated(seed: int) -> pd.DataFrame:
    """Fraud is in the history too, as it would be."""
    bank = Bank(BankPlan(customers=1_000, months=7, seed=seed, fraud_share=0.01))
    rows = pd.concat(block.to_pandas() for step in range(7) for block in bank.transactions(step))
    return compare(rows, [pd.Period("2025-07")])


def tabformer(path: Path) -> pd.DataFrame:
    card = pd.read_csv(path)
    rows = pd.DataFrame(
        {
            "transaction_id": card.index.astype(str),
            "customer_id": "0",
            "timestamp": pd.to_datetime(card[["Year", "Month", "Day"]]) + pd.to_timedelta(card.Time + ":00"),
            "amount": -card.Amount.str.removeprefix("$").astype(float),
            "mcc": card.MCC,
            "entry_mode": card["Use Chip"],
            "state": card["Merchant State"],
            "planted": card["Is Fraud?"].map({"Yes": "fraud"}),
        }
    )
    return compare(rows, sorted(rows.timestamp.dt.to_period("M").unique())[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds tabformer/")
    data = parser.parse_args().data
    print(
        "Simulated, mean of three seeds:",
        pd.concat(map(simulated, (1, 2, 3))).groupby(level=0).mean().round(3),
        sep="\n",
    )
    if data:
        print("TabFormer:", tabformer(data / "tabformer" / "User0_credit_card_transactions.csv"), sep="\n")
