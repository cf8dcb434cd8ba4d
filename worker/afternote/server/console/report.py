"""The report as a page and as CSV, for operators and reviewers alike. It names no patient."""

import asyncio
from functools import partial

from aiohttp import web

from afternote.errors import TransientError
from afternote.operations.reports import as_csv, read_report
from afternote.operations.words import sentence
from afternote.server.console.rendering import render
from afternote.server.login.pages import Login
from afternote.server.login.sessions import Session
from afternote.store.connection import Redis
from afternote.store.tally import REPORT_DAYS

_PERIODS = {str(days): days for days in range(1, REPORT_DAYS + 1)}


def mount_report(app: web.Application, redis: Redis, login: Login) -> None:
    for path in ("/report", "/report.csv"):
        app.router.add_get(path, login.guarded(partial(_report, redis)))


async def _report(redis: Redis, request: web.Request, session: Session) -> web.Response:
    try:
        report = await asyncio.to_thread(read_report, redis, _PERIODS.get(request.query.get("days", ""), 30))
    except TransientError as error:
        return render("report", 503, session=session, report=None, error=sentence(str(error)))
    if request.path == "/report":
        return render("report", session=session, report=report)
    saved_as = {"Content-Disposition": f'attachment; filename="afternote-since-{report.since}.csv"'}
    return web.Response(body=as_csv(report), content_type="text/csv", headers=saved_as)
