"""Installs programs from conda-forge into the user's cache folder, without root, for the demo and the tests."""

import asyncio
import fcntl
import os
import re
import socket
from pathlib import Path

from afternote.errors import PermanentError

REDIS = "redis-server 8.*"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "afternote")


def install(spec: str, under: Path | None = None) -> Path:
    """The prefix that holds the package `spec`, fetched on first use."""
    prefix = (under or cache_folder()) / re.sub(r"\W+", "-", spec).strip("-")
    prefix.mkdir(parents=True, exist_ok=True)
    done = prefix / ".installed"
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            try:
                asyncio.run(_fetch(spec, prefix))
            except Exception as error:  # rattler's errors share no base class
                raise PermanentError(f"could not install {spec} from conda-forge: {error}") from error
            done.touch()
    return prefix


async def _fetch(spec: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
