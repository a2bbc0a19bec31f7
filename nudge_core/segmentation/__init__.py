"""Customers to named groups whose ids last from month to month."""
