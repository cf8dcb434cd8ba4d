"""Metrics and health checks, over real workers and a real Prometheus."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from afternote import programs
from afternote.store import keys
from tests.messages import mdm
from tests.runtime.site import until
from tests.server.served import Served, from_a_test_system

ROOT = Path(__file__).resolve().parents[2]
RULES = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("site"), fhir_drafts=True) as site:
        site.start_worker(1)
        site.start_worker(1)
        site.serve()
        until(lambda: len(site.status().workers) == 2)
        site.put(*(mdm(document=f"D{number}", patient=str(number)) for number in range(200)))
        site.put(mdm(document="DRAFT", status="DI"), mdm(document="HELD", confidentiality="R"), from_a_test_system("T"))
        site.settle()
        yield site


def metrics(site, **options):
    families = text_string_to_metric_families(site.get("/metrics", **options).text)
    return {":".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}


def health(site):
    return [site.get(path).status_code for path in ("/health", "/health/ready", "/health/live")]


def test_metrics_are_exact_across_workers(site):
    expected = {
        "afternote_workers": 2,
        "afternote_messages_total": 203,
        "afternote_notes_total:processed": 201,
        "afternote_notes_total:unsigned": 1,
        "afternote_deliveries_total:delivered": 201,
        "afternote_drafts_total": 1,
        "afternote_failed": 1,
        "afternote_latency_seconds_count": 201,
        "afternote_latency_seconds_bucket:+Inf": 201,
        "afternote_documents_counted": 201,
        "afternote_waiting:live": 0,
        "afternote_accepting": 1,
    }
    assert expected.items() <= metrics(site).items()


def test_a_failure_needs_attention_but_is_no_outage(site):
    assert site.get("/health").json() == {"health": "warning", "concerns": ["failures"]}
    assert health(site) == [200, 200, 200]


def test_metrics_keep_their_names_and_the_alert_rules_use_no_others(site):
    assert site.run("stats", "refresh").returncode == 0
    exported = set(re.findall(r"^# TYPE (\w+)", site.get("/metrics").text, re.M))
    for file in (ROOT / "deploy/prometheus").glob("alerts*"):
        assert set(re.findall(r"afternote_\w+", file.read_text())) <= exported
    assert set((ROOT / "tests/server/metric_names.txt").read_text().split()) == exported


def test_prometheus_scrapes_the_server_and_raises_the_one_alert_that_is_due(site, tmp_path):
    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "250ms"}
    config["rule_files"] = [str(ROOT / "deploy/prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [site.url.removeprefix("http://")]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{programs.free_port()}"
    command = [programs.install("prometheus") / "bin/prometheus", f"--web.listen-address={address}"]
    site.processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))

    def evaluated():
        try:
            answer = httpx.get(f"http://{address}/api/v1/rules", trust_env=False).raise_for_status()
        except httpx.HTTPError:
            return None
        rules = [rule for group in answer.json()["data"]["groups"] for rule in group["rules"]]
        return [rule["name"] for rule in rules if rule["alerts"]] == ["AfternoteFailures"] and rules

    assert [rule["health"] for rule in until(evaluated)] == ["ok"] * len(RULES)


def test_health_follows_the_work_and_not_the_process(tmp_path):
    login = {"headers": {"Authorization": "Bearer s3cret"}}
    with Served(tmp_path, metrics_token="s3cret", backlog_alert_seconds=0.001) as site:
        site.put(mdm())
        site.serve()
        assert site.get("/health").json() == {"health": "critical", "concerns": ["no-workers", "backlog"]}
        assert health(site) == [503, 200, 200]
        assert site.get("/metrics").status_code == 401
        assert site.redis.get(until(lambda: site.redis.keys(f"{keys.DEPTH}*"))[0]) == b"1"

        site.redis.config_set("maxmemory", 1)
        until(lambda: health(site) == [503, 503, 200])
        assert "Redis is full" in site.get("/health/ready").text
        assert "refusing" in site.get("/health").json()["concerns"]
        assert {"afternote_accepting": 0, "afternote_redis_up": 1}.items() <= metrics(site, **login).items()

        site.server.kill()
        assert health(site) == [503, 503, 200]
        assert metrics(site, **login)["afternote_redis_up"] == 0
        assert "afternote_failed" not in metrics(site, **login)
