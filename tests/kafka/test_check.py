"""`stream-cp check` on a real broker. tests/monitoring/test_findings.py has the judgements."""

import json

from tests.command import stream_cp
from tests.kafka.broker import free_port
from tests.kafka.conftest import on_both_clients
from tests.kafka.deployment import labelled, wait_for


def check(deployment, *arguments, status=0):
    return " ".join(stream_cp("check", deployment.config, *arguments, status=status).stdout.split())


@on_both_clients
def test_it_reads_the_newest_records_and_leaves_no_trace(deploy):
    deployment = deploy(partitions=2)
    deployment.send([("events", b"old and bad"), *labelled(range(500))])

    def traces():
        with deployment.admin() as admin:
            names = [*admin.list_topics(), *(group["group_id"] for group in admin.list_groups())]
        ends = [deployment.offsets(role) for role in ("events", "labels", "regions", "outcomes")]
        return sorted(name for name in names if deployment.group in name), ends

    before, said = traces(), check(deployment, "--records", 200)
    assert f"the newest 200 in {deployment.topic('events')}: 200 events, 0 labels, 0 rejected" in said
    assert "All 200 labels with an event are on its partition" in said
    assert traces() == before


def test_it_fails_on_keys_that_disagree_and_on_a_missing_topic(deploy):
    deployment = deploy(partitions=2)
    deployment.send(labelled(range(200)), key=lambda role, record: f"{record['id']}{role}".encode())
    said = check(deployment, "--set", f"output.topic={deployment.topic('absent')}", status=1)
    assert "of 200 labels are on another partition" in said
    assert f"No such topic: {deployment.topic('absent')}" in said


@on_both_clients
def test_it_names_a_broker_that_does_not_answer(deploy, client):
    nowhere = f"127.0.0.1:{free_port()}"
    settings = ["--set", f"kafka.bootstrap_servers={nowhere}"]
    if client == "kafka-python":
        settings += ["--set", "kafka.options.bootstrap_timeout_ms=300"]
    assert f"cannot reach {nowhere}" in stream_cp("check", deploy().config, *settings, status=1).stderr


def test_json_logs_are_json_to_the_last_line(deploy):
    worker = deploy().start("output.topic=absent", arguments=["--json-logs"])
    wait_for(lambda: worker.process.poll() == 1)
    first, *_, last = map(json.loads, worker.log.splitlines())
    assert (first["level"], last["level"]) == ("info", "error")
    assert last["message"].startswith("no such topic: absent")


def test_it_refuses_an_option_that_only_a_writer_would(deploy):
    settings = ["--set", "kafka.client=confluent", "--set", "kafka.options.delivery.timeout.ms=120000"]
    assert "transaction.timeout.ms" in stream_cp("check", deploy().config, *settings, status=2).stderr
