import shutil

import pandas as pd
import pytest

from benchmarks.enrichment import figures, raw_project
from benchmarks.projects import materialize
from nudge_core.errors import NudgeError
from nudge_core.synthetic.people import BankPlan
from nudge_dagster.storage.warehouse import Warehouse
from tests.pipeline.projects import configure, contents, nudge, rows

ASSET = "enriched_transactions"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = raw_project(tmp_path_factory.mktemp("raw"), BankPlan(24, 2, seed=5, transactions_per_month=60))
    materialize(folder, [ASSET])
    return folder


@pytest.fixture
def raw(made, tmp_path):
    return shutil.copytree(made, tmp_path / "raw", ignore=shutil.ignore_patterns("nudge.duckdb"))


def add_settings(folder, text):
    (folder / "nudge.toml").write_text((folder / "nudge.toml").read_text() + text)


def facts(folder):
    warehouse = Warehouse(folder / "warehouse")
    return warehouse.entries(warehouse.months()[-1])[ASSET].facts


def test_raw_feeds_are_read_as_the_truth_has_them(made):
    found = figures(made)
    assert found.pop("spending rows in a wrong one") < 0.05
    assert min(figure for what, figure in found.items() if "instalments" not in what) > 0.85
    assert rows(made, f"SELECT count(*), sum(amount) FROM {ASSET}") == rows(
        made, "SELECT count(*), sum(amount) FROM transactions"
    )


def test_the_generators_balances_follow_its_rows(made):
    accounts = pd.read_parquet(made / "accounts")
    assert (accounts.groupby("conta").saldo.diff() - accounts.valor).abs().max() < 0.011


def test_clean_data_keeps_its_categories_and_merchants(reference):
    columns = "month, transaction_id, amount, category, merchant"
    assert not rows(reference, f"SELECT {columns} FROM transactions EXCEPT ALL SELECT {columns} FROM {ASSET}")


def test_shards_and_the_order_of_rows_change_nothing(made, raw):
    shutil.rmtree(raw / "warehouse")
    for path in [*raw.glob("accounts/*"), *raw.glob("cards/*")]:
        pd.read_parquet(path).sample(frac=1, random_state=0).to_parquet(path, index=False)
    add_settings(raw, "[scale]\nshards = 2\n")
    materialize(raw, [ASSET])
    assert contents(raw) | {"rejected_rows": 0} == contents(made) | {"rejected_rows": 0}


def test_overrides_reach_every_month_and_a_bad_line_is_named(raw):
    add_settings(raw, '[enrichment]\noverrides = "overrides.csv"\n')
    (raw / "overrides.csv").write_text(
        "Merchant;Contains;Category;Rename\nuber;;Leisure;Rides\n;liganét;communication;\n"
    )
    materialize(raw, [ASSET])
    found = f"SELECT merchant, category, count(DISTINCT month) FROM {ASSET} WHERE source = 'override' GROUP BY ALL"
    assert sorted(rows(raw, found)) == [("Liganet", "communication", 2), ("Rides", "leisure", 2)]
    (raw / "overrides.csv").write_text("merchant,category\nUber,leisur\n")
    with pytest.raises(NudgeError, match=r"overrides.csv.*row 2.*did you mean 'leisure'"):
        materialize(raw, [ASSET])


def test_a_label_mapped_to_a_subcategory_is_a_bill_and_no_routine_spending(tmp_path):
    (tmp_path / "rows.csv").write_text(
        "customer_id,timestamp,amount,category\n1,2025-01-03,-700,Nájem\n1,2025-01-09,-40,Nábytek\n1,2025-01-20,-5,\n"
    )
    settings = 'start_month = "2025-01"\n[transactions]\npath = "rows.csv"\n[transactions.categories]\n'
    (tmp_path / "nudge.toml").write_text(f'{settings}"NÁJEM" = "home.rent"\n"Nábytek" = "home"\n')
    materialize(tmp_path, ["monthly_ledger"])
    found = rows(tmp_path, f"SELECT category, subcategory FROM {ASSET} ORDER BY amount")
    assert found == [("home", "rent"), ("home", None), ("unclassified", None)]
    assert rows(tmp_path, "SELECT home_routine FROM budget_parts") == [(40,)]
    configure(tmp_path, "home.rent", "home.rents")
    assert "did you mean 'rent'" in nudge(tmp_path, "check", succeeds=False)


def test_a_feed_that_loses_its_text_is_warned_of(made, raw):
    path = raw / "accounts" / "2025-02.parquet"
    pd.read_parquet(path).assign(historico="LANCAMENTO").to_parquet(path, index=False)
    materialize(raw, [ASSET])
    assert "have a category, where" in facts(raw)["warnings"][0]
    assert facts(made)["warnings"] == []
    assert sum(facts(made)["coverage_by_source"].values()) == pytest.approx(1, abs=0.001)


def test_people_are_in_no_summary_and_forgetting_reaches_what_was_learned(raw):
    people = pd.read_parquet(raw / "customers.parquet").name.str.title()
    accounts = pd.read_parquet(raw / "accounts" / "2025-02.parquet")
    first = accounts.drop_duplicates("cod_cliente").assign(valor=-9000.0, saldo=None)
    gifts = first.assign(id_lancamento="g", historico="PIX ENVIADO OLUWASEUN ADEYEMI")
    shopping = first.assign(id_lancamento="s", historico="COMPRA CARTAO DEB QUORZIK")
    trader = first.assign(id_lancamento="t", historico="COMPRA CARTAO DEB EDNALVA REZENDE")
    secret = shopping[:1].assign(id_lancamento="x", historico="COMPRA CARTAO DEB XYLOZANTH")
    pd.concat([accounts, gifts, shopping, trader, secret]).to_parquet(raw / "accounts" / "2025-02.parquet", index=False)
    materialize(raw, [ASSET])
    listed = [name for (name,) in rows(raw, "SELECT merchant FROM unclassified_merchants ORDER BY amount DESC")]
    assert listed[0] == "Quorzik"
    assert not {"Oluwaseun Adeyemi", "Ednalva Rezende", "Xylozanth", *people} & set(listed)

    learned = "SELECT DISTINCT merchant FROM merchant_evidence WHERE merchant IN ('Xylozanth', 'Oluwaseun Adeyemi')"
    assert rows(raw, learned) == [("Xylozanth",)]
    nudge(raw, "forget", secret.cod_cliente.iloc[0])
    assert rows(raw, learned) == []


def test_the_banks_wording_is_learned_across_shards_and_remembered(tmp_path):
    shops = [(1, "LIDL"), (1, "SHELL"), (1, "IKEA"), (1, "NETFLIX"), (2, "QUORZIK")]
    lines = [f"c{n},2025-0{month}-05,-9.5,Kortköp 250312 {shop}\n" for n, (month, shop) in enumerate(shops)]
    (tmp_path / "t.csv").write_text("".join(["customer_id,timestamp,amount,description\n", *lines]), "utf-8")
    (tmp_path / "nudge.toml").write_text('start_month = "2025-01"\ntransactions.path = "t.csv"\nscale.shards = 2')
    materialize(tmp_path, [ASSET])
    found = rows(tmp_path, f"SELECT list(merchant ORDER BY customer_id) FROM {ASSET}")
    assert (found, facts(tmp_path)["preambles_learned"]) == ([(["Lidl", "Shell", "IKEA", "Netflix", "Quorzik"],)], 1)
