from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from nudge_core.alerts.holds import NONE, Holds
from nudge_core.alerts.ids import resolve_ids
from nudge_core.alerts.selection import select_alerts, taken_away
from nudge_core.alerts.settings import AlertSettings

JUNE = date(2025, 6, 1)


def alert(rule, severity=3, stake=100, who="a", **more):
    common = {"kind": "warning", "topic": rule, "story": rule, "cooldown_months": 3, "alert_id": f"{who}/{rule}"}
    return {
        "customer_id": who,
        "rule": rule,
        "severity": severity,
        "money_at_stake": stake,
        "merchant": "",
        **common,
        **more,
    }


def told(month, topic, kind="warning", arm="treated", alert_id="earlier"):
    return alert(topic, month=date(2025, month, 1), alert_id=alert_id, kind=kind, arm=arm)


def holds(**given):
    tables = {name: getattr(NONE, name).schema for name in given}
    return Holds(
        **{
            n: pa.Table.from_pylist([dict(zip(s.names, row, strict=True)) for row in given[n]], s)
            for n, s in tables.items()
        }
    )


def statuses(con, alerts, history=(), held=NONE, **settings):
    settings = AlertSettings(**{"holdout_share": 0, **settings})
    ledger = pd.DataFrame(history) if history else None
    chosen = select_alerts(con, pd.DataFrame(alerts), JUNE, settings, ledger, held).to_pandas()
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
    found = statuses(con, alerts, held=holds(opt_outs=[("a", "food"), ("c", "all")]), max_per_month=1)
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


def test_only_what_was_received_cools_down_but_for_those_who_are_still_held_out(con):
    alerts, history = [alert("food"), alert("card")], [told(5, "food", arm="refused"), told(5, "card", arm="holdout")]
    assert statuses(con, alerts, history) == {"food": "selected", "card": "selected"}
    assert statuses(con, alerts, history, holdout_share=1) == {"food": "holdout", "card": "cooling_down"}


def test_what_was_sent_stays_selected_whatever_has_changed(con):
    alerts = [alert("food", story="rise"), alert("card", 5, story="rise")]
    history = [{**told(6, "food", alert_id="a/food"), "story": "rise"}]
    found = statuses(con, alerts, history, holds(opt_outs=[("a", "food")]), launch_share=0)
    assert found == {"food": "selected", "card": "cooling_down"}


def test_withholding_puts_nothing_in_an_alerts_place(con):
    alerts = [alert("food", 5, story="rise"), alert("budget", 4, story="rise"), alert("card"), alert("food", who="b")]
    found = statuses(con, alerts, held=holds(withheld=[("a", "food", "why")]), max_per_month=1)
    assert found == {"food": "withheld", "budget": "merged", "card": "over_cap", "b/food": "selected"}


def test_not_right_stops_the_same_thing_and_no_other(con):
    twice = {"kind": "fact", "merchant": "Bus"}
    said = [(who, "twice", "fact", "twice", "twice", "Bus") for who in "ab"] + [
        ("a", "old", "warning", "food", "food", "X")
    ]
    alerts = [
        alert("food"),
        alert("card"),
        alert("twice", **twice),
        alert("twice", who="b", **twice | {"merchant": "Inn"}),
    ]
    found = statuses(con, alerts, held=holds(disputed=said))
    assert found == {"food": "disputed", "card": "selected", "twice": "disputed", "b/twice": "selected"}


def test_a_launch_grows_without_dropping_anyone_and_has_its_own_holdout(con):
    alerts = [alert("x", who=str(i)) for i in range(4000)]
    small, large = (pd.Series(statuses(con, alerts, launch_share=share, holdout_share=0.2)) for share in (0.1, 0.5))
    launched = small[small != "not_launched"]
    assert 340 < len(launched) < 460
    assert 0.14 < (launched == "holdout").mean() < 0.26
    assert large[launched.index].equals(launched)


def test_an_alert_expires_after_its_last_day_or_when_a_later_one_has_overtaken_it(con):
    days = {"today": date(2025, 7, 9), "yesterday": date(2025, 7, 8), "undated": None, "overtaken": None}
    alerts = pa.Table.from_pylist([alert(rule, rank=n, expires_on=day) for n, (rule, day) in enumerate(days.items())])
    found = taken_away(con, alerts, JUNE, date(2025, 7, 9), pd.DataFrame([told(7, "overtaken")]), NONE)
    assert found["taken"].to_pylist() == [None, "expired", None, "expired"]
