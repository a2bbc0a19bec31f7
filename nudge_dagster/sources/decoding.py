"""Bytes to text."""

import codecs


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as_windows_1252", _as_windows_1252)


def decode(data: bytes, encoding: str | None = None) -> str:
    """By a byte-order mark, else by `encoding`, else as UTF-8. Bytes that don't fit are Windows-1252.

    Only those bytes are, so that one stray byte doesn't spoil every accent in the file.
    """
    from bs4.dammit import EncodingDetector

    data, marked = EncodingDetector.strip_byte_order_mark(data)
    return data.decode(marked or encoding or "utf-8", "as_windows_1252")
