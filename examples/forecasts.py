"""An interval for each step ahead: around a River forecaster, and for many series from a file.

Both data sets ship with River. Run it with: python examples/forecasts.py
"""

from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from river import datasets, time_series

import stream_cp

# One series: the hourly flow through a water pipe.
flows = [flow for _, flow in datasets.WaterFlow()]
model = stream_cp.ConformalForecaster(time_series.HoltWinters(alpha=0.9), 0.9, horizon=6)
rows = []
for hour, flow in enumerate(flows):
    if 100 <= hour <= len(flows) - 6:
        for step, interval in enumerate(model.forecast(6, with_interval=True)):
            rows.append((step + 1, flows[hour + step] in interval, interval.width))
    model.learn_one(flow)
print(pd.DataFrame(rows, columns=["step", "covered", "width"]).groupby("step").mean().round(2), end="\n\n")

# Many series: the prices of ten shares, each forecast to stay as it is. The file is in long format: a row for
# each series, day of the forecast and step, with the actual value and when that became known. The data has no
# dates, so its days are numbered as business days.
returns = pd.DataFrame([x for x, _ in datasets.SP500Stocks().take(600)])
prices, days = 100 * (1 + returns / 100).cumprod(), pd.bdate_range("2013-02-11", periods=600)
long = pd.DataFrame(
    [
        (series, days[day], step, values[day], values[day + step], days[day + step] - timedelta(seconds=1))
        for day in range(len(days) - 3)
        for series, values in prices.items()
        for step in (1, 2, 3)
    ],
    columns=["series", "made", "step", "forecast", "actual", "known"],
)
config = {
    "task": "regression",
    # A pool gets only 600 labels, too few to prove a slight shortfall. So it adapts from the first.
    "calibration": {"confidence_level": 0.9, "adapt": "auto"},
    "events": {
        "id": ["series", "made", "step"],
        "group": ["series", "step"],  # a pool for each pair
        "prediction": "forecast",
        "label": "actual",
        "time": "made",
    },
    "labels": {"time": "known"},  # so a label for step 3 is applied three days late
}
with TemporaryDirectory() as folder:
    long.to_csv(path := Path(folder, "forecasts.csv"), index=False)
    result = stream_cp.replay(path, config)
regions = result.regions.assign(step=long["step"]).query("status == 'calibrated'")
print(regions.groupby("step")[["covered", "size"]].mean().round(2))
print("Verdict:", result.summary["verdict"])
