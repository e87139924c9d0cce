"""What deploy/ holds, put through the programs that read it. Nothing here starts a container."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from stream_cp.config.loading import load
from stream_cp.kafka.worker import Worker
from stream_cp.monitoring.findings import FINDERS
from stream_cp.monitoring.verdict import GRADES
from tests.kafka.conftest import need
from tests.kafka.prometheus import DEPLOY, write_rules
from tests.pages import blocks

RULES = (DEPLOY / "prometheus" / "rules.yaml").read_text()
ALERTS = re.findall(r"- alert: (\w+)", RULES)


def output(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_promtool_accepts_the_rules_and_every_alert_has_a_case(tmp_path):
    need("promtool")
    write_rules(tmp_path)
    cases = Path(shutil.copy(Path(__file__).with_name("alerts.yaml"), tmp_path))
    output("promtool", "check", "rules", "--lint-fatal", "rules.yml", cwd=tmp_path)
    output("promtool", "test", "rules", cases.name, cwd=tmp_path)
    output("promtool", "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    assert set(re.findall(r"StreamCp\w+", cases.read_text())) == set(ALERTS)


def test_the_runbooks_own_rules_make_one_job_wanted_and_retire_another(tmp_path):
    need("promtool")
    write_rules(tmp_path)
    (shown,) = blocks((DEPLOY.parent / "docs" / "operations.md").read_text(), "yaml")
    (tmp_path / "own.yml").write_text(shown)
    gone = {"series": 'stream_cp_ready{job="retired/stream-cp"}', "values": "1 stale"}
    wanted = {"labels": '{job="scoring/stream-cp"}', "value": 1}
    firing = {
        "expr": 'sum by (job) (ALERTS{alertstate="firing"})',
        "eval_time": "10m",
        "exp_samples": [wanted],
    }
    case = {"interval": "1m", "input_series": [gone], "promql_expr_test": [firing]}
    (tmp_path / "case.json").write_text(json.dumps({"rule_files": ["own.yml", "rules.yml"], "tests": [case]}))
    output("promtool", "test", "rules", "case.json", cwd=tmp_path)


def test_each_alert_links_to_its_entry_in_the_runbook():
    manual = (DEPLOY.parent / "docs" / "operations.md").read_text()
    assert re.findall(r"^### (StreamCp\w+)", manual, re.MULTILINE) == ALERTS
    assert re.findall(r"runbook_url: (.*)", RULES) == [
        f"docs/operations.md#{name.lower()}" for name in ALERTS
    ]


def test_the_runbook_gives_each_finding_the_alert_that_reads_it_or_a_reason_for_none():
    manual = (DEPLOY.parent / "docs" / "operations.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| (?:\[(StreamCp\w+)\]|none: )", manual, re.MULTILINE)
    documented = {code: alert for codes, alert in rows for code in re.findall(r"\w+", codes)}
    alerting = {
        code: rule.split()[0]
        for rule in RULES.split("- alert: ")[1:]
        for codes in re.findall(r'code=~?"(.*?)"', rule)
        for code in codes.split("|")
    }
    assert documented == dict.fromkeys(FINDERS, "") | alerting
    assert alerting.keys() <= FINDERS.keys()


def test_the_rules_and_the_dashboard_grade_as_the_verdict_does():
    dashboard = (DEPLOY / "grafana" / "dashboard.json").read_text()
    broken = "|".join(code for code, (grade, _) in FINDERS.items() if grade == "broken")
    assert f'code=~"{broken}"' in RULES
    assert all(f'"options": "{grade}"' in dashboard for grade in GRADES[1:])


def test_compose_publishes_on_loopback_only_and_its_worker_config_loads(monkeypatch):
    need("docker-compose")
    model = json.loads(output("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json"))
    services, worker = model["services"].values(), model["services"]["worker"]
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    assert all(
        Path(volume["source"]).exists() for service in services for volume in service.get("volumes", [])
    )

    for name, value in worker["environment"].items():
        monkeypatch.setenv(name, value)
    (volume,), (_, path, _, override) = worker["volumes"], worker["command"]
    config = load(Path(path.replace(volume["target"], volume["source"])), [override])
    Worker(config)  # checks all that needs no broker
    assert (
        f"port: {config.metrics.host_and_port()[1]}" in (DEPLOY / "prometheus" / "prometheus.yml").read_text()
    )


def test_kustomize_builds_and_its_config_loads_with_what_the_pod_is_given(monkeypatch):
    need("kustomize")
    built = output("kustomize", "build", DEPLOY)
    kinds = {"ConfigMap", "Deployment", "PrometheusRule", "Secret", "Service", "ServiceMonitor"}
    assert set(re.findall(r"^kind: (\w+)", built, re.MULTILINE)) == kinds
    assert re.findall(r"- alert: (\w+)", built) == ALERTS

    for name in re.findall(r"^  ([A-Z_]+): |- name: ([A-Z_]+)$", built, re.MULTILINE):
        monkeypatch.setenv("".join(name), "127.0.0.1")
    override = re.search(r"metrics\.address=\S+", built)[0].replace("$(POD_IP)", os.environ["POD_IP"])
    config = load(DEPLOY / "kubernetes" / "config.toml", [override])
    Worker(config)
    assert f"containerPort: {config.metrics.host_and_port()[1]}" in built


def test_the_disk_component_gives_each_worker_a_volume_for_its_state(tmp_path):
    need("kustomize")
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    (overlay := tmp_path / "overlay").mkdir()
    (shown,) = blocks((DEPLOY.parent / "docs" / "disk.md").read_text(), "yaml")
    (overlay / "kustomization.yaml").write_text(shown)
    built = output("kustomize", "build", overlay)
    assert {"StatefulSet", "Deployment"} & {*re.findall(r"^kind: (\w+)", built, re.MULTILINE)} == {
        "StatefulSet"
    }
    directory = re.search(r"- --set\s+- state\.directory=(\S+)", built)[1]
    volume = re.search(rf"mountPath: {directory}\s+name: (\w+)", built)[1]
    assert re.search(rf"volumeClaimTemplates:\s+- metadata:\s+name: {volume}\n", built)
    assert "storage: 100Gi" in built
    assert "strategy:" not in built
    group = re.search(r"USER \d+:(\d+)", (DEPLOY / "Dockerfile").read_text())[1]
    assert f"fsGroup: {group}" in built
