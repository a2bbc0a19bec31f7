"""The outbox, the report, the dry run and the receiver have the same alerts."""

import re
from datetime import date

import pandas as pd
import pytest

from benchmarks.projects import materialize
from nudge_core.errors import DeliveryError, SourceError
from nudge_dagster.config import load_project
from nudge_dagster.delivery.dry_run import dry_run
from nudge_dagster.pipeline.workspace import open_workspace
from nudge_dagster.storage.warehouse import Warehouse
from tests.pipeline.delivery.receiver import exported, receiver, send, taken
from tests.pipeline.projects import configure, nudge, rows


def outbox(project, month):
    return dict(rows(project, f"SELECT alert_id, message FROM outbox WHERE month = '{month}-01'"))


def listed(project, *options):
    lines = nudge(project, "deliver", "--dry-run", "--list", *options).splitlines()
    return {fields[0]: fields[3] for line in lines if len(fields := line.split("\t")) == 4}


def received(server, month):
    bodies = [body for body in taken(server) if body["month"] == month]
    assert len({body["alert_id"] for body in bodies}) == len(bodies)
    return {body["alert_id"]: body["message"] for body in bodies}


def reported(project, month):
    page = (project / "warehouse" / "reports" / f"{month}.html").read_text()
    return int(re.search(r'id="outbox">(\d+)<', page)[1])


def test_after_a_backfill_in_a_live_month_and_after_a_restatement(project):
    with receiver(project) as server:
        planned, april = listed(project, "--month", "2025-04"), outbox(project, "2025-04")
        assert not (project / "records").exists()
        assert rows(
            project, "FROM alerts WHERE month = '2025-04-01' AND status = 'selected' AND paced_status = 'cooling_down'"
        )
        send(project, month=date(2025, 4, 1))
        assert april == planned == received(server, "2025-04")
        assert reported(project, "2025-04") == len(april)

        with pytest.raises(DeliveryError, match="out of date"):
            send(project)
        never_told = outbox(project, "2025-05")
        materialize(project, ["report"])
        may, planned = outbox(project, "2025-05"), listed(project)
        assert never_told.keys() - may.keys(), "what April delivered now cools down"
        send(project)
        assert may == planned == received(server, "2025-05")
        assert reported(project, "2025-05") == len(may)
        assert outbox(project, "2025-04") == april

        # May is restated: one customer who was written to has no rows, and another was charged twice.
        ((gone,),) = rows(project, "SELECT min(customer_id) FROM outbox WHERE month = '2025-05-01'")
        path = project / "transactions" / "2025-05.parquet"
        frame = pd.read_parquet(path, filters=[("customer_id", "!=", gone)])
        quiet = {who for (who,) in rows(project, "SELECT customer_id FROM deliveries")}
        charge = frame[~frame.customer_id.isin(quiet) & (frame.amount < -50)].drop_duplicates("customer_id").head(5)
        twice = [
            charge.assign(merchant=[f"Shop {c}" for c in "ABCDE"], transaction_id=charge.transaction_id + x)
            for x in "ab"
        ]
        pd.concat([frame, *twice]).to_parquet(path, index=False)
        materialize(project, ["report"])
        restated, planned = outbox(project, "2025-05"), listed(project)
        assert planned
        assert restated == may | planned
        send(project)
        assert restated == received(server, "2025-05")
        assert reported(project, "2025-05") == len(restated)
    assert rows(project, "SELECT max(n) FROM (SELECT count(*) AS n FROM deliveries GROUP BY month, customer_id)") == [
        (2,)
    ]
    assert rows(project, "SELECT DISTINCT month(month), verdict FROM nudge_effect") == [(5, "too_few")]


