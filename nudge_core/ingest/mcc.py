"""Our categories for merchant category codes (ISO 18245), used where a row has no category of its own."""

from collections.abc import Collection, Iterable, Mapping

# Single codes and inclusive ranges. A narrower entry wins over a wider one.
RANGES = {
    "food": "5300 5411-5499 5811-5812 5814",
    "home": "0780 1500-2999 4225 4900 5021-5039 5072-5074 5198 5200-5271 5712-5722 5950 5983 5996 6300 6381 6399 "
    "6513 7217 7342 7349 7623-7629 7641",
    "transport": "3351-3500 4011-4215 4784 4789 5013 5172 5511-5599 7511-7549",
    "health": "0742 4119 5047 5122 5912 5975-5976 8011-8099",
    "education": "5192 5942-5943 8211-8299 8351",
    "communication": "4812-4821 4899 9402",
    "personal": "5137-5139 5310-5399 5611-5699 5931 5977 5995 7210-7216 7230-7261 7296-7299",
    "leisure": "3000-3350 3501-3999 4411-4582 4722-4723 5733-5735 5813 5815-5818 5940-5941 5945 7011-7033 7800-7999",
    "lifestyle": "5045 5094 5309 5732 5734 5921 5932-5937 5944 5946-5949 5970-5973 5992-5994 7221 7273 8641-8699",
    "fees_taxes": "7276 9211-9399",
    "investment": "6211",
}
SUBCATEGORY_RANGES = {
    "groceries": "5300 5411-5499",
    "dining": "5811-5812 5814",
    "fuel": "5172 5541-5542 5552",
    "fares": "4111-4112 4121 4131 4784 4789 7523",
    "rent": "6513",
    "utilities": "4900",
    "insurance": "5960 6300 6381 6399",
    "streaming": "5815",
    "gambling": "7800-7802 7995 9406",
    "giving": "8398 8661",
    "funeral": "7261",
    "repairs": "1500-1799 7531-7538 7549 7622-7629 7692-7699",
    "legal": "8111 9211 9223",
    "person": "4829",
    "tax": "9311",
    "cash": "6010-6011",
    "savings": "6211",
    "travel": "3000-3350 3501-3999 4411 4511 4722-4723 7011-7033",
    "goods": "5021 5045 5094 5200-5261 5310-5399 5532-5533 5611-5699 5712-5733 5940-5941 5944-5948 8043",
}
# Codes that hold unlike trades, and the subcategories that a statement's text may tell apart within them.
BROAD = {4899: ("streaming",), 7997: ("gym",), 7941: ("gym",)}


def _spans(ranges: Mapping[str, str]) -> list[tuple[int, int, str]]:
    spans = [(int(span[:4]), int(span[-4:]), name) for name, listed in ranges.items() for span in listed.split()]
    return sorted(spans, key=lambda span: span[1] - span[0])


def look_up(codes: Iterable[int], ranges: Mapping[str, str]) -> list[str | None]:
    spans = _spans(ranges)
    return [next((name for low, high, name in spans if low <= code <= high), None) for code in codes]


def category_sql(code: str, categories: Collection[str]) -> str:
    """SQL for the category of an integer `code`, among those that the taxonomy has. NULL for other codes."""
    spans = _spans({category: listed for category, listed in RANGES.items() if category in categories})
    cases = " ".join(f"WHEN code BETWEEN {low} AND {high} THEN '{category}'" for low, high, category in spans)
    return f"list_transform([{code}], lambda code: CASE {cases} END)[1]"
