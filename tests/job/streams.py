"""A clean stream of each task, whose labels come late, and what a backtest makes of it."""

import json
import random

from tests.command import read_json_lines, stream_cp, write_json_lines

STEP = 20
SETTINGS = {"calibration.confidence_level": 0.8, "events.group": "shop", "events.time": "at"}


def _number(rng):
    return (value := rng.uniform(1, 9)), value + rng.gauss(0, 1)


def _classes(rng):
    weights = [rng.random() ** 2 for _ in "abc"]
    return {name: each / sum(weights) for name, each in zip("abc", weights, strict=True)}, rng.choices(
        "abc", weights
    )[0]


def _several(rng):
    chances = {name: rng.random() for name in "abc"}
    return chances, [name for name in chances if rng.random() < chances[name]]


TASKS = {
    "regression": _number,
    "classification": _classes,
    "multilabel": _several,
    "anomaly": _number,
    "decision": _classes,
}


def config_of(task):
    own = {"calibration.confidence_level": 0.55} if task == "decision" else {}
    return {"task": task, **SETTINGS, **own} | ({} if task == "anomaly" else {"labels.time": "at"})


def as_options(config):
    return [f"--set={key}={json.dumps(value, separators=(',', '='))}" for key, value in config.items()]


def steps(task, events=300, seed=0):
    """Lists of records: STEP events, and then the labels of the STEP before them."""
    rng, found, waiting, clock = random.Random(seed), [], [], iter(range(1_700_000_000, 2_000_000_000))
    for first in range(0, events, STEP):
        made = {f"e{number}": TASKS[task](rng) for number in range(first, first + STEP)}
        found.append(
            [
                {"id": id, "shop": rng.choice("xy"), "prediction": each[0], "at": next(clock)}
                for id, each in made.items()
            ]
        )
        if waiting and task != "anomaly":
            found.append([{"id": id, "label": label, "at": next(clock)} for id, (_, label) in waiting])
        waiting = [*made.items()]
    return found


def records(task, **options):
    return [each for step in steps(task, **options) for each in step]


def is_event(record):
    return "prediction" in record


def send(job, record):
    return job.predict(record) if is_event(record) else job.label(record)


def replayed(task, folder):
    """The regions and the outcomes that the command writes."""
    data, out = write_json_lines(folder / "in.jsonl", records(task)), folder / "regions.jsonl"
    outcomes = [] if task == "anomaly" else [f"--outcomes={folder / 'outcomes.jsonl'}"]
    stream_cp("replay", data, *as_options(config_of(task)), f"--out={out}", *outcomes)
    return read_json_lines(out), read_json_lines(folder / "outcomes.jsonl") if outcomes else []
