"""Takes out what printing and transport put into a note's text, in whatever format it came. No clinical word goes."""

import re
import unicodedata

from afternote.intake.attachments.page_breaks import without_page_breaks
from afternote.intake.attachments.symbols import PRIVATE_SIGNS, UNTICKED

# Line breaks and tabs that an engine escaped once too often.
_MARK = r"\\(?:E\\){0,3}"
_ESCAPED_BREAK = re.compile(
    rf"{_MARK}(?:\.br|X(?:00)?0D(?:{_MARK}{_MARK}X)?(?:00)?0A|X(?:00)?0[AD]){_MARK}|\\r\\n", re.IGNORECASE
)
_ESCAPED_TAB = re.compile(rf"{_MARK}[Xx]09{_MARK}")
_ESCAPED_JSON_BREAK = re.compile(r"\\n(?=[A-Z0-9\\ -])")
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u2060\ufeff"))
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_PLAIN = _INVISIBLE | _LIGATURES | PRIVATE_SIGNS | dict.fromkeys(map(ord, "❏❐❑❒◻"), UNTICKED)
_UNUSUAL = frozenset(map(chr, _PLAIN))
_ASCII = bytes(range(128))
# UTF-8 quotes, dashes and boxes that something read as Windows-1252.
_TWICE_ENCODED = re.compile("â€[™œ“”\u02dc¢\x9d]|â\u02dc[\x90‘’]|â[\x80\x98][\x90-\xa2]")

_SOFT_BREAK = re.compile("\xad\n(?=[a-z])")
_LINE_END_HYPHEN = re.compile(r"-[ \t]*+\n[ \t]*+[A-Za-z]")
_CUT_WORD = re.compile(r"(?<![A-Za-z])([A-Za-z][a-z]{1,30})-[ \t]*\n[ \t]*([a-z]{2,})")
# In capitals, only at the end of a full line: a short one is more often a heading and its dash.
_CUT_CAPITALS = re.compile(
    r"(?<=[^\n]{24}[ \t])(?!HISTORY|PLAN|DIAGNOS[IE]S)([A-Z]{3,30})-[ \t]*\n[ \t]*([A-Z]{2,})\b(?!:)"
)
_KEEP_HYPHEN_AFTER = frozenset({"non", "self", "well", "ill", "end", "post", "rule", "follow", "ex", "left", "right"})
_KEEP_HYPHEN_BEFORE = re.compile(
    r"(?:free|negative|positive|related|induced|associated|dependent|resistant|like|old|year|out|up|onset|risk|cell)$"
)


def cleaned(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\\" in text:
        text = _ESCAPED_TAB.sub("\t", _ESCAPED_BREAK.sub("\n", text))
        text = text if "\n" in text.strip() else _ESCAPED_JSON_BREAK.sub("\n", text)
    if not text.isascii():
        text = _plain_characters(text)
    text = without_page_breaks(text)
    if _LINE_END_HYPHEN.search(text):
        text = _CUT_CAPITALS.sub(_whole_word, _CUT_WORD.sub(_whole_word, text))
    return text.strip()


def _plain_characters(text: str) -> str:
    if "â" in text:
        text = _TWICE_ENCODED.sub(_encoded_once, text)
    beyond_ascii = text.encode(errors="ignore").translate(None, _ASCII).decode()
    if not _UNUSUAL.isdisjoint(beyond_ascii):
        text = _SOFT_BREAK.sub("", text).translate(_PLAIN)
    return unicodedata.normalize("NFC", text)


def _encoded_once(match: re.Match[str]) -> str:
    return b"".join(each.encode("latin-1" if each < "\xa0" else "cp1252") for each in match[0]).decode()


def _whole_word(match: re.Match[str]) -> str:
    start, end = match.groups()
    is_compound = start.lower() in _KEEP_HYPHEN_AFTER or _KEEP_HYPHEN_BEFORE.match(end.lower())
    return f"{start}-{end}" if is_compound else start + end
