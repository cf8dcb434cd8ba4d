"""The kinds of transient and permanent error that delivery tells apart."""

import re
from typing import Any

from afternote.errors import AfternoteError, PermanentError, TransientError, Unanswered

# An OperationOutcome's prose may quote the patient, so an error repeats only its codes and element names.
_ISSUE_CODE = re.compile(r"[a-z-]{1,20}")
_ELEMENT = re.compile(r"(Bundle|CommunicationRequest|DocumentReference|Provenance)(\.[a-zA-Z]+(\[\d+\])?)+")


class NotYet(TransientError):
    """One note must wait. The server is well, so the other notes go on."""


class PatientNotFound(NotYet):
    """Registration may lag behind the note. If the patient does not turn up soon, the note fails."""


class Forbidden(TransientError):
    """HTTP 403, which some gateways give for a bad login and some servers for one action."""


class Refused(PermanentError):
    """The server understood the request and will not do it."""

    def __init__(self, cause: str, status: int = 400) -> None:
        super().__init__(cause)
        self.status = status


class Deleted(Refused):
    """HTTP 410: the server has deleted the resource."""


class Conflict(NotYet):
    """The resource changed after we read it."""


def failure(status: int, action: str, outcome: dict[str, Any], wait: float | None = None) -> AfternoteError:
    """The error for an HTTP status, whether of a request or of one entry in a Bundle."""
    cause = f"the FHIR server answered {status}{_issues(outcome)} to {action}"
    if status == 401:
        return TransientError(f"{cause}: check the FHIR login settings", wait)
    if status == 403:
        return Forbidden(f"{cause}: check the FHIR login and its permissions", wait)
    if status in (409, 412):
        return Conflict(cause, 1)
    if status in (407, 423, 425, 429, 503):
        return TransientError(cause, wait)
    if status == 408 or (status >= 500 and status != 501):
        return Unanswered(cause, wait)
    return (Deleted if status == 410 else Refused)(cause, status)


def _issues(outcome: dict[str, Any]) -> str:
    try:
        issue = outcome["issue"][0]
        words = [issue["code"]] if _ISSUE_CODE.fullmatch(issue["code"]) else []
        words += filter(_ELEMENT.fullmatch, issue.get("expression", ())[:1])
    except (LookupError, TypeError):
        return ""
    return f" ({' at '.join(words)})" if words else ""
