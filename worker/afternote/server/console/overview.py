"""All that the console's main page shows, read at one time."""

import time
from functools import lru_cache

from msgspec import Struct

from afternote.server.console.charts import Chart, Span, read_charts
from afternote.store.actions import Action, latest_actions
from afternote.store.connection import Redis
from afternote.store.failures import Cause, by_cause
from afternote.store.removals import Removal, list_removals
from afternote.store.status import SystemStatus

_CAUSES_SECONDS = 60


class Overview(Struct, frozen=True):
    status: SystemStatus
    charts: list[Chart]
    causes: list[Cause]
    removals: list[Removal]
    actions: list[Action]


class Overviews:
    """The two costly parts are read again only when they may have changed."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._causes = lru_cache(1)(lambda *_stamp: by_cause(redis, examples=5))
        self._charts = lru_cache(4)(lambda span, *_stamp: read_charts(redis, span))

    def read(self, status: SystemStatus, span: Span) -> Overview:
        now = time.time()
        return Overview(
            status,
            self._charts(span, now // span.step),
            self._causes(status.failed, status.totals.failed, now // _CAUSES_SECONDS),
            list_removals(self._redis) if status.remove_by_hand else [],
            latest_actions(self._redis, 8),
        )
