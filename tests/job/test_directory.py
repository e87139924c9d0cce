"""A job with `state.directory`. Each call is in the file when it returns, so a copy is what a kill leaves."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import zipfile
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from stream_cp import Job
from stream_cp.config import loading
from stream_cp.job import desk, journal
from tests.command import stream_cp, write_json_lines
from tests.golden import cases, label_rules
from tests.job.streams import as_options, config_of, records, send

SAMPLE = Path(__file__).parents[1] / "files" / "stored" / "format-5-directory.zip"
CONFIG, STREAM = config_of("regression"), records("regression")


@pytest.fixture
def killed(tmp_path):
    """Gives a new directory with what a kill would now leave of this one."""
    numbers = count()
    return lambda directory: shutil.copytree(directory, tmp_path / f"copy-{next(numbers)}")


def job_in(directory, config=CONFIG, **options):
    return Job(config | {"state.directory": str(directory)}, **options)


def answer(job, record):
    try:
        return (job.label if record.is_label else job.predict)(record.value or b"null")
    except ValueError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*cases.CASES, *label_rules.CASES])
def test_kills_at_any_call_of_a_messy_stream_change_no_answer(name, tmp_path, killed, monkeypatch):
    monkeypatch.setattr(desk, "BATCH_RECORDS", 7)
    monkeypatch.setattr(journal, "_SHORT_JOURNAL_BYTES", 0)
    if name in cases.CASES:
        settings, stream = cases.CASES[name].all_settings, cases.stream(cases.CASES[name], 0, 120)
    else:
        task, shape, own = label_rules.CASES[name]
        settings, stream = label_rules.settings_of(task, own), label_rules.stream(task, shape, own, 0, 120)
    config, rng, directory = loading.settings(None, settings), random.Random(0), tmp_path / "first"
    unbroken, job = Job(config), job_in(directory, config)
    for record in stream:
        assert answer(job, record) == answer(unbroken, record)
        if rng.random() < 0.03:
            job = job_in(directory := killed(directory), config)
    assert rounded(job.summary()) == rounded(unbroken.summary())


def rounded(summary):
    """A batch adds its corrections last, so its sums depend in the last digit on where batches end."""
    return json.loads(json.dumps(summary), parse_float=lambda text: f"{float(text):.9g}")


def test_answers_outlive_a_kill(tmp_path, killed):
    job = job_in(tmp_path / "state")
    answers = [send(job, each) for each in STREAM]
    after = job_in(killed(tmp_path / "state"))
    assert [send(after, each) for each in STREAM] == answers
    assert after.summary() == job.summary()


def test_frames_outlive_a_kill(tmp_path, killed):
    job, events = job_in(tmp_path / "state"), pd.DataFrame(STREAM[:20])
    regions = job.predict_many(events)
    after = job_in(killed(tmp_path / "state"))
    assert after.summary()["pending"] == 20
    pd.testing.assert_frame_equal(after.predict_many(events), regions)


def test_calls_are_restored_under_the_settings_that_answered_them(tmp_path, killed):
    job = job_in(tmp_path / "state")
    answers = [send(job, each) for each in STREAM[:200]]
    changed = CONFIG | {"calibration.confidence_level": 0.5, "events.prediction": "estimate"}
    after = job_in(killed(tmp_path / "state"), changed)
    assert after.summary()["missed"] == job.summary()["missed"] > 0
    assert after.predict(STREAM[150] | {"estimate": STREAM[150]["prediction"]}) == answers[150]
    assert (
        after.predict({"id": "new", "estimate": 1, "shop": "x", "at": 1_700_000_300})["confidence_level"]
        == 0.5
    )


def test_a_change_that_needs_a_reset_is_refused_until_it_has_one(tmp_path, killed):
    job = job_in(tmp_path / "state")
    for each in STREAM[:100]:
        send(job, each)
    directory, changed = killed(tmp_path / "state"), CONFIG | {"calibration.score": "signed"}
    with pytest.raises(ValueError, match=r"\[\[resets\]\]"):
        job_in(directory, changed)
    summary = job_in(directory, changed | {"resets": [{"name": "signed"}]}).summary()
    assert (summary["pool_size"], summary["pending"]) == (0, 20)


def test_a_write_that_was_cut_short_loses_only_its_own_call(tmp_path, killed):
    job, lengths = job_in(tmp_path / "state"), []
    for each in STREAM[:3]:
        job.predict(each)
        lengths.append((tmp_path / "state" / journal.FILE_NAME).stat().st_size)
    for length, filler in [(each, b"") for each in range(lengths[1], lengths[2], 7)] + [
        (lengths[1] + 20, bytes(999))
    ]:
        path = killed(tmp_path / "state") / journal.FILE_NAME
        path.write_bytes(path.read_bytes()[:length] + filler)
        assert job_in(path.parent).summary()["events"] == 2


def test_damage_before_the_end_is_refused_with_a_remedy_that_works(tmp_path, killed):
    job = job_in(tmp_path / "my state")
    for each in STREAM[:3]:
        job.predict(each)
    path = killed(tmp_path / "my state").rename(tmp_path / "a copy") / journal.FILE_NAME
    path.write_bytes(path.read_bytes().replace(b'"e1"', b'"e7"'))
    with pytest.raises(ValueError, match="is damaged at byte") as refusal:
        job_in(path.parent)
    subprocess.run(str(refusal.value).rpartition("run: ")[2], shell=True, check=True)
    assert job_in(path.parent).summary()["events"] == 1


def test_a_full_disk_fails_the_call_and_loses_nothing(tmp_path):
    job, reference = job_in(tmp_path), Job(CONFIG)
    for each in STREAM[:100]:
        assert send(job, each) == send(reference, each)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / journal.FILE_NAME).stat().st_size + 10, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            send(job, STREAM[100])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert job.summary() == reference.summary()
    assert [send(job, each) for each in STREAM[100:]] == [send(reference, each) for each in STREAM[100:]]


def test_a_directory_that_is_removed_fails_calls_and_is_written_again_at_the_end(tmp_path):
    with Job(CONFIG | {"state.directory": tmp_path / "state"}) as job:
        job.predict(STREAM[0])
        shutil.rmtree(tmp_path / "state")
        with pytest.raises(OSError, match="removed"):
            job.predict(STREAM[1])
    assert job_in(tmp_path / "state").summary()["events"] == 1


def test_a_second_job_is_refused_until_the_first_is_closed(tmp_path):
    with job_in(tmp_path), pytest.raises(ValueError, match="in use by another job"):
        job_in(tmp_path)
    job_in(tmp_path).close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_neither_use_the_job_nor_hold_its_directory(tmp_path):
    job, (reading, writing), (waiting, ending) = job_in(tmp_path), os.pipe(), os.pipe()
    if not (child := os.fork()):
        try:
            job.predict(STREAM[0])
        except RuntimeError as error:
            os.write(writing, str(error).encode())
        finally:
            os.write(writing, b".")
            os.read(waiting, 1)
            os._exit(0)
    try:
        assert b"forked" in os.read(reading, 999)
        job.close()
        assert job_in(tmp_path).summary()["events"] == 0
    finally:
        os.write(ending, b".")
        os.waitpid(child, 0)


def test_the_command_state_reads_a_running_job_by_its_config_its_directory_or_its_file(tmp_path):
    job, config = job_in(tmp_path / "state"), tmp_path / "job.toml"
    for each in STREAM:
        send(job, each)
    config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in CONFIG.items()))
    sources = [config, f"--set=state.directory={tmp_path / 'state'}"], [tmp_path / "state"]
    found = [json.loads(stream_cp("state", *each, "--json").stdout) for each in sources]
    summary = job.summary()
    for each in found:
        assert (each["events"], each["pending"], each["verdict"]) == (300, 20, summary["verdict"])
        assert sum(pool["pool_size"] for pool in each["pools"]) == summary["pool_size"]


def test_a_backtests_state_starts_a_job_warm(tmp_path):
    data, state = write_json_lines(tmp_path / "in.jsonl", STREAM[:-20]), tmp_path / "backtest.state"
    stream_cp("replay", data, *as_options(CONFIG), f"--state={state}")
    unbroken, event = Job(CONFIG), STREAM[0] | {"id": "new", "at": 1_700_001_000}
    for each in STREAM[:-20]:
        send(unbroken, each)
    expected = unbroken.predict(event)
    assert (
        Job(CONFIG, warm_start=state).predict(event)
        == Job(CONFIG, warm_start=data).predict(event)
        == expected
    )
    with pytest.raises(ValueError, match="score"):
        Job(CONFIG | {"calibration.score": "signed"}, warm_start=state)

    (tmp_path / "state").mkdir()
    shutil.copy(state, tmp_path / "state" / journal.FILE_NAME)
    with job_in(tmp_path / "state") as job:
        assert (job.predict(event), job.summary()["events"]) == (expected, 301)
    assert Job(CONFIG, warm_start=tmp_path / "state").predict(event) == expected


def test_a_backtest_goes_on_from_a_job_only_once_that_is_closed(tmp_path):
    data = write_json_lines(tmp_path / "in.jsonl", STREAM[100:])
    command = "replay", data, *as_options(CONFIG), f"--state={tmp_path / journal.FILE_NAME}", "--json"
    with job_in(tmp_path) as job:
        for each in STREAM[:100]:
            send(job, each)
        assert "start that job, and stop it" in stream_cp(*command, status=1).stderr
    assert json.loads(stream_cp(*command).stdout)["joined"] == 280


def test_no_secret_is_stored(tmp_path):
    job_in(tmp_path, CONFIG | {"kafka.options": {"sasl_plain_password": "hunter2"}}).close()
    assert b"hunter2" not in (tmp_path / journal.FILE_NAME).read_bytes()


def test_the_stored_sample_opens_whole(tmp_path):
    """It is of a job that was killed, with a snapshot, a delta and some calls."""
    with zipfile.ZipFile(SAMPLE) as archive:
        archive.extractall(tmp_path)
    sample = json.loads((tmp_path / "sample.json").read_text())
    job = job_in(tmp_path, sample["config"])
    assert {name: job.summary()[name] for name in sample["counts"]} == sample["counts"]
    assert [send(job, each) for each in sample["records"]] == sample["answers"]
    assert job.summary()["duplicate_events"] == job.summary()["duplicate_labels"] == 0
