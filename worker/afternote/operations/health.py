"""Reads the system's status and alerts for `afternote status`, the console, the health checks and metrics."""

from msgspec import Struct

from afternote.errors import TransientError
from afternote.operations.alerts import Alert, alerts, unreadable
from afternote.operations.modes import where_links_go
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.queues.inbox import Inbox
from afternote.store.status import SystemStatus, depths, read_status


class HealthReport(Struct, frozen=True):
    status: SystemStatus | None  # None while Redis is down
    alerts: list[Alert]
    refusal: str  # why a message could not be stored now, if so
    mode: str = ""  # what becomes of links


class HealthMonitor:
    def __init__(self, settings: Settings) -> None:
        self.redis = connect(settings)
        self._settings = settings
        self._inbox = Inbox(settings)

    def look(self) -> HealthReport:
        """If Redis is down, the report has an alert that says so."""
        try:
            status = read_status(self.redis)
            minute = int(status.at.timestamp()) // 60
            listening = any(depth is not None for depth in depths(self.redis, range(minute - 1, minute + 1)))
        except TransientError as error:
            return HealthReport(None, [unreadable(error)], str(error))
        refusal = self.refusal()
        return HealthReport(
            status,
            alerts(status, self._settings, refusal, listening=listening),
            refusal,
            where_links_go(self._settings),
        )

    def refusal(self) -> str:
        """Why the inbox would refuse a message, or empty if it would store one."""
        try:
            self._inbox.put_many([])
        except TransientError as error:
            return str(error)
        return ""

    def close(self) -> None:
        self._inbox.close()
        self.redis.close()
