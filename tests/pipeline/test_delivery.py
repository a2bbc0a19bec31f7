import csv
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nudge_dagster.delivery.channels import read_export, write_export
from tests.pipeline.projects import configure, nudge, rows


def exported(project):
    return [record for path in sorted((project / "deliveries").iterdir()) for record in read_export(path)]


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


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.script.pop(0) if server.script else 200
            server.seen.append(
                (status, self.headers["Idempotency-Key"], body["alert_id"], self.headers["Authorization"])
            )
            if status == "slow":
                time.sleep(1)
                return
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_bounded_retries_and_each_alert_once(project, webhook, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    settings = f'webhook = "http://127.0.0.1:{webhook.server_port}/"\n'
    settings += 'retries = 2\ntimeout_seconds = 0.5\ntoken_variable = "TOKEN"'
    configure(project, "[scale]", f"[delivery]\n{settings}\n[scale]")
    webhook.script = [200, "slow", 503, 200, 500, 500, 500]
    assert "answered 500. 2 alerts went out" in nudge(project, "deliver", succeeds=False)
    assert len(webhook.seen) == 7
    assert len({key for _, key, _, _ in webhook.seen[1:4]}) == 1
    nudge(project, "deliver")
    accepted = sorted(key for status, key, _, _ in webhook.seen if status == 200)
    assert accepted == [
        key for (key,) in rows(project, "SELECT alert_id FROM deliveries WHERE arm = 'treated' ORDER BY 1")
    ]
    assert all(key == alert_id and token == "Bearer secret" for _, key, alert_id, token in webhook.seen)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_export(
        tmp_path / "a.csv", [{"message": '=HYPERLINK("x") charged you', "amount": -5.0}], ["message", "amount"]
    )
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1] == [
        '\'=HYPERLINK("x") charged you',
        "-5.0",
    ]


def test_a_month_that_was_withdrawn_from_the_sources_is_not_sent(project):
    (project / "transactions" / "2025-05.parquet").unlink()
    assert "no longer have 2025-05" in nudge(project, "deliver", succeeds=False)
