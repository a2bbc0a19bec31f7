"""Finding, decoding and staging the bank's files."""
