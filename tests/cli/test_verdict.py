import json

import pytest
from typer.testing import CliRunner

from stream_cp.cli import app
from stream_cp.errors import UsageError
from tests.command import write_json_lines

STREAMS = {
    "holds": [{"prediction": 0, "label": row % 7} for row in range(300)],
    "unknown": [{"prediction": 0, "label": 1}] * 30,
    "doubtful": [{"prediction": 0, "label": row % 7 if row % 2 else None} for row in range(600)],
    "broken": [{"prediction": 0, "label": row} for row in range(300)],
}


def replay(tmp_path, rows, *arguments):
    path = write_json_lines(tmp_path / "in.jsonl", rows)
    return CliRunner().invoke(
        app, ["replay", str(path), "--task=regression", *arguments], catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("grade", "statuses"),
    [("holds", [0, 0, 0]), ("unknown", [0, 0, 0]), ("doubtful", [0, 3, 0]), ("broken", [0, 3, 3])],
)
def test_the_json_the_summary_and_the_exit_status_give_one_verdict(tmp_path, grade, statuses):
    flags, plain = [[], ["--fail-on=doubtful"], ["--fail-on=broken"]], "--set=calibration.adapt=off"
    results = [replay(tmp_path, STREAMS[grade], plain, "--json", *flag) for flag in flags]
    assert [result.exit_code for result in results] == statuses
    summary = json.loads(results[1].stdout)
    assert (summary["verdict"], bool(summary["findings"])) == (grade, grade in ("doubtful", "broken"))
    shown = " ".join(replay(tmp_path, STREAMS[grade], plain).stdout.split())
    assert all(f"{each['code']} {each['message']}" in shown for each in summary["findings"])
    assert ("is on target" in shown) == (grade == "holds")


def test_fail_on_takes_only_a_bad_verdict(tmp_path):
    with pytest.raises(UsageError, match="--fail-on takes doubtful or broken, not 'holds'"):
        replay(tmp_path, STREAMS["holds"], "--fail-on=holds")


def test_a_slice_that_no_event_has_is_not_passed_over(tmp_path):
    assert (
        "No event has the field 'verison'"
        in replay(tmp_path, STREAMS["holds"], "--set=monitor.slices=verison").stdout
    )
    (tmp_path / "in.csv").write_text("prediction,label,Version\n1,2,a\n")
    arguments = ["replay", str(tmp_path / "in.csv"), "--task=regression", "--set"]
    assert CliRunner().invoke(app, [*arguments, "monitor.slices=version"]).exit_code == 0
    assert "no column 'verison'" in str(
        CliRunner().invoke(app, [*arguments, "monitor.slices=verison"]).exception
    )


def test_a_slice_name_stays_text_in_the_terminal(tmp_path):
    rows = [
        {"prediction": 0, "label": row * (row % 40 == 0), "shop": "\x1b[31m[bold]" * (row % 40 == 0)}
        for row in range(2_000)
    ]
    assert "shop '\\x1b[31m[bold]'" in replay(tmp_path, rows, "--set=monitor.slices=shop").stdout
