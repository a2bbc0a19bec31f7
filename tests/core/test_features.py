from datetime import date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nudge_core.api import analyze
from nudge_core.features import fingerprints, ledger
from nudge_core.features.entries import code_entries
from nudge_core.features.purchases import code_purchases
from nudge_core.features.rfm import quintile, rfm
from nudge_core.features.series import monthly_series
from nudge_core.months import month_range
from nudge_core.numeric import arrays
from nudge_core.segmentation.transitions import transition_matrix, transitions
from nudge_core.taxonomy import Taxonomy
from tests.core.frames import typed

TAXONOMY = Taxonomy()


def by_month(con, table, months):
    rows = con.from_arrow(table)
    return {month: rows.filter(f"""date_trunc('month', "timestamp") = '{month}'""") for month in months}


def activity_of(con, table, months):
    own = {month: code_entries(rows.to_arrow_table(), TAXONOMY) for month, rows in by_month(con, table, months).items()}
    parts = {month: ledger.activity(con, rows, code_purchases(rows)) for month, rows in own.items()}
    return pa.concat_tables(part.append_column("month", pa.repeat(month, len(part))) for month, part in parts.items())


def test_money_is_counted_once(con):
    rows = [
        (3000, "income", "account"),
        (-400, "food", "credit_card"),
        (100, "food", "credit_card"),  # a refund
        (-300, "card_payment", "account"),
        (-5000, "transfer", "account"),
        (-200, "investment", "account"),
        (-100, "debt", "account"),
    ]
    table = typed(
        con,
        [("a", "2025-01-05", *row) for row in rows],
        ("customer_id", "timestamp", "amount", "category", "instrument"),
    )
    (point,) = monthly_series(con, ledger.monthly_ledger(code_entries(table, TAXONOMY)), TAXONOMY).to_pylist()
    assert (len(TAXONOMY.series), point["largest_card_purchase"]) == (19, 300)
    assert {key: point[key] for key in TAXONOMY.series if point[key]} == {
        **{"revenue": 3000, "expenses": 400, "result": 2600, "investments": 200, "card_expenses": 300},
        **{"debt_share": 0.25, "essential_share": 0.75, "food_share": 0.75},
    }


def test_months_before_joining_are_missing_and_later_gaps_are_zero():
    rows = [
        ("old", "2025-01-09", -100),
        ("old", "2025-04-09", -300),
        ("new", "2025-03-09", -50),
        ("new", "2025-04-09", -70),
    ]
    people = pd.DataFrame({"customer_id": ["old"], "birth_date": ["1990-05-01"]})
    features = analyze(pd.DataFrame(rows, columns=["customer_id", "timestamp", "amount"]), people).features
    assert len(features.filter(regex="_(mean|std|max|trend)$").columns) == 76
    shown = features.set_index("customer_id")[["months_observed", "expenses_mean", "expenses_std", "expenses_trend"]]
    assert shown.loc["new"].tolist() == [2, 60, 10, 20]
    assert shown.loc["old"].tolist() == pytest.approx([4, 100, 15000**0.5, 60])
    assert features.age.tolist()[1] == 34


@given(st.lists(st.lists(st.one_of(st.just(np.nan), st.floats(-1e6, 1e6)), min_size=5, max_size=5), min_size=1))
def test_statistics_with_gaps_agree_with_pandas(rows):
    values, frame = np.array(rows), pd.DataFrame(rows)
    assert arrays.mean(values) == pytest.approx(frame.mean(axis=1), nan_ok=True, abs=1e-6)
    assert arrays.quantile(values, 0.9) == pytest.approx(frame.quantile(0.9, axis=1), nan_ok=True, abs=1e-6)


@given(
    st.lists(
        st.tuples(
            st.sampled_from("abc"),
            st.datetimes(datetime(2025, 1, 1), datetime(2025, 3, 31, 23, 59)),
            st.integers(-50_000, 5_000).map(lambda cents: cents / 100),
            st.sampled_from(["food", "leisure", "transfer", "income"]),
            st.sampled_from(["x", "y", "z", ""]),
        ),
        min_size=1,
        max_size=40,
    )
)
def test_rfm_equals_pandas(con, rows):
    columns = ["customer_id", "timestamp", "amount", "category", "order_id"]
    months = month_range(date(2025, 1, 1), date(2025, 3, 1))
    found = rfm(con, activity_of(con, typed(con, rows, columns), months), months[-1]).to_pylist()
    bought = pd.DataFrame(rows, columns=columns).query("amount <= 0 and category in ('food', 'leisure')")
    expected = {
        customer: (
            (date(2025, 3, 31) - own.timestamp.max().date()).days,
            own.order_id[own.order_id != ""].nunique() + (own.order_id == "").sum(),
            round(-own.amount.sum(), 2),
        )
        for customer, own in bought.groupby("customer_id")
    }
    assert {r["customer_id"]: (r["recency_days"], r["frequency"], float(r["monetary"])) for r in found} == expected


