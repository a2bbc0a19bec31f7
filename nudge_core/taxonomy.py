"""The categories of money, and the variables that follow from them."""

import re
from typing import Self

from pydantic import model_validator

from nudge_core.settings import Settings, require_known

NOT_SPENDING = ("income", "investment", "transfer", "card_payment")
AMOUNTS = ("revenue", "expenses", "result", "investments", "card_expenses")
MACRO_CATEGORIES = ("debt", "essential", "superfluous", "unclassified")
SUBCATEGORIES = (
    *("salary", "pension", "benefit", "savings", "own_account", "card_bill", "loan", "cash", "person"),
    *("bank_fee", "interest", "tax", "rent", "utilities", "insurance", "giving", "funeral", "gambling"),
    *("groceries", "dining", "food_delivery", "fuel", "fares", "gym", "streaming", "goods", "travel"),
    *("repairs", "legal", "mortgage", "bill"),
)
# On a statement, these have the bank's own wording where others have a payee's name.
WITHOUT_A_PAYEE = ("card_bill", "loan", "mortgage", "interest", "bank_fee", "tax", "cash", "savings", "own_account")


class Taxonomy(Settings):
    """`debt` and `unclassified` always exist: each is both a category and a macro-category."""

    essential: tuple[str, ...] = ("food", "home", "transport", "health", "education", "communication", "fees_taxes")
    superfluous: tuple[str, ...] = ("personal", "leisure", "lifestyle")
    protected: tuple[str, ...] = ("health", "education")

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        taken = {*NOT_SPENDING, *AMOUNTS, *MACRO_CATEGORIES, "card", "customer_id", "month"}
        for category in self.named:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", category):
                raise ValueError(f"category {category!r} must be lower-case letters, digits and underscores")
            if category in taken:
                raise ValueError(f"category {category!r} is reserved or listed twice")
            taken.add(category)
        if "protected" in self.model_fields_set:
            require_known("category", self.protected, self.spending)
        return self

    @property
    def named(self) -> tuple[str, ...]:
        return self.essential + self.superfluous

    @property
    def spending(self) -> tuple[str, ...]:
        return (*self.named, "debt", "unclassified")

    @property
    def categories(self) -> tuple[str, ...]:
        return self.spending + NOT_SPENDING

    @property
    def shares(self) -> dict[str, tuple[str, ...]]:
        """Each share of spending, and the categories that it adds up."""
        members = {"essential": self.essential, "superfluous": self.superfluous}
        return {f"{group}_share": members.get(group, (group,)) for group in MACRO_CATEGORIES + self.named}

    @property
    def series(self) -> tuple[str, ...]:
        """The monthly variables of method A: 19 with the default categories."""
        return AMOUNTS + tuple(self.shares)
