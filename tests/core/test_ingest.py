from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from nudge_core.errors import SourceError
from nudge_core.ingest.feed import FeedSettings, Volume, feed_faults
from nudge_core.ingest.repeats import accepted_rows, rejected_rows
from tests.core.frames import typed

# An example is a whole column, and each costs a dozen queries.
FEW = hypothesis_settings(max_examples=5)


def amounts(con, texts, **settings):
    return typed(con, [("a", "2025-01-01", text, None) for text in texts], **settings)["amount"].to_pylist()


def times(con, texts, **settings):
    return typed(con, [("a", text, "-1", None) for text in texts], **settings)["timestamp"].to_pylist()


AMOUNT_SPELLINGS = [
    lambda a: f"{a}",
    lambda a: f"{a:,}",
    lambda a: f"{a:,}".translate(str.maketrans(",.", ".,")),
    lambda a: f"{a:,}".translate(str.maketrans(",.", "\u202f,")),
    lambda a: f"{a:,}".replace(",", "'"),
    lambda a: f"(${-a:,})" if a < 0 else f"${a:,}",
    lambda a: f"R$ {abs(a)}{'-' if a < 0 else ''}".replace(".", ","),
    lambda a: f" {a:+} EUR ".replace("-", "\u2212"),
    lambda a: f"{abs(a)} {'DR' if a < 0 else 'CR'}",
]


@pytest.mark.parametrize("spell", AMOUNT_SPELLINGS)
@FEW
@given(st.lists(st.integers(-(10**12), 10**12), min_size=5, max_size=30))
def test_amounts_come_back_from_any_spelling(con, spell, cents):
    values = [Decimal(value).scaleb(-2) for value in cents]
    assert amounts(con, map(spell, values)) == values


def test_the_whole_column_settles_the_decimal_mark(con):
    assert amounts(con, ["1.234", "5,50", "7,25", "9,00", "12.50"]) == [1234, Decimal("5.5"), Decimal("7.25"), 9, None]
    assert amounts(con, ["1.234"], decimal_mark=",") == [1234]
    with pytest.raises(SourceError, match="decimal_mark"):
        amounts(con, ["1.234", "20"])
    with pytest.raises(SourceError, match="mixes decimal points"):
        amounts(con, ["1.50", "2,50"])


@pytest.mark.parametrize("text", ["abc", "1.2.3", "12 34", "--5", "NaN", "1e400", "5%", "9" * 30, "1,23,4.00"])
def test_what_is_no_amount_is_rejected(con, text):
    rows = typed(con, [("a", "2025-01-01", value, None) for value in ("1.50", text)]).to_pylist()
    assert [(row["reason"], row["value"]) for row in rows] == [(None, None), ("bad_amount", text)]


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S", "%b %d, %Y %H:%M:%S"],
)
@FEW
@given(st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), max_size=20))
def test_times_come_back_from_any_spelling(con, spelling, moments):
    moments = [moment.replace(microsecond=0) for moment in [*moments, datetime(2025, 1, 31, 0, 5)]]
    assert times(con, [moment.strftime(spelling) for moment in moments]) == moments


@pytest.mark.parametrize("text", ["20250131", "31 January 2025", "31-Jan-25", "2025/1/31", "45688", "Fri, 31 Jan 2025"])
def test_days_with_one_reading(con, text):
    assert times(con, [text]) == [datetime(2025, 1, 31)]


def test_ambiguous_days_name_the_setting_that_settles_them(con):
    with pytest.raises(SourceError, match="date_format"):
        times(con, ["01/02/2025", "03/04/2025"])
    assert times(con, ["01/02/2025"], date_format="%m/%d/%Y") == [datetime(2025, 1, 2)]
    assert times(con, ["01/02/2025", "13/02/2025", "31/02/2025"]) == [datetime(2025, 2, 1), datetime(2025, 2, 13), None]


def test_the_banks_zone_decides_the_month(con):
    texts = ["2025-02-01T01:30:00Z", "2025-01-31T22:30:00-03:00", "2025-01-31 22:30"]
    assert times(con, texts, timezone="America/Sao_Paulo") == [datetime(2025, 1, 31, 22, 30)] * 3


def test_categories_come_from_the_mapping_then_the_mcc_then_the_sign(con):
    rows = [
        (" FOOD ", -1, None),
        ("Rent", -1, None),
        (None, -1, 5411),
        (None, -1, None),
        (None, 1, None),
        ("?", -1, 742),
    ]
    columns = ("customer_id", "timestamp", "category", "amount", "mcc")
    found = typed(con, [("a", date(2025, 1, 1), *row) for row in rows], columns, categories={"rent": "home"})
    assert found["category"].to_pylist() == ["food", "home", "food", "unclassified", "income", "health"]
    assert found["category_source"].to_pylist() == ["label", "label", "mcc", "sign", "sign", "mcc"]
    assert found["mcc"].to_pylist()[-1] == "0742"


