"""Bytes to text."""


def decode(data: bytes, encoding: str | None = None) -> str:
    """By `encoding`, else by a byte-order mark, else as UTF-8 if it is valid, else as Windows-1252.

    A fixed order, because statistical detectors take short UTF-8 files for Windows-1252.
    """
    from bs4 import UnicodeDammit

    return UnicodeDammit(data, [encoding] if encoding else [], user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
