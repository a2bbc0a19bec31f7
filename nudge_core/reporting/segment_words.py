"""What an analyst asks of the segments: who is in each, which algorithm is best, and who is moving."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nudge_core.reporting.labels import Labels, counted, heading, words
from nudge_core.reporting.summary import Rows
from nudge_core.segmentation.comparison import AUTO_NEEDS, MIN_FOUND_LEAD
from nudge_core.taxonomy import Taxonomy

MOVES_SHOWN = 8
NOTABLE_SHARE = 0.02
SOUND = "steady, balanced, clearer than chance and cover nearly everyone"
VERDICTS = {
    "distinct": "Distinct groups",
    "one_group": "Only one group",
    "unstable": "Unstable groups",
    "arbitrary": "No clearer than chance",
}


def portrait(profile: Mapping[str, Any], taxonomy: Taxonomy, labels: Labels) -> str:
    """A peer group's medians as a few sentences."""
    if pd.isna(profile["expenses_mean"]):
        return "None of them is in the sample that the figures come from."
    money, left = labels.money, profile["result_mean"]
    said = [f"Around {profile['age']:.0f} years old."] if pd.notna(profile["age"]) else []
    if profile["revenue_mean"] > 0:
        said.append(
            f"In a month they typically receive {money(profile['revenue_mean'])}, spend "
            f"{money(profile['expenses_mean'])} and end {money(abs(left))} {'ahead' if left >= 0 else 'short'}."
        )
    else:
        said.append(f"In a month they typically spend {money(profile['expenses_mean'])}. We see no income.")
    if (profile["investment_rate"] or 0) >= NOTABLE_SHARE:
        said.append(f"They invest {money(profile['investments_mean'])}.")
    shares = sorted(((profile[f"{c}_share_mean"] or 0, c) for c in taxonomy.spending), reverse=True)[:3]
    if largest := [f"{words(category)} {share:.0%}" for share, category in shares if share >= NOTABLE_SHARE]:
        said.append(f"Largest shares of spending: {', '.join(largest)}.")
    return " ".join(said)


def best_algorithm(comparison: pd.DataFrame, used: str) -> str:
    """Only one whose groups are more than any cloud of customers could be cut into can be best."""
    rows = comparison.set_index("algorithm")
    eligible = rows.query(f"{AUTO_NEEDS} and verdict == 'distinct'").excess_found.dropna()
    if len(rows) == 1:
        return f"Only {heading(used)} is run. Its verdict: {VERDICTS[rows.verdict.iloc[0]].lower()}."
    if eligible.empty:
        return (
            "No algorithm is best: none places nine customers in ten into three or more groups that are steady, "
            f"balanced and clearer than chance. The peer groups come from {heading(used)}."
        )
    best = str(eligible.idxmax())
    why = f"of the {len(eligible)} whose groups are {SOUND}, it shows up most overspending"
    why = why if len(eligible) > 1 else f"only its groups are {SOUND}"
    said = f"{heading(best)} is best: {why} ({eligible[best]:.0%} of planted excesses). The peer groups come from"
    if used == best:
        return f"{said} it."
    is_close = used in eligible and eligible[best] - eligible[used] < MIN_FOUND_LEAD
    return f"{said} {heading(used)}{', which is as good' if is_close else ''}."


def moves(matrix: Rows, before: Mapping[int, str], now: Mapping[int, str]) -> Rows:
    """The largest flows of one segmentation's transition matrix, without those who stayed."""

    def name(state: str, names: Mapping[int, str]) -> str:
        return names.get(int(state), f"Segment {state}") if state.lstrip("-").isdigit() else heading(state)

    moved = sorted((row for row in matrix if row["from_state"] != row["to_state"]), key=lambda row: -row["customers"])
    return [
        {**row, "move": f"{name(row['from_state'], before)} → {name(row['to_state'], now)}"}
        | ({"share": None} if row["from_state"] == "new" else {})
        for row in moved[:MOVES_SHOWN]
    ]


def movement(matrix: Rows) -> str:
    changed = [row for row in matrix if row["from_state"] != row["to_state"]]
    joined = sum(row["customers"] for row in changed if row["from_state"] in ("new", "inactive"))
    left = sum(row["customers"] for row in changed if row["to_state"] == "inactive" and row["from_state"] != "new")
    moved = sum(row["customers"] for row in changed) - joined - left
    return f"{counted(moved, 'customer')} changed peer group, {joined:,} joined or came back, and {left:,} went quiet."
