"""Finds the range of ages that a title gives in numbers, as in "Fever, 3 Months to 3 Years". `Catalogue` calls it."""

import re

_UNIT = r"(?:[- ]?(day|week|month|year|yr|yo|y|mo)s?\b(?:[- ]olds?| of age)?)"
_AGED = r"\b(?:age[sd]? )?"
_RANGE = re.compile(rf"(?i){_AGED}(birth|\d+){_UNIT}? ?(?:to|through|-|–) ?(\d+){_UNIT}?")
_UNDER = re.compile(rf"(?i)\b(under|younger than|up to) {_AGED}(\d+){_UNIT}?")
_OVER = re.compile(
    rf"(?i)\b(?:over|older than) {_AGED}(\d+){_UNIT}?|{_AGED}(\d+){_UNIT}? ?"
    r"(?:\+|(?:and|or) (?:older|over|up)|to adult)"
)
_AT = re.compile(r"(?i)\b(\d+)[- ](month|year)s?\b(?:[- ]olds?)?")
_OF_CHILD = re.compile(r"(?i)\b(child|baby|toddler|olds?)\b")
_OTHER_NUMBERS = re.compile(
    r"(?i)\b(?:type|stage|grade|class|level|phase|part|step|page|version)s? \d+(?: ?(?:to|-|–) ?\d+)?"
    r"|\b\d+(?:th)?(?: ?(?:to|-|–) ?\d+)?(?:th)? grade|\d{3,}"
)
_OF_ADULT = re.compile(r"(?i)\badults?\b")
_YEARS = {"day": 1 / 365, "week": 1 / 52, "month": 1 / 12, "mo": 1 / 12}
_OF_AGE = re.compile(
    r"(?i)\b(age[sd]?|old|older|younger|birth|child\w*|kids?|bab(y|ies)|infants?|teens?|adults?|years)\b"
    r"|\d ?(y|yo|yrs?|mos?|months)\b|\d\+"
)

Ages = tuple[float, float]


def split_ages(title: str) -> tuple[str, Ages | None]:
    """The title without the range of ages that it gives in numbers, and that range in years."""
    text = _OTHER_NUMBERS.sub(lambda number: "#" * len(number[0]), title)
    if not (any(map(str.isdigit, text)) and _OF_AGE.search(text)):
        return title, None
    if found := _RANGE.search(text):
        first, first_unit, last, unit = found.groups()
        low = _years(first, first_unit or unit) if first.isdigit() else 0
        ages = low, _years(int(last) + 1, unit)
    elif found := _UNDER.search(text):
        ages = 0, _years(int(found[2]) + (found[1].lower() == "up to"), found[3])
    elif found := _OVER.search(text):
        ages = _years(found[1] or found[3], found[2] or found[4]), 200
    elif _OF_CHILD.search(text) and (found := _AT.search(text)):  # "Well Visit, 6 Months", give or take a month
        ages = _years(found[1], found[2]) - 1 / 12, _years(int(found[1]) + 1, found[2]) + 1 / 12
    else:
        return title, None
    if ages[0] >= ages[1] or (ages[1] < 18 and _OF_ADULT.search(text)):  # "Adult: The First 2 to 3 Days"
        return title, None
    return f"{title[: found.start()]} {title[found.end() :]}", ages


def _years(number: str | int, unit: str | None) -> float:
    return int(number) * _YEARS.get((unit or "").lower(), 1)
