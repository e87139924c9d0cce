"""The benchmark's own logic. No test here looks at how long anything took."""

import subprocess
import sys

import pytest
from msgspec import json

from benchmarks.speed import groups, task
from benchmarks.speed.kafka.events import TASKS, Events, holds
from benchmarks.speed.tables import AtLeast, AtMost, ratio, release_table
from benchmarks.speed.timing import require_equal
from benchmarks.speed.versions import CURRENT, ROOT, Version


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_part_that_needs_no_peer_judges_its_three_targets():
    command = [sys.executable, "-m", "benchmarks", "pool", "--scale", "0.001", "--repeats", "1"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert output.count("| met |") + output.count("| **missed** |") == 3


def test_a_verdict_is_on_the_unrounded_ratio_of_medians():
    assert ratio([1, 999.9, 5000], [10], AtLeast(100))[1:] == ("at least 100", "**missed**")
    assert ratio([1, 20, 5000], [10], AtMost(2)) == ("2.00", "at most 2", "met")


@pytest.mark.parametrize(("ours", "theirs"), [([1, 2], [1, 3]), ([1], [1, 2]), ([], [])])
def test_results_that_differ_or_are_missing_stop_the_run(ours, theirs):
    with pytest.raises(AssertionError):
        require_equal("results", ours, theirs)


def test_this_version_is_judged_over_the_release():
    assert release_table([("case", [10], [3], AtMost(0.4))]).endswith("| 0.300 | at most 0.4 | met |")


def test_a_subprocess_runs_the_package_in_the_folder_of_its_version(tmp_path):
    (tmp_path / "stream_cp").mkdir()
    (tmp_path / "stream_cp/__init__.py").touch()
    (tmp_path / "stream_cp/__main__.py").write_text("import sys; print('the other one', *sys.argv[1:])")
    other = Version("other", tmp_path)
    command = other.command("stream_cp", "replay", "file")
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "the other one replay file\n"
    with other.process() as process:
        assert process.submit(other.is_imported).result()
        assert not process.submit(CURRENT.is_imported).result()


def test_a_version_that_is_not_installed_is_not_replaced_by_the_checkout(tmp_path):
    command = Version("absent", tmp_path).command("stream_cp", "--help")
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode
    assert f"not from {tmp_path}" in ended.stderr


@pytest.mark.parametrize("kind", TASKS.values())
@pytest.mark.parametrize("delay", [0, 50])
def test_the_measured_task_gets_each_label_after_the_stated_delay(kind, delay):
    events = Events(kind, 300, label_delay=delay)
    _, [written] = task.serve(events, [CURRENT])
    regions = [*map(json.decode, written)]
    assert [region["pool_size"] for region in regions] == [max(index - delay, 0) for index in range(300)]
    require_equal("the regions", events.regions, regions, holds)


def test_a_run_with_too_few_snapshots_gives_no_long_run_figure(monkeypatch):
    monkeypatch.setattr(groups, "MOST_EVENTS", 10)
    with pytest.raises(RuntimeError, match="led to 0 snapshots"):
        groups.in_the_long_run(5)
