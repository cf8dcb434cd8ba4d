"""Reads the patient's age and sex from a note's text, for `Parser`.

An age in doubt is unknown, which holds the links.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import compress, count
from operator import attrgetter

from afternote.language.lines import BOILERPLATE, LineKind, Lines
from afternote.language.sections import Sentence
from afternote.language.tokens import LINE, STOP, Token, render
from afternote.language.words import NUMBERS, PEOPLE, RELATIVES
from afternote.notes import ADOLESCENCE, Sex

OPENING = 120  # tokens; later on, "16F" is more often the size of a tube
_YEARS = {"year": 1.0, "y": 1.0, "month": 1 / 12, "m": 1 / 12, "week": 7 / 365, "day": 1 / 365, "hour": 0.0}
_AGE_WORDS = frozenset(("old", "yo", "y/o", "yom", "yof", "age", "aged"))
# "18 m.o.", "6 wk.o.", "3 d/o" and "4mo F". With no sex after it, "w/o" is "without".
_BABY_AGE = re.compile(
    r"(\d{1,2})[ -]?(?=(?P<unit>[mwd]))(?:(?:mos?|m|wks?|w|days?|d)\. ?o\b|(?:mo|m|wk|d)/o\b|(?:mos?|wks?)\.[ -]?old\b"
    r"|(?:mos?|wks?|w/?o|d\.?o)\.?,? ?(?:[mf]|male|female|boy|girl|infant|baby)\b)",
    re.IGNORECASE,
)
_BABY_UNITS = {"m": 1 / 12, "w": 7 / 365, "d": 1 / 365}
_AFTER_NUMBER = frozenset(("y", "year", "month", "week", "day", "m", "w", "d", "wo", "do", "d/o", "without"))
_SPANS = frozenset(("age", "aged", "for", "x", "past", "last", "over", "after", "in", "every"))
_SHORT_AGE = re.compile(r"(\d{1,2})(?:yo[mf]?|y[mf]|yrs?|(?P<bare>[mf]))")
_NOT_AGES = frozenset("apt room bed suite unit foley catheter sheath drain tube tegaderm".split())  # noqa: SIM905
_BEFORE_AGE = frozenset((LINE, STOP, ",", "(", "|", ":", "/", "patient", "current", "chronological"))
_AFTER_BABY = frozenset((LINE, STOP, ",", "with", "who", "here", "present", "presenting", "brought", "admitted"))
_PAST = frozenset(("born", "when", "since", "at", "from", "until"))
_FEMALE = frozenset(("female", "woman", "lady", "girl", "f", "yof"))
_MALE = frozenset(("male", "man", "gentleman", "boy", "m", "yom"))
_PRONOUNS = frozenset(("she", "her", "he", "his"))
_OF_ANYONE = BOILERPLATE - {LineKind.ADMIN}
_START = attrgetter("start")


def age_and_sex(
    tokens: list[Token], keys: list[str], sentences: list[Sentence], lines: Lines
) -> tuple[float | None, Sex | None]:
    ages = list(_ages(tokens, keys, sentences, lines))
    own = [(age, index) for age, index, sure in ages if sure]
    if not own:
        return None, _sex_by_pronouns(keys)
    age, index = own[0]
    key = keys[index]
    sex = _sex_in([key, key[-1] if key[0].isdigit() else "", *keys[index + 1 : index + 7]]) or _sex_by_pronouns(keys)
    teenage = [ADOLESCENCE[0] <= other < ADOLESCENCE[1] for other in (age, *(other for other, _, _ in ages))]
    return (None if any(teenage) and not teenage[0] else age), sex


def _ages(
    tokens: list[Token], keys: list[str], sentences: list[Sentence], lines: Lines
) -> Iterator[tuple[float, int, bool]]:
    """Each age that may be the patient's present one, its token index, and whether it surely is."""
    worded = compress(count(), map(_AGE_WORDS.__contains__, keys))
    numbers = (index for index, key in enumerate(keys[:OPENING]) if "0" < key < ":")
    short = [index for index in numbers if keys[index][-1] > "9" or keys[index + 1] in _AFTER_NUMBER]
    known = False
    for index in sorted((*worded, *short)):
        if known and keys[index] in ("age", "aged") and keys[index + 1] not in (":", "/"):
            continue  # once the age is given, "appendectomy, age 16" is of the past
        age = _age_at(tokens, keys, index)
        number = bisect(sentences, index, key=_START) - 1
        if age is None or age > 115 or number < 0 or sentences[number].section.name == "family":
            continue
        line = lines.line_of(index)
        if lines.template[line] and lines.kinds[line] in _OF_ANYONE:
            continue  # as in a score's "Age 65 or older"
        sentence = sentences[number]
        before, after = keys[max(sentence.start, index - 8) : index], keys[index + 1 : min(index + 3, sentence.end)]
        if _PAST.isdisjoint(before[-5:]) and RELATIVES.isdisjoint(after[:1]):
            beside_another = not RELATIVES.isdisjoint((*before, *after)) or "baby" in before[:-3]
            owned = not {"his", "her", "their", "has", "with"}.isdisjoint(before[-4:])
            aside = bool(sentence.section.implies) or sentence.section.name == "social" or index > 5 * OPENING
            sure = not (beside_another or owned or (aside and before[-2:-1] != ["now"]))
            known = known or sure
            yield age, index, sure