def test_only_an_opt_out_an_erasure_a_withholding_or_an_expiry_takes_an_alert_away(bank):
    configure(bank, 'stake = "0"', """stake = "0", expires_on = "if(latest = 116, '2025-02-10', NULL)" """)
    materialize(bank, ["outbox"])
    ((alert,),) = rows(bank, "SELECT alert_id FROM outbox WHERE customer_id = '000104'")
    (bank / "no.csv").write_text("customer_id,topic\n102,hello\n")  # and the first has opted in again
    nudge(bank, "forget", "000103")
    nudge(bank, "withhold", "--alert", alert, "--reason", "a complaint is open")
    nudge(bank, "withhold", "--customer", "105", "--reason", "bereaved")
    assert "did you mean 'hello'" in nudge(bank, "withhold", "--rule", "helo", "--reason", "x", succeeds=False)
    nudge(bank, "withhold", "--rule", "hello", "--reason", "legal")
    assert not listed(bank)
    nudge(bank, "withhold", "--rule", "hello", "--reason", "cleared", "--release")
    with open_workspace(load_project(bank)) as workspace:
        rehearsal = dry_run(workspace, today=date(2025, 2, 10))
    assert "11 alerts would go to 11 customers" in rehearsal.summary()

    said = send(bank)
    assert "1 expired, 1 opted out, 2 withheld.\n1 more of its alerts were erased" in said
    assert [alert["customer_id"] for alert in exported(bank)] == [f"000{n}" for n in range(106, 116)]
    materialize(bank, ["outbox"])
    assert ("it was withheld: bereaved",) in rows(bank, "SELECT status_reason FROM alerts WHERE status = 'withheld'")
    nudge(bank, "forget", "000105")
    assert "bereaved" not in (bank / "records" / "decisions.json").read_text()


def test_not_right_is_counted_and_not_repeated(bank):
    configure(bank, "[alerts]", '[alerts]\ncooldown_months = 0\nfeedback = "said-*.csv"')
    (bank / "said-0.csv").write_text("alert_id,outcome\n")
    (bank / "rows-2.csv").write_text((bank / "rows-1.csv").read_text().replace("01-31", "02-28"))
    materialize(bank, ["outbox"])
    send(bank, month=date(2025, 1, 1))
    first, second, third = (alert["alert_id"] for alert in exported(bank)[:3])
    (bank / "said-1.csv").write_text(
        f"Alert ID;Outcome\n{first};Not right\n{first};opened\n{first};opened\n{second};acted on\n"
    )
    materialize(bank, ["outbox", "nudge_effect"])
    assert rows(bank, "SELECT month(month), customer_id FROM alerts WHERE status = 'disputed'") == [(2, "000102")]
    counts = "SELECT DISTINCT rule, sent, opened, acted, dismissed, not_right FROM alert_feedback"
    assert rows(bank, counts) == [("hello", 15, 1, 1, 0, 1)]
    for row, said in ((f"{third},wrong", "unknown outcome 'wrong'"), ("1.2E+31,not_right", "alert_id has values")):
        (bank / "said-2.csv").write_text(f"alert_id,outcome\n{row}\n")
        with pytest.raises(SourceError, match=f"said-2.csv: {said}"):
            send(bank)
    (bank / "said-2.csv").write_text(f"alert_id,outcome\n{third},not_right\n")
    assert "13 alerts delivered" in send(bank)


def test_a_feed_fault_trips_the_brake_until_the_month_is_accepted(bank):
    configure(bank, 'kind = "tip", when = ["latest > 0"]', 'kind = "warning", when = ["latest > 200"]')
    configure(bank, "[scale]", "[delivery.brake]\nmin_customers = 5\n[scale]")
    # February's export has half of the customers' amounts three times over.
    frame = pd.read_csv(bank / "rows-1.csv", dtype={"customer_id": str}).assign(timestamp="2025-02-28")
    frame.loc[1::2, "amount"] *= 3
    frame.to_csv(bank / "rows-2.csv", index=False)
    materialize(bank, ["outbox"])
    january, february = (Warehouse(bank / "warehouse").entries(date(2025, m, 1))["outbox"].facts for m in (1, 2))
    assert (january["warnings"], len(february["warnings"])) == ([], 1)
    with pytest.raises(DeliveryError, match=r"The brake holds 2025-02: .*hello fired for 8 customers \(50%\)"):
        send(bank)
    assert not (bank / "deliveries").exists()
    nudge(bank, "accept", "--reason", "it is right after all")
    assert "8 alerts delivered" in send(bank)


def test_compare_shows_gains_losses_and_wording_and_touches_nothing(bank):
    send(bank)
    text = (bank / "nudge.toml").read_text().replace("latest > 0", "latest > 110").replace("You spent", "That was")
    (bank / "other.toml").write_text(text.replace('opt_outs = "no.csv"', "").replace("> 110", "> 110 OR latest = 101"))

    def state():
        return {path: path.stat().st_mtime_ns for path in bank.rglob("*") if path.is_file() and path.suffix != ".lock"}

    before, said = state(), nudge(bank, "compare", bank / "other.toml")
    assert re.search(r"hello +15 +7 +1 +9 +6\n", said)
    assert "hello, gained: customer 000101 (now, the customer opted out of hello)\n  + That was R$101. Save." in said
    assert state() == before
