"""RTF to text through striprtf, which is first spared what it reads wrongly or slowly."""

import re
from collections.abc import Iterator
from itertools import accumulate

from striprtf.striprtf import font_table_group, rtf_to_text

from afternote.errors import PermanentError
from afternote.settings.intake import MAX_NESTING

_PICTURE = re.compile(
    r"(\\(?:pict|objdata)(?:\s*+\\(?!pict|objdata)[a-z]++-?\d*+|\s*+\{[^{}]*+\})*+)[\s0-9a-fA-F]++(?=\})"
)
_FONT = re.compile(r"\\f(\d++)(?:\s*+\\(?!fcharset|f\d)[a-z]++\d*+)*+\s*+\\fcharset(\d+)")
_BRACE = re.compile(r"\\[\\{}]|([{}])")
_STRIKING = ("strike", "striked", "deleted", "v")
_ANY_STRIKING = re.compile(rf"\\(?:{'|'.join(_STRIKING)})1?(?![a-z0-9])")
_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)


def rtf_text(rtf: str) -> str:
    rtf = _PICTURE.sub(r"\1", rtf)  # striprtf walks a picture digit by digit
    steps = (1 if brace == "{" else -1 for brace in _BRACE.findall(rtf) if brace)
    if max(accumulate(steps), default=0) > MAX_NESTING:
        raise PermanentError(f"the RTF is nested more than {MAX_NESTING} deep")
    if _ANY_STRIKING.search(rtf):
        rtf = "".join(_unstruck(rtf))
    try:
        text: str = rtf_to_text(_without_slow_patterns(rtf))  # type: ignore[no-untyped-call]
        text = text.encode("utf-16", "surrogatepass").decode("utf-16")  # joins surrogate pairs
    except (ValueError, LookupError, TypeError, OverflowError):
        raise PermanentError("the RTF is damaged, or not in the code page that it names") from None
    return text.replace("|\n", "\n").replace("|", " | ")


def _without_slow_patterns(rtf: str) -> str:
    """striprtf's patterns for links and fonts backtrack along a line. Line breaks stop them, and RTF ignores those."""
    if table := font_table_group(rtf):  # type: ignore[no-untyped-call]
        fonts = "".join(f"{{\\f{number}\\fcharset{charset} font;}}\n" for number, charset in _FONT.findall(table))
        rtf = rtf.replace(table, f"{{\\fonttbl{fonts}}}")
    return rtf.replace("{\\field", "{\n\\field")


def _unstruck(rtf: str) -> Iterator[str]:
    """Without the text that its author struck out, deleted or hid, which striprtf would keep."""
    struck: frozenset[str] = frozenset()
    outer = []
    for token in _TOKEN.finditer(rtf):
        word = token[1]
        if token[0] == "{":
            outer.append(struck)
        elif token[0] == "}":
            struck = outer.pop() if outer else struck
        elif word in _STRIKING:
            struck = struck - {word} if token[2] == "0" else struck | {word}
        elif word == "plain":
            struck = frozenset()
        elif struck and word in (None, "u") and token[0] != "\\*":
            continue
        yield token[0]