def test_scores_are_fifths_and_ties_share_one():
    assert quintile(np.arange(10), np.arange(10)).tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    tied = np.array([1] * 8 + [2, 9])
    assert quintile(tied, tied).tolist() == [3] * 8 + [5, 5]


def test_the_mix_and_a_window_of_habits_by_hand(con):
    def mix(*rows):
        return fingerprints.purchase_mix(code_purchases(code_entries(typed(con, rows), TAXONOMY)))

    def shown(table):
        return sorted(tuple(row.values()) for row in table.to_pylist())

    # 100 ln(1 + price) is 100 for a price of 1.72, and 200 for 6.39.
    january = mix(
        ("a", "2025-01-05 19:00", -1.72, "food"), ("a", "2025-01-06", -6.39, "food"), ("b", "2025-01-06", 9, None)
    )
    assert shown(january) == [("a", "daypart", "evening", 1, 100, 10_000), ("a", "kind", "food", 2, 300, 50_000)]
    february = mix(("a", "2025-02-05", -6.39, "food"))
    both = fingerprints.habits(february, january)
    assert shown(both)[1] == ("a", "kind", "food", 3, 500, 90_000)
    assert shown(fingerprints.habits(mix(("b", "2025-03-01", 9, "income")), both, january)) == shown(february)


def test_fingerprints_follow_the_mix_and_not_the_total(con):
    baskets = {
        "small": ({5411: 3, 5812: 1}, 10),
        "large": ({5411: 30, 5812: 10}, 50),
        "other": ({5541: 3, 7011: 1}, 10),
    }
    baskets |= {f"filler{code}": ({code: 2, 5411: 1}, 5) for code in range(5940, 5952)}
    rows = [
        (who, "2025-03-03 06:00", -price, code)
        for who, (counts, price) in baskets.items()
        for code, count in counts.items()
        for _ in range(count)
    ]
    table, month = typed(con, rows, ("customer_id", "timestamp", "amount", "mcc")), date(2025, 3, 1)
    habits, activity = (
        fingerprints.purchase_mix(code_purchases(code_entries(table, TAXONOMY))),
        activity_of(con, table, [month]),
    )
    found = fingerprints.fingerprints(
        con, habits, activity, rfm(con, activity, month), fingerprints.fit_mix(con, habits)
    )
    found = found.set_index("customer_id")
    small, large, other = (np.array(found.mix[who]) for who in ("small", "large", "other"))
    assert len(small) == 8
    assert np.linalg.norm(small - large) < 1e-5
    assert found.monetary["small"] == found.monetary["other"]
    assert np.linalg.norm(small - other) > 1
    # Six in the morning of a Monday in March.
    shown = found.loc["small", ["hour_sin", "weekday_cos", "month_cos", "breadth", "concentration", "amount_mean"]]
    assert shown.tolist() == pytest.approx([1, 1, 0.5, 2, 10 / 16, -10], abs=1e-3)


def test_transitions_have_new_and_inactive_states(con):
    month = date(2025, 6, 1)
    customers = pd.DataFrame({"customer_id": list("abcd"), "last_month": [month, month, date(2025, 3, 1), month]})
    now = pd.DataFrame({"customer_id": list("abcd"), "segmentation": "peer", "segment": [0, 1, 0, 1]})
    before = pd.DataFrame({"customer_id": list("abc"), "segmentation": "peer", "to_state": "0"})
    matrix = transition_matrix(con, transitions(con, now, customers, before, month, 3)).to_pandas()
    assert matrix[["from_state", "to_state", "share"]].to_numpy().tolist() == [
        *(["0", state, 1 / 3] for state in ("0", "1", "inactive")),
        ["new", "1", 1],
    ]
