"""Coverage and region size under drift at a level of 0.9: python -m benchmarks.adaptation [DATA_FOLDER]

Each cell is the coverage in per cent, then the mean interval score or the mean set size. The two real
streams are left out unless DATA_FOLDER, or else STREAM_CP_DATA, names the folder that holds them.
"""

import os
import sys
from pathlib import Path

from stream_cp import IntervalCalibrator, SetCalibrator
from tests.conformal import drifts

DELAYS = (1, 24, 168)
SIZE = 15_000
SETTINGS = {
    "growing": {},
    "window 1000": {"window_size": 1_000},
    "aci": {"adapt": "aci"},
    "auto": {"adapt": "auto"},
}


def streams(folder):
    if folder:
        yield "bike_scored", IntervalCalibrator, drifts.scored(Path(folder, "bike_scored.csv.gz"), float)
        yield "elec2_scored", SetCalibrator, drifts.scored(Path(folder, "elec2_scored.csv.gz"), int)
    for name in drifts.RESIDUALS:
        yield f"intervals: {name}", IntervalCalibrator, drifts.numbers(name, SIZE)
    for name in drifts.SIGNALS:
        yield f"sets: {name}", SetCalibrator, drifts.classes(name, SIZE)


def main(folder=None):
    print(f"{'stream':28}{'delay':>6}", *(f"{name:>15}" for name in SETTINGS))
    for name, kind, stream in streams(folder or os.environ.get("STREAM_CP_DATA")):
        size = drifts.set_size if kind is SetCalibrator else drifts.interval_score
        for delay in DELAYS:
            runs = (drifts.backtest(kind(0.9, **options), stream, delay) for options in SETTINGS.values())
            cells = (f"{100 * drifts.coverage(run):8.2f} {size(run):6.4g}" for run in runs)
            print(f"{name:28}{delay:6}", *cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
