"""The client's private key: it signs the login's assertions, and its public half is published as a JWK Set."""

import time
import uuid
from base64 import urlsafe_b64encode
from typing import Any

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from afternote.errors import PermanentError
from afternote.settings.delivery import DeliverySettings

_ASSERTION_SECONDS = 240  # SMART allows five minutes; the rest is for a clock that runs ahead


class ClientKey:
    def __init__(self, settings: DeliverySettings) -> None:
        self._client = settings.fhir_client_id
        self._key = _private_key(settings)
        self._headers = {"kid": settings.fhir_key_id} if settings.fhir_key_id else {}
        self._algorithm = "RS384" if isinstance(self._key, rsa.RSAPrivateKey) else "ES384"
        if settings.fhir_certificate_file:  # Microsoft Entra knows a key by its certificate
            self._headers["x5t#S256"] = self._thumbprint(settings)
            self._algorithm = "PS256"

    def assertion(self, audience: str) -> str:
        now = int(time.time())
        claims = {"iss": self._client, "sub": self._client, "aud": audience, "jti": str(uuid.uuid4())}
        started = {"nbf": now, "iat": now} if self._algorithm == "PS256" else {}
        return jwt.encode(
            claims | started | {"exp": now + _ASSERTION_SECONDS}, self._key, self._algorithm, self._headers
        )

    def jwk_set(self) -> dict[str, Any]:
        public = jwt.get_algorithm_by_name(self._algorithm).to_jwk(self._key.public_key(), as_dict=True)
        public.pop("key_ops", None)  # RFC 7517 advises against it beside `use`
        return {"keys": [public | self._headers | {"alg": self._algorithm, "use": "sig"}]}

    def _thumbprint(self, settings: DeliverySettings) -> str:
        assert settings.fhir_certificate_file
        try:
            certificate = x509.load_pem_x509_certificate(settings.fhir_certificate_file.read_bytes())
        except (OSError, ValueError):
            raise PermanentError("fhir_certificate_file is not a readable PEM certificate") from None
        if not isinstance(self._key, rsa.RSAPrivateKey) or certificate.public_key() != self._key.public_key():
            raise PermanentError("fhir_certificate_file must be the certificate of an RSA fhir_private_key_file")
        return urlsafe_b64encode(certificate.fingerprint(hashes.SHA256())).decode().rstrip("=")


def _private_key(settings: DeliverySettings) -> rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey:
    if not settings.fhir_private_key_file:
        raise PermanentError("fhir_private_key_file is not set")
    try:
        key = load_pem_private_key(settings.fhir_private_key_file.read_bytes(), password=None)
    except (OSError, ValueError, TypeError):
        raise PermanentError("fhir_private_key_file is not a readable PEM private key with no passphrase") from None
    if isinstance(key, rsa.RSAPrivateKey):
        return key
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP384R1):
        return key
    raise PermanentError("fhir_private_key_file must hold an RSA or a P-384 key")
