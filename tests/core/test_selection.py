from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from nudge_core.alerts.ids import resolve_ids
from nudge_core.alerts.selection import select_alerts
from nudge_core.alerts.settings import AlertSettings

JUNE = date(2025, 6, 1)


def alert(rule, severity=3, stake=100, who="a", **more):
    common = {"kind": "warning", "topic": rule, "story": rule, "cooldown_months": 3, "alert_id": f"{who}/{rule}"}
    return {"customer_id": who, "rule": rule, "severity": severity, "money_at_stake": stake, **common, **more}


def told(month, topic, kind="warning"):
    return alert(topic, month=date(2025, month, 1), alert_id="earlier", kind=kind)


def statuses(con, alerts, history=(), opt_outs=(), **settings):
    chosen = select_alerts(
        con,
        pd.DataFrame(alerts),
        JUNE,
        AlertSettings(**{"holdout_share": 0, **settings}),
        pd.DataFrame(history) if history else None,
        pd.DataFrame(opt_outs, columns=["customer_id", "topic"], dtype="str"),
    ).to_pandas()
    assert chosen.status_reason.isna().tolist() == (chosen.status == "selected").tolist()
    return dict(zip(chosen.alert_id.str.removeprefix("a/"), chosen.status, strict=True))


def test_severity_then_money_decide_who_fits_under_the_cap(con):
    found = statuses(con, [alert("small", 4, 10), alert("mild", 2, 900), alert("large", 4, 500)])
    assert list(found.items()) == [("large", "selected"), ("small", "selected"), ("mild", "over_cap")]


def test_one_story_is_told_once_and_praise_yields_to_a_warning(con):
    alerts = [alert("food", 4, story="rise"), alert("budget", story="rise"), alert("well_done", 1, kind="praise")]
    assert statuses(con, alerts) == {"food": "selected", "budget": "merged", "well_done": "contradicted"}


def test_an_opt_out_frees_its_place_and_touches_nobody_else(con):
    alerts = [alert("food", 4), alert("card"), alert("food", who="b"), alert("food", who="c")]
    found = statuses(con, alerts, opt_outs=[("a", "food"), ("c", "all")], max_per_month=1)
    assert found == {"food": "opted_out", "card": "selected", "b/food": "selected", "c/food": "opted_out"}


def test_a_topic_cools_down_for_its_months_and_praise_silences_no_warning(con):
    history = [told(3, "food"), told(2, "card"), told(5, "debt", "praise")]
    found = statuses(con, [alert("food"), alert("card"), alert("debt")], history)
    assert found == {"food": "cooling_down", "card": "selected", "debt": "selected"}


def test_what_was_sent_this_month_counts_against_the_cap(con):
    assert statuses(con, [alert("food", 4), alert("card")], [told(6, "income")]) == {
        "food": "selected",
        "card": "over_cap",
    }


def test_the_holdout_is_a_stable_share_that_passes_the_same_selection(con):
    alerts = [alert(rule, severity, who=str(i)) for i in range(2000) for rule, severity in (("x", 4), ("y", 3))]
    found = pd.Series(statuses(con, alerts, holdout_share=0.1, max_per_month=1))
    held = found[found == "holdout"].index
    assert 160 < len(held) < 240
    assert set(found[found.index.str.endswith("y")]) == {"over_cap"}
    wider = statuses(con, alerts[::-1], holdout_share=0.3, max_per_month=1)
    assert {wider[key] for key in held} == {"holdout"}


@pytest.mark.parametrize(
    ("listed", "meant"),
    [("101", ["000101"]), ("7", ["007", "7"]), ("007", ["007"]), ("0055", ["55"]), ("A1", []), ("1010", [])],
)
def test_an_id_without_its_zeros_finds_its_customer(con, listed, meant):
    known = pa.table({"customer_id": ["000101", "7", "007", "55", "0A1"]})
    assert resolve_ids(con, pa.table({"customer_id": [listed]}), known)["customer_id"].to_pylist() == meant
