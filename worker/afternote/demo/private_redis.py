"""A Redis of our own, on loopback behind a random password, for the demo, tests and benchmarks."""

import secrets
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from afternote import programs
from afternote.errors import PermanentError
from afternote.store.connection import answers

_START_SECONDS = 60


class PrivateRedis:
    """Keeps its data in `folder`. `config` holds further lines of redis.conf, which override ours."""

    def __init__(self, folder: Path, config: Sequence[str] = ()) -> None:
        self.folder = folder
        self.port = programs.free_port()
        password = secrets.token_hex(16)
        self.url = f"redis://:{password}@127.0.0.1:{self.port}/0"
        self._config = [
            "bind 127.0.0.1",
            f"port {self.port}",
            f"requirepass {password}",
            "logfile redis.log",
            'save ""',
            "appendonly yes",
            "appendfsync always",
            "maxmemory-policy noeviction",
            *config,
        ]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Return once Redis answers. After `stop` or `kill` it comes back with its data, at the same URL."""
        program = programs.install(programs.REDIS) / "bin" / "redis-server"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Its own session, so that Ctrl-C reaches the workers first and they can finish.
        self._process = subprocess.Popen(
            [program, "-"], cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        )
        assert self._process.stdin
        with self._process.stdin as config:
            config.write("\n".join([*self._config, ""]).encode())
        deadline = time.monotonic() + _START_SECONDS
        while not answers(self.url):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise PermanentError(f"Redis did not start: see {self.folder / 'redis.log'}")
            time.sleep(0.02)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
