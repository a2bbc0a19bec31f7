"""Files as people save them, and feeds that go wrong, as `nudge check` reads them."""

import gzip
import json
import re
import resource
import subprocess
import zipfile
from datetime import date, timedelta

import duckdb
import pandas as pd
import pytest

from benchmarks.projects import materialize
from nudge_dagster.config import load_project
from nudge_dagster.pipeline.workspace import open_workspace
from tests.pipeline.projects import NUDGE, nudge, rows

CLEAN = """\
customer_id,timestamp,amount,category,merchant
007,2025-01-05,-1234.50,food,Padaria São João
007,2025-01-17,3000.00,income,Employer
012,2025-01-31,-0.99,leisure,"Bar, Grill"
"""
FRAME = pd.DataFrame(
    {
        "customer_id": ["007", "007", "012"],
        "timestamp": pd.to_datetime(["2025-01-05", "2025-01-17", "2025-01-31"]),
        "amount": [-1234.5, 3000, -0.99],
        "category": ["food", "income", "leisure"],
        "merchant": ["Padaria São João", "Employer", "Bar, Grill"],
    }
)
BRAZILIAN = """\
Extrato de janeiro
Gerado em 01/02/2025;;;;

 Customer ID ;TIMESTAMP;Amount;Category;Merchant
007;05/01/2025;-R$ 1.234,50;Food ;Padaria São João
;;;;

007;17/01/2025;R$ 3.000,00;INCOME;Employer
012;31/01/2025;(R$ 0,99); leisure;Bar, Grill
"""


def write_workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["Read me"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


def write_database(path):
    with duckdb.connect(path) as con:
        con.from_df(FRAME).create("payments")


def write_parts(path):
    FRAME[:1].to_csv(path, index=False)
    FRAME[1:][FRAME.columns[::-1]].to_parquet(path.with_suffix(".parquet"))


VARIANTS = {
    "clean.csv": CLEAN.encode(),
    "bom_crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "no_last_newline.csv": CLEAN.strip().encode(),
    "trailing_commas.csv": CLEAN.replace("\n", ",\n").replace("merchant,", "merchant").encode(),
    "header_twice.csv": CLEAN.replace("012", CLEAN.splitlines()[0] + "\n012").encode(),
    "spaces.csv": CLEAN.replace(",", ", ").replace("Bar,  ", "Bar, ").encode(),
    "windows_1252.csv": BRAZILIAN.encode("cp1252"),
    "utf16.txt": BRAZILIAN.replace(";", "\t").encode("utf-16"),
    "zipped.tsv.gz": gzip.compress(FRAME.to_csv(sep="\t", index=False).encode()),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True, date_format="iso").encode(),
    "typed.parquet": FRAME.to_parquet(),
    "book.xlsx": write_workbook,
    "bank.duckdb": write_database,
    "parts.csv": write_parts,
}


def project_with(folder, files, settings=""):
    (folder / "in").mkdir()
    for name, content in files.items():
        path = folder / "in" / name
        content(path) if callable(content) else path.write_bytes(
            content.encode() if isinstance(content, str) else content
        )
    (folder / "nudge.toml").write_text(f'start_month = "2025-01"\n[transactions]\npath = "in/*"\n{settings}')
    return folder


def staged(folder, columns):
    with open_workspace(load_project(folder)) as workspace:
        rows = workspace.staging.month(date(2025, 1, 1)).rows(workspace.con)
        return rows.order('"timestamp", source_row').project(f"{columns}").df()


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_reads_like_the_clean_file(name, tmp_path):
    found = staged(project_with(tmp_path, {name: VARIANTS[name]}), ", ".join(f'"{column}"' for column in FRAME))
    pd.testing.assert_frame_equal(found.astype({"category": str}), FRAME, check_dtype=False)


def test_a_query_joins_and_what_it_drops_is_accounted_for(tmp_path):
    (tmp_path / "owners.csv").write_text("account;owner\n007;ana\n")
    settings = """tables = { owners = "owners.csv" }
        query = "SELECT source.*, owner FROM source JOIN owners ON account = customer_id"
        columns = { customer_id = "owner" }"""
    found = staged(project_with(tmp_path, {"a.csv": CLEAN}, settings), "coalesce(customer_id, reason) AS who")
    assert found.who.tolist() == ["ana", "ana", "filtered_out"]
    (tmp_path / "owners.csv").write_text("account;owner\n007;ana\n007;rui\n")
    assert "counted twice" in nudge(tmp_path, "check", succeeds=False)


