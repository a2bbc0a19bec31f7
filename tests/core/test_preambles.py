import pytest

from tests.core.statements import enriched, row

BRANDS = ("LIDL", "SHELL", "IKEA", "NETFLIX")
PEOPLE = [f"{name} KOVAR" for name in ("ANNA", "DAVID", "MARIA", "PETER", "LAURA", "THOMAS", "SARA", "JULIA", "AINO")]


def lines(layout, names, day="01-15", customer=None, **more):
    return [
        row(day, -20.37 - number, layout.format(name), customer or f"c{number}", **more)
        for number, name in enumerate(names)
    ]


@pytest.mark.parametrize("layout", ["Kortköp 250312 {}", "ZAKUP PRZY UŻYCIU KARTY {}", "PAIEMENT CARTE X1234 12/03 {}"])
def test_what_stands_before_all_kinds_of_brands_is_no_part_of_a_name_in_this_month_or_later(layout):
    found, _ = enriched([*lines(layout, BRANDS), *lines(layout, ["QUORZIK", "ZUNGA PHARMACY"], "02-15")])
    assert list(found.merchant) == ["Lidl", "Shell", "IKEA", "Netflix", "Quorzik", "Zunga Pharmacy"]
    assert list(found.category) == ["food", "transport", "home", "leisure", "unclassified", "health"]


def test_it_is_learned_from_the_merchant_column_too_where_it_looks_tidy():
    names = [f"Kartenzahlung {name.title()}" for name in (*BRANDS, "Quorzik")]
    found, _ = enriched([row("01-15", -9.37, None, f"c{n}", merchant=name) for n, name in enumerate(names)])
    assert list(found.merchant) == ["Lidl", "Shell", "IKEA", "Netflix", "Quorzik"]


def test_what_stands_before_first_names_marks_a_transfer_to_a_person_unless_it_was_paid_at_a_till():
    found, _ = enriched(lines("Überweisung an {}", PEOPLE))
    assert (set(found.label), found.merchant.iloc[-1]) == ({"unclassified.person"}, "Aino Kovar")
    found, _ = enriched(lines("FRISEUR {}", PEOPLE, card=True))
    assert found.merchant.iloc[-1] == "Friseur Aino Kovar"


@pytest.mark.parametrize(
    ("rows", "name"),
    [
        (lines("GASTHOF {}", ["HILTON", "IBIS", "NOVOTEL", "MARRIOTT", "ZUNGA"]), "Gasthof Zunga"),
        (lines("LOJA {}", [*BRANDS, "ZUNGA"]), "Loja Zunga"),
        (lines("KOVAR {}", [*BRANDS, "ZUNGA"], customer="ana"), "Kovar Zunga"),
    ],
    ids=["brands of one kind", "a shop's word", "one customer's own notes"],
)
def test_other_words_before_brands_stay(rows, name):
    assert enriched(rows)[0].merchant.iloc[-1] == name


def test_money_sent_to_an_account_without_a_holders_name_is_taken_for_a_persons():
    texts = ["401234 12345678 INTERNET TRANSFER", "ZUNGA BANK $TRANSFER PPD ID: 123", "CARD PAYMENT 1234"]
    found, _ = enriched(lines("{}", texts))
    assert list(found.label) == ["unclassified.person", "unclassified.person", "unclassified"]
