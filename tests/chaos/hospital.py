"""Two workers and a listener, with their servers, and a watch on all that they show to the outside."""

import base64
import json
import secrets
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx
import redis

from afternote.errors import TransientError
from afternote.programs import free_port
from afternote.store import failures, keys
from afternote.store.workers import STAGES
from tests.chaos.sender import Sender
from tests.runtime.site import Site, until
from tests.servers.fhir import patient


class Hospital(ExitStack):
    def __init__(self, folder, fhir, opensearch, **settings):
        super().__init__()
        folder.mkdir()
        self.fhir, self.opensearch = fhir, opensearch
        self._password = secrets.token_hex(12)
        ports = {"mllp_port": free_port(), "http_port": free_port()}
        logins = {"hook_token": secrets.token_hex(16), "console_users": {"watcher": self._password}}
        servers = {"fhir_url": fhir.url, "opensearch_url": opensearch.url}
        self.site = Site(folder, log_level="debug", **ports, **logins, **servers, **settings)
        self.shown = {"Celery messages": set(), "metrics": set(), "console pages": set(), "commands": set()}
        self._done = threading.Event()

    def open(self, notes):
        self.fhir.reset()
        self.fhir.validate_writes(False)
        for start in range(0, len(notes), 500):
            self.fhir.put_all([patient(note.patient, note.patient) for note in notes[start : start + 500]])
        self.enter_context(self.site)
        self.workers = [self.site.start_worker(2, sabotaged=True), self.site.start_worker(1, sabotaged=True)]
        self.listener = self.site.start("serve")
        self.sender = Sender(self.site.settings)
        self.callback(self.sender.close)
        until(lambda: len(self.site.status().workers) == 2, 120)
        watcher = threading.Thread(target=self._watch)
        watcher.start()
        self.callback(watcher.join)
        self.callback(self._done.set)
        return self

    def status(self):
        """Waits for Redis if it is down."""
        while True:
            with suppress(TransientError):
                return self.site.status()
            time.sleep(0.1)

    def chart(self):
        """What a reader of the record system would find, without the ids and times that the server chose."""
        resources = self.fhir.all()
        provenance = Counter(each["target"][0]["reference"] for each in self.fhir.all("Provenance"))
        copies = Counter(resource["identifier"][0]["value"] for resource in resources)
        standing = {
            resource["identifier"][0]["value"]: {
                **{name: value for name, value in resource.items() if name not in ("id", "meta")},
                "labels": resource["meta"].get("security"),
                "provenances": provenance[f"CommunicationRequest/{resource['id']}"],
            }
            for resource in resources
            if resource["status"] in ("active", "draft")
        }
        return standing, sum(copies.values()) - len(copies)

    def look_everywhere(self):
        traced = ["N0", "N1", *(failure.entry for failure in failures.list_failures(self.site.redis))]
        self._read_pages(["/", "/live", "/login", *(f"/trace?id={name}" for name in traced)])
        commands = [("status",), ("failed", "list"), ("trace", traced[-1])]
        self.shown["commands"].update((result := self.site.run(*each)).stdout + result.stderr for each in commands)
        return {place: "\n".join(texts) for place, texts in self.shown.items()} | {"logs": self.site.log.read_text()}

    def _watch(self):
        pages_read = 0
        while not self._done.wait(0.25):
            with suppress(redis.RedisError, httpx.HTTPError):
                for stage in STAGES:
                    for message in self.site.redis.lrange(keys.CELERY + stage, 0, -1):
                        body = base64.b64decode(json.loads(message)["body"])
                        self.shown["Celery messages"].add((message + body).decode())
                if time.monotonic() - pages_read > 5:
                    pages_read = time.monotonic()
                    self._read_pages(["/"])

    def _read_pages(self, paths):
        with httpx.Client(base_url=f"http://127.0.0.1:{self.site.settings.http_port}", trust_env=False) as browser:
            self.shown["metrics"].update(browser.get(path).text for path in ("/metrics", "/health"))
            browser.post("/login", data={"name": "watcher", "password": self._password})
            self.shown["console pages"].update(browser.get(path).raise_for_status().text for path in paths)
