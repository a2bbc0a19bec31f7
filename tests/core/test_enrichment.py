"""Hand-worked statements. Each row is given with the label that it should get."""

from datetime import date

import pytest

from nudge_core.taxonomy import Taxonomy
from tests.core.statements import enriched, row

BILL, OWN = "card_payment.card_bill", "transfer.own_account"
CASES = {
    "a label beats a code, and a code the words": [
        (row("01-02", -9, "PADARIA MAR", bank_category="leisure", mcc="5411"), "leisure"),
        (row("01-03", -9, "PADARIA LUA", mcc="5912"), "health"),
        (row("01-04", -9, "NETFLIX.COM", mcc="4899"), "leisure.streaming"),
        (row("01-04", -9, merchant="Netflix", mcc="4899"), "communication.streaming"),
        (row("01-05", -9, bank_category="fees_taxes"), "fees_taxes"),
        (row("01-05", -9, "OVERDRAFT FEE", bank_category="fees_taxes"), "fees_taxes.bank_fee"),
    ],
    "cards teach accounts, from then on": [
        (row("01-02", -9.1, "PIX QR CODE ZUNGALIX COMERCIO"), "unclassified"),
        (row("02-02", -9.2, "MP *ZUNGALIXCOMERCIOLT", customer="teacher", card=True, mcc="5541"), "transport.fuel"),
        (row("03-02", -9.3, "RSHOP-ZUNGALIX COMER-02/03"), "transport.fuel"),
    ],
    "a loan among the accounts": [
        (row("01-02", -9000, "TRANSFER", account_id="loan", balance=-9000), "transfer.loan"),
        (row("01-02", 9000, "TRANSFER", account_id="main", balance=9100), "transfer.loan"),
        (row("02-08", -300, "TRANSFER 8841", account_id="main", balance=8800), "debt.loan"),
        (row("02-08", 300, "PAYMENT RECEIVED", account_id="loan", balance=-8700), OWN),
        (row("02-27", -70, "INTEREST", account_id="loan", balance=-8770), "transfer.loan"),
    ],
    "a mortgage without balances, paid from another bank": [
        (row("01-08", 900, "DIRECT DEBIT RECEIPT"), OWN),
        (row("01-27", -600, "MORTGAGE INTEREST"), "transfer.loan"),
        (row("02-08", 900, "DIRECT DEBIT RECEIPT"), OWN),
        (row("02-27", -598, "INTEREST", bank_category="fees_taxes"), "fees_taxes.loan"),
    ],
    "a deposit is no loan": [
        (row("01-08", -50, "TRANSFER 8841", account_id="main"), OWN),
        (row("01-08", 50, "TRANSFER 1203", account_id="deposit"), OWN),
        (row("01-27", 20, "RENDIMENTO", account_id="deposit"), "income.interest"),
        (row("01-27", -3, "IRRF S/ JUROS", account_id="deposit"), "fees_taxes.tax"),
        (row("01-28", -2, "INTEREST ADJUSTMENT", account_id="deposit"), "fees_taxes.interest"),
    ],
    "an overdraft is no loan": [
        (row("01-08", 50, "VEXTOR", balance=-900), "income"),
        (row("01-27", -20, "OVERDRAFT INTEREST", balance=-920), "fees_taxes.interest"),
        (row("02-08", 51, "VEXTOR", balance=-869), "income"),
        (row("02-09", -9, "TESCO STORES 2041", balance=-878), "food.groceries"),
        (row("02-27", -20, "INTEREST", balance=-898), "fees_taxes.interest"),
        (row("03-08", 800, "VEXTOR", balance=-98), "income"),
        (row("03-27", -8, "INTEREST", balance=-106), "fees_taxes.interest"),
    ],
    "large sums to nobody known": [
        *((row(f"01-{day:02}", -5, "TESCO STORES 2041"), "food.groceries") for day in range(1, 29)),
        (row("01-04", -400, "CHECK 1042"), "unclassified.bill"),
        (row("01-05", -410, "STANDING ORDER TO QUORVALE LTD"), "unclassified.bill"),
        (row("01-06", -12, "FASTER PAYMENT TO QUORVALE LTD"), "unclassified"),
        (row("01-07", -420, "POS QUORVALE LTD"), "unclassified"),
        (row("01-08", -430), "unclassified"),
    ],
    "a card among the accounts": [
        (row("01-03", -80, "TESCO STORES 2041", account_id="card"), "food.groceries"),
        (row("02-12", -80, "CREDIT CARD PAYMENT", account_id="main"), BILL),
        (row("02-12", 80, "PAYMENT THANK YOU", account_id="card"), BILL),
    ],
    "pay and other money in": [
        (row("01-02", -30, "TESCO STORES 2041"), "food.groceries"),
        (row("01-25", 1500, "BGC TESCO STORES LTD"), "income"),
        (row("01-26", 900, "CREDITO DE SALARIO DROGARIA LUA"), "income.salary"),
        (row("01-27", 700, "CREDITO DO INSS NB 6682357"), "income.pension"),
        (row("01-27", 90, "HMRC CHILD BENEFIT"), "income.benefit"),
        (row("01-28", -50, "PIX ENVIADO BRUNO LIMA"), "unclassified.person"),
        (row("01-28", -55, "PIX ENVIADO ZEFERINA QUINTELA"), "unclassified.person"),
        (row("01-28", 95, "TED RECEBIDA ZORVAK QUINTELA"), "income"),
        (row("01-29", 50, "PIX RECEBIDO BRUNO LIMA"), "income.person"),
        (row("01-29", 60, "PIX RECEBIDO BETANO"), "leisure.gambling"),
        (row("01-30", 9000, "PERSONAL LOAN PAYOUT 300857"), "transfer.loan"),
        (row("01-30", 200, "RESGATE CDB"), "investment.savings"),
        (row("01-30", 2, "RENDIMENTO POUPANCA"), "income.interest"),
    ],
    "fees and interest that aren't the bank's": [
        (row("01-02", -11, "MONTHLY SERVICE FEE PREMIER CHECKING"), "fees_taxes.bank_fee"),
        (row("01-02", -12, "ANUIDADE DIFERENCIADA TIT 03/12", card=True), "fees_taxes.bank_fee"),
        (row("01-02", -13, "TARIFA PIX ENVIADO BRUNO LIMA"), "fees_taxes.bank_fee"),
        (row("01-03", -14, "PUREGYM MONTHLY FEE"), "health.gym"),
        (row("01-04", -15, "QUORZIK SERVICE CHARGE"), "unclassified"),
        (row("01-05", -16, "MORTGAGE INTEREST"), "debt.mortgage"),
        (row("01-06", -17, "ALUGUEL E ENCARGOS APTO 12"), "home.rent"),
        (row("01-07", -18, "CONTA DE LUZ CEMIG COM JUROS"), "home.utilities"),
        (row("01-08", -19, "PIX ENVIADO BRUNO LIMA JUROS"), "unclassified.person"),
    ],
    "a lender's name that is no loan": [
        (row("01-02", 900, "ZUNGA MORTGAGE CO PAYROLL"), "income.salary"),
        (row("01-03", 800, "SALARY FINANCE LOAN"), "transfer.loan"),
        (row("01-04", 70, "Pix recebido - BRUNO LIMA - •••.123.456-•• - ZUNGA FINANCIAMENTO S.A."), "income.person"),
        (row("01-05", 71, "FASTER PAYMENT FROM T OKAFOR REF LOAN"), "transfer"),
        (row("01-06", 72, "STUDENT LOAN"), "transfer"),
        (row("01-07", 9000, "MORTGAGE ADVANCE"), "transfer.mortgage"),
        (row("01-20", -74, "STUDENT LOAN"), "debt.loan"),
    ],
    "debt that is carried or moved": [
        (row("01-02", -700, "SALDO EM ROTATIVO", card=True), OWN),
        (row("01-03", -20, "JUROS DE ROTATIVO", card=True), "fees_taxes.interest"),
        (row("01-20", 300, "OVERDRAFT PROTECTION XFER"), OWN),
        (row("01-21", 100, "BRIGIT ADVANCE"), "transfer.loan"),
        (row("01-29", -500, "LOAN OVERPAYMENT"), OWN),
    ],
    "own transfers": [
        (row("01-05", -300, "TRANSFER TO SAVINGS"), OWN),
        (row("01-05", 300, "TRANSFER FROM CURRENT"), OWN),
        (row("01-09", -410, "TBI 0412", account_id="1"), OWN),
        (row("01-10", 410, "TBI 0977", account_id="2"), OWN),
        (row("01-12", -520, "PIX ENVIADO ANA MACEDO CARV 12/01"), OWN),
        (row("01-13", -530, "PIX ENVIADO JOSE MACEDO CARVALHO"), "unclassified.person"),
        (row("01-20", -77, "PADARIA SOL", account_id="1"), "food.groceries"),
        (row("01-20", 77, "PIX RECEBIDO BRUNO LIMA", account_id="2"), "income.person"),
        (row("01-31", -640, "TRANSFER 00771234", account_id="1"), "unclassified.person"),
        (row("02-03", 640, "TRANSFER 00779876", account_id="2"), OWN),
    ],
    "money moved by hand is no income, unless someone is named": [
        (row("01-05", 310, "Online Banking transfer - 1234"), "transfer"),
        (row("01-06", 320, "ONLINE TRANSFER", merchant="Quorzik Ltd"), "income"),
        (row("01-07", 330, "TRANSFERENCIA RECEBIDA"), "income"),
    ],
    "rows without text are as their sign says": [(row("01-05", -100), "unclassified"), (row("01-05", 100), "income")],
    "a bill with its credit, and another bank's": [
        (row("01-03", -80, "PADARIA SOL", card=True), "food.groceries"),
        (row("02-10", -80, "INT 0412 MULTIPLO"), BILL),
        (row("02-11", 80, "PAGAMENTO EFETUADO", card=True), BILL),
        (row("02-12", -55, "PAG BOLETO NU PAGAMENTOS SA"), "unclassified.card_bill"),
    ],
    "a bill whose card shows no payments": [
        (row("01-03", -80, "PADARIA SOL", card=True), "food.groceries"),
        (row("02-10", -60, "CREDIT CARD BILL"), BILL),
    ],
    "a bill whose card we lack": [(row("02-10", -60, "CREDIT CARD BILL"), "unclassified.card_bill")],
    "refunds": [
        *((row("01-02", -5, "PADARIA SOL", card=True), "food.groceries") for _ in range(5)),
        (row("01-20", -900, "ZUNGA", card=True, mcc="5732"), "lifestyle.goods"),
        (row("01-21", -200, "QUORZIK", mcc="5651"), "personal.goods"),
        (row("01-23", 50, "QUORZIK"), "personal.goods"),
        (row("02-04", 900, "CREDIT VOUCHER 44671", card=True), "lifestyle.goods"),
        (row("02-05", 3, "ESTORNO PADARIA SOL"), "food.groceries"),
        (row("02-06", 13, "REFUND 0099123"), "unclassified"),
        (row("02-07", -45, "DD BRITISH GAS"), "home.utilities"),
        (row("02-08", 45, "UNPAID DIRECT DEBIT"), "home.utilities"),
    ],
    "pay that is taken back, and a transfer that bounces": [
        (row("01-05", 2000, "SALARY VEXTOR", bank_category="income"), "income.salary"),
        (row("01-06", -2000, "REVERSAL SALARY VEXTOR"), "income.salary"),
        (row("01-10", -350, "PIX ENVIADO BRUNO LIMA"), "unclassified.person"),
        (row("01-10", 350, "PIX DEVOLVIDO"), "unclassified.person"),
    ],
    "a loan that only its repayments name": [
        (row("01-05", -300, merchant="Zunga Credit", bank_category="debt"), "debt"),
        (row("02-05", 9000, "TED ZUNGA CREDIT"), "transfer.loan"),
    ],
}


