"""Checks a request's bearer token in constant time, for the hook and /metrics."""

import hmac

from aiohttp import web


def bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
