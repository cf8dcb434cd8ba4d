"""Finds the lexicon's terms in a note, for `Parser`: the longest at each place, with abbreviations read in context."""

from msgspec import Struct

from afternote.language.lexicon import Lexicon, Reading, unpack
from afternote.language.tokens import LINE, STOP, Token
from afternote.language.trie import VALUE, Trie, longest
from afternote.language.words import BODY, INSIDE, ORDINARY

NEARBY = 12  # words on each side that show an abbreviation's sense
NUMBER, BRACKETS = "#", "("  # in a sense's context words: before a number, and alone in brackets
_BEFORE_VALUE = frozenset((":", "=", "<", ">", "~", "|", "of", "in", "the", "to", "was", "is"))
_PASSABLE = INSIDE | {","}
_SIDES = frozenset(("left", "right", "bilateral", "l", "r"))
_ITEM_ENDS = frozenset((LINE, STOP, ";", ")"))
_JOINS = frozenset(("and", "or", "/", ","))
_PREPOSITIONS = frozenset(("of", "in", "on", "to", "at", "over", "involving", "within"))


class Mention(Struct, gc=False):
    start: int
    end: int
    meaning: int
    abbreviated: bool = False


def find_mentions(tokens: list[Token], keys: list[str], lexicon: Lexicon) -> list[Mention]:
    terms, abbreviations = lexicon.terms, lexicon.abbreviations
    mentions: list[Mention] = []
    unsure: list[int] = []
    taken = 0
    for start, token in enumerate(tokens):
        node = token.terms
        if node is None or start < taken:
            continue
        following = keys[start + 1]
        if following in node or (following in _PASSABLE and _may_pass(node, keys, start + 2)):
            end, meaning = _longest_term(node, keys, start + 1)
        elif token.ends_term:
            end, meaning = start + 1, node[VALUE]
        else:
            continue
        key = token.key
        if end == start + 1 and (meaning is None or token.text.isupper()) and key in abbreviations:
            if key not in ORDINARY or not (token.text.islower() or token.text.istitle()):
                unsure.append(start)
        elif meaning is not None:
            if key in BODY and start > taken + 1 and keys[start - 1] in _JOINS and keys[start - 2] in BODY:
                mentions += _sharing_head(terms, keys, start, end)
            mentions.append(Mention(start, end, meaning))
            taken = end
    if unsure:
        spelled_out = {unpack(mention.meaning)[0] for mention in mentions}
        for start in unsure:
            meaning = _read(abbreviations[keys[start]], tokens, keys, start, spelled_out)
            if meaning is not None:
                mentions.append(Mention(start, start + 1, meaning, True))
        mentions.sort(key=lambda mention: mention.start)
        mentions = _without_glosses(mentions, keys)
    return mentions


def _without_glosses(mentions: list[Mention], keys: list[str]) -> list[Mention]:
    """Makes "deep vein thrombosis (DVT)" one mention, so that a cue on either side reaches it."""
    kept = mentions[:1]
    for mention in mentions[1:]:
        last = kept[-1]
        bracketed = keys[last.end] == "(" and mention.start == last.end + 1 and keys[mention.end] == ")"
        if bracketed and unpack(mention.meaning)[0] == unpack(last.meaning)[0]:
            last.end = mention.end + 1
        else:
            kept.append(mention)
    return kept


def _may_pass(node: Trie, keys: list[str], index: int) -> bool:
    """Whether a term goes on after the small words that start before `index`."""
    last = index + 7
    while keys[index] in INSIDE and keys[index] not in node and index < last:
        index += 1
    return keys[index] in node


def _longest_term(node: Trie, keys: list[str], index: int) -> tuple[int, int | None]:
    """Walks on from a term's first word, over the small words that may stand inside one."""
    best = index, node.get(VALUE)
    walks = [(node, index, index, keys[index - 1] in BODY, False)]
    while walks:
        node, index, end, after_body, needs_end = walks.pop()
        key = keys[index]
        index += 1
        if key == "," and key not in node:
            if not after_body and (keys[index] in _SIDES or keys[index] in BODY):
                # "fracture, radius." but not "pain, abdominal swelling"
                walks.append((node, index, end, after_body, keys[index] not in _SIDES))
        elif key in INSIDE and index - end <= 7 and not (key in _PREPOSITIONS and after_body):
            following = keys[index]
            leads_on = following in BODY or following in INSIDE or key in _SIDES
            if leads_on or after_body or key in ("the", "a", "of"):
                walks.append((node, index, end, after_body, needs_end))
        if key in node:  # a small word may both belong to one term and stand inside another
            node = node[key]
            if VALUE in node and (not needs_end or keys[index] in _ITEM_ENDS):
                end = index
                if end > best[0]:
                    best = end, node[VALUE]
            walks.append((node, index, end, key in BODY, needs_end))
    return best


def _sharing_head(terms: Trie, keys: list[str], start: int, end: int) -> list[Mention]:
    """The "neck pain" of "neck and back pain"."""
    phrase = [keys[start - 2], *(key for key in keys[start:end] if key not in BODY)]
    length, meaning = longest(terms, phrase, 0)
    return [Mention(start - 2, start - 1, meaning)] if length == len(phrase) > 1 else []


def _read(readings: list[Reading], tokens: list[Token], keys: list[str], at: int, spelled_out: set[int]) -> int | None:
    text = tokens[at].text
    fitting = [reading for reading in readings if text in (reading.form, reading.form + "s")]
    ordinary = text.lower() in ORDINARY
    doubtful = (
        ordinary
        and not (keys[at + 1] == ":" and tokens[at + 2].text.islower())
        and all(token.text.isupper() for token in tokens[max(at - 1, 0) : at + 2] if token.text.isalpha())
    )
    if not fitting and not ordinary:
        fitting = [reading for reading in readings if text.lower() in _forms(reading)]
        doubtful = len(text) < 3 and (len(readings) > 1 or keys[at - 1][0].isdigit())
    if not fitting:
        return None
    if len(fitting) == 1 and fitting[0].default and not doubtful:
        return fitting[0].meaning
    if no_concept := next((reading for reading in fitting if reading.meaning is None), None):
        if _is_measured(keys, at) and NUMBER in no_concept.context:
            return None
        if keys[at - 1] == "(" and keys[at + 1] == ")" and BRACKETS in no_concept.context:
            meanings = (reading.meaning for reading in fitting if reading.meaning is not None)
            return next((meaning for meaning in meanings if unpack(meaning)[0] in spelled_out), None)
    near, next_to = set(keys[max(at - NEARBY, 0) : at + NEARBY]), set(keys[max(at - 2, 0) : at + 3])
    scores = sorted(
        (
            (
                len(reading.context & near)
                + len(reading.context & next_to)
                + 2 * (reading.meaning is not None and unpack(reading.meaning)[0] in spelled_out)
                + 0.5 * (reading.default and not doubtful),
                index,
            )
            for index, reading in enumerate(fitting)
        ),
        reverse=True,
    )
    best, runner_up = scores[0][0], scores[1][0] if len(scores) > 1 else 0
    return fitting[scores[0][1]].meaning if best > max(runner_up, 2 * doubtful) else None


def _is_measured(keys: list[str], at: int) -> bool:
    following = (key for key in keys[at + 1 : at + 4] if key not in _BEFORE_VALUE)
    return next(following, " ")[0].isdigit()


def _forms(reading: Reading) -> tuple[str, ...]:
    """An abbreviation's plural needs its capitals, or "does" would be DOE."""
    form = reading.form
    return (form, form + "s") if form.islower() else (form.lower(),)