@pytest.fixture(scope="module")
def outcomes():
    """All cases as the customers of one bank."""
    rows = [
        each
        | {"customer_id": case if each["customer_id"] == "ana" else each["customer_id"], "case": case, "wanted": label}
        for case, listed in CASES.items()
        for each, label in listed
    ]
    return enriched(rows, dict.fromkeys(CASES, "Ana Macedo Carvalho"))[0]


@pytest.mark.parametrize("case", CASES)
def test_each_row_gets_its_label(outcomes, case):
    found = outcomes[outcomes.case == case]
    assert list(found.label) == list(found.wanted)


def test_the_customers_name_is_no_merchant(outcomes):
    assert not outcomes.merchant.str.contains("Ana Macedo").any()


def test_where_income_is_labelled_an_unlabelled_credit_is_none():
    pay = [row("01-05", 900, "VEXTOR", f"c{n}", bank_category="income") for n in range(12)]
    found, _ = enriched([*pay, row("01-09", 70, "QUORZIK LTD"), row("01-09", 71, "SALARY QUORZIK"), row("01-09", 72)])
    assert list(found.label[-3:]) == ["transfer", "income.salary", "income"]


def test_clean_names_stay_and_raw_ones_are_tidied():
    names = ["Shop 5411-03", "Shop 5411-04", "M17", "Joe's Café", "ZUNGA STREAM*7910364", "Zunga Stream*6836118"]
    found, _ = enriched([row("01-05", -n - 1, merchant=name, bank_category="food") for n, name in enumerate(names)])
    assert list(found.merchant) == [*names[:4], "Zunga Stream", "Zunga Stream"]
    assert set(found.category) == {"food"}


