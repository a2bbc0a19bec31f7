"""Whether the other party is the customer: `PIX ENVIADO ANA M CARVAL` on Ana Macedo Carvalho's statement."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.enrichment.lexicon import lexicon, words_of
from nudge_core.enrichment.month import Month
from nudge_core.months import shift
from nudge_core.numeric.arrays import Array

SUFFIXES = ("JUNIOR", "JR", "FILHO", "NETO")
MIN_CUT_NAME = 13  # letters that a cut-off name must keep
MIN_CUT_SURNAME = 4


def _parts(name: str) -> list[str]:
    lists, (surname, _, given) = lexicon().lists, name.partition(",")
    return [
        word
        for word in words_of(f"{given} {surname}")
        if word not in lists["titles"] and (len(word) == 1 or word not in lists["links"])
    ]


def _is_abridged(seen: Sequence[str], own: Sequence[str]) -> bool:
    """The first name or its initial, any of the middle ones in their order, and the surname."""
    if not (
        seen[-1] == own[-1] or (len(seen[-1]) >= MIN_CUT_SURNAME and len(seen) > 2 and own[-1].startswith(seen[-1]))
    ):
        return False
    initials = "".join(word[0] for word in own[:-1])
    if seen[0] not in (own[0], own[0][0], initials):
        return False
    middle = iter(own[1:-1])
    # The customers file may lack a middle name that the statement has an initial of.
    return all(any(word in (m, m[0]) for m in middle) or (len(word) == 1 and len(own) == 2) for word in seen[1:-1])


def is_same_person(seen: Sequence[str], own: Sequence[str]) -> bool:
    """A relative shares the surname, and a stranger the first name and an initial, so neither is enough."""
    if len(own) < 2 or not seen:
        return False
    joined, whole = "".join(seen), "".join(own)
    if joined == whole or (len(joined) >= MIN_CUT_NAME and whole.startswith(joined) and own[-1] not in SUFFIXES):
        return True
    return len(seen) > 1 and (_is_abridged(seen, own) or _is_abridged([*seen[1:], seen[0]], own))


def own_rows(rows: Month, candidates: Array, names: pa.Table) -> Array:
    """The candidates that name their customer. `names` has `customer_id` and `name`."""
    own = names["name"].take(pc.index_in(rows.entries.customer.labels, names["customer_id"])).to_pylist()
    own_parts = [_parts(name or "") for name in own]
    name_codes, distinct = pd.factorize(rows.texts["name"])
    # Most are ruled out at once: a spelling of one's own name begins as the first name, the surname or a title does.
    starts = pa.array(distinct, pa.string())
    letter = np.array([ord(c[:1] or " ") for c in pc.utf8_upper(pc.utf8_slice_codeunits(starts, 0, 1)).to_pylist()])
    ends = np.array([[ord(parts[n][0]) if parts else 0 for n in (0, -1)] for parts in own_parts]).reshape(-1, 2)
    seen_letter = letter[name_codes[rows.texts.of_row[candidates]]]
    is_titled = pc.match_substring_regex(starts, rf"(?i)^({'|'.join(lexicon().lists['titles'])}) |^[^ -~]").to_numpy(
        False
    )
    is_like = (ends[rows.person[candidates]] == seen_letter[:, None]).any(axis=1)
    candidates = candidates[is_like | is_titled[name_codes[rows.texts.of_row[candidates]]]]
    which, pairs = pd.factorize(
        rows.person[candidates].astype(np.int64) * len(distinct) + name_codes[rows.texts.of_row[candidates]]
    )
    people, seen = np.divmod(pairs, max(len(distinct), 1))
    seen_parts = {code: _parts(distinct[code]) for code in np.unique(seen).tolist()}
    found = [is_same_person(seen_parts[s], own_parts[p]) for p, s in zip(people.tolist(), seen.tolist(), strict=True)]
    return candidates[np.array(found, bool)[which]]


def known_names(con: sql.Connection, attributes: sql.Table, month: date) -> pa.Table:
    """Each customer's latest `name` up to the month's end."""
    return sql.query(
        con,
        f"""SELECT customer_id, max((coalesce(as_of::DATE, DATE '0001-01-01'), name))[2] AS name FROM attributes
            WHERE name IS NOT NULL AND coalesce(as_of::DATE < {sql.literal(shift(month, 1))}, true)
            GROUP BY customer_id""",
        attributes=attributes,
    )
