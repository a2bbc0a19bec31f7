"""Sources and a destination on real servers."""

import os
from decimal import Decimal

import pytest
from adbc_driver_postgresql import dbapi

from benchmarks.projects import materialize
from nudge_core.errors import SourceError, WarehouseError
from tests.pipeline import servers
from tests.pipeline.projects import configure, nudge, rows

SECRET = "very-secret-words"
WHO = "6f9619ff-8b86-d011-b42d-00c04fc964ff"


@pytest.fixture(scope="module")
def url():
    with servers.postgres(SECRET) as found:
        yield found


@pytest.fixture
def database(url, monkeypatch):
    monkeypatch.setenv("BANK_DB", url)

    def ask(text):
        with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute(text)
            return cursor.fetchall() if text.startswith("SELECT") else None

    return ask


def totals(folder):
    """Each month's rows and money, and the files that had to be read for them."""
    stored = folder / "warehouse" / "sources"
    before = set(stored.glob("*/"))
    materialize(folder, ["transactions"])
    found = rows(folder, "SELECT count(*), sum(amount) FROM transactions GROUP BY month ORDER BY month")
    return found, len(set(stored.glob("*/")) - before)


def test_a_table_is_read_by_month_and_only_changed_months_again(database, tmp_path):
    database("CREATE TABLE payments (customer_id uuid, at timestamptz, amount numeric(12, 3))")
    database(
        f"INSERT INTO payments SELECT '{WHO}', date '2025-01-01' + n + time '15:00', -1.5 FROM generate_series(0, 58) n"
    )
    database(f"INSERT INTO payments VALUES ('{WHO}', '2025-02-01 01:00+00', -10), ('{WHO}', now(), -7)")
    (tmp_path / "nudge.toml").write_text(
        """start_month = "2025-01"
        timezone = "America/Sao_Paulo"
        [transactions]
        postgres = { url_variable = "BANK_DB", table = "public.payments", date_column = "at" }
        columns = { timestamp = "at" }"""
    )
    january = (32, Decimal("-56.5"))
    assert totals(tmp_path) == ([january, (28, -42)], 2)
    assert rows(tmp_path, "SELECT DISTINCT customer_id FROM transactions") == [(WHO,)]
    assert totals(tmp_path)[1] == 0
    database("UPDATE payments SET amount = -2.5 WHERE at::date = '2025-02-10'")
    assert totals(tmp_path) == ([january, (28, -43)], 1)
    database("DELETE FROM payments WHERE at < '2025-01-20' OR at::date = '2025-02-28'")  # old rows are purged
    assert totals(tmp_path)[0] == [january, (27, Decimal("-41.5"))]


def test_a_lost_connection_or_a_wrong_password_is_an_error_without_the_secret(database, url, tmp_path, monkeypatch):
    # Only fetching the rows asks for their amounts.
    database("""CREATE FUNCTION cut(n int) RETURNS int STABLE LANGUAGE sql
        AS 'SELECT CASE WHEN n < 90000 THEN -1 ELSE pg_terminate_backend(pg_backend_pid())::int END'""")
    query = "SELECT n AS customer_id, date '2025-01-05' AS timestamp, cut(n) AS amount FROM generate_series(1, 99999) n"
    (tmp_path / "nudge.toml").write_text(
        f"""start_month = "2025-01"
        [transactions.postgres]
        url_variable = "BANK_DB"
        query = "{query}"
        date_column = "timestamp"
        changed_column = "customer_id"
        """
    )
    with pytest.raises(SourceError, match=r"The database of \$BANK_DB failed"):
        totals(tmp_path)
    assert not list(tmp_path.rglob("*.parquet"))
    configure(tmp_path, "cut(n)", "nope(n)")
    assert "function nope(integer) does not exist" in nudge(tmp_path, "check", succeeds=False)
    for wrong in (url.replace(SECRET, SECRET + "x"), url.replace(SECRET, SECRET + "%zz")):
        monkeypatch.setenv("BANK_DB", wrong)
        said = nudge(tmp_path, "check", succeeds=False)
        assert ("can't be reached" in said, SECRET in said) == (True, False)


def test_the_destination_replaces_a_month_whole_and_forgets(database, project):
    settings = '[destination]\nurl_variable = "BANK_DB"\ntables = ["outbox", "segments", "fingerprints"]\n'
    configure(project, "[scale]", f"{settings}[scale]")
    materialize(project, ["postgres_export"])
    query = "SELECT month, alert_id, message FROM {}outbox ORDER BY alert_id"
    assert sorted(database(query.format("nudge."))) == sorted(rows(project, query.format("")))

    database("ALTER TABLE nudge.segments ADD CHECK (segment < 0) NOT VALID")
    configure(project, ', "fingerprints"', "")
    with pytest.raises(WarehouseError, match="SQLSTATE 23514"):
        materialize(project, ["postgres_export"])
    assert sorted(database(query.format("nudge."))) == sorted(rows(project, query.format("")))

    ((who,),) = rows(project, "SELECT min(customer_id) FROM outbox")
    held = [f"SELECT count(*) > 0 FROM nudge.{t} WHERE customer_id = '{who}'" for t in ("outbox", "fingerprints")]
    assert [database(each) for each in held] == [[(True,)]] * 2
    nudge(project, "forget", who)
    assert [database(each) for each in held] == [[(False,)]] * 2
    assert database("SELECT count(*) FROM nudge.segments") == rows(project, "SELECT count(*) FROM segments")


def test_objects_are_fetched_once_and_a_failed_listing_is_an_error(tmp_path, monkeypatch):
    from pyarrow.fs import S3FileSystem

    with servers.s3(tmp_path, SECRET) as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        storage = S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL_S3"], allow_bucket_creation=True)
        storage.create_dir("bank")

        def put(key, month, amount):
            with storage.open_output_stream(f"bank/{key}") as file:
                file.write(f"customer_id,timestamp,amount\na,2025-{month:02}-05,{amount}\n".encode())

        put("in/2025/01.csv", 1, -1), put("in/2025/02.csv", 2, -2), put("other/03.csv", 3, -3)
        (tmp_path / "nudge.toml").write_text('start_month = "2025-01"\ntransactions.path = "s3://bank/in/**/*.csv"')
        assert totals(tmp_path) == ([(1, -1), (1, -2)], 2)
        put("in/2025/02.csv", 2, -5)
        assert totals(tmp_path) == ([(1, -1), (1, -5)], 1)
        storage.move("bank/in/2025/01.csv", "bank/in/january.csv")
        assert totals(tmp_path)[0] == [(1, -1), (1, -5)]

        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET + "x")
        said = nudge(tmp_path, "run", succeeds=False)
        assert ("can't be read from the storage" in said, SECRET in said) == (True, False)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        configure(tmp_path, "//bank/", "//bnak/")
        assert "isn't there" in nudge(tmp_path, "run", succeeds=False)
