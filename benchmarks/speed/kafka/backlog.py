"""A program's steady pace on a backlog, seen from outside: its committed offsets and its CPU time."""

import time
from typing import NamedTuple

from benchmarks.speed.kafka.job import Job
from benchmarks.speed.machine import cpu_seconds, resident_bytes
from benchmarks.speed.tables import number, ratio, spread, table

SIZE = 525_000
# The share of a backlog that is not timed. By then a worker has settled the 100,000 ids that it remembers,
# even with late labels, so from then on it also forgets one for each event.
WARM_UP = 0.5
LOOK_EVERY = 0.02
PATIENCE = 600


class Commit(NamedTuple):
    """The wall clock, the program's CPU time and the events done, when a commit was first seen."""

    seconds: float
    cpu_seconds: float
    events: int


class Pace(NamedTuple):
    """A program's speed and peak memory. The CPU time and the bytes are for one event."""

    events_per_second: float
    cpu_microseconds: float
    megabytes: float
    input_bytes: float
    output_bytes: float
    changelog_bytes: float


def drain(broker, program, events, processes=1):
    """Runs the program until it has served all the events, checks its outputs, and gives its pace."""
    with Job(broker, program, events, processes) as job:
        if events.label_delay:
            # A running worker could fetch the events while it still took the labels topic to be empty.
            job.load(len(events))
            job.start()
        else:
            # The first of several processes would otherwise begin on the others' partitions.
            job.start()
            job.load(len(events))
        commits = list(_steady_commits(job))
        megabytes = sum(resident_bytes(process.pid) for process in job.processes) / 1e6
        job.check(job.outputs())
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
        (name, spread(pace.events_per_second), spread(pace.cpu_microseconds), number(max(pace.megabytes)))
        for name, pace in paces.items()
    ]
    each = table(["Program", "Events a second", "CPU µs an event", "Peak MB"], rows)
    ratios = [
        (
            top,
            bottom,
            # What the ratio would be if CPU time were all that held each back. Other load moves it far less.
            ratio(paces[bottom].cpu_microseconds, paces[top].cpu_microseconds)[0],
            *ratio(paces[top].events_per_second, paces[bottom].events_per_second, target),
        )
        for top, bottom, target in comparisons
    ]
    header = ["This", "Over this", "Events a CPU second", "Events a second", "Target", "Verdict"]
    return f"{each}\n\n{table(header, ratios)}"


def _steady_commits(job):
    """Those after the warm-up, while every process has work. The last may wait on a timer, so is left out."""
    ends = [len(job.events.in_partition(number)) for number in range(job.events.partitions)]
    deadline, before = time.monotonic() + PATIENCE, 0
    while time.monotonic() < deadline:
        found = job.committed()
        done, finished = sum(found.values()), sum(offset >= ends[number] for number, offset in found.items())
        if finished == len(ends):
            return
        all_busy = min(len(found), len(ends) - finished) >= len(job.processes)
        if done > before and done >= WARM_UP * len(job.events) and all_busy:
            yield Commit(time.monotonic(), sum(cpu_seconds(each.pid) for each in job.processes), done)
        before = done
        time.sleep(LOOK_EVERY)
    raise TimeoutError(f"{before} of {len(job.events)} events were committed in {PATIENCE} s")
