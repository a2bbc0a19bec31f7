"""What the shipped words make of a text, as money out and as money in."""

import numpy as np

from nudge_core.enrichment.lexicon import lexicon
from nudge_core.enrichment.texts import Texts
from nudge_core.enrichment.trades import DISPUTED, INDIRECT, WEAK
from nudge_core.numeric.arrays import Array

# The label of each kind of wording when money goes out, and when it comes in.
KINDS = {
    "bank_fee": ("fees_taxes.bank_fee", "fees_taxes.bank_fee"),
    "interest": ("fees_taxes.interest", "income.interest"),
    "loan": ("debt.loan", "transfer.loan"),
    "mortgage": ("debt.mortgage", "transfer.mortgage"),
    # Money in under these words is no loan that a lender has just granted.
    "old_loan": ("debt.loan", "transfer"),
    "maintenance": ("unclassified.person", "income.benefit"),
    "card_bill": ("card_payment.card_bill", "card_payment.card_bill"),
    "salary": ("", "income.salary"),
    "pension": ("investment.savings", "income.pension"),
    "benefit": ("", "income.benefit"),
    "tax": ("fees_taxes.tax", "income.tax"),
    "cash": ("unclassified.cash", "income.cash"),
    "savings": ("investment.savings", "investment.savings"),
    "own": ("transfer.own_account", "transfer.own_account"),
    "rent": ("home.rent", "income.rent"),
    # A transfer that was made by hand and names nobody is from the customer's other account, and is no one's pay.
    "moved": ("", "transfer"),
    "reward": ("", "income"),
}
# Money in from these is no pay, whatever else is known.
PAYERS = {"debt": "transfer.loan", "debt.loan": "transfer.loan", "debt.mortgage": "transfer.mortgage"}
PAYERS |= {same: same for same in ("investment", "investment.savings", "leisure.gambling")}
# A shop's name can hold these words, as `SUPER SAVER FOODS` does.
YIELDING = ("pension", "savings", "cash", "rent", "card_bill")


def label_by_text(texts: Texts, is_in: bool) -> tuple[Array, Array]:
    """Each text's label, or an empty one, and whether the bank's wording gave it rather than the name."""
    table = texts.table
    by_kind = table.kind.map({kind: labels[is_in] for kind, labels in KINDS.items()}).fillna("").to_numpy(object)
    by_name = np.where(texts["confidence"] > WEAK, texts["label"], texts["memo"])
    if is_in:
        by_name = (
            table.label.map(PAYERS).where((table.confidence >= INDIRECT) & ~table.is_refund).fillna("").to_numpy(object)
        )
        by_kind[((table.kind == "moved") & (table.key != "")).to_numpy()] = ""  # the `merchant` names someone
        by_name[table.key.isin(lexicon().lists["pay_later"]).to_numpy()] = "debt.loan"
        by_kind[(table.is_refund & (table.kind == "interest")).to_numpy()] = KINDS["interest"][0]
        by_kind[(table.is_refund & (table.kind == "cash")).to_numpy()] = KINDS["cash"][0]
    else:
        is_shop = table.is_brand | (
            (table.confidence >= DISPUTED) & (table.rail == "purchase") & (table.kind != "cash")
        )
        by_kind[
            (is_shop & table.kind.isin(YIELDING) & (table.kind.ne("cash") | table.rail.eq("purchase"))).to_numpy()
        ] = ""
    is_worded = by_kind != ""
    return np.where(is_worded, by_kind, by_name), is_worded