def _age_at(tokens: list[Token], keys: list[str], index: int) -> float | None:
    key, text = keys[index], tokens[index].text
    if key[0].isdigit():
        if baby := _BABY_AGE.match(render(tokens[index : index + 6])):
            return int(baby[1]) * _BABY_UNITS[baby["unit"].lower()]
        if keys[index - 1] in _SPANS or keys[index + 1] in ("ago", "history"):
            return None
        if keys[index + 1] in ("y", "year") and key.isdecimal():  # "82 y F"
            return float(key) if _sex_in(keys[index + 2 : index + 3]) else None
        short = _SHORT_AGE.fullmatch(key)
        other = short and short["bare"] and (text[-1].islower() or _NOT_AGES & {keys[index - 1], keys[index + 1]})
        return float(short[1]) if short and not other else None
    if key in ("age", "aged"):
        if keys[index - 2 : index] == ["year", "of"]:
            return _number_before(keys, index - 2)
        return (
            _age_after(keys[index + 1 : index + 6])
            if keys[index - 1] in _BEFORE_AGE or _is_field(keys, index)
            else None
        )
    if key == "old":
        return _age_before_old(keys, index)
    return _number_before(keys, index)


def _is_field(keys: list[str], index: int) -> bool:
    """In a header line, "Age:" follows a name or a number. "Bone age:" and "Gestational age:" are something else."""
    return keys[index + 1] in (":", "/") and keys[index - 1] not in (
        "bone",
        "gestational",
        "menarche",
        "mental",
        "onset",
    )


def _age_after(following: list[str]) -> float | None:
    """In "Age: 15", "age 3 months" or "Age/Sex: 15/F"."""
    value, unit = [*(key for key in following if key not in (":", "/", "sex", "gender")), "", ""][:2]
    number = re.fullmatch(r"(\d{1,3})(?:y|yrs?)?", value)
    return float(number[1]) * _YEARS.get(unit if len(unit) > 1 else "y", 1) if number else None


def _age_before_old(keys: list[str], index: int) -> float | None:
    unit, number = keys[index - 1], _number_before(keys, index - 1)
    if number is None or unit not in _YEARS:
        return None
    if _YEARS[unit] == 1:
        return number
    earlier = keys[max(index - 5, 0) : index - 2]
    if "year" in earlier:  # "17 years and 11 months old"
        years = _number_before(keys, index - 2 - len(earlier) + earlier.index("year"))
        return None if years is None else years + number * _YEARS[unit]
    of_a_baby = keys[index + 1] in _AFTER_BABY or not PEOPLE.isdisjoint(keys[index + 1 : index + 6])
    return number * _YEARS[unit] if of_a_baby else None


def _number_before(keys: list[str], index: int) -> float | None:
    key = keys[index - 1] if index > 0 else ""
    if key in ("1/2", "half"):
        return next((float(key) for key in reversed(keys[max(index - 4, 0) : index - 1]) if key.isdecimal()), None)
    if re.fullmatch(r"\d{1,3}(\.\d)?", key):
        return float(key)
    if key not in NUMBERS:
        return None
    tens = NUMBERS.get(keys[index - 2], 0) if index > 1 else 0
    return NUMBERS[key] + (tens if tens >= 20 else 0)


def _sex_in(keys: list[str]) -> Sex | None:
    return next(("female" if key in _FEMALE else "male" for key in keys if key in _FEMALE or key in _MALE), None)


def _sex_by_pronouns(keys: list[str]) -> Sex | None:
    pronouns = list(filter(_PRONOUNS.__contains__, keys))
    he = pronouns.count("he") + pronouns.count("his")
    she = len(pronouns) - he
    return "female" if she > 3 * he + 1 else "male" if he > 3 * she + 1 else None
