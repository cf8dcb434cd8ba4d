"""The kinds of transient and permanent error that delivery tells apart, and which one an HTTP status means.

An error's text names the status, the issue code and the elements at fault, and never the server's prose.
"""

import re
from typing import Any

from afternote.errors import AfternoteError, PermanentError, TransientError, Unanswered

# An OperationOutcome's prose may quote the patient, so an error repeats only its codes and element names.
_ISSUE_CODE = re.compile(r"[a-z-]{1,20}")
_ROOTS = (
    "Bundle|CommunicationRequest|DocumentReference|Provenance|Patient|Encounter|http|about|author|category|content|"
    "context|date|description|docStatus|encounter|identifier|meta|payload|recipient|securityLabel|status|subject|type"
)
# As FHIRPath, or as Epic writes them: `context/encounter`, in lower case.
_ELEMENT = re.compile(rf"(?:{_ROOTS})\b(?:\[\d{{1,3}}\]|[./][a-zA-Z]{{1,30}}\b(?!\()){{0,12}}", re.IGNORECASE)
_ASIDES = re.compile(r"/\*.*?\*/|\.ofType\(\w+\)")  # which HAPI's validator adds, with ids in them
_MOST_ELEMENTS = 5


class NotYet(TransientError):
    """One note must wait. The server is healthy, so the other notes go on."""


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
        issues = [each for each in outcome["issue"] if each.get("severity") not in ("warning", "information")]
        code = issues[0]["code"] if _ISSUE_CODE.fullmatch(issues[0]["code"]) else ""
        paths = (path for issue in issues for path in issue.get("expression") or issue.get("location", ()))
        named = dict.fromkeys(found[0] for path in paths if (found := _ELEMENT.match(_ASIDES.sub("", path[:500]))))
    except (LookupError, TypeError, AttributeError):
        return ""
    words = " at ".join(filter(None, (code, ", ".join(list(named)[:_MOST_ELEMENTS]))))
    return f" ({words})" if words else ""