def test_one_of_two_equal_charges_is_reversed():
    charge = row("01-07", -109.13, "ZUNGA SHOES", card=True, mcc="5661")
    found, _ = enriched([charge, charge, row("01-08", 109.13, "REVERSAL ZUNGA SHOES", card=True)])
    assert (found.is_reversed[:2].sum(), found.is_reversed[2], set(found.merchant)) == (1, True, {"Zunga Shoes"})


def test_instalments_are_told_from_dates_and_subscriptions():
    texts = {
        "ZUNGA MOVEIS {}/10": "5712",
        "QUORZIK FURNITURE": "5712",
        "NETFLIX.COM": "4899",
        "PADARIA SOL 03/{}": "5462",
    }
    rows = [
        row(f"{month}-03", -50 - n, text.format(month), card=True, mcc=code)
        for n, (text, code) in enumerate(texts.items())
        for month in ("04", "05")
    ]
    found, _ = enriched(rows)
    assert list(found.is_instalment) == [True, True, False, True, False, False, False, False]
    assert (list(found.instalment[:2]), list(found.instalments[:2]), found.instalment[2:].count()) == (
        [4, 5],
        [10, 10],
        0,
    )


def test_a_category_that_the_taxonomy_lacks_is_unclassified():
    found, _ = enriched(
        [row("01-05", -9, "PADARIA SOL")], taxonomy=Taxonomy(essential=("living",), superfluous=("fun",))
    )
    assert (found.category[0], found.source[0]) == ("unclassified", "sign")


