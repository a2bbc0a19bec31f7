"""Bytes to text."""

from charset_normalizer import from_bytes

from nudge_core.errors import SourceError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, encoding: str | None = None) -> str:
    candidates = [encoding] if encoding else ENCODINGS
    match = from_bytes(data, cp_isolation=candidates, threshold=10, preemptive_behaviour=False).best()
    if match is None:
        raise SourceError(f"it is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; set `encoding`")
    return str(match)
