"""One task with no Kafka client takes all the events, and then all their labels in random order.

It makes its deltas, snapshots and checkpoints as a worker does. CPU time is the process's, so it includes
RocksDB's threads, and the making of the records is taken off.
"""

import gc
import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.on_disk import stream
from benchmarks.on_disk.memory import peak_megabytes
from benchmarks.speed.standalone_task import EVENTS, LABELS, StandaloneTask
from stream_cp.state.disk.folders import bytes_used

MILLION, CHUNK = 10**6, 10_000
START_MS = 1_700_000_000_000


def serve(count, on_disk, order):
    """The CPU µs and the elapsed µs for an event and its label, the peak MB resident, and the MB on disk."""
    with tempfile.TemporaryDirectory() as folder, order.open() as lines:
        settings = [f"labels.topic={LABELS}", "output.outcomes=outcomes"]
        task = StandaloneTask([*stream.SETTINGS, *settings, *[f"state.directory={folder}"] * on_disk])
        gc.freeze()  # as `stream-cp run` does
        gc.set_threshold(100_000)
        events = (range(start, min(start + CHUNK, count)) for start in range(0, count, CHUNK))
        phases = [(EVENTS, stream.event, events), (LABELS, stream.label, map(json.loads, lines))]
        cpu, elapsed, sent, outcomes, sizes = -time.process_time(), -time.monotonic(), 0, 0, []
        for topic, make, chunks in phases:
            task.add(LABELS if topic == EVENTS else EVENTS, [])
            for numbers in chunks:
                cpu, elapsed = cpu + time.thread_time(), elapsed + time.monotonic()
                task.add(topic, enumerate(map(make, numbers), START_MS + sent))
                sent += len(numbers)
                sizes.append(bytes_used(Path(folder)))
                cpu, elapsed = cpu - time.thread_time(), elapsed - time.monotonic()
                for records in task.transactions():
                    outcomes += sum(each.to.topic == "outcomes" for each in records)
        cpu, elapsed = cpu + time.process_time(), elapsed + time.monotonic()
    assert outcomes == count
    full = sizes[len(sizes) // 2]
    return cpu / count * 1e6, elapsed / count * 1e6, peak_megabytes(os.getpid()), full / 1e6, max(sizes) / 1e6


def main(count):
    """Memory is measured before and after the rest, and each ratio is to the quicker of the two."""
    small, rows = min(count, MILLION), []
    for size, on_disk in [(small, False), (small, True), (count, True), (small, False)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as process, tempfile.TemporaryDirectory() as folder:
            # The labels' order is in a file, so that it is no part of the memory that is measured.
            with (order := Path(folder, "order")).open("w") as file:
                file.writelines(f"{numbers}\n" for numbers in stream.shuffled(size, CHUNK))
            rows.append((size, on_disk, *process.submit(serve, size, on_disk, order).result()))
    best = min(cpu for _, on_disk, cpu, *_ in rows if not on_disk)
    for size, on_disk, cpu, elapsed, resident, full, peak in rows:
        print(
            f"{size:,} {'on disk' if on_disk else 'in memory'}: {cpu:.1f} µs of CPU and {elapsed:.1f} µs"
            f" elapsed an event with its label, {best / cpu:.0%} of memory's throughput; peak {resident:,.0f}"
            f" MB resident; {full:,.0f} MB on disk when all wait, and at most {peak:,.0f}"
        )
