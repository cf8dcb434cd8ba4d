"""Syncs the server's library on the workers' schedule, since the review page searches it and releases only its pages.

`mount_review` starts it. It does nothing where a worker shares the home and has synced, or where the home is read-only.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from multiprocessing import get_context

from aiohttp import web

from afternote import logs
from afternote.runtime.library_sync import library_sync_is_due, sync_library
from afternote.settings import Settings

_CHECK_SECONDS = 300


async def keep_library_synced(settings: Settings, _app: web.Application) -> AsyncIterator[None]:
    task = asyncio.create_task(_sync_when_due(settings))
    yield
    task.cancel()


async def _sync_when_due(settings: Settings) -> None:
    while os.access(settings.home, os.W_OK) or not settings.home.exists():
        if library_sync_is_due(settings):
            # A process, since a build in a thread would delay the acknowledgement of messages.
            get_context("spawn").Process(target=_sync, args=(settings,), daemon=True).start()
        await asyncio.sleep(_CHECK_SECONDS)


def _sync(settings: Settings) -> None:
    logs.configure(settings.log_level, settings.log_format)
    sync_library(settings)
