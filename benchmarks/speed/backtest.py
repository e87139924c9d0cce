"""Backtests with late labels: a frame beside its files, and each file's memory at two lengths."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import stream_cp
from benchmarks.speed.tables import number, table
from benchmarks.speed.timing import require_equal

CONFIG = {"task": "regression", "events.time": "t", "labels.time": "labelled_at"}
WRITERS = {
    "CSV": lambda frame, file: frame.to_csv(file, index=False),
    "Parquet": lambda frame, file: frame.to_parquet(file),
    "JSON Lines": lambda frame, file: frame.to_json(file, orient="records", lines=True, date_format="iso"),
}
# With these, the state stops growing well within the shorter file.
LEVEL_STATE = {"calibration.window_size": 10_000, "labels.max_settled": 10_000}
# Runs the command, and then prints its CPU time, with its start, and its peak memory.
MEASURED = """
import sys, time
from stream_cp.cli import main
try:
    main()
finally:
    from benchmarks.speed.machine import resident_bytes
    print(time.process_time(), resident_bytes() / 1e6, file=sys.stderr)
"""


def trips(rows):
    """An event a second, whose label comes up to an hour later."""
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows), "s")
    predictions = rng.uniform(10, 50, rows).round(3)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "t": times,
            "prediction": predictions,
            "label": (predictions + rng.standard_t(3, rows)).round(3),
            "labelled_at": times + pd.to_timedelta(rng.integers(0, 3_600, rows), "s"),
        }
    )


def _command(file, config):
    """The summary of `stream-cp replay`, its CPU seconds and its peak megabytes."""
    settings = [f"--set={key}={value}" for key, value in config.items()]
    command = [sys.executable, "-c", MEASURED, "replay", file, *settings, "--json"]
    ended = subprocess.run(command, capture_output=True, check=True, text=True)
    return json.loads(ended.stdout), *map(float, ended.stderr.split()[-2:])


def _speeds(frame, folder, effort):
    costs = {name: [] for name in ("a pandas frame", *WRITERS)}
    for name, write in WRITERS.items():
        write(frame, folder / name)
    for _ in effort.rounds(3):
        began = time.process_time()
        result = stream_cp.replay(frame, CONFIG)
        require_equal("the rows and the regions", [len(frame)], [len(result.regions)])
        costs["a pandas frame"].append(time.process_time() - began)
        for name in WRITERS:
            summary, seconds, _ = _command(folder / name, CONFIG)
            require_equal(f"the summaries of the frame and its {name}", [result.summary], [summary])
            costs[name].append(seconds)
    each = {name: median(seconds) / len(frame) * 1e6 for name, seconds in costs.items()}
    rows = [(name, number(cost), number(cost / each["a pandas frame"])) for name, cost in each.items()]
    return table(["Input", "CPU µs a row", "Over the frame"], rows)


def _memory(sizes, file):
    rows = []
    for name, write in WRITERS.items():
        peaks = []
        for size in sizes:
            write(trips(size), file)
            summary, _, peak = _command(file, CONFIG | LEVEL_STATE)
            require_equal("the rows and the labels joined", [size], [summary["joined"]])
            peaks.append(peak)
        rows.append((name, *map(number, peaks), number(peaks[1] / peaks[0])))
    return table(["Peak memory, MB", *(f"{size:,} rows" for size in sizes), "Ratio"], rows)


def measure(effort):
    rows = effort.events(1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        speeds = _speeds(trips(rows), Path(folder), effort)
        return f"{speeds}\n\n{_memory([rows // 5, rows * 2], Path(folder) / 'trips')}"
