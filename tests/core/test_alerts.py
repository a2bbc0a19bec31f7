"""Hand-made customers among seeded ordinary ones, through the notebook interface."""

import numpy as np
import pandas as pd
import pytest

from nudge_core.alerts.messages import load_catalogs
from nudge_core.alerts.rules import load_rules
from nudge_core.alerts.settings import AlertSettings
from nudge_core.api import analyze
from nudge_core.errors import ConfigError
from nudge_core.taxonomy import Taxonomy

SIXTEEN = {
    *("budget_downtrend", "structural_imbalance", "debt_growth", "excess_card", "excess_debt", "excess_lifestyle"),
    *("excess_communication", "excess_personal", "excess_leisure", "excess_transport", "spending_deviation"),
    *("card_deviation", "investment_potential", "unclassified_spending", "investment_growth", "low_debt"),
}
ORDINARY = {"income": 4000, "food": -900, "home": -1200, "leisure": -300, "health": -200, "transport": -400}
DECEMBER = {"leisure": 2.5, "food": 1.4}


def lately(amount, months=3):
    return [0] * (12 - months) + [amount] * months


# What each customer has on top of the ordinary, by category and month, and the warnings that it should bring.
CASES = {
    "leisure_up": ({"leisure": lately(-800)}, {"excess_leisure"}),
    "two_months": ({"leisure": lately(-900, 2)}, {"excess_leisure"}),
    "always_transport": ({"transport": [-1800] * 12, "income": [1000] * 12}, {"excess_transport"}),
    "income_down": ({"income": lately(-1600)}, {"income_drop"}),
    "debt_up": ({"debt": [0] * 6 + [-100, -200, -300, -400, -500, -600]}, {"debt_growth"}),
    "debt_jumps": ({"debt": [-200] * 9 + [-550] * 3}, {"debt_growth"}),
    "card_up": ({"food": lately(-1400)}, {"excess_card", "card_deviation", "spending_deviation", "budget_downtrend"}),
    "gambler": ({"lifestyle": [-700] * 12, "income": [700] * 12}, {"excess_lifestyle"}),  # hardly any peer has it
    "second_step": ({"transport": [0] * 4 + [-700] * 5 + [-1500] * 3}, {"excess_transport"}),
    "deep_deficit": ({"income": [-2400] * 12}, {"structural_imbalance"}),
}
QUIET = {
    "one_off": {"leisure": lately(-6000, 1)},
    "two_big_card_purchases": {"food": [0] * 9 + [-3000, 0, -4000]},
    "only_borrower": {"debt": [-700] * 12, "income": [700] * 12},
    "paid_in_two_parts": {"leisure": lately(-900, 2)},
    "one_dear_month": {"leisure": lately(-2000, 1)},
    "own_transfers": {"transfer": lately(-20_000)},
    "in_hospital": {"health": lately(-1500)},
    "spends_less": {"food": lately(600)},
    "freelancer": {"income": [2500, -2000, 1500, -2200, 2800, -1500, 1000, 2400, -2100, -1200, -1500, -1000]},
    "saver": {"investment": [-100] * 9 + [-500] * 3},
    "saves_and_takes_back": {"investment": [-100] * 9 + [-1500, 1000, -3000]},
    "saver_in_deficit": {"investment": [-100] * 9 + [-500] * 3, "income": [-1100] * 12},
    "cash": {"unclassified": [-4000] * 12, "income": [4000] * 12},
    "late_starter": {category: [-amount] * 9 + [0] * 3 for category, amount in ORDINARY.items() if amount < 0},
    "surplus": {"income": [1500] * 12},
    "sold_a_house": {"income": lately(120_000, 1)},
    "also_paid_elsewhere": {"income": [-2400] * 12, "transfer": [2400] * 12},
    "pay_split_between_banks": {"income": lately(-1600), "transfer": lately(1600)},
    "sends_it_on": {"income": [1500] * 12, "transfer": [-2400] * 12},
    "back_from_abroad": {},
    "overtime_ended": {"income": [0] * 3 + [1400] * 5 + [0] * 4},
    "eats_at_home_again": {"food": [0] * 2 + [900] * 6 + [0] * 4},
}
AT_ONCE = ("one_off", "two_big_card_purchases", "paid_in_two_parts")
FACTS = [
    *(("subscriber", f"2025-{month}-05", -29.9, "leisure", "Stream\nCo") for month in (10, 11, 12)),
    *(("price_rise", f"2025-{m:02d}-05", -50 if m < 11 else -60, "communication", "Phone") for m in range(1, 13)),
    *[("charged_twice", "2025-12-09 12:00", -84.5, "food", "Bistro")] * 2,
    *[("refunded", "2025-12-09 12:00", amount, "food", "Diner") for amount in (-70, -70, 70)],
    *((f"plain{i}", "2025-12-09 12:00", -40, "transport", "Rail") for i in range(5) for _ in range(2)),
    *[("fees", "2025-12-09", amount, "food", "Market") for amount in (-60, -60, -25)],
    *[("subscriber", "2025-12-09", -61, "food", "Grocer")] * 2,
    ("fees", "2025-12-09", -95, "fees_taxes", None),
]


