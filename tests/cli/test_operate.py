"""The operator's commands, run as a user runs them."""

import csv
import json
import signal
import stat
import subprocess
import sys
from contextlib import chdir
from functools import partial
from unittest import mock

import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from afternote import logs
from afternote.cli import main
from afternote.evaluation.sheet import score_sheet
from afternote.notes import DocumentId
from afternote.store import keys
from afternote.store.failures import list_failures
from afternote.store.status import pause
from tests.messages import mdm
from tests.runtime.site import GOUT, Site, until
from tests.server.served import ask_to_remove, clear_manual_tasks, from_a_test_system


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), sources={"pilot": {"mode": "shadow"}, "default": {}}) as site:
        site.start_worker(1)
        until(lambda: site.status().workers)
        yield site


@pytest.fixture
def site(running):
    clear_manual_tasks(running)
    return running


def run(site, *arguments):
    """In this process, which is quicker than starting one, but without its log."""
    with chdir(site.folder), mock.patch.object(logs, "configure"), capture_logs():
        return CliRunner().invoke(main, arguments, env=site.environment, catch_exceptions=False)


def test_status_gives_the_figures_and_an_exit_code_for_a_monitor(site):
    site.send(mdm(document="S1", confidentiality="R"))
    well = run(site, "status")
    assert (well.exit_code, well.stdout.splitlines()[0]) == (0, "OK: All is well.")
    assert all(word in well.stdout for word in ("backfill", "drafts written", "built-in-", "Latency", "Last refresh"))
    assert run(site, "status", "--worker").exit_code == 0

    site.send(from_a_test_system("S2"))
    troubled = run(site, "status", "--json")
    figures = json.loads(troubled.stdout)
    assert (troubled.exit_code, figures["health"]) == (1, "warning")
    assert [figures[name] for name in ("waiting", "in_progress", "failed")] == [0, 0, 1]
    assert figures["documents_counted"] == site.status().documents_counted > 0


def test_status_is_critical_without_a_worker_redis_or_sound_settings(tmp_path):
    with Site(tmp_path) as site:
        site.put(mdm())
        idle = run(site, "status", "--json")
        assert (idle.exit_code, json.loads(idle.stdout)["waiting"]) == (2, 1)
        assert run(site, "status", "--worker").exit_code == 1
    assert run(site, "status", "--worker").exit_code == 0, "a restart would not bring Redis back"
    down = run(site, "status")
    assert (down.exit_code, "Cannot reach Redis" in down.stdout) == (2, True)
    site.environment["AFTERNOTE_HTTP_PORT"] = "eighty"
    assert run(site, "status").exit_code == 2


def test_a_redis_with_no_disk_is_critical_only_once_a_listener_refuses_senders(tmp_path):
    with Site(tmp_path, ["appendonly no"], http_port=0, mllp_port=0) as site:

        def levels():
            return {
                each["name"]: each["level"] for each in json.loads(run(site, "status", "--json").stdout)["concerns"]
            }

        assert levels() == {"no-workers": "critical", "volatile": "warning"}
        site.start("serve")
        until(lambda: site.redis.keys(f"{keys.DEPTH}*"))
        assert levels() == {"no-workers": "critical", "refusing": "critical"}


def test_watch_follows_changes_until_interrupted(site):
    command = [sys.executable, "-m", "afternote", "status", "--watch", "--json"]
    # A shell's background job ignores Ctrl-C, and its children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, env=site.environment, cwd=site.folder, stdout=subprocess.PIPE, preexec_fn=heed
    ) as watch:
        first = json.loads(watch.stdout.readline())
        pause(site.redis)
        second = json.loads(watch.stdout.readline())
        watch.send_signal(signal.SIGINT)
        watch.communicate(timeout=30)
    assert (first["paused"], second["paused"], watch.returncode) == (False, True, 0)


