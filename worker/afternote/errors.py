"""The errors that adapters raise. Their text reaches logs and operators, so it never quotes patient data."""


class AfternoteError(Exception):
    """A fault with a cause that an operator can act on."""


class PermanentError(AfternoteError):
    """Trying again will not help until someone changes the input or a setting."""


class TransientError(AfternoteError):
    """Worth trying again, after `retry_after` seconds if the other side named a time."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Unanswered(TransientError):
    """The request may have taken effect, or may do so yet."""
