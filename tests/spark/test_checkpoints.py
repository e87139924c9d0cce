"""A query goes on from its checkpoint: after a kill, under other settings, and in a later release."""

import json
import os
import signal
import subprocess
import sys
import time
import zipfile

import pytest
from pyspark.errors import StreamingQueryException

from tests.pages import ROOT
from tests.spark.local import run_query
from tests.spark.traffic import (
    as_rows,
    as_table,
    config_for,
    in_a_stream,
    replayed,
    share_among,
    traffic,
    write_files,
)

CONFIG = config_for("regression", calibration__smoothed=True)
ROWS = traffic("regression")
TABLE, HALF = as_table(ROWS), 280


def kill_once_there_is(pattern, folder):
    """Runs the query in a process of its own, and kills that and its JVM as soon as such a file is there."""
    command = [sys.executable, "-m", "tests.spark.local", folder, json.dumps(CONFIG)]
    query, deadline = subprocess.Popen(command, cwd=ROOT, start_new_session=True), time.monotonic() + 180
    try:
        while not any(folder.glob(pattern)):
            assert query.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.005)
    finally:
        os.killpg(query.pid, signal.SIGKILL)
    assert query.wait() == -signal.SIGKILL


def test_a_killed_query_loses_and_doubles_no_region(spark, tmp_path):
    unbroken = in_a_stream(spark, tmp_path / "unbroken", TABLE, CONFIG, files=4)
    write_files(folder := tmp_path / "killed", TABLE, files=4)
    # The tasks of one partition have stored their state after the third micro-batch, and the others have not.
    kill_once_there_is("checkpoint/state/0/*/3[._]*", folder)
    assert (folder / "checkpoint/offsets/2").exists()
    assert not (folder / "checkpoint/commits/2").exists()
    assert 0 < spark.read.parquet(str(folder / "out")).count() < len(unbroken)
    run_query(spark, folder, CONFIG)
    regions = as_rows(spark.read.parquet(str(folder / "out")))
    assert regions == unbroken == replayed(ROWS, CONFIG, with_outcomes=False)


def test_a_new_score_needs_a_reset_which_applies_once_and_new_groups_are_refused(spark, tmp_path):
    before = len(in_a_stream(spark, tmp_path, TABLE[:HALF], CONFIG))
    write_files(tmp_path, TABLE[HALF:], files=2)
    signed, reset = {"calibration.score": "signed"}, {"resets": [{"name": "signed"}]}
    with pytest.raises(StreamingQueryException, match=r"was made with score = absolute.*\[\[resets\]\]"):
        run_query(spark, tmp_path, CONFIG | signed)
    with pytest.raises(StreamingQueryException, match=r"was made with events.group = \['city'\]"):
        run_query(spark, tmp_path, CONFIG | reset | {"events.group": None})
    run_query(spark, tmp_path, CONFIG | signed | reset)
    regions = as_rows(spark.read.parquet(str(tmp_path / "out")))
    old, new = (
        [row["pool_size"] for row in part if row["group"] == "Oslo"]
        for part in (regions[:before], regions[before:])
    )
    assert new[0] < 5 < 30 < old[-1]
    assert new == sorted(new)
    assert len(regions) == 300


def test_the_checkpoint_of_an_earlier_release_goes_on(spark, tmp_path):
    """The sample is that of `in_a_stream` on the first half of the table, with this config."""
    config = CONFIG | {"events.group": None}
    with zipfile.ZipFile(ROOT / "tests/files/stored/spark-1-checkpoint.zip") as sample:
        sample.extractall(tmp_path)
    # Spark names its input files and its state's schemas by their whole path.
    for file in (tmp_path / "checkpoint/sources/0/0", *tmp_path.glob("checkpoint/state/*/_metadata/v2/0")):
        file.write_text(file.read_text().replace("/tmp/sample", str(tmp_path)))
    write_files(tmp_path, TABLE[:HALF], files=1)
    write_files(tmp_path, TABLE[HALF:], files=1)
    run_query(spark, tmp_path, config)
    regions = as_rows(spark.read.parquet(*map(str, tmp_path.glob("out/*.parquet"))))
    later = {str(row["id"]) for row in ROWS[HALF:] if "city" in row}
    expected = replayed(ROWS, config, share_among(4), with_outcomes=False)
    assert regions == [row for row in expected if row["id"] in later]
