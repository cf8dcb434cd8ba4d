"""One validated settings object, from `afternote.toml` and the environment, which wins."""

import os
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from afternote.errors import PermanentError
from afternote.settings.delivery import DeliverySettings
from afternote.settings.handout import HandoutSettings
from afternote.settings.hl7_output import Hl7OutputSettings
from afternote.settings.intake import IntakeSettings
from afternote.settings.library import LibrarySettings
from afternote.settings.linking import LinkingSettings
from afternote.settings.review import ReviewSettings
from afternote.settings.runtime import RuntimeSettings
from afternote.settings.server import ServerSettings


class Settings(
    BaseSettings,
    ServerSettings,
    ReviewSettings,
    RuntimeSettings,
    HandoutSettings,
    Hl7OutputSettings,
    DeliverySettings,
    LinkingSettings,
    IntakeSettings,
    LibrarySettings,
):
    model_config = SettingsConfigDict(
        env_prefix="AFTERNOTE_", env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    @property
    def destination(self) -> Literal["hl7", "fhir", "outbox"]:
        return "hl7" if self.hl7_destination else "fhir" if self.fhir_url else "outbox"

    @property
    def finds_patients_on_server(self) -> bool:
        """Whether the destination is a server on which each note's patient must first be found."""
        return self.destination == "fhir"

    @property
    def answers_sender(self) -> bool:
        """Whether the links go back in a message that repeats the note's sender, PID and PV1."""
        return self.destination == "hl7"

    @property
    def finds_own_writes(self) -> bool:
        """Whether the destination can be asked for all that was written for a note, in whichever chart."""
        return self.destination == "fhir" and self.fhir_writes == "transaction"

    @property
    def writes_drafts(self) -> bool:
        return self.fhir_drafts and self.destination != "hl7"

    @model_validator(mode="after")
    def _whole_email(self) -> Self:
        if self.smtp_url and not (self.review_email_from and self.public_url):
            raise ValueError("smtp_url needs review_email_from and public_url")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings() -> Settings:
    """Read the file that `AFTERNOTE_CONFIG` names, or else `afternote.toml` in this folder if there is one."""
    named = os.environ.get("AFTERNOTE_CONFIG")
    file = Path(named or "afternote.toml")
    values: dict[str, Any] = {}
    try:
        if named or file.exists():
            values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise PermanentError(f"cannot read {file} as UTF-8 TOML: {error}") from None
    try:
        return Settings(**values)
    except SettingsError as error:
        raise PermanentError(f"bad settings: {error}") from None
    except ValidationError as error:
        # Pydantic's own text quotes the value, which may be a secret.
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ") for fault in error.errors())
        raise PermanentError("bad settings: " + "; ".join(faults)) from None
