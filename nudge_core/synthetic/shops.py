"""Where the synthetic bank's customers spend, and when in the year."""

import numpy as np
import pandas as pd

from nudge_core.numeric.arrays import Array

# Share of spending, share of purchases, month-to-month swing, and six merchant category codes.
CATEGORIES = pd.DataFrame(
    [
        ("food", 0.25, 0.38, 0.12, "5411 5812 5814 5462 5499 5422"),
        ("home", 0.20, 0.05, 0.08, "4900 5200 5712 5251 5719 6513"),
        ("transport", 0.12, 0.19, 0.18, "5541 4121 4111 7523 4784 7538"),
        ("health", 0.06, 0.04, 0.35, "5912 8011 8021 8043 8071 8099"),
        ("education", 0.06, 0.01, 0.10, "8211 8220 8299 5942 5943 8241"),
        ("communication", 0.04, 0.02, 0.08, "4814 4899 4816 4812 4821 9402"),
        ("fees_taxes", 0.006, 0.01, 0.50, "9311 9399 9222 9211 7276 9223"),
        ("personal", 0.08, 0.09, 0.30, "5651 7230 5977 5661 5311 5995"),
        ("leisure", 0.08, 0.10, 0.35, "5813 7832 7011 7997 5816 7922"),
        ("lifestyle", 0.05, 0.05, 0.40, "5732 5944 5947 5921 5992 5734"),
        ("unclassified", 0.06, 0.06, 0.35, "6011 4829 6010 5999 7399 8999"),
    ],
    columns=["category", "share", "purchase_share", "swing", "codes"],
).set_index("category")
CODES = [code for codes in CATEGORIES.codes for code in codes.split()]
CODES_PER_CATEGORY = 6
SHOPS_PER_CODE = 40
LIFESTYLES = 4
STATES = ("SP", "RJ", "MG", "RS", "BA", "PR")

PEAKS = {
    "food": {12: 1.2},
    "education": {1: 1.3, 2: 1.5},
    "fees_taxes": {1: 3.0, 2: 1.5},
    "personal": {5: 1.15, 11: 1.3, 12: 1.6},
    "leisure": {1: 1.4, 2: 1.2, 7: 1.35, 12: 1.5},
    "lifestyle": {11: 1.5, 12: 1.7},
    "transport": {1: 1.15, 7: 1.15},
}
# Salaried people get a thirteenth salary, in two parts.
BONUS = {11: 1.4, 12: 1.5}


def season(month_of_year: int) -> Array:
    return np.array([PEAKS.get(category, {}).get(month_of_year, 1.0) for category in CATEGORIES.index])