def weekly(who, months, amount, **columns):
    return [
        {"customer_id": who, "timestamp": f"2025-{month:02d}-{day:02d}", "amount": amount, **columns}
        for month in months
        for day in (4, 11, 19, 26)
    ]


CARD = {"instrument": "credit_card"}
# Lives that only the statement's text and codes tell apart, and the warnings that each should bring.
TOLD = {
    "bets": (weekly("bets", [12], -90, category="leisure", mcc="7995"), {"gambling_rise"}),
    "gives": (weekly("gives", [10, 11, 12], -250, category="leisure", mcc="8661", **CARD), set()),
    "orders_in": (weekly("orders_in", [11, 12], -130, category="food", merchant="iFood"), {"excess_food"}),
    "sole_trader": (weekly("sole_trader", [11, 12], -200, category="leisure", merchant="Ana Lima"), {"excess_leisure"}),
    "revolves": (
        weekly("revolves", range(1, 11), -225, category="card_payment")
        + weekly("revolves", [11, 12], -50, category="card_payment")
        + weekly("revolves", [12], -8, category="fees_taxes", description="INTEREST CHARGE", **CARD),
        {"card_revolving"},
    ),
    "drew_cash": (
        weekly("drew_cash", range(1, 13), -150, category="card_payment")
        + weekly("drew_cash", [12], -8, category="fees_taxes", description="CASH ADVANCE INTEREST", **CARD),
        set(),
    ),
    "borrows": (
        weekly("borrows", [11, 12], 150, description="PERSONAL LOAN PAYOUT")
        + weekly("borrows", [12], -20, description="LOAN REPAYMENT"),
        {"debt_growth"},
    ),
    "loan_in_two_parts": (weekly("loan_in_two_parts", [11, 12], 150, description="LOAN DRAWDOWN"), set()),
    "returns_what_was_paid_later": (
        weekly("returns_what_was_paid_later", [9, 10, 11, 12], -100, description="KLARNA")
        + weekly("returns_what_was_paid_later", [9, 10, 11, 12], 97, description="KLARNA"),
        set(),
    ),
    "shop_gets_a_label": (
        weekly("shop_gets_a_label", range(1, 11), -120, category="unclassified")
        + weekly("shop_gets_a_label", [11, 12], -120, category="transport")
        + weekly("shop_gets_a_label", [2, 6, 8, 12], -200, category="health"),
        set(),
    ),
    "saves_a_loan": (
        weekly("saves_a_loan", [9], 2000, description="PERSONAL LOAN PAYOUT")
        + weekly("saves_a_loan", [10, 11, 12], -150, category="investment"),
        set(),
    ),
    "holiday": (weekly("holiday", [11, 12], -400, category="leisure", mcc="7011", **CARD), set()),
    "always_away": (weekly("always_away", [10, 11, 12], -120, category="leisure", mcc="7011"), {"excess_leisure"}),
    "vet": (weekly("vet", [10, 11, 12], -200, mcc="0742", **CARD), set()),
    "reimbursed": (
        weekly("reimbursed", [10, 11, 12], -200, category="transport")
        + weekly("reimbursed", [10, 11, 12], 200, description="EXPENSES REIMBURSEMENT"),
        set(),
    ),
    "repaid_by_friends": (
        weekly("repaid_by_friends", [11, 12], -300, category="food", **CARD)
        + weekly("repaid_by_friends", [11, 12], 200, description="PIX RECEIVED BRUNO LIMA"),
        set(),
    ),
    "over_the_month_end": (weekly("over_the_month_end", [11, 12], -400, category="transport")[2:6], set()),
    "builders": (weekly("builders", [10, 11, 12], -400, category="home", mcc="1520"), set()),
    "garage": (weekly("garage", [10, 11, 12], -200, description="OFICINA MECANICA BOA VISTA"), set()),
    "lawyers": (weekly("lawyers", [10, 11, 12], -300, description="HART & DALE SOLICITORS"), set()),
    "mortgage": (weekly("mortgage", [10, 11, 12], -300, description="MORTGAGE PAYMENT"), set()),
    "unknown_nursery": (weekly("unknown_nursery", [10, 11, 12], -250, description="DIRECT DEBIT QUORZIK LTD"), set()),
    "remits": (weekly("remits", [10, 11, 12], -200, description="WESTERN UNION"), set()),
    "alimony": (weekly("alimony", [10, 11, 12], -200, description="PENSAO ALIMENTICIA"), set()),
    "student": (weekly("student", [10, 11, 12], -60, description="STUDENT LOAN REPAYMENT"), set()),
    "taxis_to_treatment": (
        weekly("taxis_to_treatment", [10, 11, 12], -130, category="transport")
        + weekly("taxis_to_treatment", [10, 11, 12], -300, description="RIVERSIDE DIALYSIS"),
        set(),
    ),
    "pays_iof": (weekly("pays_iof", [12], -40, description="IOF COMPRA EXTERIOR"), set()),
    "flies": (2 * weekly("flies", [12], -300, merchant="Sky Air", mcc="4511", **CARD)[:1], set()),
    "paid_in_two": (
        [
            {"customer_id": "paid_in_two", "timestamp": f"2025-{month}-25", "amount": 1600, "category": "income"}
            | {"merchant": "Acme"}
            for month in (10, 11, 12)
        ],
        set(),
    ),
    "unpaid": ([], {"income_drop"}),
    "moved": ([], set()),
    "tightens": ([], {"income_drop"}),
}


