"""Who is logged in. Sessions live in this process, so the console can be reached, and say so, when Redis is down."""

import hmac
import secrets
import time
from collections import deque
from dataclasses import dataclass, field
from enum import StrEnum
from urllib.parse import urlsplit

from aiohttp import web

from afternote.settings import Settings

WINDOW_SECONDS = 300
_TRIES_A_NAME = 5
_TRIES_AN_ADDRESS = 30  # more, since a proxy gives everyone one address
_MOST_REMEMBERED = 10_000


class Role(StrEnum):
    OPERATOR = "operator"  # runs the system, and sees no patient data
    REVIEWER = "reviewer"  # sees and decides patients' links


@dataclass(frozen=True)
class User:
    name: str
    roles: frozenset[Role]
    signer_ids: tuple[str, ...] = ()
    email: str = ""  # from the login provider


@dataclass
class Session:
    user: str
    roles: frozenset[Role]
    signer_ids: tuple[str, ...]
    email: str
    expires: float
    cookie: str = field(default_factory=secrets.token_urlsafe)
    csrf_token: str = field(default_factory=secrets.token_urlsafe)
    notice: str = ""  # what the last action did, until it has been shown


class Logins:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sessions: dict[str, Session] = {}
        self._failures: deque[tuple[float, str, str]] = deque()

    def is_throttled(self, name: str, address: str) -> bool:
        """Unknown names are counted like real ones, so that the answer does not reveal which names exist."""
        while self._failures and self._failures[0][0] < time.monotonic() - WINDOW_SECONDS:
            self._failures.popleft()
        return (
            sum(tried == name for _, tried, _ in self._failures) >= _TRIES_A_NAME
            or sum(origin == address for _, _, origin in self._failures) >= _TRIES_AN_ADDRESS
            or len(self._failures) >= _MOST_REMEMBERED
        )

    def local_user(self, name: str, password: str, address: str) -> User | None:
        """With each role for which the settings have this name and password."""
        reviewer = self._settings.reviewers.get(name)
        known = {Role.OPERATOR: self._settings.console_users.get(name), Role.REVIEWER: reviewer and reviewer.password}
        roles = frozenset(
            role
            for role, secret in known.items()
            if same(password.strip(), secret.get_secret_value().strip() if secret else secrets.token_urlsafe())
        )
        if not roles:
            self._failures.append((time.monotonic(), name, address))
            return None
        return User(name, roles, self._settings.signer_ids(name))

    def start(self, user: User) -> Session:
        now = time.time()
        ends = now + self._settings.console_session_hours * 3600
        session = Session(user.name, user.roles, user.signer_ids, user.email, ends)
        self._sessions = {cookie: other for cookie, other in self._sessions.items() if other.expires > now}
        self._sessions[session.cookie] = session
        return session

    def session(self, cookie: str) -> Session | None:
        session = self._sessions.get(cookie)
        return session if session and session.expires > time.time() else None

    def log_out(self, session: Session) -> None:
        self._sessions.pop(session.cookie, None)


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def is_cross_site(request: web.Request) -> bool:
    """By what the browser says. This guards the login form too, which has no session to give it a token."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    try:
        return "Origin" in request.headers and urlsplit(request.headers["Origin"]).netloc != request.host
    except ValueError:
        return True
