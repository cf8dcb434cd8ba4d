"""The listener, against python-hl7's client and a real Redis."""

import asyncio
import resource
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import hl7
import pytest
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hl7.client import MLLPClient
from hl7apy.parser import parse_message
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from afternote.errors import PermanentError
from afternote.hl7.acknowledgements import AckKind, acknowledgement
from afternote.hl7.frames import END, START, Framer
from afternote.intake.reader import NOT_KEPT, read_message
from afternote.programs import free_port
from afternote.server.budget import SPENT
from afternote.server.mllp.listener import mllp_listener
from afternote.settings import Settings
from afternote.store.queues.inbox import AsyncInbox
from tests.messages import document_reference, mdm, obx
from tests.runtime.site import Site, until


@pytest.fixture
def listen():
    """Starts a listener on a thread of its own, and gives its port."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    running = AsyncExitStack()

    async def start(options):
        chosen = Settings(mllp_port=0, **options)
        inbox = AsyncInbox(chosen)
        running.push_async_callback(inbox.close)
        return await running.enter_async_context(mllp_listener(chosen, inbox))

    yield lambda **options: asyncio.run_coroutine_threadsafe(start(options), loop).result()
    asyncio.run_coroutine_threadsafe(running.aclose(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def send(port, *messages):
    """The MSA of each reply."""
    with MLLPClient("127.0.0.1", port) as client:
        client.socket.settimeout(20)
        return [msa(client.send_message(message)) for message in messages]


def msa(reply):
    return tuple(str(field) for field in hl7.parse(reply.strip(b"\x0b\x1c\r").decode()).segment("MSA")[1:3])


def connection(port):
    return socket.create_connection(("127.0.0.1", port), timeout=20)


def replies(sender, count):
    received = b""
    while received.count(END) < count:
        data = sender.recv(65536)
        assert data
        received += data
    return received.split(END)[:-1]


def stored(client):
    return [fields[b"body"] for _, fields in client.xrange("afternote:inbox")]


def asking(accept, application, message_id="M1"):
    return mdm(message_id=message_id, version=f"2.5.1|||{accept}|{application}")


def test_an_acknowledged_message_is_in_the_inbox_byte_for_byte(listen, redis_client):
    messages = [
        mdm("Ménière\x0b", message_id="A"),
        mdm(status="IP", message_id="B"),
        mdm(message_id="C", segments=[obx("a\rb")]),
    ]
    assert send(listen(mllp_source="ehr"), *messages) == [("AA", "A"), ("AA", "B"), ("AA", "C")]
    assert [fields for _, fields in redis_client.xrange("afternote:inbox")] == [
        {b"body": message, b"source": b"ehr"} for message in messages
    ]


def test_an_acknowledged_message_outlives_redis(listen, own_redis):
    assert send(listen(), mdm(message_id="A")) == [("AA", "A")]
    own_redis.kill()
    own_redis.start()
    with redis.Redis.from_url(own_redis.url) as client:
        assert stored(client) == [mdm(message_id="A")]


def test_an_outage_closes_the_connection_with_no_reply_so_that_an_engine_keeps_its_queue(
    listen, own_redis, monkeypatch
):
    monkeypatch.setattr("afternote.server.mllp.listener._OUTAGE_SECONDS", 0.2)
    port = listen()
    own_redis.kill()
    unasked = [asking("NE", "NE", "never"), asking("ER", "NE", "on-error")]
    with connection(port) as engine, connection(port) as silent:
        silent.sendall(b"".join(START + message + END for message in unasked))
        engine.sendall(START + mdm(message_id="A") + END)
        assert is_closed(engine)
        own_redis.start()
        with redis.Redis.from_url(own_redis.url) as client:
            until(lambda: sorted(stored(client)) == sorted(unasked))
    assert send(port, mdm(message_id="A")) == [("AA", "A")]


def test_a_short_outage_is_waited_out(listen, own_redis, monkeypatch):
    monkeypatch.setattr("afternote.server.mllp.listener._OUTAGE_SECONDS", 20)
    with connection(listen()) as engine:
        own_redis.kill()
        engine.sendall(START + mdm(message_id="A") + END)
        own_redis.start()
        assert [msa(reply) for reply in replies(engine, 1)] == [("AA", "A")]


def test_a_site_can_choose_a_negative_reply_and_a_sender_who_cannot_be_told_waits(listen, own_redis):
    port = listen(mllp_outage_reply="reject")
    own_redis.kill()
    with connection(port) as silent:
        silent.sendall(START + asking("SU", "NE", "S") + END)
        assert send(port, mdm(message_id="A"), asking("AL", "NE")) == [("AR", "A"), ("CE", "M1")]
        own_redis.start()
        assert [msa(reply) for reply in replies(silent, 1)] == [("CA", "S")]
    assert send(port, mdm(message_id="A")) == [("AA", "A")]


def test_it_refuses_while_redis_is_full(listen, own_redis):
    with redis.Redis.from_url(own_redis.url) as client:
        client.config_set("maxmemory", 1000)
        assert send(listen(mllp_outage_reply="reject"), mdm(message_id="A")) == [("AR", "A")]
        assert stored(client) == []


@pytest.mark.parametrize(
    ("accept", "application", "success", "failure"),
    [
        ("", "", "AA", "AR"),
        ("AL", "NE", "CA", "CE"),
        ("AL", "AL", "CA", "CE"),
        ("NE", "AL", "AA", "AR"),
        ("ER", "AL", "AA", "CE"),
        ("ER", "NE", None, "CE"),
        ("SU", "", "CA", None),
        ("NE", "NE", None, None),
    ],
)
def test_msh_15_and_16_choose_the_reply(accept, application, success, failure):
    acks = [acknowledgement(asking(accept, application), verdict) for verdict in (AckKind.STORED, AckKind.NOT_STORED)]
    assert [ack and msa(ack)[0] for ack in acks] == [success, failure]


@pytest.mark.parametrize("verdict", AckKind)
@pytest.mark.parametrize("version", ["2.4", "2.5.1"])
def test_an_acknowledgement_is_valid_and_goes_back_to_the_sender(verdict, version):
    ack = parse_message(acknowledgement(mdm(version=version), verdict).decode())
    assert ack.validate()
    assert [field.value for field in (ack.msh.msh_3, ack.msh.msh_5, ack.msh.msh_12)] == ["AFTERNOTE", "EHR", version]


def test_what_is_echoed_stays_within_its_field():
    sent = mdm(message_id="@code@\\F\\\x1c", sender="A^1.2^ISO|B").translate(bytes.maketrans(b"|^", b"!*"))
    header, answer = acknowledgement(sent, AckKind.STORED).split(b"\r")[:-1]
    assert header.startswith(b"MSH!*~\\&!AFTERNOTE!GENERAL!A*1.2*ISO!B!")
    assert answer == b"MSA!AA!@code@\\F\\"


def test_frames_sent_together_are_answered_in_order(listen, redis_client):
    messages = [mdm(message_id=f"M{number}") for number in range(50)]
    with connection(listen()) as sender:
        sender.sendall(b"\r\n".join(START + message + END for message in [b"", *messages]))
        assert [msa(reply)[1] for reply in replies(sender, 50)] == [f"M{number}" for number in range(50)]
    assert stored(redis_client) == messages


def test_many_senders_each_get_their_own_replies(listen, redis_client):
    port = listen()
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda n: send(port, *[mdm(message_id=f"M{n}")] * 5), range(16)))
    assert answers == [[("AA", f"M{n}")] * 5 for n in range(16)]
    assert len(stored(redis_client)) == 80


def test_a_batch_gets_a_batch_of_acknowledgements(listen, redis_client):
    messages = [mdm(message_id="A"), mdm(message_id="B")]
    with MLLPClient("127.0.0.1", listen()) as client:
        reply = client.send_message(b"BHS|^~\\&\r" + b"".join(messages) + b"BTS|2\r")
    assert [str(ack.segment("MSA")) for ack in hl7.parse_batch(reply[1:-2].decode())] == ["MSA|AA|A", "MSA|AA|B"]
    assert stored(redis_client) == messages


def test_a_bad_frame_is_answered_and_the_connection_goes_on(listen, redis_client):
    bad_marks = mdm(message_id="B").replace(b"^~\\&", b"^~&")
    frames = [b"junk", bad_marks, document_reference(), mdm("x" * 5000, message_id="L"), mdm(message_id="A")]
    answers = send(listen(max_message_bytes=2000), *frames)
    assert answers == [("AE", ""), ("AE", "B"), ("AE", ""), ("AE", "L"), ("AA", "A")]
    *before, stand_in, after = stored(redis_client)
    assert (before, after, b"OBX" in stand_in) == ([b"junk", bad_marks], mdm(message_id="A"), False)
    [event] = read_message(stand_in, Settings())
    assert (event.outcome, event.message_id, event.reason) == ("rejected", "L", NOT_KEPT)


def send_and_stop(*each_connections_data, meanwhile=lambda: None):
    """The listener is stopped as soon as the senders have written, before it has accepted their connections."""

    async def run():
        chosen = Settings(mllp_port=0)
        inbox = AsyncInbox(chosen)
        with ExitStack() as stack:
            async with mllp_listener(chosen, inbox) as port:
                for data in each_connections_data:
                    stack.enter_context(connection(port)).sendall(data)
                other = asyncio.create_task(asyncio.to_thread(meanwhile))
        await other
        await inbox.close()

    asyncio.run(run())


@pytest.mark.parametrize("connections", [1, 20])
def test_a_stop_stores_what_senders_who_want_no_reply_have_sent(redis_client, connections):
    messages = [asking("NE", "NE", f"M{number}") for number in range(20)]
    send_and_stop(*(b"".join(START + one + END for one in messages[at::connections]) for at in range(connections)))
    assert sorted(stored(redis_client)) == sorted(messages)


@pytest.mark.parametrize("after", [b"", START + END, START + mdm() + END], ids=["alone", "keep-alive", "wants reply"])
def test_a_stop_waits_for_redis_only_for_a_sender_who_will_not_send_again(own_redis, monkeypatch, after):
    def restart_redis():
        until(lambda: any("since" in line for line in lines), 10)
        own_redis.start()

    monkeypatch.setattr("afternote.server.mllp.listener._CLOSING_SECONDS", 0.2)
    own_redis.kill()
    with capture_logs() as lines:
        send_and_stop(START + asking("NE", "NE") + END + after, START + mdm() + END, meanwhile=restart_redis)
    assert stored(redis.Redis.from_url(own_redis.url)).count(asking("NE", "NE")) == 1
    assert [line["log_level"] for line in lines if "since" in line] == ["error"]


@pytest.mark.parametrize("data", [mdm(), b"POST / HTTP/1.1\r\n\r\n" + START + mdm() + END], ids=["bare", "http"])
def test_another_protocol_is_told_so_and_nothing_is_stored(listen, redis_client, data):
    with connection(listen()) as sender:
        sender.sendall(data)
        assert b"Not in an MLLP frame" in replies(sender, 1)[0]
    assert stored(redis_client) == []


def is_closed(sender):
    try:
        return sender.recv(1) == b""
    except (ConnectionResetError, ssl.SSLError):
        return True


def test_a_stalled_message_loses_its_connection_but_an_idle_sender_does_not(listen, redis_client):
    port = listen(mllp_stall_seconds=0.2)
    with MLLPClient("127.0.0.1", port) as idle, connection(port) as stalled:
        idle.send_message(mdm())
        stalled.sendall(START + mdm())
        assert is_closed(stalled)
        assert msa(idle.send_message(mdm()))[0] == "AA"
    assert len(stored(redis_client)) == 2


def test_many_large_partial_frames_stay_within_the_memory_budget_and_ordinary_messages_go_on(tmp_path):
    with Site(tmp_path, mllp_port=free_port(), http_port=free_port()) as site, ExitStack() as stack:
        server, port, large = site.start("serve"), site.settings.mllp_port, mdm("x" * 31 * 2**20, message_id="L")
        until(lambda: "server started" in site.log.read_text())
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (500 * 2**20,) * 2)
        senders = [stack.enter_context(connection(port)) for _ in range(30)]
        for sender in senders:
            with suppress(ConnectionError):
                sender.sendall(START + large)
        assert send(port, mdm(message_id="A")) == [("AA", "A")]
        taken = []
        for sender in senders:  # which of them found room depends on how their bytes were interleaved
            with suppress(ConnectionError):
                sender.sendall(END)
                if sender.recv(1, socket.MSG_PEEK):
                    taken.append(msa(replies(sender, 1)[0]))
        assert set(taken) == {("AA", "L")}
        assert len(taken) <= 3
        again = stack.enter_context(connection(port))
        again.sendall(START + large + END)
        assert msa(replies(again, 1)[0]) == ("AA", "L")
        assert SPENT in site.log.read_text()


def test_connections_past_the_limit_are_closed(listen, redis_url):
    port = listen(mllp_max_connections=2)
    with ExitStack() as stack:
        clients = [stack.enter_context(MLLPClient("127.0.0.1", port)) for _ in range(2)]
        assert [msa(client.send_message(mdm()))[0] for client in clients] == ["AA", "AA"]
        assert is_closed(stack.enter_context(connection(port)))


def test_a_busy_port_or_a_bad_certificate_is_a_clear_error(listen, redis_url, tmp_path):
    with pytest.raises(PermanentError, match="mllp_certificate_file"):
        listen(mllp_certificate_file=tmp_path / "none.pem")

    async def listen_again(chosen):
        async with mllp_listener(chosen, AsyncInbox(chosen)):
            pass

    with pytest.raises(PermanentError, match=r"cannot listen for MLLP on 127\.0\.0\.1"):
        asyncio.run(listen_again(Settings(mllp_port=listen())))


@pytest.fixture
def certificate(tmp_path):
    """Self-signed, with its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "tls.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return tmp_path / "tls.pem"


