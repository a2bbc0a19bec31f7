"""The user's corrections, which come before all else and reach every month."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core.enrichment.labels import OVERRIDE, subcategory_code
from nudge_core.enrichment.lexicon import key_of, words_of
from nudge_core.enrichment.payments import Payments
from nudge_core.enrichment.settings import Override
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.coded import MISSING, Coded


def _unaccented(texts: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"[\x{300}-\x{36f}]", "")
    return pc.utf8_upper(pc.replace_substring_regex(bare, r"\s+", " "))


def _matches(payments: Payments, overrides: Sequence[Override]) -> list[Array]:
    """The rows of each override. Those by merchant cost nothing for the rows of other merchants."""
    rows, merchant = payments.rows, payments.merchant
    keys = [key_of(words_of(name)) for name in merchant.labels.to_pylist()]
    wanted = pd.Index(list({key_of(words_of(each.merchant or "")) for each in overrides}))
    place = np.append(wanted.get_indexer(keys), MISSING)[merchant.codes]
    named = np.flatnonzero(place != MISSING)
    by_merchant = pd.Series(named).groupby(place[named]).indices
    sources = (rows.description, rows.entries.merchant) if any(each.contains for each in overrides) else ()
    texts = [Coded(each.codes, _unaccented(each.labels)) for each in sources]
    found = []
    for each in overrides:
        if each.merchant:
            at = named[by_merchant.get(wanted.get_loc(key_of(words_of(each.merchant))), [])]
        else:
            at = np.arange(len(place))
        if each.contains:
            part = _unaccented(pa.array([each.contains]))[0].as_py()
            holds = [np.append(pc.match_substring(t.labels, part).to_numpy(False), False)[t.codes[at]] for t in texts]
            at = at[np.logical_or(*holds)]
        found.append(at[(rows.units[at] > 0) == (each.direction == "in")] if each.direction else at)
    return found


def apply_overrides(payments: Payments, overrides: Sequence[Override]) -> Coded:
    """A later line wins over an earlier one. Gives the merchants under their new names."""
    if not overrides:
        return payments.merchant
    verdicts, codes = payments.verdicts, payments.merchant.codes.copy()
    names = pa.array([each.rename for each in overrides if each.rename], pa.string())
    labels = pa.concat_arrays([payments.merchant.labels, names]).unique()
    for each, at in zip(overrides, _matches(payments, overrides), strict=True):
        if each.category:
            other = at[verdicts.category[at] != verdicts.code(each.category)]
            verdicts.set(other, each.category, OVERRIDE, 100)
            verdicts.source[at], verdicts.confidence[at] = OVERRIDE, 100
        if each.subcategory:
            verdicts.subcategory[at] = subcategory_code(each.subcategory)
        if each.rename:
            codes[at] = labels.index(each.rename).as_py()
    return Coded(codes, labels)
