"""Small projects, and ways to run them and read their results."""

import shutil
import subprocess
import sys
from functools import cache

import duckdb
from click.testing import CliRunner

from benchmarks.projects import materialize
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.assets import monthly_assets
from nudge_dagster.cli.demo import write_bank
from nudge_dagster.cli.main import main
from nudge_dagster.config import load_project

NUDGE = [sys.executable, "-m", "nudge_dagster"]
# A short window and short histories, so that five months hold a search, routine months and alerts of every kind.
CONFIG = """
start_month = "2025-01"
window_months = 3
sample_size = 100

[transactions]
path = "transactions/*"

[customers]
path = "customers.parquet"

[segmentation]
algorithms = ["kmeans", "dbscan"]
parameters.kmeans = { k = 3 }

[rfm]
parameters = { k = 3 }

[lifestyle]
parameters = { k = 3 }

[delivery.brake]
ceiling = 0.6  # the loose limits below warn over a third of the customers

[scale]
keep_superseded_minutes = 0

[alerts]
currency = "BRL"
holdout_share = 0.2
rules.excess.limits = { min_months = 3, min_level_z = 1.5, min_excess = 0.03 }
rules.low_debt.limits = { min_months = 2 }
"""


def new_bank(folder):
    write_bank(folder, BankPlan(customers=150, months=5, seed=3, transactions_per_month=30, trouble_share=0.3))
    (folder / "nudge.toml").write_text(CONFIG)
    return folder


def copy_sources(source, target):
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns("warehouse", ".dagster"))


def configure(folder, old, new):
    text = (folder / "nudge.toml").read_text()
    assert old in text
    (folder / "nudge.toml").write_text(text.replace(old, new))


def nudge(folder, *arguments, succeeds=True):
    """Run a command in this process, and give what it printed."""
    result = CliRunner().invoke(
        main, [*map(str, arguments), "--config", str(folder / "nudge.toml")], catch_exceptions=False
    )
    assert (result.exit_code == 0) == succeeds, result.output
    return result.output


def make_all(folder):
    """What `nudge run` makes, without Dagster's runs."""
    materialize(folder, [asset.name for asset in monthly_assets(load_project(folder).config)])


def start(folder, *arguments, **options):
    return subprocess.Popen(
        [*NUDGE, *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def connect(folder):
    con = duckdb.connect()
    con.execute(
        "ATTACH '{}' AS w (READ_ONLY); USE w".format(str(folder / "warehouse" / "nudge.duckdb").replace("'", "''"))
    )
    return con


def rows(folder, query):
    with connect(folder) as con:
        return con.sql(query).fetchall()


def months_of(folder, table):
    return [month for (month,) in rows(folder, f"SELECT DISTINCT month(month) FROM {table} ORDER BY 1")]


def contents(folder, where="true"):
    """Every table's row count and a hash of its rows, whatever their order. The reference never changes."""
    return (_contents if folder.name == "reference" else _contents.__wrapped__)(folder, where)


@cache
def _contents(folder, where):
    with connect(folder) as con:
        tables = [name for (name,) in con.sql("SHOW TABLES").fetchall()]
        return {t: con.sql(f"SELECT count(*), sum(hash(t)) FROM {t} AS t WHERE {where}").fetchall()[0] for t in tables}


def stored_files(folder, pattern="*/*.parquet"):
    return set((folder / "warehouse" / "months").glob(pattern))
