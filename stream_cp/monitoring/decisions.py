"""What a decision task shows: each promised recall, and the share acted on against the error among it."""

import numpy as np
from msgspec import Struct

from stream_cp.counting.counts import Counts, Floats
from stream_cp.engine.stats import Stats

# The shares of events at which the summary and the metrics give the curve.
SHARES = tuple(tenths / 10 for tenths in range(1, 11))


class CurvePoint(Struct, frozen=True):
    """The error rate among that share of all events so far, had just the surest been acted on."""

    acted: float
    error_rate: float


def recalls(stats: Stats) -> dict[str, float]:
    """For each class of `calibration.recall` that has had a label, the share deferred or rightly decided."""
    names = sorted({key[1] for key in stats.sums if key[0] == "recall_outcomes"})
    pairs = {
        name: [stats.sums.get(("recall_outcomes", name, each), 0) for each in ("covered", "missed")]
        for name in names
    }
    return {name: pair[0] / sum(pair) for name, pair in pairs.items() if sum(pair) > 0}


def curve(stats: Stats) -> tuple[Floats, Floats]:
    """Shares of events, from the surest on, and the error rate among each. Labels weigh as in a gate."""
    counts = Counts.sum_of(stats.history().by_magnitude.counts)
    extra = 1 / stats.config.labels.audit_fraction - 1
    labels = (counts.labelled + extra * counts.judged).cumsum()
    wrong = (counts.labelled - counts.likeliest + extra * counts.missed).cumsum()
    is_known = (labels > 0) & (counts.events > 0)
    return counts.events.cumsum()[is_known] / max(counts.events.sum(), 1), wrong[is_known] / labels[is_known]


def curve_points(stats: Stats) -> list[CurvePoint]:
    shares, rates = curve(stats)
    return [*map(CurvePoint, SHARES, np.interp(SHARES, shares, rates).tolist())] if len(shares) else []
