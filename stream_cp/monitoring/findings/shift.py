"""The finding that needs no labels: the latest predictions are unlike any that the pools were calibrated on.

Real streams have cycles and trends, so a test for independent data would never be quiet. Instead, the latest
sample of predictions is compared with each labelled sample by the Kolmogorov-Smirnov distance. It stands out
if even the nearest is much further than samples have been from their own nearest predecessors.
"""

from math import inf, sqrt

import numpy as np
from numpy.typing import NDArray

from stream_cp.counting.breakdowns import OTHER
from stream_cp.counting.counts import STEPS, Counts, Floats
from stream_cp.counting.samples import LENGTH, sorted_values
from stream_cp.monitoring.findings.evidence import Evidence
from stream_cp.monitoring.slices import span_of

_FEWEST_SAMPLES, _FEWEST_WAITING = 4, 20
# The limit on the distance is this margin on the usual one, within these bounds.
_MARGIN, _LEAST_LIMIT, _GREATEST_LIMIT = 1.5, 0.3, 0.9
# Where the limit would be greater still, a sample must also have moved this many times as far as any did.
_MOVE_FACTOR = 3
# Regions stand out if their mean size is this many times outside the range of the labelled samples.
_SIZE_FACTOR = 2.5


def prediction_shift(seen: Evidence) -> str | None:
    found = _of_all(seen) or _far_outside(seen) or _of_a_group(seen)
    return (
        found
        and f"{found}. This may be harmless, but check the model's inputs for new units or a broken feature."
    )


def _far_outside(seen: Evidence) -> str | None:
    """Found if more of the waiting predictions than may be missed are far from all that have had labels."""
    breakdown = seen.history.by_magnitude
    counts = Counts.of(breakdown.counts)
    labelled, waiting = counts.labelled.sum(axis=0), counts.events[_waiting(seen)].sum(axis=0)
    if seen.kind.predicts_classes or labelled.sum() < _FEWEST_SAMPLES * LENGTH:
        return None
    lows, highs = np.array([breakdown.bounds(at, at) for at in range(len(labelled))]).clip(-1e300, 1e300).T
    first, last = labelled.cumsum().searchsorted(np.array([0.001, 0.999]) * labelled.sum())
    low, high = lows[first], highs[last]
    margin = _MOVE_FACTOR * (high - low + abs(high) / 10)
    far = waiting[(lows > high + margin) | (highs < max(low - margin, low / 100 if low > 0 else -inf))].sum()
    if far < max(_FEWEST_WAITING, seen.target * waiting.sum()):
        return None
    return (
        f"{far:,.0f} of the {waiting.sum():,.0f} predictions that wait for a label are far outside those that"
        f" were calibrated on, {span_of(low, high)}"
    )


def _of_a_group(seen: Evidence) -> str | None:
    """Found if a group's waiting predictions are far from its earlier ones, on a logarithmic scale."""
    is_waiting = _waiting(seen)
    for each in (each for each in seen.slices if each.by == "group" and each.value != OTHER):
        is_known = ~np.isnan(Counts.of(each.by_cohort).logs)
        old, new = (Counts.sum_of(each.by_cohort[is_known & own]) for own in (~is_waiting, is_waiting))
        if min(old.labelled, old.events) >= LENGTH and new.events >= _FEWEST_WAITING:
            spread = sqrt(max(old.squared_logs / old.events - (old.logs / old.events) ** 2, 0))
            if abs(move := new.logs / new.events - old.logs / old.events) > max(_MOVE_FACTOR * spread, STEPS):
                return (
                    f"For {each}, the {new.events:,.0f} predictions that wait for a label are about"
                    f" {2 ** min(move / STEPS, 999):.3g} times those that were calibrated on"
                )
    return None


def _waiting(seen: Evidence) -> NDArray[np.bool_]:
    """The latest cohorts, as far back as most of their events have no label."""
    counts = Counts.of(seen.history.totals)
    lacks_most = np.logical_and.accumulate((counts.labelled <= counts.events / 2)[::-1])[::-1]
    return np.asarray(lacks_most & ~seen.overdue.due)


