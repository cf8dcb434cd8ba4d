"""The console's routes."""

import asyncio
from collections.abc import Awaitable, Callable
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
from afternote.operations.words import duration, sentence
from afternote.server.console.charts import SPANS
from afternote.server.console.logins import WINDOW_SECONDS, Logins, Session, is_cross_site, same
from afternote.server.console.overview import Overviews
from afternote.server.console.rendering import render
from afternote.settings import Settings

OFF = "the console is off: to turn it on, give a user a password, as in AFTERNOTE_CONSOLE_USERS__ALICE=..."

Form = dict[str, str]
Page = Callable[[web.Request, Session], Awaitable[web.Response]]

_ACTIONS: dict[str, Callable[[Operator, Form], str]] = {
    "pause": lambda operator, _: operator.pause(),
    "resume": lambda operator, _: operator.resume(),
    "replay-all": lambda operator, _: operator.replay(),
    "replay": lambda operator, form: operator.replay(cause=form.get("cause", "")),
    "removed": lambda operator, form: operator.removed([form.get("resource", "")]),
    "put-back": lambda operator, form: operator.put_back(form.get("resource", "")),
}


def mount_console(app: web.Application, settings: Settings, watch: HealthMonitor) -> None:
    app.router.add_static("/static", Path(__file__).parent / "static")
    if not settings.console_users:
        app.router.add_get("/", _off)
        return
    console = _Console(settings, watch)
    app.router.add_get("/login", console.login_form)
    app.router.add_post("/login", console.log_in)
    app.router.add_post("/logout", console.guarded(console.log_out))
    app.router.add_get("/", console.guarded(partial(console.overview, "overview")))
    app.router.add_get("/live", console.guarded(partial(console.overview, "live")))
    app.router.add_get("/trace", console.guarded(console.trace))
    for name, action in _ACTIONS.items():
        app.router.add_post(f"/{name}", console.guarded(partial(console.act, action)))


class _Console:
    def __init__(self, settings: Settings, watch: HealthMonitor) -> None:
        self._settings = settings
        self._watch = watch
        self._logins = Logins(settings)
        self._overviews = Overviews(watch.redis)
        # Browsers share cookies among a host's ports, and a demo must not log anyone out of the real console.
        self._cookie = f"afternote-{settings.http_port}"

    def guarded(self, page: Page) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            session = self._logins.session(request.cookies.get(self._cookie, ""))
            if not session:
                return _see("login")
            if request.method == "POST":
                token = (await _form(request)).get("csrf_token", "")
                if is_cross_site(request) or not same(token, session.csrf_token):
                    log.warning("console request refused", who=session.user, cause="it is not from the console's page")
                    return render("refused", 403)
            return await page(request, session)

        return handle

    async def login_form(self, _request: web.Request) -> web.Response:
        return render("login", error="")

    async def log_in(self, request: web.Request) -> web.Response:
        if is_cross_site(request):
            return render("refused", 403)
        form, address = await _form(request), request.remote or ""
        name = form.get("name", "").strip().lower()[:100]
        if self._logins.is_throttled(name, address):
            response = render("login", 429, error=f"Too many tries. Wait {duration(WINDOW_SECONDS)}.")
            response.headers["Retry-After"] = str(WINDOW_SECONDS)
            return response
        session = self._logins.log_in(name, form.get("password", ""), address)
        if not session:
            # An unknown name may be a password typed in the wrong box.
            log.warning("login refused", who=name if name in self._settings.console_users else None, address=address)
            return render("login", 401, error="That name and password do not match.")
        log.info("logged in", who=name, address=address)
        response = _see("./")
        secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(self._cookie, session.cookie, httponly=True, samesite="Lax", secure=secure)
        return response

    async def log_out(self, _request: web.Request, session: Session) -> web.Response:
        self._logins.log_out(session)
        log.info("logged out", who=session.user)
        response = _see("login")
        response.del_cookie(self._cookie)
        return response

    async def overview(self, template: str, request: web.Request, session: Session) -> web.Response:
        span = SPANS.get(request.query.get("span", "")) or next(iter(SPANS.values()))
        notice = ""
        if template == "overview":
            notice, session.notice = session.notice, ""
        page = partial(render, template, session=session, settings=self._settings, notice=notice)
        look = await asyncio.to_thread(self._watch.look)
        try:
            overview = await asyncio.to_thread(self._overviews.read, look.status, span) if look.status else None
        except TransientError as error:
            return page(overview=None, alerts=[unreadable(error)], mode="")
        return page(overview=overview, alerts=look.alerts, mode=look.mode, span=span, spans=SPANS)

    async def trace(self, request: web.Request, session: Session) -> web.Response:
        name = request.query.get("id", "")
        page = partial(render, "trace", session=session, settings=self._settings, sought=name)
        log.info("looked up a message", who=session.user)
        try:
            found = await asyncio.to_thread(look_up, self._watch.redis, self._settings, name)
        except TransientError as error:
            return page(503, found=[], error=sentence(str(error)))
        return page(found=found, error="")

    async def act(
        self, action: Callable[[Operator, Form], str], request: web.Request, session: Session
    ) -> web.Response:
        operator = Operator(self._watch.redis, self._settings, session.user)
        try:
            session.notice = sentence(await asyncio.to_thread(action, operator, await _form(request)))
        except TransientError as error:
            log.error("operator action failed", who=session.user, action=request.path, cause=str(error))
            session.notice = f"That did not finish: {error}."
        span = request.query.get("span")
        return _see(f"./?span={span}" if span in SPANS else "./")


async def _off(_request: web.Request) -> web.Response:
    return render("off", 404)


async def _form(request: web.Request) -> Form:
    try:
        return {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="the form cannot be read") from None


def _see(location: str) -> web.Response:
    """Relative, like all of the console's links, so that a proxy may serve it under any path."""
    return web.Response(status=303, headers={"Location": location})
