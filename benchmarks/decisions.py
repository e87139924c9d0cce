"""Decisions on the scored data sets beside MAPIE's risk control, and their cost beside that of sets.

    make bench-decisions ARGS="data cost"

The table needs STREAM_CP_DATA, and MAPIE from benchmarks/requirements.txt.
"""

import json
import os
import sys
import warnings
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import stream_cp
from benchmarks.serving import seconds, table
from benchmarks.speed.standalone_task import EVENTS, LABELS, StandaloneTask

TARGETS = {"census": 0.05, "imdb": 0.02, "cifar10": 0.02, "elec2": 0.1}
DELAY, RISK, AUDIT, SEEDS = 100, 0.1, 0.2, 10
# MAPIE is shown at the one of these shares of the stream to calibrate on, and of these grids, at which it
# acts the most. The first grid is its default.
CALIBRATED_ON = (0.05, 0.1, 0.2, 0.3, 0.5)
GRIDS = np.linspace(0, 0.99, 100), 1 - np.geomspace(0.5, 1e-5, 100)


def scored(folder, name):
    """A column p_0, p_1, ... for each class, and the label."""
    frame = pd.read_csv(Path(folder) / f"{name}_scored.csv.gz")
    if "prediction" in frame:
        frame = frame.assign(p_0=1 - frame["prediction"], p_1=frame["prediction"])
    return frame.filter(regex=r"^p_\d|^label$")


def sureness(frame):
    """Each event's highest probability, and whether that class is wrong."""
    probabilities = frame.filter(like="p_").to_numpy().clip(0, 1)
    return probabilities.max(axis=1), probabilities.argmax(axis=1) != frame["label"].to_numpy()


def best_in_hindsight(frame, target):
    """The largest share that one threshold acts on, with an error rate within the target."""
    by_top = pd.DataFrame(dict(zip(("top", "wrong"), sureness(frame), strict=True))).groupby("top")["wrong"]
    events, wrong = (each[::-1].cumsum() for each in (by_top.size(), by_top.sum()))
    return max(events[wrong <= target * events], default=0) / len(frame)


def decided(frame, target, **settings):
    """The share acted on, the true error rate among it, and the summary."""
    config = {"task": "decision", "events.prediction": "p_*", "calibration.confidence_level": 1 - target}
    result = stream_cp.replay(frame, config | settings, delay=DELAY)
    covered = result.regions["covered"].dropna()
    return len(covered) / len(frame), 1 - covered.mean(), result.summary


def by_mapie(frame, target, share, grid):
    """Learn then Test, on the precision of "the guess is right". It acts once its labels have come."""
    from mapie.risk_control import BinaryClassificationController

    (top, wrong), size = sureness(frame), int(share * len(frame))
    control = BinaryClassificationController(
        lambda tops: np.column_stack([1 - tops, tops]),
        "precision",
        1 - target,
        confidence_level=1 - RISK,
        list_predict_params=grid[grid <= top[:size].max()],
    )
    with warnings.catch_warnings(action="ignore"):
        control.calibrate(top[:size], (~wrong[:size]).astype(int))
    acted = top[size + DELAY :] >= min(control.valid_predict_params, default=2)
    return acted.sum() / len(frame), wrong[size + DELAY :][acted].mean() if acted.any() else np.nan


def data():
    for name, target in TARGETS.items():
        frame = scored(os.environ["STREAM_CP_DATA"], name)
        audited = [
            decided(frame, target, **{"labels.audit_fraction": AUDIT, "calibration.seed": seed})[:2]
            for seed in range(SEEDS)
        ]
        rows = {
            "long run": decided(frame, target)[:2],
            "a fifth audited": np.mean(audited, axis=0),
            "certified": decided(frame, target, **{"calibration.pac_risk": RISK})[:2],
            "MAPIE": max(by_mapie(frame, target, share, grid) for share in CALIBRATED_ON for grid in GRIDS),
        }
        print(f"{name} at {target:.0%}, best in hindsight {best_in_hindsight(frame, target):.1%}")
        for method, (share, error) in rows.items():
            print(f"  {method}: {share:.1%} acted on, {error:.2%} wrong")
        print("  audited, by seed:", ", ".join(f"{share:.1%} {error:.2%}" for share, error in audited))


def cost(rows=100_000):
    frame = table("classification", rows, spread=0.02)
    records = {
        topic: [
            (1_700_000_000_000 + 10 * at + late, json.dumps(each).encode())
            for at, each in enumerate(frame[["id", field]].to_dict("records"))
        ]
        for topic, field, late in ((EVENTS, "prediction", 0), (LABELS, "label", 10 * DELAY))
    }
    frame = frame[["id", "label"]].join(pd.DataFrame([*frame["prediction"]]).add_prefix("p_"))

    def backtest(task):
        config = {"task": task, "events.prediction": "p_*"}
        return stream_cp.replay(frame, config, delay=DELAY).regions

    def worker(task):
        own = StandaloneTask([f"task={task}", "labels.topic=labels"])
        for topic in records:
            own.add(topic, records[topic])
        for _ in own.transactions():
            pass

    for run in (backtest, worker):
        pairs = [(seconds(run, "decision"), seconds(run, "classification")) for _ in range(7)]
        own, ratio = median(each[0] for each in pairs) / rows * 1e6, median(a / b for a, b in pairs)
        print(f"{run.__name__}: {own:.1f} µs a decision among ten classes, {ratio:.2f} of a set")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["data", "cost"]:
        {"data": data, "cost": cost}[name]()
