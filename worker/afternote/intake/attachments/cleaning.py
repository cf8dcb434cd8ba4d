"""Takes out what printing and transport put into a note's text, in whatever format it came. No clinical word goes."""

import re
import unicodedata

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

_PAGE_NUMBER = re.compile(
    r"\b(?:page|pg\.?) ?:? ?\d{1,3} ?(?:of|/) ?\d{1,3}\b|(?:^|\W\W)page:? \d{1,3}(?:\W\W|\W?$)"
    r"|continued (?:on|from) (?:the )?(?:next|previous) page",
    re.IGNORECASE,
)
# Each begins with a literal, which is found many times faster than one of several.
_MAY_BE_PAGE = [re.compile(each) for each in ("P(?:age|AGE|g)\\b", "page(?::? \\d|\\W*\n)")]
_PAGE_WORD = re.compile(r"[Pp](?:age|AGE|g)\b")
_SMALL_WORD = re.compile(r"\b(?!(?:of|on|at|by)\b)[a-z]{2,}\b")
_BANNER = re.compile(
    r"\W*$|.*\b(?:(?:MRN|DOB|FIN|CSN|acct|printed (?:on|by|at))\b|MR ?#|(?:confidential|continued|cont'd)\W*$)"
    r"|\W*(?:patient(?: name)?|name|printed|generated)\s*:",
    re.IGNORECASE,
)
_SHORTEST_BANNER, _LONGEST_BANNER = 15, 130  # characters
_BANNER_LINES = 5  # on each side of a page's end
_ENDS_SENTENCE = (".", ":", "?", "!")


def cleaned(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\\" in text:
        text = _ESCAPED_TAB.sub("\t", _ESCAPED_BREAK.sub("\n", text))
        text = text if "\n" in text.strip() else _ESCAPED_JSON_BREAK.sub("\n", text)
    if not text.isascii():
        text = _plain_characters(text)
    if "\f" in text or any(each.search(text) for each in _MAY_BE_PAGE):
        text = _without_page_breaks(text)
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


def _without_page_breaks(text: str) -> str:
    """A footer and header amid a sentence would part a denial from what it denies."""
    lines = text.replace("\f", "\n\f\n").split("\n")
    breaks = [at for at, line in enumerate(lines) if line == "\f" or _is_page_number(line)]
    near = {at for each in breaks for at in range(each - _BANNER_LINES, each + _BANNER_LINES + 1)}
    # One copy of a repeated line stays: a header's first, and a footer's last.
    edges = sorted(at for at in near | {0, 1, 2, len(lines) - 2, len(lines) - 1} if 0 <= at < len(lines))
    last = {lines[at]: at for at in edges}
    first = {lines[at]: at for at in reversed(edges)}
    gone = set(breaks)
    for each in breaks:
        for step in (-1, 1):
            for at in range(each + step, each + step * (_BANNER_LINES + 1), step):
                if not 0 <= at < len(lines) or len(line := lines[at]) > _LONGEST_BANNER:
                    break
                repeated = len(line) >= _SHORTEST_BANNER and (first[line] < at if step > 0 else last[line] > at)
                if not (at in gone or repeated or _BANNER.match(line)):
                    break
                gone.add(at)
    kept: list[str] = []
    for at, line in enumerate(lines):
        if at in gone:
            continue
        if kept and at - 1 in gone and line.lstrip()[:1].islower() and not kept[-1].rstrip().endswith(_ENDS_SENTENCE):
            kept[-1] = kept[-1].rstrip() + ("\n" if kept[-1].endswith("-") else " ") + line.lstrip()
        else:
            kept.append(line)
    return "\n".join(kept)


def _is_page_number(line: str) -> bool:
    """Prose that cites a page has small words around it, as a footer does not."""
    found = _PAGE_NUMBER.search(line) if len(line) <= _LONGEST_BANNER and _PAGE_WORD.search(line) else None
    return bool(found) and len(_SMALL_WORD.findall(_PAGE_NUMBER.sub("", line))) < 2
