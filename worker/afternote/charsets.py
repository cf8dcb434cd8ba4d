"""Bytes to text, for every message, attachment and spreadsheet that Afternote reads."""

import codecs

from afternote.errors import PermanentError


def decode(data: bytes, codec: str | None) -> str:
    """Decode as `codec`. If that is None: as the byte order mark says, else as UTF-8, else as Windows-1252."""
    if codec is None:
        from bs4.dammit import UnicodeDammit

        return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
    try:
        return data.decode(codec)
    except UnicodeError:
        name = codecs.lookup(codec).name
        raise PermanentError(f"the text is not valid {name}, which its label or character_set names") from None
    except (LookupError, ValueError):
        raise PermanentError("the message names an unknown character set") from None
