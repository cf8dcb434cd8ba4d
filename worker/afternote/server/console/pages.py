"""The console's routes, which `server.app` mounts. Each page needs an operator's login; with no users it is off."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from afternote.errors import TransientError
from afternote.logs import log
from afternote.operations.actions import Operator
from afternote.operations.alerts import unreadable
from afternote.operations.health import HealthMonitor
from afternote.operations.standing import look_up
from afternote.operations.words import sentence
from afternote.server.console.charts import SPANS
from afternote.server.console.overview import Overviews
from afternote.server.console.rendering import render
from afternote.server.login.pages import Form, Login, Page, read_form, see
from afternote.server.login.sessions import Role, Session
from afternote.settings import Settings
from afternote.store.failures import list_failures

OFF = "the console is off: to turn it on, give a user a password, as in AFTERNOTE_CONSOLE_USERS__ALICE=..."

_ACTIONS: dict[str, Callable[[Operator, Form], str]] = {
    "pause": lambda operator, _: operator.pause(),
    "resume": lambda operator, _: operator.resume(),
    "replay-all": lambda operator, _: operator.replay(list_failures(operator.redis)),
    "replay": lambda operator, form: operator.replay(list_failures(operator.redis, form.get("cause", ""))),
    "removed": lambda operator, form: operator.removed([form.get("resource", "")]),
    "put-back": lambda operator, form: operator.put_back(form.get("resource", "")),
}


def mount_console(app: web.Application, settings: Settings, monitor: HealthMonitor, login: Login) -> None:
    app.router.add_static("/static", Path(__file__).parent / "static")
    if not settings.has_logins:
        app.router.add_get("/", _off)
        return
    console = _Console(settings, monitor)

    def guarded(page: Page) -> Handler:
        return login.guarded(page, Role.OPERATOR)

    app.router.add_get("/", guarded(partial(console.overview, "overview")))
    app.router.add_get("/live", guarded(partial(console.overview, "live")))
    app.router.add_get("/trace", guarded(console.trace))
    for name, action in _ACTIONS.items():
        app.router.add_post(f"/{name}", guarded(partial(console.act, action)))


class _Console:
    def __init__(self, settings: Settings, monitor: HealthMonitor) -> None:
        self._settings = settings
        self._monitor = monitor
        self._overviews = Overviews(monitor.redis)

    async def overview(self, template: str, request: web.Request, session: Session) -> web.Response:
        span = SPANS.get(request.query.get("span", "")) or next(iter(SPANS.values()))
        notice = ""
        if template == "overview":
            notice, session.notice = session.notice, ""
        page = partial(render, template, session=session, settings=self._settings, notice=notice)
        report = await asyncio.to_thread(self._monitor.look)
        try:
            overview = await asyncio.to_thread(self._overviews.read, report.status, span) if report.status else None
        except TransientError as error:
            return page(overview=None, alerts=[unreadable(error)], mode="")
        return page(overview=overview, alerts=report.alerts, mode=report.mode, span=span, spans=SPANS)

    async def trace(self, request: web.Request, session: Session) -> web.Response:
        name = request.query.get("id", "")
        page = partial(render, "trace", session=session, settings=self._settings, sought=name)
        log.info("looked up a message", who=session.user)
        try:
            found = await asyncio.to_thread(look_up, self._monitor.redis, self._settings, name)
        except TransientError as error:
            return page(503, found=[], error=sentence(str(error)))
        return page(found=found, error="")

    async def act(
        self, action: Callable[[Operator, Form], str], request: web.Request, session: Session
    ) -> web.Response:
        operator = Operator(self._monitor.redis, self._settings, session.user)
        try:
            session.notice = sentence(await asyncio.to_thread(action, operator, await read_form(request)))
        except TransientError as error:
            log.error("operator action failed", who=session.user, action=request.path, cause=str(error))
            session.notice = f"That did not finish: {error}."
        span = request.query.get("span")
        return see(f"./?span={span}" if span in SPANS else "./")


async def _off(_request: web.Request) -> web.Response:
    return render("off", 404)
