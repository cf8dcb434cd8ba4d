"""Logging in by OpenID Connect: the authorization code flow with PKCE. `Login` calls it, in a thread.

Authlib builds the requests and checks the ID token's issuer, audience, time and nonce, and joserfc its signature. The
provider's addresses and keys are read at each login, so a change of either needs no restart.
"""

import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri, prepare_token_request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from msgspec import Struct, ValidationError, convert

from afternote.errors import PermanentError
from afternote.http import HttpTransport, proxy_for
from afternote.server.login.sessions import Role, User
from afternote.settings import Settings

CALLBACK = "oidc-callback"

_TIMEOUT_SECONDS = 10
_CLOCK_LEEWAY_SECONDS = 120
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")


class Attempt(Struct, frozen=True, array_like=True):
    """A login in progress, which the browser keeps in a cookie."""

    state: str
    nonce: str
    verifier: str
    page: str


class _Discovery(Struct, frozen=True):
    """OpenID Connect Discovery 1.0, section 3."""

    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None


class Provider:
    def __init__(self, settings: Settings) -> None:
        assert settings.oidc_issuer
        assert settings.oidc_client_id
        secret = settings.oidc_client_secret.get_secret_value() if settings.oidc_client_secret else None
        self._settings, self._issuer, self._client_id = settings, settings.oidc_issuer, settings.oidc_client_id
        self._callback = settings.public_address(CALLBACK)
        self._client = ClientAuth(self._client_id, secret, "client_secret_basic" if secret else "none")
        proxy = proxy_for(*urlsplit(self._issuer)[:2])
        self._http = HttpTransport("the login provider (`oidc_issuer`)", _TIMEOUT_SECONDS, proxy=proxy)

    def start(self, page: str, *, ask_again: bool) -> tuple[str, Attempt]:
        """Where to send the browser. `ask_again` keeps the next person at a shared desk out of the last one's login."""
        attempt = Attempt(secrets.token_urlsafe(), secrets.token_urlsafe(), secrets.token_urlsafe(48), page)
        url = prepare_grant_uri(
            self._discover().authorization_endpoint,
            self._client_id,
            "code",
            self._callback,
            self._settings.oidc_scope,
            attempt.state,
            nonce=attempt.nonce,
            code_challenge=create_s256_code_challenge(attempt.verifier),
            code_challenge_method="S256",
            prompt="login" if ask_again else None,
        )
        return url, attempt

    def finish(self, code: str, attempt: Attempt) -> User:
        provider = self._discover()
        form = prepare_token_request(
            "authorization_code", "", self._callback, code=code, code_verifier=attempt.verifier
        )
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        url, with_login, form = self._client.prepare("POST", provider.token_endpoint, headers, form)
        tokens = self._ask(url, with_login, form.encode())
        claims = self._verified(provider, tokens, attempt.nonce)
        # Some providers give groups only when asked.
        if provider.userinfo_endpoint and not _claim(claims, self._settings.oidc_groups_claim):
            more = self._ask(provider.userinfo_endpoint, {"Authorization": f"Bearer {tokens.get('access_token')}"})
            if more.get("sub") == claims["sub"]:  # OpenID Connect Core 1.0, 5.3.2
                claims = more | claims
        return self._user(claims)

    def _discover(self) -> _Discovery:
        try:
            return convert(self._ask(f"{self._issuer.rstrip('/')}/.well-known/openid-configuration", {}), _Discovery)
        except ValidationError:
            raise PermanentError("`oidc_issuer` is not the address of an OpenID Connect provider") from None

    def _ask(self, url: str, headers: Mapping[str, str], form: bytes | None = None) -> dict[str, Any]:
        reply = self._http.send("POST" if form else "GET", url, {"Accept": "application/json", **headers}, form)
        if reply.status != 200:
            cause = str(reply.json().get("error") or f"HTTP {reply.status}")[:60]
            raise PermanentError(f"the login provider refused a request ({cause}): check `oidc_*`")
        return reply.json()

    def _verified(self, provider: _Discovery, tokens: dict[str, Any], nonce: str) -> dict[str, Any]:
        if "id_token" not in tokens:
            raise PermanentError("the login provider sent no ID token: `oidc_scope` must have openid")
        keys: Any = self._ask(provider.jwks_uri, {})
        expected: Any = {"iss": {"values": [provider.issuer]}, "aud": {"values": [self._client_id]}}
        request = {"nonce": nonce, "client_id": self._client_id, "access_token": tokens.get("access_token")}
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            token = jwt.decode(tokens["id_token"], KeySet.import_key_set(keys), registry=registry)
            CodeIDToken(token.claims, token.header, expected, request).validate(leeway=_CLOCK_LEEWAY_SECONDS)
        except (JoseError, ValueError, KeyError) as error:
            cause = getattr(error, "error", "unreadable")
            raise PermanentError(f"the ID token was refused ({cause}): check `oidc_*` and the clock") from None
        return token.claims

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
