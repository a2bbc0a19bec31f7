"""Nothing is sent twice, unrecorded or to the wrong place, whatever the receiver or the disk does."""

import csv
import subprocess
import sys
import time

import dagster as dg
import pytest
from pydantic import ValidationError
from urllib3 import HTTPResponse

from benchmarks.projects import materialize
from nudge_core.errors import DeliveryError, NudgeError
from nudge_dagster.delivery.exports import write_export
from nudge_dagster.delivery.settings import DeliverySettings
from nudge_dagster.delivery.webhook import retry_policy
from nudge_dagster.factory import build_definitions
from tests.pipeline.delivery.receiver import exported, receiver, send, taken
from tests.pipeline.projects import configure, nudge, rows

SEND = """
from nudge_dagster.config import load_project
from nudge_dagster.delivery.deliver import deliver
from nudge_dagster.pipeline.workspace import open_workspace
with open_workspace(load_project()) as workspace:
    deliver(workspace)
"""


def recorded(bank, arm="treated"):
    return [key for (key,) in rows(bank, f"SELECT alert_id FROM deliveries WHERE arm = '{arm}' ORDER BY 1")]


def test_a_webhook_gets_our_token_bounded_retries_and_each_alert_once(bank, monkeypatch):
    (bank / "netrc").write_text("machine 127.0.0.1 login someone password else")
    monkeypatch.setenv("NETRC", str(bank / "netrc"))
    monkeypatch.setenv("TOKEN", "secret\n")
    with receiver(bank, 'retries = 2\ntimeout_seconds = 1\ntoken_variable = "TOKEN"') as server:
        server.script = [200, "slow", 503, 200, 500, 500, 500]
        with pytest.raises(DeliveryError, match=r"answered 500\. 2 alerts went out"):
            send(bank)
        assert len(server.seen) == 7
        assert len({request.key for request in server.seen[1:4]}) == 1
        assert "1 may have reached the webhook" in send(bank, file_format="csv")
        send(bank)
    assert server.seen[-1].body == server.seen[6].body
    assert sorted(alert["alert_id"] for alert in [*taken(server), *exported(bank)]) == recorded(bank)
    assert all(r.key == r.body["alert_id"] and r.authorization == "Bearer secret" for r in server.seen)


def test_a_refused_alert_is_recorded_and_blocks_no_other(bank):
    with receiver(bank) as server:
        for script, said in (([401], "Check the token"), ([429], "pause of 60 minutes"), ([404] * 10, "10 alerts in")):
            server.script = script
            with pytest.raises(DeliveryError, match=said):
                send(bank)
        assert (len(server.seen), taken(server)) == (12, [])
        server.seen, server.script = [], [422, 200, 400, 410]
        assert "refused 3 for good" in nudge(bank, "deliver", succeeds=False)
        assert "0 alerts delivered" in send(bank)
    assert len({request.key for request in server.seen}) == len(server.seen) > 10
    assert recorded(bank, "refused") == sorted(request.key for request in server.seen if request.status != 200)
    assert recorded(bank) == sorted(alert["alert_id"] for alert in taken(server))


def test_retries_span_half_a_minute_and_wait_as_long_as_they_are_asked_to():
    retry, waits = retry_policy(DeliverySettings()), []
    assert retry.get_retry_after(HTTPResponse(headers={"Retry-After": "120"})) == 120
    while retry.total:
        retry = retry.increment("POST", response=HTTPResponse(status=503))
        waits.append(retry.get_backoff_time())
    assert waits == [0, 4, 8, 16]


def test_plain_http_is_for_loopback_alone():
    for url in ("https://bank.example/a", "http://localhost:8/a", "http://127.0.0.1/", "http://[::1]:8/"):
        assert DeliverySettings(webhook=url).webhook == url
    for url in ("http://bank.example/", "http://localhost.bank.example/", "http://127.0.0.1@bank.example/"):
        with pytest.raises(ValidationError, match="use https"):
            DeliverySettings(webhook=url)


def test_an_export_that_was_cut_off_is_finished_as_the_same_file(bank):
    (bank / "deliveries").write_text("in the way")
    with pytest.raises(NudgeError):
        send(bank)
    (bank / "deliveries").unlink()
    send(bank)
    (export,) = (bank / "deliveries").iterdir()
    first = export.read_bytes()

    # As a kill leaves it, between the export and its ledger entry. The bank has collected the file since.
    for path in (bank / "records" / "ledger").iterdir():
        path.rename(path.with_suffix(".intent"))
    (bank / "warehouse" / "records.json").unlink()
    export.unlink()
    configure(bank, '"BRL"', '"EUR"')
    materialize(bank, ["outbox"])
    send(bank, file_format="csv")
    assert [(path, path.read_bytes()) for path in (bank / "deliveries").iterdir()] == [(export, first)]
    assert recorded(bank) == sorted(alert["alert_id"] for alert in exported(bank))


def test_nothing_leaves_if_it_cannot_be_recorded(bank):
    (bank / "records").mkdir()
    (bank / "records" / "ledger").write_text("in the way")
    with receiver(bank) as server:
        for file_format in (None, "csv"):
            with pytest.raises(NudgeError, match="ledger"):
                send(bank, file_format=file_format)
    assert server.seen == []
    assert not list(bank.glob("deliveries/*"))


def test_the_job_refuses_an_unknown_format_and_logs_a_dry_run_without_figures(bank):
    said = []
    job = build_definitions(bank / "nudge.toml", progress=said.append).resolve_job_def("deliver_alerts")
    with pytest.raises(dg.DagsterInvalidConfigError, match="xlsx"):
        job.execute_in_process({"ops": {"deliver": {"config": {"format": "xlsx"}}}})
    job.execute_in_process({"ops": {"deliver": {"config": {"dry_run": True}}}})
    assert "15 alerts would go to 15 customers" in said[-1]
    assert "You spent R$###. Save." in said[-1]
    assert not (bank / "records").exists()


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    record = {"message": '=HYPERLINK("x") charged you', "amount": -5.0}
    write_export(tmp_path / "a.csv", [record], list(record))
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[1] == [f"'{record['message']}", "-5.0"]


def test_a_killed_delivery_is_finished_with_the_same_bodies_and_keys(bank):
    with receiver(bank) as server:
        server.script = [200, 200, "slow"]
        process = subprocess.Popen([sys.executable, "-c", SEND], cwd=bank)
        while len(server.seen) < 3 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
        process.wait()
        before = [request.body for request in server.seen]
        configure(bank, '"BRL"', '"EUR"')
        materialize(bank, ["outbox"])
        send(bank)
    after = [request.body for request in server.seen[3:]]
    assert (len(before), after[:3], len(after)) == (3, before, 15)
    assert dict(rows(bank, "SELECT alert_id, message FROM outbox")) == {b["alert_id"]: b["message"] for b in after}