def test_pause_resume_and_trace(site):
    site.environment["SUDO_USER"] = "carol"
    assert json.loads(site.run("pause").stderr)["who"] == "carol (shell)"
    site.put(mdm(document="P\x1b[31m1", message_id="CONTROL-7", patient="7"))
    assert "waiting to be read, because work is paused" in run(site, "trace", "CONTROL-7").stdout
    assert run(site, "trace", "CONTROL-8").exit_code == 1
    run(site, "resume")
    site.settle()
    history = run(site, "trace", "CONTROL-7").stdout
    assert [line.split()[3] for line in history.splitlines()[2:]] == ["processed", "delivered"]
    assert "\x1b" not in history


def test_failures_are_listed_saved_replayed_and_discarded(site):
    *_, garbled = site.put(*(from_a_test_system(f"F{number}") for number in range(7)), b"not a message")
    site.settle()
    listing = run(site, "failed", "list").stdout
    assert listing.startswith("7 failures: MSH-11")
    assert "and 2 more" in listing
    assert len(run(site, "failed", "list", "--json").stdout.splitlines()) == 8

    run(site, "failed", "save", garbled, "message.bin")
    assert (site.folder / "message.bin").read_bytes() == b"not a message"
    assert "no such failure: 1-1" in run(site, "failed", "replay", garbled, "1-1").stderr
    assert (
        run(site, "failed", "replay", "--cause", "msh-11").stdout
        == "Replayed 7 failures: 0 went through and 7 failed again.\n"
    )
    site.settle()

    assert run(site, "failed", "discard", "--yes").exit_code == 2
    assert run(site, "failed", "discard", garbled, "--yes").stdout == "Discarded 1 failure.\n"
    assert len(list_failures(site.redis)) == site.redis.hlen(keys.FAILED_BODIES) == 7
    assert [outcome for outcome, _ in site.history(garbled)] == ["failed", "skipped"]


def test_removals_are_listed_until_done(site):
    ask_to_remove(site, "DocumentReference/12 (changed by a clinician)", DocumentId("ehr", "D9"))
    assert "DocumentReference/12" in run(site, "removals", "list").stdout
    assert run(site, "removals", "done", "DocumentReference/12", "DocumentReference/13").exit_code == 1
    assert site.status().remove_by_hand == 1
    run(site, "removals", "done", "DocumentReference/12")
    assert site.status().remove_by_hand == 0


def test_erase_removes_one_patient_and_does_not_log_who(site):
    site.send(mdm(document="E1", patient="550077"), mdm(document="E2", patient="550078"))
    erased = site.run("erase", "550077", "--yes")
    assert erased.stdout == "Erased 1 note, 0 messages waiting or failed, and 1 Bundle in the outbox.\n"
    assert "550077" not in erased.stderr
    assert (bool(site.history("E1")), bool(site.history("E2"))) == (False, True)
    assert "nothing is stored" in run(site, "erase", "550077", "--yes").stderr


def test_a_shadow_sample_goes_out_as_a_sheet_and_is_scored_once_marked(site):
    assert "no shadow results" in run(site, "shadow", "export", "sheet.csv").stderr
    site.put(mdm(GOUT, document="007", patient="000123"), mdm("Seen today.", document="008"), source="pilot")
    site.send(mdm(document="LIVE"))
    assert "Wrote 2 notes" in run(site, "shadow", "export", "sheet.csv").stdout
    sheet = site.folder / "sheet.csv"
    assert stat.S_IMODE(sheet.stat().st_mode) == 0o600
    header, *rows = csv.reader(sheet.read_text(encoding="utf-8-sig").splitlines())
    gout, silent = sorted(rows, key=lambda row: row[2])
    assert gout[1:8] == ["pilot", "id 007", "id 000123 (GENERAL)", "2026-03-01", "PN", "1", "Gout"]
    assert silent[6:8] == ["", "(no links)"]

    gout[11] = "central"
    with sheet.open("w", newline="") as out:
        csv.writer(out).writerows([header, gout, silent])
    assert "already exists" in run(site, "shadow", "export", "sheet.csv").stderr
    assert score_sheet(sheet)["precision"] == 1
