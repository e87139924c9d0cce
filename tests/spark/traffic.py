"""Events and labels for each task, the ways to put them through Spark, and what `replay` makes of them."""

import os
from datetime import UTC, datetime, timedelta
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import stream_cp
from stream_cp.spark import calibrate
from tests.spark.local import run_query

TASKS = ["regression", "classification", "multilabel", "anomaly", "decision"]
START, CLASSES, CITIES = datetime(2026, 1, 1, tzinfo=UTC), ["cat", "dog", "fox"], ["Oslo", "Lima", "Pune"]
MAPS = {"p_value_": "p_values", "adjusted_": "adjusted", "quantile_": "quantiles"}


def config_for(task, **more):
    """`more` has keys such as labels__wait."""
    usual = {"task": task, "events.time": "at", "events.group": "city", "calibration.confidence_level": 0.8}
    return usual | {key.replace("__", "."): value for key, value in more.items()}


def at(second):
    return START + timedelta(seconds=int(second))


def traffic(task, events=300):
    """Rows in order of time, two events a second. Ids are beyond what a float can hold.

    Most labels come late, on rows of their own with no city. Some are in their event's row, a few come before
    it, and some never come.
    """
    random, rows = np.random.default_rng(7), []
    for number in range(events):
        id, second, city = 2**60 + number, number // 2, random.integers(3)
        chances = dict(zip(CLASSES, random.dirichlet([1, 1, 1]).tolist(), strict=True))
        prediction, label = {
            "regression": (number / 7, number / 7 + random.normal() * (1 + city)),
            "classification": (chances, str(random.choice(CLASSES, p=[*chances.values()]))),
            "multilabel": (chances, [name for name in CLASSES if random.random() < chances[name]] or ["cat"]),
            "anomaly": (random.normal() + city, None),
        }["classification" if task == "decision" else task]
        rows.append({"id": id, "at": at(second), "city": CITIES[city], "prediction": prediction})
        if label is None or (fate := random.random()) < 0.1:
            continue
        if fate < 0.2:
            rows[-1]["label"] = label
        else:
            rows.append({"id": id, "at": at(second + random.integers(-3, 30)), "label": label})
    return sorted(rows, key=lambda row: (row["at"], "prediction" not in row, row["id"]))


def as_table(rows):
    return pa.Table.from_struct_array(pa.array(rows))


def shuffled(table):
    return table.take(np.random.default_rng(1).permutation(len(table)))


def in_a_batch(spark, rows, config):
    return as_rows(calibrate(spark.createDataFrame(shuffled(as_table(rows))).repartition(2), config))


def write_files(folder, table, files):
    """Adds the table to the query's input, as so many files. Within each the rows have no order."""
    (folder / "in").mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(
        np.array_split(range(len(table)), files), len([*(folder / "in").iterdir()])
    ):
        pq.write_table(shuffled(table.take(part)), path := folder / "in" / f"{number}.parquet")
        os.utime(path, (START.timestamp() + number,) * 2)  # Spark takes the oldest first


def in_a_stream(spark, folder, table, config, files=1):
    """All that the folder's query has given, once it has had these rows too."""
    write_files(folder, table, files)
    run_query(spark, folder, config)
    return as_rows(spark.read.parquet(str(folder / "out")))


def as_rows(frame):
    return by_id(frame.toArrow().to_pylist(maps_as_pydicts="strict"))


def by_id(rows):
    return sorted(rows, key=lambda row: (row["id"] or "", row.get("variant") or "", row["error"] or ""))


def share_among(tasks):
    return lambda event: crc32(str(event["id"]).encode()) % tasks


def replayed(rows, config, part_of=lambda event: event["city"], *, with_outcomes=True):
    """The regions of a replay for each part of the events, with their labels, in the columns of Spark's."""
    table, found = as_table(rows), []
    parts = {row["id"]: part_of(row) for row in rows if "city" in row}
    for part in {*parts.values()}:
        own = table.filter([parts.get(row["id"]) == part for row in rows])
        found += stream_cp.replay(own, config).regions.to_pylist()
    for row in found:
        if row.get("review") is False:  # only a backtest shows a label that was not asked for
            row |= {"label": None, "covered": None}
    left_out = () if with_outcomes else ("label", "covered", "default", "interval_score")
    return by_id(_with_maps({k: v for k, v in row.items() if k not in left_out}) for row in found)


def _with_maps(row):
    for prefix, name in MAPS.items():
        for column in [column for column in row if column.startswith(prefix)]:
            row.setdefault(name, {})[column.removeprefix(prefix)] = row.pop(column)
    return row | {"error": None}
