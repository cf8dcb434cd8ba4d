"""TLS for the listeners and the MLLP client. A file that cannot be loaded is an error that names its setting."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afternote.errors import PermanentError


def server_context(
    prefix: str, certificate: Path | None, key: Path | None, client_ca: Path | None = None
) -> ssl.SSLContext | None:
    """None without a certificate. `prefix` begins the names of the settings that gave the files."""
    if not certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _loading(prefix, certificate=certificate, key=key, client_ca=client_ca):
        context.load_cert_chain(certificate, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(prefix: str, ca: Path | None, certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    """A context that verifies the server's certificate and name."""
    with _loading(prefix, ca=ca, certificate=certificate, key=key):
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    return context


@contextmanager
def _loading(prefix: str, **given: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        files = " or ".join(f"{prefix}_{name}_file" for name, file in given.items() if file)
        raise PermanentError(f"cannot load {files} as unencrypted PEM: {error.strerror}") from None
