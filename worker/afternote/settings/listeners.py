"""The MLLP listener and the Subscription hook."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, SecretStr, StringConstraints, model_validator

Search = Annotated[str, StringConstraints(pattern=r"^(DocumentReference|DiagnosticReport)(\?\S+)?$")]


class ListenerSettings(BaseModel):
    mllp_host: str = Field(default="127.0.0.1", description="The MLLP listener's address.")
    mllp_port: int = Field(default=2575, ge=0, le=65535, description="Its port.")
    mllp_source: str | None = Field(
        default=None, description="The source of all MLLP messages. Unset, MSH-3 and MSH-4 give each one's."
    )
    mllp_certificate_file: Path | None = Field(default=None, description="Its certificate chain, which turns on TLS.")
    mllp_key_file: Path | None = Field(default=None, description="Its private key, if that is in another file.")
    mllp_client_ca_file: Path | None = Field(
        default=None, description="Require of each sender a certificate from one of these authorities."
    )
    mllp_max_connections: int = Field(default=256, gt=0, description="Further MLLP connections are closed at once.")
    mllp_stall_seconds: float = Field(
        default=60,
        gt=0,
        description="A sender that stalls this long, sending or receiving, is disconnected.",
    )
    mllp_outage_reply: Literal["close", "reject"] = Field(
        default="close",
        description="Use `reject` only if the sender resends after AR or CE. Mirth does not.",
    )
    hook_token: SecretStr | None = Field(
        default=None, description="The bearer token that Subscription notifications must carry. Unset, the hook is off."
    )
    hook_source: str | None = Field(default=None, description="The source of the hook's notes. Unset, it is `fhir`.")
    hook_poll_searches: tuple[Search, ...] = Field(
        default=("DocumentReference", "DiagnosticReport"),
        description="What to search for after a notification with no payload: the Subscriptions' criteria.",
    )
    hook_poll_overlap_seconds: float = Field(
        default=60, gt=0, description="How far each such search reaches back before the last, for late commits."
    )

    @model_validator(mode="after")
    def _whole_tls(self) -> Self:
        if (self.mllp_key_file or self.mllp_client_ca_file) and not self.mllp_certificate_file:
            raise ValueError("mllp_key_file and mllp_client_ca_file need mllp_certificate_file")
        return self
