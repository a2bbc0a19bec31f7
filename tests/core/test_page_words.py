from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa

from nudge_core.alerts.firing import Unmet
from nudge_core.alerts.rules import Rule
from nudge_core.reporting import segment_words, summary
from nudge_core.reporting.labels import Labels
from nudge_core.reporting.payments import payments_behind
from nudge_core.reporting.reasons import why_not_fired
from nudge_core.taxonomy import Taxonomy

JUNE = date(2025, 6, 1)
LABELS = Labels([], "USD", JUNE)


def rule(name="r", variable="food", **more):
    return Rule(id=name, topic="t", cooldown_months=0, variable=variable, when=["true"], **more)


def test_a_reason_has_the_customers_figures_and_never_the_condition():
    values = {
        "recent": 1200.4,
        "usual": Decimal("45.50"),
        "share": 0.31,
        "gone": None,
        "change_z": 1.0,
        "variable": "food",
    }

    def said(reason, condition="change_z > 3"):
        return why_not_fired(rule(), [[Unmet(condition, values, reason)]], LABELS)

    assert said("{recent:money}, or {share:percent}, against {usual:money}.") == "$1,200, or 31%, against $45.50."
    fallback = "Their figures don't call for it: $1,200 a month lately, $45.50 in a typical month before."
    assert said(None) == said("{gone:money}") == said("{unknown}") == fallback
    assert said("It is small.").endswith("Food: $1,200 a month lately, $45.50 in a typical month before.")
    fall = Unmet("change > 9", {"recent": 500, "usual": 600, "variable": "food"}, "{recent:money} is a small rise.")
    assert why_not_fired(rule(), [[fall]], LABELS).startswith("It hasn't risen: $500 a month lately, $600 in")
    assert said(None, "share > 0.5") == "Their figures don't call for it: 31% of their spending."


def test_the_payments_behind_an_alert_are_those_of_its_category_and_months(con):
    listed = [(3, "food", -999), (5, "food", -100), (6, "food", -220), (6, "food", 20), (6, "home", -500)]
    own = pd.DataFrame(listed, columns=["month", "category", "amount"]).assign(merchant="Shop", description="")
    own = own.assign(month=[date(2025, month, 1) for month in own.month]).assign(timestamp=lambda frame: frame.month)
    alert = {"month": JUNE, "period_start": date(2025, 5, 1), "period_months": 2, "own_value": 150, "variable": "food"}
    found = payments_behind(con, {**alert, "merchant": None, "cadence": None}, own, Taxonomy())
    assert found.describe(LABELS) == "3 payments: $300.00 out, or $150 a month over 2 months."


def test_an_effect_helps_only_in_the_direction_that_its_message_asks_for():
    rules = [rule("food"), rule("pay", "revenue"), rule("good", "revenue", kind="praise")]
    effects = [{"rule": each.id, "verdict": "lower"} for each in rules]
    judged = summary.judge_effects(effects, {each.id: each for each in rules}, LABELS)
    assert [row["helps"] for row in judged] == ["Helps", "Works the wrong way", "Goes down"]


def test_a_sample_message_names_no_merchant(con):
    alert = {"alert_id": "1", "rule": "r", "locale": "en", "wording": "", "merchant": "Ana\nLima", "merchants": ["Bo"]}
    alerts = pa.Table.from_pylist([{**alert, "message": "Ana Lima and Bo charged you."}])
    assert summary.samples(con, alerts, alerts, False)["r"][0]["message"] == "[merchant] and [merchant] charged you."


def test_the_best_algorithm_is_explained_or_there_is_none():
    sound = {"coverage": 1, "clusters": 4, "largest_share": 0.4, "stability": 0.9, "verdict": "distinct"}
    table = pd.DataFrame({"algorithm": ["kmeans", "ward"], "excess_found": [0.2, 0.3], **sound})
    said = segment_words.best_algorithm(table, "kmeans")
    assert said.startswith("Ward is best")
    assert said.endswith("(30% of planted excesses). The peer groups come from K-means.")
    assert segment_words.best_algorithm(table.assign(verdict="arbitrary"), "kmeans").startswith("No algorithm")


def test_a_message_about_fees_lists_no_tax(con):
    own = pd.DataFrame({"subcategory": ["tax", "bank_fee", "interest"], "amount": [-900, -12, -3]})
    own = own.assign(month=JUNE, timestamp=JUNE, category="fees_taxes", merchant="Bank", description="")
    alert = {"month": JUNE, "period_start": JUNE, "period_months": 1, "variable": "fees_taxes", "merchant": None}
    found = [payments_behind(con, {**alert, "own_value": said}, own, Taxonomy()).count for said in (15, 915)]
    assert found == [2, 3]
