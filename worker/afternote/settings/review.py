"""The review of held links."""

from datetime import time
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, field_validator

from afternote.settings.login import EmailAddress


class ReviewSettings(BaseModel):
    review_days: float = Field(
        default=14, gt=0, le=365, description="How long a held link waits before it expires unsent."
    )
    review_undo_seconds: float = Field(
        default=10, ge=0, le=600, description="How long a decision waits, so that it can be undone."
    )
    review_memory_days: int = Field(
        default=180, ge=1, description="How long a decision applies to the patient's later notes."
    )
    review_sample: float = Field(
        default=0,
        ge=0,
        le=1,
        description="The share of notes whose links all wait for review.",
    )
    smtp_url: SecretStr | None = Field(
        default=None,
        description="The mail server: `smtp://host:25`, `smtp://user:password@host:587` (STARTTLS) or `smtps://`.",
    )
    review_email_from: EmailAddress | None = Field(default=None, description="The sender of reviewers' daily emails.")
    review_email_at: time = Field(default=time(12), description="When, in UTC, they are sent.")

    @field_validator("smtp_url")
    @classmethod
    def _is_an_smtp_url(cls, url: SecretStr | None) -> SecretStr | None:
        parts = urlsplit(url.get_secret_value()) if url else None
        try:
            if parts is None or (parts.scheme in ("smtp", "smtps") and parts.hostname and parts.port != 0):
                return url
        except ValueError:  # its text quotes the port, which may be part of a password
            pass
        raise ValueError("must be smtp://host:port or smtps://host:port, with any / ? # or @ in a password encoded")
