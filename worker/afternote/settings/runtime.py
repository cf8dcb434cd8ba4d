"""Redis, workers, schedules and retention."""

from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, SecretStr, StringConstraints, field_validator

HostAndPort = Annotated[str, StringConstraints(pattern=r"^[^\s/@;]+:\d{1,5}$")]


class RuntimeSettings(BaseModel):
    redis_url: SecretStr = Field(
        default=SecretStr("redis://127.0.0.1:6379/0"),
        description="Redis 7 or later, as `redis://user:password@host:port/db`, or `rediss://` for TLS.",
    )
    redis_ca_file: Path | None = Field(default=None, description="Redis's certificate authorities, if private.")
    redis_sentinels: tuple[HostAndPort, ...] = Field(
        default=(),
        description="The Sentinels, each as `host:port`. The host in `redis_url` is then the name of their primary.",
    )
    redis_sentinel_password: SecretStr | None = Field(default=None, description="The Sentinels' own password.")
    redis_replicas: int | None = Field(
        default=None,
        ge=0,
        description="How many replicas must have a message before it is safe. Unset: 1 with Sentinels, else 0.",
    )
    allow_volatile_redis: bool = Field(
        default=False,
        description="Accept messages although Redis has no append-only file. For trials only.",
    )
    analysis_processes: int | None = Field(
        default=None, ge=1, description="Processes that analyse notes in each worker. Unset: one a core, up to 8."
    )
    delivery_threads: int = Field(
        default=240, ge=1, le=512, description="Notes that each worker writes to the FHIR server at once."
    )
    note_timeout_seconds: float = Field(
        default=20, gt=0, description="A process that spends longer on one note is killed and replaced."
    )
    lease_seconds: float = Field(
        default=10, ge=1, description="How long a process may be silent before others take over its notes."
    )
    retry_limit_seconds: float = Field(
        default=90, gt=0, description="How long a note is tried again while others succeed, before it fails."
    )
    repeat_days: int = Field(
        default=30,
        ge=0,
        description="A page sent for a note within this many days is not sent again. 0 repeats it.",
    )
    summary_wait_hours: float = Field(
        default=24,
        ge=0,
        description="How long to wait for a discharge summary before using the last assessment.",
    )
    history_days: int = Field(
        default=30, ge=1, description="How long a message's history and a note's chosen links are kept."
    )
    failure_days: int = Field(default=90, ge=1, description="How long a failed message is kept for replay.")
    frequency_days: int = Field(default=365, ge=1, description="How long a note counts in the document frequencies.")
    ledger_days: int = Field(
        default=3653,
        ge=1,
        description="How long a note is remembered, so that its cancellation works and lasts.",
    )
    refresh_at: time = Field(default=time(2), description="When, in UTC, the document frequencies are recounted.")
    library_sync_days: int | None = Field(
        default=None, ge=1, description="Workers and servers run `library sync` every so many days. Unset: never."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least severe log line that is printed."
    )
    log_format: Literal["auto", "json", "text"] = Field(
        default="auto", description="`auto` is `text` on a terminal, and `json` elsewhere."
    )

    @field_validator("redis_url")
    @classmethod
    def _is_a_redis_url(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("must start with redis:// or rediss://")
        return url

    @property
    def replicas(self) -> int:
        return int(bool(self.redis_sentinels)) if self.redis_replicas is None else self.redis_replicas

    def latest_night(self, now: datetime) -> datetime:
        """The last time that the nightly jobs were due."""
        zone = self.refresh_at.tzinfo or UTC
        today = datetime.combine(now.astimezone(zone).date(), self.refresh_at, zone)
        return today if today <= now else today - timedelta(days=1)
