"""The HL7 v2 receiver that handouts are sent to."""

from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, model_validator

# One field in the standard delimiters: components may be given, but nothing that would end the field or the segment.
Hl7Field = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^|~\x00-\x1f]+$", max_length=250)]
Application = Annotated[str, StringConstraints(pattern=r"^[^|~\x00-\x1f]*\|[^|~\x00-\x1f]*$", max_length=250)]


def host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and not parts.username and " " not in address:
            return parts.hostname.encode("idna").decode(), parts.port
    except ValueError:
        pass
    raise ValueError("must be host:port, such as engine.example.org:6661, with no scheme; for TLS set hl7_tls")


def _address(address: str) -> str:
    host_and_port(address.strip())
    return address.strip()


class Hl7OutputSettings(BaseModel):
    hl7_destination: Annotated[str, AfterValidator(_address)] | None = Field(
        default=None,
        description="`host:port` of an MLLP receiver, to which handouts go as MDM. `fhir_url` is then only read from.",
    )
    hl7_handout_type: Literal["text/plain", "application/pdf"] = Field(
        default="text/plain", description="`text/plain` in TX segments, or `application/pdf` in one ED segment."
    )
    hl7_receiver: Application | None = Field(
        default=None, description="The receiver, as `MSH-5|MSH-6`. Unset, it is the note's sender."
    )
    hl7_processing_id: Literal["P", "T", "D"] = Field(default="P", description="MSH-11.")
    hl7_document_type: Hl7Field = Field(default="PE", description="TXA-2: your code for patient education.")
    hl7_document_status: Hl7Field = Field(default="AU", description="TXA-17, the completion status.")
    hl7_author: Hl7Field = Field(default="AFTERNOTE^Afternote", description="TXA-9 and TXA-22, as `id^family^given`.")
    hl7_tls: bool = Field(default=False, description="Use TLS. Either of the next two settings turns it on too.")
    hl7_ca_file: Path | None = Field(default=None, description="The receiver's certificate authorities, if private.")
    hl7_certificate_file: Path | None = Field(default=None, description="Our certificate, if the receiver asks.")
    hl7_key_file: Path | None = Field(default=None, description="Its private key, if that is in another file.")
    hl7_connections: int = Field(
        default=1, ge=1, le=64, description="How many connections each worker opens. Raise it for a slow receiver."
    )
    hl7_timeout_seconds: float = Field(default=15, gt=0, description="How long to wait for an acknowledgement.")

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.hl7_key_file and not self.hl7_certificate_file:
            raise ValueError("hl7_key_file needs hl7_certificate_file")
        return self

    @property
    def hl7_uses_tls(self) -> bool:
        return self.hl7_tls or bool(self.hl7_ca_file or self.hl7_certificate_file)
