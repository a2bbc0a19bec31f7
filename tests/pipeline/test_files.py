"""JSON in its several shapes, and text with stray bytes."""

import json

import pytest

from nudge_core import sql
from nudge_core.errors import SourceError
from nudge_dagster.sources.decoding import decode
from nudge_dagster.sources.files import open_table, reading

RECORDS = [{"customer_id": "007", "amount": -0.1}, {"customer_id": "012", "amount": 3}]


def rows_of(path, text, table=None):
    path.write_text(text)
    with sql.connect() as con, reading(path.name):
        return open_table(con, path, {"customerid", "amount"}, table).rows.select("customer_id, amount").fetchall()


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("document", [RECORDS, {"links": [{"href": "x"}], "data": {"rows": RECORDS}}])
def test_json_arrays(tmp_path, document, indent):
    assert rows_of(tmp_path / "a.json", json.dumps(document, indent=indent)) == [("007", "-0.1"), ("012", "3")]


def test_one_line_of_json_is_one_record(tmp_path):
    assert rows_of(tmp_path / "a.jsonl", json.dumps({**RECORDS[0], "tags": [{"name": "x"}]})) == [("007", "-0.1")]


def test_two_arrays_need_a_name(tmp_path):
    text = json.dumps({"booked": RECORDS[:1], "pending": RECORDS[1:]})
    assert rows_of(tmp_path / "a.json", text, "booked") == [("007", "-0.1")]
    with pytest.raises(SourceError, match="'booked' and 'pending' could each be"):
        rows_of(tmp_path / "a.json", text)


@pytest.mark.parametrize("text", [json.dumps(RECORDS, indent=1), json.dumps({"rows": RECORDS})])
def test_a_cut_array_is_refused(tmp_path, text):
    with pytest.raises(SourceError, match=r"a\.json: its JSON is cut short or invalid at line \d"):
        rows_of(tmp_path / "a.json", text[:-8])


def test_a_stray_byte_spoils_nothing_else():
    assert decode("Salário,Caf".encode() + b"\xe9,\x81," + "Ação".encode()) == "Salário,Café,\ufffd,Ação"
    assert decode("AÇÃO €5".encode("cp1252")) == "AÇÃO €5"
    assert decode("Účet".encode("utf-8-sig"), "cp1250") == decode("Účet".encode("cp1250"), "cp1250") == "Účet"