@pytest.mark.parametrize("debit", ["12.50", "-12.50"])
def test_debit_and_credit_columns(con, debit):
    rows = [("007", "2025-01-01", debit, ""), ("007", "2025-01-01", "", "3"), ("007", "2025-01-01", "", "")]
    found = typed(con, rows, ("Customer ID", "Timestamp", "Debit", "Credit")).to_pylist()
    assert [(row["customer_id"], row["amount"]) for row in found[:2]] == [("007", Decimal("-12.5")), ("007", 3)]
    assert found[2]["reason"] == "missing_amount"


ROW = st.tuples(
    st.sampled_from(["a", "b", ""]),
    st.sampled_from(["2025-01-01", "2025-01-02", "soon"]),
    st.sampled_from(["-1.10", "2.25", "x"]),
    st.sampled_from(["1", "2", ""]),
)


@FEW
@given(st.lists(ROW, min_size=1, max_size=25), st.randoms())
def test_every_row_is_accepted_or_rejected_whatever_their_order(con, rows, random):
    def split(ordered):
        staged = typed(con, ordered, ("customer_id", "timestamp", "amount", "transaction_id"))
        rejected = rejected_rows(con, staged)
        return accepted_rows(con.from_arrow(staged), con.from_arrow(rejected)).order("ALL").fetchall(), rejected

    accepted, rejected = split(rows)
    valid = [row for row in rows if row[0] and row[1] != "soon" and row[2] != "x"]
    assert len(accepted) == len({(row[0], row[2], row[3]) for row in valid if row[3]}) + sum(
        not row[3] for row in valid
    )
    assert len(accepted) + len(rejected) == len(rows)
    money = sum(row[2] for row in accepted) + sum(filter(None, rejected["amount"].to_pylist()))
    assert money == sum(Decimal(row[2]) for row in rows if row[2] != "x")
    assert split(random.sample(rows, len(rows)))[0] == accepted


def test_equal_rows_are_real_in_one_file_and_a_repeat_in_another(con):
    one = typed(con, [("a", "2025-01-01", -3, "transport")] * 2)
    other = one.slice(0, 1).drop_columns("source_file").append_column("source_file", pa.array(["b.csv"]))
    rejected = rejected_rows(con, pa.concat_tables([one, other])).to_pylist()
    assert [(row["source_file"], row["reason"]) for row in rejected] == [("b.csv", "repeated_export")]


USUAL = Volume(rows=1000, customers=100, income_rows=100, card_rows=400, unlabelled_groups=1000)


@pytest.mark.parametrize(
    ("change", "rejected", "currencies", "said"),
    [
        ({"rows": 199, "income_rows": 50}, {}, [], "199 transactions where 1,000 are usual"),
        ({"income_rows": 3}, {}, [], "3 income rows"),
        ({"card_rows": 0}, {}, [], "0 card rows"),
        ({"doubled_groups": 900}, {}, [], "repeated export"),
        ({}, {"bad_amount": 60}, [], "60 bad_amount"),
        ({}, {}, ["USD", "BRL"], "(BRL, USD)"),
    ],
)
def test_feed_faults_are_named(change, rejected, currencies, said):
    (fault,) = feed_faults(Volume(**{**vars(USUAL), **change}), [USUAL] * 3, rejected, currencies, FeedSettings())
    assert said in fault


def test_a_quiet_month_with_repeated_ids_is_no_fault():
    quiet = Volume(**{**vars(USUAL), "rows": 200})
    assert feed_faults(quiet, [USUAL], {"repeated_id": 900, "bad_amount": 5}, ["BRL"], FeedSettings()) == []


@pytest.mark.parametrize("most", [2_000, 2])
def test_codes_are_cleaned_alike_whether_they_are_few_or_many(con, monkeypatch, most):
    monkeypatch.setattr("nudge_core.ingest.spellings.MAX_CODES", most)
    codes = [(" 5411", "it's "), ("742", "it's"), ("", "Web"), ("5411", "web"), ("x", " "), (None, None)]
    columns = ("customer_id", "timestamp", "amount", "mcc", "channel")
    table = typed(con, [("a", "2025-01-01", "-1", *pair) for pair in codes], columns)
    assert table["mcc"].to_pylist() == ["5411", "0742", None, "5411", "000x", None]
    assert table["channel"].to_pylist() == ["it's", "it's", "Web", "web", None, None]
    assert table["category"].take([0, 2, 3]).to_pylist() == ["food", "unclassified", "food"]


def test_lines_of_balances_and_totals_are_set_aside_and_payments_with_such_words_are_not(con):
    idle = ["S A L D O", "Saldo final do período", "BAL B/FWD", "Opening balance Mar 1, 2025", "Total de saídas"]
    idle += ["BALANCE BROUGHT FORWARD FROM PREVIOUS PAGE", "Total fees for this period", "SDO CTA/APL AUTOMATICAS"]
    real = ["NEW BALANCE", "BALANCE TRANSFER", "Balance Yoga", "TOTAL 1234", "TOTAL CHARGES TO 12MAR", "SALDO ROTATIVO"]
    rows = [("a", "2025-03-01", -5.0, text) for text in (*idle, *real)]
    found = typed(con, rows, ("customer_id", "timestamp", "amount", "description"))
    assert found["reason"].to_pylist() == ["balance_line"] * len(idle) + [None] * len(real)
