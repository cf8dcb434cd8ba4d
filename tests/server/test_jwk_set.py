import json

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from afternote.programs import free_port
from tests.runtime.site import Site, until


@pytest.fixture
def site(tmp_path):
    key, forms = rsa.generate_private_key(65537, 2048), (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    (tmp_path / "key.pem").write_bytes(key.private_bytes(*forms, serialization.NoEncryption()))
    login = {"fhir_client_id": "app", "fhir_key_id": "k1", "fhir_private_key_file": tmp_path / "key.pem"}
    with Site(tmp_path, http_port=free_port(), mllp_port=free_port(), **login) as site:
        yield site


def test_the_public_key_alone_is_printed_and_served_without_a_login(site):
    site.start("serve")
    printed = json.loads(site.run("jwks").stdout)
    until(lambda: "server started" in site.log.read_text())
    served = httpx.get(f"http://127.0.0.1:{site.settings.http_port}/.well-known/jwks.json", trust_env=False)
    [key] = printed["keys"]
    assert served.json() == printed
    assert (sorted(key), key["kid"], key["alg"]) == (["alg", "e", "kid", "kty", "n", "use"], "k1", "RS384")
