"""The Subscription hook, against a real Redis and the independent FHIR server."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from afternote.fhir.client import FhirClient
from afternote.intake.reader import read_message, stand_in
from afternote.server.subscription.hook import mount_hook
from afternote.settings import Settings
from afternote.store.queues.inbox import AsyncInbox
from tests.messages import NOTE, attachment, diagnostic_report, document_reference, notification

LOGIN = {"Authorization": "Bearer s3cret"}


@asynccontextmanager
async def hook(**options):
    settings = Settings(**{"hook_token": "s3cret"} | options)
    inbox, app = AsyncInbox(settings), web.Application()
    mount_hook(app, settings, inbox)
    async with TestClient(TestServer(app)) as client:
        yield client
    await inbox.close()


def status(body=b"", method="POST", path="/hook", headers=LOGIN, **options):
    async def send():
        async with hook(**options) as client:
            return (await client.request(method, path, data=body, headers=headers)).status

    return asyncio.run(send())


def stored(client):
    return [fields[b"body"] for _, fields in client.xrange("afternote:inbox")]


async def arrival(client, count):
    """The ids in the inbox, once there are this many."""
    async with asyncio.timeout(30):
        while client.xlen("afternote:inbox") < count:
            await asyncio.sleep(0.02)
    return sorted(json.loads(body)["id"] for body in stored(client))


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}, {"Authorization": "s3cret"}]
)
def test_a_notification_without_the_token_is_refused(redis_client, headers):
    assert status(document_reference(), headers=headers) == 401
    assert stored(redis_client) == []


@pytest.mark.parametrize("token", [None, " "])
def test_the_hook_is_off_until_it_has_a_token(redis_client, token):
    assert status(document_reference(), headers={"Authorization": "Bearer "}, hook_token=token) == 404


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PUT", "/hook/DocumentReference/D1", document_reference()),
        ("POST", "/hook", document_reference("x" * 2_000_000)),
        ("POST", "/hook/", notification(document_reference(), focus=["DocumentReference/D1"])),
    ],
    ids=["r4", "large", "backport"],
)
def test_a_full_payload_is_stored(redis_client, method, path, body):
    assert status(body, method, path) == 200
    assert stored(redis_client) == [body]


@pytest.mark.parametrize("kind", ["handshake", "heartbeat"])
def test_a_handshake_or_heartbeat_is_answered_and_is_no_note(redis_client, kind):
    assert status(notification(kind=kind)) == 200
    assert stored(redis_client) == []


@pytest.mark.parametrize(
    "request_",
    [
        {"method": "DELETE", "path": "/hook/DocumentReference/D1"},
        {"body": b"{}", "headers": LOGIN | {"X-Medplum-Deleted-Resource": "DocumentReference/D1"}},
    ],
    ids=["r4", "medplum"],
)
def test_a_delete_retracts_the_note(redis_client, request_):
    assert status(**request_) == 200
    (event,) = read_message(stored(redis_client)[0], Settings())
    assert event.retracts == (read_message(document_reference(), Settings())[0].document,)


def test_an_id_only_payload_leads_to_the_note_and_its_binary(redis_client, fhir):
    fhir.put({"resourceType": "Binary", "id": "b1", **attachment(NOTE)})
    fhir.put(json.loads(document_reference(content=[{"attachment": {"url": "Binary/b1"}}], meta=None)))
    assert status(notification(focus=[f"{fhir.url}/DocumentReference/D1"])) == 200
    settings = Settings(fhir_url=fhir.url)

    def fetch(url):
        reply = FhirClient(settings).fetch(url)
        return reply.body, reply.content_type

    assert [event.text for event in read_message(stored(redis_client)[0], settings, fetch=fetch)] == [NOTE]


def test_bad_input_is_refused_with_a_status_that_says_why(redis_client):
    assert status(document_reference(), "PUT", "/hook/DocumentReference/D1", max_message_bytes=100) == 413
    assert status(method="GET") == 405
    assert status() == 409
    assert status(b"<DocumentReference/>") == 400
    assert stored(redis_client) == [stand_in("D1"), b"<DocumentReference/>"]


def test_it_refuses_while_redis_is_down(own_redis, fhir):
    own_redis.kill()
    assert status(document_reference()) == status(fhir_url=fhir.url) == 503


@pytest.mark.parametrize("ping", [b"", notification()], ids=["r4", "backport"])
def test_an_empty_payload_finds_each_changed_note_once(redis_client, fhir, ping):
    def sign(body):
        fhir.put({name: value for name, value in json.loads(body).items() if name != "meta"})

    async def scenario():
        async with hook(fhir_url=fhir.url) as client:
            for body in (*(document_reference(id=id) for id in "ABC"), diagnostic_report(id="R")):
                sign(body)
            assert (await client.post("/hook", data=ping, headers=LOGIN)).status == 200
            assert await arrival(redis_client, 4) == ["A", "B", "C", "R"]
            sign(document_reference(id="A", status="entered-in-error"))
            await client.post("/hook", data=ping, headers=LOGIN)
            assert await arrival(redis_client, 5) == ["A", "A", "B", "C", "R"]

    fhir.configure(page_size=2)
    asyncio.run(scenario())


def test_a_search_keeps_each_value_of_a_repeated_parameter(redis_client, fhir):
    for id, codes in (("both", "ab"), ("one", "b")):
        fhir.put(json.loads(document_reference(id=id, meta=None, category=[{"coding": [{"code": c}]} for c in codes])))

    async def scenario():
        async with hook(fhir_url=fhir.url, hook_poll_searches=["DocumentReference?category=a&category=b"]) as client:
            await client.post("/hook", headers=LOGIN)
            return await arrival(redis_client, 1)

    assert asyncio.run(scenario()) == ["both"]


def test_a_search_that_is_owed_outlasts_an_outage_and_a_restart(redis_client, fhir):
    fhir.put(json.loads(document_reference(meta=None)))
    fhir.down()
    assert status(fhir_url=fhir.url) == 200
    fhir.up()
    fhir.fail(503, on="DocumentReference")
    fhir.fail(403, on="DiagnosticReport", times=None)

    async def restart():
        async with hook(fhir_url=fhir.url):
            return await arrival(redis_client, 1)

    assert asyncio.run(restart()) == ["D1"]
