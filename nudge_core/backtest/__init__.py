"""Trying the rules on a bank's own history, with troubles planted in a copy of it."""
