"""A program's steady pace on a backlog, seen from outside: its committed offsets and its CPU time."""

import time
from typing import NamedTuple

from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks.speed.kafka.job import Job
from benchmarks.speed.machine import cpu_seconds, resident_bytes
from benchmarks.speed.tables import number, ratio, spread, table

# Of a standard backlog, this is the 100,000 ids that a worker remembers: from then on it also forgets them.
WARM_UP = 0.4
LOOK_EVERY = 0.02
PATIENCE = 600


class Commit(NamedTuple):
    seconds: float
    cpu_seconds: float
    events: int


class Pace(NamedTuple):
    events_a_second: float
    cpu_microseconds: float
    megabytes: float
    input_bytes: float
    output_bytes: float
    changelog_bytes: float


def drain(broker, program, events, processes=1):
    with Job(broker, program, events, processes) as job:
        _load(job)
        commits = list(_steady_commits(job))
        megabytes = sum(resident_bytes(process.pid) for process in job.processes) / 1e6
        job.check(_outputs(job))
        traffic = [job.bytes_written(word) / len(events) for word in (job.source, job.target, "changelog")]
    if len(commits) < 2:
        raise RuntimeError("the backlog was too short to show a steady pace: raise --scale")
    seconds, cpu, done = (last - first for first, last in zip(commits[0], commits[-1], strict=True))
    return Pace(done / seconds, cpu / done * 1e6, megabytes, *traffic)


def race(broker, contenders, rounds):
    """Each contender is the arguments of `drain`. They take turns."""
    paces = {name: [] for name in contenders}
    for _ in rounds:
        for name, arguments in contenders.items():
            paces[name].append(drain(broker, *arguments))
    return {name: Pace(*zip(*runs, strict=True)) for name, runs in paces.items()}


def report(paces, comparisons):
    rows = [
        (name, spread(pace.events_a_second), spread(pace.cpu_microseconds), number(max(pace.megabytes)))
        for name, pace in paces.items()
    ]
    each = table(["Program", "Events a second", "CPU µs an event", "Peak MB"], rows)
    ratios = [
        (
            top,
            bottom,
            # What the ratio would be if CPU time were all that held each back. Other load moves it far less.
            ratio(paces[bottom].cpu_microseconds, paces[top].cpu_microseconds)[0],
            *ratio(paces[top].events_a_second, paces[bottom].events_a_second, target),
        )
        for top, bottom, target in comparisons
    ]
    header = ["This", "Over this", "Events a CPU second", "Events a second", "Target", "Verdict"]
    return f"{each}\n\n{table(header, ratios)}"


def _load(job):
    """In one transaction, so that the backlog appears at once and its writing competes with nothing."""
    producer = job.producer(
        {"transactional.id": job.source, "linger.ms": 50, "queue.buffering.max.messages": 0}
    )
    producer.init_transactions()
    producer.begin_transaction()
    for index in range(len(job.events)):
        job.events.send(index, producer, job.source)
    producer.commit_transaction()


def _steady_commits(job):
    """Those after the warm-up, while every process has work. The last may wait on a timer, so is left out."""
    ends = [len(job.events.in_partition(number)) for number in range(job.events.partitions)]
    deadline, before = time.monotonic() + PATIENCE, 0
    while time.monotonic() < deadline:
        job.require_running()
        asked = job.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(job.group)])
        found = [at for at in asked[job.group].result().topic_partitions if at.topic == job.source]
        done, finished = sum(at.offset for at in found), sum(at.offset >= ends[at.partition] for at in found)
        if finished == len(ends):
            return
        all_busy = min(len(found), len(ends) - finished) >= len(job.processes)
        if done > before and done >= WARM_UP * len(job.events) and all_busy:
            yield Commit(time.monotonic(), sum(cpu_seconds(each.pid) for each in job.processes), done)
        before = done
        time.sleep(LOOK_EVERY)
    raise TimeoutError(f"{before} of {len(job.events)} events were committed in {PATIENCE} s")


def _outputs(job):
    messages, deadline = [], time.monotonic() + 30
    with job.reader() as reader:
        # It reads on until a poll comes back empty, so that a surplus is seen too.
        while (more := reader.consume(10_000, 0.1)) or (
            len(messages) < len(job.events) and time.monotonic() < deadline
        ):
            messages += more
    return messages
