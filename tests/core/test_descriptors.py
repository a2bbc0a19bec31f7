import numpy as np
import pandas as pd
import pytest

from benchmarks.descriptors import read_alone, texts_of
from nudge_core.enrichment import text_model
from nudge_core.enrichment.directory import name_merchants
from nudge_core.enrichment.labels import Verdicts
from nudge_core.enrichment.lexicon import lexicon, words_of
from nudge_core.enrichment.own_names import is_same_person
from nudge_core.taxonomy import Taxonomy

LINES = [
    ("IFD*PIZZARIA BOM 0412", "iFood", "food"),
    ("COMPRA CARTAO DEB MP *PADARIASOL", "Padariasol", "food"),
    ("RSHOP-GOMES PANIFICA-23/09", "Gomes Panifica", "food"),
    ("Compra no débito - Drogaria Lua Ltda", "Drogaria Lua", "health"),
    ("AUTO POSTO ZUNGA       ITAPIRAMA BR", "Auto Posto Zunga", "transport"),
    ("ESTACIONAMENTO ZUNGA", "Estacionamento Zunga", "transport"),
    ("PIX QRS 9915/09", "99", "transport"),
    ("DEB AUTOMATICO SABESP-3207632", "Sabesp", "home"),
    ("PAGTO FATURA CEMIG", "Cemig", "home"),
    ("ZUNGA MOVEIS - Parcela 3/10", "Zunga Moveis", "home"),
    ("PIX ENVIADO MARIA S", "Maria S", "unclassified"),
    ("PIX TRANSF RENATO ALVES BAR03/01", "Renato Alves Bar", "unclassified"),
    ("CARD PAYMENT TO TESCO STORES 2041,12.50 GBP, RATE 1.00/GBP ON 03-01-2025", "Tesco", "food"),
    ("TESCO PAY AT PUMP 4231", "Tesco Fuel", "transport"),
    ("DIRECT DEBIT PAYMENT TO BRITISH GAS REF 850012345, MANDATE NO 0012", "British Gas", "home"),
    ("1234 03JAN25 C , GREGGS PLC , LONDON GB", "Greggs", "food"),
    ("CARD FACTORY", "Card Factory", "lifestyle"),
    ("UBER   *EATS", "Uber Eats", "food"),
    ("Amazon.co.uk*MB3KL81Q4", "Amazon", "personal"),
    ("PURCHASE AUTHORIZED ON 03/12 TST* JOES DINER DENVER CO S3840", "Joes Diner", "food"),
    ("SHELL BEACH CAFE", "Shell Beach Cafe", "food"),
    ("TAR PIT GRILL", "Tar Pit Grill", "food"),
    ("BILL PAYMENT TO J SMITH REFERENCE RENT", "J Smith", "home"),
    ("NON-GBP TRANS FEE NETFLIX", "Non GBP", "fees_taxes"),
    ("MOBILE PURCHASE 0312 STARBUCKS AUSTIN TX", "Starbucks", "food"),
    ("CARD PAYMENT TO MOBILE NAILS", "Mobile Nails", "personal"),
    ("Point of Sale - Interac RETAIL PURCHASE 000001234567 QUORZIK", "Quorzik", "unclassified"),
    ("DEBIT CARD PURCHASE XXXXX1234 TARGET FORT ZUNGA IL", "Target", "personal"),
    ("Electronic Funds Transfer PREAUTHORIZED DEBIT QUORZIK", "Quorzik", "unclassified"),
    ("D/D QUORZIK ENERGY FIRST PAYMENT", "Quorzik Energy", "home"),
    ("FASTER PAYMENTS RECEIPT REF.MARCH 25 FROM QUORZIK LTD", "Quorzik", "unclassified"),
    ("SPOTIFY AMOUNT IN EUR 9.99 ON 12 MAR INCLUDES NON-STERLING TRANS FEE 0.25 BCC", "Spotify", "leisure"),
    ("PIX TRANSF CLEITON SALES VA03/05", "Cleiton Sales Va", "unclassified"),
    ("QUORZIK HOLDINGS 77", "Quorzik Holdings", "unclassified"),
    ("Пекарня 1234", "ПЕКАРНЯ", "unclassified"),
    ("*** 12345 ###", "", "unclassified"),
]


def test_statement_lines_give_their_merchant_and_category():
    lines = pd.Series([line for line, _, _ in LINES])
    texts = texts_of(lines)
    found = zip(lines, texts["name"][texts.of_row], read_alone(lines, text_model.shipped_model()), strict=True)
    assert list(found) == LINES


def test_any_text_can_be_read():
    pieces = [
        *"*#&|,-/. 1é\u0301\x00",
        "  ",
        "PIX",
        "SAL",
        "TON",
        "MP",
        "99",
        "THE",
        "AND",
        "LTDA",
        "LONDON",
        "WWW.",
        "ß",
    ]
    rng = np.random.default_rng(0)
    lines = pd.Series(["".join(rng.choice(pieces, n) + rng.choice(["", " "], n)) for n in rng.integers(1, 7, 5_000)])
    assert set(read_alone(lines, text_model.shipped_model())) <= set(Taxonomy().categories)


def test_every_shipped_label_is_one_of_ours():
    labels = sorted({each.label for each in (*lexicon().brands.values(), *lexicon().words.values.values())} - {"none"})
    assert Verdicts.of(Taxonomy(), labels, 0, 1).confidence.all()


@pytest.mark.parametrize(
    ("seen", "is_own"),
    [
        *(("ANA MACEDO CARVALHO", True), ("ANA MACEDO CARVA", True), ("ANA M CARVALHO", True), ("A CARVALHO", True)),
        *(("CARVALHO ANA", True), ("ANA M", False), ("ANA MACEDO", False), ("JOSE MACEDO CARVALHO", False)),
        ("ANA SOUZA CARVALHO", False),
    ],
)
def test_a_name_is_the_customers_only_if_it_could_hardly_be_anothers(seen, is_own):
    assert is_same_person(words_of(seen), ["ANA", "MACEDO", "CARVALHO"]) is is_own


def test_cut_off_names_join_their_merchant_unless_several_fit_and_old_names_stay():
    names = [
        "Zunga Lanc",
        "Zunga Lanches",
        "Quitutes Da",
        "Quitutes Dalva",
        "Quitutes Dario",
        "Bom Zeca",
        "Bom Zeca Sul",
    ]
    spellings = {"".join(words_of(name)): name for name in names}
    assert list(map(name_merchants(spellings, {}, set()).get, spellings)) == ["Zunga Lanches", *names[1:]]
    assert name_merchants(spellings, {"ZUNGALANC": "Zunga Lanc"}, set())["ZUNGALANCHES"] == "Zunga Lanc"


def test_a_banks_model_learns_its_words_and_is_dropped_where_names_say_nothing():
    rng = np.random.default_rng(0)
    owners = ["".join(rng.choice(list("BCDFGKLMAEIOU"), 6)) for _ in range(240)]
    labels, is_hard = np.array(["food", "health", "home"] * 80), np.ones(240, bool)
    trades = {"food": "PEKARNA", "health": "LEKARNA U", "home": "NABYTEK"}
    model = text_model.fit_to_bank(
        [f"{trades[c]} {o}" for c, o in zip(labels, owners, strict=True)], labels, is_hard, 0
    )
    guessed = text_model.guess(["NABYTEK NOVAK", "XYZZY"], np.array(["", ""]), model, {})[0]
    assert list(guessed) == ["home", ""]
    assert text_model.fit_to_bank(owners, labels, is_hard, 0) == {}
