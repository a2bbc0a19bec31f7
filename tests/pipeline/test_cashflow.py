"""From a statement with balances to the three rules' messages."""

from datetime import date

from benchmarks.projects import materialize
from tests.pipeline.projects import rows

SETTINGS = """
start_month = "2025-01"
transactions.path = "statement.csv"
segmentation.algorithms = ["kmeans"]
[alerts]
currency = "USD"
rules.safe_to_save.limits = { min_months = 3 }
[alerts.rules.any_tip]
kind = "tip"
topic = "investing"
variable = "revenue"
when = ["true"]
own = "1"
message = "low_debt"
"""
MONTH = [(5, -800, "home", "Oak Lettings"), (12, -100, "food", "Grocer"), (25, 1000, "income", "Acme")]
OPENING = {"rich": 9000, "short": 1200, "overdrawn": 300}
EXTRA = {
    ("short", 3): [(28, -900, "leisure", "Sunny Tours")],
    **{("overdrawn", month): [(27, -7, "fees_taxes", "OVERDRAFT INTEREST")] for month in (1, 2, 3)},
}


def statement():
    yield "customer_id,timestamp,amount,category,merchant,balance"
    for customer, balance in OPENING.items():
        for month in (1, 2, 3):
            for day, amount, category, merchant in MONTH + EXTRA.get((customer, month), []):
                balance += amount
                if (customer, month, day) != ("rich", 2, 12):  # a row that the export lost
                    yield f"{customer},2025-0{month}-{day:02},{amount},{category},{merchant},{balance}"


def test_a_statement_with_balances_reaches_its_alerts(tmp_path):
    (tmp_path / "statement.csv").write_text("\n".join(statement()))
    (tmp_path / "nudge.toml").write_text(SETTINGS)
    materialize(tmp_path, ["alerts"])
    assert rows(tmp_path, "SELECT customer_id, month(month), unexplained FROM balances WHERE unexplained <> 0") == [
        ("rich", 2, -100)
    ]
    march = "SELECT customer_id, rule, message, send_on, expires_on FROM alerts WHERE month = '2025-03-01'"
    alerts = {(customer, rule): rest for customer, rule, *rest in rows(tmp_path, march)}

    # March ends at 600. April's rent takes that to -200, and its groceries to -300.
    message, *days = alerts["short", "shortfall_ahead"]
    assert "April 5, 2025, once about $800 has gone to Oak Lettings. Your balance may fall to $300 below" in message
    assert days == [date(2025, 4, 3), date(2025, 4, 5)]
    assert "on 60 days in the last 3 months. That cost you about $21 " in alerts["overdrawn", "overdraft_habit"][0]
    assert {key for key in alerts if key[1] in ("safe_to_save", "any_tip")} == {
        ("rich", "safe_to_save"),
        ("rich", "any_tip"),
    }
