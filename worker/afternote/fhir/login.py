"""The Authorization header: none, bearer, basic, or SMART Backend Services."""

import threading
import time
import uuid
from base64 import b64encode
from typing import Any
from urllib.parse import urlencode

from afternote.errors import PermanentError, TransientError
from afternote.http import HttpTransport, Reply
from afternote.settings.delivery import DeliverySettings

ASSERTION_SECONDS = 240  # SMART allows five minutes; the rest is for a clock that runs ahead
TOKEN_SECONDS = 300
PAUSE_AFTER_FAILURE_SECONDS = 1
_OAUTH_ERRORS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "invalid_scope")


class Login:
    def __init__(self, header: str = "") -> None:
        self._header = header

    def header(self) -> str:
        return self._header

    def renew(self, refused: str) -> bool:
        """Whether a request that got a 401 with the header `refused` is worth sending again."""
        return False


class SmartLogin(Login):
    def __init__(self, settings: DeliverySettings, transport: HttpTransport) -> None:
        super().__init__()
        self._settings = settings
        self._transport = transport
        self._key, self._algorithm = _private_key(settings)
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
                raise TransientError(f"SMART login failed: {self._failure}", self._failure.retry_after)
            return self._header

    def renew(self, refused: str) -> bool:
        with self._lock:
            if refused == self._header and not self._failure:
                self._until = 0
        return True

    def _ask_for_token(self) -> tuple[str, float]:
        url = self._token_url = self._token_url or self._discover()
        form = {
            "grant_type": "client_credentials",
            "scope": self._settings.fhir_scope or needed_scope(self._settings),
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": self._assertion(url),
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        return _granted(self._transport.send("POST", url, headers, urlencode(form).encode()))

    def _discover(self) -> str:
        base = str(self._settings.fhir_url)
        reply = self._transport.send("GET", f"{base}/.well-known/smart-configuration", {"Accept": "application/json"})
        url = str(reply.json().get("token_endpoint"))
        if not url.startswith("https://" if base.lower().startswith("https:") else ("https://", "http://")):
            cause = f"the server answered {reply.status} and named no usable token endpoint: set fhir_token_url"
            raise TransientError(cause, reply.retry_after)
        return url

    def _assertion(self, audience: str) -> str:
        import jwt

        client = self._settings.fhir_client_id
        expiry = int(time.time()) + ASSERTION_SECONDS
        claims = {"iss": client, "sub": client, "aud": audience, "exp": expiry, "jti": str(uuid.uuid4())}
        return jwt.encode(claims, self._key, self._algorithm, headers={"kid": self._settings.fhir_key_id})


def open_login(settings: DeliverySettings, transport: HttpTransport) -> Login:
    if settings.fhir_client_id:
        return SmartLogin(settings, transport)
    if settings.fhir_token:
        return Login(f"Bearer {settings.fhir_token.get_secret_value()}")
    if settings.fhir_password:
        pair = f"{settings.fhir_username}:{settings.fhir_password.get_secret_value()}"
        return Login(f"Basic {b64encode(pair.encode()).decode()}")
    return Login()


def needed_scope(settings: DeliverySettings) -> str:
    """SMART's version 1 syntax, which servers of either version take."""
    written = [settings.fhir_resource, *["Provenance"] * (settings.fhir_provenance != "none")]
    read = ["Patient", *["Encounter"] * settings.fhir_encounters, "DocumentReference", "DiagnosticReport", "Binary"]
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


def _private_key(settings: DeliverySettings) -> tuple[Any, str]:
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    assert settings.fhir_private_key_file
    try:
        key = load_pem_private_key(settings.fhir_private_key_file.read_bytes(), password=None)
    except (OSError, ValueError, TypeError):
        raise PermanentError("fhir_private_key_file is not a readable PEM private key with no passphrase") from None
    if isinstance(key, rsa.RSAPrivateKey):
        return key, "RS384"
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP384R1):
        return key, "ES384"
    raise PermanentError("fhir_private_key_file must hold an RSA or a P-384 key")
