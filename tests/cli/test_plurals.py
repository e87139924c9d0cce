"""Each command on an input of one row: a count of 1 takes the singular."""

import re

import pytest

from tests.cli.in_process import in_process
from tests.command import write_json_lines

ROWS = {
    "classification": {"prediction": 0.7, "label": 1},
    "regression": {"prediction": 1, "label": 2},
    "anomaly": {"prediction": 1},
    "multilabel": {"prediction": {"cat": 0.5}, "label": ["cat"]},
}
ONE_OF_MANY = re.compile(
    r"(?<![\d.,])1 (?:\w+ )?(?:record|event|label|score|prediction|pool|region|row|partition)s\b"
)


def said_by(*arguments):
    said = " ".join(in_process(*arguments).output.split())
    assert not ONE_OF_MANY.findall(said)
    return said


@pytest.mark.parametrize("task", ROWS)
def test_replay_and_state_on_one_row(task, tmp_path):
    row, state = write_json_lines(tmp_path / "row.jsonl", [ROWS[task]]), tmp_path / "state"
    replay = ["replay", row, "--task", task, "--state", state]
    said_by(*replay)
    said_by("state", state)
    said = said_by(*replay, '--set=resets=[{name="a"}]', "--warm-start", row)
    assert "emptied 1 pool, with 1 score." in said
    assert "gives 1 score; 0 records rejected" in said


def test_compare_on_one_judged_event(tmp_path):
    rows = write_json_lines(tmp_path / "rows.jsonl", [ROWS["regression"]] * 2)
    said = said_by("compare", rows, "--task=regression", "--confidence-level=0.5")
    assert "Measured on the 1 event that" in said


def test_a_plan_for_one_waiting_prediction():
    assert "1 waiting prediction:" in said_by("plan", "--event-rate=1", "--label-delay=1s")
