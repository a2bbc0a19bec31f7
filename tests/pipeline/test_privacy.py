import shutil
import stat

import numpy as np
import pandas as pd

from tests.pipeline.projects import contents, nudge, rows

HOSTILE = "x'); DROP TABLE alerts; -- <script>alert(1)</script> {own} ../\"="


def holders(project, who):
    """The files outside the sources that hold an id, however they are encoded."""
    found = []
    for path in (
        p for part in ("warehouse", "records", "deliveries", ".dagster") for p in (project / part).rglob("*.*")
    ):
        if path.suffix == ".parquet":
            frame = pd.read_parquet(path, partitioning=None)
            holds = "customer_id" in frame and (frame.customer_id == who).any()
        elif path.suffix == ".npz":
            holds = any(array.dtype.kind == "U" and who in array for array in np.load(path).values())
        else:
            holds = path.is_file() and f'"{who}"'.encode() in path.read_bytes()
        found += [path] if holds else []
    return found


def test_a_forgotten_customer_is_nowhere_and_does_not_come_back(reference, project):
    nudge(project, "deliver")
    (sample,) = (project / "warehouse" / "months" / "2025-05").glob("labels_dbscan.model*")
    fitted = set(np.load(sample)["clustering/fitted/sample/ids"])
    who = min(fitted & {who for (who,) in rows(project, "SELECT customer_id FROM deliveries WHERE arm = 'treated'")})
    assert {path.suffix for path in holders(project, who)} == {".parquet", ".npz", ".jsonl"}

    nudge(project, "forget", who)
    assert holders(project, who) == []
    assert not list((project / "warehouse").rglob("*.html"))
    others = f"SELECT count(*), sum(hash(alerts)) FROM alerts WHERE customer_id <> '{who}'"
    assert rows(project, others) == rows(reference, others)

    shutil.rmtree(project / "warehouse")
    nudge(project, "run", "--to", "2025-01")
    assert holders(project, who) == []
    assert contents(project)["customers"][0] == contents(reference, "month = '2025-01-01'")["customers"][0] - 1


def test_the_warehouse_is_its_owners_alone(reference):
    assert stat.S_IMODE((reference / "warehouse").stat().st_mode) == 0o700


def test_hostile_text_stays_text(project):
    row = {
        "customer_id": HOSTILE,
        "timestamp": "2025-05-09 10:00",
        "amount": -500,
        "merchant": HOSTILE,
        "category": HOSTILE,
    }
    pd.DataFrame([row, row, {**row, "amount": "x"}]).to_csv(project / "transactions" / "a'<b>[*].csv", index=False)
    nudge(project, "run")
    assert rows(project, "SELECT DISTINCT customer_id FROM alerts WHERE message LIKE 'x''); DROP%{own}%'") == [
        (HOSTILE,)
    ]
    assert "(duplicate_charge): not sent" in nudge(project, "explain", HOSTILE, "--html")
    pages = [project / "warehouse" / "reports" / "2025-05.html", *(project / "warehouse" / "explained").iterdir()]
    for page in map(type(project).read_text, pages):
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert "<b>" not in page
