"""The processes that a worker forks. Each leads its own process group, and none outlives the worker."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from afternote.logs import log


class ChildProcess:
    def __init__(self, name: str, run: Callable[[], object]) -> None:
        self.name = name
        self._run = run
        self.pid = 0
        self.started = 0.0

    def start(self) -> None:
        parent = os.getpid()
        self.started = time.monotonic()
        self.pid = os.fork()
        if self.pid:
            with suppress(OSError):
                os.setpgid(self.pid, self.pid)
            return
        try:
            os.setpgid(0, 0)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            # Outside the terminal's foreground group, writing a log line could otherwise suspend the process.
            signal.signal(signal.SIGTTOU, signal.SIG_IGN)
            # Celery prints its own notices there, which are not log lines.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
            self._run()
        except Exception:
            log.exception("a process failed", process=self.name)
        finally:
            os._exit(0)

    def is_running(self) -> bool:
        if self.pid and os.waitpid(self.pid, os.WNOHANG)[0]:
            self._kill_group()
        return bool(self.pid)

    def ask_to_stop(self) -> None:
        if self.is_running():
            os.kill(self.pid, signal.SIGTERM)

    def kill(self) -> None:
        if pid := self.pid:
            self._kill_group()
            os.waitpid(pid, 0)

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.pid = 0


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(0, signal.SIGKILL)
