"""Dates, amounts and ids as other programs and languages write them."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from babel.dates import format_date

from nudge_core.errors import SourceError
from nudge_core.ingest.amounts import read_amounts
from nudge_core.ingest.customers import known_customers, respelled_attributes, type_customers
from nudge_core.ingest.dates import read_dates
from nudge_core.ingest.mapping import CustomerSource

WEST = "America/Sao_Paulo"


def read(con, reader, values, *options):
    rows = con.from_arrow(pa.table({"source_row": range(2, len(values) + 2), "x": values}))
    found = reader(con, rows, "x", str(rows.types[1]), *options)
    return [value for (value,) in rows.query("rows", f"SELECT {found.sql} FROM rows ORDER BY source_row").fetchall()]


def times(con, values, date_format=None, timezone=None):
    return read(con, read_dates, values, date_format, timezone)


def amounts(con, values, decimals=2):
    return read(con, read_amounts, values, None, f"DECIMAL(18, {decimals})")


INSTANTS = {
    "microseconds": lambda moments: pa.array(moments, pa.timestamp("us", "UTC")),
    "nanoseconds": lambda moments: pa.array(moments, pa.timestamp("ns", "UTC")),
    "text": lambda moments: [moment.isoformat() for moment in moments],
    "compact text": lambda moments: [f"{moment:%Y%m%dT%H%M%S}Z" for moment in moments],
    "Unix seconds": lambda moments: [f"{moment.timestamp():.3f}" for moment in moments],
    "Unix milliseconds": lambda moments: [moment.timestamp() * 1000 for moment in moments],
    "Unix microseconds": lambda moments: [str(int(moment.timestamp()) * 10**6) for moment in moments],
    "Unix nanoseconds": lambda moments: [int(moment.timestamp()) * 10**9 for moment in moments],
}


@pytest.mark.parametrize("form", INSTANTS)
def test_instants_move_to_the_banks_zone_and_plain_dates_stay(con, form):
    def local(*hours):
        return times(con, INSTANTS[form]([datetime(2025, 3, 1, hour, tzinfo=UTC) for hour in hours]), timezone=WEST)

    assert local(0, 2, 15) == [datetime(2025, 2, 28, 21), datetime(2025, 2, 28, 23), datetime(2025, 3, 1, 12)]
    assert local(0, 0, 15) == [datetime(2025, 3, 1), datetime(2025, 3, 1), datetime(2025, 3, 1, 12)]


def test_a_format_with_an_offset_keeps_plain_dates_too(con):
    texts = ["01/03/2025 00:00 +0000", "02/03/2025 00:00 +0000"]
    assert times(con, texts, "%d/%m/%Y %H:%M %z", WEST) == [datetime(2025, 3, 1), datetime(2025, 3, 2)]


def test_long_numbers_are_read_by_their_size(con):
    noon = datetime(2025, 1, 1, 12)
    assert times(con, ["1735732800", "1735732800000", "1735732800000000", "soon"]) == [noon] * 3 + [None]
    assert times(con, ["202501011200", "20250101120000"]) == [noon] * 2
    assert times(con, ["1.73573E+12"]) == [None]


@pytest.mark.parametrize("language", ["pt", "es", "fr", "de", "it", "nl", "pl", "cs", "tr", "ru", "fi", "el", "ja"])
def test_month_names_in_other_languages(con, language):
    days = [datetime(2025, month, 13 + month) for month in range(1, 13)]
    texts = [format_date(day, style, language) for style in ("long", "EEE, d MMM y") for day in days]
    kept = 12 if language == "ja" else 24
    assert times(con, texts[:kept]) == (days * 2)[:kept]


def test_month_names_with_a_time_or_a_format(con):
    assert times(con, ["03-FEV-25 14h30", "3 de março de 2025 às 09:05"]) == [
        datetime(2025, 2, 3, 14, 30),
        datetime(2025, 3, 3, 9, 5),
    ]
    assert times(con, ["3 de maio de 2025"], "%d de %B de %Y") == [datetime(2025, 5, 3)]
    assert times(con, ["03/Okt/2025 10:00"], "%d/%b/%Y %H:%M") == [datetime(2025, 10, 3, 10)]


def test_a_name_that_is_two_months_needs_another_to_settle_its_language(con):
    with pytest.raises(SourceError, match="'lis' is one month"):
        times(con, ["3 lis 2025"])
    assert times(con, ["3 lis 2025", "3 paź 2025"]) == [datetime(2025, 11, 3), datetime(2025, 10, 3)]


@pytest.mark.parametrize(
    "values", [["1.50", "-12.345"], ["1,50", "(12,345)"], [1.5, -12.345], [Decimal("1.5"), Decimal("-12.345")]]
)
def test_real_decimals_are_never_rounded(con, values):
    with pytest.raises(SourceError, match="on row 3; set decimals = 3"):
        amounts(con, values)
    assert amounts(con, values, decimals=3) == [Decimal("1.5"), Decimal("-12.345")]


def test_a_currency_without_cents_keeps_none_silently(con):
    assert amounts(con, ["1200", "30.00"], decimals=0) == [1200, 30]
    with pytest.raises(SourceError, match="decimals = 1"):
        amounts(con, ["1200", "30.5"], decimals=0)


def test_float_noise_is_rounded(con):
    expected, single = [Decimal("0.30"), Decimal("1234.56")], np.array([0.3, 1234.56], np.float32)
    for values in ([0.1 + 0.2, 1234.56], single, single.astype(float), ["0.30000000000000004", "1234.56005859375"]):
        assert amounts(con, values) == expected
    assert amounts(con, [1 / 3, 100 / 7, 0.125]) == [Decimal("0.33"), Decimal("14.29"), Decimal("0.13")]


def people(con, ids, **columns):
    listed = pd.DataFrame(columns).assign(source_row=lambda rows: rows.index + 2)
    attributes = type_customers(con, con.from_df(listed), CustomerSource(path="")).rows.run(con)
    seen = pa.table({"customer_id": ids})
    respelled = respelled_attributes(con, attributes, seen)
    return known_customers(con, date(2025, 1, 1), seen, attributes=attributes, respelled=respelled).to_pydict()


@pytest.mark.parametrize(
    ("written", "years"),
    [
        (["25/01/45", "01/02/68", "01/02/69", "01/02/07", "01/02/26"], [1945, 1968, 1969, 2007, 1926]),
        (["2045-01-25", "1990-01-01", "1900-01-01", "9999-12-31"], [1945, 1990, None, None]),
        (["-631152000000", "2678400000", "946684800000", "0"], [1950, 1970, 2000, 1970]),
    ],
)
def test_nobody_is_born_in_the_future(con, written, years):
    ids = list("abcde"[: len(written)])
    found = people(con, ids, customer_id=ids, birth_date=written)
    assert [day and day.year for day in found["birth_date"]] == years


def test_ids_without_their_zeros_find_their_one_owner(con):
    found = people(con, ["007", "012", "0031", "031", "04", "4"], customer_id=[7, 12, 31, 4], age=[20, 30, 40, 50])
    ages = dict(zip(found["customer_id"], found["age"], strict=True))
    assert ages == {"007": 20, "012": 30, "0031": None, "031": None, "04": None, "4": 50}
    assert people(con, ["007"], customer_id=["7", "007"], age=[20, 30])["age"] == [30]


def test_errors_name_a_row(con):
    with pytest.raises(SourceError, match="row 3, could be day first"):
        times(con, ["01/01/2025", "01/02/2025"])
    with pytest.raises(SourceError, match=r"as on row 2.*as on row 3"):
        amounts(con, ["1.50", "2,50"])
    with pytest.raises(SourceError, match="age can't be read, first on row 3"):
        people(con, ["a"], customer_id=["a", "b"], age=["20", "old"])
