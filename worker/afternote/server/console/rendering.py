"""The templates of the console, the login and the review page. Everything that they are given is escaped."""

import re
from functools import cache

from aiohttp import web
from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup, escape

from afternote import __version__
from afternote.operations import alerts, words


def render(template: str, code: int = 200, **values: object) -> web.Response:
    page = _environment().get_template(f"{template}.html").render({"session": None} | values)
    return web.Response(body=page.encode(errors="replace"), status=code, content_type="text/html", charset="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader(
            [PackageLoader(__package__), PrefixLoader({"review": PackageLoader("afternote.server.review")})]
        ),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "ago": words.ago,
        "duration": words.duration,
        "latency": words.latency,
        "size": words.size,
        "counted": words.count,
        "figure": "{:,}".format,
        "prose": _prose,
    }
    environment.globals |= {"version": __version__, "level_of": alerts.level_of, "is_stalled": alerts.is_stalled}
    return environment


def _prose(text: str) -> Markup:
    """Our messages put commands and settings between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
