"""`afternote serve`: the MLLP listener, and one web server for the hook, the console, metrics and health checks."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from aiohttp import web
from msgspec import Struct

from afternote.errors import PermanentError
from afternote.fhir.keys import ClientKey
from afternote.logs import log
from afternote.operations.health import HealthMonitor
from afternote.server.console.pages import OFF, mount_console
from afternote.server.console.report import mount_report
from afternote.server.login.pages import Login
from afternote.server.mllp.listener import mllp_listener
from afternote.server.monitoring import mount_monitoring
from afternote.server.review.pages import mount_review
from afternote.server.subscription.hook import mount_hook
from afternote.settings import Settings
from afternote.store.queues.inbox import AsyncInbox
from afternote.tls import server_context

_LARGEST_FORM = 2**16  # the hook reads its own bodies, to its own limit
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Server": "Afternote",
}


class Addresses(Struct, frozen=True):
    url: str
    mllp_port: int


async def serve(settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serving(settings) as addresses:
        log.info("server started", url=addresses.url, mllp=f"{settings.mllp_host}:{addresses.mllp_port}")
        if not settings.has_logins:
            log.warning(OFF)
        await stop.wait()
    log.info("server stopped")


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Addresses]:
    """It starts even while Redis is down, so that senders are refused with a cause and the console can show it."""
    async with AsyncExitStack() as stack:
        monitor, inbox = stack.enter_context(closing(HealthMonitor(settings))), AsyncInbox(settings)
        stack.push_async_callback(inbox.close)
        app = web.Application(client_max_size=_LARGEST_FORM)
        app.on_response_prepare.append(_add_headers)
        mount_hook(app, settings, inbox)
        mount_monitoring(app, settings, monitor)
        _mount_jwk_set(app, settings)
        login = Login(settings)
        mount_console(app, settings, monitor, login)
        if settings.has_logins:
            login.mount(app)
            mount_report(app, monitor.redis, login)
            mount_review(app, settings, monitor.redis, login)
        url = await stack.enter_async_context(_web_server(app, settings))
        yield Addresses(url, await stack.enter_async_context(mllp_listener(settings, inbox)))


@asynccontextmanager
async def _web_server(app: web.Application, settings: Settings) -> AsyncIterator[str]:
    host, tls = settings.http_host, server_context("http", settings.http_certificate_file, settings.http_key_file)
    # No access log: the hook's paths and the console's look-ups name notes.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, settings.http_port, ssl_context=tls).start()
        except OSError as error:
            where = f"{host}:{settings.http_port} (http_host, http_port)"
            raise PermanentError(f"cannot listen for HTTP on {where}: {error.strerror}") from None
        yield f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _mount_jwk_set(app: web.Application, settings: Settings) -> None:
    """A record system fetches this to check our login, so it needs none itself."""
    if not settings.fhir_private_key_file:
        return
    try:
        keys = ClientKey(settings).jwk_set()
    except PermanentError as error:  # no reason to refuse senders
        log.warning("no JWK Set is published", cause=str(error))
        return

    async def jwk_set(_request: web.Request) -> web.Response:
        return web.json_response(keys)

    app.router.add_get("/.well-known/jwks.json", jwk_set)


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    own = response.headers.get("Content-Security-Policy")  # only a handout, whose styles are inline, has one
    response.headers.update(_HEADERS | {"Content-Security-Policy": own} if own else _HEADERS)
