import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from nudge_core.api import analyze
from nudge_core.synthetic.bank import Bank
from nudge_core.synthetic.people import TROUBLES, BankPlan


def test_the_default_bank_is_like_the_papers_sample():
    bank = Bank(BankPlan())
    assert sorted(bank.truth.kind.value_counts()) == [18, 47, 639, 837, 1138]
    (month,) = bank.transactions(3)
    assert month.equals(next(Bank(BankPlan()).transactions(3)))
    rows = month.to_pandas()
    assert len(rows) / rows.customer_id.nunique() == pytest.approx(126, rel=0.03)
    assert (rows.instrument == "credit_card").mean() == pytest.approx(0.46, abs=0.03)
    assert rows.transaction_id.is_unique


def test_alerts_and_segments_find_what_was_planted():
    bank = Bank(BankPlan(customers=1000, months=10, seed=5, transactions_per_month=60))
    rows = pd.concat(block.to_pandas() for step in range(10) for block in bank.transactions(step))
    found, truth = (
        analyze(rows.drop(columns=["planted", "merchant"]), bank.customers),
        bank.truth.set_index("customer_id"),
    )
    warned = truth.index.isin(found.alerts.query("kind == 'warning'").customer_id)
    assert warned[truth.role.isin(TROUBLES)].mean() >= 0.85
    assert warned[~truth.role.isin(TROUBLES)].mean() <= 0.05
    assert adjusted_rand_score(truth.kind[found.segments.customer_id], found.segments.segment) >= 0.7
    names = " / ".join(found.segment_profiles.name).lower()
    assert all(words in names for words in ("borrowers", "young", "savers"))
