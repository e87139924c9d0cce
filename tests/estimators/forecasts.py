"""Backtests of a forecaster. benchmarks/kinds.py prints what the tests assert."""

import csv
import gzip

import numpy as np
from river import time_series

from stream_cp import ConformalForecaster


def hits_by_step(model, values, skipped):
    """For each step, whether each of its intervals held the value that came."""
    hits = []
    for at, value in enumerate(values):
        if skipped <= at <= len(values) - model.horizon:
            intervals = model.forecast(model.horizon, with_interval=True)
            hits.append([values[at + step] in interval for step, interval in enumerate(intervals)])
        model.learn_one(value)
    return np.array(hits).T


def bike_coverages(folder, adapt):
    with gzip.open(folder / "bike_hour.csv.gz", "rt") as file:
        counts = [float(row["cnt"]) for row in csv.DictReader(file)]
    seasonal = time_series.HoltWinters(alpha=0.05, beta=0.001, gamma=0.2, seasonality=24)
    return hits_by_step(ConformalForecaster(seasonal, 0.9, horizon=24, adapt=adapt), counts, 500).mean(1)
