"""A real OpenID Connect provider: oidc-provider-mock, in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from afternote.programs import cache_folder, free_port

# Its last release for Python 3.11 breaks on later ones, so it gets its own, and Afternote is tested on the newest.
_AUTHLIB = "1.9.12"
_START_SECONDS = 60


def _its_own_authlib():
    folder = cache_folder() / f"authlib-{_AUTHLIB}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        fresh = Path(tempfile.mkdtemp(dir=folder.parent))
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", fresh]
        subprocess.run([*install, f"authlib=={_AUTHLIB}"], check=True)
        with suppress(OSError):  # another run was first
            fresh.rename(folder)
    return str(folder)


@contextmanager
def login_provider(people):
    """Gives its address. Each of `people` is a user's claims."""
    port = free_port()
    command = [sys.executable, "-m", "oidc_provider_mock", f"--port={port}", "--require-nonce=true"]
    command += [f"--user-claims={json.dumps(claims)}" for claims in people]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": _its_own_authlib()}) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while True:
                assert process.poll() is None, "the login provider stopped"
                assert time.monotonic() < deadline, "the login provider did not start"
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/", trust_env=False)
                    break
                time.sleep(0.1)
            yield f"http://localhost:{port}"
        finally:
            process.kill()
