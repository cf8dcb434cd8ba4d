"""The web server, the console, and the limits past which an operator is alerted."""

from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, model_validator

from afternote.settings.listeners import ListenerSettings
from afternote.settings.login import LoginSettings


class ServerSettings(LoginSettings, ListenerSettings):
    http_host: str = Field(default="127.0.0.1", description="The web server's address.")
    http_port: int = Field(default=8575, ge=0, le=65535, description="Its port.")
    http_certificate_file: Path | None = Field(default=None, description="Its certificate chain, which turns on HTTPS.")
    http_key_file: Path | None = Field(default=None, description="Its private key, if that is in another file.")
    metrics_token: SecretStr | None = Field(
        default=None, description="A bearer token that `/metrics` requires. Unset, it needs none."
    )
    backlog_alert_seconds: float = Field(default=300, gt=0, description="Alert when a live note has waited this long.")
    silent_feed_hours: float = Field(
        default=4,
        gt=0,
        description="Alert when all sources, or one named in `sources`, have been silent this long.",
    )

    @model_validator(mode="after")
    def _whole_https(self) -> Self:
        if self.http_key_file and not self.http_certificate_file:
            raise ValueError("http_key_file needs http_certificate_file")
        return self
