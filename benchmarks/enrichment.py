"""How well raw feeds are read, against the truth of a generated bank.

python -m benchmarks.enrichment FOLDER [--customers 1000] [--months 18] [--seed 1] [--no-codes] [--cost]

`--no-codes` hides the card feed's MCCs, as in a bank with no labels at all. `--cost` also runs the same rows as a
clean, categorized feed, and compares the processor time of the last month, which is made a routine one.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.projects import BANK, materialize, results
from nudge_core import sql
from nudge_core.months import label
from nudge_core.synthetic.people import BankPlan
from nudge_core.taxonomy import Taxonomy
from nudge_dagster.cli.demo import FEEDS, write_raw_bank

SPENDING = sql.literals(Taxonomy().spending)
FIGURES = f"""
WITH rows AS MATERIALIZED (
    SELECT e.month, e.customer_id, e.amount, e.category, e.merchant, e.is_instalment, t.category AS true_category,
        t.merchant AS true_merchant, t.is_instalment AS true_instalment
    FROM enriched_transactions AS e JOIN truth AS t USING (transaction_id)
),
months AS (
    SELECT coalesce(sum(amount) FILTER (category = 'income'), 0) AS income,
        coalesce(sum(amount) FILTER (true_category = 'income'), 0) AS true_income,
        coalesce(sum(amount) FILTER (category IN {SPENDING}), 0) AS spent,
        coalesce(sum(amount) FILTER (true_category IN {SPENDING}), 0) AS true_spent
    FROM rows GROUP BY customer_id, month
),
pairs AS (
    SELECT grouping(merchant, true_merchant) AS kind,
        if(kind = 2 OR merchant NOTNULL, count(*) * (count(*) - 1), 0) AS n
    FROM rows WHERE true_merchant NOTNULL
    GROUP BY customer_id, GROUPING SETS ((merchant, true_merchant), (merchant), (true_merchant))
),
shopping AS (FROM rows WHERE true_category IN {SPENDING} AND true_category <> 'unclassified')
SELECT (SELECT avg((category = true_category)::INT) FROM shopping) AS "spending rows in the right category",
    (SELECT avg((category NOT IN (true_category, 'unclassified'))::INT) FROM rows WHERE true_category IN {SPENDING})
        AS "spending rows in a wrong one",
    (SELECT avg((abs(income - true_income) <= 0.05 * abs(true_income))::INT) FROM months)
        AS "months with income within 5%",
    (SELECT avg((abs(spent - true_spent) <= 0.05 * abs(true_spent))::INT) FROM months)
        AS "months with spending within 5%",
    (SELECT 2 * sum(n) FILTER (kind = 0) / sum(n) FILTER (kind > 0) FROM pairs) AS "merchants, pairwise F1",
    (SELECT avg(is_instalment::INT) FROM rows WHERE true_instalment) AS "instalments found",
    (SELECT avg(true_instalment::INT) FROM rows WHERE is_instalment) AS "instalments, precision"
"""


def raw_project(folder: Path, plan: BankPlan, has_codes: bool = True) -> Path:
    write_raw_bank(folder, plan)
    feeds = FEEDS if has_codes else FEEDS.replace('mcc = "mcc_code"\n', "")
    (folder / "nudge.toml").write_text(f'start_month = "{label(plan.start)}"\n{feeds}')
    return folder


def figures(folder: Path) -> dict[str, float]:
    """Rows whose true category is `unclassified`, such as cash, can be wrong but don't count as right."""
    materialize(folder, ["enriched_transactions"])
    with results(folder) as con:
        return sql.query_row(con, FIGURES, truth=con.read_parquet(str(folder / "true_rows" / "*.parquet")))


def clean_twin(raw: Path, folder: Path) -> Path:
    """The same rows in one feed, with their true categories and merchants and no text."""
    (folder / "transactions").mkdir(parents=True, exist_ok=True)
    with sql.connect() as con:
        for path in sorted((raw / "true_rows").iterdir()):
            truth, cards, accounts = (
                sql.literal(str(raw / part / path.name)) for part in ("true_rows", "cards", "accounts")
            )
            con.sql(
                f"""SELECT transaction_id, customer_id, "timestamp", amount, category, mcc_code AS mcc,
                        upper(merchant[1]) || lower(merchant[2:]) AS merchant, saldo AS balance,
                        conta AS account_id,
                        if(is_card, 'credit_card', 'account') AS instrument
                    FROM {truth} LEFT JOIN {cards} ON txn_ref = transaction_id
                    LEFT JOIN {accounts} ON id_lancamento = transaction_id ORDER BY "timestamp", transaction_id"""
            ).write_parquet(str(folder / "transactions" / path.name))
        con.read_parquet(str(raw / "customers.parquet")).project("* EXCLUDE (name)").write_parquet(
            str(folder / "customers.parquet")
        )
    (folder / "nudge.toml").write_text(BANK)
    return folder


def last_month_seconds(folder: Path, plan: BankPlan) -> float:
    """Processor time of `nudge run` when the last month's files have just arrived, and the window is full."""
    run, name = [sys.executable, "-m", "nudge_dagster", "run"], f"{label(plan.calendar[-1])}.parquet"
    settings = folder / "nudge.toml"
    settings.write_text(f"window_months = {min(plan.months - 1, 12)}\n{settings.read_text()}")
    files = [path for path in folder.glob(f"*/{name}") if path.parent.name != "true_rows"]
    aside = [path.rename(folder / f"{path.parent.name}.aside") for path in files]
    subprocess.run(run, cwd=folder, check=True, capture_output=True)
    for path, waiting in zip(files, aside, strict=True):
        waiting.rename(path)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(run, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    for option, default in (("customers", 1_000), ("months", 18), ("seed", 1)):
        parser.add_argument(f"--{option}", type=int, default=default)
    for flag in ("no-codes", "cost"):
        parser.add_argument(f"--{flag}", action="store_true")
    given = parser.parse_args()
    plan = BankPlan(given.customers, given.months, seed=given.seed)
    name = f"{plan.customers}_{plan.months}_{plan.seed}{'_no_codes' * given.no_codes}"
    raw = raw_project(given.folder / f"raw_{name}", plan, not given.no_codes)
    if given.cost:
        if (raw / "warehouse").exists():
            parser.error("--cost needs a bank that hasn't been run; give another folder")
        ours, clean = (
            last_month_seconds(each, plan) for each in (raw, clean_twin(raw, given.folder / f"clean_{name}"))
        )
        print(f"the last month: {ours:.1f} s raw, {clean:.1f} s clean, {ours / clean:.2f} times")
    for what, figure in figures(raw).items():
        print(f"{what}: {figure:.3f}")


if __name__ == "__main__":
    main()
