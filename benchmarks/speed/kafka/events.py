"""Labelled events as JSON of about 200 bytes, and what each program must make of them."""

from collections import Counter
from functools import cached_property
from math import inf

from msgspec import json

from benchmarks.speed import ours, streams
from benchmarks.speed.streams import LEVEL, plain
from stream_cp import IntervalCalibrator, SetCalibrator

KEYS = 100

# Fields that stream-cp does not use. They bring a regression event to the size of a classification one.
ORDER = {
    "city": "Rotterdam",
    "vehicle": "cargo bike",
    "model_version": "eta-2.4.1",
    "placed_at": "2026-03-14T18:42:07Z",
    "raining": False,
    "km": 4.2,
    "items": 3,
}


class Events:
    """Event n has key n % KEYS and lies in partition n % partitions."""

    def __init__(self, task, size, partitions=1):
        self.task, self.partitions = task, partitions
        make, extra = (streams.classes, {}) if task == "classification" else (streams.numbers, ORDER)
        stream = make(size)
        rounded = streams.Stream(stream.predictions.round(6), stream.labels.round(6))
        self._records = [
            {"id": f"e{index:07}", "prediction": prediction, "label": label, **extra}
            for index, (prediction, label) in enumerate(zip(*plain(rounded), strict=True))
        ]
        self.values = [json.encode(record) for record in self._records]

    def __len__(self):
        return len(self.values)

    def send(self, index, producer, topic):
        producer.produce(topic, self.values[index], b"shop-%d" % (index % KEYS), index % self.partitions)

    def in_partition(self, number):
        return self._records[number :: self.partitions]

    # The outputs that are due, partition after partition. Each names the fields that must match.

    @property
    def copies(self):
        return [record for number in range(self.partitions) for record in self.in_partition(number)]

    @cached_property
    def counts(self):
        seen, due = Counter(), []
        for record in self.copies:
            key = int(record["id"][1:]) % KEYS
            seen[key] += 1
            due.append({"id": record["id"], "seen": seen[key]})
        return due

    @cached_property
    def regions(self):
        """Those of a bare calibrator for each partition."""
        kind = SetCalibrator if self.task == "classification" else IntervalCalibrator
        due = []
        for records in map(self.in_partition, range(self.partitions)):
            columns = ([record[name] for record in records] for name in ("prediction", "label"))
            for record, region in zip(records, ours.serve(kind(LEVEL), None, *columns), strict=True):
                due.append({"id": record["id"], "pool_size": region.pool_size, **_extent(region)})
        return due


def _extent(region):
    if hasattr(region, "labels"):
        return {"set": list(region.labels)}
    return {name: None if abs(end := getattr(region, name)) == inf else end for name in ("lower", "upper")}
