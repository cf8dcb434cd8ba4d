"""Where links are written, and how. `ehr` gives other settings the defaults that one record system needs."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator

from afternote.settings.presets import PRESETS, QUIRKS, Ehr, Quirks

LOINC = "http://loinc.org"
EDUCATION_NOTE = "34895-3"

Kind = Literal["CommunicationRequest", "DocumentReference"]


class DeliverySettings(BaseModel):
    LOGIN: ClassVar = (
        *("fhir_token", "fhir_username", "fhir_password", "fhir_client_id", "fhir_client_secret"),
        *("fhir_key_id", "fhir_scope", "fhir_token_url"),
    )

    ehr: Ehr | None = Field(
        default=None, description="The record system at `fhir_url`: `epic`, `oracle`, `hapi` or `medplum`."
    )
    fhir_url: str | None = Field(
        default=None, description="The base URL of the FHIR R4 server to write to. Unset, Bundles go to the outbox."
    )
    fhir_resource: Kind = Field(
        default="CommunicationRequest",
        description="`CommunicationRequest` for a list of links, or `DocumentReference` for a handout.",
    )
    fhir_writes: Literal["transaction", "create-and-update", "create-only"] = Field(
        default="transaction",
        description="The kind of write that the server takes.",
    )
    fhir_drafts: bool = Field(
        default=False,
        description="Write held links as drafts instead of keeping them for review. Only for a record system that "
        "hides drafts from the patient and can release them.",
    )
    fhir_handout_type: Literal["text/plain", "text/html", "application/pdf"] = Field(
        default="text/plain", description="The format of a DocumentReference's handout."
    )
    fhir_document_type: str = Field(
        default=EDUCATION_NOTE,
        pattern=r"^([A-Za-z][A-Za-z0-9+.-]*:[^|\s]+\|[^|\s]+|\d+-\d)$",
        description="A DocumentReference's type: a LOINC code, or `SYSTEM|CODE` for a local one.",
    )
    fhir_document_status: Literal["preliminary", "final"] | None = Field(
        default=None,
        description="A DocumentReference's `docStatus`. Unset, it is `preliminary`, or `final` with `fhir_drafts`.",
    )
    fhir_author: str | None = Field(
        default=None,
        pattern=r"^(Practitioner|PractitionerRole|Organization|Device)/[A-Za-z0-9._-]+$",
        description="The author of what is written, such as `Practitioner/123`.",
    )
    fhir_provenance: Literal["put", "post", "none"] = Field(
        default="put",
        description="`put` a Provenance under our id, `post` it under the server's, or write `none`.",
    )
    fhir_encounters: bool | Literal["required"] = Field(
        default=True,
        description="Look up the note's visit as an Encounter. With `required`, a note without one fails.",
    )
    fhir_token: SecretStr | None = Field(default=None, description="A bearer token for the FHIR server.")
    fhir_username: str | None = Field(default=None, description="The user name for basic authentication.")
    fhir_password: SecretStr | None = Field(default=None, description="Its password.")
    fhir_client_id: str | None = Field(default=None, description="The client id, for a key or a client secret.")
    fhir_client_secret: SecretStr | None = Field(default=None, description="The client's secret, in place of a key.")
    fhir_private_key_file: Path | None = Field(
        default=None, description="The client's RSA or P-384 private key, for SMART Backend Services."
    )
    fhir_key_id: str | None = Field(default=None, description="The `kid` under which the public key is registered.")
    fhir_certificate_file: Path | None = Field(
        default=None, description="The key's certificate, for Microsoft Entra, in place of `fhir_key_id`."
    )
    fhir_scope: str | None = Field(default=None, description="The SMART scopes. Unset, those that these settings need.")
    fhir_token_url: str | None = Field(default=None, description="The token endpoint. Unset, it is discovered.")
    fhir_ca_file: Path | None = Field(
        default=None, description="The FHIR server's certificate authorities, if private."
    )
    fhir_batch_size: int = Field(
        default=4, ge=1, le=200, description="How many notes may share one transaction when many are waiting."
    )
    fhir_timeout_seconds: float = Field(default=15, gt=0, description="How long one request may take.")
    fhir_settle_seconds: float = Field(
        default=40, ge=0, description="How long after it was sent an unanswered write might still take effect."
    )
    held_terms: tuple[str, ...] = Field(
        default=(), description="More words or phrases whose links are always held. A `*` stands for any letters."
    )
    registration_wait_seconds: float = Field(
        default=30, ge=0, description="How long a note waits for its patient to be registered before it fails."
    )

    @property
    def quirks(self) -> Quirks:
        return QUIRKS.get(self.ehr, Quirks())

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("ehr"), str)):
            return given
        ehr = given["ehr"].strip().lower()
        return PRESETS.get(ehr, {}) | given | {"ehr": ehr}

    @field_validator("fhir_url", "fhir_token_url")
    @classmethod
    def _plain_http_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be a URL that starts with https:// or http://")
        if parts.username or parts.fragment:
            raise ValueError("must hold no login or fragment; a login goes in fhir_username and fhir_password")
        return url.strip()

    @field_validator("fhir_url")
    @classmethod
    def _base(cls, url: str | None) -> str | None:
        if url and "?" in url:
            raise ValueError("must be the server's base, with no query")
        return url and url.rstrip("/")

    @field_validator("fhir_token")
    @classmethod
    def _one_word(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if len(text.split()) != 1 or not text.isascii():
            raise ValueError("must be the token alone, without the word Bearer")
        return SecretStr(text)

    @model_validator(mode="after")
    def _one_whole_login(self) -> Self:
        basic = (self.fhir_username, self.fhir_password)
        key = (self.fhir_private_key_file, self.fhir_key_id or self.fhir_certificate_file)
        smart = (self.fhir_client_id, *((self.fhir_client_secret,) if self.fhir_client_secret else key))
        if self.fhir_client_secret and any(key):
            raise ValueError("set only one of fhir_client_secret and fhir_private_key_file")
        if any(basic) and not all(basic):
            raise ValueError("fhir_username and fhir_password go together")
        if any(smart) and not all(smart):
            raise ValueError(
                "fhir_client_id, fhir_private_key_file and fhir_key_id go together, or the id and a secret"
            )
        if any(basic) + any(smart) + bool(self.fhir_token) > 1:
            raise ValueError("set only one of fhir_token, fhir_username and fhir_client_id")
        return self
