"""A name that is cut too short to tell among all merchants can still be told among one customer's."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.enrichment.labels import MERCHANT, MODEL, SIGN, WORDS
from nudge_core.enrichment.payments import Payments
from nudge_core.enrichment.trades import DISPUTED
from nudge_core.numeric.coded import MISSING

MIN_LETTERS = 7


def complete_names(con: sql.Connection, payments: Payments) -> None:
    """`RSHOP-PAG*CONFEITARI` is the one `Confeitaria ...` that the customer also paid this month."""
    rows, verdicts, merchant = payments.rows, payments.verdicts, payments.merchant
    texts = rows.texts
    is_loose = (texts["key"] != "") & ~texts["is_brand"] & ~texts["is_tidy"] & (texts["kind"] == "")
    if not (len(rows.open_rows) and is_loose.any()):
        return
    keys = pc.replace_substring(pc.utf8_upper(merchant.labels), " ", "")
    # The keys that begin with a key follow it in order, up to the place of that key with the last character added.
    ends = pc.binary_join_element_wise(keys, "\U0010ffff", "")
    # Of two spellings of one key, that with spaces comes last, and so counts as the fuller.
    listed = pa.table({"key": pa.concat_arrays([keys, ends]), "name": pa.concat_arrays([merchant.labels] * 2)})
    places = np.argsort(pc.sort_indices(listed, [("key", "ascending"), ("name", "descending")]).to_numpy()) + 1
    is_key = np.zeros(2 * len(keys) + 1, int)
    is_key[places[: len(keys)]] = 1
    ranks, last = np.split(is_key.cumsum()[places] - 1, 2)
    rank = np.append(ranks, MISSING)
    is_short = np.append((last > ranks) & (pc.utf8_length(keys).to_numpy() >= MIN_LETTERS), False)
    is_long = np.zeros(len(keys) + 1, int)
    np.add.at(is_long, rank[is_short] + 1, 1)
    np.add.at(is_long, last[is_short[:-1]] + 1, -1)
    is_long = np.append(is_long.cumsum()[rank[:-1]] > 0, False)

    at = np.flatnonzero((is_short | is_long)[merchant.codes] & is_loose[texts.of_row] & ~payments.is_private)
    code = merchant.codes[at]
    paid = {"row": at, "person": rows.person[at], "code": code, "rank": rank[code], "last": last[code]}
    # Of a merchant's rows, money out with the most trusted category stands for it.
    parts = (rows.units[at] >= 0, verdicts.source[at], verdicts.category[at], verdicts.subcategory[at] + 1)
    verdict = sum(part.astype(np.int64) << shift for part, shift in zip(parts, (40, 32, 16, 0), strict=True))
    found = sql.query(
        con,
        """WITH longer AS (SELECT person, code, rank, arg_min(row, verdict) AS model FROM paid GROUP BY ALL),
           single AS (
               SELECT short.person, short.code, any_value(model) AS model
               FROM (SELECT DISTINCT person, code, rank, last FROM paid WHERE last > rank AND is_short) AS short
               JOIN longer ON longer.person = short.person AND longer.rank > short.rank AND longer.rank <= short.last
               GROUP BY ALL HAVING count(*) = 1
           )
           SELECT row, model FROM paid JOIN single USING (person, code)""",
        paid=pd.DataFrame(paid).assign(is_short=is_short[code], verdict=verdict),
    )
    cut, whole = found["row"].to_numpy(), found["model"].to_numpy()
    merchant.codes[cut] = merchant.codes[whole]
    is_taught = np.isin(verdicts.source[cut], (MODEL, SIGN)) & (verdicts.source[whole] <= WORDS)
    is_taught &= (rows.units[cut] < 0) & (rows.units[whole] < 0)
    verdicts.copy(cut[is_taught], verdicts, whole[is_taught])
    verdicts.source[cut[is_taught]], verdicts.confidence[cut[is_taught]] = MERCHANT, DISPUTED
