"""`sharpen` beside `adapt="auto"` and published methods, at a level of 0.9: python -m benchmarks.sharpen

It prints the table of docs/sharpen.md and the cost in CPU. With a path, it draws that page's picture there
instead. STREAM_CP_DATA must name the folder of the public data sets.
It needs MAPIE, so run it in the environment that `make bench` installs.
"""

import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from benchmarks import online
from stream_cp import IntervalCalibrator, SetCalibrator
from tests.conformal import drifts
from tests.conformal.drifts import SKIPPED

LEVEL, TARGET, DELAYS = 0.9, 0.1, (1, 24, 168)
OURS = {"`auto`": {"adapt": "auto"}, "`sharpen`": {"sharpen": True}}
METHODS = [*OURS, "DtACI", "SAOCP", "PID, tuned", "MAPIE EnbPI", "MAPIE ACI"]
PID_RATES = (0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1)
# Streams of published forecasts have only the delay that those were made for.
OWN_DELAYS = {"prices": (24,), "Delhi": (1,)}


def boosted(frame, features, label, training, times=None):
    """The later rows, as gradient boosting that was fitted on the first predicts them."""
    x, y = frame[features].to_numpy(), frame[label].to_numpy(float)
    model = HistGradientBoostingRegressor(random_state=0).fit(x[:training], y[:training])
    columns = [model.predict(x[training:]), y[training:], *([] if times is None else [times[training:]])]
    return [*zip(*(column.tolist() for column in columns), strict=True)]


def interval_streams(folder):
    yield "bike_scored", drifts.bikes(folder)
    bikes = pd.read_csv(folder / "bike_hour.csv.gz")
    hours = bikes["dteday"].to_numpy().astype("M8[h]").astype(float) + bikes["hr"].to_numpy()
    yield "humidity", boosted(bikes, ["hr", "mnth", "temp", "weathersit"], "hum", 6_000, 3_600 * hours)
    wines = pd.read_csv(folder / "winequality-white.csv", sep=";").sample(frac=1, random_state=0)
    yield "wine, shuffled", boosted(wines, wines.columns[:-1], "quality", 1_500)
    for name in ("calm", "seasons"):
        yield name, [(*row, 3_600.0 * hour) for hour, row in enumerate(drifts.numbers(name, 15_000))]
    for market in ("np", "de"):
        yield (
            f"prices {market.upper()}",
            _timed(pd.read_csv(folder / f"prices_{market}.csv.gz"), "prediction"),
        )
    for model in ("ar", "theta", "prophet", "transformer"):
        yield f"Delhi {model}", _timed(pd.read_csv(folder / "delhi_forecasts.csv.gz"), model)


def _timed(frame, prediction):
    seconds = pd.to_datetime(frame["time"]).to_numpy().astype("M8[s]").astype(float)
    return [*zip(frame[prediction], frame["label"], seconds.tolist(), strict=True)]


def set_streams(folder):
    yield "elec2_scored", [({0: 1 - p, 1: p}, *rest) for p, *rest in drifts.electricity(folder)]
    digits = np.load(folder / "usps.npz")
    order = np.random.default_rng(0).permutation(len(digits["y"]))
    x, y = digits["X"][order] / 1_000, digits["y"][order]
    scores = LogisticRegression(max_iter=300).fit(x[:2_000], y[:2_000]).predict_proba(x[2_000:])
    yield (
        "USPS, shuffled",
        [*zip((dict(enumerate(p)) for p in scores.tolist()), y[2_000:].tolist(), strict=True)],
    )


def intervals(stream, delay):
    """For each method: which rows it covered, and its mean interval score."""
    predictions, labels = np.array(stream)[:, :2].T
    ends = []
    for options in OURS.values():
        judged = drifts.backtest(IntervalCalibrator(LEVEL, **options), stream, delay)
        ends.append(np.array([(region.lower, region.upper) for region, _ in judged]).T)
    for method in (online.dtaci, online.saocp):
        radii = method(abs(labels - predictions), delay, TARGET)
        ends.append(((predictions - radii)[SKIPPED:], (predictions + radii)[SKIPPED:]))
    yield from (_judged(labels, *each) for each in ends)
    yield tuned_pid(predictions, labels, delay)
    for method in ("enbpi", "aci"):
        yield _judged(labels, *online.mapie(method, predictions, labels, delay, TARGET))


def tuned_pid(predictions, labels, delay):
    """The run with the lowest score in hindsight: of each rate, with one controller or one for each end."""
    errors, runs = labels - predictions, []
    for rate in PID_RATES:
        radii = online.pid(abs(errors), delay, TARGET, rate)
        apart = [online.pid(sign * errors, delay, TARGET / 2, rate) for sign in (-1, 1)]
        for below, above in ((radii, radii), apart):
            runs.append(_judged(labels, (predictions - below)[SKIPPED:], (predictions + above)[SKIPPED:]))
    return min(runs, key=lambda run: run[1])


