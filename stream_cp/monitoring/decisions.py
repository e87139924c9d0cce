"""What a decision task shows: each promised recall, and the share acted on against the error among it."""

import numpy as np
from msgspec import Struct

from stream_cp.counting.counts import Counts, Floats
from stream_cp.engine.stats import Stats
from stream_cp.kinds.values import as_class

# The shares of events at which the summary and the metrics give the curve.
SHARES = tuple(tenths / 10 for tenths in range(1, 11))


class CurvePoint(Struct, frozen=True):
    """The error rate among that share of all events so far, had just the surest been acted on."""

    acted: float
    error_rate: float


def recalls(stats: Stats) -> dict[str, float]:
    """For each class of `calibration.recall` that has had a label, the share deferred or rightly decided."""
    names = sorted(map(as_class, stats.config.calibration.recall or ()))
    pairs = {
        name: [stats.sums.get(("recall_outcomes", name, each), 0) for each in ("covered", "missed")]
        for name in names
    }
    return {name: pair[0] / sum(pair) for name, pair in pairs.items() if sum(pair) > 0}


def curve(stats: Stats) -> tuple[Floats, Floats]:
    """Shares of events, from the surest on, and the error rate among each.

    In each range of doubts, the labelled decisions stand for all decisions, and the labelled deferrals for
    all deferrals. So it does not matter what share of either was labelled.
    """
    counts = Counts.sum_of(stats.history().by_magnitude.counts)
    all_wrong = counts.labelled - counts.likeliest
    overall = all_wrong / np.maximum(counts.labelled, 1)

    def wrong_among(events: Floats, wrong: Floats, labels: Floats) -> Floats:
        return np.asarray(events * np.where(labels > 0, wrong / np.maximum(labels, 1), overall))

    acted, is_known = counts.total_size, (counts.labelled > 0) & (counts.events > 0)
    wrong = wrong_among(acted, counts.missed, counts.judged) + wrong_among(
        counts.events - acted, all_wrong - counts.missed, counts.labelled - counts.judged
    )
    shares = counts.events.cumsum() / max(counts.events.sum(), 1)
    return shares[is_known], wrong[is_known].cumsum() / counts.events[is_known].cumsum()


def curve_points(stats: Stats) -> list[CurvePoint]:
    shares, rates = curve(stats)
    return [*map(CurvePoint, SHARES, np.interp(SHARES, shares, rates).tolist())] if len(shares) else []
