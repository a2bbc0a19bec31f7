"""The queue of single transactions to review."""

import pyarrow as pa

from nudge_core import sql
from nudge_core.anomalies import review
from nudge_core.anomalies.grades import Graded, grade_purchases
from nudge_core.features.entries import Entries
from nudge_core.numeric.arrays import Model
from nudge_core.segmentation.schedule import Step
from nudge_dagster.assets import fitting
from nudge_dagster.assets.features import entries_of, habits_of, purchases_of
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft
from nudge_dagster.pipeline.reader import Reader


def _plan_review(draft: Draft) -> Model:
    earlier, customers = draft.earlier_model(), draft.facts_of("transactions")["volume"]["customers"]
    return fitting.plan_side_fit(draft, earlier, None, customers, has_drifted=not earlier.get("forest"), settles=True)


def _transaction_anomalies(draft: Draft) -> Facts:
    config, earlier = draft.config, draft.earlier_model()

    def graded(reader: Reader) -> tuple[Entries, Graded]:
        entries, purchases = entries_of(reader, config), purchases_of(reader, config)
        for read_last_here in ("entries", "purchases"):
            reader.forget(read_last_here)
        return entries, grade_purchases(purchases, habits_of(reader, 1) if reader.has("habits", 1) else None)

    plan = _plan_review(draft)
    forest = earlier.get("forest", {})
    if plan["step"] != Step.ASSIGN:
        forest = review.fit_review(graded(draft.sample("customers"))[1], config.seed)
    draft.save_model({"plan": plan, "forest": forest})
    size = config.review.queue_size

    def strangest(shard: Reader) -> pa.Table:
        return review.review_queue(shard.con, *graded(shard), forest, size)

    queues = pa.concat_tables(draft.each_shard(strangest))
    queue = sql.query(draft.con, f"FROM queues ORDER BY {review.QUEUE_ORDER} LIMIT {size}", queues=queues)
    draft.save(transaction_anomalies=queue.append_column("rank", pa.array(range(1, len(queue) + 1), pa.int32())))
    return {"step": plan["step"]} | ({} if forest else {"skipped": "no customer has enough earlier purchases yet"})


def assets(config: Config) -> list[MonthlyAsset]:
    return [
        MonthlyAsset(
            "transaction_anomalies",
            "anomalies",
            "The review queue: the purchases least like their customers' earlier months, with a reason.",
            _transaction_anomalies,
            [
                Need("transactions"),
                Need("enriched_transactions"),
                Need("customers"),
                Need("fingerprints", back=1),
                Need("transaction_anomalies", back=1),
            ],
            lambda _, month: fitting.side_settings(config, month, config.review),
        ),
    ]
