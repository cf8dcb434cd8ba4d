"""Logging in by OpenID Connect: the authorization code flow with PKCE, through Authlib.

Authlib checks the ID token's signature, issuer, audience, time and nonce. This turns its claims into a user and roles.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from msgspec import Struct

from afternote.errors import PermanentError, TransientError
from afternote.server.login.sessions import Role, User
from afternote.settings import Settings

CALLBACK = "oidc-callback"


class Attempt(Struct, frozen=True, array_like=True):
    """A login in progress, which the browser keeps in a cookie."""

    state: str
    nonce: str
    verifier: str
    page: str


class _Client(AsyncOAuth2Mixin, AsyncOpenIDMixin, BaseApp):  # type: ignore[misc]
    client_cls = AsyncOAuth2Client


class Provider:
    def __init__(self, settings: Settings) -> None:
        assert settings.oidc_issuer
        secret = settings.oidc_client_secret
        self._settings = settings
        self._callback = settings.public_address(CALLBACK)
        self._client = _Client(
            FrameworkIntegration("afternote"),
            client_id=settings.oidc_client_id,
            client_secret=secret.get_secret_value() if secret else None,
            server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.oidc_scope, "code_challenge_method": "S256", "timeout": 10},
        )

    async def start(self, page: str, *, ask_again: bool) -> tuple[str, Attempt]:
        """Where to send the browser. `ask_again` keeps the next person at a shared desk out of the last one's login."""
        prompt = {"prompt": "login"} if ask_again else {}
        with _our_errors():
            begun = await self._client.create_authorization_url(self._callback, **prompt)
        return begun["url"], Attempt(begun["state"], begun["nonce"], begun["code_verifier"], page)

    async def finish(self, code: str, attempt: Attempt) -> User:
        with _our_errors():
            token = await self._client.fetch_access_token(self._callback, code=code, code_verifier=attempt.verifier)
            claims = await self._client.parse_id_token(token, attempt.nonce)
            if claims is None:
                raise PermanentError("the login provider sent no ID token")
            # Some providers give groups only when asked.
            has_groups = _claim(claims, self._settings.oidc_groups_claim)
            if not has_groups and "userinfo_endpoint" in self._client.server_metadata:
                return self._user({**await self._client.userinfo(token={**token, "userinfo": claims}), **claims})
        return self._user(claims)

    def _user(self, claims: Mapping[str, Any]) -> User:
        settings = self._settings
        name = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
        groups = _claim(claims, settings.oidc_groups_claim)
        roles = {Role.REVIEWER: settings.oidc_reviewer_group, Role.OPERATOR: settings.oidc_operator_group}
        return User(
            name,
            frozenset(role for role, group in roles.items() if group in groups),
            tuple(dict.fromkeys((*_claim(claims, settings.oidc_signer_claim), *settings.signer_ids(name)))),
            str(claims.get("email") or ""),
        )


def _claim(claims: Mapping[str, Any], name: str) -> list[str]:
    """Auth0 names claims by URLs, which have dots, and Keycloak nests its roles in `realm_access.roles`."""
    value: Any = claims
    for part in [name] if name in claims else name.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each is not None]


@contextmanager
def _our_errors() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise PermanentError(f"the login provider's answer was refused ({error.error}): check `oidc_*`") from None
    except (httpx2.HTTPError, ValueError, RuntimeError):
        raise TransientError("the login provider cannot be reached: check `oidc_issuer` and its certificate") from None
