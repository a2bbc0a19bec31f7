"""Our categories for merchant category codes (ISO 18245), used where a row has no category of its own."""

from collections.abc import Collection

# Single codes and inclusive ranges. A narrower entry wins over a wider one.
RANGES = {
    "food": "5300 5411-5499 5811-5812 5814",
    "home": "0780 1500-2999 4225 4900 5021-5039 5072-5074 5198 5200-5271 5712-5722 5950 5983 5996 6300 6381 6399 "
    "6513 7217 7342 7349 7623-7629 7641",
    "transport": "3351-3500 4011-4215 4784 4789 5013 5172 5511-5599 7511-7549",
    "health": "4119 5047 5122 5912 5975-5976 8011-8099",
    "education": "5192 5942-5943 8211-8299 8351",
    "communication": "4812-4821 4899 9402",
    "personal": "0742 5137-5139 5310-5399 5611-5699 5931 5977 5995 7210-7216 7230-7261 7296-7299",
    "leisure": "3000-3350 3501-3999 4411-4582 4722-4723 5733-5735 5813 5815-5818 5940-5941 5945 7011-7033 7800-7999",
    "lifestyle": "5045 5094 5309 5732 5734 5921 5932-5937 5944 5946-5949 5970-5973 5992-5994 7221 7273 8641-8699",
    "fees_taxes": "7276 9211-9399",
    "investment": "6211",
}


def category_sql(code: str, categories: Collection[str]) -> str:
    """SQL for the category of an integer `code`, among those that the taxonomy has. NULL for other codes."""
    spans = [
        (int(span[:4]), int(span[-4:]), category)
        for category, listed in RANGES.items()
        if category in categories
        for span in listed.split()
    ]
    spans.sort(key=lambda span: span[1] - span[0])
    cases = " ".join(f"WHEN code BETWEEN {low} AND {high} THEN '{category}'" for low, high, category in spans)
    return f"list_transform([{code}], lambda code: CASE {cases} END)[1]"
