"""From an event's sending to its committed region's arrival, at a steady 1,000 events a second."""

import gc
import time

import numpy as np

from benchmarks.speed.kafka.events import Events
from benchmarks.speed.kafka.job import Job, broker
from benchmarks.speed.kafka.programs import WORKERS
from benchmarks.speed.tables import AtMost, number, table

RATE = 1_000
WARM_UP = 3 * RATE


def delays(job):
    """In ms, from when each event was due, so that a sender that falls behind cannot hide a stall."""
    producer, events = job.producer({"linger.ms": 0, "enable.idempotence": True}), job.events
    messages, arrivals, sent = [], [], 0
    with job.reader() as reader:
        gc.collect()
        start = time.monotonic()
        while len(messages) < len(events) and (now := time.monotonic() - start) < len(events) / RATE + 30:
            while sent < len(events) and sent / RATE <= now:
                events.send(sent, producer, job.source)
                sent += 1
            producer.poll(0)
            messages += reader.consume(RATE, 1 / RATE)
            arrivals += [time.monotonic() - start] * (len(messages) - len(arrivals))
    job.require_running()
    job.check(messages)
    return (np.array(arrivals) - np.arange(len(events)) / RATE)[WARM_UP:] * 1e3


def measure(effort):
    events, rows = Events("classification", WARM_UP + effort.events(15 * RATE)), []
    with broker() as address:
        for client in effort.clients:
            runs = []
            for _ in effort.rounds(1):
                with Job(address, WORKERS[client], events) as job:
                    runs.append(delays(job))
            middle, high, longest = np.percentile(runs, [50, 99, 100])
            rows.append((client, *map(number, (middle, high, longest)), *AtMost(250).cells(high)))
    return table(["Client", "Median, ms", "p99, ms", "Longest, ms", "Target for p99", "Verdict"], rows)
