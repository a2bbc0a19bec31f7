import shutil

import pandas as pd
import pytest

from benchmarks.projects import materialize

CONFIG = """
start_month = "2025-01"
[transactions]
path = "rows-*.csv"
[segmentation]
algorithms = ["kmeans"]
[scale]
[alerts]
currency = "BRL"
holdout_share = 0
opt_outs = "no.csv"
rules.hello = { variable = "food", kind = "tip", when = ["latest > 0"], own = "latest", months = "1", stake = "0" }
messages.en.hello = { text = "You spent {own}.", action = "Save." }
"""


@pytest.fixture(scope="session")
def made_bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    purchases = [(f"000{number}", "2025-01-31", -number, "food") for number in range(101, 117)]
    frame = pd.DataFrame(purchases, columns=["customer_id", "timestamp", "amount", "category"])
    frame.to_csv(folder / "rows-1.csv", index=False)
    (folder / "no.csv").write_text("customer_id\n101\n")
    (folder / "nudge.toml").write_text(CONFIG)
    materialize(folder, ["outbox"])
    return folder


@pytest.fixture
def bank(made_bank, tmp_path):
    """One month of customers 000101 to 000116, with an alert each. The first has opted out, as 101."""
    return shutil.copytree(made_bank, tmp_path / "it's [a] bank", ignore=shutil.ignore_patterns("nudge.duckdb"))
