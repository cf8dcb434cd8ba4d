"""TLS for the listeners."""

import ssl
from pathlib import Path

from afternote.errors import PermanentError


def server_context(
    prefix: str, certificate: Path | None, key: Path | None, client_ca: Path | None = None
) -> ssl.SSLContext | None:
    """None without a certificate. `prefix` begins the names of the settings that gave the files."""
    if not certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        given = {"certificate": certificate, "key": key, "client_ca": client_ca}
        files = " or ".join(f"{prefix}_{name}_file" for name, file in given.items() if file)
        raise PermanentError(f"cannot load {files} as unencrypted PEM: {error.strerror}") from None
    return context
