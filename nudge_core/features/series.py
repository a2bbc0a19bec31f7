"""The monthly variables of method A (Menezes and Lopes), and a trailing window of them as one array."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nudge_core import sql
from nudge_core.numeric.arrays import Array
from nudge_core.numeric.threads import in_threads
from nudge_core.taxonomy import Taxonomy


def monthly_series(con: sql.Connection, ledger: sql.Table, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer with a transaction in the month.

    Amounts are net of refunds, so they can be negative. Shares count only categories with net spending.
    """

    def total(categories: Sequence[str], column: str = "amount", how: str = "sum") -> str:
        return f"coalesce({how}({column}) FILTER (category IN {sql.literals(categories)}), 0)"

    def positive(categories: Sequence[str]) -> str:
        return "(" + " + ".join(["0", *(f"greatest({category}_spent, 0)" for category in categories)]) + ")"

    spent = [f"{category}_spent" for category in taxonomy.spending]
    sums = ", ".join(f"-{total([category])} AS {category}_spent" for category in taxonomy.spending)
    shares = ", ".join(
        f"coalesce({positive(members)} / nullif({positive(taxonomy.spending)}, 0), 0) AS {share}"
        for share, members in taxonomy.shares.items()
    )
    series = sql.query(
        con,
        f"""
        WITH totals AS (
            SELECT customer_id, {total(["income"])} AS revenue, -{total(taxonomy.spending)} AS expenses,
                -{total(["investment"])} AS investments, -{total(taxonomy.spending, "card_amount")} AS card_expenses,
                {total(taxonomy.spending, "largest_card_purchase", "max")} AS largest_card_purchase, {sums}
            FROM ledger GROUP BY customer_id
        )
        SELECT customer_id, revenue, expenses, revenue - expenses AS result, investments, card_expenses,
            {shares}, {", ".join(spent)}, largest_card_purchase
        FROM totals
        """,
        ledger=ledger,
    )
    return sql.narrowed(series)


@dataclass(frozen=True)
class Panel:
    """Customers by variables by months, oldest month first.

    Months before a customer's first transaction are NaN. Later months without a transaction are zero.
    """

    customers: pd.DataFrame
    variables: tuple[str, ...]
    months: tuple[date, ...]
    values: Array

    def __getitem__(self, variable: str) -> Array:
        return self.values[:, self.variables.index(variable)]

    def of(self, ids: pd.Series) -> Panel:
        rows = pc.is_in(pa.array(self.customers.customer_id, pa.string()), pa.array(ids, pa.string()))
        wanted = rows.to_numpy(zero_copy_only=False)
        values = self.values.transpose(1, 0, 2).compress(wanted, axis=1).transpose(1, 0, 2)  # in the same layout
        return Panel(self.customers[wanted].reset_index(drop=True), self.variables, self.months, values)

    def months_since(self, column: str) -> Array:
        """For each customer and month, how long after the customer's month in `column` that is."""
        own = self.customers[column].to_numpy().astype("datetime64[M]")
        return (np.array(self.months, dtype="datetime64[M]") - own[:, None]).astype(int)


def build_panel(
    con: sql.Connection, series: sql.Table, customers: sql.Table, months: Sequence[date], variables: Sequence[str]
) -> Panel:
    """Everyone with a transaction in `months`. `series` holds those months' rows, with a `month` column."""
    return panel_from(con, [(series, variables)], customers, months)


def _fill(panel: Panel, cells: Array, named: tuple[str, pa.ChunkedArray]) -> None:
    panel[named[0]].reshape(-1)[cells] = named[1].to_numpy()


def panel_from(
    con: sql.Connection, parts: Sequence[tuple[sql.Table, Sequence[str]]], customers: sql.Table, months: Sequence[date]
) -> Panel:
    """As `build_panel`, of several tables that each have some of the variables."""
    first, variables = sql.literal(months[0]), tuple(variable for _, own in parts for variable in own)
    people = sql.query_frame(
        con, f"SELECT * FROM customers WHERE last_month >= {first} ORDER BY customer_id", customers=customers
    )
    places = pa.table({"customer_id": pa.array(people.customer_id, pa.string()), "person": np.arange(len(people))})
    # In memory each variable is in one piece, as most readers take one at a time.
    values = np.zeros((len(variables), len(people), len(months)))
    panel = Panel(people, variables, tuple(months), values.transpose(1, 0, 2))
    for series, own in parts:
        amounts = ", ".join(f"coalesce({variable}::DOUBLE, 0)" for variable in own)
        text = f"""SELECT person * {len(months)} + date_diff('month', {first}, month), {amounts}
            FROM series JOIN people USING (customer_id)"""
        cells, *columns = sql.query(con, text, series=series, people=places).columns
        in_threads(partial(_fill, panel, cells.to_numpy()), zip(own, columns, strict=True))
    values[:, panel.months_since("first_month") < 0] = np.nan
    return panel