@pytest.fixture(scope="module")
def transactions():
    rng, rows = np.random.default_rng(0), []
    extras = {who: extra for who, (extra, _) in CASES.items()} | QUIET
    for who in [
        *extras,
        *TOLD,
        *dict.fromkeys(fact[0] for fact in FACTS),
        *(f"plain{i}" for i in range(5, 150)),
        "newcomer",
    ]:
        spread = 0.15 if who.startswith("plain") else 0
        size = {category: rng.lognormal(0, spread) for category in ORDINARY}
        for month in range(9 if who == "newcomer" else 1, 13):
            for category, amount in ORDINARY.items():
                season = DECEMBER.get(category, 1) if month == 12 else 1
                rows.append(
                    (
                        who,
                        f"2025-{month:02d}-10",
                        amount * season * size[category] * rng.lognormal(0, spread / 3),
                        category,
                        None,
                    )
                )
            extra = {"leisure": lately(-2000)} if who == "newcomer" else extras.get(who, {})
            days = (11,) if who in AT_ONCE else (4, 11, 19, 26)
            rows += [
                (who, f"2025-{month:02d}-{day:02d}", by[month - 1] / len(days), category, None)
                for category, by in extra.items()
                for day in (days if category != "income" else [10] * len(days))
            ]
    frame = pd.DataFrame([*rows, *FACTS], columns=["customer_id", "timestamp", "amount", "category", "merchant"])
    frame = frame.assign(instrument=np.where(frame.category == "food", "credit_card", "account"))
    frame.loc[frame.category == "income", "merchant"] = "Acme"
    stops = {"unpaid": ["income"], "moved": ["income", "home"]}
    for who, categories in stops.items():
        frame = frame[~((frame.customer_id == who) & frame.category.isin(categories) & (frame.timestamp > "2025-12"))]
    # Pay is cut to two fifths, and they cut their bills as much and buy almost nothing.
    is_cut = (frame.customer_id == "tightens") & (frame.timestamp > "2025-12")
    frame.loc[is_cut, "amount"] *= np.where(frame.category[is_cut].isin(["income", "home"]), 0.4, 0.05)
    frame = frame[~((frame.customer_id == "back_from_abroad") & frame.timestamp.between("2025-04", "2025-10"))]
    is_halved = (frame.customer_id == "paid_in_two") & (frame.category == "income") & (frame.timestamp > "2025-10")
    frame.loc[is_halved, "amount"] = 2400
    told = pd.DataFrame([row for rows, _ in TOLD.values() for row in rows]).fillna({"instrument": "account"})
    return pd.concat([frame, told], ignore_index=True)


