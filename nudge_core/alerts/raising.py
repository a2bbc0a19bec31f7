"""The alerts stage up to pacing: the rules that fire in a month, each with its id and its message."""

from collections.abc import Sequence
from datetime import date

import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.causes import name_causes
from nudge_core.alerts.firing import fire_rules
from nudge_core.alerts.messages import Catalog, write_messages
from nudge_core.alerts.rules import Rule
from nudge_core.alerts.selection import identify
from nudge_core.alerts.settings import AlertSettings


def raise_alerts(
    con: sql.Connection,
    sources: dict[str, sql.Query],
    merchant_spending: sql.Table,
    customers: pd.DataFrame,
    rules: Sequence[Rule],
    catalogs: dict[str, Catalog],
    settings: AlertSettings,
    month: date,
) -> pa.Table:
    situation = sources["evidence"].tables["situation"]
    fired = name_causes(con, fire_rules(con, rules, sources), merchant_spending, situation, month)
    return identify(con, write_messages(fired, customers, catalogs, settings, month), month)
