"""The demo's tour: sends one example through the running worker, and reads what came of it from the outbox."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from afternote.demo.notes import Example
from afternote.demo.site import Site
from afternote.errors import PermanentError
from afternote.links import Page
from afternote.store.history import trace
from afternote.store.queues.outbox import read_bundles
from afternote.store.reviews.queue import all_waiting, waiting_ids
from afternote.store.status import read_status

Bundle = dict[str, Any]


class OutboxRequest(Struct, frozen=True):
    """A CommunicationRequest, as the outbox has it."""

    status: str
    pages: list[Page]


class Result(Struct, frozen=True):
    reason: str
    bundles: list[Bundle]
    requests: list[OutboxRequest]
    held: list[Page]


def send_example(site: Site, example: Example) -> Result:
    def is_settled() -> bool:
        status = read_status(site.redis)
        return not status.waiting and not status.in_progress

    before = len(read_bundles(site.redis))
    waiting = set(waiting_ids(site.redis))
    entry = site.inbox.put(example.path.read_bytes())
    site.wait_until(is_settled)
    line = trace(site.redis, site.settings, entry)[-1].line
    if line.outcome == "failed":
        raise PermanentError(f"{example.file} failed: {line.reason}")
    bundles = [msgspec.json.decode(bundle) for bundle in read_bundles(site.redis)[before:]]
    resources = [entry["resource"] for bundle in bundles for entry in bundle["entry"]]
    requests = [_request(each) for each in resources if each["resourceType"] == "CommunicationRequest"]
    held = [link.question.page for link in all_waiting(site.redis, site.settings) if link.id not in waiting]
    return Result(line.reason, bundles, requests, held)


def save(content: bytes, file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        raise PermanentError(f"cannot write {file}: {error.strerror}") from None


def _request(resource: dict[str, Any]) -> OutboxRequest:
    attachments = [part["contentAttachment"] for part in resource.get("payload", ()) if "contentAttachment" in part]
    return OutboxRequest(resource["status"], [Page(each["url"], each["title"]) for each in attachments])
