"""Parses the dates and times of HL7 v2 and FHIR. One that cannot be read is None, and never an error."""

import re
from datetime import UTC, date, datetime, tzinfo

_HL7 = re.compile(r"(\d{8})(?:(\d\d(?:\d\d(?:\d\d(?:\.\d+)?)?)?))?([+-]\d{4})?")
_PLACEHOLDER = date(1901, 1, 1)  # registrars enter this day or an earlier one for "unknown"
_PARTIAL = {4: "-01-01", 7: "-01"}


def hl7_time(value: str, zone: tzinfo | None) -> datetime | None:
    match = _HL7.fullmatch(value)
    return _iso_time(f"{match[1]}T{match[2] or '00'}{match[3] or ''}" if match else value, zone)


def fhir_time(value: str, zone: tzinfo | None) -> datetime | None:
    return _iso_time(value + _PARTIAL.get(len(value), ""), zone)


def birth_date(value: str) -> date | None:
    """Only a whole date, as written: a year alone can neither confirm a patient nor place them past 17."""
    try:
        born = date.fromisoformat(value[:10] if value[4:5] == "-" else value[:8])
    except ValueError:
        return None
    return born if born > _PLACEHOLDER else None


def _iso_time(value: str, zone: tzinfo | None) -> datetime | None:
    if not value:
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    if not 1900 <= moment.year < 2200:  # 0001 and 9999 stand for "unknown"
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone or UTC)
