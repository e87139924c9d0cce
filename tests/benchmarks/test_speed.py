"""The benchmark's own logic. No test here looks at how long anything took."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.speed.tables import AtLeast, AtMost, ratio
from benchmarks.speed.timing import require_equal


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_part_that_needs_no_peer_judges_its_three_targets():
    command = [sys.executable, "-m", "benchmarks", "pool", "--scale", "0.001", "--repeats", "1"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert output.count("| met |") + output.count("| **missed** |") == 3


def test_a_verdict_is_on_the_unrounded_ratio_of_medians():
    assert ratio([1, 999.9, 5000], [10], AtLeast(100))[1:] == ("at least 100", "**missed**")
    assert ratio([1, 20, 5000], [10], AtMost(2)) == ("2.00", "at most 2", "met")


@pytest.mark.parametrize(("ours", "theirs"), [([1, 2], [1, 3]), ([1], [1, 2]), ([], [])])
def test_results_that_differ_or_are_missing_stop_the_run(ours, theirs):
    with pytest.raises(AssertionError):
        require_equal("results", ours, theirs)