def _of_all(seen: Evidence) -> str | None:
    samples, labelled_times = seen.history.samples, seen.history.recent.times[-101:]
    if len(samples.latest) < LENGTH or not len(labelled_times):
        return None
    labelled_to = np.median(labelled_times)
    labelled = samples.ends <= labelled_to
    if labelled.sum() < _FEWEST_SAMPLES or np.median(samples.latest["time"]) <= labelled_to:
        return None
    numbers = samples.numbers[labelled]
    gap = seen.history.cohorts.events // LENGTH - numbers[-1]
    old_magnitudes, old_categories, old_sizes = np.moveaxis(samples.values[labelled], 1, 0)
    magnitudes, categories, sizes = sorted_values(samples.latest)
    name = seen.kind.magnitude_name
    has_settled = (
        not (seen.stats.adapting or seen.kind.defers) and seen.total.judged >= _FEWEST_SAMPLES * LENGTH
    )

    if magnitudes[0] == magnitudes[-1] and (old_magnitudes[:, 0] < old_magnitudes[:, -1]).all():
        change = f"their {name} is always {magnitudes[0]:.4g}"
    elif _stands_out(magnitudes, old_magnitudes, numbers, gap):
        change = f"their {name} is mostly {_middle(magnitudes)}, where it was {_middle(old_magnitudes)}"
    elif _stands_out(categories, old_categories, numbers, gap):
        change = "they favour other classes"
    elif has_settled and (usual := _unusual_size(sizes, old_sizes)) is not None:
        change = f"their regions have a mean size of {sizes.mean():.3g}, where it was {usual:.3g}"
    else:
        return None
    return (
        f"The latest {LENGTH} predictions, not yet labelled, are unlike any that were calibrated on: {change}"
    )


def _stands_out(latest: Floats, old: Floats, numbers: NDArray[np.int64], gap: int) -> bool:
    """Whether the latest sample is unlike all of the old ones.

    `gap` is how many samples lie between the last labelled one and the latest.
    """
    grid = np.union1d(latest, np.sort(old, axis=None)[:: len(old)])
    cdfs = np.array(
        [[each.searchsorted(grid, side) / len(each) for side in ("left", "right")] for each in (latest, *old)]
    ).reshape(len(old) + 1, -1)
    distance = np.abs(cdfs[1:] - cdfs[0]).max(axis=1).min()
    if distance <= _LEAST_LIMIT:
        return False
    # Each sample is compared with those that were as much older than it, so that a steady trend is usual.
    gap = max(min(gap, (numbers[-1] - numbers[0]) // 2), 1)
    pairs = [
        (index, earlier) for index, number in enumerate(numbers) if (earlier := numbers <= number - gap).any()
    ]
    usual = [np.abs(cdfs[1:][earlier] - cdfs[1 + index]).max(axis=1).min() for index, earlier in pairs]
    if (limit := _MARGIN * np.quantile(usual, 0.9)) <= _GREATEST_LIMIT:
        return bool(distance > limit)
    # The stream often leaves its earlier range, where this distance is always 1. So see how far it has gone.
    moves = [_move(old[index], old[earlier]) for index, earlier in pairs]
    return bool(distance > _GREATEST_LIMIT and _move(latest, old) > _MOVE_FACTOR * max(moves))


def _move(sample: Floats, others: Floats) -> float:
    """The Wasserstein distance to the nearest of the others."""
    return float(np.abs(others - sample).mean(axis=1).min())


def _unusual_size(latest: Floats, old: Floats) -> float | None:
    """The usual mean size, if the latest is far outside all earlier ones."""
    means = old.mean(axis=1)
    means = means[np.isfinite(means)]
    if len(means) < _FEWEST_SAMPLES or not np.isfinite(latest.mean()):
        return None
    return (
        None
        if means.min() / _SIZE_FACTOR <= latest.mean() <= means.max() * _SIZE_FACTOR
        else float(np.median(means))
    )


def _middle(values: Floats) -> str:
    if np.isnan(values).all():  # a hosted model gave no prediction
        return "missing"
    low, high = np.nanquantile(values, [0.1, 0.9])
    return f"{low:.4g} to {high:.4g}"
