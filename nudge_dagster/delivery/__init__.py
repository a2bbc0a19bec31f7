"""Handing alerts over, once."""
