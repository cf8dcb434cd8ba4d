"""The kinds of transient and permanent error that delivery tells apart."""

from afternote.errors import PermanentError, TransientError


class NotYet(TransientError):
    """One note must wait. The server is well, so the other notes go on."""


class PatientNotFound(NotYet):
    """Registration may lag behind the note. If the patient does not turn up soon, the note fails."""


class Unanswered(TransientError):
    """The request may have taken effect, or may do so yet."""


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
