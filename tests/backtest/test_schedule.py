"""The schedule against one that takes an event at a time, on times that tie and are out of order."""

import random
from itertools import pairwise

import pytest

from stream_cp.backtest.schedule import Schedule, Waiting
from stream_cp.config.loading import load
from stream_cp.formats.records import Message, Record

EVENTS = 60


def inputs(seed, *, timed):
    """Events as (id, time, label, the label's time), and a labels file's rows as (id, time, label)."""
    rng = random.Random(seed)

    def near(time, spread):
        return float(time + rng.randint(-3, spread)) if timed and rng.random() < 0.7 else None

    times = [float(number // 2 + rng.choice([0, 0, 0, -9, 3, 15])) for number in range(EVENTS)]
    events = [
        (f"{id}", time if timed else None, *rng.choice([(None, None), (f"own {id}", near(time, 12))]))
        for id, time in enumerate(times)
    ]
    ids = [rng.randrange(EVENTS) for _ in range(EVENTS // 2 * (seed % 2))]
    return events, [(f"{id}", near(times[id], 12), f"file {row}") for row, id in enumerate(ids)]


def one_at_a_time(events, labels, delay):
    """Each record as (id, time, label, whether it is an event)."""
    given, delayed, timed = [], [], []
    for number, (id, now, own, own_time) in enumerate(events):
        while delayed and delayed[0][0] <= number:
            _, (of, time, label) = delayed.pop(0)
            if time is None or time < now:
                given.append((of, now, label, False))
            else:
                timed.append((of, time, label))
        timed.sort(key=lambda each: each[1])
        while timed and timed[0][1] < now:
            given.append((*timed.pop(0), False))
        held = [each for each in labels if each[0] == id]
        if not held and own and (delay or own_time is not None):
            held = [(id, own_time, own)]
        given.append((id, now, None if held else own, True))
        for of, time, label in held:
            if delay:
                delayed.append((number + delay, (of, time, label)))
            elif time is None:
                given.append((of, now, label, False))
            else:
                timed.append((of, time, label))
    rest = [*timed, *(each for _, each in delayed)]
    rest.sort(key=lambda each: (each[1] is not None, each[1] or 0))
    return given + [(*each, False) for each in rest]


def in_batches(events, labels, delay, cuts, *, restarts):
    schedule, message = Schedule(delay, Waiting(), 0, load(None, ["task=regression"])), Message(b"")
    of_file = [Record(id, time, message, label) for id, time, label in labels]
    given = schedule.with_labels_file(of_file, [False] * len(labels))
    for start, stop in pairwise([0, *cuts, len(events)]):
        batch = [
            Record(id, time, message, label, is_event=True, label_time=label_time)
            for id, time, label, label_time in events[start:stop]
        ]
        given += schedule.with_events([*batch], batch, schedule.claim(batch))
        if restarts:
            schedule = Schedule(delay, schedule.waiting(), schedule.events, load(None, ["task=regression"]))
    given += schedule.release_unclaimed() + schedule.release_all()
    return [(each.id, each.time, each.label, each.is_event) for each in given]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("delay", [0, 1, 7])
def test_labels_are_released_as_by_a_schedule_that_takes_one_event_at_a_time(delay, timed, restarts):
    for seed in range(60):
        events, labels = inputs(seed, timed=timed)
        cuts = sorted(random.Random(seed).choices(range(EVENTS), k=[0, 3, 80][seed % 3]))
        found = in_batches(events, labels, delay, cuts, restarts=restarts)
        assert found == one_at_a_time(events, labels, delay), seed
