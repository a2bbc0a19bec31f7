"""Balances, next month's payments, and how low each account will go."""

from decimal import Decimal

import pyarrow as pa

from nudge_core import sql
from nudge_core.cashflow import calibration, dips, forecast, scoring
from nudge_core.cashflow.balances import month_balances
from nudge_core.cashflow.history import account_history
from nudge_core.cashflow.upcoming import upcoming_payments
from nudge_core.months import YEAR, label
from nudge_core.numeric.arrays import Model
from nudge_dagster import checks
from nudge_dagster.config import Config
from nudge_dagster.pipeline.asset import Check, Facts, MonthlyAsset, Need
from nudge_dagster.pipeline.draft import Draft, Tables
from nudge_dagster.pipeline.reader import Reader

SKIPPED = {"skipped": "no transaction has a balance"}
STREAMS = ("recurring_payments", "merchant_history", "income_streams")
DIPS = "cash_forecast.dips"
ENRICHED = "enriched_transactions"


def _was_skipped(draft: Draft) -> bool:
    """Making the empty tables again would take as long as full ones do in a small bank."""
    return "skipped" in draft.facts_of(draft.asset, back=1)


def _balances(draft: Draft) -> Facts:
    month = draft.month
    if not checks.total(draft, ENRICHED, "count(balance)"):
        if _was_skipped(draft):
            return draft.repeat_last_month()
        nothing = draft.everyone.table(ENRICHED).limit(0).to_arrow_table()
        draft.save_shards(lambda s: {"balances": month_balances(s.con, nothing, None, month)})
        return SKIPPED
    draft.save_shards(lambda s: {"balances": month_balances(s.con, s.columns(ENRICHED), s.earlier("balances"), month)})
    counts = """count(*) FILTER (instrument = 'account' AND days_below_zero > 0) AS accounts_below_zero,
        count(*) FILTER (unexplained <> 0) AS unreconciled_accounts,
        count(*) FILTER (NOT is_credible) AS accounts_not_forecast,
        coalesce(sum(abs(unexplained)), 0)::DOUBLE AS unexplained_money"""
    return sql.query_row(draft.con, f"SELECT {counts} FROM balances", balances=draft.everyone.table("balances"))


def _unreconciled(draft: Draft) -> str | None:
    facts, found = draft.facts, []
    if facts.get("unreconciled_accounts"):
        found.append(
            f"In {label(draft.month)}, the balances and amounts of {facts['unreconciled_accounts']:,} of "
            f"{draft.rows('balances'):,} accounts don't reconcile, by {facts['unexplained_money']:,.2f} in all. "
            "Rows may be missing or repeated; see `unexplained` in `balances`."
        )
    if facts.get("accounts_not_forecast"):
        found.append(
            f"The balances of {facts['accounts_not_forecast']:,} accounts hardly follow their amounts in "
            f"{label(draft.month)}, so they get no forecast. See that `balance` is the one after each row, in the "
            "amounts' unit, and negative when overdrawn."
        )
    return " ".join(found) or None


def _upcoming_payments(draft: Draft) -> Facts:
    month, has_balances = draft.month, draft.rows("balances") > 0
    if not has_balances and _was_skipped(draft):
        return draft.repeat_last_month()

    def make(shard: Reader) -> Tables:
        recurring, runs, income = (shard.table(table).filter(str(has_balances)) for table in STREAMS)
        return {"upcoming_payments": upcoming_payments(shard.con, recurring, runs, income, month)}

    draft.save_shards(make)
    kinds = draft.everyone.table("upcoming_payments").aggregate("kind, count(*)").order("kind")
    return {"by_kind": dict(kinds.fetchall())} if has_balances else SKIPPED


def _outcomes(reader: Reader, months: int, then: str = "") -> pa.Table:
    """The forecasts for this month and those before it, `months` in all, each with what happened."""
    forecasts, balances = reader.window("account_forecasts", months + 1), reader.window("balances", months)
    return sql.query(reader.con, f"FROM ({scoring.OUTCOMES}) {then}", forecasts=forecasts, balances=balances)


