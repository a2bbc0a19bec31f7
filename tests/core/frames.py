"""Small hand-written inputs."""

import pandas as pd

from nudge_core.ingest.mapping import TransactionSource
from nudge_core.ingest.transactions import type_transactions
from nudge_core.taxonomy import Taxonomy


def typed(con, rows, columns=("customer_id", "timestamp", "amount", "category"), timezone=None, **settings):
    """Rows as ingest types them, in their order, rejected ones too."""
    frame = pd.DataFrame(rows, columns=list(columns))
    source = con.from_df(frame.assign(source_row=range(1, len(frame) + 1)))
    found = type_transactions(con, source, TransactionSource(path="", **settings), Taxonomy(), timezone)
    return con.from_arrow(found.rows.run(con)).project("*, 'a.csv' AS source_file").order("source_row").to_arrow_table()
