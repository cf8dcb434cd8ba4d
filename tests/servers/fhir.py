"""An independent FHIR R4 server (Medplum's router and validator) behind a proxy that injects faults.

`python -m tests.servers.fhir` leaves one running, with a patient to try messages against.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import click
import pytest
import urllib3

from afternote.programs import cache_folder, free_port, install

NODE = "nodejs 22.*"
SOURCES = Path(__file__).with_name("fhir_server")
WRITES = "^(POST|PUT) (?!auth/)"


def _installed():
    """Node, and a folder that holds our scripts beside their packages."""
    programs = install(NODE) / "bin"
    sources = sorted(SOURCES.glob("*.*"))
    packages = cache_folder() / f"fhir-server-{_digest([SOURCES / 'package.json'])}"
    scripts = packages / _digest(sources)
    scripts.mkdir(parents=True, exist_ok=True)
    with (packages / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (packages / ".installed").exists():
            shutil.copy(SOURCES / "package.json", packages)
            command = [programs / "npm", "install", "--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
            path = f"{programs}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(command, cwd=packages, env=os.environ | {"PATH": path}, check=True)
            (packages / ".installed").touch()
        for source in sources:
            if not (scripts / source.name).exists():
                shutil.copy(source, scripts)
    return programs / "node", scripts


def _digest(files):
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class FhirServer:
    """Only requests to `url` meet the faults. The methods here reach the store directly, as a clinician would."""

    def __init__(self, port=None):
        node, scripts = _installed()
        command = [node, scripts / "server.mjs", str(port or free_port())]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        addresses = self.process.stdout.readline().split()
        assert len(addresses) == 2, "the FHIR server did not start"
        self.url, self._control = addresses
        self._http = urllib3.PoolManager(maxsize=8, timeout=60, retries=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def _command(self, name, argument=None):
        reply = self._http.request("POST", f"{self._control}/{name}", body=json.dumps(argument))
        assert reply.status == 200, reply.data
        return reply.json()["result"]

    def reset(self):
        """Empty, and with no fault, login or limit."""
        self._command("reset")

    def request(self, method, path="", body=None):
        text = body.decode() if isinstance(body, bytes) else body and json.dumps(body)
        reply = self._command("direct", {"method": method, "path": path, "body": text})
        assert reply["status"] < 300, reply["body"]
        return reply["body"]

    def through_proxy(self, method, path):
        """The status of a request that meets the faults and the vendor's rules."""
        return self._http.request(method, f"{self.url}/{path}").status

    def put(self, resource):
        return self.request("PUT", f"{resource['resourceType']}/{resource['id']}", resource)

    def put_all(self, resources):
        entries = [
            {"resource": r, "request": {"method": "PUT", "url": f"{r['resourceType']}/{r['id']}"}} for r in resources
        ]
        answers = self.request("POST", "", {"resourceType": "Bundle", "type": "batch", "entry": entries})["entry"]
        assert all(answer["response"]["status"].startswith("2") for answer in answers)

    def add_patient(self, id="p1", value="1001", **fields):
        return self.put(patient(id, value, **fields))

    def all(self, kind="CommunicationRequest"):
        """Every resource of a kind, oldest first."""
        return self._command("all", kind)

    def requests(self):
        """The latest requests to `url` since the last call, each with `method`, `path` and `headers`."""
        return self._command("requests")

    def validate(self, *resources):
        """Assert that Medplum, npm's `fhir` and fhir.resources all accept the resources. Each misses some faults."""
        from fhir.resources.R4B import get_fhir_model_class

        for resource in resources:
            get_fhir_model_class(resource["resourceType"]).model_validate(resource)
        faults = self._command("validate", resources)
        assert not faults, faults

    def configure(self, **limits):
        """`latency` in seconds; `page_size`; `searches` (false refuses those for our output); `writes`.

        `writes` is a value of `fhir_writes`, or "batch" for a server that answers 200 though an entry failed.
        `vendor` is a value of `ehr`, and adds that system's published rules.
        """
        self._command("set", limits)

    def validate_writes(self, on):
        self._command("validating", on)

    def down(self):
        """Drop every connection and refuse new ones, keeping the data."""
        self._command("down")

    def up(self):
        self._command("up")

    def heal(self):
        self.configure(faults=[])
        self.up()

    def _fault(self, kind, on, times, every, **details):
        """`on` is a pattern for "METHOD path". It hits each `every`th match, `times` times or (None) for good."""
        self._command("fault", {"kind": kind, "on": on, "times": times, "every": every, **details})

    def fail(self, status, on="", times=1, every=1, **reply):
        """Answer with this status, and optionally `headers` and `body`, and do nothing."""
        self._fault("status", on, times, every, status=status, reply=reply)

    def throttle(self, retry_after=1, on="", times=1, every=1):
        self.fail(429, on, times, every, headers={"Retry-After": str(retry_after)})

    def lose_response(self, seconds=0, on=WRITES, times=1, every=1):
        """Commit, say nothing for `seconds`, then drop the connection."""
        self._fault("lose", on, times, every, seconds=seconds)

    def commit_late(self, seconds, on=WRITES, times=1, every=1):
        """Drop the connection at once, and commit after `seconds`."""
        self._fault("late", on, times, every, seconds=seconds)

    def require_bearer(self, token):
        self._command("login", {"header": f"Bearer {token}"})

    def require_basic(self, user, password):
        self._command("login", {"header": f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"})

    def require_token(self, client_id, seconds=300, **proof):
        """`proof` is a `jwk_set`, a `secret` or a `certificate`. Entra's endpoint is auth/TENANT/oauth2/v2.0/token."""
        self._command("login", {"smart": {"client_id": client_id, "seconds": seconds, **proof}})

    def expire_tokens(self):
        self._command("expire")


def patient(id="p1", value="1001", system=None, **fields):
    """An adult with the identifier that `tests.messages` uses. A field given as None is left out."""
    from tests.messages import MRN_SYSTEM

    identifier = {"system": system or MRN_SYSTEM, "value": value}
    resource = {"resourceType": "Patient", "id": id, "identifier": [identifier], "birthDate": "1970-01-01", **fields}
    return {name: value for name, value in resource.items() if value is not None}


@pytest.fixture(scope="session")
def fhir_server():
    with FhirServer() as server:
        yield server


@pytest.fixture
def fhir(fhir_server):
    """The shared server, emptied and healed. Set AFTERNOTE_FHIR_URL to its `url` to deliver there."""
    fhir_server.reset()
    return fhir_server


@pytest.fixture(scope="module")
def server(fhir_server):
    """The shared server, emptied once for a module whose tests each have patients of their own."""
    fhir_server.reset()
    return fhir_server


@click.command()
@click.option("--port", default=8103, show_default=True)
@click.option("--patient", "patients", multiple=True, metavar="SYSTEM|VALUE", help="Register an adult patient.")
def main(port, patients):
    """Run an in-memory FHIR server on loopback until Ctrl-C."""
    with FhirServer(port) as server, suppress(KeyboardInterrupt):
        for number, identifier in enumerate(patients or ["1001"], 1):
            system, _, value = identifier.rpartition("|")
            made = server.add_patient(f"p{number}", value, system=system)
            click.echo("Patient/{} is {system}|{value}".format(made["id"], **made["identifier"][0]))
        click.echo(f"AFTERNOTE_FHIR_URL={server.url}")
        server.process.wait()


if __name__ == "__main__":
    main()
