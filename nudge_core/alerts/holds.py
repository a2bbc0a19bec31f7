"""What customers and the bank's staff have asked not to be sent. Selection heeds it, and delivery does so again."""

from dataclasses import dataclass, field

import pyarrow as pa

EVERY_TOPIC = "all"


def _text_columns(*names: str) -> pa.Schema:
    return pa.schema((name, pa.string()) for name in names)


OPT_OUTS = _text_columns("customer_id", "topic")
DISPUTED = _text_columns("customer_id", "rule", "kind", "topic", "story", "merchant")
WITHHELD = _text_columns("customer_id", "rule", "reason")


@dataclass(frozen=True)
class Holds:
    """`disputed` are earlier alerts that were called not right. In `withheld`, NULL is every customer or rule."""

    opt_outs: pa.Table = field(default_factory=OPT_OUTS.empty_table)
    disputed: pa.Table = field(default_factory=DISPUTED.empty_table)
    withheld: pa.Table = field(default_factory=WITHHELD.empty_table)


NONE = Holds()

# Each is about an alert `a`.
IS_OPTED_OUT = (
    f"EXISTS (FROM opt_outs AS o WHERE o.customer_id = a.customer_id AND o.topic IN (a.topic, '{EVERY_TOPIC}'))"
)
# The same thing is the same rule, or another that tells its story on its topic. A fact is about its own merchant.
IS_DISPUTED = """EXISTS (
    FROM disputed AS d WHERE d.customer_id = a.customer_id
        AND (d.rule = a.rule OR (d.kind = a.kind AND d.topic = a.topic AND d.story = a.story))
        AND (a.kind <> 'fact' OR d.merchant IS NOT DISTINCT FROM a.merchant)
)"""
WITHHELD_FOR = """coalesce(
    (SELECT min(reason) FROM withheld AS w WHERE w.customer_id = a.customer_id AND coalesce(w.rule, a.rule) = a.rule),
    (SELECT min(reason) FROM withheld AS w WHERE w.customer_id IS NULL AND w.rule = a.rule)
)"""
