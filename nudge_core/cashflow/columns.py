"""The columns of `cash_forecast`, for rules to be checked against where there is none."""

FORECAST_COLUMNS = {
    **dict.fromkeys(("customer_id", "account_id"), "VARCHAR"),
    "forecast_month": "DATE",
    **dict.fromkeys(("closing_balance", "lowest_balance", "lowest_from", "lowest_to", "safe_to_save"), "DECIMAL"),
    "shortfall_chance": "DOUBLE",
    "shortfall_on": "DATE",
    "payment": "DECIMAL",
    **dict.fromkeys(("merchant", "category", "subcategory"), "VARCHAR"),
    "is_stretched": "BOOLEAN",
    "overdraft_cost": "DECIMAL",
    **dict.fromkeys(("overdraft_months", "overdraft_days", "covered_months"), "INTEGER"),
    **dict.fromkeys(("history_months", "recent_payments"), "INTEGER"),
}
NO_FORECASTS = f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in FORECAST_COLUMNS.items())} LIMIT 0"