@pytest.fixture(scope="module")
def alerts(transactions):
    people = pd.DataFrame({"customer_id": ["income_down", "debt_up"], "locale": ["pt-BR", "xx"]})
    return analyze(transactions, people, currency="BRL", holdout_share=0).alerts.set_index(["customer_id", "rule"])


def fired(alerts, who, kind):
    return set(alerts.query("customer_id == @who and kind == @kind").index.get_level_values("rule"))


@pytest.mark.parametrize("who", CASES)
def test_each_trouble_gets_its_rule(alerts, who):
    assert fired(alerts, who, "warning") >= CASES[who][1]
    assert not {"praise", "tip"} & set(alerts.loc[who].query("status == 'selected'").kind)


@pytest.mark.parametrize("who", TOLD)
def test_the_real_trouble_is_named_and_no_other(alerts, who):
    assert fired(alerts, who, "warning") == TOLD[who][1]


def test_a_message_names_its_cause(alerts):
    cause = "Most of the rise was in food delivery. The payments that grew most went to iFood."
    assert cause in alerts.message["orders_in", "excess_food"]
    assert "Lima" not in alerts.message["sole_trader", "excess_leisure"]
    assert "regular payment from Acme since November 10, 2025" in alerts.message["unpaid", "income_drop"]
    assert "interest on the card cost you R$32.00 in December 2025" in alerts.message["revolves", "card_revolving"]


def test_seasons_one_offs_health_and_newcomers_get_no_warning(alerts):
    warned = alerts.query("kind == 'warning'").index.unique("customer_id")
    assert set(warned[~warned.str.startswith("plain")]) == set(CASES) | {who for who in TOLD if TOLD[who][1]}
    assert warned.str.startswith("plain").sum() <= 0.02 * 150


def test_praise_and_tips_never_go_to_someone_in_deficit(alerts):
    assert "investment_growth" in fired(alerts, "saver", "praise")
    assert ("alimony", "investment_growth") not in alerts.index
    assert ("saves_and_takes_back", "investment_growth") not in alerts.index
    assert fired(alerts, "surplus", "tip") == {"investment_potential"}
    assert fired(alerts, "sold_a_house", "tip") == fired(alerts, "sends_it_on", "tip") == set()
    assert fired(alerts, "surplus", "praise") == {"low_debt"}
    assert "unclassified_spending" in fired(alerts, "cash", "tip")
    for who in ("saver_in_deficit", "debt_up", "deep_deficit", "saves_a_loan"):
        assert fired(alerts, who, "praise") | fired(alerts, who, "tip") == set()


