"""The opt-out list, the ledger and the erasure list hold, however they were written."""

import gzip
import hashlib
import json
import shutil

import duckdb
import pytest

from benchmarks.projects import materialize
from tests.pipeline.delivery.receiver import exported, send
from tests.pipeline.projects import nudge, rows


def customers(first):
    return [f"000{number}" for number in range(first, 117)]


def recipients(bank):
    return [alert["customer_id"] for alert in exported(bank)]


def test_ids_without_their_zeros_opt_out_and_are_forgotten_past_a_packed_export(bank):
    (bank / "no.csv").write_text("customer_id\n101\n102\n")
    send(bank)
    assert recipients(bank) == customers(103)

    (export,) = (bank / "deliveries").iterdir()
    packed = export.with_name("alerts-2024-12.jsonl.gz")
    packed.write_bytes(gzip.compress(export.read_bytes()))
    assert packed.name in nudge(bank, "forget", "103", succeeds=False)
    packed.unlink()
    assert recipients(bank) == customers(104)
    assert rows(bank, "SELECT count(*) FROM deliveries") == [(13,)]
    assert rows(bank, "SELECT count(*) FROM transactions WHERE customer_id = '000103'") == [(0,)]
    nudge(bank, "forget", "103")

    (bank / "no.csv").write_text("customer_id\n1.23457E+15\n")
    assert "no.csv: customer_id has numbers like" in nudge(bank, "deliver", succeeds=False)


def test_records_in_the_first_format_send_nothing_twice(bank):
    (ledger := bank / "records" / "ledger").mkdir(parents=True)
    duckdb.sql(
        """SELECT DATE '2025-01-01' AS month, 'treated' AS arm, TIMESTAMP '2025-02-01' AS delivered_at,
            'webhook' AS destination, md5('2025-01-01/hello/000102') AS alert_id, '000102' AS customer_id,
            'hello' AS rule, 'tip' AS kind, 'hello' AS topic, 'hello' AS story, 'food' AS variable, 3 AS severity,
            3 AS cooldown_months, 20.0::DOUBLE AS own_value, NULL::DOUBLE AS reference_value, 1 AS period_months,
            0.0::DOUBLE AS money_at_stake, 20.0::DOUBLE AS scale, NULL::DOUBLE AS share, 5 AS peers,
            NULL::DOUBLE AS peer_amount, NULL::DOUBLE AS peer_share, NULL::VARCHAR AS merchant,
            NULL::VARCHAR AS cadence, NULL::DATE AS charge_date, 'As it was.' AS message, 'Save.' AS action,
            'en' AS locale, DATE '2025-01-01' AS period_start, 1 AS rank"""
    ).write_parquet(str(ledger / "2025-01.0123abcd.v1.parquet"))
    erased = {"format": 1, "salt": "ab", "hashes": [hashlib.sha256(b"ab000103").hexdigest()]}
    (bank / "records" / "erased.json").write_text(json.dumps(erased))
    materialize(bank, ["outbox"])
    send(bank)
    assert recipients(bank) == customers(104)
    assert rows(bank, "SELECT list(customer_id ORDER BY customer_id) FROM deliveries") == [
        (["000102", *customers(104)],)
    ]


@pytest.mark.parametrize("lost", ["ledger", "erased.json"])
def test_nothing_runs_once_records_are_lost(bank, lost):
    send(bank)
    nudge(bank, "forget", "000116")
    (bank / "records" / lost).rename(bank / "backup")
    shutil.rmtree(bank / "deliveries")
    for command in (["run"], ["deliver", "--dry-run"]):
        assert "Restore the folder from a backup" in nudge(bank, *command, succeeds=False)
    (bank / "backup").rename(bank / "records" / lost)
    assert "0 alerts delivered" in send(bank)
