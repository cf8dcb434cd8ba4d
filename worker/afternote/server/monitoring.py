"""The routes for machines: metrics and health checks. They need no login, and give only figures and fixed words."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from afternote.operations.alerts import STALL_SECONDS, Level, level_of
from afternote.operations.health import HealthMonitor
from afternote.server.bearer import bears
from afternote.server.depth import DepthSampler
from afternote.server.metrics import exposition
from afternote.settings import Settings


def mount_monitoring(app: web.Application, settings: Settings, monitor: HealthMonitor) -> None:
    monitoring = _Monitoring(settings, monitor)
    app.router.add_get("/metrics", monitoring.metrics)
    app.router.add_get("/health", monitoring.health)
    app.router.add_get("/health/ready", monitoring.ready)
    app.router.add_get("/health/live", monitoring.live)
    app.cleanup_ctx.append(monitoring.running)


class _Monitoring:
    def __init__(self, settings: Settings, monitor: HealthMonitor) -> None:
        self._settings = settings
        self._monitor = monitor
        self._sampler = DepthSampler(monitor.redis)

    async def running(self, _app: web.Application) -> AsyncIterator[None]:
        sampling = asyncio.create_task(self._sampler.run())
        yield
        sampling.cancel()

    async def metrics(self, request: web.Request) -> web.Response:
        token = self._settings.metrics_token
        if token and not bears(request, token.get_secret_value().strip()):
            raise web.HTTPUnauthorized(
                text="send metrics_token as a bearer token", headers={"WWW-Authenticate": "Bearer"}
            )
        report = await asyncio.to_thread(self._monitor.look)
        body = exposition(report.status, self._settings, accepting=not report.refusal)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def health(self, _request: web.Request) -> web.Response:
        """Whether notes are reaching the chart."""
        found = (await asyncio.to_thread(self._monitor.look)).alerts
        level = level_of(found)
        body = {"health": level.name.lower(), "concerns": list(dict.fromkeys(alert.name for alert in found))}
        return web.json_response(body, status=503 if level is Level.CRITICAL else 200)

    async def ready(self, _request: web.Request) -> web.Response:
        """Whether this server could store a message."""
        refusal = await asyncio.to_thread(self._monitor.refusal)
        return web.Response(text=refusal or "ready", status=503 if refusal else 200)

    async def live(self, _request: web.Request) -> web.Response:
        """Whether this server's threads are running. An outage of Redis is no reason to restart it."""
        stuck = self._sampler.silence > STALL_SECONDS
        return web.Response(text="stuck" if stuck else "live", status=503 if stuck else 200)
