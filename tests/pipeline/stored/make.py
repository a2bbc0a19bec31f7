"""Writes a fixture with a released nudge: `python make.py VERSION NUDGE...`, where NUDGE runs that release.

January is archived and February isn't. One customer is erased, and March is delivered.
"""

import random
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CONFIG = """start_month = "2025-01"
[transactions]
path = "in/*"
categories = { Shop = "food", Fee = "fees_taxes", Pay = "income" }
[segmentation]
algorithms = ["kmeans"]
[alerts]
holdout_share = 0
"""


def statement(month):
    chance, lines = random.Random(month), ["customer_id,timestamp,amount,category,merchant"]
    for who in range(1, 9):
        lines.append(f"c{who},2025-0{month}-05,2000.00,Pay,Employer")
        lines += [f"c{who},2025-0{month}-{3 * n + 1:02},-{chance.uniform(5, 90):.2f},Shop,Shop {n}" for n in range(10)]
        lines += [f"c{who},2025-03-09 10:00,-77.00,Shop,Florist {who}"] * (2 if month == 3 and who < 4 else 0)
    return "\n".join([*lines, f"c1,2025-0{month}-20,ten,Fee,\n"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "in").mkdir()
        (root / "nudge.toml").write_text(CONFIG)
        for month in (1, 2, 3):
            (root / "in" / f"2025-0{month}.csv").write_text(statement(month))
        for command in ("run", "forget c8", "run", "deliver"):
            subprocess.run([*sys.argv[2:], *command.split()], cwd=root, check=True)
            (root / "in" / "2025-01.csv").unlink(missing_ok=True)
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "w:xz") as archive:
            for path in sorted(root.rglob("*")):
                # The views hold absolute paths, and the next run renews them.
                if path.is_file() and ".dagster" not in path.parts and path.suffix != ".duckdb":
                    archive.add(path, path.relative_to(root))
