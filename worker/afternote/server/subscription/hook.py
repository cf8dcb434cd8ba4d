"""The Subscription rest-hook, for R4 and the Subscriptions backport. It answers 200 only once a note is stored."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from aiohttp import web

from afternote.errors import PermanentError, TransientError
from afternote.fhir.elements import Bundle, parse, typed
from afternote.hl7.er7 import trimmed
from afternote.intake.fhir.message import notification_of
from afternote.intake.fhir.references import target_of
from afternote.intake.reader import stand_in, unknown_format
from afternote.intake.splitting import TOO_LARGE, is_hl7, is_json
from afternote.logs import log
from afternote.server.bearer import bears
from afternote.server.budget import SPENT, Budget
from afternote.server.subscription.poller import Poller
from afternote.settings import Settings
from afternote.store.queues.inbox import AsyncInbox

HOOK_PATH = "/hook"
_MEDPLUM_DELETED = "X-Medplum-Deleted-Resource"  # Type/id, beside a body of `{}`
_LARGEST_WITHOUT_NOTES = 2**16  # bytes; a larger body is stored unparsed, so that it does not hold up the event loop


def mount_hook(app: web.Application, settings: Settings, inbox: AsyncInbox) -> None:
    """Add the routes under HOOK_PATH, which check their own token, and run the poller while the app runs."""
    hook = _Hook(settings, inbox)
    # An R4 server that sends the payload takes the endpoint for a FHIR base, and PUTs to endpoint/Type/id.
    app.router.add_route("*", HOOK_PATH + "{tail:(/.*)?}", hook.handle)
    app.cleanup_ctx.append(hook.running)


class _Hook:
    def __init__(self, settings: Settings, inbox: AsyncInbox) -> None:
        self._settings = settings
        self._inbox = inbox
        self._budget = Budget(settings.max_message_bytes)
        self._source = settings.source_name(settings.hook_source)
        from_our_server = settings.source(self._source).is_fhir_server
        can_poll = settings.hook_token and settings.fhir_url and from_our_server
        self._poller = Poller(settings, inbox) if can_poll else None

    async def running(self, _app: web.Application) -> AsyncIterator[None]:
        if self._poller:
            self._poller.start()
        yield
        if self._poller:
            await self._poller.close()

    async def handle(self, request: web.Request) -> web.Response:
        token = self._settings.hook_token
        if not token or not token.get_secret_value().strip():
            return _answer(404, "not-supported", "the hook is off: set hook_token")
        if not bears(request, token.get_secret_value().strip()):
            log.warning("notification refused", cause="its bearer token is not hook_token")
            return _answer(401, "login", "send hook_token as a bearer token", {"WWW-Authenticate": "Bearer"})
        if request.method not in ("POST", "PUT", "DELETE"):
            return _answer(405, "not-supported", "use POST, PUT or DELETE", {"Allow": "POST, PUT, DELETE"})
        try:
            with self._budget.share() as hold:
                return await self._take(request, hold)
        except TransientError as error:
            log.error("notification refused", cause=str(error))
            return _answer(503, "transient", "not stored; send it again later", {"Retry-After": "5"})

    async def _take(self, request: web.Request, hold: Callable[[int], bool]) -> web.Response:
        deleted = request.match_info["tail"] if request.method == "DELETE" else request.headers.get(_MEDPLUM_DELETED)
        body = await self._read(request, hold) if deleted is None else _deletion(deleted)
        if body is None:
            log.warning("notification refused", cause=TOO_LARGE)
            target = target_of(request.match_info["tail"].strip("/"))
            await self._inbox.put(stand_in(target.id if target else ""), self._settings.hook_source)
            return _answer(413, "too-long", TOO_LARGE)
        kind = _kind_without_notes(body) if body else "event-notification"
        if kind in ("handshake", "heartbeat", "query-status"):
            return _answer(200, "informational", "listening")
        if kind:
            return await self._poll()
        await self._inbox.put(body, self._source if is_json(body) else self._settings.hook_source)
        if is_json(body) or is_hl7(body):
            return _answer(200, "informational", "stored")
        return _answer(400, "structure", unknown_format(body))

    async def _poll(self) -> web.Response:
        if not self._poller:
            cause = "a notification with no payload must come from the server that fhir_url names"
            log.error("notification refused", cause=cause)
            return _answer(409, "not-supported", cause)
        await self._poller.request()
        return _answer(200, "informational", "the server will be searched")

    async def _read(self, request: web.Request, hold: Callable[[int], bool]) -> bytes | None:
        limit = self._settings.max_message_bytes
        if (request.content_length or 0) > limit:
            return None
        body = bytearray()
        async for chunk in request.content.iter_any():
            body += chunk
            if len(body) > limit:
                return None
            if not hold(len(body)):
                raise TransientError(SPENT)
        return trimmed(bytes(body))


def _kind_without_notes(body: bytes) -> str:
    """The type of a backport notification that neither holds nor names a resource."""
    if len(body) <= _LARGEST_WITHOUT_NOTES:
        with suppress(PermanentError):
            resource = parse(body)
            if isinstance(resource, dict) and resource.get("resourceType") == "Bundle":
                bundle = typed(resource, Bundle)
                notification = notification_of(bundle)
                if notification and not notification.focus and len(bundle.entry) == 1:
                    return notification.type or "event-notification"
    return ""


def _deletion(path: str) -> bytes:
    entry = {"request": {"method": "DELETE", "url": path.strip("/ ")}}
    now = datetime.now(UTC).isoformat()
    return msgspec.json.encode({"resourceType": "Bundle", "type": "history", "timestamp": now, "entry": [entry]})


def _answer(status: int, code: str, words: str, headers: dict[str, str] | None = None) -> web.Response:
    issue = {"severity": "information" if status == 200 else "error", "code": code, "diagnostics": words}
    body = msgspec.json.encode({"resourceType": "OperationOutcome", "issue": [issue]})
    return web.Response(status=status, body=body, content_type="application/fhir+json", headers=headers)