def _judged(labels, lower, upper):
    outside = np.maximum(np.maximum(lower - labels[SKIPPED:], labels[SKIPPED:] - upper), 0)
    return outside == 0, np.mean(np.maximum(upper - lower, 0) + 2 / TARGET * outside)


def sets(stream, delay):
    """The same, with the mean set size. PID and MAPIE are only for intervals."""
    for options in OURS.values():
        judged = drifts.backtest(SetCalibrator(LEVEL, **options), stream, delay)
        yield np.array([label in region for region, label in judged]), drifts.set_size(judged)
    scores = 1 - np.array([[*row[0].values()] for row in stream])
    true = np.arange(len(stream)), [row[1] for row in stream]
    for method in (online.dtaci, online.saocp):
        inside = scores <= method(scores[true], delay, TARGET)[:, None]
        yield inside[true][SKIPPED:], inside[SKIPPED:].sum(1).mean()


def table(folder):
    print("| Stream | Delay |", " | ".join(METHODS), "|\n" + "|---" * (2 + len(METHODS)) + "|")
    for streams, run in ((interval_streams, intervals), (set_streams, sets)):
        for name, stream in streams(folder):
            for delay in OWN_DELAYS.get(name.split()[0], DELAYS):
                results = [*run(stream, delay)]
                cells = [
                    f"{covered.mean():.1%}, {size:.4g}".replace("inf", "unbounded")
                    for covered, size in results
                ]
                print(f"| {name} | {delay} |", " | ".join(cells + [""] * (len(METHODS) - len(cells))), "|")
                if name == "bike_scored":
                    worst = [drifts.worst_slices(stream, covered) for covered, _ in results]
                    print(
                        "| its worst hour, and tenth | |",
                        " | ".join(f"{a:.0%}, {b:.0%}" for a, b in worst),
                        "|",
                    )


def costs(folder):
    """Microseconds of CPU for an event and its label, 24 events later. The least of nine rounds."""
    streams = {"intervals": drifts.bikes(folder)} | dict(set_streams(folder))
    for name, stream in streams.items():
        make = partial(IntervalCalibrator if name == "intervals" else SetCalibrator, LEVEL)
        seconds = {method: [] for method in ("bare", *OURS)}
        for _ in range(9):
            for method, rounds in seconds.items():
                rounds.append(
                    _seconds(
                        make(**OURS.get(method, {"adapt": "off"})), stream[:10_000], method == "`sharpen`"
                    )
                )
        bare, auto, sharpened = (1e6 * min(rounds) for rounds in seconds.values())
        print(f"{name}: bare {bare:.1f} us, auto {auto:.1f}, sharpen {sharpened:.1f}:", end=" ")
        print(f"it adds {(sharpened - auto) / bare:.1f} times a bare calibrator")


def _seconds(calibrator, stream, timed):
    rows = [(row[0], row[2] if timed and row[2:] else None) for row in stream]
    labels, regions, start = [None] * 24 + [row[1] for row in stream], [None] * 24, time.process_time()
    for (prediction, when), label in zip(rows, labels, strict=False):
        if (region := regions.pop(0)) is not None:
            calibrator.update(region, label)
        regions.append(calibrator.predict(prediction, time=when))
    return (time.process_time() - start) / len(rows)


def picture(folder, path):
    from matplotlib.figure import Figure

    stream, figure = drifts.bikes(folder), Figure(figsize=(11, 3.4), layout="constrained")
    _, labels, times = np.array(stream[SKIPPED:]).T
    days, by_hour = figure.subplots(1, 2, width_ratios=[2, 1])
    middle = slice(len(labels) // 2, len(labels) // 2 + 96)
    hours = (times[middle] - times[middle][0]) / 3_600
    for (name, options), colour in zip(OURS.items(), ("#999999", "#0072b2"), strict=True):
        judged = drifts.backtest(IntervalCalibrator(LEVEL, **options), stream, 24)
        lower, upper = np.array([(region.lower, region.upper) for region, _ in judged[middle]]).T
        days.fill_between(hours, lower, upper, color=colour, alpha=0.4, linewidth=0, label=name.strip("`"))
        covered = np.array([label in region for region, label in judged])
        shares = [100 * covered[times // 3_600 % 24 == hour].mean() for hour in range(24)]
        by_hour.plot(shares, color=colour, label=name.strip("`"))
    days.plot(hours, labels[middle], ".", color="black", markersize=4, label="rentals")
    days.set(title="Four days of intervals at 0.9", xlabel="hours", ylabel="bikes rented")
    by_hour.axhline(100 * LEVEL, color="black", linewidth=0.8, linestyle=":")
    by_hour.set(title="Coverage over all days", xlabel="hour of the day", ylabel="per cent")
    days.legend(ncols=3, frameon=False)
    by_hour.legend(frameon=False)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def main(path=None):
    folder = Path(os.environ.get("STREAM_CP_DATA") or sys.exit("Set STREAM_CP_DATA: see docs/data.md."))
    warnings.filterwarnings("ignore", module="mapie")
    if path:
        picture(folder, path)
    else:
        costs(folder)
        table(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
