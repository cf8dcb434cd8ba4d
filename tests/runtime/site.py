"""A whole installation for a test: a Redis of its own and real worker processes."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from msgspec.structs import asdict

from afternote.demo.private_redis import PrivateRedis
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.connection import connect
from afternote.store.frequencies.counters import running_counts
from afternote.store.history import trace
from afternote.store.queues.inbox import Inbox, Lane, Message
from afternote.store.status import read_status

ROOT = Path(__file__).resolve().parents[2]

ASTHMA = "Assessment: Asthma, poorly controlled."
GOUT = "Assessment: Acute gout."
MIGRAINE = "Assessment: Migraine, worsening."


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return result


def descendants(pid):
    """Each live process under `pid`, with its parent."""
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True)
    rows = [line.split() for line in listing.stdout.splitlines()]
    found, parents = {}, {pid}
    while parents:
        children = {int(row[0]): int(row[1]) for row in rows if int(row[1]) in parents and row[2][0] != "Z"}
        found |= children
        parents = set(children)
    return found


@contextmanager
def frozen(pid):
    """Stop a process of ours and all under it, as a paused virtual machine would be."""

    def signal_all(number):
        for each in pids:
            with suppress(ProcessLookupError):
                os.kill(each, number)

    pids = [*descendants(pid), pid]
    signal_all(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(signal.SIGCONT)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def topics(resource):
    """The names of a CommunicationRequest's pages, as in their addresses."""
    urls = (
        payload["contentAttachment"]["url"] for payload in resource.get("payload", ()) if "contentAttachment" in payload
    )
    return sorted(url.rpartition("/")[2].removesuffix(".html") for url in urls)


class Site:
    command_seconds = 120

    def __init__(self, folder, redis_config=(), **settings):
        self.folder = folder
        self.server = PrivateRedis(folder / "redis", redis_config)
        # Half a day away, so that no nightly refresh falls inside a test.
        night = time.strftime("%H:%M", time.gmtime(time.time() + 43_200))
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("AFTERNOTE_")}
        self.environment["PYTHONPATH"] = str(ROOT)
        self.configure(**{"redis_url": self.server.url, "home": folder / "home", "refresh_at": night, **settings})
        self.redis = connect(self.settings)
        self.log = folder / "afternote.log"
        self.processes = []

    def configure(self, **given):
        """For the processes that start from now on."""
        self.environment |= {
            f"AFTERNOTE_{name.upper()}": json.dumps(value) if isinstance(value, dict | list) else str(value)
            for name, value in given.items()
        }
        with mock.patch.dict(os.environ, self.environment, clear=True):
            self.settings = Settings()

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        self.server.kill()

    def start(self, *arguments, module="afternote"):
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", module, *arguments]
            self.processes.append(
                subprocess.Popen(command, env=self.environment, cwd=self.folder, stdout=log, stderr=log)
            )
        return self.processes[-1]

    def start_worker(self, processes=2, *, sabotaged=False):
        module = "tests.runtime.saboteur" if sabotaged else "afternote"
        return self.start("worker", "--processes", str(processes), module=module)

    def run(self, *arguments):
        command = [sys.executable, "-m", "afternote", *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True, timeout=self.command_seconds
        )

    def put(self, *bodies, lane=Lane.LIVE, source=None, write=False):
        """FHIR is from the site's own server, as if by its hook, unless `source` is given or empty."""
        server = self.settings.source_name(None) if source is None and self.settings.fhir_url else None
        messages = [Message(body, source or (server if body[:1] == b"{" else None), write) for body in bodies]
        return Inbox(self.settings, lane).put_many(messages)

    def send(self, *bodies, **options):
        """Send messages one by one, each only when the last is finished."""
        for body in bodies:
            self.put(body, **options)
            self.settle()

    def status(self):
        return read_status(self.redis)

    def replay(self, **like):
        """Replay the failures whose fields have these values, and say how many."""
        chosen = [each for each in failures.list_failures(self.redis) if like.items() <= asdict(each).items()]
        return failures.replay(self.redis, self.settings, chosen)

    def is_idle(self):
        status = self.status()
        return status.waiting == status.in_progress == 0

    def settle(self, seconds=60):
        try:
            until(lambda: self.is_idle() or any(process.poll() == 1 for process in self.processes), seconds)
            assert all(process.poll() != 1 for process in self.processes)
        except AssertionError:
            raise AssertionError(f"{self.status()}\n{self.log.read_text()[-3000:]}") from None

    def counts(self):
        return running_counts(self.redis).counts

    def history(self, name):
        return [(each.line.outcome, each.line.reason) for each in trace(self.redis, self.settings, name)]

    def bundles(self):
        return [json.loads(fields[b"body"]) for _, fields in self.redis.xrange(keys.OUTBOX)]

    def log_lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


def charts(fhir):
    """For each patient's id, the status and topics of what is active or in draft."""
    found = defaultdict(list)
    for resource in fhir.all():
        if resource["status"] in ("active", "draft"):
            found[resource["subject"]["reference"].removeprefix("Patient/")].append(
                (resource["status"], topics(resource))
            )
    return defaultdict(list, {patient: sorted(resources) for patient, resources in found.items()})
