import gzip

from click.testing import CliRunner

from afternote.cli import main
from afternote.settings import Settings
from afternote.store.connection import connect
from tests.messages import document_reference, mdm


def submit(*arguments):
    return CliRunner().invoke(main, ["submit", *map(str, arguments)])


def test_files_and_folders_are_split_into_messages(redis_client, tmp_path):
    (folder := tmp_path / "export").mkdir()
    (folder / "notes.ndjson.gz").write_bytes(gzip.compress(document_reference() + b"\n" + document_reference(id="D2")))
    (folder / ".DS_Store").write_bytes(b"junk")
    (tmp_path / "batch.hl7").write_bytes(mdm() + mdm(document="D2"))
    assert submit("--source", "ward", tmp_path / "batch.hl7", folder).output == "Submitted 4 messages.\n"
    entries = [fields for _, fields in redis_client.xrange("afternote:inbox")]
    assert [(fields[b"body"][:3], fields[b"source"]) for fields in entries] == [(b"MSH", b"ward")] * 2 + [
        (b'{"r', b"ward")
    ] * 2


def test_an_unreadable_file_is_named_and_the_rest_go_on(redis_client, tmp_path):
    (tmp_path / "a.hl7.gz").write_bytes(b"not gzip")
    (tmp_path / "b.hl7").write_bytes(mdm())
    result = submit("--backfill", tmp_path / "a.hl7.gz", tmp_path / "b.hl7")
    assert (result.exit_code, "a.hl7.gz" in result.stderr, redis_client.xlen("afternote:backfill")) == (1, True, 1)


def test_a_full_redis_with_no_worker_is_reported_and_not_waited_for(own_redis, tmp_path):
    (tmp_path / "a.hl7").write_bytes(mdm())
    connect(Settings()).config_set("maxmemory", 1)
    result = submit(tmp_path / "a.hl7")
    assert (result.exit_code, "Redis is full" in result.stderr) == (1, True)


def test_a_bare_note_is_kept_and_its_sender_told_that_it_will_fail(redis_client, tmp_path):
    (tmp_path / "note.txt").write_text("Assessment: Asthma.")
    (tmp_path / "note.hl7").write_bytes(mdm())
    result = submit(tmp_path / "note.txt", tmp_path / "note.hl7")
    [warning] = result.stderr.splitlines()
    assert ("note.txt is neither HL7" in warning, redis_client.xlen("afternote:inbox")) == (True, 2)


def test_a_gzip_bomb_is_refused_and_its_text_is_not_stored(redis_client, tmp_path):
    (tmp_path / "a.hl7.gz").write_bytes(gzip.compress(mdm()[:-1]) + gzip.compress(b"a" * 2**20) * 200)
    result = submit(tmp_path / "a.hl7.gz")
    assert (result.exit_code, "max_message_bytes" in result.stderr) == (1, True)
    assert all(len(fields[b"body"]) < 1000 for _, fields in redis_client.xrange("afternote:inbox"))
