"""Prints rows per second beside `replay`, on a million rows: events in 20 groups, and their late labels."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

import stream_cp
from stream_cp.spark import calibrate
from tests.spark.local import run_query, session
from tests.spark.traffic import START, config_for, write_files

EVENTS, CONFIG = 500_000, config_for("regression")


def traffic():
    random, ids = np.random.default_rng(0), np.arange(EVENTS)
    times, cities = START.timestamp() + ids / 10, random.integers(20, size=EVENTS).astype(str)
    events = pa.table({"id": ids, "at": times, "city": cities, "prediction": random.normal(size=EVENTS)})
    labels = pa.table({"id": ids, "at": times + 600.05, "label": random.normal(size=EVENTS)})
    return pa.concat_tables([events, labels], promote_options="default").sort_by("at")


@contextmanager
def timed(name):
    start = time.perf_counter()
    yield
    print(f"{name}: {2 * EVENTS / (time.perf_counter() - start):,.0f} rows a second")


if __name__ == "__main__":
    table = traffic()
    with timed("replay"):
        assert len(stream_cp.replay(table, CONFIG).regions) == EVENTS
    with tempfile.TemporaryDirectory() as name, session() as spark:
        write_files(folder := Path(name), table, files=10)
        frame = spark.read.parquet(f"{name}/in")
        calibrate(frame.limit(1_000), CONFIG).collect()  # starts Python's workers
        with timed("a batch"):
            calibrate(frame, CONFIG).write.parquet(f"{name}/batch")
        with timed("a stream, in ten micro-batches"):
            run_query(spark, folder, CONFIG)
        assert [spark.read.parquet(f"{name}/{each}").count() for each in ("batch", "out")] == [EVENTS] * 2
