"""A site with a real `afternote serve`, and ways to use its console."""

import re

import httpx

from afternote.programs import free_port
from afternote.store import keys
from afternote.store.removals import ask_removal
from afternote.store.transaction import transact
from tests.messages import mdm
from tests.runtime.site import Site, until

PASSWORD = "a long enough password"
USERS = dict.fromkeys(("alice", "bob"), PASSWORD)


class Served(Site):
    def __init__(self, folder, redis_config=(), **settings):
        ports = {"http_port": free_port(), "mllp_port": free_port()}
        super().__init__(folder, redis_config, **{"console_users": USERS} | ports | settings)
        self.url = f"http://127.0.0.1:{self.settings.http_port}"

    def serve(self):
        started = self.logged("server started")
        process = self.start("serve")
        until(lambda: self.logged("server started") != started or process.poll() is not None)
        assert process.poll() is None, self.log.read_text()
        return process

    def logged(self, event):
        return [line for line in self.log_lines() if line["event"] == event] if self.log.exists() else []

    def client(self):
        return httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)

    def get(self, path, **options):
        with self.client() as client:
            return client.get(path, **options)

    def log_in(self, name="alice"):
        """A client with a session, and the token that its forms carry."""
        client = self.client()
        page = client.post("/login", data={"name": name, "password": PASSWORD}, follow_redirects=True)
        return client, re.search(r'name="csrf_token" value="([^"]+)"', page.text)[1]


def clear_manual_tasks(site):
    site.redis.delete(keys.PAUSED, keys.FAILURES, keys.FAILED_BODIES, keys.BY_HAND)
    site.settle()


def from_a_test_system(document):
    return mdm(document=document, processing="T")


def ask_to_remove(site, resource, document):
    transact(site.redis, lambda transaction: ask_removal(transaction, resource, document))
