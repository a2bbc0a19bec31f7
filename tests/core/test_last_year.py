"""What only a history of over a year can tell: a customer's own seasons, and a merchant's fault from its habit."""

import pandas as pd
import pytest

from nudge_core.api import analyze

MONTHS = pd.period_range("2024-09", "2025-12", freq="M").astype(str)
PAY, FUN = [4000] * 16, [300] * 16


def winters(usual, first, second):
    """`first` in November and December of 2024, and `second` in those of 2025."""
    return [usual] * 2 + [first] * 2 + [usual] * 10 + [second] * 2


# Each month's pay and leisure, and the warnings in the last.
LIVES = {
    "unpaid_each_winter": (winters(4000, 0, 0), FUN, set()),
    "half_time_each_winter": (winters(4000, 2000, 2000), FUN, set()),
    "half_time_then_nothing": (winters(4000, 2800, 0), FUN, {"income_drop"}),
    "first_unpaid_winter": (winters(4000, 4000, 0), FUN, {"income_drop"}),
    "hired_after_last_winter": ([0] * 4 + [4000] * 10 + [0] * 2, FUN, {"income_drop"}),
    "cut_two_years_running": ([5000] * 2 + [4000] * 12 + [3000] * 2, FUN, {"income_drop"}),
    "skis_each_winter": (PAY, winters(300, 1100, 1200), set()),
    "skis_far_more": (PAY, winters(300, 600, 1200), {"excess_leisure"}),
    "one_dear_month_last_winter": (PAY, [300] * 3 + [2500] + [300] * 10 + [1200] * 2, {"excess_leisure"}),
}


@pytest.fixture(scope="module")
def alerts():
    rows = []
    lives = {who: life[:2] for who, life in LIVES.items()} | {f"plain{n}": (PAY, FUN) for n in range(40)}
    for who, (pay, fun) in lives.items():
        for month, paid, spent in zip(MONTHS, pay, fun, strict=True):
            rows += [(who, f"{month}-05", paid, "income", "Acme")] * (paid > 0)
            rows += [(who, f"{month}-06", -1200, "home", None)]
            rows += [(who, f"{month}-{day}", -spent / 4, "leisure", None) for day in ("04", "11", "19", "26")]
    # Both have paid a loan since November. One of them did until last January too.
    for who, until in (("plain30", "2025-01"), ("plain31", "")):
        rows += [(who, f"{month}-08", -800, "debt", None) for month in MONTHS if not until < month < "2025-11"]
    for n, month in ((n, month) for n in range(10) for month in MONTHS):
        # The phone company bills everyone twice in the last month. At the shop, someone buys a pair in every month.
        rows += [(f"plain{n}", f"{month}-09", -60, "communication", "Phone")] * (1 + (month == MONTHS[-1]))
        pairs = 1 + (month == MONTHS[-1 - n])
        rows += [(f"plain{10 + n}", f"{month}-12", -40 - n - int(month[5:]) / 7, "personal", "Shop")] * pairs
    frame = pd.DataFrame(rows, columns=["customer_id", "timestamp", "amount", "category", "merchant"])
    return analyze(frame.round(2), holdout_share=0).alerts


@pytest.mark.parametrize("who", LIVES)
def test_a_season_that_came_last_year_too_is_no_news(alerts, who):
    warnings = set(alerts.query("customer_id == @who and kind == 'warning'").rule)
    assert warnings - {"budget_downtrend", "spending_deviation"} == LIVES[who][2]
    assert bool(warnings) == bool(LIVES[who][2])


def test_debt_payments_that_resume_after_a_pause_are_no_new_debt(alerts):
    assert alerts.query("rule == 'debt_growth'").customer_id.tolist() == ["plain31"]


def test_a_merchant_that_bills_everyone_twice_once_is_at_fault(alerts):
    assert alerts.query("rule == 'duplicate_charge'").merchant.tolist() == ["Phone"] * 10