def test_an_account_that_comes_or_goes_beside_another_starts_the_history_anew():
    def use(customer, account, months, days=(3, 8, 12, 19, 26), pay=0):
        own = {"customer": customer, "account_id": account}
        rows = [row(f"0{m}-{day:02}", -20 - day, "PADARIA SOL", **own) for m in months for day in days]
        return rows + [row(f"0{m}-02", pay, "ACME PAYROLL", **own) for m in months if pay]

    year, early, late = range(1, 6), (2, 3, 4, 5, 6), (15, 16, 18, 22, 27)
    lives = [
        *use("meets", "own", year) + use("meets", "joint", (3, 4, 5)),
        *use("parts", "own", year) + use("parts", "joint", (1, 2, 3), pay=900),
        *use("closes a spare", "own", year, pay=900) + use("closes a spare", "spare", (1, 2)),
        *use("loses a job", "own", year) + use("loses a job", "wages", (1, 2), days=(), pay=900),
        *use("renumbered", "old", (1, 2), pay=900) + use("renumbered", "old", (3,), early, pay=900),
        *use("renumbered", "new", (3,), late) + use("renumbered", "new", (4, 5), pay=900),
    ]
    assert enriched(lives)[1].history_from.dropna().to_dict() == {"meets": date(2025, 3, 1), "parts": date(2025, 4, 1)}


def test_a_second_card_starts_the_history_anew_only_if_its_bills_came_before_it():
    def life(customer, bill):
        rows = [row(f"0{m}-03", -90, "DROGARIA LUA", customer, card=True, account_id="one") for m in range(1, 5)]
        rows += [row(f"0{m}-10", -bill, None, customer, bank_category="card_payment") for m in range(1, 5)]
        return [*rows, row("04-05", -200, "PADARIA SOL", customer, card=True, account_id="two")]

    _, covered = enriched(life("unseen until now", 290) + life("new", 90))
    assert covered.history_from.dropna().to_dict() == {"unseen until now": date(2025, 4, 1)}


def test_a_feed_that_starts_late_or_misses_a_month_is_no_change_in_the_customer():
    def life(customer, card_months, bill_months):
        rows = [row(f"0{m}-02", -20, "PADARIA SOL", customer) for m in range(1, 6)]
        rows += [row(f"0{m}-03", -90, "DROGARIA LUA", customer, card=True) for m in card_months]
        return rows + [row(f"0{m}-10", -90, "CREDIT CARD BILL", customer) for m in bill_months]

    steady = life("steady", range(1, 6), range(2, 6))
    lives = (
        life("late", (4, 5), range(1, 6)) + life("new card", (4, 5), (5,)) + life("skipped", (1, 2, 4, 5), range(2, 6))
    )
    _, covered = enriched(steady + lives)
    assert covered.history_from.dropna().to_dict() == {"late": date(2025, 4, 1)}
    assert {who: list(gaps) for who, gaps in covered.gaps.items() if len(gaps)} == {"skipped": [date(2025, 3, 1)]}

    _, covered = enriched(life("a", (2, 3, 4), ()) + life("cash only", (), ()))
    assert (covered.history_from["a"], list(covered.gaps["a"])) == (date(2025, 2, 1), [date(2025, 5, 1)])
    assert (covered.history_from["cash only"], list(covered.gaps["cash only"])) == (None, [])
