"""The deployment files, read by the real tools. No container is run."""

import json
import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import click
import kubernetes_validate
import pytest
import yaml

from afternote import __version__, programs
from afternote.cli import main
from afternote.settings import Settings
from afternote.settings.intake import Source
from afternote.store.connection import check_redis
from tests.runtime.site import Site

ROOT = Path(__file__).resolve().parents[2]
RUNBOOK = (ROOT / "docs/operations.md").read_text()
FILES = [ROOT / "docker-compose.yml", *(file for file in (ROOT / "deploy").rglob("*") if file.is_file())]
ROUTES = re.findall(r'add_get\("(.+?)"', (ROOT / "worker/afternote/server/monitoring.py").read_text())


def compose_config(folder, **variables):
    """In `folder`, where there is no .env."""
    program = programs.install("docker-compose") / "bin/docker-compose"
    options = ["-f", ROOT / "docker-compose.yml", "--project-directory", folder, "--profile", "*"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run([program, *options, "config", "--format", "json"], env=environment, capture_output=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    (folder / "deploy").symlink_to(ROOT / "deploy")
    (folder / ".env").write_text("REDIS_PASSWORD=s3cret\nAFTERNOTE_CONSOLE_USERS__ALICE=long-enough-password\n")
    config = compose_config(folder)
    assert config.returncode == 0, config.stderr
    parsed = json.loads(config.stdout)
    assert parsed["networks"]["private"]["internal"]
    return parsed["services"]


@pytest.fixture(scope="module")
def manifests():
    built = subprocess.check_output([programs.install("kustomize") / "bin/kustomize", "build", ROOT / "deploy"])
    return list(yaml.safe_load_all(built))


@pytest.fixture(scope="module")
def pods(manifests):
    return {
        each["metadata"]["name"]: each["spec"]["template"]["spec"] for each in manifests if "template" in spec(each)
    }


def spec(manifest):
    return manifest.get("spec", {})


def assert_command(words):
    """The command and its options exist."""
    command, context = main, click.Context(main)
    while isinstance(command, click.Group) and words:
        command, words = command.get_command(context, words[0]), words[1:]
        assert command
    options = {option for parameter in command.params for option in parameter.opts}
    assert {word for word in words if word.startswith("--")} <= options


def test_compose_has_no_default_secret(tmp_path):
    refused = compose_config(tmp_path)
    assert (refused.returncode, b"REDIS_PASSWORD" in refused.stderr) == (1, True)


def test_compose_publishes_only_to_loopback_and_never_the_stores(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    for name in ("redis", "opensearch"):
        assert ("ports" in services[name], list(services[name]["networks"])) == (False, ["private"])
    profiles = {name: service["profiles"] for name, service in services.items() if "profiles" in service}
    assert profiles == {"hapi": ["hapi"], "prometheus": ["prometheus"]}
    mounts = [volume for service in services.values() for volume in service.get("volumes", ())]
    assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def test_compose_keeps_no_queries_in_opensearch(services):
    environment = services["opensearch"]["environment"]
    for metric in ("latency", "cpu", "memory"):
        assert environment[f"search.insights.top_queries.{metric}.enabled"] == "false"


def test_the_image_gets_the_notice_and_the_pinned_versions():
    copied = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    licences = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["license-files"]
    assert {"LICENSE", "NOTICE"} <= set(licences) <= copied
    [pins] = re.findall(r"pip install .*--constraint /source/(\S+)", (ROOT / "deploy/Dockerfile").read_text())
    assert pins in copied


def test_composes_environment_makes_valid_settings_on_the_published_ports(services, monkeypatch):
    for name, value in services["server"]["environment"].items():
        monkeypatch.setenv(name, value)
    settings = Settings()
    assert settings.redis_url.get_secret_value() == "redis://:s3cret@redis:6379/0"
    assert list(settings.console_users) == ["alice"]
    assert {port["target"] for port in services["server"]["ports"]} == {settings.http_port, settings.mllp_port}
    assert f'"server:{settings.http_port}"' in (ROOT / "deploy/prometheus/prometheus.yml").read_text()


def test_redis_starts_on_the_shipped_configuration_and_passes_our_checks(tmp_path):
    with Site(tmp_path, ["appendonly no", "appendfsync no", f"include {ROOT / 'deploy/redis.conf'}"]) as site:
        assert check_redis(site.redis) == []
        assert site.redis.config_get("appendfsync", "maxmemory") == {"appendfsync": "always", "maxmemory": str(2**32)}


def test_manifests_follow_the_kubernetes_schemas(manifests, pods):
    for manifest in manifests:
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
    assert "Secret" not in {manifest["kind"] for manifest in manifests}
    assert pods["worker"]["containers"][0]["image"].endswith(f":{__version__}")


def test_every_pod_has_probes_and_runs_as_an_ordinary_user(pods):
    assert set(pods) == {"redis", "server", "worker"}
    for pod in pods.values():
        assert pod["securityContext"]["runAsNonRoot"]
        assert all("livenessProbe" in container for container in pod["containers"])
    assert f"\nUSER {pods['worker']['securityContext']['runAsUser']}:" in (ROOT / "deploy/Dockerfile").read_text()


@pytest.mark.parametrize("name", ["server", "worker"])
def test_a_replaced_pod_keeps_its_library(manifests, pods, name):
    [owner] = [each for each in manifests if each["kind"] == "StatefulSet" and each["metadata"]["name"] == name]
    [home] = re.findall(r"AFTERNOTE_HOME=(\S+)", (ROOT / "deploy/Dockerfile").read_text())
    [volume] = [mount["name"] for mount in pods[name]["containers"][0]["volumeMounts"] if mount["mountPath"] == home]
    assert volume in {claim["metadata"]["name"] for claim in spec(owner)["volumeClaimTemplates"]}


def test_a_stopping_server_may_wait_for_redis_to_restart(services, pods):
    assert pods["server"]["terminationGracePeriodSeconds"] == 600
    assert services["server"]["stop_grace_period"] == "10m0s"


def test_every_command_named_exists(services, pods):
    [worker], [server] = pods["worker"]["containers"], pods["server"]["containers"]
    probes = [services["worker"]["healthcheck"]["test"][2:], worker["livenessProbe"]["exec"]["command"][1:]]
    run = [services["worker"]["command"], services["server"]["command"], worker["args"], server["args"]]
    documented = re.findall(r"(?:`|^|exec worker )afternote ([^`#\n]+)", RUNBOOK, re.M)
    assert len(documented) > 15
    for words in (*probes, *run, *map(shlex.split, documented)):
        assert_command(words)


@pytest.mark.parametrize("file", [*FILES, ROOT / "docs/operations.md"], ids=lambda file: file.name)
def test_every_setting_and_health_check_named_exists(file):
    text = file.read_text()
    named = {name.partition("__")[0].lower() for name in re.findall(r"AFTERNOTE_(\w+)", text)}
    assert named <= set(Settings.model_fields)
    assert set(re.findall(r"(?<!_cluster)/health[/\w]*", text)) <= set(ROUTES)


def test_the_runbook_and_the_sample_settings_name_only_real_settings():
    named = set(re.findall(r"`((?!afternote_)[a-z]+(?:_[a-z]+)+)`", RUNBOOK))
    assert named <= {*Settings.model_fields, *Source.model_fields}
    sample = re.sub(r"^# (?=\w+ =|\[)", "", (ROOT / "deploy/config/afternote.toml").read_text(), flags=re.M)
    assert Settings(**tomllib.loads(sample)).source("any").mode == "shadow"


def test_the_runbook_covers_each_alert():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert re.findall(r"^\| (Afternote\w+)", RUNBOOK, re.M) == alerts
