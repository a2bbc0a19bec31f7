"""How the cash forecast and its warnings did, each month made from the months before it alone.

python -m benchmarks.cashflow FOLDER --data PUBLIC_DATA [--only berka_long berka_short demo]
"""

import argparse
from pathlib import Path

import duckdb

from benchmarks.enrichment import raw_project
from benchmarks.projects import EXAMPLES, materialize, results
from nudge_core import sql
from nudge_core.cashflow.scoring import score, total_outcomes
from nudge_core.synthetic.people import BankPlan

WARNINGS = ("shortfall_ahead", "overdraft_habit")
PERIODS = {"all forecasts": 0, "from the 6th month": 5, "from the 13th month": 12, "from the 25th month": 24}


def berka_project(name: str, data: Path, folder: Path) -> Path:
    """An account of berka_short ends on its loan's day. That last part month is left out."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    text, target = (EXAMPLES / "berka_long" / "nudge.toml").read_text(), folder / "data" / "transactions.parquet"
    rows = duckdb.read_parquet(str(data / name / "transactions.parquet"))
    if name == "berka_short":
        rows = rows.query("rows", "FROM rows QUALIFY date // 100 < max(date // 100) OVER (PARTITION BY account_id)")
        months = [f"19{month // 100}-{month % 100:02}" for (month,) in rows.select("date // 100").distinct().fetchall()]
        text = text.replace("1993-01", min(months)).replace("1998-12", max(months))
        text += f"[feed]\naccept = {sorted(months)}\n"  # borrowers come and go, so its volume is no bank's
    if not target.exists():
        rows.write_parquet(str(target))
    (folder / "nudge.toml").write_text(text)
    return folder


def demo_project(folder: Path, customers: int, seed: int) -> Path:
    if not (folder / "nudge.toml").exists():
        settings = raw_project(folder, BankPlan(customers=customers, months=24, seed=seed)) / "nudge.toml"
        settings.write_text(settings.read_text() + '\n[segmentation]\nalgorithms = ["kmeans"]\n')
    return folder


def show_forecasts(con: sql.Connection) -> None:
    """An account that has left is carried for a while, and its empty months would flatter every figure."""
    balances = con.sql("FROM balances WHERE last_moved_in = month").to_arrow_table()
    for period, skipped in PERIODS.items():
        late = f"month >= (SELECT min(month) FROM balances) + INTERVAL {skipped} MONTH"
        totals = total_outcomes(con, con.sql(f"FROM account_forecasts WHERE {late}").to_arrow_table(), balances)
        if totals["forecasts"]:
            figures = ", ".join(f"{name} {value}" for name, value in score(totals).items())
            print(f"{period}: {totals['forecasts']:,.0f} forecasts, {totals['offers']:,.0f} offers; {figures}")


def show_shortfalls(con: sql.Connection) -> None:
    con.sql("""
        WITH months AS (
            SELECT customer_id, month, min(lowest_balance) < 0 AS was_below, min(closing_balance) < 0 AS ended_below,
                min(lowest_on) FILTER (lowest_balance < 0) AS lowest_on
            FROM balances WHERE instrument = 'account' AND last_moved_in = month GROUP BY ALL
        ),
        judged AS (
            SELECT next.was_below AS happened, now.ended_below, now.was_below AS "below zero last month",
                alert_id IS NOT NULL AS shortfall_ahead
            FROM months AS now
            JOIN months AS next ON next.customer_id = now.customer_id AND next.month = now.month + INTERVAL 1 MONTH
            LEFT JOIN (FROM alerts WHERE rule = 'shortfall_ahead') AS a
                ON a.customer_id = now.customer_id AND a.month = now.month
        ),
        groups AS (
            SELECT 'all' AS customers, * FROM judged
            UNION ALL SELECT 'in credit at the month''s end', * FROM judged WHERE NOT ended_below
        )
        SELECT customers, signal, count(*) AS months, count_if(happened) AS shortfalls, count_if(said) AS warnings,
            round(avg(happened::INTEGER) FILTER (said), 2) AS precision,
            round(avg(said::INTEGER) FILTER (happened), 2) AS recall
        FROM groups UNPIVOT (said FOR signal IN (shortfall_ahead, "below zero last month")) GROUP BY ALL ORDER BY ALL
    """).show(max_width=120)


def show_loans(con: sql.Connection, loans: Path) -> None:
    """Every month of berka_short comes before its account's loan."""
    con.sql(f"""
        WITH warned AS (
            SELECT customer_id, bool_or(rule IN {WARNINGS}) AS by_cash_flow FROM alerts
            WHERE kind = 'warning' GROUP BY ALL
        )
        SELECT if(status IN ('B', 'D'), 'went bad', 'good') AS loan, count(*) AS loans,
            count(*) FILTER (by_cash_flow) AS warned_of_cash_flow, count(customer_id) AS warned_of_anything
        FROM {sql.literal(str(loans))} LEFT JOIN warned ON customer_id = account_id::VARCHAR GROUP BY ALL ORDER BY ALL
    """).show()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds berka_long/ and berka_short/")
    parser.add_argument("--only", nargs="+", default=["berka_long", "berka_short", "demo"])
    parser.add_argument("--customers", type=int, default=300, help="of the demo")
    parser.add_argument("--seed", type=int, default=3, help="of the demo")
    args = parser.parse_args()
    for name in args.only:
        folder = args.folder / name
        project = (
            demo_project(folder, args.customers, args.seed)
            if name == "demo"
            else berka_project(name, args.data, folder)
        )
        materialize(project, ["cash_forecast" if name == "berka_long" else "alerts"])
        print(f"\n{name}")
        with results(project) as con:
            show_forecasts(con)
            if name != "berka_long":
                show_shortfalls(con)
            if name == "berka_short":
                show_loans(con, args.data / name / "loans.parquet")
