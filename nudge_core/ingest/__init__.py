"""Rows as the bank wrote them, to typed transactions and customers."""