def test_tls_can_require_the_senders_certificate(listen, redis_client, certificate):
    port = listen(mllp_certificate_file=certificate, mllp_client_ca_file=certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certificate)
    with context.wrap_socket(connection(port), server_hostname="localhost") as stranger:
        assert is_closed(stranger)
    context.load_cert_chain(certificate)
    with MLLPClient("127.0.0.1", port) as client:
        client.socket = context.wrap_socket(client.socket, server_hostname="localhost")
        assert msa(client.send_message(mdm()))[0] == "AA"
    assert stored(redis_client) == [mdm()]


BODY = st.lists(st.sampled_from([b"a", b"\r", b"\x0b", b"\x1ca", b"MSH", b"\xff"]), max_size=25).map(b"".join)
GAP = st.sampled_from([b"", b"\n", b"noise", END])


@seed(4)
@settings(max_examples=500, deadline=None, database=None)
@given(st.lists(st.tuples(GAP, BODY), max_size=5), st.sets(st.integers(0, 200)))
def test_frames_come_out_the_same_however_tcp_cuts_them(sent, cuts):
    stream = b"".join(gap + START + body + END for gap, body in sent)
    edges = [0, *sorted(cuts), len(stream) + 200]
    framer = Framer(limit=20)
    frames = [frame for start, end in pairwise(edges) for frame in framer.feed(stream[start:end])]
    assert [(frame.body, frame.too_large) for frame in frames] == [(body[:20], len(body) > 20) for _, body in sent]
    assert not framer.within_frame


def test_a_frame_that_its_sender_gave_up_does_not_spoil_the_next():
    assert [frame.body for frame in Framer(5000).feed(START + mdm()[:200] + START + mdm() + END)] == [mdm()]
