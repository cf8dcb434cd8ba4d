"""Undoes base64 and compression. What is inflated never passes the caller's limit."""

import binascii
import re
import zlib

from afternote.errors import PermanentError
from afternote.intake.attachments.values import TOO_LARGE

GZIP, ZLIB, DEFLATE = 31, 15, -15  # zlib's `wbits` for each wrapping
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_PIECE = re.compile(rb"([^=]++)=*+")
_DATA_URL = re.compile(r"\s*data:[\w/+.;=-]{0,200};base64,")


def from_base64(data: str) -> bytes:
    """Also when it is wrapped in lines, lacks its padding, is padded piece by piece, or uses the URL alphabet."""
    try:
        return binascii.a2b_base64(data, strict_mode=True)
    except ValueError:
        pass
    if prefix := _DATA_URL.match(data):
        data = data[prefix.end() :]
    decoded = bytearray()
    try:
        for piece in _PIECE.finditer(data.encode("ascii").translate(_URL_SAFE, b" \t\r\n")):
            decoded += binascii.a2b_base64(piece[1] + b"=" * (-len(piece[1]) % 4), strict_mode=True)
    except ValueError:
        raise PermanentError("an attachment is not valid base64") from None
    return bytes(decoded)


def inflated(data: bytes, wrapping: int, limit: int) -> bytes:
    inflater = zlib.decompressobj(wrapping)
    try:
        whole = inflater.decompress(data, limit + 1)
    except zlib.error:
        whole = b""
    if len(whole) > limit:
        raise PermanentError(TOO_LARGE)
    if not inflater.eof:
        raise PermanentError("a compressed attachment is damaged")
    return whole
