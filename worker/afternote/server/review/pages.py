"""The review page's routes, which only a reviewer may use.

Every action is a plain form. review.js sends the queue's forms in the background, and gets the outcome as JSON.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from afternote.delivery.handout.render import as_html
from afternote.errors import AfternoteError, PermanentError, TransientError
from afternote.operations.page_search import PageSearch
from afternote.operations.reviewing import Reviewer
from afternote.operations.words import sentence
from afternote.policy.review import DECLINES, Verdict
from afternote.server.console.rendering import render
from afternote.server.login.pages import Form, Login, read_form, see
from afternote.server.login.sessions import Role, Session
from afternote.server.review import layout
from afternote.server.review.library import keep_library_synced
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.removals import list_removals
from afternote.store.reviews.queue import count_waiting
from afternote.store.reviews.subscribers import Subscriber, is_subscribed, subscribe

_LINKS_A_PAGE = 40
_HANDOUT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'; "
    "sandbox allow-popups allow-popups-to-escape-sandbox"
)


def mount_review(app: web.Application, settings: Settings, redis: Redis, login: Login) -> None:
    search = PageSearch(settings)
    app.cleanup_ctx.append(partial(keep_library_synced, settings))

    def handler(run: Callable[["_Request"], web.Response]) -> Handler:
        async def page(request: web.Request, session: Session) -> web.Response:
            fields = dict(request.query) | await read_form(request)
            reviewer = Reviewer(redis, settings, session.user, settings.review_undo_seconds, search)
            asked = _Request(reviewer, search, session, fields, request.headers.get("Accept") == "application/json")
            try:
                return await asyncio.to_thread(run, asked)
            except AfternoteError as error:
                return asked.refuse(error)

        return login.guarded(page, Role.REVIEWER)

    app.router.add_static("/review-static", Path(__file__).parent / "static")
    app.router.add_get("/review", handler(_Request.queue))
    app.router.add_get("/review-patient", handler(_Request.patient))
    app.router.add_get("/review-search", handler(_Request.search))
    app.router.add_get("/review-handout", handler(_Request.handout))
    for action in (_Request.decide, _Request.undo, _Request.choose, _Request.withdraw, _Request.find, _Request.email):
        app.router.add_post(f"/review-{action.__name__}", handler(action))


class _Request:
    """One request. A `patient` field means that it came from that patient's page, and goes back there."""

    def __init__(self, reviewer: Reviewer, search: PageSearch, session: Session, fields: Form, by_script: bool) -> None:
        self._reviewer, self._search, self._session = reviewer, search, session
        self._fields, self._by_script = fields, by_script

    def __getitem__(self, name: str) -> str:
        return self._fields.get(name, "").encode(errors="replace").decode()

    def queue(self) -> web.Response:
        redis, signers = self._reviewer.redis, self._session.signer_ids
        links = self._reviewer.queue(signers, _LINKS_A_PAGE, [self["id"]] if self["id"] else [])
        return self._page(
            "queue",
            sections=layout.sections(links, signers),
            waiting=count_waiting(redis),
            subscribed=is_subscribed(redis, self._session.user),
        )

    def patient(self) -> web.Response:
        notes = self._reviewer.patient(*self["patient"].split("."))
        to_remove = {(each.source, each.document) for each in list_removals(self._reviewer.redis)}
        return self._page("patient", notes=notes, to_remove=to_remove)

    def search(self) -> web.Response:
        found = self._reviewer.note(self["note"])
        question = found.reviews.questions.get(found.reviews.url_of(self["id"]) or "")
        if self["id"] and not question:
            raise PermanentError("that link is no longer waiting")
        swapped = question.page if question else None
        words = self["q"] or (swapped.title if swapped else "")
        hits = [link for link in self._search.find(words) if found.reviews.id_of(link.page.url) != self["id"]]
        return self._page("search", found=found, swapped=swapped, words=words, hits=hits)

    def handout(self) -> web.Response:
        page = as_html(self._reviewer.preview(self["note"], self["id"]))
        return web.Response(text=page, content_type="text/html", headers={"Content-Security-Policy": _HANDOUT_POLICY})

    def decide(self) -> web.Response:
        verdict = self._verdict(Verdict.RELEASED, *DECLINES)
        self._reviewer.decide(self["id"], verdict, version=self["version"])
        return self._done(layout.DONE[verdict])

    def undo(self) -> web.Response:
        late = self._reviewer.undo(self["id"])
        return self._done("Undone. It had taken effect, so the chart is being put back" if late else "Undone")

    def choose(self) -> web.Response:
        link = self._search.link(self["url"])
        if self["id"]:
            question = self._reviewer.decide(self["id"], Verdict.SWAPPED, version=self["version"], instead=link)
            return self._done(f"Swapped {question.page.title} for {link.page.title}", undo=self["id"])
        return self._done(f"Added {link.page.title}", undo=self._reviewer.add(self["note"], link))

    def withdraw(self) -> web.Response:
        link = self._reviewer.withdraw(self["note"], self["url"], self._verdict(*DECLINES))
        return self._done(f"{link.page.title} is being withdrawn")

    def find(self) -> web.Response:
        indexes = ".".join(self._reviewer.find(self["number"].strip()))
        return see(f"review-patient?{urlencode({'patient': indexes})}")

    def email(self) -> web.Response:
        session, wanted = self._session, bool(self["wanted"] and self._session.email)
        subscribe(self._reviewer.redis, session.user, Subscriber(session.email, session.signer_ids) if wanted else None)
        return self._done("You will get a daily email" if wanted else "You will get no daily email")

    def refuse(self, error: AfternoteError) -> web.Response:
        message, code = sentence(str(error)), 503 if isinstance(error, TransientError) else 409
        if self._by_script:
            return web.json_response({"message": message}, status=code)
        return self._page("stopped", code, message=message)

    def _verdict(self, *allowed: Verdict) -> Verdict:
        if self["verdict"] not in allowed:
            raise PermanentError("that is no decision")
        return Verdict(self["verdict"])

    def _done(self, message: str, undo: str = "") -> web.Response:
        if self._by_script:
            return web.json_response({"message": message})
        self._session.notice = sentence(message)
        page = "review-patient" if self["patient"] else "review"
        fields = {"patient": self["patient"], "id": undo or self["id"], "undo": undo}
        return see(f"{page}?{urlencode({name: value for name, value in fields.items() if value})}")

    def _page(self, template: str, code: int = 200, **values: object) -> web.Response:
        session, settings = self._session, self._reviewer.settings
        notice, session.notice = session.notice, ""
        shared = {"layout": layout, "fields": self, "notice": notice, "seconds_left": session.expires - time.time()}
        return render(f"review/{template}", code, session=session, settings=settings, **shared, **values)
