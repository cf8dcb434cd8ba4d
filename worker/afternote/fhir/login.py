"""The Authorization header for `FhirClient`: none, bearer, basic, or a token got by OAuth's client credentials.

The last covers SMART Backend Services and Microsoft Entra. Threads share one token, and no secret reaches an error.
"""

import threading
import time
from base64 import b64encode
from urllib.parse import quote, urlencode, urlsplit

from afternote.errors import TransientError
from afternote.http import HttpTransport, Reply
from afternote.settings.delivery import DeliverySettings

TOKEN_SECONDS = 300
PAUSE_AFTER_FAILURE_SECONDS = 1
_OAUTH_ERRORS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "invalid_scope")


class FhirLogin:
    def __init__(self, header: str = "") -> None:
        self._header = header

    def header(self) -> str:
        return self._header

    def renew(self, refused: str) -> bool:
        """Whether a request that got a 401 with the header `refused` is worth sending again."""
        return False


class TokenLogin(FhirLogin):
    def __init__(self, settings: DeliverySettings, transport: HttpTransport) -> None:
        super().__init__()
        self._settings = settings
        self._transport = transport
        self._key = None
        if settings.fhir_private_key_file:
            from afternote.fhir.keys import ClientKey

            self._key = ClientKey(settings)
        self._token_url = settings.fhir_token_url
        self._failure: TransientError | None = None
        self._until = 0.0
        self._lock = threading.Lock()

    def header(self) -> str:
        with self._lock:
            if time.monotonic() >= self._until:
                # A failure is kept for a moment, or each waiting thread would sit out its own timeout in turn.
                try:
                    self._header, seconds = self._ask_for_token()
                    self._failure = None
                except TransientError as error:
                    self._failure, seconds = error, PAUSE_AFTER_FAILURE_SECONDS
                self._until = time.monotonic() + seconds
            if self._failure:
                raise TransientError(f"the FHIR login failed: {self._failure}", self._failure.retry_after)
            return self._header

    def renew(self, refused: str) -> bool:
        with self._lock:
            if refused == self._header and not self._failure:
                self._until = 0
        return True

    def _ask_for_token(self) -> tuple[str, float]:
        url = self._token_url = self._token_url or self._discover()
        settings, entra = self._settings, _entra_audience(self._settings, url)
        scope = {"scope": settings.fhir_scope} if settings.fhir_scope else entra or {"scope": needed_scope(settings)}
        form = {"grant_type": "client_credentials", **scope} | ({"client_id": settings.fhir_client_id} if entra else {})
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        secret = settings.fhir_client_secret.get_secret_value() if settings.fhir_client_secret else ""
        if self._key:
            form["client_assertion_type"] = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            form["client_assertion"] = self._key.assertion(url)
        elif entra:
            form["client_secret"] = secret
        else:  # the one way that every server must take (RFC 6749, 2.3.1)
            headers["Authorization"] = _basic(f"{quote(settings.fhir_client_id or '', '')}:{quote(secret, '')}")
        return _granted(self._transport.send("POST", url, headers, urlencode(form).encode()))

    def _discover(self) -> str:
        base = str(self._settings.fhir_url)
        reply = self._transport.send("GET", f"{base}/.well-known/smart-configuration", {"Accept": "application/json"})
        url = str(reply.json().get("token_endpoint"))
        if not url.startswith("https://" if base.lower().startswith("https:") else ("https://", "http://")):
            cause = f"the server answered {reply.status} and named no usable token endpoint: set fhir_token_url"
            raise TransientError(cause, reply.retry_after)
        return url


def open_login(settings: DeliverySettings, transport: HttpTransport) -> FhirLogin:
    if settings.fhir_client_id:
        return TokenLogin(settings, transport)
    if settings.fhir_token:
        return FhirLogin(f"Bearer {settings.fhir_token.get_secret_value()}")
    if settings.fhir_password:
        pair = f"{settings.fhir_username}:{settings.fhir_password.get_secret_value()}"
        return FhirLogin(_basic(pair))
    return FhirLogin()


def _basic(pair: str) -> str:
    return f"Basic {b64encode(pair.encode()).decode()}"


def _entra_audience(settings: DeliverySettings, token_url: str) -> dict[str, str]:
    """Empty for any other provider. Entra grants all of a service's roles at once, and knows it by its address."""
    url, server = urlsplit(token_url), urlsplit(settings.fhir_url or "")
    audience = f"{server.scheme}://{server.netloc}"
    if url.path.endswith("/oauth2/v2.0/token"):
        return {"scope": f"{audience}/.default"}
    is_version_1 = settings.fhir_certificate_file or (url.hostname or "").startswith("login.microsoftonline.")
    return {"resource": audience} if is_version_1 else {}


def needed_scope(settings: DeliverySettings) -> str:
    """SMART's version 1 syntax, which servers of either version take."""
    written = [settings.fhir_resource, *["Provenance"] * (settings.fhir_provenance != "none")]
    read = [
        "Patient",
        *["Encounter"] * bool(settings.fhir_encounters),
        "DocumentReference",
        "DiagnosticReport",
        "Binary",
    ]
    scopes = [f"system/{kind}.read" for kind in dict.fromkeys(read + written)]
    return " ".join(scopes + [f"system/{kind}.write" for kind in written])


def _granted(reply: Reply) -> tuple[str, float]:
    """The header and the seconds to keep it."""
    grant = reply.json()
    token = grant.get("access_token")
    if reply.status != 200 or not isinstance(token, str) or not (token.isascii() and token.isprintable()):
        error = f" ({grant['error']})" if grant.get("error") in _OAUTH_ERRORS else ""
        raise TransientError(f"the token endpoint answered {reply.status}{error} and gave no token", reply.retry_after)
    lifetime = str(grant.get("expires_in"))
    return f"Bearer {token}", 0.9 * (int(lifetime) if lifetime.isdecimal() else TOKEN_SECONDS)
