"""Logging in and out, and `Login.guarded`, which every other page goes through.

A guarded page needs a session with its role, and a form also needs that session's token. Logging in leads on to the
page that was asked for. All addresses are relative, so that a proxy may serve the pages under any path.
"""

import asyncio
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from afternote.errors import AfternoteError
from afternote.logs import log
from afternote.operations.words import duration, sentence
from afternote.server.console.rendering import render
from afternote.server.login.oidc import CALLBACK, Attempt, Provider
from afternote.server.login.sessions import WINDOW_SECONDS, Logins, Role, Session, User, is_cross_site, same
from afternote.settings import Settings

Form = dict[str, str]
Page = Callable[[web.Request, Session], Awaitable[web.Response]]

_OWN_PAGE = re.compile(r"[a-z][a-z.-]*(\?[!-~]*)?|\?[!-~]*")
_ATTEMPT_SECONDS = 900


class Login:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._logins = Logins(settings)
        self._provider = Provider(settings) if settings.oidc_issuer else None
        # Browsers share cookies among a host's ports, and a demo must not log anyone out of the real console.
        self._cookie = f"afternote-{settings.http_port}"

    def mount(self, app: web.Application) -> None:
        app.router.add_get("/login", self._form)
        app.router.add_post("/login", self._by_password)
        app.router.add_post("/logout", self.guarded(self._log_out))
        if self._provider:
            app.router.add_get("/oidc", self._to_provider)
            app.router.add_get(f"/{CALLBACK}", self._from_provider)

    def guarded(self, page: Page, *roles: Role) -> Handler:
        """The page, for users with any of `roles`, or for all users if none is given."""

        async def handle(request: web.Request) -> web.Response:
            session = self._logins.session(request.cookies.get(self._cookie, ""))
            if not session:
                return see(_login_for(request))
            if roles and session.roles.isdisjoint(roles):
                return see("review") if request.path == "/" else render("forbidden", 403, session=session)
            if request.method == "POST":
                token = (await read_form(request)).get("csrf_token", "")
                if is_cross_site(request) or not same(token, session.csrf_token):
                    log.warning("console request refused", who=session.user, cause="it is not from the console's page")
                    return render("refused", 403)
            return await page(request, session)

        return handle

    async def _form(self, request: web.Request) -> web.Response:
        return self._page(_own_page(request.query.get("next", "")), again="again" in request.query)

    def _page(self, page: str, code: int = 200, error: str = "", *, again: bool = False) -> web.Response:
        return render("login", code, error=error, page=page, again=again, settings=self._settings)

    async def _by_password(self, request: web.Request) -> web.Response:
        if is_cross_site(request):
            return render("refused", 403)
        form, address = await read_form(request), request.remote or ""
        name, page = form.get("name", "").strip().lower()[:100], _own_page(form.get("next", ""))
        if self._logins.is_throttled(name, address):
            response = self._page(page, 429, f"Too many tries. Wait {duration(WINDOW_SECONDS)}.")
            response.headers["Retry-After"] = str(WINDOW_SECONDS)
            return response
        if user := self._logins.local_user(name, form.get("password", ""), address):
            return self._start_session(request, user, page)
        # An unknown name may be a password typed in the wrong box.
        known = name in self._settings.console_users or name in self._settings.reviewers
        log.warning("login refused", who=name if known else None, address=address)
        return self._page(page, 401, "That name and password do not match.")

    async def _to_provider(self, request: web.Request) -> web.Response:
        assert self._provider
        page = _own_page(request.query.get("next", ""))
        try:
            url, attempt = await asyncio.to_thread(self._provider.start, page, ask_again="again" in request.query)
        except AfternoteError as error:
            return self._failed(page, error)
        response, packed = see(url), urlsafe_b64encode(msgspec.json.encode(attempt)).decode()
        self._set_cookie(request, response, f"{self._cookie}-oidc", packed, _ATTEMPT_SECONDS)
        return response

    async def _from_provider(self, request: web.Request) -> web.Response:
        assert self._provider
        try:
            attempt = msgspec.json.decode(urlsafe_b64decode(request.cookies[f"{self._cookie}-oidc"]), type=Attempt)
        except (KeyError, ValueError, msgspec.DecodeError):
            return self._page("", 400, "That login took too long, or began at another address. Try again.")
        page = _own_page(attempt.page)
        if not same(request.query.get("state", ""), attempt.state) or "code" not in request.query:
            return self._page(page, 401, "The login was not completed. Try again.")
        try:
            user = await asyncio.to_thread(self._provider.finish, request.query["code"], attempt)
        except AfternoteError as error:
            return self._failed(page, error)
        if not user.roles:
            log.warning("login refused", who=user.name, cause="the user is in neither of Afternote's groups")
            return self._page(page, 403, "Your account is not a reviewer's or an operator's.", again=True)
        response = self._start_session(request, user, page)
        response.del_cookie(f"{self._cookie}-oidc")
        return response

    def _failed(self, page: str, error: AfternoteError) -> web.Response:
        log.error("login failed", cause=str(error))
        return self._page(page, 502, sentence(str(error)))

    def _start_session(self, request: web.Request, user: User, page: str) -> web.Response:
        session = self._logins.start(user)
        log.info("logged in", who=user.name, roles=sorted(map(str, user.roles)), address=request.remote or "")
        response = see(f"./{page}")
        self._set_cookie(request, response, self._cookie, session.cookie)
        return response

    def _set_cookie(
        self, request: web.Request, response: web.Response, name: str, value: str, seconds: int | None = None
    ) -> None:
        secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(name, value, max_age=seconds, httponly=True, samesite="Lax", secure=secure)

    async def _log_out(self, _request: web.Request, session: Session) -> web.Response:
        self._logins.log_out(session)
        log.info("logged out", who=session.user)
        response = see("login?again" if self._provider else "login")
        response.del_cookie(self._cookie)
        return response


async def read_form(request: web.Request) -> Form:
    try:
        return {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="the form cannot be read") from None


def see(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})


def _login_for(request: web.Request) -> str:
    """`/live` is only a part of the overview, which a script fetches."""
    is_page = request.method == "GET" and request.path != "/live"
    page = _own_page(request.raw_path.removeprefix("/")) if is_page else ""
    return f"login?{urlencode({'next': page})}" if page else "login"


def _own_page(address: str) -> str:
    """Anything else could send a user who has just logged in to another site."""
    return address if len(address) < 1000 and _OWN_PAGE.fullmatch(address) else ""
