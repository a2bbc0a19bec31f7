"""Evidence to ranked, paced messages."""