def month_of(month, rows=100, sign="-"):
    days = (date(2025, month, 1) + timedelta(days=i % 28) for i in range(rows))
    return "customer_id,timestamp,amount,category\n" + "".join(
        f"c{i % 9},{day},{sign}{i + 1}.50,food\n" for i, day in enumerate(days)
    )


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.csv": month_of(1) + 'c1,"2025-01-2'}, "a.csv is truncated"),
        (
            {"a.jsonl": json.dumps({"customer_id": "c", "timestamp": "2025-01-01", "amount": -1}) + '\n{"cust'},
            "truncated",
        ),
        ({"a.csv.gz": gzip.compress(month_of(1).encode())[:-20]}, "a.csv.gz can't be read"),
        ({"a.parquet": FRAME.to_parquet()[:-30]}, "a.parquet can't be read"),
        ({"a.csv": month_of(1), "b.csv": month_of(1).replace("-17.50", "-71.50")}, "in/a.csv and in/b.csv are exports"),
        ({"a.csv": month_of(1), "b.csv": month_of(2).replace(".50", "57")}, "in/b.csv look like cents"),
        ({"a.csv": month_of(1), "b.csv": month_of(2).replace(".50", "000.50")}, "times the usual, as in another unit"),
        ({"a.csv": month_of(1), "b.csv": month_of(2).replace("-02-2", "-02-1")}, "no rows from day 20 to day 28"),
        ({"a.csv": re.sub("-01-..", lambda day: f"-01-0{int(day[0][-2:]) % 9 + 1}", month_of(1))}, "to day 31"),
        ({"a.csv": month_of(1), "cards.csv": month_of(1, rows=12, sign="")}, "signs look reversed in in/cards.csv"),
        ({"a.csv": "customer_id,timestamp,amount,kind\nc,2025-01-02,1,C\nc,2025-01-02,2,D\n"}, 'money_in = "kind"'),
        ({"a.csv": "customer_id,timestamp,amount,status\nc,2025-01-02,-1,Limbo\n"}, "'Limbo' on row 2 is unknown"),
        (
            {"a.csv": "Cod Cliente,dtLançamento,Valor\nc,2025-01-02,-1\n"},
            'timestamp = "dtLançamento", amount = "Valor"',
        ),
        ({"a.csv": month_of(1) + month_of(1)}, "100% of its distinct rows stand more than once"),
        ({"a.csv": month_of(1), "b.csv": month_of(2, rows=19)}, "2025-02 is stopped"),
        ({"a.csv": month_of(1), "b.csv": month_of(3)}, "2025-02 is stopped before any alert: it has no transactions"),
        ({"a.csv": month_of(1).replace("0.50", "0.5x").replace("1.50", "?")}, "20 bad_amount"),
        ({"a.csv": month_of(1, sign="")}, "signs look reversed"),
        ({"a.csv": month_of(1).replace("-1.50", "-$1.50").replace("-2.50", "-€2.50")}, "mixes currencies ($, €)"),
        ({"a.csv": "customer_id,timestamp,amount\nc,01/02/2025,-1\n"}, "set date_format"),
        ({"a.csv": "client,timestamp,amount\nc,2025-01-02,-1\n"}, "no column 'customer_id'"),
        ({"a.csv": CLEAN.replace("Padaria", '"Padaria')}, "a quote on row 2 is not closed"),
        ({"a.csv": ""}, "it is empty"),
        ({"a.csv": CLEAN + "x" * 1_100_000 + "\n"}, "over the limit of 1,000,000 bytes"),
        ({"a.csv": ",".join(map(str, range(1001))) + "\n"}, "1,001 columns"),
        ({"a.csv": CLEAN + "".join(f"c,2025-01-01,-1,k{i},m\n" for i in range(5001))}, "over 5,000 distinct"),
    ],
)
def test_faults_are_named(files, said, tmp_path):
    assert said in nudge(project_with(tmp_path, files), "check", succeeds=False)


def test_check_shows_readings_totals_and_unmapped_categories_and_writes_nothing(tmp_path):
    said = nudge(project_with(tmp_path, {"a.csv": BRAZILIAN.replace("Food", "Mercado")}), "check")
    for words in ("semicolons, header on row 4", "day first", "decimal mark ','", "3,000.00", "-1,235.49", "'Mercado'"):
        assert words in said
    assert {path.name for path in tmp_path.iterdir()} == {"in", "nudge.toml"}


def write_bomb(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("sheet.xml", "w") as sheet,
    ):
        for _ in range(51):
            sheet.write(b" " * 10**7)


def test_inputs_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    files = {"a.xlsx": write_bomb, "b.csv.gz": gzip.compress(b"0" * 10**7) * 101}
    done = subprocess.run(
        [*NUDGE, "check"],
        cwd=project_with(tmp_path, files),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (900 * 10**6,) * 2),
    )
    assert "a.xlsx: it unpacks to over the limit" in done.stderr
    assert "b.csv.gz: its text is over the limit" in done.stderr


def test_a_dated_customers_file_is_read_as_of_each_month(tmp_path):
    (tmp_path / "people.csv").write_text(
        "customer_id,as_of,income,education\nc1,2025-01-01,100,School\nc1,2025-02-28,200,college\n"
    )
    settings = '[customers]\npath = "people.csv"\nlevels.education = ["school", "college"]'
    materialize(project_with(tmp_path, {"a.csv": month_of(1), "b.csv": month_of(2)}, settings), ["customers"])
    assert rows(tmp_path, "SELECT income, education FROM customers WHERE customer_id = 'c1' ORDER BY month") == [
        (100, 0),
        (200, 1),
    ]


@pytest.mark.parametrize(
    ("name", "start", "columns", "total"),
    [
        ("ch_ubs", "2019-02", 'timestamp = "Date de valeur", debit = "Débit", credit = "Crédit"', "30.00"),
        ("de_ing_diba", "2019-03", 'timestamp = "Buchung", amount = "Betrag"', "-521.00"),
        ("ie_bank_of_ireland", "2017-09", 'timestamp = "Date"', None),
        ("se_sparbanken_tanum", "2019-10", 'timestamp = "Transaktionsdag", amount = "Belopp"', None),
    ],
)
def test_real_banks_layouts(name, start, columns, total, public_data, tmp_path):
    path = public_data / "bank_exports" / f"{name}.csv"
    if name.startswith("ie"):
        total = f"{pd.read_csv(path).pipe(lambda rows: rows.Credit.sum() - rows.Debit.sum()):,.2f}"
    if name.startswith("se"):
        total = f"{pd.read_csv(path, skiprows=1, encoding='cp1252').Belopp.sum():,.2f}"
    project_with(tmp_path, {"a.csv": path.read_bytes()}, f"""columns = {{ customer_id.sql = "'me'", {columns} }}""")
    (tmp_path / "nudge.toml").write_text((tmp_path / "nudge.toml").read_text().replace("2025-01", start))
    said = nudge(tmp_path, "check")
    assert f"accepted rows: {total}" in said
    assert "Rejected" not in said