def _learn(draft: Draft) -> tuple[Model, str | None]:
    """This month's state, from last month's and the sample's outcomes, and the reason if the model was fitted."""
    state: Model = {"months": 0, "examples": 0, "counts": {}} | draft.earlier_model()
    state["dips"] = draft.earlier_model(DIPS)
    accounts, sample = draft.rows("balances"), draft.sample("balances")
    state["months"] += int(accounts > 0)
    if not accounts or not sample.has("account_forecasts", 1):
        return state, None
    outcomes = _outcomes(sample, 1)
    state["examples"] += len(outcomes)
    state["counts"] = calibration.count_outcomes(state["counts"], outcomes, state["months"])
    refit_months, seed = draft.config.cashflow.refit_months, draft.config.seed
    reason = dips.reason_to_fit(state["dips"], draft.month, state["months"], state["examples"], accounts, refit_months)
    if reason:
        chosen = f"ORDER BY md5(concat_ws('/', {seed}, month, customer_id, account_id)) LIMIT {dips.MAX_EXAMPLES}"
        if not len(examples := _outcomes(sample, dips.TRAINING_MONTHS, chosen)):
            return state, None
        state["counts"] = state["counts"] if state["dips"] else {}  # the plain rule's record says nothing of a model
        state["dips"] = dips.fit_dips(examples, draft.month, accounts, seed)
    return state, reason


def _cash_forecast(draft: Draft) -> Facts:
    if not draft.rows("balances") and _was_skipped(draft):
        return draft.repeat_last_month()
    month, (state, reason) = draft.month, _learn(draft)
    model = state.pop("dips")
    draft.save_model(state)
    draft.save_model(model, DIPS, is_unchanged=not reason)
    chosen = calibration.calibrate(state["counts"], state["months"], draft.config.cashflow)

    def make(shard: Reader) -> Tables:
        history = account_history(shard.con, shard.window("balances", YEAR), month)
        accounts = forecast.forecast_accounts(shard.con, history, shard.table("upcoming_payments"), model, chosen)
        return {"account_forecasts": accounts, "cash_forecast": forecast.customer_forecasts(shard.con, accounts, month)}

    draft.save_shards(make)
    if not draft.rows("balances"):
        return SKIPPED
    facts: Facts = {
        "step": "refit" if reason else "assign" if model else "plain_rule",
        "reason": reason or (f"the fit of {model['fitted_in']} still serves" if model else "history is still short"),
        "margin": chosen.margin,
    }
    if draft.everyone.has("account_forecasts", 1):
        shards = draft.each_shard(_last_months_totals)
        facts["last_forecast"] = scoring.score({key: sum((s[key] for s in shards), Decimal()) for key in shards[0]})
    return facts


def _last_months_totals(shard: Reader) -> dict[str, Decimal]:
    return scoring.total_outcomes(shard.con, shard.window("account_forecasts", 2), shard.window("balances", 1))


def assets(config: Config) -> list[MonthlyAsset]:
    reconcile = "Each account's amounts lead from its opening balance to its closing one."
    return [
        MonthlyAsset(
            "balances",
            "cashflow",
            "Each account's opening, closing and lowest balance, and its days below zero.",
            _balances,
            [Need(ENRICHED), Need("balances", back=1)],
            checks=[Check("balances_reconcile", reconcile, _unreconciled, blocking=False)],
        ),
        MonthlyAsset(
            "upcoming_payments",
            "cashflow",
            "Next month's expected income, bills, subscriptions, instalments and loan payments.",
            _upcoming_payments,
            [Need("balances"), Need("recurring_payments"), Need("income_streams"), Need("upcoming_payments", back=1)],
        ),
        MonthlyAsset(
            "cash_forecast",
            "cashflow",
            "Next month's lowest balance, the chance of going below zero, and what is safe to save.",
            _cash_forecast,
            [
                Need("balances", dips.TRAINING_MONTHS),
                Need("upcoming_payments"),
                Need("cash_forecast", dips.TRAINING_MONTHS, back=1),
            ],
            lambda *_: config.cashflow,
            [checks.unique("cash_forecast", "customer_id")],
        ),
    ]
