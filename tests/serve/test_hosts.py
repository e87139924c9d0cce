"""On the same records, every host gives the same regions and the same outcomes."""

import time
from itertools import count

import pytest

from stream_cp import Job
from tests.job.streams import TASKS, config_of, is_event, records, replayed, send, steps
from tests.kafka.conftest import address, client, deploy, java  # noqa: F401
from tests.kafka.deployment import wait_for
from tests.serve.service import Service, write_config


def split(stream, answers):
    pairs = [*zip(stream, answers, strict=True)]
    return tuple(
        [answer for record, answer in pairs if is_event(record) == of_events] for of_events in (True, False)
    )


def path_for(record):
    return "/predict" if is_event(record) else "/label"


@pytest.mark.parametrize("task", TASKS)
def test_a_job_and_the_service_answer_as_a_backtest_does(task, tmp_path):
    expected, stream, job = replayed(task, tmp_path), records(task), Job(config_of(task))
    assert len({each["status"] for each in expected[0]}) > 1
    assert split(stream, [send(job, each) for each in stream]) == expected
    with Service(write_config(tmp_path / "job.toml", config_of(task))) as service:
        answers = []
        for number, step in enumerate(steps(task)):
            path = path_for(step[0])
            answers += service.post(path, step) if number % 3 else [service.post(path, each) for each in step]
        assert split(stream, answers) == expected
        assert service.get("/summary") == job.summary()


@pytest.mark.parametrize("task", TASKS)
def test_a_job_answers_as_a_worker_does(task, deploy):  # noqa: F811
    deployment, stream, job = deploy(task), records(task), Job(config_of(task))
    if task == "anomaly":
        lines = deployment.config.read_text().splitlines()
        deployment.config.write_text(
            "\n".join(each for each in lines if "labels" not in each and "outcomes" not in each)
        )
    sent = [("events" if is_event(each) else "labels", each) for each in stream]
    deployment.send(sent, count(int(time.time() * 1000) - len(sent)))
    deployment.start(*(f"{key}={value}" for key, value in config_of(task).items()))
    wait_for(deployment.caught_up if task != "anomaly" else lambda: len(deployment.read("regions")) == 300)
    assert (deployment.read("regions"), deployment.read("outcomes")) == split(
        stream, [send(job, each) for each in stream]
    )
