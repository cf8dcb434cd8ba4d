"""Runs Redis, a worker and, if asked, the server for `afternote demo`, in a temporary folder. All stop with it."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct
from pydantic import SecretStr

from afternote.demo.notes import LETTERHEAD
from afternote.demo.private_redis import PrivateRedis
from afternote.demo.queue import OWN_SIGNER, held_notes
from afternote.errors import PermanentError
from afternote.programs import free_port
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.queues.inbox import Inbox

_TIMEOUT_SECONDS = 180
_STOP_SECONDS = 30


class ConsoleLogin(Struct, frozen=True):
    url: str
    name: str
    password: str


class Site:
    def __init__(self, folder: Path, redis_url: str) -> None:
        self.settings = Settings(home=folder, redis_url=SecretStr(redis_url)).model_copy(update=LETTERHEAD)
        self.redis = connect(self.settings)
        self.inbox = Inbox(self.settings)
        self._folder = folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._variables = {
            "AFTERNOTE_HOME": str(folder),
            "AFTERNOTE_REDIS_URL": redis_url,
            "TMPDIR": str(folder),
        }

    def start(self, command: str, **settings: object) -> None:
        given = {f"AFTERNOTE_{name.upper()}": str(value) for name, value in (LETTERHEAD | settings).items()}
        with self._log(command).open("wb") as log:
            self._processes[command] = subprocess.Popen(
                [sys.executable, "-m", "afternote", command],
                cwd=self._folder,
                env=os.environ | self._variables | given,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def serve(self, port: int | None) -> ConsoleLogin:
        port = port or free_port()
        login = ConsoleLogin(f"http://127.0.0.1:{port}/", "demo", secrets.token_hex(8))
        reviewers = json.dumps({login.name: {"password": login.password, "signer_ids": [OWN_SIGNER]}})
        self.inbox.put_many(held_notes())
        self.start("serve", http_port=port, mllp_port=0, console_users__demo=login.password, reviewers=reviewers)
        self.wait_until(lambda: b"server started" in self._log("serve").read_bytes())
        return login

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not condition():
            self.check_processes()
            if time.monotonic() > deadline:
                raise PermanentError(f"the demo made no progress. Its worker's log ends:\n{self._tail('worker')}")
            time.sleep(0.02)

    def check_processes(self) -> None:
        for command, process in self._processes.items():
            if process.poll() is not None:
                raise PermanentError(f"`afternote {command}` stopped. Its log ends:\n{self._tail(command)}")

    def stop(self) -> None:
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _log(self, command: str) -> Path:
        return self._folder / f"{command}.log"

    def _tail(self, command: str) -> str:
        return "\n".join(self._log(command).read_text(errors="replace").splitlines()[-5:])


@contextmanager
def private_site() -> Iterator[Site]:
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="afternote-demo-")))
            redis = PrivateRedis(folder / "redis")
            stack.callback(redis.stop)  # before it starts, as the start may be interrupted
            redis.start()
            site = Site(folder, redis.url)
            stack.callback(site.stop)
            site.start("worker", analysis_processes=1)
            yield site
        finally:
            # A second Ctrl-C must not cut the clearing up short.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)
