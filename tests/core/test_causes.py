"""Whom a message may name."""

from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from nudge_core import sql
from nudge_core.alerts import firing
from nudge_core.alerts.causes import name_causes
from nudge_core.alerts.rules import load_rules
from nudge_core.alerts.settings import AlertSettings
from nudge_core.cashflow.columns import NO_FORECASTS
from nudge_core.taxonomy import Taxonomy

JUNE = date(2025, 6, 1)


@pytest.mark.parametrize(
    ("category", "subcategory", "is_on_card", "named"),
    [
        ("food", None, False, ["Zorvak", "Tesco"]),
        ("unclassified", None, True, ["Zorvak", "Tesco"]),
        ("unclassified", None, False, None),
        ("debt", "loan", False, None),
    ],
)
def test_only_a_business_is_named_and_nobody_after_one_who_isnt(con, category, subcategory, is_on_card, named):
    spent = [(category, subcategory, "Zorvak", is_on_card, 100), ("food", None, "Tesco", True, 90)]
    spending = pd.DataFrame(spent, columns=["category", "subcategory", "merchant", "is_on_card", "spent"])
    fired = sql.query(
        con,
        """SELECT 'c' AS customer_id, 'expenses' AS variable, 'largest' AS causes, 1 AS period_months,
            190.0 AS money_at_stake, NULL::VARCHAR AS subcategory, NULL::VARCHAR[] AS merchants""",
    )
    spending = spending.astype({"subcategory": "str"}).assign(customer_id="c", month=JUNE)
    found = name_causes(con, fired, spending, pa.table({"customer_id": ["c"], "months": [6]}), JUNE)
    assert found["merchants"].to_pylist() == [named]


@pytest.mark.parametrize(
    ("subcategory", "template", "named"),
    [
        ("rent", "shortfall_ahead", "Oak"),
        ("card_bill", "shortfall_by_card_bill", None),
        ("loan", "shortfall_by_payment", None),
    ],
)
def test_a_shortfall_never_takes_the_banks_wording_for_a_payee(con, subcategory, template, named):
    forecast = con.sql(
        f"""FROM ({NO_FORECASTS}) UNION ALL BY NAME SELECT 'c' AS customer_id, 6 AS history_months, 800 AS payment,
            0.9 AS shortfall_chance, 100 AS closing_balance, -700 AS lowest_balance, 'Oak' AS merchant,
            'home' AS category, '{subcategory}' AS subcategory, 0 AS covered_months"""
    )
    situation = pa.table({"customer_id": ["c"], "scale": [1000.0], "is_active": [True], "is_complete": [True]})
    source = firing.rule_sources(Taxonomy(), cash_forecast=forecast, situation=situation)["cash_forecast"]
    rules = [rule for rule in load_rules(AlertSettings(), Taxonomy()) if rule.id == "shortfall_ahead"]
    (fired,) = firing.fire_rules(con, rules, {"cash_forecast": source}).to_pylist()
    assert (fired["template"], fired["merchant"]) == (template, named)
