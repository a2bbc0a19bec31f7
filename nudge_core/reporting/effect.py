"""What the messages achieved: later behaviour of those who got them, against those who were held out.

People are alerted when a figure is unusually bad, so it tends to improve by itself. The holdout passed the same
selection and regresses just as much, which leaves the difference between the two as the effect.
"""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from nudge_core import sql
from nudge_core.alerts.messages import STANDARD
from nudge_core.alerts.rules import Rule
from nudge_core.numeric import arrays
from nudge_core.taxonomy import AMOUNTS, Taxonomy

FOLLOW_UP_MONTHS = 3
LOOK_BACK_MONTHS = 12
MIN_PER_ARM = 30
# One house purchase shouldn't decide a rule's effect. Changes are capped at this multiple of the customer's scale.
MAX_CHANGE = 2


def forecast_rules(rules: Iterable[Rule]) -> list[str]:
    """They are about a balance, which no series follows."""
    return [rule.id for rule in rules if rule.source == "cash_forecast"]


def outcomes(con: sql.Connection, ledger: sql.Table, series: sql.Table, month: date, taxonomy: Taxonomy) -> pa.Table:
    """One row for each customer and rule, from their first such alert before `month`.

    `change` is the rule's variable after the alert less before it, a month, as a fraction of the customer's scale.
    """
    columns = {variable: variable for variable in AMOUNTS} | {c: f"{c}_spent" for c in taxonomy.spending}
    amount = "CASE variable " + " ".join(f"WHEN '{v}' THEN series.{column}" for v, column in columns.items()) + " END"
    return sql.query(
        con,
        f"""
        WITH firsts AS (
            SELECT customer_id, rule, variable, arm, scale, wording, wordings, month AS alerted,
                least(date_diff('month', month, {sql.literal(month)}), {FOLLOW_UP_MONTHS}) AS followed
            FROM (FROM ledger UNION ALL BY NAME (SELECT '' AS wording, '' AS wordings LIMIT 0))
            WHERE arm <> 'refused' AND variable IN {sql.literals(columns)}
                AND date_diff('month', month, {sql.literal(month)}) BETWEEN 1 AND {LOOK_BACK_MONTHS}
            QUALIFY row_number() OVER (PARTITION BY customer_id, rule ORDER BY month) = 1
        ),
        around AS (
            SELECT customer_id, rule, date_diff('month', alerted, series.month) AS step, {amount} AS amount
            FROM firsts JOIN series USING (customer_id) WHERE abs(step) <= {FOLLOW_UP_MONTHS}
        ),
        totals AS (
            SELECT customer_id, rule, sum(amount) FILTER (step > 0) AS later,
                sum(amount) FILTER (step BETWEEN {1 - FOLLOW_UP_MONTHS} AND 0) AS before
            FROM around GROUP BY customer_id, rule
        )
        SELECT rule, arm, wording, wordings,
            (coalesce(later, 0) / followed - coalesce(before, 0) / {FOLLOW_UP_MONTHS}) / scale AS raw,
            greatest(least(raw, {MAX_CHANGE}), -{MAX_CHANGE}) AS change
        FROM firsts LEFT JOIN totals USING (customer_id, rule)
        """,
        ledger=ledger,
        series=series,
    ).drop_columns("raw")


def tally(con: sql.Connection, outcomes: sql.Table) -> pd.DataFrame:
    """Counts and sums by rule, arm and wording, in whole millionths, so that those of several shards add up exactly."""
    return sql.query_frame(
        con,
        """SELECT rule, arm, wording, wordings, count(*) AS n, sum((1e6 * change)::BIGINT)::BIGINT AS total,
               sum((1e6 * change * change)::BIGINT)::BIGINT AS squares
           FROM outcomes GROUP BY rule, arm, wording, wordings""",
        outcomes=outcomes,
    )


def estimate_effects(tallies: pd.DataFrame) -> pd.DataFrame:
    """One row for each rule: treated less held out, with Welch's 95% interval, or `too_few`."""
    sums = tallies.groupby(["rule", "arm"])[["n", "total", "squares"]].sum()
    rules = sums.index.unique("rule")
    counts, means, errors = [], [], []
    for arm in ("treated", "holdout"):
        n, total, squares = sums.reindex([(rule, arm) for rule in rules], fill_value=0).to_numpy(dtype=float).T
        mean = arrays.ratio(total / 1e6, n, np.nan)
        counts.append(n)
        means.append(mean)
        errors.append(arrays.ratio(np.maximum(squares / 1e6 - n * mean**2, 0), n * (n - 1), np.nan))
    enough = np.minimum(*counts) >= MIN_PER_ARM
    estimate, half = np.where(enough, means[0] - means[1], np.nan), np.full(len(rules), np.nan)
    if enough.any():
        from scipy.special import stdtrit

        spread = sum(arrays.ratio(error**2, n - 1) for error, n in zip(errors, counts, strict=True))
        half = stdtrit(arrays.ratio(np.add(*errors) ** 2, spread, 1), 0.975) * np.sqrt(np.add(*errors))
    verdict = np.select([~enough, estimate - half > 0, estimate + half < 0], ["too_few", "higher", "lower"], "unclear")
    return pd.DataFrame(
        {
            "rule": pd.array(rules, dtype="str"),
            "treated": counts[0].astype(int),
            "held_out": counts[1].astype(int),
            "treated_change": means[0],
            "held_out_change": means[1],
            "estimate": estimate,
            "lower": estimate - half,
            "upper": estimate + half,
            "verdict": pd.array(verdict, dtype="str"),
        }
    )


def compare_wordings(tallies: pd.DataFrame) -> pd.DataFrame:
    """One row for each further wording: those who got it, less those who could have but got the standard one."""
    test = ["rule", "wordings"]
    sent = tallies[(tallies.arm == "treated") & tallies.wording.notna()].astype(
        dict.fromkeys([*test, "wording"], "str")
    )
    tried = sent.loc[sent.wording != STANDARD, [*test, "wording"]].drop_duplicates().sort_values([*test, "wording"])
    tried = tried.assign(number=range(len(tried)))
    standard = sent[sent.wording == STANDARD].drop(columns="wording").assign(arm="holdout")
    arms = pd.concat([tried.merge(sent), tried.merge(standard)])
    found = estimate_effects(arms.assign(rule=arms.number)).drop(columns="rule")
    found = found.rename(columns={"held_out": "standard", "held_out_change": "standard_change"})
    return pd.concat([tried.drop(columns="number").reset_index(drop=True), found], axis=1)
