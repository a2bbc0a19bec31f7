"""Transactions to monthly aggregates, and windows of those to one row per customer."""