def test_facts_and_their_words(alerts):
    assert alerts.query("kind == 'fact'").message.str.split(r"\. [A-Z]").str[0].to_dict() == {
        ("charged_twice", "duplicate_charge"): "Bistro charged you R$84.50 twice on December 9, 2025",
        ("subscriber", "duplicate_charge"): "Grocer charged you R$61.00 twice on December 9, 2025",
        ("fees", "fees_paid"): "Fees and taxes cost you R$95.00 in December 2025",
        (
            "price_rise",
            "subscription_price_rise",
        ): "Your regular payment to Phone was R$60.00 in December 2025, up from R$50.00",
        ("subscriber", "subscription_new"): "You have started paying Stream Co R$29.90 every month",
    }


def test_a_message_holds_its_evidence_and_the_peers_figure(alerts):
    alert = alerts.loc["leisure_up", "excess_leisure"]
    # (1100 + 1100 + 1550) / 3, against 300 before.
    assert (alert.own_value, alert.reference_value, alert.money_at_stake) == (1250, 300, 950)
    assert (str(alert.period_start), alert.peers >= 20) == ("2025-10-01", True)
    assert 300 < alert.peer_amount < 380
    assert alert.message == (
        "You spent R$1,250 a month on leisure over the last 3 months, up from R$300 in a typical month before. "
        f"Similar customers with this expense typically spend R${alert.peer_amount:.0f} a month. {alert.action}"
    )


def test_each_customer_is_written_to_in_their_language(alerts):
    assert "cerca de R$\u00a02.400 em um mês típico" in alerts.message["income_down", "income_drop"]
    assert alerts.message["debt_up", "debt_growth"].startswith("Your debt payments")


def test_rules_are_added_changed_and_switched_off(transactions):
    rules = {
        "income_drop": {"enabled": False},
        "excess_leisure": {"limits": {"min_rise": 0.5}},
        "big_month": {"variable": "leisure", "when": ["latest > 5000"], "own": "latest"},
    }
    messages = {"en": {"big_month": {"text": "{own} on {category}.", "action": "Enjoy."}}}
    alerts = analyze(transactions[transactions.timestamp > "2025-07"], rules=rules, messages=messages).alerts
    assert not {"income_drop", "excess_leisure"} & set(alerts.rule)
    assert alerts.query("rule == 'big_month'").message.tolist() == ["6,750 on leisure. Enjoy."]


def test_a_broken_condition_names_its_rule(transactions):
    with pytest.raises(ConfigError, match=r"Rule income_drop.*recnt"):
        analyze(transactions.head(5), rules={"income_drop": {"when": ["recnt > 1"]}})


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"rules": {"incom_drop": {"enabled": False}}}, "did you mean 'income_drop'"),
        ({"rules": {"income_drop": {"limits": {"min_dorp": 1}}}}, "did you mean 'min_drop'"),
        ({"rules": {"mine": {"variable": "food", "when": ["true"]}}}, "needs a `text`"),
        ({"messages": {"en": {"low_debt": {"text": "{own.__class__}"}}}}, "unknown placeholder"),
        ({"locale": "de"}, "no messages for 'de'"),
    ],
)
def test_mistakes_in_rules_and_messages(settings, said):
    with pytest.raises(ValueError, match=said):
        load_catalogs(AlertSettings(**settings), load_rules(AlertSettings(**settings), Taxonomy()))


def test_the_rule_sets_and_languages_are_complete():
    default, paper = (load_rules(AlertSettings(rule_set=name), Taxonomy()) for name in ("default", "paper"))
    assert {rule.id for rule in paper} == SIXTEEN
    assert {rule.id for rule in default} > SIXTEEN | {"income_drop", "excess_food"}
    assert not {"excess_health", "excess_education"} & {rule.id for rule in default}
    catalogs = load_catalogs(AlertSettings(), default + paper)
    assert {key: set(parts) for key, parts in catalogs["pt"].items()} == {k: set(p) for k, p in catalogs["en"].items()}


def test_the_papers_rules_warn_ordinary_customers(transactions):
    alerts = analyze(transactions, month="2025-04", rule_set="paper").alerts
    assert alerts.query("kind == 'warning' and customer_id.str.startswith('plain')").customer_id.nunique() > 10
