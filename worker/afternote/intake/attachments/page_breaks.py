"""Takes page footers and headers out of a note's text, for `cleaning`.

In the middle of a sentence, they would part a denial from what it denies.
"""

import re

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
    r"[\W_]*$|.*\b(?:(?:MRN|DOB|FIN|CSN|acct|printed (?:on|by|at))\b|MR ?#|(?:confidential|continued|cont'd)\W*$)"
    r"|\W*(?:patient(?: name)?|name|printed|generated)\s*:"
    r"|\s*(?-i:(?:[A-Z][\w.'’]* ){1,4})(?:hospital|medical center|health system)(?:$|\s\s| [-|] )",
    re.IGNORECASE,
)
_SHORTEST_BANNER, _LONGEST_BANNER = 15, 130  # characters
_BANNER_LINES = 5  # on each side of a page's end
_MID_SENTENCE = (",", " or", " of", " for", " without")
_ENDS_SENTENCE = (".", ":", "?", "!")


def without_page_breaks(text: str) -> str:
    if "\f" not in text and not any(each.search(text) for each in _MAY_BE_PAGE):
        return text
    lines = text.replace("\f", "\n\f\n").split("\n")
    gone = _footers_and_headers(lines)
    kept: list[str] = []
    for at, line in enumerate(lines):
        if at in gone:
            continue
        if kept and at - 1 in gone and _runs_on(kept[-1].rstrip(), line.lstrip()):
            kept[-1] = kept[-1].rstrip() + ("\n" if kept[-1].endswith("-") else " ") + line.lstrip()
        else:
            kept.append(line)
    return "\n".join(kept)


def _runs_on(before: str, after: str) -> bool:
    return before.endswith(_MID_SENTENCE) or (after[:1].islower() and not before.endswith(_ENDS_SENTENCE))


def _footers_and_headers(lines: list[str]) -> set[int]:
    """The places of each page's end, and of the banners and repeated lines around it."""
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
    return gone


def _is_page_number(line: str) -> bool:
    """Prose that cites a page has small words around it, as a footer does not."""
    if len(line) > _LONGEST_BANNER or not _PAGE_WORD.search(line):
        return False
    rest, numbers = _PAGE_NUMBER.subn("", line)
    return numbers > 0 and len(_SMALL_WORD.findall(rest)) < 2
