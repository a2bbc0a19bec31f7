from tests.pipeline.delivery.receiver import exported
from tests.pipeline.projects import configure, nudge, rows


def ids(project, where):
    return {
        alert_id for (alert_id,) in rows(project, f"SELECT alert_id FROM alerts WHERE month = '2025-05-01' AND {where}")
    }


def test_the_first_live_month_is_delivered_once_and_no_rerun_touches_the_ledger(project):
    assert not (project / "records").exists()
    nudge(project, "deliver")
    sent = exported(project)
    sent_ids = {record["alert_id"] for record in sent}
    assert {record["month"] for record in sent} == {"2025-05"}
    assert sent_ids & ids(project, "status = 'cooling_down'"), "alerts that were never sent must not silence it"
    assert not sent_ids & ids(project, "status IN ('holdout', 'merged', 'contradicted')")
    assert rows(project, "SELECT max(n) FROM (SELECT count(*) AS n FROM deliveries GROUP BY customer_id)") == [(2,)]
    assert (
        rows(project, "SELECT count(DISTINCT arm) FROM deliveries GROUP BY customer_id HAVING count(DISTINCT arm) > 1")
        == []
    )

    ledger = rows(project, "FROM deliveries ORDER BY alert_id")
    configure(project, '"BRL"', '"EUR"')
    nudge(project, "run")
    assert "0 alerts delivered" in nudge(project, "deliver")
    assert (exported(project), rows(project, "FROM deliveries ORDER BY alert_id")) == (sent, ledger)


def test_delivery_rechecks_opt_outs_and_cool_downs_and_feeds_the_effect(project):
    nudge(project, "deliver", "--month", "2025-04", "--format", "csv")
    april = {(record["customer_id"], record["topic"]) for record in exported(project) if record["rule"] == "fees_paid"}
    ((who,),) = rows(project, "SELECT min(customer_id) FROM outbox WHERE month = '2025-05-01'")
    (project / "no.csv").write_text(f"Customer ID;Topic\n{who};\n")
    configure(project, "[alerts]", '[alerts]\nopt_outs = "no.csv"')
    nudge(project, "deliver")
    may = [record for record in exported(project) if record["month"] == "2025-05"]
    assert april
    assert not april & {(record["customer_id"], record["topic"]) for record in may}
    assert who not in {record["customer_id"] for record in may}

    nudge(project, "run")
    assert rows(project, f"SELECT DISTINCT status FROM alerts WHERE customer_id = '{who}'") == [("opted_out",)]
    assert rows(project, "SELECT DISTINCT month(month), verdict FROM nudge_effect") == [(5, "too_few")]
    (project / "no.csv").write_text(f"customer_id,topic\n{who},lesure\n")
    assert "did you mean 'leisure'" in nudge(project, "deliver", succeeds=False)
