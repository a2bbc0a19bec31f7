"""`[enrichment]`, and a line of the overrides file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from nudge_core.settings import Settings, require_known
from nudge_core.taxonomy import SUBCATEGORIES


class EnrichmentSettings(Settings):
    overrides: str | None = None
    max_coverage_fall: float = Field(0.1, ge=0, le=1)


class Override(Settings):
    """Rows of a `merchant`, or whose text `contains` something, or both; and what they become."""

    merchant: str | None = None
    contains: str | None = None
    direction: Literal["in", "out"] | None = None
    category: str | None = None
    subcategory: str | None = None
    rename: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.merchant or self.contains):
            raise ValueError("it needs a merchant or contains, to say which rows it is for")
        if not (self.category or self.subcategory or self.rename):
            raise ValueError("it needs a category, subcategory or rename")
        require_known("subcategory", filter(None, [self.subcategory]), SUBCATEGORIES)
        return self
